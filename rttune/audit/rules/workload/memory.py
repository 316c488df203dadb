"""Whether the workload's memory is locked, and whether its real-time threads still fault."""

from rttune.audit.rule import Case
from rttune.audit.rules.workload.judging import (
    Workload,
    files,
    label,
    workload_rule,
)
from rttune.audit.verdicts import Fail, Impact, NotApplicable, Pass, Unknown, Verdict
from rttune.facts.paging import locks_memory, mapped_bytes
from rttune.facts.thread_activity import thread_activity
from rttune.text import plural, some
from rttune.units import format_size


@workload_rule("workload.memory-locked")
def memory_locked(case: Case, workload: Workload) -> Verdict:
    facts, processes = case.facts, workload.processes
    if not processes:
        return NotApplicable("a kernel thread has no memory of its own")
    sizes = {task.pid: mapped_bytes(facts, task.pid, "VmLck") for task in processes}
    unlocked = [task for task in processes if not locks_memory(facts, task.pid)]
    shown = unlocked or processes
    amounts = (format_size(sizes[task.pid]) if sizes[task.pid] else "" for task in shown)
    found = some(
        (
            f"{task.process_label} has locked {'only ' if unlocked and size else ''}"
            f"{size or 'nothing'}"
            for task, size in zip(shown, amounts, strict=True)
        ),
        3,
    )
    return (Fail if unlocked else Pass)(found, [f"/proc/{task.pid}/status" for task in shown[:10]])


@workload_rule("workload.page-faults")
def page_faults(case: Case, workload: Workload) -> Verdict:
    threads = [task for task in workload.realtime if not task.kernel]
    if not threads:
        return NotApplicable("no user thread has a real-time policy")
    seconds, seen = thread_activity(case.facts)
    during = f"in {seconds:.1f} s"
    faulting = [task for task in threads if task.tid in seen and any(seen[task.tid][:2])]
    if faulting:
        counts = {task: seen[task.tid] for task in faulting}
        found = some(
            (
                f"{label(task)} took {plural(minor + major, 'page fault')}"
                + (f", {major:,} of them from disk," if major else "")
                for task, (minor, major, _) in counts.items()
            ),
            3,
        )
        from_disk = any(activity.major_faults for activity in counts.values())
        impact: Impact | None = None if from_disk else "minor"
        return Fail(f"{found} {during}", files(faulting, "stat"), impact=impact)
    if missed := [task for task in threads if task.tid not in seen]:
        return Unknown(f"{some(map(label, missed), 3)} did not last through the sample")
    found = f"no page fault in {plural(len(threads), 'real-time thread')} {during}"
    return Pass(found, files(threads, "stat"))
