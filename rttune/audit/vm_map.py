"""Where the vCPUs of each VM are pinned, and which of them are in the wrong place."""

import string
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple, TypeVar

from rttune.audit.guests import judged_vms
from rttune.audit.libvirt.cores import domain_cores, is_realtime
from rttune.audit.libvirt.threads import emulator_cpus, off_housekeeping
from rttune.audit.results import Audit, Result
from rttune.audit.rule import Case
from rttune.audit.rules.vm.threads import allocate_running, on_realtime
from rttune.audit.vcpu_allocation import (
    Allocation,
    absent_realtime_vcpus,
    is_realtime_vcpu,
)
from rttune.facts.base import if_known
from rttune.facts.cpuset import CpuSet
from rttune.facts.libvirt.defined import defined_domains
from rttune.facts.libvirt.domain import Domain, DomainThread
from rttune.facts.qemu import running_vms, vcpu_index, vm_label, vm_name
from rttune.facts.tasks import Task
from rttune.host.base import NoEvidence

Thread = TypeVar("Thread", bound=Task | DomainThread)
# "plain": of a VM that the profile does not take for the real-time one.
VcpuKind = Literal["real-time", "housekeeping", "plain"]
_TOUCHES = "may run on real-time CPUs"


class MappedVcpu(NamedTuple):
    number: int
    kind: VcpuKind
    cpus: CpuSet
    pinned: bool  # False: it has every housekeeping CPU to run on, if not more
    fault: str = ""  # it goes after "vCPU 1"


class MappedVm(NamedTuple):
    name: str
    # "unseen": it is defined, and the source shows no tasks.
    state: Literal["running", "stopped", "unseen"]
    own: bool  # the profile names it
    vcpus: tuple[MappedVcpu, ...]  # none where its threads have no names
    emulator: CpuSet
    faults: tuple[str, ...] = ()  # beyond those of single vCPUs
    letter: str = ""


class VmMap(NamedTuple):
    vms: tuple[MappedVm, ...] = ()  # the profile's first, then the running ones
    notes: tuple[str, ...] = ()

    def pinned_to(self, cpus: CpuSet) -> list[tuple[MappedVm, MappedVcpu]]:
        return [
            (vm, vcpu)
            for vm in self.vms
            for vcpu in vm.vcpus
            if vcpu.pinned and not vcpu.cpus.isdisjoint(cpus)
        ]


def _mapped(case: Case, number: int, cpus: CpuSet, realtime_vm: bool, fault: str) -> MappedVcpu:
    kind: VcpuKind = "real-time" if is_realtime_vcpu(case.profile, number) else "housekeeping"
    pinned = len(cpus) == 1 or not (case.cpus.refuge or case.cpus.online) <= cpus
    return MappedVcpu(number, kind if realtime_vm else "plain", cpus, pinned, fault)


def _realtime_faults(
    allocation: Allocation[Thread], name: Callable[[Thread], str]
) -> dict[Thread, str]:
    strays = (*allocation.given, *allocation.unplaced)
    faults = dict.fromkeys(strays, "has no real-time core to itself")
    for vcpu, rival in allocation.rivals.items():
        faults[vcpu] = f"shares a core with {rival if isinstance(rival, str) else name(rival)}"
    return faults


def _absent(case: Case, vcpus: Sequence[MappedVcpu]) -> list[str]:
    absent = absent_realtime_vcpus(case.profile, (vcpu.number for vcpu in vcpus))
    return [f"it has no vCPU {absent}, which vm.realtime_vcpus names"] if vcpus and absent else []


