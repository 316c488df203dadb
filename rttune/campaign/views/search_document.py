"""The document ``rttune.search/1``."""

from typing import Annotated, Any, Literal

from typing_extensions import TypedDict

from rttune import __version__
from rttune.campaign.search_result import (
    Kernel,
    PooledRuns,
    SearchResult,
    SettingRow,
    SettingVerdict,
)
from rttune.campaign.views import search_wording
from rttune.campaign.views.progress import progress_of
from rttune.host.records import Describes, as_document
from rttune.latency.evidence import ERROR_RATE
from rttune.latency.probe_choice import ProbeTarget
from rttune.latency.views.effect_wording import EffectDocument
from rttune.tuning.campaign_progress import CampaignProgressDocument


class SettingDocument(TypedDict):
    name: str
    title: str
    boot: bool  # its pairs are pairs of boots
    cost: str
    consent: list[str]
    kernel: str | None
    verdict: SettingVerdict
    effect: EffectDocument
    given_up: str | None  # why
    kept: bool
    was_on: bool  # in the profile that the search was given


class SearchDocument(CampaignProgressDocument):
    schema: Literal["rttune.search/1"]
    rttune: str
    started: str
    profile: str
    rt_cpus: str
    target: ProbeTarget
    probe: str  # for people
    duration_s: float
    period_us: float | None  # None: a command keeps its own
    load: list[str]
    budget_us: float
    time_s: float
    spent_s: float
    runs: int
    reboots: int
    chance_of_a_false_change: float  # at most, over all settings
    representative: bool | None
    caveats: list[str]
    settings: list[SettingDocument]
    not_tried: dict[str, str]
    kernels: list[Annotated[dict[str, Any], Describes(Kernel)]]
    winner: list[str]
    confirmation: EffectDocument | None
    kept: list[str]
    kept_figures: Annotated[dict[str, Any], Describes(PooledRuns)] | None  # of runs with just that
    keeps_budget: bool | None
    switched_off: list[str]  # on in the given profile, and off in the written one
    profile_written: str | None
    profile_problem: str | None  # why that is not where it was asked for
    apply_command: str | None


def _setting_document(row: SettingRow) -> SettingDocument:
    candidate = row.candidate
    return SettingDocument(
        name=candidate.name,
        title=candidate.title,
        boot=candidate.boot,
        cost=candidate.cost,
        consent=candidate.consent,
        kernel=candidate.kernel,
        verdict=row.verdict,
        effect=as_document(row.effect),
        given_up=row.given_up,
        kept=row.kept,
        was_on=row.was_on,
    )


def search_document(result: SearchResult) -> SearchDocument:
    campaign, experiment = result.status.campaign, result.experiment
    return {
        "schema": "rttune.search/1",
        "rttune": __version__,
        **progress_of(result.status).document,
        "started": campaign.started,
        "profile": campaign.profile,
        "rt_cpus": campaign.rt_cpus,
        "target": campaign.probe.target,
        "probe": campaign.probe.describe(),
        "duration_s": campaign.terms.duration_s,
        "period_us": campaign.terms.period_us,
        "load": campaign.terms.load,
        "budget_us": result.budget_us,
        "time_s": experiment.time_s,
        "spent_s": experiment.spent_s,
        "runs": result.runs,
        "reboots": experiment.reboots,
        "chance_of_a_false_change": ERROR_RATE,
        "representative": result.representative,
        "caveats": list(experiment.caveats),
        "settings": [_setting_document(row) for row in result.rows],
        "not_tried": result.search.not_tried,
        "kernels": [as_document(row) for row in result.kernels],
        "winner": list(result.winner),
        "confirmation": as_document(result.confirmation),
        "kept": [candidate.name for candidate in result.kept],
        "kept_figures": as_document(result.as_kept),
        "keeps_budget": result.keeps_budget,
        "switched_off": [row.candidate.name for row in result.switched_off],
        "profile_written": result.search.profile_written,
        "profile_problem": result.search.profile_problem,
        "apply_command": search_wording.apply_command(result),
    }
