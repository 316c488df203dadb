"""A trace instance that times the delays of some threads, and hands over those that stand out."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from rttune.vm.tracing.events import parse_event
from rttune.vm.tracing.instance import TraceInstance, trace_instance
from rttune.watch import triggers
from rttune.watch.record import DelayKind
from rttune.watch.triggers import WORDS, DelayTally

_KINDS = {word: kind for kind, word in WORDS.items()}
_FIELDS = re.compile(r"pid=(\d{1,10}) ns=(\d{1,19})(?: late=(-?\d{1,19}))?")
_FRAME = re.compile(r" => ([^\s+]{1,128})")
_DEEPEST_STACK = 40
_MOST_LINES = 20_000


class TimedDelay(NamedTuple):
    """Its times are on the monotonic clock."""

    tid: int
    kind: DelayKind
    length_us: float
    end_us: float
    cpu: int
    timer_late_us: float = 0  # the first part of it, before the thread was woken
    last_holder: int = 0  # the thread that had the CPU until the end, and whose stack this is
    stack: tuple[str, ...] = ()

    @property
    def start_us(self) -> float:
        return self.end_us - self.length_us


def parse_delays(lines: Iterable[str]) -> list[TimedDelay]:
    """A stack follows its event on the same CPU, but another CPU's event may come between."""
    delays: list[TimedDelay] = []
    latest_on: dict[int, int] = {}
    stacking = None
    for line in lines:
        if frame := _FRAME.match(line):
            if stacking is not None and len(stack := delays[stacking].stack) < _DEEPEST_STACK:
                delays[stacking] = delays[stacking]._replace(stack=(*stack, frame[1]))
        elif line.endswith(": <stack trace>"):
            event = parse_event(line.removesuffix("<stack trace>") + "stack:")
            stacking = latest_on.pop(event.cpu, None) if event else None
        elif (event := parse_event(line)) and (fields := _FIELDS.match(event.details)):
            stacking = None
            if kind := _KINDS.get(event.name.rpartition("_")[2]):
                length_us, late_us = int(fields[2]) / 1e3, max(int(fields[3] or 0), 0) / 1e3
                latest_on[event.cpu] = len(delays)
                timing = (length_us, event.time_s * 1e6, event.cpu, late_us)
                delays.append(TimedDelay(int(fields[1]), kind, *timing, event.pid))
    return delays


def timer_callbacks(root: str) -> list[int]:
    """Their addresses; none where the kernel hides those, as with kptr_restrict=2."""
    names = {name.encode() for name in triggers.WAKING_TIMERS}
    with suppress(OSError), open(f"{root}/proc/kallsyms", "rb") as symbols:
        rows = map(bytes.split, symbols)
        return [int(row[0], 16) for row in rows if row[2] in names and int(row[0], 16)]
    return []


class DelayTracer:
    def __init__(self, instance: TraceInstance, kinds: Collection[DelayKind]) -> None:
        self._instance = instance
        self._events = {kind: f"synthetic/{instance.synthetic_name(WORDS[kind])}" for kind in kinds}
        self._filter = ""
        self._unfinished: list[str] = []
        self._tallies: dict[tuple[int, DelayKind], DelayTally] = {}

    def report_above(self, floors_us: Mapping[int, float]) -> None:
        """Which delays ``take_delays`` gives, by thread. Each costs its CPU a stack trace."""
        above = (f"(pid == {tid} && ns > {round(us * 1e3)})" for tid, us in floors_us.items())
        wanted = f"({' || '.join(above)}) && {triggers.PLAUSIBLE}"
        if wanted != self._filter:
            self._filter = wanted
            for event in self._events.values():
                self._instance.enable(event, wanted)

    def take_delays(self) -> list[TimedDelay]:
        lines, waited = self._unfinished, bool(self._unfinished)
        while len(lines) < _MOST_LINES and (more := self._instance.read_lines()):
            lines += more
        delays = parse_delays(lines)
        # The kernel may just be writing the last one's stack.
        wait = not waited and bool(delays) and not delays[-1].stack
        self._unfinished = lines if wait else []
        return [] if wait else delays

    def rises(self) -> dict[tuple[int, DelayKind], DelayTally]:
        """What was counted since the last call. The maximum is that since the start."""
        rises = {}
        for kind, event in self._events.items():
            text = (self._instance.path / f"events/{event}/hist").read_text(errors="replace")
            for tid, now in triggers.parse_tallies(text).items():
                before = self._tallies.get((tid, kind), DelayTally({}))
                self._tallies[tid, kind] = now
                buckets = Counter(now.buckets) - Counter(before.buckets)
                rises[tid, kind] = DelayTally(buckets, now.max_ns, now.over - before.over)
        return rises


@contextmanager
def tracing_delays(
    root: str,
    tids: Collection[int],
    vcpus: Collection[int],
    timers: Collection[int],
    threshold_us: float,
) -> Iterator[DelayTracer]:
    """Raises RttuneError where the kernel cannot."""
    kinds = [kind for kind in WORDS if vcpus or kind != "exit"]
    with trace_instance("watch", root) as instance:
        instance.set_clock("mono")
        for word, fields in triggers.SYNTHETIC_FIELDS.items():
            instance.add_synthetic_event(word, fields)
        for word in map(WORDS.__getitem__, kinds):
            for text in triggers.counting_triggers(word, len(tids), round(threshold_us * 1e3)):
                instance.add_trigger(f"synthetic:{instance.synthetic_name(word)}", text)
        instance.write("options/stacktrace", "1")
        tracer = DelayTracer(instance, kinds)
        tracer.report_above(dict.fromkeys(tids, threshold_us))
        instance.start()
        for trigger in triggers.timing_triggers(instance.synthetic_name, tids, vcpus, timers):
            instance.add_trigger(*trigger)
        yield tracer
