"""Naming what held the CPU during one delay, or saying why the trace does not tell."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from rttune.facts import kernel
from rttune.facts.base import Facts, if_known
from rttune.facts.cpuidle import IdleState, idle_states
from rttune.facts.irqs import irqs
from rttune.facts.tasks import read_task
from rttune.latency.spikes import remedies
from rttune.latency.spikes.findings import Cause, Kind
from rttune.latency.spikes.stacks import KernelStack
from rttune.latency.spikes.timeline import ORDINARY, Doing, Stretch, Timeline, TracedThread
from rttune.vm.tracing.exit_meanings import meaning_of

# Shares of the delay: what the causes must cover together, and what each must to be named.
ENOUGH, WORTH_NAMING = 0.5, 0.1
# An SMI is not named if one would fall into this share of all such windows anyway.
_CHANCE = 0.05
# A storm overwrites the trace of its own beginning. So many events still tell what its end was.
_FLOOD_EVENTS = 1000
_IRQ_THREAD = re.compile(r"irq/(\d+)-")
_KERNEL_THREAD_NAME = re.compile(r"(kworker|irq)/")
_SILENCES = {
    "idle": "the CPU was idle, and nothing in the trace woke it in time",
    "guest": "the vCPU was running the guest, whose inside the host cannot see",
    "vm-exit": "the vCPU was halted, and nothing in the trace woke it in time",
    "probe": "the thread had the CPU, and the trace shows nothing that took it away",
}


class Delay(NamedTuple):
    """From when a sample was due until it was taken, on the trace's clock."""

    start_us: float
    end_us: float
    error_us: float = 0
    # When the thread was woken. The trace of its CPU misses a wake-up that another CPU made.
    ready_us: float | None = None


class SmiWindow(NamedTuple):
    """The counter rose between these two times."""

    start_us: float
    end_us: float


class Scene(NamedTuple):
    """What is known besides the trace."""

    probe: int
    is_kernel_thread: Callable[[int, str], bool]
    idle_states: Mapping[int, IdleState] = {}
    unmovable_irqs: Collection[int] = ()
    fair_server: bool = False
    smis_per_us: float = 0
    stack: KernelStack | None = None  # of the thread that had the CPU when the delay ended
    workload: Collection[int] = ()  # threads that belong there, so that no check objects to them


def scene_on(facts: Facts, cpu: int, probe: int) -> Scene:
    return Scene(
        probe,
        partial(_is_kernel_thread, facts),
        idle_states={state.number: state for state in if_known(idle_states, facts, cpu) or ()},
        unmovable_irqs={irq.number for irq in if_known(irqs, facts) or () if irq.unmovable},
        fair_server=bool(if_known(kernel.release_at_least, facts, 6, 12)),
    )


def _is_kernel_thread(facts: Facts, tid: int, name: str) -> bool:
    task = if_known(read_task, facts.host, tid, tid)
    return task.kernel if task else bool(_KERNEL_THREAD_NAME.match(name))


class Attribution(NamedTuple):
    causes: tuple[Cause, ...] = ()
    unexplained: str | None = None


class _Holder(NamedTuple):
    kind: Kind
    name: str
    check: str | None


def attribute(
    delay: Delay, lines: Iterable[str], scene: Scene, smis: Sequence[SmiWindow] = ()
) -> Attribution:
    """Only the part of the trace that lies within the delay for certain counts as evidence."""
    length_us, error_us = delay.end_us - delay.start_us, delay.error_us
    if length_us - 2 * error_us < ENOUGH * length_us:
        return Attribution(unexplained="its time is too uncertain for a delay this short")
    timeline = Timeline(scene.probe)
    ahead = takewhile(lambda s: s.start_us < delay.end_us + error_us, timeline.stretches(lines))
    near = [stretch for stretch in ahead if stretch.end_us > delay.start_us - error_us]
    lost = [at for at, stretch in enumerate(near) if stretch.doing.activity == "lost"]
    if near and not lost:
        return _judge(delay, near, timeline, scene, smis)
    if lost and len(rest := near[lost[-1] + 1 :]) >= _FLOOD_EVENTS:
        last_part = delay._replace(start_us=rest[0].start_us)
        if causes := _judge(last_part, rest, timeline, scene, smis).causes:
            before_us = last_part.start_us - delay.start_us
            return Attribution(causes, f"its first {before_us:.0f} us, which had too many events")
    return Attribution(unexplained="trace events of that moment were lost")


