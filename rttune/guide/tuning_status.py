"""The status that the guide, ``rttune status`` and the app start from."""

from rttune.errors import RttuneError
from rttune.host.base import Host
from rttune.tuning.campaign_lock import has_campaign
from rttune.tuning.campaign_progress import CampaignProgress
from rttune.tuning.outcomes import TuningStatus
from rttune.tuning.status import read_status


def latest_campaign(host: Host) -> CampaignProgress | None:
    if not has_campaign(host):
        return None
    from rttune.campaign.views.progress import latest_progress

    return latest_progress(host)


def status_and_campaign(host: Host) -> tuple[TuningStatus, CampaignProgress | None]:
    """A campaign that cannot be read is one more problem, and hides nothing else."""
    status = read_status(host)
    try:
        return status, latest_campaign(host)
    except RttuneError as error:
        return status._replace(problems=[*status.problems, str(error)]), None
