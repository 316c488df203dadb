"""The CPU map, and the threads that may run on the real-time CPUs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rttune.audit.cpu_map import (
    Cluster,
    CpuMap,
    Package,
    cpu_map,
    describe_cluster,
    describe_package,
    problems,
)
from rttune.audit.cpu_tasks import Tenant, read_tenants, tally, tenants_of
from rttune.audit.rule import Case
from rttune.audit.views.terminal import describe_plan
from rttune.facts.base import if_known

_LISTED_THREADS = 25


class CpuSection(NamedTuple):
    machine: CpuMap
    plan: str
    titles: Mapping[Package | Cluster, str]
    roles: Sequence[tuple[str, int]]
    shares_l2: bool
    problems: Sequence[str]
    threads: Sequence[Tenant]
    thread_count: int
    thread_tally: str


def cpu_section(case: Case) -> CpuSection | None:
    machine = cpu_map(case.facts, case.cpus)
    if not machine.packages:
        return None
    titles: dict[Package | Cluster, str] = {}
    for package in machine.packages:
        titles[package] = describe_package(package)
        titles |= {cluster: describe_cluster(cluster) for cluster in package.clusters}
    tenants = tenants_of(if_known(read_tenants, case) or [], case.cpus.realtime)
    return CpuSection(
        machine,
        describe_plan(case.cpus),
        titles,
        list(Counter(machine.roles.values()).items()),
        any(core.l2 and core.l2 - core.threads for core in machine.cores),
        [problem.text for problem in problems(machine, case.cpus.realtime)],
        tenants[:_LISTED_THREADS],
        len(tenants),
        tally(tenants),
    )
