"""The card behind a network interface: its driver, its bus, its IRQs and its threads."""

import re
from typing import Literal, NamedTuple

from rttune.facts import iommu
from rttune.facts.base import Facts, fact
from rttune.facts.irqs import Irq, handler_matches
from rttune.facts.locality import NET, PCI_ADDRESS, PCI_DEVICES, network_interfaces, with_lower
from rttune.facts.network import default_route_interfaces, wireless_interfaces
from rttune.facts.tasks import Task

Bus = Literal["pci", "usb", "virtio", "platform", "virtual"]

_NETWORK_CLASS = "0x02"
_KEPT_NAME_CHARS = 15
_OPEN_VSWITCH = "ovs-system"
# The EtherCAT master's other modules, and ec_bhf and ec_sys, take no card for themselves.
_IGH_NATIVE = re.compile(
    r"ec_(8139too|bcmgenet|ccat\w*|dwmac\w*|e100|e1000e?|genet|ig[bc]|macb|r8169|stmmac\w*)"
)


class Nic(NamedTuple):
    name: str
    bus: Bus
    device: str  # as its bus names it: 0000:03:00.0, virtio2
    driver: str | None

    @property
    def folder(self) -> str:
        return f"{NET}/{self.name}"

    def __str__(self) -> str:
        return f"{self.name} ({self.driver})" if self.driver else self.name


def _bus(place: str, device: str) -> Bus:
    if "/virtual/" in place or not device:
        return "virtual"
    if re.search(r"/usb[0-9]+/", place):
        return "usb"
    if re.fullmatch(r"virtio[0-9]+", device):
        return "virtio"
    return "pci" if re.fullmatch(PCI_ADDRESS, device) else "platform"


@fact
def nic(facts: Facts, interface: str) -> Nic | None:
    """None if the machine has no such interface."""
    if interface not in network_interfaces(facts):
        return None
    place = facts.host.readlink(f"{NET}/{interface}") or ""
    device = place.rpartition("/net/")[0].rpartition("/")[2]
    driver = (facts.host.readlink(f"{NET}/{interface}/device/driver") or "").rpartition("/")[2]
    return Nic(interface, _bus(place, device), device, driver or None)


def wired_cards(facts: Facts) -> list[Nic]:
    found = (nic(facts, name) for name in network_interfaces(facts))
    wireless = wireless_interfaces(facts)
    return [card for card in found if card and card.bus != "virtual" and card.name not in wireless]


def neighbours(facts: Facts, interface: str, side: Literal["lower_", "upper_"]) -> list[str]:
    entries = facts.host.peek_dir(f"{NET}/{interface}")
    return [entry.removeprefix(side) for entry in entries if entry.startswith(side)]


def lower_interfaces(facts: Facts, interface: str) -> list[str]:
    """All that lie under a bridge, a bond or a VLAN, however deep."""
    return with_lower(interface, lambda upper: neighbours(facts, upper, "lower_"))[1:]


def carriers_of(facts: Facts, interface: str) -> list[str]:
    """An interface and all that its frames may pass through."""
    carriers = [interface, *lower_interfaces(facts, interface)]
    # Open vSwitch hangs all ports under one device, and does not show which bridge has them.
    if any(_OPEN_VSWITCH in neighbours(facts, name, "upper_") for name in carriers):
        carriers += lower_interfaces(facts, _OPEN_VSWITCH)
    return carriers


def uplink_through(facts: Facts, interface: str) -> str | None:
    """The interface with a default route that this one is, or lies under."""
    for uplink in default_route_interfaces(facts):
        if interface in carriers_of(facts, uplink):
            return uplink
    return None


def likely_links(facts: Facts) -> list[Nic]:
    """The built-in wired ports that lead elsewhere than the default route, connected ones first."""
    cards = [
        card
        for card in wired_cards(facts)
        if card.bus in ("pci", "platform") and not uplink_through(facts, card.name)
    ]
    return sorted(cards, key=lambda card: facts.host.peek(f"{card.folder}/operstate") != "up")


def handler_globs(interface: str) -> tuple[str, ...]:
    """Drivers name their handlers ``eth0``, ``eth0-TxRx-0``, ``eth0:rx-0`` or ``i40e-eth0-0``."""
    name = re.sub(r"[*?[]", r"[\g<0>]", interface)
    return (name, f"{name}-*", f"{name}:*", f"*-{name}-*")


@fact
def _vectors(facts: Facts, card: Nic) -> list[str]:
    return facts.host.peek_dir(f"{card.folder}/device/msi_irqs") if card.bus == "pci" else []


def own_handlers(facts: Facts, card: Nic, irq: Irq) -> list[str]:
    """The card's handlers on an IRQ. Its MSI vectors are its own, whatever they are called."""
    handlers = irq.name.split(", ")
    if str(irq.number) in _vectors(facts, card):
        return handlers
    globs = (*handler_globs(card.name), *([f"{card.device}-*"] if card.bus == "virtio" else ()))
    return [handler for handler in handlers if handler_matches(handler, globs)]


def sharers(facts: Facts, card: Nic, irq: Irq) -> list[str]:
    own = own_handlers(facts, card, irq)
    return [handler for handler in irq.name.split(", ") if handler not in own]


def may_be_napi_thread(task: Task, interface: str) -> bool:
    """``napi/eth0-8193``. Before Linux 5.17 the name is cut to 15 characters."""
    prefix = f"napi/{interface}-"
    whole = task.name.startswith(prefix) and task.name[len(prefix) :].isdecimal()
    return task.kernel and (whole or task.name == prefix[:_KEPT_NAME_CHARS])


def cards_of_guests(facts: Facts) -> list[str]:
    """The PCI network cards that vfio-pci holds."""
    return [
        address
        for address in facts.host.peek_dir(PCI_DEVICES)
        if (facts.host.peek(f"{PCI_DEVICES}/{address}/class") or "").startswith(_NETWORK_CLASS)
        and iommu.is_vfio(iommu.driver(facts, address))
    ]


def igh_native_drivers(facts: Facts) -> list[str]:
    """These hide a card from the network stack, and poll it from the master's cycle."""
    return [name for name in facts.host.peek_dir("/sys/module") if _IGH_NATIVE.fullmatch(name)]
