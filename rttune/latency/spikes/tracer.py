"""Gathering the evidence on a run's worst samples while it lasts, and weighing it afterwards."""

import queue
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from rttune.facts.base import Facts
from rttune.facts.cpuset import CpuSet
from rttune.host.live import LiveHost
from rttune.latency.spikes import clock, outliers
from rttune.latency.spikes.attribution import Delay, Scene, SmiWindow, attribute, scene_on
from rttune.latency.spikes.findings import Spike, Spikes
from rttune.latency.spikes.recorder import Batch, FlightRecorder, lines_from, start_recording
from rttune.latency.spikes.smis import SmiLog
from rttune.vm.placement import vcpu_threads
from rttune.vm.qemu import FIRST_MEASURED_VCPU, TIMEKEEPING_VCPU
from rttune.vm.tracing.instance import TraceInstance, require_tracefs, trace_instance

TRACED = "The measured CPU was traced to explain spikes, which adds to every latency."
_PROBE_THREAD = re.compile(r"T: *0 \( *([1-9]\d{0,9})\)")
# About three seconds of a run at a period of 100 us.
_RING_KIB = 16 << 10
_SMI_POLL_S = 0.005
_READINGS_EACH_SIDE = 40
_PATIENCE_US = 5e6
# cyclictest and the trace both print whole microseconds.
_ROUNDING_US = 2


@dataclass
class _Evidence:
    heard_us: float
    readings: list[clock.ClockOffset]
    batches: tuple[Batch, ...] = ()
    smis: tuple[SmiWindow, ...] = ()


class SpikeTracer:
    """Listens to the probe. A thread of its own reads the trace, so that the run never waits."""

    def __init__(
        self,
        facts: Facts,
        cpu: int,
        budget_us: float,
        trace: TraceInstance,
        knocks: TraceInstance | None,
    ) -> None:
        self._budget_us = budget_us
        self._facts, self._cpu, self._knocks = facts, cpu, knocks
        self._in_guest = knocks is not None
        # The guest's clock runs as the hardware does, and NTP bends the host's CLOCK_MONOTONIC.
        self._clock = time.CLOCK_MONOTONIC_RAW if self._in_guest else time.CLOCK_MONOTONIC
        start_recording(trace, {cpu}, "mono_raw" if self._in_guest else "mono", _RING_KIB)
        self._recorder = FlightRecorder(trace.read_lines)
        self._probe: int | None = None
        self._knocker: int | None = None
        self._started_us: float | None = None
        self._next_question_us = 0.0
        self._evidence: dict[int, _Evidence] = {}
        self._samples: list[outliers.Outlier] = []
        self._over_budget: int | None = None
        self._readings: deque[clock.ClockOffset] = deque(maxlen=_READINGS_EACH_SIDE)
        self._recent_knocks: deque[clock.Knock] = deque(maxlen=_READINGS_EACH_SIDE)
        self._wanted: queue.SimpleQueue[_Evidence | None] = queue.SimpleQueue()
        self._smis = SmiLog(facts.host, self._now_us)
        self._collector = threading.Thread(target=self._collect, daemon=True)
        self._collector.start()

    def _now_us(self) -> float:
        return time.clock_gettime(self._clock) * 1e6

    def find_vcpus(self, qemu: int, pinned: bool) -> None:
        threads = vcpu_threads(qemu)
        self._probe = threads.get(FIRST_MEASURED_VCPU) if pinned else None
        self._knocker = threads.get(TIMEKEEPING_VCPU)

    def question(self) -> str | None:
        """What goes with a request for the status: the guest repeats it in its answer."""
        now_us = self._now_us()
        self._started_us = self._started_us or now_us
        if now_us < self._next_question_us:
            return None
        if self._in_guest:
            self._next_question_us = now_us + _PATIENCE_US
        return str(int(now_us))

    def hear(self, line: str) -> bool:
        """Whether the line was meant for this tracer alone."""
        now_us = self._now_us()
        if answer := clock.parse_answer(line):
            self._note_reading(answer, now_us)
            return True
        message = outliers.parse_message(line)
        if isinstance(message, outliers.Kept):
            self._evidence[message.entry] = evidence = _Evidence(now_us, list(self._readings))
            self._wanted.put(evidence)
        elif isinstance(message, outliers.Outlier):
            self._samples.append(message)
        elif isinstance(message, outliers.Total):
            self._over_budget = message.over_budget
        elif not self._in_guest and (status := _PROBE_THREAD.match(line)):
            self._probe = int(status[1])
        return message is not None

    def _note_reading(self, answer: clock.Answer, heard_us: float) -> None:
        # A slow guest gets twice as long for its own work as it took to answer.
        self._next_question_us = heard_us + min(2 * (heard_us - answer.asked_us), _PATIENCE_US)
        with suppress(OSError):
            lines = self._knocks.read_lines() if self._knocks else []
            knocks = (clock.parse_knock(line, self._knocker) for line in lines)
            self._recent_knocks.extend(filter(None, knocks))
        self._readings.append(reading := clock.reading(answer, heard_us, self._recent_knocks))
        for evidence in self._evidence.values():
            if len(evidence.readings) < 2 * _READINGS_EACH_SIDE:
                evidence.readings.append(reading)

    def _collect(self) -> None:
        counts_smis = self._smis.count() is not None
        while True:
            try:
                evidence = self._wanted.get(timeout=_SMI_POLL_S if counts_smis else None)
            except queue.Empty:
                self._smis.poll()
                continue
            if evidence is None:
                return
            self._smis.poll()
            evidence.smis = tuple(self._smis.windows)
            # A trace that cannot be read leaves its spike unexplained, and the run whole.
            with suppress(OSError):
                evidence.batches = self._recorder.capture(evidence.heard_us)

    def close(self) -> None:
        self._wanted.put(None)
        self._collector.join()
        self._smis.close()

    def conclude(self) -> Spikes:
        """After ``close``."""
        scene = None if self._probe is None else scene_on(self._facts, self._cpu, self._probe)
        samples = sorted(self._samples, key=lambda sample: -sample.latency_us)
        worst = tuple(self._explain(sample, scene) for sample in samples)
        return Spikes(self._budget_us, self._over_budget, worst)

    def _explain(self, sample: outliers.Outlier, scene: Scene | None) -> Spike:
        spike, evidence = Spike(sample.latency_us), self._evidence.get(sample.entry)
        if sample.due_us is None or evidence is None:
            return spike._replace(unexplained="its time could not be worked out")
        offset: clock.Offset | None = clock.Offset(0, 0)
        if self._in_guest:
            offset = _offset_throughout(sample.due_us, sample.latency_us, evidence.readings)
        if offset is None:
            return spike._replace(unexplained="the guest's clock could not be placed")
        start_us = sample.due_us + offset.ahead_us
        error_us = round(offset.error_us + sample.error_us + _ROUNDING_US, 1)
        at_s = round(max(start_us - (self._started_us or start_us), 0) / 1e6, 3)
        spike = spike._replace(at_s=at_s, error_us=error_us)
        if scene is None:
            return spike._replace(unexplained="the probe was not found on the traced CPU")
        delay = Delay(start_us, start_us + sample.latency_us, error_us)
        lines = lines_from(evidence.batches, start_us - error_us)
        scene = scene._replace(smis_per_us=self._smis.per_us)
        causes, unexplained = attribute(delay, lines, scene, evidence.smis)
        return spike._replace(causes=causes, unexplained=unexplained)