def _judge(
    delay: Delay,
    near: Sequence[Stretch],
    timeline: Timeline,
    scene: Scene,
    smis: Sequence[SmiWindow],
) -> Attribution:
    length_us = delay.end_us - delay.start_us
    start_us, end_us = delay.start_us + delay.error_us, delay.end_us - delay.error_us
    certain = [
        stretch._replace(
            start_us=max(stretch.start_us, start_us), end_us=min(stretch.end_us, end_us)
        )
        for stretch in near
        if stretch.end_us > start_us and stretch.start_us < end_us
    ]
    if delay.ready_us is not None:
        certain = list(_waiting_from(delay.ready_us, certain))
    if any(smi.start_us <= end_us and smi.end_us >= start_us for smi in smis):
        # The firmware may have stopped the CPU wherever it happened to be.
        scene = scene._replace(stack=None)
    held, silent = _sort_out(certain, timeline, scene)
    causes = _worth_naming(held, length_us)
    if _share(causes, length_us) < ENOUGH and (stall := _smi_stall(silent, smis, scene)):
        held[_Holder("smi", "system management interrupt", remedies.SMI)] = stall
        causes = _worth_naming(held, length_us)
    if _share(causes, length_us) >= ENOUGH:
        return Attribution(causes)
    return Attribution(unexplained=_why_not(sum(held.values()) / length_us, silent, length_us))


def _waiting_from(ready_us: float, stretches: Iterable[Stretch]) -> Iterator[Stretch]:
    for stretch in stretches:
        if stretch.start_us < ready_us:
            yield stretch._replace(end_us=min(stretch.end_us, ready_us))
        if stretch.end_us > ready_us:
            yield stretch._replace(start_us=max(stretch.start_us, ready_us), probe_waits=True)


def _length(stretch: Stretch) -> float:
    return stretch.end_us - stretch.start_us


def _share(causes: Sequence[Cause], length_us: float) -> float:
    return sum(cause.held_us for cause in causes) / length_us


def _worth_naming(held: Mapping[_Holder, float], length_us: float) -> tuple[Cause, ...]:
    return tuple(
        Cause(holder.kind, holder.name, round(held_us, 1), holder.check)
        for holder, held_us in sorted(held.items(), key=lambda entry: -entry[1])
        if held_us >= WORTH_NAMING * length_us
    )


def _sort_out(
    stretches: Sequence[Stretch], timeline: Timeline, scene: Scene
) -> tuple[dict[_Holder, float], list[Stretch]]:
    """How long each holder had the CPU, and the stretches that explain nothing."""
    held: dict[_Holder, float] = {}
    silent = []
    for stretch in stretches:
        holder, held_us = _holder(stretch, timeline, scene), _length(stretch)
        if holder and holder.kind == "idle-exit":
            # Any more than the state is said to take would be a guess.
            held_us = min(held_us, scene.idle_states[stretch.doing.number or 0].latency_us)
        if holder:
            held[holder] = held.get(holder, 0) + held_us
        if holder is None or held_us < _length(stretch):
            silent.append(stretch._replace(end_us=stretch.end_us - (held_us if holder else 0)))
    return held, silent


