"""What a campaign or a search has found so far."""

from rttune.campaign import store
from rttune.campaign.model import CampaignStatus
from rttune.campaign.search_result import SearchResult, result_of
from rttune.campaign.stage_table import StageTable, table_of
from rttune.host.base import Host
from rttune.host.live import LiveHost


def result_for(host: Host, status: CampaignStatus) -> SearchResult | StageTable:
    return result_of(status) if status.campaign.search else table_of(host, status)


def profile_found(host: Host, status: CampaignStatus) -> str | None:
    """The path of a finished search's own copy: the user's may have been edited or moved."""
    search = status.campaign.search
    if status.state == "finished" and search and search.profile_written:
        root = host.root if isinstance(host, LiveHost) else ""
        return root + store.profile_path(status.campaign)
    return None
