"""Whether one configuration beats another, from pairs of runs made in random order.

If a setting has no effect, the coin that ordered a pair decides the sign of its difference,
whatever the tails, the boot or the drift did to its size. A stake of 1 is bet on those signs.
Without an effect that is a fair game, and by Ville's inequality the stake ever reaches 1/p with a
chance of at most p. It may therefore be looked at after every pair.
"""

from collections.abc import Iterable, Sequence
from itertools import cycle, islice
from math import exp, log, tanh
from statistics import fmean, median
from typing import Literal, NamedTuple

from rttune.host.records import json_object
from rttune.latency.peaks import SECOND_US

Direction = Literal["better", "worse", "no clear change"]

ERROR_RATE = 0.05
BURST_S = 3
LATE_FACTOR = 1.5
# Each gets an equal part of the stake. The timid ones find a small effect, the bold a plain one.
_BOLDNESS = (0.2, 0.6, 1.5, 4.0)
# In median sizes. One freak pair must not cost the whole stake.
_LARGEST_BET = 2.0
# "Better" waits while the stake on "worse" stands this high, as when the two measures disagree.
_DOUBT = 2.0
_MOST_PAIRS = 300
_WIDEST_LOG_RATIO = 16.0
_RESOLUTION_US = 0.001


class Observation(NamedTuple):
    """What is kept of one run."""

    worst_us: float  # its judged latency
    peaks_us: Sequence[float] = ()  # the worst of each second, where the probe tells
    avg_us: float | None = None
    miss: str | None = None  # why it misses the budget, where its latency does not tell


class LogRatios(NamedTuple):
    """The logarithms of two ratios, with a setting over without it."""

    late: float
    worst: float


@json_object()
class Ratio(NamedTuple):
    """With a setting over without it: 0.5 is half. An end is None while the pairs leave it open."""

    estimate: float
    low: float | None
    high: float | None


@json_object()
class Effect(NamedTuple):
    direction: Direction
    pairs: int
    late: Ratio | None  # of the number of late bursts. None if no pair differed in it
    worst: Ratio | None  # of the judged latency. None without a pair
    more_pairs: int | None  # that would decide. None if it is decided, or no number in reach would


def late_threshold_us(runs: Iterable[Observation], budget_us: float) -> float | None:
    """Well above a usual second's worst, or over the budget unless a usual second is too."""
    peaks_us = [peak for run in runs for peak in run.peaks_us]
    if not peaks_us:
        return None
    usual_us = median(peaks_us)
    # A lost frame counts as a second, and is late however usual it has become.
    late_us = min(LATE_FACTOR * usual_us, SECOND_US - 1)
    return min(late_us, budget_us) if usual_us < budget_us else late_us


def late_bursts(peaks_us: Sequence[float], threshold_us: float) -> int:
    """A burst is cut off after BURST_S, or a run that is always late would count as one burst."""
    bursts, counted_until = 0, 0
    for second, peak_us in enumerate(peaks_us):
        if peak_us > threshold_us and second >= counted_until:
            bursts, counted_until = bursts + 1, second + BURST_S
    return bursts


def difference(
    with_it: Sequence[Observation], without: Sequence[Observation], budget_us: float
) -> LogRatios:
    """Of one pair. A side has several runs where they share a boot."""
    sides = (with_it, without)
    worst = [fmean(log(max(run.worst_us, _RESOLUTION_US)) for run in side) for side in sides]
    threshold_us = late_threshold_us([*with_it, *without], budget_us)
    if threshold_us is None or not all(run.peaks_us for side in sides for run in side):
        return LogRatios(0.0, worst[0] - worst[1])
    # Runs that end a second apart are compared over the seconds that both have.
    seconds = min(len(run.peaks_us) for side in sides for run in side)
    late = [
        fmean(late_bursts(run.peaks_us[:seconds], threshold_us) for run in side) for side in sides
    ]
    return LogRatios(log((late[0] + 0.5) / (late[1] + 0.5)), worst[0] - worst[1])


