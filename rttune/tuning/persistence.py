"""The boot unit, the code that it runs, and the profile that it applies."""

import posixpath
import re
import sys

from rttune.audit.applied import Intent, encode_intent
from rttune.errors import RttuneError
from rttune.host import observations
from rttune.host.base import Host
from rttune.host.commands import ProgramMissing
from rttune.host.state import state_directory
from rttune.host.writable import WritableHost
from rttune.tuning.steps import Step, file_steps, link_steps
from rttune.tuning.translate import HEADER, OFF_SWITCH, SYSTEMD, WATCH_PATH

PERSISTENCE = "boot unit"  # stands in for a check id on these steps
UNIT = "rttune.service"
UNIT_PATH = f"{SYSTEMD}/system/{UNIT}"
FOLLOWER = "rttune-irqs.service"
FOLLOWER_PATH = f"{SYSTEMD}/system/{FOLLOWER}"
SCRIPT_UNIT = "rttune-script.service"  # that of a generated script
SCRIPT_UNIT_PATH = f"{SYSTEMD}/system/{SCRIPT_UNIT}"
_WANTED = f"{SYSTEMD}/system/multi-user.target.wants"
_PYTHONS = ("/usr/bin/python3", *(f"/usr/bin/python3.{minor}" for minor in range(20, 9, -1)))
_BEFORE_CONTAINERS = "Before=docker.service podman-restart.service"
_VOLATILE = ("tmpfs", "ramfs")
_NO_PERSISTENCE = "Use --runtime-only, or --script FILE and call that script from your init system."


def service_text(header: str, description: str, state: str, body: str) -> str:
    """Any service of rttune's. ``body`` holds the rest of its [Unit], and its [Service]."""
    return f"""\
{header}[Unit]
Description={description}
ConditionKernelCommandLine=!{OFF_SWITCH}
RequiresMountsFor={state}
{body}
[Install]
WantedBy=multi-user.target
"""


def unit_text(header: str, subject: str, state: str, start: str) -> str:
    """A unit that applies ``subject`` at boot with the lines in ``start``."""
    body = f"""\
# After whatever writes the same settings or adds IRQs, and before any VM starts.
After=systemd-sysctl.service systemd-modules-load.service network.target
After=irqbalance.service tuned.service ksmtuned.service
Before=libvirtd.service virtqemud.service libvirt-guests.service pve-guests.service

[Service]
Type=oneshot
RemainAfterExit=yes
# A driver that is still loading, as a GPU's often is, would set its own defaults afterwards.
ExecStartPre=-udevadm settle --timeout=30
{start}
TimeoutStartSec=180
"""
    return service_text(header, f"Apply the rttune {subject} to this boot", state, body)


def _follower_text(state: str, start: str) -> str:
    description = "Tune the real-time workload's IRQs and link as they appear"
    body = f"""\
After={UNIT}

[Service]
{start} --follow-irqs
Restart=on-failure
RestartSec=5
"""
    return service_text(HEADER, description, state, body)


def follows_guests(intent: Intent) -> bool:
    hosts_guests = intent.profile.role in ("kvm-host", "mixed")
    return hosts_guests and bool(intent.profile.passthrough) and "irq.affinity" in intent.checks


def named_irqs(intent: Intent) -> tuple[str, ...]:
    """The profile's irq.on_realtime, where a check that places them has been applied."""
    if {"irq.affinity", "irq.thread-priority"}.isdisjoint(intent.checks):
        return ()
    listed, link = (
        intent.profile.settings.get("irq", {}).get("on_realtime", ()),
        intent.profile.link,
    )
    # The link's IRQs are the workload's even where the link's own checks are skipped.
    return (*listed, *(link.handlers if link and "link.irq-affinity" not in intent.checks else ()))


def link_checks(intent: Intent) -> tuple[str, ...]:
    return tuple(c for c in intent.checks if c.startswith("link.")) if intent.profile.link else ()


def needs_follower(intent: Intent) -> bool:
    """Whether IRQs or an interface may appear that neither an apply nor a boot can know of."""
    return follows_guests(intent) or bool(named_irqs(intent) or link_checks(intent))


def enabling_link(unit_path: str) -> str:
    return f"{_WANTED}/{posixpath.basename(unit_path)}"


def code_path() -> str:
    return f"{state_directory()}/rttune.pyz"


def applied_path() -> str:
    return f"{state_directory()}/{observations.APPLIED}"


def this_boot_path() -> str:
    return f"{state_directory()}/{observations.THIS_BOOT}"


def unfinished_mark() -> str:
    """It exists while the unit runs, so that a boot can tell if the last one hung in there."""
    return f"{state_directory()}/boot-unfinished"


def finished_mark() -> str:
    """It holds the id of the last boot in which the unit ran to its end."""
    return f"{state_directory()}/boot-finished"


def own_command(host: WritableHost) -> str:
    """How a unit runs the root-owned copy of rttune."""
    return f"{system_python(host)} -I -S {code_path()}"


def code_for(host: Host) -> bytes:
    from rttune.tuning.boot_code import boot_code

    return boot_code(host.read_bytes(code_path()))


