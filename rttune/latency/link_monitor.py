"""Following the script of a link run: its survey, then ping's replies until the time is up."""

import math
import os
import subprocess
import time
from collections import deque

from rttune.errors import RttuneError
from rttune.host.pipes import PipeReader, write_line
from rttune.latency.link_script import SURVEYED, PingOrders
from rttune.latency.link_survey import Survey
from rttune.latency.probe_output import SILENCE_LIMIT_S, ProbeReport, Progress, RunObserver
from rttune.latency.probe_threads import ProbeThreads
from rttune.latency.probes import EXIT_MARK
from rttune.latency.readers.ping import PingLog
from rttune.latency.run import ROUND_TRIPS, Histogram, Measurement

_TICK_S, _PROGRESS_S = 0.1, 0.25
# Reading in batches spares ping's CPU a wake-up of this process for each reply.
_BATCH_S, _FULL_BATCH = 0.02, 500
_EARLY_LOOKS, _EARLY_LOOK_S, _LOOK_S = 15, 0.2, 5.0
_START_UP_S = 0.5


class LinkMonitor:
    def __init__(
        self, process: "subprocess.Popen[bytes]", survey: Survey, observer: RunObserver
    ) -> None:
        assert process.stdin is not None and process.stdout is not None
        self._input, self._output = process.stdin.fileno(), PipeReader(process.stdout.fileno())
        os.set_blocking(self._input, False)
        self._survey, self._observer = survey, observer
        self._threads = ProbeThreads()
        self._last_words: deque[str] = deque(maxlen=3)
        self._heard_at = time.monotonic()
        self._looked_at = self._shown_at = 0.0

    def _read(self) -> list[str]:
        before = time.monotonic()
        lines = self._output.read(_TICK_S)
        if lines:
            self._heard_at = time.monotonic()
            if len(lines) < _FULL_BATCH:
                time.sleep(_BATCH_S)
        elif time.monotonic() - before > SILENCE_LIMIT_S / 3:
            # After Ctrl-Z, the silence was not the script's.
            self._heard_at = time.monotonic()
        return [line for line in lines if line]

    @property
    def _is_silent(self) -> bool:
        return time.monotonic() - self._heard_at > SILENCE_LIMIT_S

    @property
    def _said(self) -> str:
        return " ".join(self._last_words)[-400:].rstrip(".")

    def _refuse_if_cancelled(self) -> None:
        if self._observer.cancelled():
            raise RttuneError("The run was stopped before its first frame.")

    def await_survey(self) -> None:
        while not (self._output.ended or self._is_silent):
            self._refuse_if_cancelled()
            for line in self._read():
                if line == SURVEYED:
                    return
                if not self._survey.hear(line):
                    self._last_words.append(line)
        raise RttuneError(f"The probe did not start: {self._said or 'it printed nothing'}.")

    def ping(self, orders: PingOrders, period_us: float, duration_s: float) -> ProbeReport:
        self._refuse_if_cancelled()
        started_at: float | None = None

        def elapsed_s() -> float:
            """A frame past the end counts in the last second."""
            since_s = self._heard_at - (started_at or self._heard_at)
            return min(since_s, math.nextafter(duration_s, 0))

        log = PingLog(period_us, elapsed_s)
        self._last_words.clear()
        self._heard_at = time.monotonic()
        write_line(self._input, orders.line())
        stopped_at = cut_short = None
        while self._take(self._read(), log):
            now = time.monotonic()
            if self._is_silent or now - (stopped_at or now) > SILENCE_LIMIT_S:
                cut_short = f"the probe did not answer for {SILENCE_LIMIT_S:.0f} s"
                break
            if stopped_at or "command" not in self._survey.info:
                continue
            started_at = started_at or now
            in_full = now - started_at >= duration_s
            if in_full or self._observer.cancelled():
                write_line(self._input, "look\nstop")
                stopped_at, cut_short = now, None if in_full else "it was stopped"
            else:
                self._look(now)
                self._show_progress(log, now, now - started_at, duration_s)
        ended_at = stopped_at or time.monotonic()
        lasted_s = ended_at - (started_at or ended_at)
        # Having sent every frame, it ends by itself, a period after the last.
        early = lasted_s < duration_s - _START_UP_S - period_us / 1e6
        if cut_short is None and (early or log.transmitted is None):
            cut_short = f"ping ended early ({self._said})" if self._said else "ping ended early"
        measured = self._result(log, period_us, interrupted=stopped_at is not None)
        lasted_s = round(min(lasted_s, duration_s), 1) if cut_short else duration_s
        measured, seen = measured._replace(duration_s=lasted_s), self._threads.sampler(0)
        return ProbeReport(measured, self._survey.info, cut_short, (seen,))

    def _take(self, lines: list[str], log: PingLog) -> bool:
        """Whether there is more to come."""
        for line in lines:
            if line.startswith(EXIT_MARK):
                return False
            known = self._survey.hear(line) or self._threads.hear(line) or log.feed(line)
            if not (known or line.startswith("---")):
                self._last_words.append(line)
        return not self._output.ended

    def _look(self, now: float) -> None:
        """The answer is also the only sign of life while every frame is lost."""
        pause_s = _EARLY_LOOK_S if self._threads.looks < _EARLY_LOOKS else _LOOK_S
        if now - self._looked_at > pause_s:
            self._looked_at = now
            write_line(self._input, "look")

    def _show_progress(self, log: PingLog, now: float, elapsed_s: float, duration_s: float) -> None:
        if now - self._shown_at < _PROGRESS_S:
            return
        self._shown_at, so_far = now, log.result()
        histogram = (so_far and so_far.histogram) or Histogram(())
        lost = (so_far and so_far.lost_frames) or 0
        progress = Progress(elapsed_s, duration_s, log.worst_us, histogram, lost_frames=lost)
        self._observer.progress(progress)

    def _result(self, log: PingLog, period_us: float, interrupted: bool) -> Measurement:
        measured = log.result()
        # busybox gives up at the first frame that the kernel does not take.
        unsent = int(log.transmitted is None and "sendto" in self._said)
        if measured is None:
            if not unsent:
                raise RttuneError(f"ping gave no result: {self._said or 'it sent no frame'}.")
            measured = Measurement(ROUND_TRIPS, 0.0, samples=0, period_us=period_us)
        lost = (measured.lost_frames or 0) + unsent
        # The run ends before those frames that were still on their way when ping was stopped.
        on_the_way = math.floor(measured.max_us / period_us) + 1
        if interrupted and measured.samples and log.unanswered_at_the_end <= on_the_way:
            lost = log.lost_before_the_last_reply + unsent
        return log.with_peaks(measured._replace(lost_frames=lost))
