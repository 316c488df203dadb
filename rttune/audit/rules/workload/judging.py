"""Judging each name of ``[workload]`` on its own, and making one verdict of that."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from rttune.audit.results import WEIGHTS
from rttune.audit.rule import Case, Rule, rule
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Unknown, Verdict
from rttune.audit.workload import Name, is_part_of, workload_names
from rttune.facts.tasks import Task, scheduled_tasks, tasks
from rttune.host.base import NoEvidence
from rttune.text import some

NONE_NAMED = "the profile names no workload"
# These start the real program and wait for its end. They inherit its CPUs and often its policy.
_WRAPPERS = (
    *("sh", "bash", "dash", "ash", "zsh", "busybox"),
    *("sudo", "su", "runuser", "timeout", "flock", "conmon"),
    *("tini", "docker-init", "catatonit", "podman-init", "dumb-init"),
)


class Workload(NamedTuple):
    name: Name
    threads: Sequence[Task]  # without wrappers

    @property
    def realtime(self) -> list[Task]:
        """The highest priority first."""
        found = (task for task in self.threads if task.realtime)
        return sorted(found, key=lambda task: -rank(task))

    @property
    def processes(self) -> list[Task]:
        """A thread of each process that does real-time work, or of each where none does."""
        users = (task for task in self.realtime or self.threads if not task.kernel)
        return list({task.pid: task for task in users}.values())


WorkloadRule = Callable[[Case, Workload], Verdict]


def rank(task: Task) -> int:
    return 100 if task.policy == "deadline" else task.priority or 0


def label(task: Task) -> str:
    return f"{task.name} ({task.tid})"


def files(threads: Iterable[Task], name: str) -> list[str]:
    return [f"{task.folder}/{name}" for task in threads][:10]


def find_workload(case: Case, name: Name) -> Workload:
    """It has no threads if it is not running."""
    facts = case.facts
    if name.kind in ("unit", "cgroup"):
        # A dump without these files does not show that a unit is absent.
        facts.host.read("/proc/1/cgroup")
    threads = [task for task in tasks(facts) if is_part_of(facts, task, name)]
    parents = {task.parent for task in threads}
    return Workload(name, [t for t in threads if not (t.pid in parents and _is_wrapper(t))])


def _is_wrapper(task: Task) -> bool:
    return task.process_name in _WRAPPERS or task.process_name.endswith(".sh")


def workload_rule(check_id: str) -> Callable[[WorkloadRule], Rule]:
    """Register a rule that is given each running workload in turn."""
    return lambda judge: rule(check_id)(partial(_judge_each, judge=judge))


def _judge_each(case: Case, judge: WorkloadRule) -> Verdict:
    """One that is absent keeps the check from passing; workload.running reports it."""
    verdicts: list[tuple[Name, Verdict]] = []
    names, absent = workload_names(case.profile), []
    if not names:
        return NotApplicable(NONE_NAMED)
    scheduled_tasks(case.facts)
    for name in names:
        try:
            workload = find_workload(case, name)
            if workload.threads:
                verdicts.append((name, judge(case, workload)))
            else:
                absent.append(name)
        except NoEvidence as error:
            verdicts.append((name, Unknown(str(error), [error.path])))
    if not verdicts:
        return NotApplicable(f"not running: {some(map(str, absent))}")
    verdict = combine(verdicts)
    if absent and isinstance(verdict, Pass):
        return Unknown(f"not running: {some(map(str, absent))}; {verdict.found}", verdict.evidence)
    return verdict


def combine(verdicts: Sequence[tuple[Name, Verdict]]) -> Verdict:
    """The worst kind decides, and names each workload that it holds for."""
    kinds = (Fail, Unknown, Pass, NotApplicable)
    kind = next(kind for kind in kinds if any(isinstance(v, kind) for _, v in verdicts))
    worst = [(name, verdict) for name, verdict in verdicts if isinstance(verdict, kind)]
    found = "; ".join(f"{name}: {verdict.found}" for name, verdict in worst)
    evidence = list(dict.fromkeys(path for _, verdict in worst for path in verdict.evidence))[:10]
    misses = [verdict for _, verdict in worst if isinstance(verdict, Fail)]
    if not misses:
        return kind(found, evidence)
    # No impact of its own means the catalogue's, and a rule only ever lowers that.
    impacts = [miss.impact for miss in misses if miss.impact]
    return Fail(
        found,
        evidence,
        impact=max(impacts, key=WEIGHTS.__getitem__) if len(impacts) == len(misses) else None,
        manual="; ".join(dict.fromkeys(miss.manual for miss in misses if miss.manual)) or None,
        next_start=all(miss.next_start for miss in misses),
    )
