"""Every thread of the machine, with its CPUs and its scheduling policy."""

import re
from typing import NamedTuple

from rttune.facts.base import Facts, fact
from rttune.facts.cpuset import CpuSet, parse_list
from rttune.facts.machine import in_container
from rttune.facts.topology import numbered
from rttune.host.base import Host, NoEvidence, NotCaptured, parsed
from rttune.host.task_stat import PF_KTHREAD, PF_NO_SETAFFINITY, REALTIME_POLICIES, parse_stat

# A search for the newline is several times faster than one for ^.
_STATUS_FIELD = re.compile(r"\n(Name|State|PPid|Cpus_allowed_list):\t(.*)")
_PID = re.compile(r"[0-9]{1,9}")
_BOUND_BY_NAME = re.compile(r"kworker/|.*/[0-9]+$")
_SLEEPS = re.compile(r"^voluntary_ctxt_switches:\t([0-9]{1,20})$", re.MULTILINE)
# In clock ticks of 10 ms. A control loop sleeps far more often than once in 100 ms of CPU time.
_POLLING_TICKS, _POLLING_TICKS_PER_SLEEP = 100, 10


class Task(NamedTuple):
    pid: int
    tid: int
    name: str
    process_name: str
    parent: int
    kernel: bool
    bound: bool  # PF_NO_SETAFFINITY: the kernel refuses to move it
    allowed: CpuSet
    # A sosreport has no stat files, so these three are None there.
    start_time: int | None
    policy: str | None
    priority: int | None

    @property
    def realtime(self) -> bool:
        return self.policy in REALTIME_POLICIES

    @property
    def schedule(self) -> str:
        return f"{self.policy} {self.priority}" if self.priority else str(self.policy)

    @property
    def process_label(self) -> str:
        return f"{self.process_name} ({self.pid})"

    @property
    def folder(self) -> str:
        return f"/proc/{self.pid}/task/{self.tid}"


def _parse_status(text: str) -> tuple[dict[str, str], CpuSet]:
    fields = dict(_STATUS_FIELD.findall(f"\n{text}"))
    if len(fields) < 4 or not _PID.fullmatch(fields["PPid"]):
        raise ValueError("a field is missing")
    return fields, parse_list(fields["Cpus_allowed_list"])


def read_task(host: Host, pid: int, tid: int, folder: str = "") -> Task | None:
    """One thread as it is now; None once it has ended."""
    folder = folder or f"/proc/{pid}/task/{tid}"
    text = host.peek(f"{folder}/status")
    if not text:
        return None
    status, allowed = parsed(f"{folder}/status", text, _parse_status)
    if status["State"][:1] in "ZX":
        return None
    name, parent = status["Name"], int(status["PPid"])
    stat = host.parse_peeked(f"{folder}/stat", parse_stat)
    if stat is None:
        if host.live or "/task/" in folder:
            return None
        kernel = pid == 2 or parent == 2
        bound = kernel and (len(allowed) == 1 or bool(_BOUND_BY_NAME.match(name)))
        return Task(pid, tid, name, name, parent, kernel, bound, allowed, None, None, None)
    kernel, bound = bool(stat.flags & PF_KTHREAD), bool(stat.flags & PF_NO_SETAFFINITY)
    schedule = (stat.start_time, stat.policy, stat.priority)
    return Task(pid, tid, stat.name, stat.name, parent, kernel, bound, allowed, *schedule)


def process_threads(host: Host, pid: int) -> list[Task]:
    tids = numbered(host.peek_dir(f"/proc/{pid}/task"), "")
    read = [read_task(host, pid, tid) for tid in tids] or [
        read_task(host, pid, pid, f"/proc/{pid}")
    ]
    threads = [task for task in read if task]
    if len(threads) < 2:
        return threads
    leader = next((task for task in threads if task.tid == pid), threads[0])
    return [task._replace(process_name=leader.name) for task in threads]


@fact
def tasks(facts: Facts) -> tuple[Task, ...]:
    host = facts.host
    if in_container(facts):
        raise NoEvidence("/proc", "hides the host's tasks from this container")
    pids = numbered(host.listdir("/proc"), "")
    found = tuple(task for pid in pids for task in process_threads(host, pid))
    if not any(task.pid == 1 for task in found):
        if not found and not host.live:
            raise NotCaptured("/proc/1/status")
        raise NoEvidence("/proc", "hides other users' tasks (hidepid); run as root")
    if any(task.pid == 1 and task.policy for task in found):
        # The dump has stat files, so a process without one ended while it was being taken.
        return tuple(task for task in found if task.policy)
    return found


def scheduled_tasks(facts: Facts) -> tuple[Task, ...]:
    """Like ``tasks``, for rules that cannot do without policies and priorities."""
    if any(task.policy is None for task in tasks(facts)):
        raise NotCaptured("/proc/1/stat")
    return tasks(facts)


def last_cpu(facts: Facts, task: Task) -> int | None:
    """Where a thread runs, or last ran; None where the source does not tell."""
    stat = facts.host.parse_peeked(f"{task.folder}/stat", parse_stat)
    return None if stat is None else stat.last_cpu


def polls(facts: Facts, task: Task) -> bool:
    """Whether a thread is running, and has hardly ever slept for the CPU time that it has had."""
    stat = facts.host.parse_peeked(f"{task.folder}/stat", parse_stat)
    sleeps = _SLEEPS.search(facts.host.peek(f"{task.folder}/status") or "")
    if stat is None or sleeps is None or stat.state != "R":
        return False
    return stat.cpu_ticks >= max(_POLLING_TICKS, _POLLING_TICKS_PER_SLEEP * int(sleeps[1]))


def processes_named(facts: Facts, name: str) -> list[Task]:
    """The main threads of a program. The kernel keeps 15 characters of its name."""
    return [
        task
        for task in tasks(facts)
        if task.tid == task.pid and not task.kernel and task.name == name[:15]
    ]


@fact
def cgroups(facts: Facts, pid: int) -> tuple[str, ...]:
    """The process's path in each cgroup hierarchy."""
    lines = (facts.host.peek(f"/proc/{pid}/cgroup") or "").splitlines()
    return tuple(line.split(":", 2)[-1] for line in lines)
