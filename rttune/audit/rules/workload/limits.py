"""What keeps a workload from a real-time policy, from locking its memory, or from its CPU time."""

from collections.abc import Iterator
from typing import NamedTuple

from rttune.audit.rule import Case
from rttune.audit.rules.scheduler.bandwidth import RT_RUNTIME
from rttune.audit.rules.workload.judging import Workload, workload_rule
from rttune.audit.rules.workload.placement import Remedy, how_to_start
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Verdict
from rttune.audit.workload import is_pinned_inside
from rttune.facts import attributes, cgroup_cpu, kernel
from rttune.facts.base import Facts
from rttune.facts.cmdline import cmdline
from rttune.facts.cpuset import CpuSet
from rttune.facts.limits import (
    CAP_IPC_LOCK,
    CAP_SYS_NICE,
    has_capability,
    in_user_namespace,
    process_limits,
)
from rttune.facts.paging import locks_memory, mapped_bytes
from rttune.facts.tasks import Task
from rttune.facts.unit_files import service_of, unit_files
from rttune.host.base import NoEvidence
from rttune.text import some
from rttune.units import format_size

_LOGIN_LIMITS = "give its user rtprio 99 and memlock unlimited in /etc/security/limits.d"
_END_THROTTLING = "let 'rttune apply' end RT throttling (sched.rt-throttling)"


class _Obstacle(NamedTuple):
    found: str
    remedy: Remedy


def _lacks(facts: Facts, pid: int, number: int, name: str) -> str | None:
    if not has_capability(facts, pid, number):
        return f"no {name}"
    return f"{name} only in a user namespace" if in_user_namespace(facts, pid) else None


def _groups_have_budgets(facts: Facts) -> bool:
    """With throttling off, the kernel neither admits by a cgroup's budget nor enforces it."""
    return attributes.integer(facts, RT_RUNTIME) != -1


def _without_budget(facts: Facts, pid: int) -> bool:
    if not _groups_have_budgets(facts):
        return False
    if budget := cgroup_cpu.realtime_budget(facts, pid):
        return budget.runtime_us == 0
    if not cgroup_cpu.under_v2_controller(facts, pid):
        return False
    grouped = kernel.built_with(facts, "RT_GROUP_SCHED")
    if grouped is None:
        raise NoEvidence("the kernel's configuration", "is not at hand to show RT_GROUP_SCHED")
    # Both of these came with Linux 6.16.
    switched = cmdline(facts).values("rt_group_sched")
    if switched:
        return grouped and switched[-1] != "0"
    return grouped and not kernel.built_with(facts, "RT_GROUP_SCHED_DEFAULT_DISABLED")


def _against_fifo(case: Case, task: Task, keep_cpus: bool) -> Iterator[_Obstacle]:
    facts, pid = case.facts, task.pid
    if process_limits(facts, pid).realtime_priority == 0 and (
        lack := _lacks(facts, pid, CAP_SYS_NICE, "CAP_SYS_NICE")
    ):
        remedy = how_to_start(case, task, "LimitRTPRIO", _LOGIN_LIMITS, keep_cpus)
        yield _Obstacle(f"rtprio 0 and {lack}", remedy)
    if _without_budget(facts, pid):
        yield _Obstacle("no real-time budget in its cgroup", Remedy(_END_THROTTLING))
    name = service_of(facts, pid)
    if name and (unit := unit_files(facts, name)) and unit.is_on("RestrictRealtime"):
        origin = unit.origin("RestrictRealtime")
        yield _Obstacle(origin, Remedy(f"take out {origin}, then restart {name}"))


def _against_locking(case: Case, task: Task, keep_cpus: bool) -> Iterator[_Obstacle]:
    facts, pid = case.facts, task.pid
    limit = process_limits(facts, pid).locked_bytes
    if limit is None or not (lack := _lacks(facts, pid, CAP_IPC_LOCK, "CAP_IPC_LOCK")):
        return
    # mlockall() holds the whole address space against the limit, touched or not.
    needed = mapped_bytes(facts, pid, "VmLck" if locks_memory(facts, pid) else "VmSize")
    if needed > limit:
        found = f"memlock {format_size(limit) if limit else 0} for {format_size(needed)} and {lack}"
        yield _Obstacle(found, how_to_start(case, task, "LimitMEMLOCK", _LOGIN_LIMITS, keep_cpus))


def _obstacles(case: Case, workload: Workload, task: Task) -> Iterator[_Obstacle]:
    placed = [is_pinned_inside(case, thread) for thread in workload.threads]
    pins_itself = any(placed) and not all(placed)
    yield from _against_locking(case, task, pins_itself)
    # A policy that it has needs no permission: systemd or chrt may have set it as root.
    if not task.realtime:
        yield from _against_fifo(case, task, pins_itself)


@workload_rule("workload.limits")
def limits(case: Case, workload: Workload) -> Verdict:
    processes = workload.processes
    if not processes:
        return NotApplicable("a kernel thread has no limits")
    found: list[tuple[Task, _Obstacle]] = []
    try:
        for task in processes:
            found.extend((task, obstacle) for obstacle in _obstacles(case, workload, task))
    except NoEvidence:
        # What was found before that still counts.
        if not found:
            raise
    evidence = [f"/proc/{task.pid}/limits" for task in [t for t, _ in found] or processes]
    if not found:
        names = some((task.process_label for task in processes), 3)
        return Pass(f"nothing keeps {names} from a real-time policy or from locking", evidence)
    remedies = [obstacle.remedy for _, obstacle in found]
    return Fail(
        some((f"{task.process_label} has {obstacle.found}" for task, obstacle in found), 4),
        evidence,
        manual="; ".join(dict.fromkeys(remedy.text for remedy in remedies)),
        next_start=all(remedy.next_start for remedy in remedies),
    )


def _shown(budget: cgroup_cpu.Budget) -> str:
    path, runtime_us, period_us = budget
    return f"{path} allows {runtime_us / 1000:g} ms of every {period_us / 1000:g} ms"


@workload_rule("workload.cpu-quota")
def cpu_quota(case: Case, workload: Workload) -> Verdict:
    facts, users = case.facts, [task for task in workload.threads if not task.kernel]
    if not users:
        return NotApplicable("a kernel thread has no quota")
    budgets: dict[cgroup_cpu.Budget, None] = {}
    remedies = []
    for task in users:
        for quota in cgroup_cpu.quotas(facts, task.pid):
            # A quota that covers all of the cgroup's CPUs cannot run out.
            limit = cgroup_cpu.cpuset_of(facts, task.pid)
            own = limit and limit[1].rpartition("/")[0] == quota.path.rpartition("/")[0]
            cpus: CpuSet = limit[0] if limit and own else case.cpus.online
            if not cpus or quota.runtime_us < quota.period_us * len(cpus):
                budgets[quota] = None
                remedies.append(
                    "take CPUQuota= out of that unit or slice, or --cpus and --cpu-quota out of "
                    "the container's options"
                )
        budget = cgroup_cpu.realtime_budget(facts, task.pid) if task.realtime else None
        if budget and budget.runtime_us < budget.period_us and _groups_have_budgets(facts):
            budgets[budget] = None
            remedies.append(_END_THROTTLING)
    if budgets:
        manual = "; ".join(dict.fromkeys(remedies))
        return Fail(some(map(_shown, budgets), 3), [one.path for one in budgets], manual=manual)
    evidence = list(dict.fromkeys(f"/proc/{task.pid}/cgroup" for task in users))
    return Pass("no quota can run out, in its cgroup or above", evidence)
