"""What kind of machine this is: metal, a virtual machine or a container."""

import re
from contextlib import suppress
from typing import Literal

from rttune.facts.base import Facts, fact, if_known
from rttune.facts.cpuinfo import CPUINFO, processor
from rttune.host import observations
from rttune.host.base import NoEvidence

Execution = Literal["hardware", "emulated", "unknown"]

DMI = "/sys/class/dmi/id"
CLOCKSOURCES = "/sys/devices/system/clocksource/clocksource0/available_clocksource"
PTP = "/sys/class/ptp"
_CONTAINER_MARKS = ("/.dockerenv", "/run/.containerenv", "/run/systemd/container")
_VIRTUAL_BOARD = re.compile(r"QEMU|KVM|VMware|VirtualBox|Virtual Machine|Xen|dummy-virt")
_HYPERVISOR_BOARD = re.compile(r"KVM Virtual Machine|VMware|VirtualBox|Microsoft|Xen")
_HYPERVISOR_CLOCK = re.compile(r"kvm-clock|KVM virtual PTP|hyperv|\bxen\b")
# x86 features that TCG lacks, whichever CPU model it is asked for.
_NEVER_EMULATED = frozenset({"tsc_deadline_timer", "pcid", "vmx", "avx512f"})
_TCG_BOGOMIPS = "125.00"  # 62.5 MHz
_STANDARD_BOGOMIPS = "2000.00"  # 1 GHz: processors from Armv8.6 on, and TCG's models of them


def _optional(facts: Facts, path: str) -> str | None:
    return if_known(facts.host.peek, path) or None


def _board(facts: Facts) -> str:
    paths = (f"{DMI}/sys_vendor", f"{DMI}/product_name", "/proc/device-tree/compatible")
    return " ".join(_optional(facts, path) or "" for path in paths)


@fact
def is_virtual(facts: Facts) -> bool:
    if _emulator_shows(_optional(facts, CPUINFO) or ""):
        return True
    if processor(facts).architecture == "x86_64":
        # QEMU can be told to hide the flag.
        return "hypervisor" in processor(facts).flags or "QEMU" in _board(facts)
    # ARM64 has no such flag; the firmware tables give a guest away.
    return bool(_VIRTUAL_BOARD.search(_board(facts)))


@fact
def in_container(facts: Facts) -> bool:
    # In the machine's own PID namespace, process 2 is always kthreadd. That settles it even
    # for a root file system that was built as a container image and kept its marks.
    if second := re.match(r"Name:\t(.*)", _optional(facts, "/proc/2/status") or ""):
        return second[1] != "kthreadd"
    with suppress(NoEvidence):
        if any(facts.host.exists(mark) for mark in _CONTAINER_MARKS):
            return True
        return user_id(facts) == 0 and facts.host.exists("/proc/1/status")
    return False


@fact
def user_id(facts: Facts) -> int:
    """Who took this look at the machine."""
    text = (facts.host.observe(observations.USER_ID) or "").strip()
    if not re.fullmatch(r"[0-9]{1,10}", text):
        raise NoEvidence(observations.USER_ID, "was not recorded")
    return int(text)


def hostname(facts: Facts) -> str | None:
    return _optional(facts, "/proc/sys/kernel/hostname")


def boot_id(facts: Facts) -> str | None:
    return _optional(facts, "/proc/sys/kernel/random/boot_id")


def bios_version(facts: Facts) -> str | None:
    return _optional(facts, f"{DMI}/bios_version")


def distribution(facts: Facts) -> str | None:
    match = re.search(r"^PRETTY_NAME=(.*)", _optional(facts, "/etc/os-release") or "", re.M)
    return match[1].strip().strip("\"'") if match else None


def _emulator_shows(cpuinfo: str) -> bool:
    """TCG names its x86 CPU, and gives its ARM one the implementer reserved for software."""
    return bool(re.search(r"QEMU TCG CPU|^CPU implementer\s*: 0x00$", cpuinfo, re.MULTILINE))


def guest_execution(cpuinfo: str, board: str, clocks: str) -> Execution:
    """How a virtual machine runs. ``clocks`` names its clock sources and its PTP clocks."""
    if _emulator_shows(cpuinfo):
        return "emulated"
    if _HYPERVISOR_CLOCK.search(clocks) or _HYPERVISOR_BOARD.search(board):
        return "hardware"
    if flags := re.search(r"^flags\s*:(.*)", cpuinfo, re.MULTILINE):
        # "QEMU Virtual CPU" is a model that both KVM and TCG offer.
        return "hardware" if _NEVER_EMULATED.intersection(flags[1].split()) else "unknown"
    # On ARM64 this is twice the timer's frequency in MHz, and a hypervisor passes on the host's.
    timer = re.search(r"^BogoMIPS\s*: ([0-9.]+)", cpuinfo, re.MULTILINE)
    if timer and timer[1] not in (_TCG_BOGOMIPS, _STANDARD_BOGOMIPS):
        return "hardware"
    # Under KVM, QEMU's ARM board is "KVM Virtual Machine".
    emulated = "QEMU Virtual Machine" in board or (timer and timer[1] == _TCG_BOGOMIPS)
    return "emulated" if emulated else "unknown"


def execution(facts: Facts) -> Execution:
    """Whether a real processor runs this machine's instructions, as on metal or under KVM."""
    if not is_virtual(facts):
        return "hardware"
    ptp_clocks = if_known(facts.host.peek_dir, PTP) or ()
    paths = [CLOCKSOURCES, *(f"{PTP}/{clock}/clock_name" for clock in ptp_clocks)]
    clocks = " ".join(_optional(facts, path) or "" for path in paths)
    return guest_execution(_optional(facts, CPUINFO) or "", _board(facts), clocks)
