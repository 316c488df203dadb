"""Campaigns in the state directory: a folder each, and one lock for all of them."""

import dataclasses
import json
import time
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Literal, get_args

from rttune.campaign.model import Campaign, CampaignStatus
from rttune.campaign.records import campaign_from, record_of
from rttune.errors import RttuneError, as_user_error
from rttune.facts import machine
from rttune.facts.base import Facts
from rttune.host.base import Host, NoEvidence
from rttune.host.stored import StoredFormat
from rttune.host.writable import Ownership, WritableHost
from rttune.latency.probe_choice import ProbeChoice
from rttune.tuning import resume_unit
from rttune.tuning.campaign_lock import campaign_ids, campaigns_folder, is_running, state_path
from rttune.tuning.campaign_progress import CampaignState

_FORMAT = StoredFormat(
    "rttune.campaign-state/2",
    "campaign",
    "Move the file away. 'rttune history' lists what the campaign applied, and 'rttune rollback' "
    "undoes that.",
    key="format",
    older=("rttune.campaign-state/1",),
    max_bytes=256 << 20,
)
# Whoever only looks holds the lock for an instant.
_LOCK_PATIENCE_S = 1.0
_POLL_S = 0.1
# What is asked of the process that runs a campaign. "go-on" asks the unit not to await a reboot.
Mark = Literal["abort", "pause", "go-on"]


def kernel_path(campaign: Campaign) -> str:
    """A copy, so that every stage boots the same guest whatever becomes of /boot."""
    return f"{campaigns_folder()}/{campaign.id}/guest-kernel"


def profile_path(campaign: Campaign) -> str:
    return f"{campaigns_folder()}/{campaign.id}/tuned.toml"


def _arguments_path(campaign: Campaign) -> str:
    return f"{campaigns_folder()}/{campaign.id}/arguments.json"


def _mark_path(campaign: Campaign, mark: Mark) -> str:
    return f"{campaigns_folder()}/{campaign.id}/{mark}"


def _checksum(record: object) -> str:
    return f"{zlib.crc32(json.dumps(record, sort_keys=True).encode()):08x}"


def _read(host: Host, path: str) -> Campaign:
    with as_user_error(NoEvidence, f"Cannot use {path}", _FORMAT.remedy):
        stored = _FORMAT.parse(host.read_bytes(path) or b"", path)
    with _FORMAT.unpacking(path):
        record = stored["campaign"]
        if stored["checksum"] != _checksum(record):
            raise ValueError("it was edited or damaged")
        return campaign_from(record)


def load(host: Host, campaign_id: int | None = None) -> Campaign | None:
    """Without an id, the latest."""
    ids = campaign_ids(host)
    if campaign_id is not None and campaign_id not in ids:
        known = ", ".join(map(str, ids)) or "none"
        raise RttuneError(f"There is no campaign {campaign_id}.", f"Stored here: {known}.")
    return _read(host, state_path(campaign_id or ids[-1])) if ids else None


def require(host: Host, campaign_id: int | None = None) -> Campaign:
    if campaign := load(host, campaign_id):
        return campaign
    raise RttuneError("There is no campaign on this machine.", "'rttune campaign start' makes one.")


def _writing() -> AbstractContextManager[None]:
    remedy = "Make room there, then try again."
    return as_user_error(OSError, f"Cannot write to {campaigns_folder()}", remedy)


def _make_folder(host: WritableHost, path: str) -> None:
    if not host.exists(path):
        _make_folder(host, path.rpartition("/")[0] or "/")
        host.make_directory(path)


def create(host: WritableHost, campaign: Campaign, guest_kernel: bytes | None) -> None:
    """Its state comes last: a folder without it is no campaign, and is used again."""
    with _writing():
        _make_folder(host, f"{campaigns_folder()}/{campaign.id}")
        clear_marks(host, campaign, *get_args(Mark))
        # Only the latest campaign can be given more time.
        for earlier in campaign_ids(host):
            _drop_what_runs_need(host, dataclasses.replace(campaign, id=earlier))
    if guest_kernel is not None:
        keep_guest_kernel(host, campaign, guest_kernel)
    keep_probe(host, campaign, campaign.probe)
    save(host, campaign)


def _drop_what_runs_need(host: WritableHost, campaign: Campaign) -> None:
    host.remove(kernel_path(campaign))
    host.remove(_arguments_path(campaign))


