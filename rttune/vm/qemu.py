"""The command line of the throwaway guest."""

import os
from typing import Literal, NamedTuple

from rttune.audit.guests import THROWAWAY_GUEST_BYTES
from rttune.errors import RttuneError
from rttune.facts.cpuset import CpuSet
from rttune.host.children import find_program
from rttune.host.commands import ProgramMissing

TIMEKEEPING_VCPU = 0
FIRST_MEASURED_VCPU = 1
# Past 255 CPUs an x86 guest needs an IOMMU.
MAX_MEASURED_VCPUS = 254
Accel = Literal["kvm", "tcg"]

_RHEL_QEMU = "/usr/libexec/qemu-kvm"
_ISOLATION = "isolcpus=managed_irq,domain,{0} nohz_full={0} rcu_nocbs={0} irqaffinity=0 "
# Level 6 lets the kernel's banner through, which is the first sign of life.
_KERNEL_ARGUMENTS = "nowatchdog audit=0 cryptomgr.notests panic=-1 loglevel=6"


class _Board(NamedTuple):
    machine: str
    emulated_cpu: str
    nested_cpu: str
    kernel_arguments: str


_BOARDS = {
    # Some hypervisors pass XSAVE on to a nested guest in a state that crashes its programs.
    "x86_64": _Board(
        "q35,sata=off,smbus=off",
        "max,-la57",
        "host,-xsave",
        "console=ttyS0,115200 earlyprintk=ttyS0,115200 no_timer_check tsc=nowatchdog",
    ),
    "aarch64": _Board("virt,gic-version=max", "cortex-a57", "host", "console=ttyAMA0 earlycon"),
}


class Memory(NamedTuple):
    huge_page_bytes: int | None = None
    node: int | None = None
    locked: bool = False
    wanted_bytes: int = THROWAWAY_GUEST_BYTES

    @property
    def size_bytes(self) -> int:
        """A whole number of pages."""
        return self.wanted_bytes + -self.wanted_bytes % (self.huge_page_bytes or 1)


class Machine(NamedTuple):
    program: str
    architecture: str
    accel: Accel
    nested: bool = False
    memory: Memory = Memory()
    vcpus: int = 2
    isolates: bool = True  # whether its kernel keeps the measured vCPUs free


def measured_vcpus(vcpus: int) -> CpuSet:
    return CpuSet(range(FIRST_MEASURED_VCPU, vcpus))


def host_architecture() -> str:
    architecture = os.uname().machine
    if architecture not in _BOARDS:
        raise RttuneError(
            f"The throwaway guest runs on x86-64 and ARM64, and this machine is {architecture}.",
            "Measure a guest of your own with --ssh.",
        )
    return architecture


def find_qemu(architecture: str) -> str:
    try:
        return find_program(f"qemu-system-{architecture}")
    except ProgramMissing:
        if os.access(_RHEL_QEMU, os.X_OK):
            return _RHEL_QEMU
        raise


def _memory_backend(memory: Memory) -> str:
    backend = "memory-backend-ram"
    if memory.huge_page_bytes:
        backend = f"memory-backend-memfd,hugetlb=on,hugetlbsize={memory.huge_page_bytes >> 10}K"
    backend += f",id=ram,size={memory.size_bytes >> 20}M"
    if memory.huge_page_bytes:
        backend += ",prealloc=on"
    if memory.node is not None:
        backend += f",host-nodes={memory.node},policy=preferred"
    return backend


def qemu_command(machine: Machine, kernel: str, initramfs: str) -> tuple[str, ...]:
    """A serial port on standard input and output is the only way in or out."""
    board = _BOARDS[machine.architecture]
    if machine.accel == "kvm":
        accel, cpu = "kvm", board.nested_cpu if machine.nested else "host"
    else:
        # Locking would otherwise fill the default translation buffer of 1 GiB.
        accel, cpu = "tcg,thread=multi,tb-size=128", board.emulated_cpu
    isolation = _ISOLATION.format(measured_vcpus(machine.vcpus)) if machine.isolates else ""
    return (
        machine.program,
        *("-name", "rttune-measure,debug-threads=on"),
        *("-nodefaults", "-no-user-config", "-no-reboot"),
        *("-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny"),
        *("-machine", f"{board.machine},memory-backend=ram"),
        *("-accel", accel, "-cpu", cpu, "-smp", str(machine.vcpus)),
        *("-m", f"{machine.memory.size_bytes >> 20}M", "-object", _memory_backend(machine.memory)),
        *(("-overcommit", "mem-lock=on") if machine.memory.locked else ()),
        *("-display", "none", "-nic", "none"),
        *("-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console"),
        *("-kernel", kernel, "-initrd", initramfs),
        *("-append", f"{board.kernel_arguments} {isolation}{_KERNEL_ARGUMENTS}"),
    )
