"""A search's result: what each setting does to the latency, and what is kept."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Literal, NamedTuple, get_args

from rttune.audit.catalogue import catalogue_with
from rttune.audit.profile import Settings
from rttune.audit.results import EXIT_FINDINGS, EXIT_INCOMPLETE, EXIT_OK
from rttune.campaign import replay
from rttune.campaign.model import Campaign, CampaignStatus, Candidate, Experiment, Search
from rttune.campaign.trials import TrialRun, observations
from rttune.host.records import json_object
from rttune.latency.evidence import Direction, Effect, Observation

SettingVerdict = Literal["helps", "harms", "not shown", "given up"]
VERDICTS: dict[Direction, SettingVerdict] = {
    "better": "helps",
    "worse": "harms",
    "no clear change": "not shown",
}
_ORDER = get_args(SettingVerdict)


class SettingRow(NamedTuple):
    candidate: Candidate
    effect: Effect
    given_up: str | None  # why
    kept: bool
    was_on: bool  # in the profile that the search was given

    @property
    def verdict(self) -> SettingVerdict:
        return VERDICTS[self.effect.direction] if self.given_up is None else "given up"


@json_object()
class PooledRuns(NamedTuple):
    runs: int
    avg_us: float | None
    max_us: float  # the highest judged latency


@json_object()
class Kernel(NamedTuple):
    release: str
    setting: str | None  # None for the one that the search started on
    figures: PooledRuns | None


class SearchResult(NamedTuple):
    status: CampaignStatus
    rows: Sequence[SettingRow]  # what helps comes first
    winner: Sequence[str]  # what is kept, or else what helps, and of a group the best
    confirmation: Effect | None  # of the winner against the starting point. None without a winner
    kernels: Sequence[Kernel]  # empty unless kernels are tried
    budget_us: float
    as_kept: PooledRuns | None  # the runs that had just what is kept
    found_late: Sequence[str]  # would join what is kept, but is not confirmed together with it
    miss: str | None  # why one of the runs as kept missed the budget, where no latency tells

    @property
    def search(self) -> Search:
        assert self.status.campaign.search
        return self.status.campaign.search

    @property
    def experiment(self) -> Experiment:
        assert self.status.campaign.experiment
        return self.status.campaign.experiment

    @property
    def runs(self) -> int:
        return self.experiment.trials_made

    @property
    def representative(self) -> bool | None:
        caveats = self.experiment.caveats
        return not caveats if self.runs or caveats else None

    @property
    def kept(self) -> list[Candidate]:
        return [row.candidate for row in self.rows if row.kept]

    @property
    def unconfirmed(self) -> bool:
        return bool(self.winner) and not self.kept

    @property
    def switched_off(self) -> list[SettingRow]:
        """What the user's profile had on, and the written one has off."""
        if self.status.state != "finished" or self.search.profile_written is None:
            return []
        return [row for row in self.rows if row.was_on and not row.kept]

    @property
    def keeps_budget(self) -> bool | None:
        if self.as_kept is None or self.unconfirmed:
            return None
        return self.miss is None and self.as_kept.max_us <= self.budget_us

    @property
    def exit_code(self) -> int:
        if self.status.state == "aborted":
            return EXIT_OK
        if self.status.state == "stopped":
            return EXIT_FINDINGS
        if self.status.state != "finished" or not self.representative or self.keeps_budget is None:
            return EXIT_INCOMPLETE
        return EXIT_OK if self.keeps_budget else EXIT_FINDINGS


def on_in_profile(campaign: Campaign) -> set[str]:
    """The candidates that the user's own profile asks for, by name or through its role."""
    assert campaign.search
    settings = campaign.intent["profile"]["settings"]
    catalogue = catalogue_with(campaign.intent["site_checks"])

    def asks_for(check_id: str, entry: Settings) -> bool:
        own, check = settings.get("checks", {}).get(check_id, {}), catalogue.get(check_id)
        by_role = check is not None and (check.roles is None or settings["role"] in check.roles)
        same_value = "want" not in entry or entry["want"] == own.get("want")
        return bool(own.get("enabled", by_role)) and same_value

    def has_on(candidate: Candidate) -> bool:
        if checks := candidate.on.get("checks"):
            return all(asks_for(name, entry) for name, entry in checks.items() if entry["enabled"])
        arguments = candidate.on.get("boot", {}).get("extra", ())
        return bool(arguments) and set(arguments) <= set(settings.get("boot", {}).get("extra", ()))

    return {candidate.name for candidate in campaign.search.candidates if has_on(candidate)}


def _pooled(runs: Sequence[Observation]) -> PooledRuns | None:
    if not runs:
        return None
    averages = [run.avg_us for run in runs if run.avg_us is not None]
    average_us = round(fmean(averages), 3) if averages else None
    return PooledRuns(len(runs), average_us, max(run.worst_us for run in runs))


def _kernel_rows(search: Search, trials: Sequence[TrialRun]) -> Iterator[Kernel]:
    releases = {one.name: one.kernel for one in search.candidates if one.kernel}
    if releases:
        at_start = (trial for trial in trials if releases.keys().isdisjoint(trial.on))
        yield Kernel(search.kernel, None, _pooled(observations(at_start)))
    for name, release in releases.items():
        yield Kernel(release, name, _pooled(observations(t for t in trials if name in t.on)))


def result_of(status: CampaignStatus) -> SearchResult:
    campaign = status.campaign
    search, experiment = campaign.search, campaign.experiment
    assert search and experiment
    planner, given = replay.search_planner(campaign), on_in_profile(campaign)
    rows = [
        SettingRow(
            candidate,
            planner.evidence[candidate.name].effect(),
            experiment.excluded.get(candidate.name),
            candidate.name in planner.kept,
            candidate.name in given,
        )
        for candidate in search.candidates
    ]
    blocks = [block for block in experiment.blocks if block.complete]
    trials = [trial for block in blocks for trial in block.trials]
    # The confirmation's runs have the other settings off, which would favour the winning kernel.
    screening = [trial for block in blocks if block.about is None for trial in block.trials]
    as_kept = observations(trial for trial in trials if trial.on == planner.kept)
    return SearchResult(
        status,
        sorted(rows, key=lambda row: _ORDER.index(row.verdict)),
        planner.kept or planner.winner,
        planner.confirmation.effect() if planner.winner else None,
        list(_kernel_rows(search, screening)),
        replay.budget_us(campaign),
        _pooled(as_kept),
        [name for name in planner.winner if planner.kept and name not in planner.kept],
        next((run.miss for run in as_kept if run.miss), None),
    )
