"""Which services run: by systemd's account, and by the processes that are there."""

from typing import NamedTuple

from rttune.facts.base import Facts, fact, if_captured, if_known
from rttune.facts.machine import in_container
from rttune.facts.tasks import Task, processes_named
from rttune.host.base import NoEvidence, parsed
from rttune.host.observations import UNITS

DISPLAY_MANAGER = "display-manager.service"
_DEFAULT_TARGET = "default.target"
_UNIT_FOLDERS = ("/etc/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system")
_RUNNING = ("active", "activating", "reloading", "refreshing")
_STOPPED = ("inactive", "deactivating", "failed", "maintenance")
# Every other unit's program is named like the unit.
_PROGRAMS = {
    DISPLAY_MANAGER: ("gdm", "gdm3", "sddm", "lightdm", "lxdm", "xdm", "slim", "greetd"),
    "kubelet.service": ("kubelet", "k3s-server", "k3s-agent"),
}


class Unit(NamedTuple):
    id: str
    active: bool
    enabled: bool
    starting: bool = False


class Service(NamedTuple):
    unit: str  # with an alias resolved
    running: bool
    evidence: str
    # Whether systemd runs it under this unit, so that stopping the unit ends it.
    managed: bool = False
    enabled: bool = False  # known to start at boot

    @property
    def name(self) -> str:
        return self.unit.removesuffix(".service")


def parse_units(text: str) -> dict[str, Unit]:
    """The output of ``systemctl show``, with each unit under all of its names."""
    units = {}
    for block in text.strip().split("\n\n"):
        fields = dict(line.partition("=")[::2] for line in block.splitlines())
        state = fields.get("ActiveState")
        if not fields.get("Id") or state not in _RUNNING + _STOPPED:
            raise ValueError("a unit has no Id or no known ActiveState")
        enabled = fields.get("UnitFileState") == "enabled"
        unit = Unit(fields["Id"], state in _RUNNING, enabled, state == "activating")
        units.update(dict.fromkeys([unit.id, *fields.get("Names", "").split()], unit))
    return units


@fact
def units(facts: Facts) -> dict[str, Unit]:
    """The watched units; none without systemd, or in somebody else's dump."""
    if in_container(facts):
        raise NoEvidence("/proc", "hides the host's services from this container")
    text = if_captured(facts.host.observe, UNITS)
    return {} if text is None else parsed(UNITS, text, parse_units)


def _process(facts: Facts, unit: str) -> Task | None:
    programs = _PROGRAMS.get(unit, (unit.removesuffix(".service"),))
    return next((task for name in programs for task in processes_named(facts, name)), None)


@fact
def service(facts: Facts, name: str) -> Service:
    unit = units(facts).get(name)
    if unit is None:
        process = _process(facts, name)
        if process is None:
            return Service(name, False, "/proc")
        under_systemd = any(task.pid == 1 for task in processes_named(facts, "systemd"))
        return Service(name, True, f"/proc/{process.pid}/status", managed=under_systemd)
    # It may have been started by hand, or by a unit of another name.
    if not unit.active and (process := if_known(_process, facts, name)):
        return Service(name, True, f"/proc/{process.pid}/status")
    return Service(unit.id, unit.active, f"systemctl show {name}", True, unit.enabled)


@fact
def default_target(facts: Facts) -> str | None:
    """What systemd boots into; None where nothing tells."""
    unit = units(facts).get(_DEFAULT_TARGET)
    if unit and unit.id != _DEFAULT_TARGET:
        return unit.id
    for folder in _UNIT_FOLDERS:
        if target := facts.host.readlink(f"{folder}/{_DEFAULT_TARGET}"):
            return target.rpartition("/")[2]
    return None
