"""Where a device sits: its PCI function and its NUMA node."""

import re
from collections.abc import Callable
from contextlib import suppress

from rttune.facts.attributes import parse_integer
from rttune.facts.base import Facts
from rttune.facts.topology import real_node
from rttune.host.base import NoEvidence

NET = "/sys/class/net"
PCI_DEVICES = "/sys/bus/pci/devices"
PCI_ADDRESS = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"


def network_interfaces(facts: Facts) -> list[str]:
    return facts.host.listdir(NET)


def pci_addresses_behind(facts: Facts, link: str) -> list[str]:
    """The PCI functions on the way to a class device such as /sys/class/net/eth0, nearest last."""
    return re.findall(PCI_ADDRESS, facts.host.readlink(link) or "")


def with_lower(name: str, lower: Callable[[str], list[str]]) -> list[str]:
    """A stacked device, then all that lie under it, however deep."""
    stack = [name]
    for member in stack:
        stack += [other for other in lower(member) if other not in stack]
    return stack


def device_node(facts: Facts, device: str) -> int | None:
    """The node of an interface or a PCI address: -1 if it has none, None if it does not exist."""
    if re.fullmatch(PCI_ADDRESS, device.lower()):
        addresses = [name for name in facts.host.listdir(PCI_DEVICES) if name == device.lower()]
        if not addresses:
            return None
    elif device in network_interfaces(facts):
        addresses = pci_addresses_behind(facts, f"{NET}/{device}")
    else:
        return None
    if not addresses:
        return -1
    node = facts.host.parse(f"{PCI_DEVICES}/{addresses[-1]}/numa_node", parse_integer)
    if node is None:
        return -1
    with suppress(NoEvidence):
        return real_node(facts, node)
    return node