def persistence_steps(host: WritableHost, intent: Intent) -> list[Step]:
    """The link that enables the unit comes last, so that a boot never finds half of this."""
    state = state_directory()
    start = f"Environment=RTTUNE_STATE_DIR={state}\nExecStart={own_command(host)} boot"
    units = {UNIT: unit_text(HEADER, "profile", state, start)}
    if intent.profile.isolation == "partition" and intent.profile.containers:
        units[UNIT] = units[UNIT].replace("\n\n[Service]", f"\n{_BEFORE_CONTAINERS}\n\n[Service]")
    if needs_follower(intent):
        units[FOLLOWER] = _follower_text(state, start)
    steps = [
        *file_steps(host, PERSISTENCE, code_path(), code_for(host)),
        *file_steps(host, PERSISTENCE, applied_path(), encode_intent(intent)),
    ]
    for name, text in units.items():
        path = f"{SYSTEMD}/system/{name}"
        steps += file_steps(host, PERSISTENCE, path, text.encode())
        steps += link_steps(host, PERSISTENCE, enabling_link(path), path)
    return steps


def refuse_if_it_cannot_last(host: WritableHost) -> None:
    state = state_directory()
    if not host.exists("/run/systemd/system"):
        raise RttuneError(
            "This machine does not run systemd, so there is no boot unit.", _NO_PERSISTENCE
        )
    remedy = "Set RTTUNE_STATE_DIR to a root-owned folder on a disk, or use --runtime-only."
    if not re.fullmatch(r"[\w./+-]+", state, re.ASCII):
        raise RttuneError(f"A systemd unit cannot name the state directory {state}.", remedy)
    if reason := _lost_at_reboot(host, _real_path(host, state)):
        raise RttuneError(
            f"The state directory {state} {reason}, so the way back would be lost at a reboot.",
            remedy,
        )
    if loose := not_roots_alone(host, state):
        raise RttuneError(f"Others than root can change {loose}, and so what runs at boot.", remedy)
    # A file that is written again keeps its mode and owner.
    for path in (code_path(), applied_path(), UNIT_PATH, FOLLOWER_PATH, WATCH_PATH):
        if host.readlink(path) is None and (loose := not_roots_alone(host, path)):
            raise RttuneError(
                f"Others than root can change {loose}, and so what runs at boot.",
                f"Run: chown root: {loose} && chmod go-w {loose}",
            )


def not_roots_alone(host: WritableHost, path: str) -> str | None:
    """The first place on the way to ``path`` that another user could replace."""
    path = _real_path(host, path)
    while path != "/":
        if host.exists(path):
            mode, uid, gid, _ = host.ownership(path)
            if uid != 0 or mode & 0o002 or (mode & 0o020 and gid != 0):
                return path
        path = posixpath.dirname(path)
    return None


def _real_path(host: Host, path: str, links_left: int = 20) -> str:
    folder, name = posixpath.split(path)
    if not name:
        return "/"
    real = posixpath.join(_real_path(host, folder, links_left), name)
    target = host.readlink(real) if links_left else None
    if target is None:
        return real
    linked = posixpath.normpath(posixpath.join(posixpath.dirname(real), target))
    return _real_path(host, linked, links_left - 1)


def _lost_at_reboot(host: Host, path: str, depth: int = 0) -> str | None:
    if f"{path}/".startswith(("/tmp/", "/run/", "/var/tmp/")):
        return "is among the temporary files"
    rows = (line.split() for line in (host.read("/proc/mounts") or "").splitlines())
    above = [
        row for row in rows if len(row) > 3 and f"{path}/".startswith(row[1].rstrip("/") + "/")
    ]
    if not above:
        return None
    _, _, kind, options, *_ = max(reversed(above), key=lambda row: len(row[1]))
    if kind in _VOLATILE:
        return f"is in memory ({kind})"
    upper = re.search(r"upperdir=([^,]+)", options)
    if kind == "overlay" and upper:
        # An overlay that leads back to itself keeps its changes where nothing can look.
        hidden = depth > 2 or _lost_at_reboot(host, upper[1], depth + 1)
        return "is on an overlay whose changes are kept in memory" if hidden else None
    return None


def system_python(host: WritableHost) -> str:
    from rttune.tuning.boot_code import oldest_python

    oldest = oldest_python()
    probe = f"import sys; sys.exit(sys.version_info < {oldest})"
    own = posixpath.realpath(sys.executable)
    for python in (*_PYTHONS, "/usr/local/bin/python3", own):
        in_a_home = _real_path(host, python).startswith(("/root/", "/home/"))
        if host.exists(python) and not in_a_home and not not_roots_alone(host, python):
            try:
                if host.run([python, "-I", "-S", "-c", probe]).status == 0:
                    return python
            except ProgramMissing:
                continue
    raise RttuneError(
        f"The boot unit needs a root-owned Python {oldest[0]}.{oldest[1]} or newer outside any "
        "home directory, and there is none.",
        f"Install the distribution's python3. Or: {_NO_PERSISTENCE}",
    )
