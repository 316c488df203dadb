"""Monitoring a running probe: progress while it runs, and its report when it ends."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from rttune.errors import RttuneError
from rttune.host.pipes import PipeReader, write_line
from rttune.latency.cyclictest_peaks import CyclictestPeaks
from rttune.latency.probe_lines import ProbeLines
from rttune.latency.probe_threads import Seen
from rttune.latency.probes import whole_period
from rttune.latency.run import Histogram, Measurement

_TICK_S = 0.1
SILENCE_LIMIT_S = 90.0
# The threads are looked at often while they settle, and then now and again.
_EARLY_LOOKS, _EARLY_LOOK_S, _LOOK_S = 15, 0.2, 5.0
# In a partition, the main thread answers on a CPU that is being measured.
_PARTITION_STATUS_S = 10.0
_SLOWEST_CLOCK = 1.01  # a guest's, against ours
CUT_SHORT = "The run was cut short"


class Progress(NamedTuple):
    elapsed_s: float
    duration_s: float
    worst_us: float | None
    # Of the few samples that status reports have shown. The exact histogram comes at the end.
    glimpsed: Histogram
    printed_bytes: int | None = None  # of a probe whose output is read only at the end
    lost_frames: int | None = None  # of a link, whose histogram has every reply so far


class RunObserver(NamedTuple):
    """How a caller sees a run, and stops it."""

    progress: Callable[[Progress], None] = lambda progress: None
    say: Callable[[str], None] = lambda message: None
    cancelled: Callable[[], bool] = lambda: False


class Listener(Protocol):
    """Shares the line to the probe."""

    def question(self) -> str | None:
        """What to add to a request for the status. None: make none now."""

    def hear(self, line: str) -> bool:
        """Whether the line was meant for it alone."""


class ProbeReport(NamedTuple):
    measurement: Measurement
    info: dict[str, str]
    cut_short: str | None  # why the run did not last as long as asked
    seen: tuple[Seen, ...] = ()  # of each measuring thread


def _lines(descriptor: int) -> Iterator[str | None]:
    """Each line of output, and None at every tick. It ends with the output."""
    output, next_tick = PipeReader(descriptor), time.monotonic()
    while not output.ended:
        yield from output.read(max(0.0, next_tick - time.monotonic()))
        if not output.ended and time.monotonic() >= next_tick:
            next_tick = time.monotonic() + _TICK_S
            yield None


class ProbeMonitor:
    """Polls a probe for its status until it ends, and stops one that is cancelled or stuck."""

    def __init__(
        self,
        process: "subprocess.Popen[bytes]",
        duration_s: float,
        observer: RunObserver,
        listener: Listener | None = None,
    ) -> None:
        self._process, self._duration_s = process, duration_s
        self._observer, self._listener = observer, listener
        self._output = ProbeLines()
        # All but hwlatdetect run under a shell script, which takes requests on its input.
        self._scripted = process.stdin is not None
        if process.stdin is not None:
            os.set_blocking(process.stdin.fileno(), False)
        self._now = self._heard_at = self._listening_since = time.monotonic()
        self._started_at = None if self._scripted else self._now
        self._stopped_at: float | None = None
        self._asked_at = self._looked_at = 0.0
        self._looks_requested = 0
        self._cut_short: str | None = None

    def wait(self, period_us: float | None) -> ProbeReport:
        assert self._process.stdout is not None
        peaks = CyclictestPeaks(whole_period(period_us or 0))
        for line in _lines(self._process.stdout.fileno()):
            before, self._now = self._now, time.monotonic()
            # After Ctrl-Z or a terminal that held our output up, the silence was not the probe's.
            if self._now - before > SILENCE_LIMIT_S / 3:
                self._listening_since = self._now
            if line is not None:
                self._take(line, peaks)
                if self._output.status is not None:
                    break
                continue
            self._send_requests()
            if self._silent_s() > SILENCE_LIMIT_S:
                self._cut_short = f"the probe was silent for {SILENCE_LIMIT_S:.0f} s"
                break
            self._show_progress()
        return self._report(period_us, peaks)

    def _take(self, line: str, peaks: CyclictestPeaks) -> None:
        # It is the shell that looks at the threads, so its answer is no sign of the probe's life.
        if not line or self._output.threads.hear(line):
            return
        if peaks.hear(line, self._now):
            return
        self._heard_at = self._now
        if not (self._listener and self._listener.hear(line)):
            self._output.take(line)
        if self._started_at is None and "command" in self._output.info:
            self._started_at = self._now

    def _send(self, request: str) -> bool:
        """A probe without an input, which is hwlatdetect, is stopped the way Ctrl-C would."""
        if self._process.stdin is None:
            self._process.send_signal(signal.SIGINT)
            return True
        return write_line(self._process.stdin.fileno(), request)

    def _send_requests(self) -> None:
        if self._stopped_at is not None:
            return
        if self._observer.cancelled() and self._send("look\nstop"):
            self._stopped_at, self._cut_short = self._now, "it was stopped"
        # The main thread goes on answering while the measuring thread is stuck.
        elif self._scripted and self._overdue_s() > SILENCE_LIMIT_S:
            self._send("stop")
            self._stopped_at = self._now
            self._cut_short = "the probe did not end in time, and was stopped"
        elif self._scripted and self._started_at is not None:
            if self._status_is_due():
                self._ask_for_status()
            self._look_at_threads()

    def _status_is_due(self) -> bool:
        waited_s, starting = self._now - self._asked_at, self._output.worst_us is None
        info = self._output.info
        if info.get("cgroup") and not info.get("helper") and not starting:
            return waited_s > _PARTITION_STATUS_S
        # Wait for an answer, or requests would queue up in front of a "stop". A probe that is
        # still starting ignores them, so it is asked again sooner.
        return self._heard_at > self._asked_at or waited_s > (2 * _TICK_S if starting else 1)

    def _ask_for_status(self) -> None:
        self._asked_at = self._now
        if self._listener is None:
            self._send("status")
        elif (question := self._listener.question()) is not None:
            self._send(f"status {question}")

    def _look_at_threads(self) -> None:
        """Ask where they run, one request at a time."""
        answered = self._output.threads.looks
        early = self._looks_requested <= answered < _EARLY_LOOKS
        if self._now - self._looked_at > (_EARLY_LOOK_S if early else _LOOK_S):
            self._looks_requested, self._looked_at = answered + 1, self._now
            self._send("look")

    def _overdue_s(self) -> float:
        end = (self._started_at or self._now) + self._duration_s * _SLOWEST_CLOCK
        return self._now - max(end, self._listening_since)

    def _silent_s(self) -> float:
        """hwlatdetect need not say anything before its end."""
        end = (self._started_at or self._now) + self._duration_s
        expected = self._heard_at if self._scripted else end
        return self._now - max(self._listening_since, min(expected, self._stopped_at or expected))

    def _show_progress(self) -> None:
        if self._started_at is not None:
            elapsed_s, output = min(self._now - self._started_at, self._duration_s), self._output
            progress = Progress(elapsed_s, self._duration_s, output.worst_us, output.glimpsed)
            self._observer.progress(progress)

    def _report(self, period_us: float | None, peaks: CyclictestPeaks) -> ProbeReport:
        output, cut_short = self._output, self._cut_short
        ended_at = self._stopped_at or time.monotonic()
        elapsed_s = min(ended_at - (self._started_at or self._heard_at), self._duration_s)
        measurement, seen = output.result(period_us)
        if measurement is None or (self._scripted and measurement.samples == 0):
            raise _no_result(output, cut_short)
        broke_off = elapsed_s < self._duration_s - 1 or (self._scripted and not output.whole)
        if cut_short is None and broke_off:
            cut_short = "the probe ended early"
        lasted_s = round(elapsed_s, 1) if cut_short else self._duration_s
        peaks_us = measurement.peaks_us
        # Without its histogram it has died, and taken the last seconds with it.
        if measurement.histogram and not peaks_us:
            peaks_us = peaks.result(measurement.thread_max_us, lasted_s)
        measurement = measurement._replace(
            duration_s=lasted_s, period_us=period_us, peaks_us=peaks_us
        )
        return ProbeReport(measurement, output.info, cut_short, seen)


def _no_result(output: ProbeLines, cut_short: str | None) -> RttuneError:
    last_words = " ".join(list(output.lines)[-4:])[-400:]
    if cut_short:
        return RttuneError(f"The run has no sample: {cut_short} before the first.", last_words)
    if re.search("scheduling policy|not permitted|mlockall", last_words):
        return RttuneError(
            f"The probe was refused FIFO scheduling or locked memory: {last_words}",
            "Run it as root, or see 'rttune explain sched.rlimits' and kernel.rt-group-sched.",
        )
    return RttuneError(f"The probe gave no result: {last_words or 'it printed nothing'}.")
