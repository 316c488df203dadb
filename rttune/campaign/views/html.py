"""A campaign as a page of its own, and as a section of the report."""

from collections.abc import Sequence

from markupsafe import Markup

from rttune.campaign.model import CampaignStatus
from rttune.campaign.stage_table import StageRow, StageTable
from rttune.campaign.views import wording
from rttune.campaign.views.forest import HOW_TO_READ
from rttune.campaign.views.forest_svg import forest_svg
from rttune.campaign.views.progress import describe_phase, describe_progress
from rttune.latency.comparison import LETTERS
from rttune.latency.published import Study
from rttune.latency.views.histogram_svg import comparison_svg
from rttune.latency.wording import figure
from rttune.render.html import render
from rttune.render.page import describe_time


def _figures(row: StageRow) -> list[str]:
    if (figures := row.figures) is None:
        return []
    latencies = (figures.min_us, figures.avg_us, figures.max_us)
    return [
        *("" if us is None else figure(us) for us in latencies),
        "" if figures.overruns is None else f"{figures.overruns:,}",
        wording.describe_spread(figures.spread) if figures.spread else "one run",
    ]


def campaign_facts(status: CampaignStatus) -> list[tuple[str, str]]:
    campaign = status.campaign
    return [
        ("Campaign", f"{campaign.id}, {describe_progress(status)}"),
        ("Started", describe_time(campaign.started)),
        ("Profile", wording.describe_profile(campaign)),
        ("Runs", wording.describe_runs(campaign)),
    ]


def campaign_html(
    table: StageTable, studies: Sequence[Study] = (), template: str = "campaign.html"
) -> str:
    entries = wording.forest_entries(table)
    return render(
        f"campaign/views/templates/{template}",
        table=table,
        terms=campaign_facts(table.status),
        wording=wording,
        figures_of=_figures,
        phase_of=describe_phase,
        letters=LETTERS,
        forest=forest_svg("The effect of each stage", entries) if entries else None,
        how_to_read=HOW_TO_READ,
        # comparison_svg escapes every text that it draws.
        plot=Markup(comparison_svg(table.comparison, studies)) if table.runs else None,
    )
