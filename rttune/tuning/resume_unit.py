"""The unit that resumes a campaign after a reboot. It is armed for one boot at a time."""

from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from rttune.errors import RttuneError, as_user_error
from rttune.facts.base import Facts
from rttune.host.base import Host
from rttune.host.state import state_directory
from rttune.host.writable import Ownership, WritableHost
from rttune.tuning import persistence
from rttune.tuning.boot.one_boot import booted_label
from rttune.tuning.campaign_lock import campaigns_folder
from rttune.tuning.kernel_settings import systemctl
from rttune.tuning.translate import SYSTEMD

UNIT = "rttune-campaign.service"
UNIT_PATH = f"{SYSTEMD}/system/{UNIT}"
LINK_PATH = persistence.enabling_link(UNIT_PATH)
# Measuring needs it, and its compiled part cannot be imported from the boot unit's zip.
_PACKAGE = "psutil"
_HEADER = "# Written by rttune for one reboot; 'rttune campaign abort' removes it.\n"
_BY_HAND = "Reboot by hand, then run 'rttune campaign resume'."


def _library() -> str:
    return f"{state_directory()}/campaigns/library"


def _code() -> str:
    """Its own copy of rttune: the boot unit may have an older one, or none."""
    return f"{_library()}/rttune.pyz"


def _fallback_mark() -> str:
    """It exists while the unit is enabled only in case this trial boot dies."""
    return f"{_library()}/fallback"


def _unit_text(python: str) -> str:
    state = state_directory()
    body = f"""\
After={persistence.UNIT} multi-user.target

[Service]
# Not oneshot: the campaign waits for the boot to finish, so the boot must not wait for it.
Type=simple
Environment=RTTUNE_STATE_DIR={state} PYTHONPATH={_library()}
# A campaign that ends removes the stored copy, and Python goes on importing from its own.
RuntimeDirectory=rttune-campaign
ExecStartPre=cp {_code()} /run/rttune-campaign/
ExecStart={python} -S -B /run/rttune-campaign/rttune.pyz campaign resume --unattended
# The campaign ends its guest and its load in good order.
KillMode=mixed
"""
    return persistence.service_text(_HEADER, "Resume the rttune campaign", state, body)


def arm(host: WritableHost) -> None:
    """It starts in the first boot that gets as far, be that the one after a panic."""
    python = persistence.system_python(host)
    with as_user_error(OSError, f"Cannot install {UNIT}", _BY_HAND):
        _copy_library(host)
        if loose := persistence.not_roots_alone(host, _library()):
            raise RttuneError(f"Others than root can change {loose}, and so what runs.", _BY_HAND)
        probe = f"import sys; sys.path.append({_library()!r}); import {_PACKAGE}"
        if (tried := host.run([python, "-I", "-S", "-B", "-c", probe])).status:
            raise RttuneError(f"{python} could not resume: {tried.complaint}.", _BY_HAND)
        host.put_file(UNIT_PATH, _unit_text(python).encode(), Ownership(0o644))
        host.put_link(LINK_PATH, UNIT_PATH)
        host.remove(_fallback_mark())


def is_installed(host: Host) -> bool:
    return host.exists(UNIT_PATH)


def is_enabled(host: Host) -> bool:
    return host.readlink(LINK_PATH) is not None


def is_armed(host: Host) -> bool:
    """Whether a campaign has asked for the next boot."""
    return is_enabled(host) and not host.exists(_fallback_mark())


def disarm(host: WritableHost) -> None:
    """A boot that nobody asked for, as after a hang, then starts nothing.

    But a trial boot may well die of what it tries, so there the unit stays until ``remove``.
    """
    if is_enabled(host) and booted_label(Facts(host)):
        with suppress(OSError):
            host.put_file(_fallback_mark(), b"", Ownership(0o644))
            return
    _remove(host, LINK_PATH)


def remove(host: WritableHost) -> None:
    installed = is_installed(host)
    for path in (LINK_PATH, UNIT_PATH, _library()):
        _remove(host, path)
    if installed:
        for arguments in (("daemon-reload",), ("reset-failed", UNIT)):
            with suppress(OSError):
                systemctl(host, *arguments)


def _remove(host: WritableHost, path: str) -> None:
    with as_user_error(OSError, f"Cannot remove {path}", "Make it writable, then try again."):
        for name in host.listdir(path) if host.readlink(path) is None else ():
            _remove(host, f"{path}/{name}")
        host.remove(path)


def _copy_library(host: WritableHost) -> None:
    from rttune.tuning.boot_code import boot_code

    spec = find_spec(_PACKAGE)
    if spec is None or spec.origin is None:
        raise RttuneError(f"This rttune lacks {_PACKAGE}, so nothing could resume.", _BY_HAND)
    target = f"{_library()}/{_PACKAGE}"
    for folder in (state_directory(), campaigns_folder(), _library(), target):
        if not host.exists(folder):
            host.make_directory(folder)
    stored = host.read_bytes(_code())
    if (code := boot_code(stored)) != stored:
        host.put_file(_code(), code, Ownership(0o644))
    for file in sorted(Path(spec.origin).parent.iterdir()):
        if file.suffix in (".py", ".so"):
            host.put_file(f"{target}/{file.name}", file.read_bytes(), Ownership(0o644))