def keep_guest_kernel(host: WritableHost, campaign: Campaign, image: bytes) -> None:
    with _writing():
        host.put_file(kernel_path(campaign), image, Ownership(0o600))


def keep_profile(host: WritableHost, campaign: Campaign, content: bytes) -> None:
    with _writing():
        host.put_file(profile_path(campaign), content, Ownership(0o644))


def keep_probe(host: WritableHost, campaign: Campaign, probe: ProbeChoice) -> None:
    """Anybody may read a campaign, and an argument of a command may be a secret."""
    arguments = probe.argv[1:]
    if arguments:
        with _writing():
            content = json.dumps(arguments).encode()
            host.put_file(_arguments_path(campaign), content, Ownership(0o600))
    campaign.probe = dataclasses.replace(probe, argv=(*probe.argv[:1], *[""] * len(arguments)))


def whole_probe(host: Host, campaign: Campaign) -> ProbeChoice:
    probe, path = campaign.probe, _arguments_path(campaign)
    if len(probe.argv) < 2:
        return probe
    try:
        arguments = json.loads(host.read_bytes(path) or b"")
        return ProbeChoice.restore(
            dataclasses.asdict(probe) | {"argv": [probe.argv[0], *arguments]}
        )
    except (NoEvidence, ValueError, TypeError):
        raise RttuneError(
            f"{path}, which holds the command's arguments, is lost or damaged.",
            "End the campaign with 'rttune campaign abort', and start a new one.",
        ) from None


def save(host: WritableHost, campaign: Campaign) -> None:
    record = record_of(campaign)
    stored = {"format": _FORMAT.name, "checksum": _checksum(record), "campaign": record}
    content = json.dumps(stored).encode() + b"\n"
    with _writing():
        host.put_file(state_path(campaign.id), content, Ownership(0o644))


def close(host: WritableHost, campaign: Campaign) -> None:
    """Store a campaign that has ended, and drop what only a running one needs."""
    resume_unit.remove(host)
    save(host, campaign)
    with _writing():
        if campaign.ended == "aborted":
            _drop_what_runs_need(host, campaign)
        clear_marks(host, campaign, *get_args(Mark))


def set_mark(host: WritableHost, campaign: Campaign, mark: Mark) -> None:
    """A file and not a signal: it also reaches a campaign that a later boot would resume."""
    with _writing():
        host.put_file(_mark_path(campaign, mark), b"", Ownership(0o644))


def has_mark(host: Host, campaign: Campaign, mark: Mark) -> bool:
    return host.exists(_mark_path(campaign, mark))


def clear_marks(host: WritableHost, campaign: Campaign, *marks: Mark) -> None:
    with _writing():
        for mark in marks:
            host.remove(_mark_path(campaign, mark))


@contextmanager
def locked(host: WritableHost, patience_s: float = _LOCK_PATIENCE_S) -> Iterator[None]:
    deadline = time.monotonic() + patience_s
    with ExitStack() as stack:
        with _writing():
            _make_folder(host, campaigns_folder())
            while True:
                try:
                    stack.enter_context(host.lock(campaigns_folder()))
                    break
                except BlockingIOError:
                    if time.monotonic() > deadline:
                        raise RttuneError(
                            "Another rttune is running a campaign on this machine.",
                            "'rttune campaign status' shows it.",
                        ) from None
                    time.sleep(_POLL_S)
        yield


def status_of(host: Host, campaign: Campaign) -> CampaignStatus:
    return CampaignStatus(campaign, _state(host, campaign))


def latest_status(host: Host) -> CampaignStatus | None:
    campaign = load(host) if host.live else None
    return status_of(host, campaign) if campaign else None


def _state(host: Host, campaign: Campaign) -> CampaignState:
    if campaign.ended != "aborted" and has_mark(host, campaign, "abort"):
        return "aborting"
    if campaign.ended:
        return campaign.ended
    if is_running(host):
        return "running"
    if campaign.problem:
        return "stopped"
    stage = campaign.current
    if stage and stage.phase == "by hand":
        return "waiting for you"
    boot_id = machine.boot_id(Facts(host))
    if stage and stage.phase == "reboot" and stage.boot_id == boot_id:
        return "waiting for a reboot"
    awaited = campaign.experiment and campaign.experiment.awaited_boot
    if awaited and (awaited.from_boot == boot_id or resume_unit.is_armed(host)):
        return "waiting for a reboot"
    return "paused"
