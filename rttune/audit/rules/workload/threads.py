"""The workload's threads: their policy, their CPUs, and their rank beside its IRQ threads."""

from itertools import permutations

from rttune.audit.rule import Case
from rttune.audit.rules.interrupts.threads import workload_irq_threads
from rttune.audit.rules.workload.judging import Workload, files, label, rank, workload_rule
from rttune.audit.rules.workload.placement import Remedy, how_to_start
from rttune.audit.rules.workload.slices import is_partitioned
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Verdict
from rttune.audit.wake_placement import can_get_there, out_of_reach
from rttune.audit.workload import is_pinned_inside
from rttune.facts.base import if_known
from rttune.facts.cgroup_cpu import cpuset_of
from rttune.facts.isolation import partitions
from rttune.facts.partition import SLICE
from rttune.facts.tasks import Task, polls
from rttune.facts.thread_activity import thread_activity
from rttune.text import plural, some

_IDLE_SHARE = 0.1
_NO_REALTIME_THREAD = "no thread has a real-time policy"


def _placed(case: Case, threads: list[Task]) -> str:
    return some((f"{label(task)} on {case.runs_on(task).named()}" for task in threads), 3)


@workload_rule("workload.policy")
def policy(case: Case, workload: Workload) -> Verdict:
    if realtime := workload.realtime:
        found = some((f"{label(task)} at {task.schedule}" for task in realtime), 3)
        return Pass(found, files(realtime, "stat"))
    names = some(map(label, workload.threads), 3)
    return Fail(f"{_NO_REALTIME_THREAD}: {names}", files(workload.threads, "stat"))


def _how_to_place(case: Case, workload: Workload, task: Task) -> Remedy:
    realtime = case.cpus.realtime
    if task.policy == "deadline":
        return Remedy(
            f"a deadline thread cannot be pinned: give it a cpuset partition of {realtime}"
        )
    if task.kernel:
        return Remedy(f"run 'taskset -pc {realtime} {task.tid}', or set its driver's CPU option")
    if any(is_pinned_inside(case, other) for other in workload.threads if other.pid == task.pid):
        return Remedy(f"have {task.process_name} pin {task.name} to {realtime.named()} too")
    scope = f"systemd-run --scope --slice={SLICE} " if is_partitioned(case) else ""
    by_hand = f"start it with '{scope}taskset -c {realtime}'"
    remedy = how_to_start(case, task, "CPUAffinity", by_hand)
    if len(case.runs_on(task)) == 1 and len(case.cpus.housekeeping) > 1:
        own = f"If the program itself chooses {case.runs_on(task).named()}, change that setting"
        return remedy._replace(text=f"{remedy.text}. {own}")
    return remedy


def _crowding(case: Case, threads: list[Task]) -> Fail | None:
    """Periodic threads may share a CPU by design. These do so by accident, or to their harm."""
    for task in threads:
        mask = case.runs_on(task)
        below = [
            t for t in threads if t != task and case.runs_on(t) == mask and rank(t) <= rank(task)
        ]
        if len(mask) == 1 and below and task.policy == "fifo" and polls(case.facts, task):
            return Fail(
                f"{label(task)} never sleeps, and starves {_placed(case, below)}",
                files([task, *below], "stat"),
                impact="major",
                manual=f"give {task.name} a real-time CPU of its own",
            )
    isolated = out_of_reach(case) | partitions(case.facts).cpus
    loose = [task for task in threads if len(case.runs_on(task) & isolated) > 1]
    if any(one.allowed & other.allowed for one, other in permutations(loose, 2)):
        return Fail(
            f"{_placed(case, loose)}: the kernel does not spread threads over isolated CPUs, so "
            "they can all end up on one",
            files(loose, "status"),
            impact="minor",
            manual="have the program pin each real-time thread to one CPU",
        )
    return None


