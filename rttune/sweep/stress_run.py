"""Supervising one stressor, whether it runs on the host or in a guest.

Both ends speak alike: a line on the input interrupts stress-ng, and its output is followed by the
exit mark with its status.
"""

import re
import subprocess
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from rttune.host.pipes import PipeReader, write_line
from rttune.latency.probes import EXIT_MARK
from rttune.sweep.model import Outcome

START_LIMIT_S, STOP_LIMIT_S = 60.0, 60.0
# For the workers to start and take their memory, and for one that cannot to give up.
SETTLE_S = 1.0
_POLL_S = 0.05
_STARTED = "dispatching hogs"
_NO_RESOURCE, _NOT_IMPLEMENTED = 3, 4
_PREFIX = re.compile(r"^stress-ng: \w+: +\[\d+\] ")
_SKIPPED = re.compile(r"skipp|not implemented|not supported|unsupported|disabled", re.IGNORECASE)
_COMPLAINT = re.compile(r"stress-ng: (fail|error)|Kernel panic|does not run")
_NUMBER = r" +(\d{1,20}(?:\.\d+)?)"


class StressResult(NamedTuple):
    outcome: Outcome
    detail: str = ""
    ops_per_s: float | None = None


def parse_throughput(name: str, lines: list[str]) -> float | None:
    """From a row of --metrics-brief: bogo ops, real, user and system time, then ops/s."""
    row = re.compile(re.escape(name).replace(r"\-", "[-_]") + _NUMBER * 6)
    found = (row.match(_PREFIX.sub("", line)) for line in lines)
    return next((float(match[5]) for match in found if match), None)


def read_result(name: str, lines: list[str], status: int, early: bool) -> StressResult:
    """``early``: it ended before it was asked to."""

    def said(pattern: re.Pattern[str]) -> str:
        return next((_PREFIX.sub("", line)[:200] for line in lines if pattern.search(line)), "")

    if status == 0 and not early:
        return StressResult("ok", ops_per_s=parse_throughput(name, lines))
    skipped = said(_SKIPPED)
    if early and (status in (_NO_RESOURCE, _NOT_IMPLEMENTED) or (status in (0, 1) and skipped)):
        return StressResult("unsupported", skipped or f"stress-ng exited with status {status}")
    cause = f"stress-ng exited with status {status}" if status else "stress-ng ended early"
    return StressResult("failed", ": ".join(filter(None, (cause, said(_COMPLAINT)))))


class StressRun:
    def __init__(self, name: str, process: "subprocess.Popen[bytes]", runner: str) -> None:
        """``runner`` names what ``process`` is, for when it dies."""
        assert process.stdin and process.stdout
        self._name, self._runner = name, runner
        self._input, self._output = process.stdin.fileno(), PipeReader(process.stdout.fileno())
        self._lines: deque[str] = deque(maxlen=200)
        self._started = False
        self._status: int | None = None

    def tell(self, line: str) -> None:
        write_line(self._input, line)

    def ended(self, patience_s: float = 0) -> bool:
        """It takes in the output too, so call it regularly."""
        for line in self._output.read(patience_s):
            self._started |= _STARTED in line
            if match := re.fullmatch(rf"{EXIT_MARK} (\d{{1,3}})", line):
                self._status = int(match[1])
            elif line:
                self._lines.append(line)
        return self._output.ended or self._status is not None

    def _wait(self, limit_s: float, enough: Callable[[], bool]) -> None:
        # Counted in polls, so that a suspended rttune does not take the stressor for hung.
        waited_s = 0.0
        while waited_s < limit_s and not enough():
            before = time.monotonic()
            if self.ended(_POLL_S):
                return
            waited_s += min(time.monotonic() - before, 1)

    def comes_up(self, cancelled: Callable[[], bool]) -> bool:
        self._wait(START_LIMIT_S, lambda: self._started or cancelled())
        if self._started:
            self._wait(SETTLE_S, cancelled)
        return self._started and not self.ended() and not cancelled()

    def finish(self, cancelled: Callable[[], bool]) -> StressResult:
        early = self.ended()
        if not early:
            if not self._started:
                return StressResult("hung", f"it had not started after {START_LIMIT_S:g} s")
            self.tell("stop")
            self._wait(STOP_LIMIT_S, cancelled)
        if self._status is not None:
            return read_result(self._name, list(self._lines), self._status, early)
        if self._output.ended:
            panic = next((line[:200] for line in self._lines if "Kernel panic" in line), None)
            return StressResult("failed", ": ".join(filter(None, (f"{self._runner} died", panic))))
        return StressResult("hung", f"it had not stopped after {STOP_LIMIT_S:g} s")
