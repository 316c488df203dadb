"""The document ``rttune.campaign/1``."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from typing_extensions import NotRequired, TypedDict

from rttune import __version__
from rttune.campaign.model import Phase
from rttune.campaign.stage_table import Advice, Shift, StageFigures, StageRow, StageTable
from rttune.campaign.views import wording
from rttune.campaign.views.progress import progress_of
from rttune.host.records import Describes, as_document
from rttune.latency.evidence import ERROR_RATE
from rttune.latency.probe_choice import ProbeTarget
from rttune.latency.published import Study
from rttune.latency.run_document import RunDocument, run_document
from rttune.latency.views.compare_document import PublishedDocument, published_documents
from rttune.latency.views.effect_wording import EffectDocument
from rttune.tuning.campaign_progress import CampaignProgressDocument, StageName


class StageDocument(TypedDict):
    name: StageName
    title: str
    phase: Phase
    planned: list[str]
    by_hand: dict[str, str]
    apply_id: int | None
    host_kernel: str | None
    problems: list[str]
    left: dict[str, str]
    figures: Annotated[dict[str, Any], Describes(StageFigures)] | None
    change: Annotated[dict[str, Any], Describes(Shift)] | None
    effect: NotRequired[EffectDocument | None]  # None if rttune cannot switch the stage
    advice: Annotated[dict[str, Any], Describes(Advice)] | None
    rollback_command: str | None  # undoes this stage and all later ones
    runs: list[RunDocument]  # without their audits


class CampaignDocument(CampaignProgressDocument):
    schema: Literal["rttune.campaign/1"]
    rttune: str
    started: str
    profile: str
    rt_cpus: str
    target: ProbeTarget
    duration_s: float
    repeat: int
    period_us: float | None  # None: a command keeps its own
    load: list[str]
    earlier_applies: list[int]
    chance_of_a_false_change: float  # at most, over all stages
    representative: bool | None
    caveats: list[str]
    notes: list[str]
    stages: list[StageDocument]
    published: list[PublishedDocument]


def _stage_document(row: StageRow) -> StageDocument:
    stage = row.stage
    return StageDocument(
        name=stage.name,
        title=stage.title,
        phase=stage.phase,
        planned=stage.planned,
        by_hand=stage.by_hand,
        apply_id=stage.apply_id,
        host_kernel=stage.kernel,
        problems=stage.problems,
        left=stage.left,
        figures=as_document(row.figures),
        change=as_document(row.change),
        effect=as_document(row.evidence.effect) if row.evidence else None,
        advice=as_document(row.advice),
        rollback_command=wording.rollback_command(row),
        runs=[run_document(run._replace(audit=None)) for run in row.runs],
    )


def campaign_document(table: StageTable, studies: Sequence[Study] = ()) -> CampaignDocument:
    campaign, terms = table.status.campaign, table.status.campaign.terms
    return {
        "schema": "rttune.campaign/1",
        "rttune": __version__,
        **progress_of(table.status).document,
        "started": campaign.started,
        "profile": campaign.profile,
        "rt_cpus": campaign.rt_cpus,
        "target": campaign.probe.target,
        "duration_s": terms.duration_s,
        "repeat": terms.repeat,
        "period_us": terms.period_us,
        "load": terms.load,
        "earlier_applies": campaign.earlier_applies,
        "chance_of_a_false_change": ERROR_RATE,
        "representative": table.representative,
        "caveats": table.caveats,
        "notes": list(wording.method_notes(table)) if table.runs else [],
        "stages": [_stage_document(row) for row in table.rows],
        "published": published_documents(studies),
    }
