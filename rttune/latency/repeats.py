"""Whether the repeated runs of one configuration beat those of another."""

from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from rttune.latency.evidence import Effect, LogRatios, Ratio, SequentialTest, difference
from rttune.latency.observation import observation_of
from rttune.latency.pairing import Pairing, RunPair, pair_runs
from rttune.latency.run import Run


class Repeats(NamedTuple):
    """The runs of one configuration."""

    name: str
    runs: tuple[Run, ...]


class Contrast(NamedTuple):
    baseline: Repeats
    other: Repeats
    effect: Effect  # of the other over the baseline
    pairing: Pairing
    drifted: bool  # it would be decided, had the order of the runs not mattered

    @property
    def representative(self) -> bool:
        runs = (run for pair in self.pairing.pairs for run in (*pair.baseline, *pair.other))
        return all(run.representative for run in runs)


def contrasts(configurations: Sequence[Repeats]) -> tuple[Contrast, ...]:
    """Each against the first. They share one error rate."""
    baseline, *others = configurations
    return tuple(_contrast(baseline, other, claims=2 * len(others)) for other in others)


def _contrast(baseline: Repeats, other: Repeats, claims: int) -> Contrast:
    pairing = pair_runs(baseline.runs, other.runs)
    differences = [_difference(pair) for pair in pairing.pairs]
    start, test = _prevailing_test(claims, differences)
    effect = test.effect()
    used = slice(start, start + effect.pairs + effect.pairs % 2)
    drifted = test.decided and not _in_both_orders(pairing.pairs[used], differences[used], effect)
    if drifted:
        late, worst = (
            one and Ratio(one.estimate, None, None) for one in (effect.late, effect.worst)
        )
        effect = Effect("no clear change", effect.pairs, late, worst, None)
    elif effect.more_pairs:
        # They count only in couples.
        effect = effect._replace(more_pairs=effect.more_pairs + effect.more_pairs % 2)
    return Contrast(baseline, other, effect, pairing, drifted)


def _difference(pair: RunPair) -> LogRatios:
    other, baseline = (
        [observation_of(run) for run in side] for side in (pair.other, pair.baseline)
    )
    budget_us = fmean(run.budget_us for run in (*pair.baseline, *pair.other))
    return difference(other, baseline, budget_us)


def _prevailing_test(claims: int, differences: Sequence[LogRatios]) -> tuple[int, SequentialTest]:
    """And its first pair. A label may come to mean something else, so later pairs can overturn."""
    start = at = 0
    prevailing = latest = SequentialTest(claims, differences)
    while latest.decided:
        if latest.direction != prevailing.direction:
            start, prevailing = at, latest
        at += len(latest.differences) + len(latest.differences) % 2
        latest = SequentialTest(claims, differences[at:])
    return start, prevailing


def _in_both_orders(
    pairs: Sequence[RunPair], differences: Sequence[LogRatios], effect: Effect
) -> bool:
    """Drift cancels only where pairs of both orders are equally far apart in time."""
    leaning: dict[bool, list[float]] = {True: [], False: []}
    for pair, one in zip(pairs, differences, strict=True):
        leaning[pair.baseline_first].append(one.late + one.worst)
    sign = 1 if effect.direction == "worse" else -1
    return all(sign * median(values) > 0 for values in leaning.values())
