"""The geometry that terminal and SVG plots share: log axes, and histograms laid along them."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from rttune.latency.comparison import run_name
from rttune.latency.distribution import bounded_buckets, distribution_of, sample_count
from rttune.latency.run import Histogram, Run
from rttune.latency.scoring import has_no_reply

_FLOOR_US = 0.001
_STEPS = (1, 2, 5)


class Series(NamedTuple):
    label: str
    histogram: Histogram | None  # without one, only the maximum is drawn
    max_us: float
    drawn: bool = True  # False: a link run without a reply, which has no maximum

    @property
    def total(self) -> int:
        return sample_count(self.histogram) if self.histogram else 0


def run_series(run: Run) -> Series:
    measured = run.measurement
    drawn = not has_no_reply(measured)
    return Series(run_name(run), distribution_of(measured), measured.max_us, drawn)


class LogAxis(NamedTuple):
    low: float
    high: float

    def position(self, value: float) -> float:
        """0 at the low end and 1 at the high end. Zero and less sit at the low end."""
        inside = min(max(value, self.low), self.high)
        return math.log(inside / self.low) / math.log(self.high / self.low)

    def value(self, position: float) -> float:
        return self.low * math.pow(self.high / self.low, position)

    def cell(self, value: float, cells: int) -> int:
        return min(int(self.position(value) * cells), cells - 1)

    def ticks(self, steps: Sequence[int] = _STEPS) -> list[float]:
        return [t for t in _round_values(self.low, self.high, steps) if self.low <= t <= self.high]

    def fitting_ticks(self, most: int) -> list[float]:
        """Only the powers of ten, where there would be more than ``most``."""
        return self.ticks() if len(self.ticks()) <= most else self.ticks((1,))


def _round_values(low: float, high: float, steps: Sequence[int]) -> list[float]:
    powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 2)
    return [float(f"{step}e{power}") for power in powers for step in steps]


def latency_axis(series: Sequence[Series], budget_us: float) -> LogAxis:
    """Around every sample and the budget."""
    values = [budget_us, *(one.max_us for one in series)]
    for one in series:
        if one.histogram:
            # A log axis has no zero, so the bucket that starts there is shown from its middle.
            buckets = bounded_buckets(one.histogram, one.max_us)
            values += [b.lower_us if b.lower_us > 0 else b.upper_us / 2 for b in buckets]
    return axis_around(values)


def axis_around(values_us: Sequence[float]) -> LogAxis:
    """From round value to round value."""
    shown = [max(value, _FLOOR_US) for value in values_us if value > 0]
    low, high = min(shown), max(shown)
    rounds = _round_values(low, high, _STEPS)
    return LogAxis(max(t for t in rounds if t < low), min(t for t in rounds if t > high))


def share_axis(series: Sequence[Series]) -> LogAxis:
    """Down to below one sample of the longest run."""
    return LogAxis(float(f"1e-{len(str(max(one.total for one in series)))}"), 1)


def latency_label(microseconds: float) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3)):
        if microseconds >= size:
            return f"{microseconds / size:g}{unit}"
    return f"{microseconds:g}us"


def share_label(power: int) -> str:
    """Ten to the minus ``power``, as one sample in so many."""
    return f"1/{count_label(power)}" if power else "all"


def count_label(power: int) -> str:
    return f"{10 ** (power % 3)}{('', 'k', 'M', 'G')[power // 3]}" if power < 12 else f"1e{power}"


def column_counts(series: Series, axis: LogAxis, columns: int) -> list[int]:
    """Buckets that share a column add up, and a wide bucket fills each column that it covers."""
    counts = [0] * columns
    if series.histogram is None:
        return counts
    for bucket in bounded_buckets(series.histogram, series.max_us):
        first, end = axis.cell(bucket.lower_us, columns), axis.cell(bucket.upper_us, columns)
        for column in range(first, max(end + (bucket.upper_us >= series.max_us), first + 1)):
            counts[column] += bucket.samples
    counts[axis.cell(series.max_us, columns)] += series.histogram.overflow
    return counts


def tail_shares(series: Series, latencies_us: Sequence[float]) -> list[float]:
    """The share of samples that may be later than each latency. It ends at the maximum."""
    if series.histogram is None or not series.total:
        return [0.0] * len(latencies_us)
    buckets, total = bounded_buckets(series.histogram, series.max_us), series.total
    uppers = [bucket.upper_us for bucket in buckets]
    in_time = [0, *accumulate(bucket.samples for bucket in buckets)]
    return [
        max(total - in_time[bisect_right(uppers, at)], 1) / total if at < series.max_us else 0.0
        for at in latencies_us
    ]
