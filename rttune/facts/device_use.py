"""Which PCI functions the host cannot do without: those under its networks and its disks."""

import re
from collections.abc import Iterable

from rttune.facts.base import Facts, fact
from rttune.facts.locality import NET, pci_addresses_behind, with_lower
from rttune.facts.network import IPV4_ROUTES, IPV6_ROUTES, default_route_interfaces
from rttune.facts.nic import lower_interfaces, neighbours
from rttune.host.redaction import SYSTEM_MOUNT

BLOCK = "/sys/class/block"


def _functions_under(facts: Facts, interfaces: Iterable[str]) -> dict[str, str]:
    """Each function that carries one of the interfaces, through bridges, bonds and VLANs too."""
    return {
        address: interface
        for interface in interfaces
        for member in (interface, *lower_interfaces(facts, interface))
        for address in pci_addresses_behind(facts, f"{NET}/{member}")
    }


@fact
def uplink_functions(facts: Facts) -> dict[str, str]:
    return _functions_under(facts, default_route_interfaces(facts))


def _rows(facts: Facts, path: str) -> list[list[str]]:
    return [line.split() for line in (facts.host.peek(path) or "").splitlines() if line.strip()]


@fact
def configured_functions(facts: Facts) -> dict[str, str]:
    """Each function with a route, or in a bridge, a bond or a VLAN."""
    routed = {row[0] for row in _rows(facts, IPV4_ROUTES)}
    # Every interface that is up has a link-local and a multicast route.
    routed |= {
        row[-1] for row in _rows(facts, IPV6_ROUTES) if not row[0].startswith(("fe80", "ff"))
    }
    names = facts.host.peek_dir(NET)
    in_use = (name for name in names if name in routed or neighbours(facts, name, "upper_"))
    return _functions_under(facts, in_use)


@fact
def _block_devices(facts: Facts) -> list[str]:
    return facts.host.listdir(BLOCK)


def _lower_disks(facts: Facts, name: str) -> list[str]:
    known = _block_devices(facts)
    lower = facts.host.peek_dir(f"{BLOCK}/{name}/slaves")
    # A partition's folder lies in that of its disk.
    lower += (facts.host.readlink(f"{BLOCK}/{name}") or "").split("/")[-2:-1]
    # With native multipath, nvme0n1 is virtual and nvme0c3n1 is its way through a controller.
    if match := re.fullmatch(r"(nvme[0-9]+)(n[0-9]+)", name):
        lower += [path for path in known if re.fullmatch(f"{match[1]}c[0-9]+{match[2]}", path)]
    return [other for other in lower if other in known]


def _block_name(facts: Facts, source: str) -> str | None:
    name = source.rpartition("/")[2]
    for known in _block_devices(facts):
        if source.startswith("/dev/mapper/"):
            if facts.host.peek(f"{BLOCK}/{known}/dm/name") == name:
                return known
        elif source.startswith("/dev/") and known == name:
            return known
    return None


def _functions_below(facts: Facts, name: str) -> list[str]:
    """Through partitions, LVM and RAID."""
    disks = with_lower(name, lambda upper: _lower_disks(facts, upper))
    return [address for disk in disks for address in pci_addresses_behind(facts, f"{BLOCK}/{disk}")]


def _functions_of(facts: Facts, uses: Iterable[tuple[str, str]]) -> dict[str, str]:
    found: dict[str, str] = {}
    for source, use in uses:
        if name := _block_name(facts, source):
            for address in _functions_below(facts, name):
                found.setdefault(address, use)
    return found


@fact
def _mounts(facts: Facts) -> list[tuple[str, str]]:
    rows = map(str.split, facts.host.require("/proc/mounts").splitlines())
    return [(row[0], row[1]) for row in rows if len(row) > 1]


@fact
def mounted_functions(facts: Facts) -> dict[str, str]:
    """Each function under a mounted filesystem, with the system's mount point or the device."""
    uses = [
        (source, place if re.fullmatch(SYSTEM_MOUNT, place) else f"on {source}")
        for source, place in _mounts(facts)
    ]
    return _functions_of(facts, uses)


@fact
def swap_functions(facts: Facts) -> dict[str, str]:
    return _functions_of(facts, ((row[0], row[0]) for row in _rows(facts, "/proc/swaps")))


def root_is_untraced(facts: Facts) -> bool:
    """ZFS, an overlay and /dev/root do not say which disks they are on."""
    return not any(_block_name(facts, source) for source, place in _mounts(facts) if place == "/")


def disks_on(facts: Facts, address: str) -> list[str]:
    return [name for name in _block_devices(facts) if address in _functions_below(facts, name)]
