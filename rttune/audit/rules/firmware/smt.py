"""Giving each real-time CPU a core to itself."""

from collections.abc import Sequence

from rttune.audit.changes import Stage, WriteValue
from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, Impact, Pass, Verdict
from rttune.facts import cpuidle, hotplug, load_balancing, topology
from rttune.facts.base import if_known
from rttune.facts.cpuset import CpuSet
from rttune.facts.tasks import Task, tasks
from rttune.facts.topology import CPU
from rttune.host.base import Malformed, NoEvidence, NotCaptured
from rttune.text import plural, some


@rule("cpu.smt")
def smt(case: Case) -> Verdict:
    cpus, everywhere = case.cpus, case.profile.smt == "off"
    wanted = "one online thread on every core" if everywhere else None
    shared = _shared_cores(case, cpus.online if everywhere else cpus.realtime)
    evidence = [
        f"{CPU}/cpu{cpu}/topology/thread_siblings_list"
        for cpu in [min(core) for core in shared[:10]] or [min(cpus.realtime)]
    ]
    if not shared:
        which = "no core" if everywhere else "no real-time core"
        return Pass(f"{which} has a second thread online", evidence, wanted)
    found = _describe(case, shared)
    threads = _user_threads(case)
    occupied = _occupied(case, shared, threads)
    spare = CpuSet(cpu for core in shared for cpu in core - {_thread_to_keep(case, core, occupied)})
    obstacles = _obstacles(case, spare, occupied, threads)
    impact: Impact | None = None
    if not everywhere and if_known(_sleeps, case, spare, threads):
        found += f"; only the kernel's own work wakes the isolated {spare.named()}"
        impact = "minor"
    if everywhere and not obstacles and _control_does_the_same(case, shared, spare):
        switch = WriteValue(hotplug.SMT_CONTROL, "off", stage=Stage.TOPOLOGY)
        return Fail(found, evidence, wanted, changes=[switch])
    changes = [
        WriteValue(hotplug.online_switch(cpu), "0", stage=Stage.TOPOLOGY)
        for cpu in sorted(spare - obstacles.keys())
    ]
    return Fail(found, evidence, wanted, impact, changes, _instructions(obstacles))


def _sleeps(case: Case, spare: CpuSet, threads: Sequence[Task]) -> bool:
    """A halted thread leaves the whole core to its sibling. One that polls when idle does not."""
    if not threads or spare & case.cpus.realtime or any(t.allowed & spare for t in threads):
        return False
    facts = case.facts
    polls = cpuidle.polling_argument(facts) or cpuidle.global_limit_us(facts) == 0
    return spare <= load_balancing.unbalanced(facts).cpus and not polls


def _shared_cores(case: Case, cpus: CpuSet) -> list[CpuSet]:
    try:
        cores = {topology.siblings(case.facts, cpu) for cpu in cpus}
    except NotCaptured:
        if topology.smt_active(case.facts):
            raise
        return []
    return sorted((core for core in cores if len(core) > 1), key=min)


def _describe(case: Case, shared: Sequence[CpuSet]) -> str:
    realtime = [core for core in shared if core & case.cpus.realtime]
    if not realtime:
        return f"SMT is active on {plural(len(shared), 'housekeeping core')}"
    pairs = some(("+".join(map(str, sorted(core))) for core in realtime), 4)
    return f"sibling threads are online on {plural(len(realtime), 'real-time core')}: CPUs {pairs}"


def _user_threads(case: Case) -> list[Task]:
    try:
        return [task for task in tasks(case.facts) if not task.kernel]
    except Malformed:
        raise
    except NoEvidence:
        # A dump, a container or a user without root: nothing is applied from such a view.
        return []


def _occupied(case: Case, shared: Sequence[CpuSet], threads: Sequence[Task]) -> dict[int, Task]:
    """The CPUs that a thread has chosen over their siblings, each with one such thread."""
    realtime_cores = case.cpus.realtime | case.cpus.siblings
    occupied: dict[int, Task] = {}
    for task in threads:
        runs_on = case.runs_on(task)
        if len(runs_on) == 1 or runs_on <= realtime_cores:
            for core in shared:
                if len(chosen := runs_on & core) == 1:
                    occupied.setdefault(min(chosen), task)
    return occupied


def _thread_to_keep(case: Case, core: CpuSet, occupied: dict[int, Task]) -> int:
    return min(core & case.cpus.realtime or core, key=lambda cpu: (cpu not in occupied, cpu))


def _obstacles(
    case: Case, spare: CpuSet, occupied: dict[int, Task], threads: Sequence[Task]
) -> dict[int, str]:
    """Why each of these CPUs has to stay online, for those that have to."""
    cpus = case.cpus
    # The kernel frees a thread that loses its last CPU to run anywhere, and no undo pins it again.
    needed_by = {
        cpu: task for task in threads if (runs_on := case.runs_on(task)) <= spare for cpu in runs_on
    } | occupied
    obstacles = {}
    for cpu in sorted(spare):
        if cpu == min(cpus.online):
            obstacles[cpu] = "is the boot CPU"
        elif cpu in cpus.housekeeping and cpus.housekeeping <= spare:
            obstacles[cpu] = "is needed for housekeeping"
        elif task := needed_by.get(cpu):
            obstacles[cpu] = f"has {task.process_label} pinned to it"
        elif not hotplug.can_go_offline(case.facts, cpu):
            obstacles[cpu] = "cannot be taken offline"
    return obstacles


def _control_does_the_same(case: Case, shared: Sequence[CpuSet], spare: CpuSet) -> bool:
    """It keeps each core's lowest thread, and its undo also wakes threads that were offline."""
    return (
        all(min(core) not in spare for core in shared)
        and topology.present(case.facts) == case.cpus.online
        and hotplug.can_switch_smt_off(case.facts)
    )


def _instructions(obstacles: dict[int, str]) -> str | None:
    if not obstacles:
        return None
    reasons = some((f"CPU {cpu} {reason}" for cpu, reason in obstacles.items()), 3)
    return (
        f"{reasons}: keep pinned work to one thread of each core, choose other real-time CPUs, "
        "or switch SMT (Hyper-Threading) off in the firmware set-up"
    )
