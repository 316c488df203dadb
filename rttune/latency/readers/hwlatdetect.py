"""hwlatdetect's report of the times that firmware or hardware held a CPU."""

import re

from rttune.latency.readers.quantities import COUNT, NUMBER, number
from rttune.latency.readers.transcript import LineReader
from rttune.latency.run import Measurement

_START = re.compile(rf"hwlatdetect:\s+test duration\s+({COUNT})?", re.I)
_THRESHOLD = re.compile(rf"Latency threshold:\s*({NUMBER})\s*us", re.I)
_MAXIMUM = re.compile(rf"Max Latency:\s*(?:({NUMBER})\s*us|Below threshold)", re.I)
_RECORDED = re.compile(rf"Samples recorded:\s*({COUNT})", re.I)
_STALL = re.compile(rf"\binner:\s*({COUNT}),\s*outer:\s*({COUNT})", re.I)


class Hwlatdetect(LineReader):
    """With nothing over the threshold, that is the maximum: all the run proves. Samples are 0."""

    MARK = re.compile(r"hwlatdetect: +test duration|Samples exceeding threshold:|, outer:", re.I)

    def reset(self) -> None:
        self._duration_s: float | None = None
        self._threshold_us: float | None = None
        self._most: float | None = None
        self._recorded: int | None = None
        self._stalls = 0
        self._finished = False

    def feed(self, line: str) -> None:
        if match := _STALL.search(line):
            self._stalls += 1
            self._most = max(self._most or 0.0, float(match[1]), float(match[2]))
        elif match := _START.search(line):
            self.finish()
            self._duration_s = float(match[1]) if match[1] else None
        elif match := _THRESHOLD.search(line):
            self._threshold_us = number(match[1])
        elif match := _MAXIMUM.search(line):
            if self._finished:
                self.finish()
            self._finished = True
            if match[1]:
                self._most = max(self._most or 0.0, number(match[1]))
        elif match := _RECORDED.search(line):
            self._recorded = int(match[1])
        elif line.lower().startswith("max latency:") and "none" not in line.lower():
            raise self.transcript.fault("the maximum is incomplete")

    def result(self) -> Measurement | None:
        if not self._finished and not self._stalls:
            return None
        most = self._most or self._threshold_us
        if most is None:
            raise self.transcript.fault("the latency is below a threshold that the log leaves out")
        return Measurement(
            "hwlatdetect",
            most,
            samples=self._stalls if self._recorded is None else self._recorded,
            duration_s=self._duration_s if self._finished else None,
            unit="us",
        )
