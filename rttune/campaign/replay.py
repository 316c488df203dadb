"""The planner of a stored campaign or search, told of every block so far."""

from rttune.audit.profile import build_profile
from rttune.campaign.model import Campaign, Experiment
from rttune.campaign.search_planner import SearchPlanner
from rttune.campaign.stage_planner import StagePlanner
from rttune.campaign.trials import Factor, TrialBlock, TrialRun


def budget_us(campaign: Campaign) -> float:
    profile = build_profile(campaign.profile, campaign.intent["profile"]["settings"])
    return campaign.probe.budget_us(profile)


def switchable_stages(campaign: Campaign) -> list[Factor]:
    """What was done by hand stays as it is in every trial."""
    return [
        Factor(stage.name, boot=bool(stage.pending))
        for stage in campaign.stages[1:]
        if stage.phase == "done" and (stage.apply_id is not None or stage.always_measured)
    ]


def stage_planner(campaign: Campaign) -> StagePlanner:
    planner = StagePlanner(switchable_stages(campaign), budget_us(campaign))
    if campaign.experiment:
        _replay(campaign.experiment, planner)
    return planner


def search_planner(campaign: Campaign) -> SearchPlanner:
    search, experiment = campaign.search, campaign.experiment
    assert search and experiment
    factors = [candidate.factor for candidate in search.candidates]
    planner = SearchPlanner(factors, budget_us(campaign), experiment.time_s)
    _replay(experiment, planner)
    return planner


def _replay(experiment: Experiment, planner: StagePlanner | SearchPlanner) -> None:
    """A planner keeps nothing but what it is told, so each process tells it all again."""
    for block in experiment.blocks:
        planner.record(block)
    for name in experiment.excluded:
        planner.exclude(name)


def closing_block(campaign: Campaign) -> TrialBlock | None:
    """A search without a winner ends at its starting point, which no coin may have drawn."""
    assert campaign.experiment
    if campaign.search is None or search_planner(campaign).winner:
        return None
    made = [trial for one in campaign.experiment.blocks if one.complete for trial in one.trials]
    if not made or any(not trial.on for trial in made):
        return None
    return TrialBlock([TrialRun([], fresh_boot=False)])
