"""Where campaigns are stored, and whether one runs. Asking this loads none of their code."""

import fcntl
import os

from rttune.errors import RttuneError, as_user_error
from rttune.facts.topology import numbered
from rttune.host.base import Host, NoEvidence
from rttune.host.files import opened
from rttune.host.live import LiveHost
from rttune.host.state import state_directory


def campaigns_folder() -> str:
    """A running campaign holds the lock on this folder."""
    return f"{state_directory()}/campaigns"


def state_path(campaign_id: int) -> str:
    return f"{campaigns_folder()}/{campaign_id}/campaign.json"


def campaign_ids(host: Host) -> list[int]:
    with as_user_error(NoEvidence, remedy="Run as root."):
        numbers = numbered(host.listdir(campaigns_folder()), "")
        return [number for number in numbers if host.exists(state_path(number))]


def has_campaign(host: Host) -> bool:
    """A folder that cannot be read may hold one. A dump holds none."""
    try:
        return host.live and bool(campaign_ids(host))
    except RttuneError:
        return True


def is_running(host: Host) -> bool:
    """Whether a process holds the lock, which ends with it even after kill -9."""
    if not isinstance(host, LiveHost):
        return False
    try:
        with opened(host.root + campaigns_folder(), os.O_RDONLY | os.O_DIRECTORY) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
