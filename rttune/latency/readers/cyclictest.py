"""cyclictest's text output: the summary, the histogram, and the samples of ``-v``."""

import math
import re
from collections import Counter

from rttune.latency.readers.cyclictest_options import Options, options_in
from rttune.latency.readers.quantities import COUNT, NUMBER, number, numbers
from rttune.latency.readers.tally import Rows, Tally, Thread, of_threads
from rttune.latency.readers.transcript import LineReader
from rttune.latency.run import Measurement

TOOL = "cyclictest"

_THREAD = r"T: *([0-9]{1,4})\s*\(\s*([0-9]{1,10})\)"
_THREAD_START = re.compile(_THREAD, re.I)
_STATUS = re.compile(
    rf"{_THREAD}\s*(?:A:\s*-?{COUNT}\s*)?P:\s*{COUNT}\s+I:\s*(?P<interval>{COUNT})\s+"
    rf"C:\s*(?P<cycles>{COUNT})\s+Min:\s*(?P<min>{NUMBER})\s+Act:(?P<act>\s*{NUMBER})\s+"
    rf"Avg:(?P<avg>\s*{NUMBER})\s+Max:\s*(?P<max>{NUMBER})",
    re.I,
)
_FOOTER = re.compile(
    r"#\s*(total|min latencies|avg latencies|max latencies|histogram overflows):(.*)", re.I
)
_HISTOGRAM_START = re.compile(r"#\s*histogram", re.I)
# With --smi, a count of SMIs follows the latency.
_SAMPLE = re.compile(rf"([0-9]{{1,4}}):\s*({COUNT}):\s*(-?{COUNT})(?: +{COUNT})?")
_BATCH = 50_000


class _Output(LineReader):
    """Output in microseconds, unless the command line or the user says nanoseconds."""

    options = Options()

    def follow_command(self, line: str) -> None:
        if options := options_in(line):
            self.finish()
            self.options = options

    def scale(self) -> float:
        return 1e-3 if self.options.nanoseconds else self.transcript.scale or 1.0

    def period_us(self) -> float | None:
        return self.options.interval_us or self.transcript.period_us

    def end_run(self) -> None:
        """A command line speaks for one run only."""
        self.finish()
        self.options = Options()


def _in_nanoseconds(status: re.Match[str]) -> bool:
    # -N widens these two fields from five characters to eight.
    return all(len(status[field]) == 8 and status[field][0] == " " for field in ("act", "avg"))


class Summaries(_Output):
    MARK = re.compile(rf"{_THREAD} *[AP]:", re.I)

    def reset(self) -> None:
        self._threads: dict[int, Thread] = {}
        self._tasks: dict[int, tuple[str, int]] = {}  # the thread's id and interval
        self._nanoseconds = False

    def feed(self, line: str) -> None:
        if status := _STATUS.search(line):
            self._add(status)
        elif start := _THREAD_START.match(line):
            if int(start[1]) not in self._threads:
                raise self.transcript.fault(f"the row of thread {int(start[1])} is incomplete")
        else:
            self.follow_command(line)

    def _add(self, status: re.Match[str]) -> None:
        index, cycles = int(status[1]), int(status["cycles"])
        least, mean, most = (number(status[field]) for field in ("min", "avg", "max"))
        if before := self._threads.get(index):
            restarted = cycles < (before.samples or 0) or status[2] != self._tasks[index][0]
            # The first screen may come before a thread has its id.
            if before.samples and restarted:
                self.end_run()
            elif before.samples:
                most = max(most, before.most)  # The last screen may be cut inside this number.
        self._threads[index] = Thread(least, mean, most, cycles)
        self._tasks[index] = status[2], int(status["interval"])
        self._nanoseconds |= _in_nanoseconds(status)

    def result(self) -> Measurement | None:
        if not any(thread.samples for thread in self._threads.values()):
            return None
        scale = 1e-3 if self._nanoseconds else self.scale()
        intervals = [interval for _, (_, interval) in sorted(self._tasks.items())]
        threads = [
            thread._replace(overruns=0 if thread.most * scale <= interval else None)
            for (_, thread), interval in zip(sorted(self._threads.items()), intervals, strict=True)
        ]
        pairs = zip(threads, intervals, strict=True)
        return of_threads(TOOL, threads, scale)._replace(
            period_us=float(min(intervals)),
            duration_s=max((thread.samples or 0) * interval for thread, interval in pairs) / 1e6,
        )


