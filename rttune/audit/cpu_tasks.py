"""The threads that can run on some CPUs, the ones that matter first."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from rttune.audit.guests import judged_vm_threads
from rttune.audit.rule import Case
from rttune.audit.workload import is_named_workload, placed_on_purpose, serves_workload
from rttune.facts.base import if_known
from rttune.facts.cpuset import CpuSet
from rttune.facts.tasks import Task, tasks

# "left in place": apply never moves it. "unmovable": the kernel refuses to.
KINDS = ("workload", "VM", "left in place", "movable", "unmovable", "per-CPU kernel")


class Tenant(NamedTuple):
    task: Task
    kind: str

    @property
    def name(self) -> str:
        task = self.task
        return task.name if task.name == task.process_name else f"{task.name} ({task.process_name})"

    @property
    def schedule(self) -> str:
        policy = self.task.policy or "unknown"
        return f"{policy} {self.task.priority}" if self.task.priority else policy


def _kind(case: Case, task: Task, vm_threads: frozenset[int]) -> str:
    if if_known(is_named_workload, case, task):
        return "workload"
    if task.tid in vm_threads:
        return "workload" if case.profile.vm_name and case.profile.role == "kvm-host" else "VM"
    if task.bound:
        return "per-CPU kernel" if task.kernel and len(task.allowed) == 1 else "unmovable"
    stays = placed_on_purpose(case, task) or serves_workload(case, task)
    return "left in place" if stays else "movable"


def _rank(tenant: Tenant) -> tuple[int, ...]:
    task = tenant.task
    urgency = (task.policy != "deadline", -(task.priority or 0))
    return KINDS.index(tenant.kind), *urgency, len(task.allowed), task.kernel, task.tid


def read_tenants(case: Case) -> list[Tenant]:
    """Every thread, ranked. Raises NoEvidence where the source shows none."""
    threads = tasks(case.facts)
    vm_threads = if_known(judged_vm_threads, case) or frozenset()
    return sorted((Tenant(task, _kind(case, task, vm_threads)) for task in threads), key=_rank)


def tenants_of(tenants: Sequence[Tenant], cpus: CpuSet) -> list[Tenant]:
    return [tenant for tenant in tenants if not cpus.isdisjoint(tenant.task.allowed)]


def tally(tenants: Sequence[Tenant]) -> str:
    counts = Counter(tenant.kind for tenant in tenants)
    return ", ".join(f"{counts[kind]:,} {kind}" for kind in KINDS if counts[kind])
