"""Which driver has a PCI device, and the module that takes devices for guests."""

import errno
import re
from contextlib import suppress

from rttune.audit.vfio_safety import needed_by_host
from rttune.facts import device_use, iommu
from rttune.facts.base import Facts
from rttune.facts.iommu import PCI_DRIVERS, VFIO_DRIVER
from rttune.facts.locality import PCI_ADDRESS, PCI_DEVICES
from rttune.host.base import Host, NoEvidence
from rttune.host.writable import WritableHost
from rttune.lazy_dataclass import lazy_dataclass
from rttune.tuning.settings import Gone, Setting, StillNeeded, run_checked

LOADED = "loaded"
_TIMEOUT_S = 60
_NO_DRIVER, _NO_OVERRIDE = "", "(null)"
BOUND_TO_VFIO = f"{VFIO_DRIVER}/{VFIO_DRIVER}"
# What modprobe may load along with vfio-pci, each before those that it needs. "modprobe -r"
# leaves some of them behind, and takes others away that were there before.
_COMPANIONS = ("vfio_pci_core", "vfio_virqfd", "vfio_iommu_type1", "vfio", "iommufd", "irqbypass")


def _loaded_companions(host: Host) -> list[str]:
    return [name for name in _COMPANIONS if host.exists(f"/sys/module/{name}/initstate")]


@lazy_dataclass(frozen=True)
class VfioModule(Setting, type_name="vfio-module"):
    """Its value is ``loaded``, or ``absent`` and the companions that are loaded all the same."""

    label = f"module {VFIO_DRIVER}"

    def read(self, host: Host) -> str:
        if host.exists(f"{PCI_DRIVERS}/{VFIO_DRIVER}"):
            return LOADED
        return " ".join(["absent", *_loaded_companions(host)])

    def same(self, host: Host, one: str, other: str) -> bool:
        return (one == LOADED) == (other == LOADED)

    def shown(self, value: str) -> str:
        return value if value == LOADED else "not loaded"

    def write(self, host: WritableHost, value: str) -> None:
        if value == LOADED:
            run_checked(host, "modprobe", VFIO_DRIVER, timeout_s=_TIMEOUT_S)
            return
        if others := iommu.vfio_functions(Facts(host)):
            raise StillNeeded(f"it stays for {', '.join(others)}")
        if self.read(host) == LOADED:
            run_checked(host, "rmmod", "vfio_pci", timeout_s=_TIMEOUT_S)
        for name in _loaded_companions(host):
            if name not in value.split():
                # The kernel refuses for one that has found another user.
                with suppress(OSError):
                    run_checked(host, "rmmod", name, timeout_s=_TIMEOUT_S)


@lazy_dataclass(frozen=True)
class PciDriver(Setting, type_name="pci-driver"):
    """Its value is ``DRIVER/OVERRIDE``. A write goes there from any state on the way."""

    address: str

    def __post_init__(self) -> None:
        if not re.fullmatch(PCI_ADDRESS, self.address):
            raise ValueError(f"{self.address} is not a PCI address")

    @property
    def label(self) -> str:
        return f"PCI device {self.address}"

    @property
    def _folder(self) -> str:
        return f"{PCI_DEVICES}/{self.address}"

    def _driver(self, host: Host) -> str:
        return iommu.driver(Facts(host), self.address) or _NO_DRIVER

    def read(self, host: Host) -> str:
        if not host.exists(self._folder):
            raise Gone
        override = host.require(f"{self._folder}/driver_override") or _NO_OVERRIDE
        return f"{self._driver(host)}/{override}"

    def shown(self, value: str) -> str:
        driver, _, override = value.partition("/")
        note = (
            "" if override == _NO_OVERRIDE or value == BOUND_TO_VFIO else f" (override {override})"
        )
        return (driver or "no driver") + note

    def write(self, host: WritableHost, value: str) -> None:
        driver, _, override = value.partition("/")
        if self._driver(host) != driver:
            self._refuse_if_in_use(host, driver)
            if driver and not host.exists(f"{PCI_DRIVERS}/{driver}"):
                if driver == VFIO_DRIVER:
                    raise OSError(errno.ENOENT, f"the module {driver} is not loaded")
                run_checked(host, "modprobe", "--", driver, timeout_s=_TIMEOUT_S)
            # While the override names one driver, no other can take the device in between.
            self._override(host, driver or override)
            if self._driver(host):
                host.write_attribute(f"{self._folder}/driver/unbind", self.address)
            if driver:
                host.write_attribute(f"{PCI_DRIVERS}/{driver}/bind", self.address)
        self._override(host, override)

    def reconcile(self, host: WritableHost, before: str) -> bool:
        """Finish an undo that was cut short."""
        old_driver, _, old_override = before.partition("/")
        driver, _, override = self.read(host).partition("/")
        drivers = (_NO_DRIVER, VFIO_DRIVER, old_driver)
        if on_the_way := driver in drivers and override in (*drivers, old_override):
            self.write(host, before)
        return on_the_way

    def _override(self, host: WritableHost, name: str) -> None:
        host.write_attribute(
            f"{self._folder}/driver_override", "" if name == _NO_OVERRIDE else name
        )

    def _refuse_if_in_use(self, host: WritableHost, new_driver: str) -> None:
        facts = Facts(host)
        if iommu.is_vfio(self._driver(host)):
            # The kernel would make the unbind wait, beyond any signal, for the guest to let go.
            if self._held_by_guest(host):
                raise OSError(errno.EBUSY, "a running guest uses it; stop that guest first")
        elif new_driver == VFIO_DRIVER or self._driver(host):
            try:
                reason = self._why_the_host_needs_it(host, facts)
            except NoEvidence as error:
                reason = f"{error}, so the host may need it"
            if reason:
                raise OSError(errno.EBUSY, f"refused: {reason}")

    def _held_by_guest(self, host: WritableHost) -> bool:
        group = f"/dev/vfio/{iommu.iommu_group(Facts(host), self.address)}"
        if host.exists(group):
            return host.is_claimed(group)
        return host.value(f"{self._folder}/enable") != "0"

    def _why_the_host_needs_it(self, host: WritableHost, facts: Facts) -> str | None:
        if needed := needed_by_host(facts, self.address):
            return needed.found
        # No list of mounts shows the members of a ZFS pool, a Btrfs volume or an idle RAID.
        for member in (self.address, *iommu.group_mates(facts, self.address)):
            for disk in device_use.disks_on(facts, member):
                if host.is_claimed(f"/dev/{disk}"):
                    return f"the host is using /dev/{disk}"
        return None