class Histograms(_Output):
    MARK = re.compile(r"# *(?:histogram *$|max latencies:)|^000000[ \t]+[0-9]{6}\b", re.I | re.M)

    def reset(self) -> None:
        self._open = False
        self._footer: dict[str, list[float]] = {}
        self._sums: list[float] = []
        self._late: Counter[int] = Counter()  # by column, the samples that may be past the period
        # Whether the last column is -H's sum of the others shows only in the footer.
        self._all_columns, self._but_last = Rows(), Rows()

    def feed(self, line: str) -> None:
        if footer := _FOOTER.match(line):
            if footer[1].lower() in self._footer:
                self.end_run()
            if (figures := numbers(footer[2])) is None:
                raise self.transcript.fault(f"'{footer[1]}' is not followed by numbers")
            self._footer[footer[1].lower()] = figures
        elif _HISTOGRAM_START.fullmatch(line):
            if self._open or self._footer:
                self.end_run()
            self._open = True
        elif line[:6].isdigit() and not self._footer and (row := numbers(line)) and len(row) > 1:
            self._add(row[0], row[1:])
        elif status := _STATUS.search(line):
            if self._footer:
                self.end_run()
            self.options = Options(_in_nanoseconds(status), float(status["interval"]))
        elif self._footer or not self._open:
            self.follow_command(line)

    def _add(self, edge: float, counts: list[float]) -> None:
        self._open = True
        self._sums = self._sums or [0.0] * len(counts)
        if len(counts) != len(self._sums):
            raise self.transcript.fault("the histogram row has another length than those before")
        self._sums = [total + count for total, count in zip(self._sums, counts, strict=True)]
        if (period_us := self.period_us()) and (edge + 1) * self.scale() > period_us:
            self._late.update({column: int(n) for column, n in enumerate(counts) if n > 0})
        self._all_columns.add(edge, sum(counts))
        self._but_last.add(edge, sum(counts[:-1]))

    def result(self) -> Measurement | None:
        if not self._open and not self._footer:
            return None
        least, mean, most = (self._footer.get(f"{x} latencies", []) for x in ("min", "avg", "max"))
        size = len(least)
        if not size or len(mean) != size or len(most) < size:
            raise self.transcript.fault(
                "the histogram ends without all of its Min, Avg and Max Latencies, "
                "so the worst case is not known"
            )
        overflows = _first(size, self._footer.get("histogram overflows", []))
        # Newer versions print no total.
        totals = _first(size, self._footer.get("total", self._sums))
        counts = [total + over for total, over in zip(totals, overflows, strict=True)]
        if not any(counts) and ("total" in self._footer or least[0] > most[0]):
            return None
        threads = [
            Thread(
                least[i],
                mean[i],
                most[i],
                counts[i] if any(counts) or least[i] > most[i] else None,
                self._overruns(i, most[i], overflows[i]),
            )
            for i in range(size)
        ]
        rows = self._but_last if len(self._sums) > size else self._all_columns
        buckets, period_us = rows.buckets(self.scale()), self.period_us()
        result = of_threads(TOOL, threads, self.scale())._replace(period_us=period_us)
        if not self._open and "total" not in self._footer:
            return result._replace(samples=None)
        reaches_maximum = sum(overflows) or (buckets and buckets[-1][0] + 1 > result.max_us)
        whole = rows.total == sum(totals) and reaches_maximum
        return result._replace(
            duration_s=max(counts) * period_us / 1e6 if period_us and any(counts) else None,
            histogram=rows.histogram(sum(overflows), self.scale()) if whole else None,
        )

    def _overruns(self, column: int, most: float, overflow: int) -> int | None:
        if not (period_us := self.period_us()):
            return None
        return 0 if most * self.scale() <= period_us else self._late[column] + overflow or None


def _first(size: int, figures: list[float]) -> list[int]:
    return [max(0, int(figure)) for figure in figures[:size]] + [0] * (size - len(figures))


class VerboseSamples(_Output):
    # The padding tells a row from a time of day.
    MARK = re.compile(r"[0-9]: +[0-9]{1,7}: *-?[0-9]+(?: {1,7}[0-9]{1,7})? *$", re.M)

    def reset(self) -> None:
        self._tally: Tally | None = None
        self._batch: list[float] = []
        self._threads: dict[int, list[int]] = {}  # count, sum, extremes, overruns, last cycle

    def feed(self, line: str) -> None:
        sample = _SAMPLE.fullmatch(line)
        if sample is None or (" " not in line and len(sample[2]) < 8):
            self.follow_command(line)
            return
        index, cycle, value = map(int, sample.groups())
        if index in self._threads and cycle < self._threads[index][-1]:
            self.end_run()
        count, total, least, most, late, _ = self._threads.get(index) or (0, 0, value, value, 0, 0)
        late += value * self.scale() > (self.period_us() or math.inf)
        least, most = min(least, value), max(most, value)
        self._threads[index] = [count + 1, total + value, least, most, late, cycle]
        self._batch.append(value * self.scale())
        if len(self._batch) >= _BATCH:
            self._flush()

    def _flush(self) -> Tally:
        self._tally = self._tally or Tally(self.period_us())
        self._tally.add(self._batch)
        self._batch = []
        return self._tally

    def result(self) -> Measurement | None:
        if not self._threads:
            return None
        # A thread that never ran prints nothing.
        rows = [self._threads.get(index, [0] * 6) for index in range(max(self._threads) + 1)]
        period_us = self.period_us()
        threads = [
            Thread(least, total / (count or 1), most, count, late if period_us else None)
            for count, total, least, most, late, _ in rows
        ]
        each = of_threads(TOOL, threads, self.scale())
        result = self._flush().measurement(TOOL, truncated_to_us=self.scale())
        return result._replace(
            thread_avg_us=each.thread_avg_us,
            thread_max_us=each.thread_max_us,
            threads=each.threads,
            unit=each.unit,
            duration_s=max(row[0] for row in rows) * period_us / 1e6 if period_us else None,
        )
