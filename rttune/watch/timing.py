"""The part of a watch that takes root: timing every delay, and explaining the worst."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack

from rttune.facts.cpuset import CpuSet
from rttune.host.live import LiveHost
from rttune.latency.spikes.smis import SmiLog
from rttune.vm.tracing.instance import trace_instance
from rttune.watch.delay_tracer import DelayTracer, TimedDelay, timer_callbacks, tracing_delays
from rttune.watch.explaining import TOO_MANY, Explainer, as_event
from rttune.watch.history import KEPT_LATEST, KEPT_WORST, ThreadHistory, WorstOverTime
from rttune.watch.pacing import Allowance
from rttune.watch.record import DelayEvent, DelayKind
from rttune.watch.triggers import DelayTally

# What must be left of the allowance to explain an event that is among its thread's worst, and any
# other. The very worst is always explained.
_FOR_THE_WORST, _FOR_ANY = 0, 0.1
_RECOVERED = 0.2


class DelayTiming:
    """Each method raises RttuneError where the kernel refuses."""

    def __init__(
        self,
        host: LiveHost,
        threshold_us: float,
        smis: SmiLog,
        announce: Callable[[DelayEvent], None],
    ) -> None:
        self.timeline = WorstOverTime()
        self.latest: deque[DelayEvent] = deque(maxlen=KEPT_LATEST)
        self.timers: list[int] | None = None  # None: not looked for yet
        self._host, self._threshold_us = host, threshold_us
        self._smis, self._announce = smis, announce
        self._start_s = self._tallied_s = time.monotonic()
        self._allowance = Allowance(share=0.002, most_s=4)
        self._sparing = False
        self._threads: Mapping[int, ThreadHistory] = {}
        self._tracer: DelayTracer | None = None
        self._explainer: Explainer | None = None
        self._tracing, self._recording = ExitStack(), ExitStack()
        self._recent: deque[TimedDelay] = deque(maxlen=KEPT_LATEST)
        self._marked_us: dict[int, float] = {}

    def follow(self, threads: Mapping[int, ThreadHistory]) -> None:
        """The new triggers are set before the old ones go, so a thread that stays has no gap."""
        if not threads:
            # Their ids will be given to strangers.
            self.tally()
            self.close()
            return
        cpus = CpuSet(cpu for history in threads.values() for cpu in history.thread.task.allowed)
        if self._explainer:
            self._explainer.follow(cpus)
        else:
            instance = self._recording.enter_context(trace_instance("watch", self._host.root))
            self._explainer = Explainer(self._host, instance, cpus)
        if threads == self._threads:
            return
        with ExitStack() as new:
            if self.timers is None:
                self.timers = timer_callbacks(self._host.root)
            vcpus = [tid for tid, history in threads.items() if history.thread.kvm_vcpu]
            tracer = new.enter_context(
                tracing_delays(self._host.root, threads, vcpus, self.timers, self._threshold_us)
            )
            self.tally()
            counted = self._threads.keys()
            self._tracer, self._threads, self._sparing = tracer, dict(threads), False
            self.tally(leaving_out=counted)
            old, self._tracing = self._tracing, new.pop_all()
        old.close()

    def close(self) -> None:
        self._tracer, self._explainer, self._threads = None, None, {}
        with self._recording:
            self._tracing.close()

    def tally(self, leaving_out: Collection[int] = ()) -> None:
        """Add what the kernel has counted since the last call to the threads' histories."""
        since_s, self._tallied_s = self._tallied_s, time.monotonic()
        self.timeline.reach(self._tallied_s - self._start_s)
        if self._tracer is None:
            return
        rises = self._tracer.rises()
        self.take_delays()
        for (tid, kind), rise in rises.items():
            if tid in self._threads and tid not in leaving_out:
                self._count(tid, kind, rise, since_s)
        self._marked_us.clear()

    def _count(self, tid: int, kind: DelayKind, rise: DelayTally, since_s: float) -> None:
        self._threads[tid].add(kind, rise)
        ends_us = [min(end_ns, rise.max_ns) / 1e3 for end_ns in rise.buckets]
        if max(ends_us, default=0) <= 2 * self._marked_us.get(tid, 0):
            # The events have marked their own slots, and more exactly.
            ends_us = [us for us in ends_us if us <= self._threshold_us]
        if ends_us:
            span_s = (since_s - self._start_s, self._tallied_s - self._start_s)
            self.timeline.mark(*span_s, max(ends_us))

    def take_delays(self) -> None:
        """Call this often: a CPU's ring holds less than a second of a fast loop."""
        if self._tracer is None:
            return
        before_s = time.thread_time()
        delays = [delay for delay in self._tracer.take_delays() if delay.tid in self._threads]
        if delays:
            self._allowance.spend(time.thread_time() - before_s)
        kept = delays and self._keep(sorted(delays, key=lambda delay: -delay.length_us))
        sparing = self._allowance.left < (_RECOVERED if self._sparing else _FOR_ANY)
        if sparing != self._sparing or (sparing and kept):
            self._set_floors(self._tracer, sparing)

    def _set_floors(self, tracer: DelayTracer, sparing: bool) -> None:
        """In a flood, the kernel reports only the delays that would be among the worst."""
        self._sparing = sparing
        floors_us = dict.fromkeys(self._threads, self._threshold_us)
        for tid, history in self._threads.items():
            if sparing and len(history.worst) == KEPT_WORST:
                floors_us[tid] = history.worst[-1].delay_us
        tracer.report_above(floors_us)

    def _keep(self, worst_first: Iterable[TimedDelay]) -> list[DelayEvent]:
        events: list[DelayEvent] = []
        for delay in worst_first:
            at_s = delay.end_us / 1e6 - self._start_s
            self.timeline.mark(at_s, at_s, delay.length_us)
            self._marked_us[delay.tid] = max(self._marked_us.get(delay.tid, 0), delay.length_us)
            history = self._threads[delay.tid]
            rank = history.rank(delay.length_us)
            among_latest = len(events) < KEPT_LATEST and self._allowance.left > _FOR_ANY
            if (rank < KEPT_WORST or among_latest) and not self._is_part_of_another(delay):
                self._recent.append(delay)
                found = TOO_MANY
                if self._explainer and (rank == 0 or self._allowance.left > _FOR_THE_WORST):
                    with self._allowance.spending():
                        found = self._explainer.attribute(delay, self._threads, self._smis)
                history.keep(event := as_event(delay, history.label, found))
                events.append(event)
        for event in sorted(events):
            self.latest.appendleft(event)
            with self._allowance.spending():
                self._announce(event)
        return events

    def _is_part_of_another(self, delay: TimedDelay) -> bool:
        """One stall may be timed twice, such as a vCPU's preemption within an exit."""
        return any(
            other.tid == delay.tid
            and other.length_us >= 0.9 * delay.length_us
            and other.start_us < (delay.start_us + delay.end_us) / 2 < other.end_us
            for other in self._recent
        )