def _holder(stretch: Stretch, timeline: Timeline, scene: Scene) -> _Holder | None:
    activity, name, number = stretch.doing
    if activity == "irq":
        label = name if number is None else f"IRQ {number} ({name})"
        return _Holder("irq", label, _irq_check(name, number, scene))
    if activity == "softirq" and _in_the_way(stretch, timeline, scene):
        return _Holder("softirq", f"softirq {name}", remedies.check_for(name, remedies.SOFTIRQS))
    if activity == "nmi":
        return _Holder("nmi", f"NMI ({name})", remedies.check_for(name, remedies.NMIS))
    if activity == "vm-exit" and (meaning := meaning_of(name)).kind != "idle":
        return _Holder("vm-exit", f"VM exits ({name})", next(iter(meaning.host_checks), None))
    if activity == "idle" and number is not None and number in scene.idle_states:
        state = scene.idle_states[number].name
        return _Holder("idle-exit", f"exit from idle state {state}", remedies.IDLE_EXIT)
    if activity == "throttled" and timeline.is_fifo(scene.probe):
        if scene.fair_server and number != 0:
            return _Holder("throttling", "the fair server", remedies.FAIR_SERVER)
        return _Holder("throttling", "RT throttling", remedies.THROTTLING)
    if activity == "task" and number in timeline.threads:
        holder = _task(number, timeline.threads[number], scene)
        if function := _kernel_section(number, timeline, scene):
            return holder._replace(kind="kernel-section", name=f"{function} in {holder.name}")
        if _in_the_way(stretch, timeline, scene):
            return holder
    return None


def _kernel_section(tid: int, timeline: Timeline, scene: Scene) -> str | None:
    """A thread of a lower priority keeps the CPU only with preemption or interrupts off."""
    probe = timeline.threads.get(scene.probe)
    if probe is None or scene.stack is None or scene.stack.tid != tid:
        return None
    if timeline.threads[tid].priority <= probe.priority or not timeline.is_fifo(scene.probe):
        return None
    return next((f"kernel code up to {function}" for function in scene.stack.preempted), None)


def _in_the_way(stretch: Stretch, timeline: Timeline, scene: Scene) -> bool:
    """A thread that the probe outranks may merely have been there while the timer was late."""
    if stretch.probe_waits or stretch.doing.number == scene.probe:
        return True
    thread, probe = map(timeline.threads.get, (stretch.doing.number or 0, scene.probe))
    return bool(thread and probe and thread.priority <= min(probe.priority, ORDINARY - 1))


def _irq_check(name: str, number: int | None, scene: Scene) -> str | None:
    check = remedies.check_for(name, remedies.IRQS)
    unmovable = check == remedies.IRQS["*"] and number in scene.unmovable_irqs
    return remedies.UNMOVABLE_IRQ if unmovable else check


def _task(tid: int, thread: TracedThread, scene: Scene) -> _Holder:
    label = f"{thread.name} ({tid}, {_policy(thread)})"
    if tid in scene.workload:
        return _Holder("task", f"the workload's own {label}", None)
    if not scene.is_kernel_thread(tid, thread.name):
        realtime = thread.priority < ORDINARY
        remedy = remedies.REALTIME_TASK if realtime else remedies.ORDINARY_TASK
        return _Holder("task", f"task {label}", remedy)
    check = remedies.check_for(thread.name, remedies.KERNEL_THREADS)
    if irq := _IRQ_THREAD.match(thread.name):
        check = _irq_check("", int(irq[1]), scene)
    return _Holder("kernel-thread", f"kernel thread {label}", check)


def _policy(thread: TracedThread) -> str:
    if thread.priority < 0:
        return "deadline"
    return f"priority {99 - thread.priority}" if thread.priority < ORDINARY else "not real-time"


def _smi_stall(silent: Sequence[Stretch], smis: Sequence[SmiWindow], scene: Scene) -> float:
    """The longest silence during which the SMI counter rose, unless chance would do as well."""
    return max(
        (
            _length(stretch)
            for stretch in silent
            for smi in smis
            if smi.start_us <= stretch.end_us and smi.end_us >= stretch.start_us
            if scene.smis_per_us * (smi.end_us - smi.start_us + _length(stretch)) <= _CHANCE
        ),
        default=0,
    )


def _why_not(covered: float, silent: Sequence[Stretch], length_us: float) -> str:
    if covered >= ENOUGH:
        return "many short interruptions add up to it, and none stands out"
    silences: Counter[Doing] = Counter()
    for stretch in silent:
        silences[stretch.doing] += round(_length(stretch))
    for doing, silent_us in silences.most_common(1):
        if silent_us >= ENOUGH * length_us:
            return _SILENCES.get(doing.activity, "its timer fired late, for no traced reason")
    return f"the trace accounts for only {covered:.0%} of it"