class _Bets:
    """The stakes on "above zero" and on "below zero"."""

    def __init__(self, values: Iterable[float] = ()) -> None:
        self._sizes: list[float] = []
        self._above, self._below = [1.0] * len(_BOLDNESS), [1.0] * len(_BOLDNESS)
        for value in values:
            self.add(value)

    def add(self, value: float) -> None:
        if value == 0:
            return
        # The scale may know this pair's size: only its sign is bet on.
        self._sizes.append(abs(value))
        scaled = max(-_LARGEST_BET, min(value / median(self._sizes), _LARGEST_BET))
        for at, boldness in enumerate(_BOLDNESS):
            won = tanh(boldness * scaled)
            self._above[at] *= 1 + won
            self._below[at] *= 1 - won

    @property
    def above(self) -> float:
        return fmean(self._above)

    @property
    def below(self) -> float:
        return fmean(self._below)


class SequentialTest:
    """About one setting. It takes no more pairs once it is decided.

    ``claims`` counts all that one experiment could claim, which share ERROR_RATE among them: two
    for each setting that can be found better or worse.
    """

    def __init__(self, claims: int, differences: Iterable[LogRatios] = ()) -> None:
        self.direction: Direction = "no clear change"
        self.differences: list[LogRatios] = []
        self._claims, self._goal = claims, claims / ERROR_RATE
        self._late, self._worst = _Bets(), _Bets()
        for one in differences:
            self.add(one)

    @property
    def decided(self) -> bool:
        return self.direction != "no clear change"

    def add(self, one: LogRatios) -> None:
        if self.decided:
            return
        self.differences.append(one)
        self._late.add(one.late)
        self._worst.add(one.worst)
        worse = (self._late.above + self._worst.above) / 2
        better = (self._late.below + self._worst.below) / 2
        if worse >= self._goal:
            self.direction = "worse"
        elif better >= self._goal and worse < _DOUBT:
            self.direction = "better"

    def effect(self) -> Effect:
        late = [one.late for one in self.differences]
        worst = [one.worst for one in self.differences]
        return Effect(
            self.direction,
            len(worst),
            self._ratio(late) if any(late) else None,
            self._ratio(worst) if worst else None,
            self._more_pairs(),
        )

    def _ratio(self, values: Sequence[float]) -> Ratio:
        low, high = self._upper_end([-value for value in values]), self._upper_end(values)
        # Hodges and Lehmann's estimate, which one freak pair does not move.
        centre = median((a + b) / 2 for at, a in enumerate(values) for b in values[at:])
        centre = max(centre, -low) if low is not None else centre
        centre = min(centre, high) if high is not None else centre
        return Ratio(
            exp(centre), None if low is None else exp(-low), None if high is None else exp(high)
        )

    def _upper_end(self, values: Sequence[float]) -> float | None:
        """The least effect that the same bets would have ruled out as too large."""

        def ruled_out(effect: float) -> bool:
            return _Bets(value - effect for value in values).below >= self._goal

        if ruled_out(0):
            inside, outside = min(values), 0.0
        elif ruled_out(_WIDEST_LOG_RATIO):
            inside, outside = 0.0, _WIDEST_LOG_RATIO
        else:
            return None
        while outside - inside > 0.001:
            middle = (inside + outside) / 2
            inside, outside = (inside, middle) if ruled_out(middle) else (middle, outside)
        return outside

    def _more_pairs(self) -> int | None:
        """If the coming pairs look like those so far."""
        if self.decided:
            return None
        if not self.differences:
            return fewest_pairs(self._claims)
        ahead = SequentialTest(self._claims, islice(cycle(self.differences), _MOST_PAIRS))
        return len(ahead.differences) - len(self.differences) if ahead.decided else None


def fewest_pairs(claims: int) -> int:
    """That can decide anything: all of them agree, in both measures."""
    return len(SequentialTest(claims, [LogRatios(-1.0, -1.0)] * _MOST_PAIRS).differences)
