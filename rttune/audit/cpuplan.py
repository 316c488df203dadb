"""Which CPUs do real-time work and which keep house."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from rttune.audit.profile import Profile
from rttune.errors import RttuneError, as_user_error, did_you_mean
from rttune.facts import isolation, load_balancing, partition, topology
from rttune.facts.base import Facts, if_known
from rttune.facts.cpuset import CpuSet, parse_typed_list
from rttune.facts.locality import device_node, network_interfaces
from rttune.host.base import NoEvidence
from rttune.text import plural


class CpuPlan(NamedTuple):
    online: CpuSet  # empty where the source does not tell
    # The real-time CPUs with those of them that are offline now. Boot arguments name these,
    # because every CPU is online again when the kernel reads them.
    reserved: CpuSet
    source: str
    # Online threads that share a core with a real-time CPU without being one.
    siblings: CpuSet = CpuSet()
    from_host: bool = False
    # The housekeeping CPU that goes into the partition, for the workload's other threads.
    helper: CpuSet = CpuSet()

    @property
    def realtime(self) -> CpuSet:
        return self.reserved & self.online

    @property
    def housekeeping(self) -> CpuSet:
        return self.online - self.reserved

    @property
    def refuge(self) -> CpuSet:
        """Where fixes send other work: housekeeping CPUs that share no core with real time."""
        return self.housekeeping - self.siblings - self.helper or self.housekeeping

    @property
    def partition(self) -> CpuSet:
        return self.reserved | self.helper

    @property
    def spare_siblings(self) -> CpuSet:
        """Nothing is sent there, so they may be isolated with their cores."""
        return self.siblings - self.refuge

    def refuge_for(self, allowed: CpuSet) -> CpuSet:
        """Keep what is left of somebody's own choice of CPUs."""
        return allowed & self.refuge or self.refuge


def plan_cpus(facts: Facts, profile: Profile, rt_cpus: str | None = None) -> CpuPlan:
    try:
        online = topology.online(facts)
    except NoEvidence as error:
        return CpuPlan(CpuSet(), CpuSet(), f"unknown: {error}")
    if rt_cpus is not None:
        return plan_for(facts, _given(facts, rt_cpus, "--rt-cpus"), "--rt-cpus", profile)
    if profile.realtime is not None:
        origin = f"cpus.realtime of profile {profile.name}"
        return plan_for(facts, _given(facts, profile.realtime, origin), "profile", profile)
    if profile.cores is None and profile.near is None:
        for source, read in _HOST_SOURCES:
            with suppress(NoEvidence):
                if (cpus := read(facts)) & online:
                    return plan_for(facts, cpus, source, profile)._replace(from_host=True)
    proposal = _propose(facts, profile)
    return plan_for(facts, proposal, "proposal" if proposal else "no core to spare", profile)


def plan_for(facts: Facts, reserved: CpuSet, source: str, profile: Profile) -> CpuPlan:
    online = topology.online(facts)
    siblings = topology.whole_cores(facts, reserved & online) - reserved
    plan = CpuPlan(online, reserved, source, siblings)
    if profile.isolation == "partition" and plan.realtime:
        return plan._replace(helper=_helper(facts, plan, profile))
    return plan


def _helper(facts: Facts, plan: CpuPlan, profile: Profile) -> CpuSet:
    """A process cannot have threads on both sides of a partition, so it needs one inside.

    The choice is the same before and after SMT siblings go offline.
    """
    spare = plan.refuge - plan.siblings - {min(plan.refuge, default=0)}
    first_threads = CpuSet(cpu for cpu in spare if cpu == min(topology.core_of(facts, cpu)))
    spare = first_threads if profile.smt == "off" else first_threads or spare
    with suppress(NoEvidence):
        nodes = (cpus for cpus in topology.numa_nodes(facts).values() if cpus & plan.realtime)
        spare = CpuSet(cpu for cpus in nodes for cpu in cpus & spare) or spare
    return CpuSet(sorted(spare)[-1:])


def _any_isolcpus(facts: Facts) -> CpuSet:
    return CpuSet(cpu for cpus in isolation.isolcpus(facts).values() for cpu in cpus)


def _isolated(facts: Facts) -> CpuSet:
    """Where no CPU at all is balanced, that does not tell which ones are meant for real time."""
    cpus = load_balancing.unbalanced(facts).cpus
    if topology.online(facts) - cpus:
        own = partition.own_partition(facts)
        return cpus - own.helper if own else cpus
    return isolation.domain_isolated(facts).cpus | isolation.partitions(facts).cpus


_HOST_SOURCES: tuple[tuple[str, Callable[[Facts], CpuSet]], ...] = (
    ("isolated on this host", _isolated),
    ("isolcpus on the kernel command line", _any_isolcpus),
    ("nohz_full on this host", lambda facts: isolation.nohz_full(facts).cpus),
)


def _given(facts: Facts, text: str, origin: str) -> CpuSet:
    online = topology.online(facts)
    remedy = f"The online CPUs are {online}."
    with as_user_error(ValueError, origin, remedy):
        cpus = parse_typed_list(text, max(topology.present(facts)))
    if not cpus:
        raise RttuneError(f"{origin} names no CPU.", remedy)
    if missing := cpus - topology.present(facts):
        raise RttuneError(f"{origin}: this host has no {missing.named()}.", remedy)
    offline = cpus - online - topology.offline_siblings(facts, cpus & online)
    if offline:
        verb = "are" if len(offline) > 1 else "is"
        raise RttuneError(f"{origin}: {offline.named()} {verb} offline.", remedy)
    if not online - cpus:
        raise RttuneError(
            f"{origin}: {cpus} leaves no housekeeping CPU.",
            f"Leave at least CPU {min(online)} for the rest of the system.",
        )
    return cpus


def _propose(facts: Facts, profile: Profile) -> CpuSet:
    """Whole cores of one type on one node: the fastest type first, then the highest numbers."""
    online = topology.online(facts)
    count = profile.cores or 1
    spare = [core for core in topology.cores(facts) if min(online) not in core]
    types = if_known(topology.core_types, facts) or {"one type": online}
    nodes = if_known(topology.numa_nodes, facts) or {0: online}
    where = "one NUMA node"
    if profile.near is not None and (near := _node_near(facts, profile.near)) in nodes:
        nodes, where = {near: nodes[near]}, f"the NUMA node of {profile.near}"
    groups = [
        [core for core in spare if core <= kind & nodes[node]]
        for kind in types.values()
        for node in sorted(nodes, reverse=True)
    ]
    for group in groups:
        if len(group) >= count:
            return CpuSet(cpu for core in group[-count:] for cpu in core)
    if count == 1 and not (spare and profile.near):
        return CpuSet()
    raise RttuneError(
        f"Profile {profile.name} asks for {plural(count, 'core')}, but this host can spare "
        f"{plural(max(map(len, groups)), 'core')} of one type on {where}.",
        "Lower cpus.cores, or name the CPUs with cpus.realtime.",
    )


def _node_near(facts: Facts, device: str) -> int:
    try:
        node = device_node(facts, device)
    except NoEvidence:
        return -1
    if node is None:
        raise RttuneError(
            f"cpus.near: this host has no network interface or PCI device '{device}'.",
            did_you_mean(device, network_interfaces(facts)),
        )
    return node
