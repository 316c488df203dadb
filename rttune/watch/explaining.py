"""From a delay that the kernel timed to an event that says what held the CPU."""

import time
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import dropwhile

from rttune.facts.base import Facts
from rttune.host.base import Host
from rttune.latency.spikes.attribution import Attribution, Delay, attribute, scene_on
from rttune.latency.spikes.recorder import FlightRecorder, lines_from, start_recording
from rttune.latency.spikes.smis import SmiLog
from rttune.latency.spikes.stacks import KernelStack
from rttune.vm.tracing.events import parse_event
from rttune.vm.tracing.instance import TraceInstance
from rttune.watch.delay_tracer import TimedDelay
from rttune.watch.history import wall_time
from rttune.watch.record import DelayEvent

TOO_MANY = Attribution(unexplained="there were too many delays to read the trace of each")
# The trace prints whole microseconds.
_ROUNDING_US = 1
_IDLE_RECORDER_S = 5
_FLOOD_EVENTS, _SAFE_LEAD_US = 10_000, 100_000
# Of about 2,500 events each.
_MOST_BATCHES = 4


class Explainer:
    def __init__(self, host: Host, instance: TraceInstance, cpus: Collection[int]) -> None:
        self._host, self._instance = host, instance
        self._recorders: dict[int, tuple[FlightRecorder, float]] = {}
        self._pauses: deque[tuple[float, float]] = deque(maxlen=100)
        # The rings keep their size: resizing one waits for a worker on that very CPU.
        start_recording(instance, cpus, "mono")

    def follow(self, cpus: Collection[int]) -> None:
        self._instance.set_cpus(cpus)

    def attribute(self, delay: TimedDelay, workload: Collection[int], smis: SmiLog) -> Attribution:
        try:
            lines = self._trace_of(delay)
        except OSError as error:
            return Attribution(unexplained=f"the trace could not be read: {error.strerror}")
        scene = scene_on(Facts(self._host), delay.cpu, delay.tid)._replace(
            smis_per_us=smis.per_us, stack=_stack(delay), workload=workload
        )
        ready_us = delay.start_us + delay.timer_late_us if delay.kind != "exit" else None
        span = Delay(delay.start_us, delay.end_us, _ROUNDING_US, ready_us)
        return attribute(span, lines, scene, smis.windows)

    def _trace_of(self, delay: TimedDelay) -> Iterator[str]:
        end_us = delay.end_us + _ROUNDING_US
        with self._holding_back_a_flood(delay):
            batches = self._recorder(delay).capture(end_us)
        wanted = batches[: sum(batch.start_us <= end_us for batch in batches)][-_MOST_BATCHES:]
        lines = lines_from(wanted, delay.start_us)
        resumed_us = max(
            (until for since, until in self._pauses if since < delay.end_us), default=0
        )
        return dropwhile(lambda line: _time_us(line) < resumed_us, lines) if resumed_us else lines

    @contextmanager
    def _holding_back_a_flood(self, delay: TimedDelay) -> Iterator[None]:
        """A storm overwrites the ring faster than it can be read. A pause leaves no mark in it."""
        events, oldest_s = self._instance.backlog(delay.cpu)
        if events < _FLOOD_EVENTS or oldest_s * 1e6 < delay.start_us - _SAFE_LEAD_US:
            yield
            return
        since_us = time.monotonic() * 1e6
        self._instance.stop()
        try:
            yield
        finally:
            self._instance.start()
            self._pauses.append((since_us, time.monotonic() * 1e6))

    def _recorder(self, delay: TimedDelay) -> FlightRecorder:
        now_s = time.monotonic()
        self._recorders = {
            cpu: kept for cpu, kept in self._recorders.items() if now_s - kept[1] < _IDLE_RECORDER_S
        }
        new = FlightRecorder(partial(self._instance.read_lines, delay.cpu))
        recorder, _ = self._recorders.get(delay.cpu, (new, 0))
        recorder.forget_before(delay.start_us - _IDLE_RECORDER_S * 1e6)
        self._recorders[delay.cpu] = recorder, now_s
        return recorder


def _time_us(line: str) -> float:
    event = parse_event(line)
    return event.time_s * 1e6 if event else 0


def _stack(delay: TimedDelay) -> KernelStack | None:
    return KernelStack(delay.last_holder, delay.stack) if delay.kind != "exit" else None


def as_event(delay: TimedDelay, label: str, found: Attribution) -> DelayEvent:
    in_kernel = any(cause.kind == "kernel-section" for cause in found.causes)
    stack = _stack(delay) if in_kernel else None
    when = wall_time(delay.end_us / 1e6)
    return DelayEvent(
        when,
        label,
        delay.kind,
        delay.length_us,
        delay.cpu,
        *found,
        stack.preempted if stack else (),
    )
