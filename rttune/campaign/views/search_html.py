"""A search as a page of its own, and as a section of the report."""

from rttune.campaign.search_result import SearchResult
from rttune.campaign.views import search_wording, wording
from rttune.campaign.views.forest import HOW_TO_READ
from rttune.campaign.views.forest_svg import forest_svg
from rttune.campaign.views.html import campaign_facts
from rttune.latency.views.effect_wording import describe_factor, describe_interval
from rttune.render.html import render


def search_html(result: SearchResult, template: str = "search.html") -> str:
    entries = search_wording.forest_entries(result)
    return render(
        f"campaign/views/templates/{template}",
        result=result,
        terms=campaign_facts(result.status),
        wording=search_wording,
        next_step=wording.next_step(result.status),
        describe_factor=describe_factor,
        describe_interval=describe_interval,
        forest=forest_svg("The effect of each setting", entries) if entries else None,
        how_to_read=HOW_TO_READ,
    )