@workload_rule("workload.cpus")
def realtime_cpus(case: Case, workload: Workload) -> Verdict:
    threads = workload.realtime or list(workload.threads)
    placed = [task for task in threads if is_pinned_inside(case, task)]
    # Without a policy to go by, any thread that is pinned there is taken for the one that counts.
    stray = [task for task in threads if task not in placed and (task.realtime or not placed)]
    if not stray:
        crowded = _crowding(case, placed) if workload.realtime else None
        return crowded or Pass(_placed(case, placed), files(placed, "status"))
    remedy = _how_to_place(case, workload, stray[0])
    # A helper below the control thread, such as a watchdog, may be kept elsewhere by design.
    helpers = bool(placed) and rank(stray[0]) < rank(placed[0])
    return Fail(
        f"not confined to {case.cpus.realtime.named()}: {_placed(case, stray)}",
        files(stray, "status"),
        impact="minor" if helpers else None,
        manual=remedy.text,
        next_start=remedy.next_start,
    )


def _has_no_other_cpu(case: Case, task: Task) -> bool:
    limit = cpuset_of(case.facts, task.pid)
    return limit is not None and limit[0].isdisjoint(case.cpus.housekeeping)


def _is_idle_main_thread(case: Case, task: Task) -> bool:
    """Many programs start their threads and then only wait, or print a line now and then."""
    sample = if_known(thread_activity, case.facts) if task.tid == task.pid else None
    activity = sample.threads.get(task.tid) if sample else None
    return activity is not None and activity.cpu_share < _IDLE_SHARE


@workload_rule("workload.other-threads")
def other_threads(case: Case, workload: Workload) -> Verdict:
    if not workload.realtime:
        return NotApplicable(_NO_REALTIME_THREAD)
    where, isolated = case.cpus.realtime.named(), out_of_reach(case)
    there = [t for t in workload.threads if not t.realtime and can_get_there(case, t, isolated)]
    free = [task for task in there if not _has_no_other_cpu(case, task)]
    intruders = [task for task in free if not _is_idle_main_thread(case, task)]
    if intruders:
        refuge = case.cpus.helper or case.cpus.refuge
        return Fail(
            f"{plural(len(intruders), 'ordinary thread')} may run on {where}: "
            f"{some(map(label, intruders), 3)}",
            files(intruders, "status"),
            manual=f"have the program move them to {refuge.named()}. If it pins its real-time "
            f"threads itself, start it there instead: CPUAffinity={refuge} in its unit, or "
            f"'taskset -c {refuge}'",
        )
    notes = []
    if confined := [task for task in there if task not in free]:
        notes.append(f"its cpuset has no other CPU for {some(map(label, confined), 3)}")
    if free:
        notes.append(
            f"only a main thread that is nearly idle is there: {some(map(label, free), 3)}"
        )
    found = ", and ".join(notes) or f"no ordinary thread may run on {where}"
    return Pass(found, files(there or workload.threads, "status"))


@workload_rule("workload.irq-priority")
def irq_priority(case: Case, workload: Workload) -> Verdict:
    handlers = workload_irq_threads(case)
    if isinstance(handlers, NotApplicable):
        return handlers
    if not workload.realtime:
        return NotApplicable(_NO_REALTIME_THREAD)
    clashes = [
        (task, handler)
        for task in workload.realtime
        for handler, _ in handlers
        # Nothing outranks a deadline thread, but its runtime bounds the wait.
        if task.policy != "deadline" and task != handler and rank(task) >= rank(handler)
        if case.runs_on(task) & handler.allowed
    ]
    if not clashes:
        found = f"below {some((f'{h.name} at {h.schedule}' for h, _ in handlers), 3)}"
        return Pass(f"{found}, or on other CPUs", files((h for h, _ in handlers), "stat"))
    found = some(
        (f"{label(t)} at {t.schedule} holds up {h.name} at {h.schedule}" for t, h in clashes), 2
    )
    lowest = min(rank(handler) for _, handler in clashes)
    lower = f", or run the workload below priority {lowest}" if lowest > 1 else ""
    return Fail(
        found,
        files((task for pair in clashes for task in pair), "stat"),
        # A thread that sleeps in each cycle only delays the handler.
        impact=None if any(polls(case.facts, task) for task, _ in clashes) else "minor",
        manual=f"let 'rttune apply' raise the IRQ threads (irq.thread-priority){lower}",
    )
