"""Which threads belong on the real-time CPUs, and which ones a fix must leave alone."""

import re
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from rttune.audit.profile import Profile
from rttune.audit.rule import Case
from rttune.facts.base import Facts, if_known
from rttune.facts.containers import Container, containers_by_pid
from rttune.facts.nic import may_be_napi_thread
from rttune.facts.tasks import Task, cgroups, tasks

_KEPT_NAME_CHARS = 15
_SHORT_ID = re.compile(r"[0-9a-f]{12,64}")

Kind = Literal["process", "unit", "cgroup", "container"]


class Name(NamedTuple):
    """One entry of the profile's ``[workload]`` table."""

    kind: Kind
    pattern: str

    def __str__(self) -> str:
        return self.pattern if self.kind == "unit" else f"{self.kind} {self.pattern}"


def named_units(profile: Profile) -> list[str]:
    return [unit if "." in unit else f"{unit}.service" for unit in profile.units]


def workload_names(profile: Profile) -> list[Name]:
    return [
        *(Name("process", name) for name in profile.processes),
        *(Name("unit", unit) for unit in named_units(profile)),
        *(Name("cgroup", group) for group in profile.cgroups),
        *(Name("container", name) for name in profile.containers),
    ]


def _is_called(task: Task, name: str) -> bool:
    return fnmatchcase(task.process_name, name) or task.process_name == name[:_KEPT_NAME_CHARS]


def _has_listed_name(case: Case, task: Task) -> bool:
    return any(_is_called(task, name) for name in case.profile.processes)


def is_pinned_inside(case: Case, task: Task) -> bool:
    runs_on = case.runs_on(task)
    return bool(runs_on) and runs_on <= case.cpus.realtime


def _answers_to(container: Container, pattern: str) -> bool:
    by_id = bool(_SHORT_ID.fullmatch(pattern)) and container.id.startswith(pattern)
    return by_id or (bool(container.name) and fnmatchcase(container.name, pattern))


def _in_container(facts: Facts, pid: int, pattern: str) -> bool:
    """NoEvidence for a container whose name cannot be read, and which may be the one."""
    running = containers_by_pid(facts)
    if pid not in running:
        return False
    container = running[pid]
    if _answers_to(container, pattern):
        return True
    is_another_id = container.id and _SHORT_ID.fullmatch(pattern)
    if container.problem and not is_another_id and all(o.name != pattern for o in running.values()):
        raise container.problem
    return False


def is_part_of(facts: Facts, task: Task, name: Name) -> bool:
    """Only a process's name can stand for a kernel thread."""
    kind, pattern = name
    if kind == "process":
        return _is_called(task, pattern)
    if task.kernel:
        return False
    if kind == "container":
        return _in_container(facts, task.pid, pattern)
    paths = cgroups(facts, task.pid)
    if kind == "unit":
        return any(fnmatchcase(part, pattern) for path in paths for part in path.split("/"))
    folder = f"/{pattern.removeprefix('/sys/fs/cgroup').strip('/')}/"
    return any(f"{path}/".startswith(folder) for path in paths)


def is_named_workload(case: Case, task: Task) -> bool:
    """Whether the profile's ``[workload]`` table names this thread's process.

    NoEvidence for a thread of a container whose name cannot be read, as Docker's without root.
    """
    names = workload_names(case.profile)
    return not task.kernel and any(is_part_of(case.facts, task, name) for name in names)


def may_be_named_workload(case: Case, task: Task) -> bool:
    """For a guard, which spares what it cannot identify."""
    return if_known(is_named_workload, case, task) is not False


def placed_on_purpose(case: Case, task: Task) -> bool:
    """A user thread that has a real-time policy, or is pinned wholly inside the real-time set."""
    return not task.kernel and (task.realtime or is_pinned_inside(case, task))


def serves_workload(case: Case, task: Task) -> bool:
    """A kernel thread that the profile names, or that is real-time and pinned inside the set.

    A fieldbus master's thread and a NIC's NAPI thread are such. RCU's threads are not: the kernel
    itself makes them FIFO, and confines some to the CPUs that they serve.
    """
    if case.profile.link and may_be_napi_thread(task, case.profile.link.interface):
        return True
    placed = task.realtime and is_pinned_inside(case, task) and not task.name.startswith("rcu")
    return task.kernel and (placed or _has_listed_name(case, task))


def occupants(case: Case, everywhere: bool) -> list[Task]:
    """The threads that a measurement would disturb on the real-time CPUs.

    One that also loads or stalls the other CPUs disturbs the named workload ``everywhere``.
    """
    return [
        task
        for task in tasks(case.facts)
        if (placed_on_purpose(case, task) and not task.allowed.isdisjoint(case.cpus.realtime))
        or (
            is_named_workload(case, task)
            and (everywhere or not task.allowed.isdisjoint(case.cpus.realtime or case.cpus.online))
        )
    ]
