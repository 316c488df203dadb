"""The summary that ``rteval`` prints: figures for the whole system, then for each core."""

import re
from contextlib import suppress
from datetime import datetime

from rttune.latency.readers.quantities import COUNT, MICROSECONDS_IN, NUMBER, number, scaled
from rttune.latency.readers.transcript import LineReader
from rttune.latency.run import CpuRow, Measurement

TOOL = "rteval"

_TITLE = re.compile(r"rteval \(v[^)\n]{1,30}\) report", re.I)
_CORE = re.compile(r"CPU core ([0-9]{1,4})\b", re.I)
_SAMPLES = re.compile(rf"Samples:\s*({COUNT})", re.I)
_FIGURE = re.compile(rf"(Min|Mean|Max):\s*({NUMBER}) ?([num]s)", re.I)
_TIME = re.compile(r"(Started|Stopped):\s*([0-9-]{10} [0-9:]{8})", re.I)
_STOPPED_EARLY = re.compile(r"Run aborted:|hit stop tracing", re.I)
_HARDWARE_GAP = re.compile(rf"- @\S+\s+({NUMBER})us")


class Rteval(LineReader):
    MARK = _TITLE

    def reset(self) -> None:
        self._titled = self._in_test = False
        # By core. None stands for the whole system.
        self._sections: dict[int | None, dict[str, float]] = {}
        self._core: int | None = None
        self._times: dict[str, datetime] = {}
        self._gap_us = 0.0
        self._unit = "us"

    def feed(self, line: str) -> None:
        if _TITLE.search(line):
            self.finish()
            self._titled = True
        elif self._titled:
            self._read_report(line)

    def _read_report(self, line: str) -> None:
        if _STOPPED_EARLY.search(line):
            raise self.transcript.fault(
                "rteval was stopped early, so its figures leave out the worst case",
                "Run it to its end, without a threshold that stops it.",
            )
        if line.lower() == "latency test":
            if self._sections:
                self.finish()
            self._titled = self._in_test = True
        elif match := _HARDWARE_GAP.fullmatch(line):
            self._gap_us = max(self._gap_us, number(match[1]))
        elif not self._in_test:
            return
        elif match := _CORE.match(line):
            self._core = int(match[1])
            self._sections.setdefault(self._core, {})
        elif match := _SAMPLES.fullmatch(line):
            self._sections.setdefault(self._core, {})["samples"] = int(match[1])
        elif match := _FIGURE.fullmatch(line):
            self._unit = match[3].lower()
            value = scaled(number(match[2]), MICROSECONDS_IN[self._unit])
            self._sections.setdefault(self._core, {}).setdefault(match[1].lower(), value)
        elif match := _TIME.match(line):
            with suppress(ValueError):
                self._times.setdefault(match[1].lower(), datetime.fromisoformat(match[2]))

    def _row(self, core: int | None) -> CpuRow:
        figures = self._sections.get(core, {})
        if "max" not in figures or not figures.get("samples"):
            what = "the system" if core is None else f"CPU {core}"
            raise self.transcript.fault(
                f"rteval's summary has no samples or no maximum for {what}",
                "Give the complete summary of a run in which every CPU was measured.",
            )
        samples = int(figures["samples"])
        return CpuRow(core, figures["max"], figures.get("min"), figures.get("mean"), samples)

    def result(self) -> Measurement | None:
        if not self._titled:
            return None
        cores = tuple(self._row(core) for core in self._sections if core is not None)
        # With timerlat, some versions print no figures for the system.
        system = [self._row(None)] if None in self._sections or not cores else []
        counted = system or cores
        samples = sum(row.samples or 0 for row in counted)
        started, stopped = self._times.get("started"), self._times.get("stopped")
        return Measurement(
            TOOL,
            max(self._gap_us, *(row.max_us for row in (*system, *cores))),
            min((row.min_us for row in counted if row.min_us is not None), default=None),
            system[0].avg_us if system else None,
            samples,
            duration_s=(stopped - started).total_seconds() if started and stopped else None,
            thread_max_us=tuple(core.max_us for core in cores),
            threads=cores,
            unit=self._unit,
        )
