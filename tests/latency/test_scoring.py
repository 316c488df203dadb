from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rttune.latency.distribution import count_later, percentile
from rttune.latency.run import Histogram, Measurement, Run
from rttune.latency.scoring import exit_code, judge
from tests.support.runs import make_run


def tail(run):
    return {found.name: found.latency_us for found in judge(run).percentiles}


@pytest.mark.parametrize(
    ("worst", "verdict", "score", "headroom"),
    [
        (25, "pass", 80, 2),
        (50, "pass", 50, 1),
        (100, "fail", 20, 0.5),
        (0, "pass", 100, None),
        (-2, "pass", 100, None),
    ],
)
def test_score(worst, verdict, score, headroom):
    assert judge(make_run(None, worst))[:3] == (verdict, score, headroom)


def test_a_nanosecond_over_the_budget_fails():
    assert judge(make_run(None, 50.001)).verdict == "fail"


def test_figures_of_a_histogram():
    run = make_run(period_us=1000, duration_s=10)
    judged = judge(run)
    assert tail(run) == {"p99": 6, "p99.9": 13, "p99.99": 61}
    assert (judged.deadline_misses, judged.miss_rate) == (10, 0.001)
    assert (judged.overruns, judged.jitter_us) == (0, 117)


def test_a_skipped_period_is_a_miss_and_ranks_last():
    judged = judge(make_run())
    assert tail(make_run()) == {"p99": 13, "p99.9": 61, "p99.99": 120}
    assert (judged.skipped_periods, judged.deadline_misses) == (1, 11)
    assert (judged.overruns, judged.miss_rate) == (1, 11 / 10_001)


def test_skipped_periods_fail_a_percentile_though_every_sample_is_within_the_budget():
    judged = judge(make_run([(4, 9950), (450, 50)], 450, budget_us=500, percentile=99))
    assert judged.verdict == "fail"
    assert judged.reason == "200 periods passed without a sample, more than p99 allows"


@pytest.mark.parametrize(("duration_s", "skipped"), [(2, 0), (60, 590_000)])
def test_samples_are_held_against_the_duration(duration_s, skipped):
    judged = judge(make_run([(4, 10_000)], 4, duration_s=duration_s, percentile=99))
    assert (judged.skipped_periods, judged.verdict) == (skipped, "fail" if skipped else "pass")


@pytest.mark.parametrize(("samples", "shown"), [(99, 0), (100, 1), (1000, 2), (100_000, 4)])
def test_percentiles_go_as_far_as_the_samples_and_never_past_the_maximum(samples, shown):
    assert list(tail(make_run([(4, samples)], 4)).values()) == [4] * shown


@pytest.mark.parametrize(("bucket", "verdict", "misses"), [(49, "pass", 1), (50, "fail", 100)])
def test_the_bucket_that_starts_at_the_budget_is_late(bucket, verdict, misses):
    judged = judge(make_run([(bucket, 99), (70, 1)], 70, percentile=99))
    assert (judged.verdict, judged.deadline_misses) == (verdict, misses)


def test_only_a_percentile_budget_allows_overruns():
    run = make_run(budget_us=200)
    assert judge(run).verdict == "fail"
    assert "no overrun" in judge(run).reason
    assert judge(run._replace(percentile=99)).verdict == "pass"


def test_a_maximum_past_the_period_fails_without_a_count_of_overruns():
    judged = judge(make_run(None, 120, budget_us=200))
    assert (judged.verdict, judged.overruns, judged.deadline_misses) == ("fail", None, 1)


def test_stated_overruns_win():
    measured = make_run().measurement._replace(overruns=7)
    assert judge(Run(measured, 50)).overruns == 7


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (make_run([(4, 90)], 9000, overflow=10), "overflow"),
        (make_run(None, 9000), "has none"),
        (make_run([(4, 9), (9000, 1)], 9000), "needs 100 samples"),
    ],
)
def test_the_maximum_stands_in_for_a_percentile_and_says_so(run, reason):
    judged = judge(run._replace(percentile=99))
    assert (judged.worst_us, judged.verdict) == (9000, "fail")
    assert reason in judged.notes[0]


def test_overflow_counts_as_late_and_says_so():
    judged = judge(make_run([(4, 9990)], 9000, overflow=10, period_us=10_000))
    assert (judged.worst_us, judged.overruns, judged.deadline_misses) == (9000, 0, 10)
    assert judged.percentiles[-2:] == ((99.9, 5, False), (99.99, 9000, True))
    assert "All 10 samples of the overflow" in judged.notes[-1]


def test_stalls_above_a_threshold_give_no_rate():
    judged = judge(Run(Measurement("hwlatdetect", 60, histogram=Histogram(((60, 500),))), 50))
    assert (judged.percentiles, judged.miss_rate) == ((), None)


@pytest.mark.parametrize(
    ("representative", "codes"), [(True, [0, 1]), (None, [0, 1]), (False, [3, 3])]
)
def test_exit_codes(representative, codes):
    runs = [make_run(None, worst, representative=representative) for worst in (10, 60)]
    assert list(map(exit_code, runs)) == codes


@given(st.lists(st.integers(0, 40_000), min_size=1), st.integers(1, 99), st.integers(1, 40))
def test_against_sorted_samples(nanoseconds, percent, limit):
    samples = sorted(value / 1000 for value in nanoseconds)
    true = next(s for rank, s in enumerate(samples, 1) if rank * 100 >= percent * len(samples))
    late = sum(sample > limit for sample in samples)
    exact = Histogram(tuple(Counter(samples).items()), width_us=0)
    assert percentile(exact, samples[-1], percent).latency_us == true
    assert count_later(exact, samples[-1], limit) == late
    truncated = Histogram(tuple(Counter(map(int, samples)).items()))
    assert true <= percentile(truncated, samples[-1], percent).latency_us <= true + 1
    assert late <= count_later(truncated, samples[-1], limit) <= late + samples.count(limit)