def _running(case: Case) -> Iterator[MappedVm]:
    facts, profile, online = case.facts, case.profile, case.cpus.online
    judged = if_known(judged_vms, case) or ()
    realtime = judged if profile.role == "kvm-host" else ()
    names = {
        vcpu: f"vCPU {vcpu_index(vcpu)} of {vm_label(facts, vm)}"
        for vm in realtime
        for vcpu in vm.vcpus
        if is_realtime_vcpu(profile, vcpu_index(vcpu))
    }
    faults = _realtime_faults(allocate_running(case, realtime), names.__getitem__)
    for vm in running_vms(facts):
        # The others are part of the workload, or no vm.* check speaks of them.
        checked = vm in judged and profile.role in ("kvm-host", "mixed")
        rest = [task for task in (*vm.vcpus, *vm.emulator) if checked and task not in names]
        faults |= dict.fromkeys(on_realtime(case, rest), _TOUCHES)
        vcpus = tuple(
            _mapped(case, vcpu_index(v), v.allowed & online, vm in realtime, faults.get(v, ""))
            for v in sorted(vm.vcpus, key=vcpu_index)
        )
        more = _absent(case, vcpus) if vm in realtime else []
        if any(task in faults for task in vm.emulator):
            more.append(f"the emulator threads {_TOUCHES}")
        # A kernel helper that only looks free to roam would hide where QEMU is.
        helpers = (task for task in vm.emulator if not task.kernel or task in faults)
        emulator = CpuSet(cpu for task in helpers for cpu in task.allowed) & online
        own = profile.vm_name is not None and vm_name(facts, vm) == profile.vm_name
        yield MappedVm(vm_label(facts, vm), "running", own, vcpus, emulator, tuple(more))


def _defined(case: Case, name: str, domain: Domain, tasks_seen: bool) -> MappedVm:
    own = name == case.profile.vm_name
    realtime = own and case.profile.role == "kvm-host"
    faults: dict[DomainThread, str] = {}
    if realtime:
        allocation = domain_cores(case, domain).allocation
        faults = _realtime_faults(allocation, lambda vcpu: f"vCPU {vcpu.id}")
        rest = [v for v in domain.enabled_vcpus if not is_realtime(case, v)]
        strays = off_housekeeping(case, [*rest, *domain.helpers])
        faults |= dict.fromkeys(strays, "is not kept to the housekeeping CPUs")
    vcpus = tuple(
        _mapped(case, v.id or 0, v.cpus or case.cpus.online, realtime, faults.get(v, ""))
        for v in domain.enabled_vcpus
    )
    more = _absent(case, vcpus) if realtime else []
    if any(thread in faults for thread in domain.helpers):
        more.append("the emulator threads are not kept to the housekeeping CPUs")
    emulator = emulator_cpus(case, domain)
    state: Literal["stopped", "unseen"] = "stopped" if tasks_seen else "unseen"
    return MappedVm(name[:40], state, own, vcpus, emulator, tuple(more))


def vm_map(case: Case) -> VmMap:
    """Judged as the vm.* checks judge, against the real-time CPUs in use."""
    if not case.cpus.online:
        return VmMap()
    vms, notes = [], []
    running: set[str | None] | None = None
    # The map's list of tasks says why, if they are not known.
    with suppress(NoEvidence):
        vms = list(_running(case))
        running = {vm_name(case.facts, vm) for vm in running_vms(case.facts)}
    try:
        for name, domain in defined_domains(case.facts).items():
            if name not in (running or ()):
                vms.append(_defined(case, name, domain, running is not None))
    except NoEvidence as error:
        if vms or case.profile.vm_name:
            notes.append(f"Stopped VMs are not shown: {error}.")
    if case.profile.vm_name and not any(vm.own for vm in vms):
        notes.insert(0, f"The profile's VM {case.profile.vm_name[:40]} was not found.")
    vms.sort(key=lambda vm: (not vm.own, vm.state != "running", vm.name))
    letters = string.ascii_uppercase.ljust(len(vms), "?")
    return VmMap(tuple(vm._replace(letter=letters[n]) for n, vm in enumerate(vms)), tuple(notes))


def vm_misses(audit: Audit) -> list[Result]:
    return [each for each in audit.results if each.missed and each.check.id.startswith("vm.")]
