"""Keeping other work off the real-time CPUs."""

from collections.abc import Sequence
from contextlib import suppress

from rttune.audit.applied import read_applied
from rttune.audit.changes import (
    Change,
    SetSystemdAffinity,
    WithholdCpuset,
    move_task,
    remove_argument,
    write_cpu_mask,
)
from rttune.audit.guests import judged_vm_threads
from rttune.audit.partition import refuge_of
from rttune.audit.rule import Case, rule
from rttune.audit.rules import partition  # noqa: F401 - it registers a rule of this layer
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Verdict
from rttune.audit.wake_placement import can_get_there, out_of_reach
from rttune.audit.workload import is_named_workload, placed_on_purpose, serves_workload
from rttune.errors import RttuneError
from rttune.facts import attributes, isolation, kernel, owners, topology
from rttune.facts.base import if_known
from rttune.facts.cmdline import CMDLINE, cmdline
from rttune.facts.cpuset import CpuSet
from rttune.facts.isolation import CGROUP
from rttune.facts.libvirt import scopes
from rttune.facts.systemd_affinity import (
    ARGUMENT,
    MAIN_FILE,
    OWN_DROP_IN,
    argument_cpus,
    configured_cpus,
    cpuset_excludes,
)
from rttune.facts.tasks import Task, tasks
from rttune.facts.topology import CPU
from rttune.host.base import NoEvidence, NotCaptured
from rttune.text import plural, some

WORKQUEUE_MASK = "/sys/devices/virtual/workqueue/cpumask"
# These are made for one CPU and stay there, though the kernel would let them be moved.
_PER_CPU_THREADS = ("rcuc/", "ktimers/", "irq_work/", "backlog_napi/", "idle_inject/")


@rule("isol.housekeeping")
def housekeeping(case: Case) -> Verdict:
    cpus, evidence = case.cpus, [f"{CPU}/online"]
    boot_cpu = min(topology.online(case.facts))
    if not cpus.realtime:
        found = f"no core to spare for real time among {cpus.online.named()}"
        return Fail(found, evidence, manual="use a machine with two cores or more")
    found = f"real-time {cpus.realtime}, housekeeping {cpus.housekeeping or 'none'}"
    if boot_cpu in cpus.realtime:
        return Fail(f"{found}: the boot CPU {boot_cpu} is a real-time CPU", evidence)
    if not cpus.housekeeping - cpus.siblings:
        return Fail(f"{found}: housekeeping has no core of its own", evidence)
    return Pass(found, evidence)


@rule("isol.cache-sharing")
def cache_sharing(case: Case) -> Verdict:
    cpus = case.cpus
    sharers = [topology.cache_sharers(case.facts, cpu, 2) for cpu in sorted(cpus.realtime)]
    neighbours = CpuSet(cpu for shared in sharers for cpu in shared or ()) & cpus.housekeeping
    nodes = topology.nodes_of(case.facts, cpus.realtime)
    evidence = [f"{CPU}/cpu{min(cpus.realtime)}/cache"]
    problems = []
    if neighbours:
        problems.append(f"L2 is shared with housekeeping {neighbours.named()}")
    if len(nodes) > 1:
        problems.append(f"the real-time CPUs span NUMA nodes {CpuSet(nodes)}")
    if problems:
        return Fail("; ".join(problems), evidence)
    if not any(sharers):
        return NotApplicable("the kernel describes no L2 cache", evidence)
    return Pass(f"no other CPU shares the L2 of {cpus.realtime.named()}", evidence)


def _evidence(threads: Sequence[Task]) -> list[str]:
    return [f"{task.folder}/status" for task in threads[:10]]


def _cpus_at_boot(case: Case, without: Sequence[str] = ()) -> CpuSet:
    """Without a setting of its own, process 1 keeps what the kernel starts it on."""
    unisolated = case.cpus.online - isolation.domain_isolated(case.facts).cpus
    return configured_cpus(case.facts, without) or unisolated


def _moved_for_this_boot(case: Case, init: Task) -> bool:
    """By an apply with --runtime-only, which is not meant to last."""
    with suppress(RttuneError):
        if intent := read_applied(case.facts).this_boot.runtime_intent:
            return "isol.systemd-affinity" in intent.checks and case.cpus.refuge <= init.allowed
    return False


def _is_explained(case: Case, init: Task) -> bool:
    """Whether something that keeps process 1 off the real-time CPUs is there to be seen."""
    realtime = case.cpus.realtime
    return (
        _cpus_at_boot(case).isdisjoint(realtime)
        # An apply removes its drop-in where the machine's own settings are enough.
        or _cpus_at_boot(case, [OWN_DROP_IN]).isdisjoint(realtime)
        or cpuset_excludes(case.facts, realtime)
        or owners.isolation_owner(case.facts) == "tuned"
        or _moved_for_this_boot(case, init)
    )


def _overriding_argument(case: Case) -> list[Change]:
    """The kernel command line goes before every file, so a drop-in alone would change nothing."""
    with suppress(NoEvidence):
        if not argument_cpus(case.facts).isdisjoint(case.cpus.realtime):
            return [remove_argument(cmdline(case.facts), ARGUMENT)]
    return []


