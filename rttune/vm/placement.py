"""Putting each measured vCPU on its host CPU, and reading back where it is."""

import os
import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from rttune.audit.vcpu_allocation import FIFO_PRIORITY
from rttune.facts.base import Facts
from rttune.facts.cpuset import CpuSet
from rttune.facts.cpusets import shares
from rttune.facts.partition import own_partition
from rttune.host.live import LiveHost
from rttune.vm.qemu import FIRST_MEASURED_VCPU, TIMEKEEPING_VCPU, Accel

_HIGHEST_WEIGHT = -20


class GuestPlacement(NamedTuple):
    host_cpus: Mapping[int, int] = {}  # of each measured vCPU that is pinned to one
    fifo: bool = False  # whether all of those run under FIFO
    caveats: tuple[str, ...] = ()


def vcpu_threads(pid: int) -> dict[int, int]:
    threads = {}
    for name in Path(f"/proc/{pid}/task").glob("*/comm"):
        with suppress(OSError):
            if match := re.match(rb"CPU (\d+)/", name.read_bytes()):
                threads[int(match[1])] = int(name.parent.name)
    return threads


def _pin(thread: int, cpu: int) -> bool:
    with suppress(OSError):
        os.sched_setaffinity(thread, {cpu})
        return os.sched_getaffinity(thread) == {cpu}
    return False


def _raise_to_fifo(thread: int) -> bool:
    with suppress(OSError):
        os.sched_setscheduler(thread, os.SCHED_FIFO, os.sched_param(FIFO_PRIORITY))
        return os.sched_getscheduler(thread) == os.SCHED_FIFO
    return False


def _is_threaded(cgroup: Path) -> bool:
    with suppress(OSError):
        return (cgroup / "cgroup.type").read_text().strip() == "threaded"
    return False


def _remove(cgroup: Path) -> None:
    with suppress(OSError):
        cgroup.rmdir()


def _room_in(cgroup: Path, afterwards: ExitStack) -> Path:
    """A cgroup that hands controllers to its children, as a slice does, takes no process itself."""
    with suppress(OSError):
        if (cgroup / "cgroup.subtree_control").read_text().strip():
            leaf = cgroup / "rttune-guest"
            leaf.mkdir(exist_ok=True)
            afterwards.callback(_remove, leaf)
            return leaf
    return cgroup


def _join_partitions(
    host: LiveHost, pid: int, threads: Mapping[int, int], afterwards: ExitStack
) -> CpuSet:
    """Move the thread for each CPU into the partition that owns it.

    Only a threaded cgroup takes single threads. Any other takes the whole process, and the CPUs
    returned are then the only ones left to it.
    """
    owners = shares(Facts(host), CpuSet(threads))
    largest = max(owners, key=lambda share: len(share.cpus))
    if largest.cgroup is None:
        return CpuSet()
    partition = Path(f"{host.root}{largest.cgroup}")
    domain = next(folder for folder in (partition, *partition.parents) if not _is_threaded(folder))
    with suppress(OSError):
        if domain == partition:
            (_room_in(partition, afterwards) / "cgroup.procs").write_text(str(pid))
            return largest.cpus
        (domain / "cgroup.procs").write_text(str(pid))
        for cpu in largest.cpus:
            (partition / "cgroup.threads").write_text(str(threads[cpu]))
    return CpuSet()


def _confine(pid: int, cpus: CpuSet) -> None:
    for task in Path(f"/proc/{pid}/task").glob("*"):
        with suppress(OSError):
            os.sched_setaffinity(int(task.name), cpus)


def _shield_timekeeper(thread: int, housekeeping: CpuSet) -> bool:
    """The measured vCPUs wait for locks that vCPU 0 holds, so no load may keep it off its CPU.

    It sleeps when idle. Even so, it gets FIFO only where the host keeps another CPU.
    """
    if len(housekeeping) > 1 and _pin(thread, max(housekeeping)):
        if _raise_to_fifo(thread):
            return True
        with suppress(OSError):
            os.sched_setaffinity(thread, housekeeping)
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, thread, _HIGHEST_WEIGHT)
        return os.getpriority(os.PRIO_PROCESS, thread) == _HIGHEST_WEIGHT
    return False


def place_vcpus(
    host: LiveHost,
    pid: int,
    accel: Accel,
    cpus: CpuSet,
    housekeeping: CpuSet,
    afterwards: ExitStack,
) -> GuestPlacement:
    """FIFO goes only to a KVM thread that has a CPU to itself: any other could starve the host.

    ``afterwards`` is to be closed once QEMU has ended.
    """
    unpinned = "The vCPU was neither pinned nor under FIFO"
    if not cpus:
        return GuestPlacement(caveats=(f"{unpinned}: there is no real-time CPU.",))
    named = vcpu_threads(pid)
    vcpu_of = {cpu: vcpu for vcpu, cpu in enumerate(sorted(cpus), FIRST_MEASURED_VCPU)}
    threads = {cpu: named[vcpu] for cpu, vcpu in vcpu_of.items() if vcpu in named}
    if not threads:
        return GuestPlacement(caveats=(f"{unpinned}: QEMU did not name its threads.",))
    caveats = []
    if partition := _join_partitions(host, pid, threads, afterwards):
        own = own_partition(Facts(host))
        if own and own.helper and partition <= own.cpus - own.helper:
            housekeeping = own.helper
        else:
            housekeeping = CpuSet({min(partition)})
            caveats.append(
                f"QEMU's other threads shared {housekeeping.named()} with a measured vCPU: "
                "a process in a partition cannot keep threads outside it."
            )
    # A change of cgroup may have widened every thread's CPUs.
    if housekeeping:
        _confine(pid, housekeeping)
    pinned = CpuSet(cpu for cpu, thread in threads.items() if _pin(thread, cpu))
    if lost := cpus - pinned:
        caveats.append(
            f"No vCPU was pinned or under FIFO on {lost.named()}, which rttune may not use."
        )
    host_cpus = {vcpu_of[cpu]: cpu for cpu in sorted(pinned)}
    if accel == "tcg" or not pinned:
        return GuestPlacement(host_cpus, False, tuple(caveats))
    shared = pinned & housekeeping if housekeeping else pinned
    refused = CpuSet(cpu for cpu in pinned - shared if not _raise_to_fifo(threads[cpu]))
    if shared:
        caveats.append(f"No vCPU ran under FIFO on {shared.named()}: housekeeping runs there too.")
    if refused:
        needs = "its cgroup or container forbids it" if os.geteuid() == 0 else "that needs root"
        caveats.append(f"No vCPU ran under FIFO on {refused.named()}: {needs}.")
    elif not shared:
        timekeeper = named.get(TIMEKEEPING_VCPU)
        if timekeeper is None or not _shield_timekeeper(timekeeper, housekeeping):
            caveats.append("The guest's timekeeping vCPU had no priority over the host's load.")
    return GuestPlacement(host_cpus, not (shared or refused), tuple(caveats))
