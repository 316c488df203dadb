"""Which real-time core each vCPU gets: for a running VM, a libvirt domain and 'vm run' alike."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from rttune.audit.profile import Profile
from rttune.audit.rule import Case
from rttune.audit.workload import occupants
from rttune.facts.cpuset import CpuSet
from rttune.facts.libvirt.defined import defined_domains
from rttune.facts.qemu import Vm, running_vms, vm_label
from rttune.facts.topology import core_of, nodes_of, whole_cores
from rttune.host.base import NoEvidence
from rttune.text import plural

FIFO_PRIORITY = 1
Vcpu = TypeVar("Vcpu", bound=Hashable)


class OtherUsers(NamedTuple):
    """Who else has real-time cores, by core."""

    vms: dict[CpuSet, str]  # running
    domains: dict[CpuSet, str]  # defined in libvirt, and stopped
    tasks: dict[CpuSet, str]


@dataclass(frozen=True)
class Allocation(Generic[Vcpu]):
    kept: dict[Vcpu, int]  # the vCPUs that already have a core to themselves, and their CPUs
    given: dict[Vcpu, int]
    unplaced: list[Vcpu]
    # For a vCPU that is pinned to one real-time CPU: the vCPU or the guest that has its core.
    rivals: dict[Vcpu, Vcpu | str]

    @property
    def cpus(self) -> dict[Vcpu, int]:
        return self.kept | self.given


def is_realtime_vcpu(profile: Profile, index: int) -> bool:
    return profile.realtime_vcpus is None or index in profile.realtime_vcpus


def absent_realtime_vcpus(profile: Profile, indexes: Iterable[int]) -> CpuSet:
    return (profile.realtime_vcpus or CpuSet()) - set(indexes)


def remedy_for_shortage(missing_cores: int, served: Collection[int]) -> str:
    """``served`` holds the vCPUs that there are cores for."""
    reserve = f"reserve {plural(missing_cores, 'more core')} with --rt-cpus or under [cpus]"
    if not served:
        return reserve
    return f'{reserve}, or set realtime_vcpus = "{CpuSet(served)}" under [vm] in the profile'


def _cores(case: Case, masks: Iterable[CpuSet | None]) -> list[CpuSet]:
    """Of the masks that keep to the real-time cores."""
    realtime = whole_cores(case.facts, case.cpus.realtime)
    online = (mask & case.cpus.online for mask in masks if mask)
    return [core_of(case.facts, cpu) for mask in online if mask <= realtime for cpu in mask]


def other_users(
    case: Case, own_name: str | None, own_vms: Collection[Vm] = (), own_pids: Collection[int] = ()
) -> OtherUsers:
    """Whatever cannot be seen holds no core."""
    facts, users, running = case.facts, OtherUsers({}, {}, {}), {own_name}
    with suppress(NoEvidence):
        for vm in running_vms(facts):
            running.add(vm_label(facts, vm))
            if vm not in own_vms and vm.pid not in own_pids:
                cores = _cores(case, (task.allowed for task in vm.vcpus or vm.unnamed))
                users.vms.update(dict.fromkeys(cores, f"VM {vm_label(facts, vm)}"))
        of_vms = {*own_pids, *(vm.pid for vm in running_vms(facts))}
        for task in occupants(case, everywhere=False):
            if task.pid not in of_vms:
                cores = _cores(case, [task.allowed])
                users.tasks.update(dict.fromkeys(cores, task.process_label))
    with suppress(NoEvidence):
        for name, domain in defined_domains(facts).items():
            if name not in running:
                cores = _cores(case, (vcpu.cpus for vcpu in domain.enabled_vcpus))
                users.domains.update(dict.fromkeys(cores, f"domain {name[:40]}"))
    return users


def sole_realtime_cpu(case: Case, cpus: CpuSet | None) -> int | None:
    return min(cpus) if cpus and len(cpus) == 1 and cpus <= case.cpus.realtime else None


def allocate_vcpus(
    case: Case,
    pins: Mapping[Vcpu, CpuSet | None],
    taken: Mapping[CpuSet, str],
    last_resort: Collection[CpuSet] = (),
) -> Allocation[Vcpu]:
    """``pins`` holds the real-time vCPUs in their order. One that has a core to itself keeps it.

    A core that is ``taken`` is never given, and one of ``last_resort`` only after all others.
    """
    owners: dict[CpuSet, Vcpu | str] = dict(taken)
    kept, rivals = {}, {}
    for vcpu, cpus in pins.items():
        if (cpu := sole_realtime_cpu(case, cpus)) is not None:
            owner = owners.setdefault(core_of(case.facts, cpu), vcpu)
            if owner is vcpu:
                kept[vcpu] = cpu
            else:
                rivals[vcpu] = owner
    waiting = [vcpu for vcpu in pins if vcpu not in kept]
    free = _best_cores(case, owners.keys(), last_resort, CpuSet(kept.values()), len(waiting))
    # Guests keep house on their first vCPUs, so those are the ones to go without.
    short = len(waiting) - len(free)
    free_cpus = sorted(min(core & case.cpus.realtime) for core in free)
    return Allocation(
        kept, dict(zip(waiting[short:], free_cpus, strict=True)), waiting[:short], rivals
    )


def _best_cores(
    case: Case, taken: Collection[CpuSet], last_resort: Collection[CpuSet], kept: CpuSet, count: int
) -> list[CpuSet]:
    """From as few NUMA nodes as can be; then from the one that gets the huge pages."""
    facts, realtime = case.facts, sorted(case.cpus.realtime)
    size = Counter(tuple(nodes_of(facts, CpuSet({cpu}))) for cpu in realtime)
    cores = dict.fromkeys(core_of(facts, cpu) for cpu in realtime)
    node = {core: tuple(nodes_of(facts, core)) for core in cores if core not in taken}
    room = Counter(where for core, where in node.items() if core not in last_resort)
    in_use = set(nodes_of(facts, kept))

    def rank(core: CpuSet) -> tuple[object, ...]:
        where = node[core]
        far = in_use.isdisjoint(where)
        return core in last_resort, far, -min(room[where], count), -size[where], where

    return sorted(node, key=rank)[:count]
