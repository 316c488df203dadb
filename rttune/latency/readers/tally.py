"""Sum up samples, histogram rows and threads in bounded memory."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rttune.latency.readers.quantities import scaled, unit_name
from rttune.latency.run import CpuRow, Histogram, Measurement

_DIGITS = 4
_RELATIVE_WIDTH = 1e-3
_EXACT_ROWS = 100_000
_ROUNDING_NS = 1e-4
_BATCH = 50_000


def _bucket_ns(value_us: float) -> tuple[int, int]:
    """The edges round a value: four significant digits, and no finer than a nanosecond."""
    nanoseconds = math.floor(value_us * 1e3 + _ROUNDING_NS)
    width = 10 ** max(0, len(str(abs(nanoseconds))) - _DIGITS)
    lower = nanoseconds // width * width
    return lower, lower + width


class Rows:
    """The rows of a tool's histogram. Past any sensible number, neighbours are merged."""

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()
        self._merged = False
        self.total = 0

    def add(self, edge: float, count: float) -> None:
        if count >= 1:
            if len(self._counts) >= _EXACT_ROWS:
                edge, self._merged = _bucket_ns(edge)[0] / 1e3, True
            self._counts[edge] += int(count)
            self.total += int(count)

    def buckets(self, scale: float = 1.0) -> tuple[tuple[float, int], ...]:
        return tuple((scaled(edge, scale), count) for edge, count in sorted(self._counts.items()))

    def histogram(self, overflow: int, scale: float = 1.0, width: float = 1.0) -> Histogram:
        relative_width = _RELATIVE_WIDTH if self._merged else 0.0
        return Histogram(self.buckets(scale), overflow, scaled(width, scale), relative_width)


class Tally:
    """Raw samples: exact extremes, mean and overruns, and a histogram for the percentiles."""

    def __init__(self, period_us: float | None) -> None:
        self._period_us = period_us
        self._buckets: Counter[int] = Counter()
        self._least, self._most, self._sum = math.inf, -math.inf, 0.0
        self._overruns = 0
        self._on_edges = True
        self._batch: list[float] = []
        self.count = 0

    def add_one(self, value_us: float) -> None:
        self._batch.append(value_us)
        if len(self._batch) >= _BATCH:
            self._flush()

    def _flush(self) -> None:
        self.add(self._batch)
        self._batch = []

    def add(self, values_us: list[float]) -> None:
        if not values_us:
            return
        # Sorting a batch leaves one step of Python for each bucket instead of each sample.
        values_us.sort()
        self.count += len(values_us)
        self._sum += math.fsum(values_us)
        self._least = min(self._least, values_us[0])
        self._most = max(self._most, values_us[-1])
        if self._period_us is not None:
            on_time = bisect_right(values_us, self._period_us + _ROUNDING_NS / 1e3)
            self._overruns += len(values_us) - on_time
        start = 0
        while start < len(values_us):
            lower, upper = _bucket_ns(values_us[start])
            end = bisect_left(values_us, (upper - _ROUNDING_NS) / 1e3, start + 1)
            self._buckets[lower] += end - start
            self._on_edges &= values_us[end - 1] * 1e3 - lower < _ROUNDING_NS
            start = end

    def measurement(self, tool: str, truncated_to_us: float = 0.0) -> Measurement:
        self._flush()
        buckets = tuple((lower / 1e3, count) for lower, count in sorted(self._buckets.items()))
        histogram = Histogram(buckets, 0, truncated_to_us)
        if not self._on_edges:
            histogram = Histogram(buckets, 0, max(truncated_to_us, 1e-3), _RELATIVE_WIDTH)
        return Measurement(
            tool,
            max_us=round(self._most, 9),
            min_us=round(self._least, 9),
            avg_us=round(self._sum / self.count, 9),
            samples=self.count,
            overruns=None if self._period_us is None else self._overruns,
            period_us=self._period_us,
            histogram=histogram,
        )


class ThreadFigures(NamedTuple):
    least: float
    mean: float
    most: float
    samples: int | None = None  # 0: it never ran, and its other figures mean nothing
    overruns: int | None = None

    def row(self, scale: float) -> CpuRow:
        if self.samples == 0:
            return CpuRow(None, 0.0, samples=0)
        least, mean, most = (scaled(figure, scale) for figure in self[:3])
        return CpuRow(None, most, least, mean, self.samples, self.overruns)


def of_threads(tool: str, threads: Sequence[ThreadFigures], scale: float = 1.0) -> Measurement:
    """One result for all threads, their means weighted by their samples where those are known."""
    ran = [thread for thread in threads if thread.samples != 0] or threads
    counted = all(thread.samples for thread in ran)
    weights = [thread.samples or 1 if counted else 1 for thread in ran]
    total = sum(thread.mean * weight for thread, weight in zip(ran, weights, strict=True))
    rows = tuple(thread.row(scale) for thread in threads)
    return Measurement(
        tool,
        max_us=scaled(max(thread.most for thread in ran), scale),
        min_us=scaled(min(thread.least for thread in ran), scale),
        avg_us=scaled(total / sum(weights), scale),
        samples=sum(weights) if counted else None,
        thread_avg_us=tuple(row.avg_us or 0.0 for row in rows),
        thread_max_us=tuple(row.max_us for row in rows),
        threads=rows,
        unit=unit_name(scale),
    )
