"""The machine's packages, caches and cores, and what is wrong with a choice of them."""

from typing import Literal, NamedTuple

from rttune.audit.cpuplan import CpuPlan
from rttune.audit.grouping import grouped
from rttune.facts import topology
from rttune.facts.base import Facts, if_known
from rttune.facts.cpuset import CpuSet
from rttune.text import plural, some

_LONGEST_LIST = 20
# A sibling keeps house on a core that has a real-time thread.
CpuRole = Literal["real-time", "sibling", "housekeeping", "offline"]


class Core(NamedTuple):
    """None stands for what the source does not tell."""

    threads: CpuSet
    offline_threads: CpuSet
    package: int | None
    node: int | None
    type: str | None  # also None where all cores are alike
    l2: CpuSet | None
    l3: CpuSet | None

    @property
    def all_threads(self) -> CpuSet:
        return self.threads | self.offline_threads


class Cluster(NamedTuple):
    """The cores of one package that have node, type and L3 in common."""

    node: int | None
    type: str | None
    l3: CpuSet | None
    l2_groups: tuple[tuple[Core, ...], ...]


class Package(NamedTuple):
    id: int | None
    clusters: tuple[Cluster, ...]

    @property
    def cores(self) -> list[Core]:
        return [core for cluster in self.clusters for group in cluster.l2_groups for core in group]


class CpuMap(NamedTuple):
    packages: tuple[Package, ...]
    online: CpuSet
    offline: CpuSet
    reserved: CpuSet
    roles: dict[int, CpuRole]

    @property
    def cores(self) -> list[Core]:
        return [core for package in self.packages for core in package.cores]


class Problem(NamedTuple):
    text: str
    blocking: bool = False


def _read_core(facts: Facts, threads: CpuSet) -> Core:
    first = min(threads)
    address = if_known(topology.core_address, facts, first)
    types = if_known(topology.core_types, facts) or {}
    return Core(
        threads,
        if_known(topology.offline_siblings, facts, threads) or CpuSet(),
        # Firmware that names no package makes the kernel say -1.
        address[0] if address and address[0] >= 0 else None,
        next(iter(topology.nodes_of(facts, threads)), None),
        next((name for name in types if first in types[name]), None) if len(types) > 1 else None,
        if_known(topology.cache_sharers, facts, first, 2),
        if_known(topology.cache_sharers, facts, first, 3),
    )


def _clusters(cores: list[Core]) -> tuple[Cluster, ...]:
    return tuple(
        Cluster(*common, tuple(map(tuple, grouped(alike, lambda c: c.l2 or c.threads).values())))
        for common, alike in grouped(cores, lambda c: (c.node, c.type, c.l3)).items()
    )


def cpu_map(facts: Facts, plan: CpuPlan) -> CpuMap:
    """It has no packages where the source does not tell which CPUs are online."""
    if not plan.online:
        return CpuMap((), CpuSet(), CpuSet(), CpuSet(), {})
    cores = [_read_core(facts, threads) for threads in topology.cores(facts)]
    packages = tuple(
        Package(number, _clusters(members))
        for number, members in grouped(cores, lambda core: core.package).items()
    )
    offline = (if_known(topology.present, facts) or plan.online) - plan.online
    roles: dict[int, CpuRole] = dict.fromkeys(sorted(plan.online | offline), "offline")
    roles.update(dict.fromkeys(plan.housekeeping, "housekeeping"))
    roles.update(dict.fromkeys(plan.siblings, "sibling"))
    roles.update(dict.fromkeys(plan.realtime, "real-time"))
    return CpuMap(packages, plan.online, offline, plan.reserved, roles)


def _briefly(cpus: CpuSet) -> str:
    """Where packages take CPU numbers in turns, the list is longer than a line."""
    return cpus.named() if len(str(cpus)) <= _LONGEST_LIST else plural(len(cpus), "CPU")


def describe_package(package: Package) -> str:
    threads = CpuSet(cpu for core in package.cores for cpu in core.threads)
    name = "Package unknown" if package.id is None else f"Package {package.id}"
    return f"{name}: {plural(len(package.cores), 'core')}, {_briefly(threads)}"


def describe_cluster(cluster: Cluster) -> str:
    node = None if cluster.node is None else f"node {cluster.node}"
    cache = f"L3 of {_briefly(cluster.l3)}" if cluster.l3 else None
    return " · ".join(filter(None, (cluster.type, node, cache)))


def describe_core(core: Core) -> str:
    places = {"package": core.package, "node": core.node}
    parts = [core.type, *(f"{name} {n}" for name, n in places.items() if n is not None)]
    for name, cache in (("L2", core.l2), ("L3", core.l3)):
        if cache:
            others = cache - core.threads
            parts.append(f"{name} shared with {_briefly(others)}" if others else f"own {name}")
    if not core.l2 and not core.l3:
        parts.append("no L2 or L3 described")
    if core.offline_threads:
        parts.append(f"sibling {core.offline_threads} offline")
    return " · ".join(filter(None, parts))


def usable(machine: CpuMap, chosen: CpuSet) -> CpuSet:
    """Without the offline CPUs, except for those of the chosen cores."""
    cores = [core for core in machine.cores if core.threads & chosen]
    return chosen & {cpu for core in cores for cpu in core.all_threads}


def toggled(chosen: CpuSet, core: Core) -> CpuSet:
    return chosen - core.all_threads if core.threads <= chosen else chosen | core.all_threads


def problems(machine: CpuMap, chosen: CpuSet) -> list[Problem]:
    """What speaks against these real-time CPUs, worst first."""
    cores = [core for core in machine.cores if core.threads & chosen]
    if not cores:
        return [Problem("no real-time core is chosen", blocking=True)]
    if machine.online <= chosen:
        return [Problem("no housekeeping CPU is left", blocking=True)]
    found = []
    if any(min(machine.online) in core.threads for core in cores):
        found.append(f"takes the boot core (CPU {min(machine.online)})")
    if len(types := dict.fromkeys(core.type for core in cores if core.type)) > 1:
        found.append(f"mixes core types ({some(types, 3)})")
    threads = CpuSet(cpu for core in cores for cpu in core.threads)
    if siblings := threads - chosen:
        found.append(f"shares a core with housekeeping {siblings.named()}")
    if neighbours := CpuSet(cpu for core in cores for cpu in core.l2 or ()) - threads:
        found.append(f"shares L2 with housekeeping {neighbours.named()}")
    if len(nodes := CpuSet(core.node for core in cores if core.node is not None)) > 1:
        found.append(f"spans NUMA nodes {nodes}")
    return [Problem(text) for text in found]
