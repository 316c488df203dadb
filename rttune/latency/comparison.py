"""What sets runs apart, other than their figures."""

from collections.abc import Callable, Sequence
from string import ascii_uppercase
from typing import NamedTuple, TypeVar

from rttune.errors import RttuneError
from rttune.host.records import json_object
from rttune.latency.distribution import percentile_name
from rttune.latency.evidence import late_bursts, late_threshold_us
from rttune.latency.kinds import RunKind, run_kind
from rttune.latency.observation import observation_of
from rttune.latency.pairing import DURATION_TOLERANCE
from rttune.latency.repeats import Contrast
from rttune.latency.run import Run
from rttune.latency.wording import describe_seconds
from rttune.units import format_duration

T = TypeVar("T")
LETTERS = ascii_uppercase
_TIMED: dict[RunKind, str] = {
    "timer": "wake-ups",
    "hardware": "firmware stalls",
    "link": "round trips",
    "command": "what your command printed",
}


@json_object()
class CheckDifference(NamedTuple):
    id: str
    statuses: tuple[str | None, ...]  # by run; None without an audit, or one that lacks the check


class LateBursts(NamedTuple):
    threshold_us: float
    counts: tuple[int | None, ...]  # by run; None for one that does not tell its seconds


class Comparison(NamedTuple):
    runs: tuple[Run, ...]
    warnings: tuple[str, ...]
    checks: tuple[CheckDifference, ...]
    contrasts: tuple[Contrast, ...] = ()

    @property
    def late(self) -> LateBursts | None:
        """Over one threshold for all, so only of runs that time the same thing."""
        if len(set(map(run_kind, self.runs))) != 1:
            return None
        threshold_us = late_threshold_us(map(observation_of, self.runs), self.runs[0].budget_us)
        if threshold_us is None:
            return None
        seconds = (run.measurement.peaks_us for run in self.runs)
        counts = (late_bursts(peaks, threshold_us) if peaks else None for peaks in seconds)
        return LateBursts(threshold_us, tuple(counts))

    @property
    def audited(self) -> int:
        return sum(run.audit is not None for run in self.runs)


def compare_runs(runs: Sequence[Run]) -> Comparison:
    if len(runs) > len(LETTERS):
        raise RttuneError(
            f"{len(runs)} runs are too many: the limit is {len(LETTERS)}.",
            "Compare them in groups. Runs that share a label count as one.",
        )
    return Comparison(tuple(runs), tuple(_warnings(runs)), tuple(_check_differences(runs)))


def run_name(run: Run) -> str:
    return run.label or run.id or run.measurement.tool


def _duration_s(run: Run) -> float | None:
    measured = run.measurement
    return measured.sampled_s if measured.duration_s is None else measured.duration_s


def _load(run: Run) -> str | None:
    return None if run.setup is None else "+".join(sorted(set(run.setup.load))) or "none"


def _link(run: Run) -> str | None:
    if run.setup is None or run.setup.interface is None:
        return None
    place = " in a guest" if run.setup.ssh_target else ""
    return f"{run.setup.interface} to {run.setup.peer}{place}"


def _budget(run: Run) -> str:
    share = f" at {percentile_name(run.percentile)}" if run.percentile else ""
    return format_duration(run.budget_us) + share


def _listing(values: Sequence[T | None], spell: Callable[[T], str]) -> str:
    words = ("unknown" if value is None else spell(value) for value in values)
    return ", ".join(f"{letter} {word}" for letter, word in zip(LETTERS, words, strict=False))


def _warnings(runs: Sequence[Run]) -> list[str]:
    warnings = []
    kinds = [_TIMED[run_kind(run)] for run in runs]
    if len(set(kinds)) > 1:
        warnings.append(f"They time different things: {_listing(kinds, str)}.")
    durations = [_duration_s(run) for run in runs]
    known = [seconds for seconds in durations if seconds is not None]
    if known and max(known) > min(known) * DURATION_TOLERANCE:
        warnings.append(
            f"The durations differ: {_listing(durations, describe_seconds)}. "
            "A longer run finds a worse maximum."
        )
    periods = (run.measurement.period_us for run in runs)
    conditions: dict[str, list[str | None]] = {
        "periods": [None if period is None else format_duration(period) for period in periods],
        "loads": [_load(run) for run in runs],
        "probes": [run.measurement.tool for run in runs],
        "links": [_link(run) for run in runs],
        "budgets": [_budget(run) for run in runs],
    }
    for name, values in conditions.items():
        if len(set(values) - {None}) > 1:
            warnings.append(f"The {name} differ: {_listing(values, str)}.")
    return warnings


def _check_differences(runs: Sequence[Run]) -> list[CheckDifference]:
    audits = [
        {check["id"]: check["status"] for check in run.audit["checks"]} if run.audit else {}
        for run in runs
    ]
    ids = dict.fromkeys(check_id for audit in audits for check_id in audit)
    rows = (CheckDifference(id_, tuple(audit.get(id_) for audit in audits)) for id_ in ids)
    return [row for row in rows if len(set(row.statuses) - {None}) > 1]