@rule("isol.systemd-affinity")
def systemd_affinity(case: Case) -> Verdict:
    init = next(task for task in tasks(case.facts) if task.pid == 1)
    if init.name != "systemd":
        return NotApplicable(f"process 1 is {init.name}, not systemd")
    found = f"process 1 is allowed on {init.allowed.named()}"
    removal = _overriding_argument(case)
    evidence = ["/proc/1/status", *([CMDLINE] if removal else [])]
    if not init.allowed.isdisjoint(case.cpus.realtime):
        target = case.cpus.refuge_for(init.allowed)
        if removal:
            found += f", and {ARGUMENT}= overrides systemd's files at every boot"
        changes = [move_task(init, target), SetSystemdAffinity(str(target)), *removal]
        return Fail(found, evidence, changes=changes)
    try:
        if _is_explained(case, init):
            return Pass(found, evidence)
        # A dump without this file says nothing of the drop-ins either.
        case.facts.host.read(MAIN_FILE)
    except NotCaptured:
        return Pass(f"{found}; this dump does not show what the next boot gives it", evidence)
    at_boot = _cpus_at_boot(case)
    target = case.cpus.refuge_for(at_boot)
    return Fail(
        f"{found}, but its settings give it {at_boot.named()}: the next boot loses the present "
        "mask, unless a stale initrd or a script sets it",
        [*evidence, MAIN_FILE],
        changes=[SetSystemdAffinity(str(target)), *removal],
    )


@rule("isol.tasks")
def user_tasks(case: Case) -> Verdict:
    of_vms = judged_vm_threads(case)
    foreign = [
        task
        for task in tasks(case.facts)
        if not task.kernel
        and not task.bound
        and not task.allowed.isdisjoint(case.cpus.realtime)
        and task.tid not in of_vms
        and not is_named_workload(case, task)
    ]
    if not foreign:
        return Pass(f"no other program is allowed on {case.cpus.realtime.named()}")
    kept = [task for task in foreign if placed_on_purpose(case, task)]
    manual = None
    if kept:
        manual = (
            f"{some(task.process_label for task in kept)}: pinned there or "
            "real-time, so never moved; name it under [workload] in the profile, or stop it"
        )
    names = some(task.process_name for task in foreign)
    return Fail(
        f"{plural(len(foreign), 'thread')} may run on {case.cpus.realtime.named()}: {names}",
        _evidence(foreign),
        changes=[
            move_task(task, refuge_of(case, task))
            for task in foreign
            if not placed_on_purpose(case, task)
        ],
        manual=manual,
    )


def _open_to_new_threads(case: Case) -> CpuSet:
    """kthread() sets the CPUs of each new thread itself, so moving kthreadd does not carry over."""
    # Checked for 6.1 and 6.12; later kernels rework which CPUs those are.
    if not kernel.release_at_least(case.facts, 7, 0):
        return case.cpus.realtime - isolation.nohz_full(case.facts).cpus - out_of_reach(case)
    return CpuSet()


@rule("isol.kthreads")
def kernel_threads(case: Case) -> Verdict:
    of_vms, isolated = judged_vm_threads(case), out_of_reach(case)
    stray = [
        task
        for task in tasks(case.facts)
        if task.kernel
        and not task.bound
        and can_get_there(case, task, isolated)
        and not task.name.startswith("irq/")
        and not (task.name.startswith(_PER_CPU_THREADS) and len(task.allowed) == 1)
        and task.tid not in of_vms
        and not serves_workload(case, task)
    ]
    where = case.cpus.realtime.named()
    if not stray:
        found = f"no movable kernel thread may run on {where}"
        if exposed := if_known(_open_to_new_threads, case):
            found += f" now; new ones may use {exposed.named()} until boot.nohz-full passes"
        return Pass(found)
    return Fail(
        f"{plural(len(stray), 'kernel thread')} may run on {where}: "
        f"{some(task.name for task in stray)}",
        _evidence(stray),
        changes=[move_task(task, case.cpus.refuge_for(task.allowed)) for task in stray],
    )


@rule("isol.workqueues")
def workqueues(case: Case) -> Verdict:
    allowed = attributes.cpu_mask(case.facts, WORKQUEUE_MASK)
    if allowed is None:
        return NotApplicable(f"this kernel has no {WORKQUEUE_MASK}")
    found = f"unbound work may run on {allowed.named()}"
    if allowed.isdisjoint(case.cpus.realtime):
        return Pass(found, [WORKQUEUE_MASK])
    rest = case.cpus.refuge_for(allowed)
    return Fail(found, [WORKQUEUE_MASK], changes=[write_cpu_mask(WORKQUEUE_MASK, rest)])


@rule("isol.guest-cgroups")
def guest_cgroups(case: Case) -> Verdict:
    facts, host = case.facts, case.facts.host
    if not host.exists("/etc/libvirt") or not host.exists("/run/systemd/system"):
        return NotApplicable("there is no libvirt under systemd")
    if kernel.release_at_least(facts, 6, 2):
        return Pass("this kernel keeps a task's CPUs when its cpuset changes", [kernel.OSRELEASE])
    if "cpuset" not in (host.value(f"{CGROUP}/cgroup.controllers") or "").split():
        return NotApplicable("systemd does not manage the cpuset controller here")
    if not scopes.cpuset_is_withheld(facts):
        found = "each start or stop of a guest gives every process all CPUs"
        return Fail(found, [scopes.DROP_IN], changes=[WithholdCpuset()])
    delegated = f"{CGROUP}/machine.slice/cgroup.subtree_control"
    if "cpuset" in (host.value(delegated) or "").split():
        found = (
            "a guest that was started earlier has a cpuset: its end gives every process all CPUs"
        )
        manual = "reboot when it suits you, or stop the guests and apply again"
        return Fail(found, [delegated], impact="minor", manual=manual)
    return Pass("guests start without a cpuset", [scopes.DROP_IN])
