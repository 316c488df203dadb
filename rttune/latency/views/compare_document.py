"""The document ``rttune.compare/1``."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from typing_extensions import NotRequired, TypedDict

from rttune import __version__
from rttune.host.records import Describes, as_document
from rttune.latency.comparison import CheckDifference, Comparison
from rttune.latency.published import PUBLISHED_NOTICE, Study
from rttune.latency.repeats import Contrast
from rttune.latency.run_document import RunDocument, run_document
from rttune.latency.views.contrast_terminal import contrast_notes
from rttune.latency.views.effect_wording import EffectDocument, paired_unit


class PublishedDocument(TypedDict):
    name: str
    min_us: float | None
    avg_us: float | None
    max_us: float
    overruns: int | None
    notice: str
    source: str
    conditions: str


class ContrastDocument(TypedDict):
    name: str
    against: str
    runs: int
    runs_against: int
    unit: Literal["runs", "boots"]  # that are paired
    effect: EffectDocument
    representative: bool
    notes: list[str]


class CompareDocument(TypedDict):
    schema: Literal["rttune.compare/1"]
    rttune: str
    warnings: list[str]
    checks: list[Annotated[dict[str, Any], Describes(CheckDifference)]]
    published: list[PublishedDocument]
    runs: list[RunDocument]
    late_threshold_us: NotRequired[float | None]
    late_bursts: NotRequired[list[int | None]]  # by run
    contrasts: NotRequired[list[ContrastDocument]]


def published_documents(studies: Sequence[Study]) -> list[PublishedDocument]:
    return [
        PublishedDocument(
            name=row.name,
            min_us=row.min_us,
            avg_us=row.avg_us,
            max_us=row.max_us,
            overruns=row.overruns,
            notice=PUBLISHED_NOTICE,
            source=study.source,
            conditions=study.conditions,
        )
        for study in studies
        for row in study.rows
    ]


def compare_document(comparison: Comparison, studies: Sequence[Study] = ()) -> CompareDocument:
    late = comparison.late
    return CompareDocument(
        schema="rttune.compare/1",
        rttune=__version__,
        warnings=list(comparison.warnings),
        checks=as_document(comparison.checks),
        published=published_documents(studies),
        runs=[run_document(run) for run in comparison.runs],
        late_threshold_us=late.threshold_us if late else None,
        late_bursts=list(late.counts) if late else [None] * len(comparison.runs),
        contrasts=list(map(_contrast_document, comparison.contrasts)),
    )


def _contrast_document(contrast: Contrast) -> ContrastDocument:
    return ContrastDocument(
        name=contrast.other.name,
        against=contrast.baseline.name,
        runs=len(contrast.other.runs),
        runs_against=len(contrast.baseline.runs),
        unit=paired_unit(contrast.pairing.by_boot),
        effect=as_document(contrast.effect),
        representative=contrast.representative,
        notes=contrast_notes(contrast),
    )