def _offset_throughout(
    due_us: float, latency_us: float, readings: list[clock.ClockOffset]
) -> clock.Offset | None:
    """One offset whose error covers both ends of a delay."""
    first, last = (clock.offset_at(at, readings) for at in (due_us, due_us + latency_us))
    if first is None or last is None:
        return None
    least_us = min(end.ahead_us - end.error_us for end in (first, last))
    most_us = max(end.ahead_us + end.error_us for end in (first, last))
    return clock.Offset((least_us + most_us) / 2, (most_us - least_us) / 2)


def _root(facts: Facts) -> str:
    return facts.host.root if isinstance(facts.host, LiveHost) else ""


def check_tracing(facts: Facts) -> None:
    require_tracefs(_root(facts))


@contextmanager
def tracing_spikes(
    facts: Facts, cpu: int, housekeeping: CpuSet, budget_us: float, in_guest: bool
) -> Iterator[SpikeTracer]:
    """Trace ``cpu`` for the length of the block."""
    instance = partial(trace_instance, root=_root(facts), housekeeping=housekeeping)
    with ExitStack() as stack:
        trace = stack.enter_context(instance("spikes"))
        knocks = stack.enter_context(instance("clock")) if in_guest else None
        if knocks:
            knocks.set_clock("mono_raw")
            knocks.set_cpus(housekeeping)
            knocks.set_buffer_size(64)
            knocks.enable(clock.KNOCK_EVENT, clock.KNOCK_FILTER)
            knocks.start()
        tracer = SpikeTracer(facts, cpu, budget_us, trace, knocks)
        stack.callback(tracer.close)
        yield tracer
