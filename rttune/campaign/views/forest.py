"""A forest plot of effects: what it holds, and its logarithmic axis around "no change"."""

from collections.abc import Iterable, Iterator, Sequence
from math import log
from typing import NamedTuple

from rttune.latency.evidence import Effect, Ratio
from rttune.latency.views.effect_wording import describe_factor, named_ratios

# By the factor at the axis' ends: the ticks between those and the middle.
_HALF_WAY = {1.25: (0.9, 1.1), 2: (0.7, 1.5), 4: (0.5, 2), 10: (0.3, 3), 100: (0.1, 10)}
_REACH_FOR_INTERVALS = 10


class ForestEntry(NamedTuple):
    name: str
    verdict: str
    effect: Effect

    @property
    def ratios(self) -> list[tuple[str, Ratio]]:
        return named_ratios(self.effect)


class Whisker(NamedTuple):
    """Places on the axis, from 0 at its left end to 1 at its right."""

    low: float
    estimate: float | None  # None if it lies beyond the axis
    high: float
    runs_off_left: bool
    runs_off_right: bool


class RatioAxis(NamedTuple):
    reach: float

    def place(self, factor: float) -> float:
        return min(1.0, max(0.0, 0.5 + log(factor) / log(self.reach) / 2))

    def holds(self, factor: float | None) -> bool:
        return factor is not None and 1 / self.reach <= factor <= self.reach

    def whisker(self, ratio: Ratio) -> Whisker:
        return Whisker(
            0.0 if ratio.low is None else self.place(ratio.low),
            self.place(ratio.estimate) if self.holds(ratio.estimate) else None,
            1.0 if ratio.high is None else self.place(ratio.high),
            ratio.low is None or ratio.low < 1 / self.reach,
            ratio.high is None or ratio.high > self.reach,
        )

    def ticks(self) -> Iterator[tuple[float, str]]:
        lower, higher = _HALF_WAY[self.reach]
        for factor in (1 / self.reach, lower, 1.0, higher, self.reach):
            yield self.place(factor), describe_factor(factor)


def with_pairs(entries: Iterable[ForestEntry]) -> list[ForestEntry]:
    return [entry for entry in entries if entry.effect.pairs]


def axis_for(entries: Sequence[ForestEntry]) -> RatioAxis:
    """It reaches every estimate, but one wide interval must not squeeze the others to a dot."""
    ratios = [ratio for entry in entries for _, ratio in entry.ratios]
    ends = [end for ratio in ratios for end in (ratio.low, ratio.high) if end is not None]
    needed = max(
        min(max((max(end, 1 / end) for end in ends), default=1), _REACH_FOR_INTERVALS),
        *(max(ratio.estimate, 1 / ratio.estimate) for ratio in ratios),
    )
    return RatioAxis(next((reach for reach in _HALF_WAY if reach >= needed), max(_HALF_WAY)))


HOW_TO_READ = (
    "The dot is the estimate and the line its interval, on a log axis. An arrow is an end that "
    "is still open, or beyond the axis. Left is lower latency. A verdict weighs both measures "
    "together, so the interval of one may still reach 0%."
)
