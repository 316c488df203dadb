"""The real-time cores of a domain's vCPUs."""

from typing import NamedTuple

from rttune.audit.rule import Case
from rttune.audit.vcpu_allocation import (
    Allocation,
    allocate_vcpus,
    is_realtime_vcpu,
    other_users,
    sole_realtime_cpu,
)
from rttune.facts.base import if_known
from rttune.facts.cpuset import CpuSet
from rttune.facts.libvirt.domain import Domain, DomainThread
from rttune.facts.qemu import Vm, command, running_vms, vm_uuid
from rttune.facts.topology import core_of, nodes_of


class DomainCores(NamedTuple):
    allocation: Allocation[DomainThread]
    # For vCPUs that start offline and have a core to themselves, which no other vCPU needs.
    spare: dict[DomainThread, int]
    taken_by: list[str]  # the guests whose cores it cannot have
    shared_with: list[str]  # the stopped domains that are pinned to one of its cores


def runs_on(case: Case, thread: DomainThread) -> CpuSet:
    online = case.cpus.online
    return online if thread.cpus is None else online & thread.cpus


def is_realtime(case: Case, vcpu: DomainThread) -> bool:
    return is_realtime_vcpu(case.profile, vcpu.id or 0)


def _is_instance(case: Case, domain: Domain, vm: Vm) -> bool:
    uuid = domain.root.find("uuid")
    same_uuid = uuid is not None and vm_uuid(case.facts, vm.pid) == uuid.text.strip().lower()
    return same_uuid or command(case.facts, vm.pid).name == domain.name


def domain_cores(case: Case, domain: Domain) -> DomainCores:
    facts = case.facts
    running = if_known(running_vms, facts) or ()
    own = [vm for vm in running if if_known(_is_instance, case, domain, vm)]
    others = other_users(case, domain.name, own)
    # The guest that the profile names does not give way to a stopped one, such as its clone.
    taken = others.vms if domain.name == case.profile.vm_name else others.domains | others.vms
    realtime = [vcpu for vcpu in domain.vcpus if is_realtime(case, vcpu)]
    pins = {vcpu: vcpu.cpus for vcpu in realtime if vcpu.enabled}
    allocation = allocate_vcpus(case, pins, taken, others.domains | others.tasks)
    cores = [core_of(facts, cpu) for cpu in allocation.cpus.values()]
    spare, held = {}, {*taken, *cores}
    for vcpu in realtime:
        cpu = None if vcpu.enabled else sole_realtime_cpu(case, vcpu.cpus)
        if cpu is not None and core_of(facts, cpu) not in held:
            held.add(core_of(facts, cpu))
            spare[vcpu] = cpu
    shared = [others.domains[core] for core in cores if core in others.domains]
    return DomainCores(allocation, spare, list(taken.values()), shared)


def home_nodes(case: Case, domain: Domain) -> CpuSet:
    """The NUMA nodes that the guest's real-time work runs on, once it is pinned."""
    cpus = CpuSet(domain_cores(case, domain).allocation.cpus.values())
    return CpuSet(nodes_of(case.facts, cpus or case.cpus.realtime))
