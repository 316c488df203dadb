"""A run against its budget: verdict, score and the figures behind them."""

from typing import Literal, NamedTuple

from rttune.latency.distribution import (
    Percentile,
    count_later,
    overflow_straddles,
    percentile,
    percentile_name,
    sample_count,
    samples_needed,
)
from rttune.latency.run import Histogram, Measurement, Run
from rttune.latency.wording import figure

Verdict = Literal["pass", "fail"]
PERCENTS = (99.0, 99.9, 99.99, 99.999)
# It records only the stalls above a threshold, so a share of its samples means nothing.
_STALLS_ONLY = "hwlatdetect"


class Judgement(NamedTuple):
    verdict: Verdict
    score: float  # to one decimal
    headroom: float | None  # None when the worst case is zero
    worst_us: float
    worst_name: str  # "maximum", or a percentile such as "p99"
    percentiles: tuple[Percentile, ...]
    jitter_us: float | None
    overruns: int | None
    deadline_misses: int | None  # samples later than the budget
    miss_rate: float | None  # 0 to 1
    notes: tuple[str, ...]  # where a figure is not what its name promises
    reason: str  # the cause of the verdict, as a clause


def judge(run: Run) -> Judgement:
    measured, budget_us = run.measurement, run.budget_us
    histogram = distribution_of(measured)
    worst_us, worst_name, fallback = _worst(run, histogram)
    overruns = _overruns(measured, histogram)
    overran = bool(overruns) or (
        measured.period_us is not None and measured.max_us > measured.period_us
    )
    kept = worst_us <= budget_us and (run.percentile is not None or not overran)
    percentiles = _percentiles(run, histogram)
    misses, miss_rate = _misses(run, histogram)
    notes = [fallback] if fallback else []
    side = "within" if worst_us <= budget_us else "over"
    reason = f"{worst_name} {figure(worst_us)} us is {side} the budget"
    if worst_us <= budget_us and not kept:
        reason = "a wake-up was more than a period late, and the budget allows no overrun"
        notes.append("The maximum is within the budget, but the budget allows no overrun.")
    if measured.tool == _STALLS_ONLY and measured.samples == 0:
        notes.append("No stall reached the threshold, which stands in for the maximum.")
    if histogram:
        notes += _overflow_notes(run, histogram, percentiles)
    # Xenomai subtracts a calibrated delay, so its latencies can be negative.
    late_us = max(worst_us, 0)
    return Judgement(
        verdict="pass" if kept else "fail",
        score=round(100 * budget_us**2 / (budget_us**2 + late_us**2), 1),
        headroom=budget_us / late_us if late_us else None,
        worst_us=worst_us,
        worst_name=worst_name,
        percentiles=percentiles,
        jitter_us=None if measured.min_us is None else round(measured.max_us - measured.min_us, 6),
        overruns=overruns,
        deadline_misses=misses,
        miss_rate=miss_rate,
        notes=tuple(notes),
        reason=reason,
    )


def exit_code(run: Run) -> int:
    if run.representative is False:
        return 3
    return 0 if judge(run).verdict == "pass" else 1


def distribution_of(measured: Measurement) -> Histogram | None:
    """The histogram, if it stands for all the samples of the run."""
    histogram = measured.histogram
    if histogram is None or measured.tool == _STALLS_ONLY or not sample_count(histogram):
        return None
    return histogram


def _worst(run: Run, histogram: Histogram | None) -> tuple[float, str, str | None]:
    """The figure that is judged, its name, and why it is not the one that was asked for."""
    max_us = run.measurement.max_us
    if run.percentile is None:
        return max_us, "maximum", None
    name, needed = percentile_name(run.percentile), samples_needed(run.percentile)
    if histogram is None:
        reason = "needs a histogram of all samples, and this run has none"
    elif sample_count(histogram) < needed:
        reason = f"needs {needed:,} samples, and this run has {sample_count(histogram):,}"
    elif (found := percentile(histogram, max_us, run.percentile)).is_maximum:
        reason = "lies in the histogram's overflow"
    else:
        return found.latency_us, name, None
    return max_us, "maximum", f"The maximum is judged in place of {name}, which {reason}."


def _percentiles(run: Run, histogram: Histogram | None) -> tuple[Percentile, ...]:
    if histogram is None:
        return ()
    total = sample_count(histogram)
    return tuple(
        percentile(histogram, run.measurement.max_us, percent)
        for percent in sorted({*PERCENTS, run.percentile or PERCENTS[0]})
        if total >= samples_needed(percent)
    )


def _overruns(measured: Measurement, histogram: Histogram | None) -> int | None:
    if measured.overruns is not None or histogram is None or measured.period_us is None:
        return measured.overruns
    return count_later(histogram, measured.max_us, measured.period_us)


def _misses(run: Run, histogram: Histogram | None) -> tuple[int | None, float | None]:
    measured = run.measurement
    if histogram:
        misses = count_later(histogram, measured.max_us, run.budget_us)
        return misses, misses / sample_count(histogram)
    if measured.max_us <= run.budget_us and measured.tool != _STALLS_ONLY:
        return 0, 0.0
    return None, None


def _overflow_notes(
    run: Run, histogram: Histogram, percentiles: tuple[Percentile, ...]
) -> list[str]:
    measured, notes = run.measurement, []
    if hidden := [found.name for found in percentiles if found.is_maximum]:
        notes.append(f"The maximum stands in for {', '.join(hidden)}: the histogram overflowed.")
    limits = {
        "deadline misses": run.budget_us,
        "overruns": measured.period_us if measured.overruns is None else None,
    }
    unsure = [
        name
        for name, limit_us in limits.items()
        if limit_us is not None and overflow_straddles(histogram, measured.max_us, limit_us)
    ]
    if unsure:
        notes.append(
            f"All {histogram.overflow:,} samples of the overflow count as {' and '.join(unsure)}, "
            "though some may have been in time."
        )
    return notes
