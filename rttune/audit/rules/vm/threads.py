"""Where the threads of a VM run, and at which priority."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from rttune.audit.changes import Change, MoveTask, move_task, run_fifo, run_normally
from rttune.audit.guests import judged_vms
from rttune.audit.partition import refuge_of
from rttune.audit.rule import Case, rule
from rttune.audit.rules.vm.scope import labels, vm_rule
from rttune.audit.vcpu_allocation import (
    FIFO_PRIORITY,
    Allocation,
    absent_realtime_vcpus,
    allocate_vcpus,
    is_realtime_vcpu,
    other_users,
    remedy_for_shortage,
    sole_realtime_cpu,
)
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Unknown, Verdict
from rttune.audit.wake_placement import can_get_there, out_of_reach
from rttune.facts.cpuset import CpuSet
from rttune.facts.irqs import IRQ_THREAD_PRIORITY
from rttune.facts.partition import SLICE, in_slice
from rttune.facts.qemu import Vm, command, running_vms, vcpu_index, vm_label
from rttune.facts.tasks import Task, scheduled_tasks
from rttune.facts.topology import core_of
from rttune.text import plural, some

_NAME_THREADS = "start QEMU with -name NAME,debug-threads=on"


class _Pinning(NamedTuple):
    faults: list[str]
    moves: list[MoveTask]
    shortage: str | None  # what to do where there are too few cores; no moves then


def _pinned_core(case: Case, task: Task) -> CpuSet | None:
    """The core of the one real-time CPU that the thread is pinned to."""
    cpu = sole_realtime_cpu(case, case.runs_on(task))
    return None if cpu is None else core_of(case.facts, cpu)


def _realtime_vcpus(case: Case, vm: Vm) -> list[Task]:
    return [vcpu for vcpu in vm.vcpus if is_realtime_vcpu(case.profile, vcpu_index(vcpu))]


def _housekeeping_vcpus(case: Case, vm: Vm) -> list[Task]:
    return [vcpu for vcpu in vm.vcpus if not is_realtime_vcpu(case.profile, vcpu_index(vcpu))]


def allocate_running(case: Case, vms: Sequence[Vm]) -> Allocation[Task]:
    pins = {vcpu: case.runs_on(vcpu) for vm in vms for vcpu in _realtime_vcpus(case, vm)}
    others = other_users(case, case.profile.vm_name, vms)
    return allocate_vcpus(case, pins, others.vms, others.domains | others.tasks)


def _plan_pinning(case: Case, vms: Sequence[Vm]) -> _Pinning:
    names = {
        vcpu: f"{vcpu.name} of {vm_label(case.facts, vm)}"
        for vm in vms
        for vcpu in _realtime_vcpus(case, vm)
    }
    allocation = allocate_running(case, vms)
    faults = []
    for vcpu, name in names.items():
        if rival := allocation.rivals.get(vcpu):
            faults.append(
                f"{name} shares a core with {names[rival] if isinstance(rival, Task) else rival}"
            )
        elif vcpu not in allocation.kept:
            faults.append(f"{name} may run on {case.runs_on(vcpu).named()}")
    if allocation.unplaced:
        served = [vcpu_index(vcpu) for vcpu in allocation.cpus] if len(vms) == 1 else []
        return _Pinning(faults, [], remedy_for_shortage(len(allocation.unplaced), served))
    moves = [move_task(vcpu, CpuSet({cpu})) for vcpu, cpu in allocation.given.items()]
    return _Pinning(faults, moves, None)


def _evidence(threads: Iterable[Task], file: str = "status") -> list[str]:
    return [f"{task.folder}/{file}" for task in threads][:20]


def _is_inside(case: Case, vm: Vm) -> bool:
    return any(in_slice(case.facts, task) for task in vm.threads if not task.kernel)


def _fail(
    case: Case,
    vms: Sequence[Vm],
    faults: Sequence[str],
    changes: Sequence[Change],
    manual: str | None,
    file: str = "status",
) -> Fail:
    """Only the VM that the profile names is ever changed."""
    steps = [manual] if manual else []
    if any(not vm.vcpus for vm in vms):
        steps.append(f"{_NAME_THREADS}, so that its vCPUs can be told apart")
    if case.cpus.helper and (outside := [vm for vm in vms if not _is_inside(case, vm)]):
        # Its vCPUs cannot be pinned into the partition, and would keep that from being made.
        changes = ()
        faults = [f"{labels(case, outside)} runs outside {SLICE}", *faults]
        steps.append(
            "when it can be spared, start it again in the partition: with 'rttune vm run', or "
            "from the libvirt definition that an apply has tuned"
        )
    if case.profile.vm_name is None:
        changes = ()
        steps.append("to let rttune change a VM, give its name under [vm] in the profile")
    evidence = _evidence((task for vm in vms for task in vm.threads), file)
    return Fail(some(faults, 2), evidence, changes=changes, manual="; ".join(steps) or None)


def _undecided(case: Case, vms: Sequence[Vm]) -> Verdict:
    found = f"the vCPU threads of {labels(case, vms)} have no names; {_NAME_THREADS}"
    return Unknown(found, [f"/proc/{vm.pid}/task" for vm in vms])


def _realtime_count(case: Case, vm: Vm) -> int:
    indexes = range(command(case.facts, vm.pid).vcpu_count)
    return sum(is_realtime_vcpu(case.profile, index) for index in indexes)


def _too_few(case: Case, vm: Vm, candidates: int) -> bool:
    """Whether that many unnamed threads cannot be all of the VM's real-time vCPUs."""
    return bool(vm.unnamed) and candidates < _realtime_count(case, vm)


def on_realtime(case: Case, threads: Iterable[Task]) -> list[Task]:
    """Without KVM's recovery worker, which starts as a copy of a vCPU and cannot leave that one's
    cpuset. It wakes only while kvm.nx-huge-pages misses, and that check has the cure.
    """
    return [
        task
        for task in threads
        if not task.allowed.isdisjoint(case.cpus.realtime) and not _is_nx_worker(task)
        if not task.kernel or can_get_there(case, task, out_of_reach(case))
    ]


def _is_nx_worker(task: Task) -> bool:
    return task.name.startswith("kvm-nx-lpage")


def _evictions(case: Case, threads: Iterable[Task]) -> list[Change]:
    """A FIFO thread that may spin must not be let loose on the housekeeping CPUs."""
    stray = [task for task in on_realtime(case, threads) if not task.bound]
    moves = [move_task(task, refuge_of(case, task)) for task in stray]
    fifo = [task for task in stray if task.policy in ("fifo", "rr") and not task.kernel]
    return [*moves, *map(run_normally, fifo)]


@vm_rule("vm.vcpu-pinning")
def vcpu_pinning(case: Case, vms: Sequence[Vm]) -> Verdict:
    faults, moves, shortage = _plan_pinning(case, vms)
    faults += [
        f"{vm_label(case.facts, vm)} has fewer threads pinned to a real-time core than vCPUs"
        for vm in vms
        if _too_few(case, vm, len({_pinned_core(case, task) for task in vm.unnamed} - {None}))
    ]
    changes: list[Change] = [*moves]
    for vm in vms:
        label, keeping_house = vm_label(case.facts, vm), _housekeeping_vcpus(case, vm)
        if absent := vm.vcpus and absent_realtime_vcpus(case.profile, map(vcpu_index, vm.vcpus)):
            faults.append(f"{label} has no vCPU {absent}")
            shortage = "correct vm.realtime_vcpus in the profile; vCPUs count from 0"
            continue
        for vcpu in on_realtime(case, keeping_house):
            faults.append(f"housekeeping {vcpu.name} of {label} may run on {vcpu.allowed.named()}")
        changes += _evictions(case, keeping_house)
    if faults:
        return _fail(case, vms, faults, changes, shortage)
    if unnamed := [vm for vm in vms if not vm.vcpus]:
        return _undecided(case, unnamed)
    vcpus = [vcpu for vm in vms for vcpu in _realtime_vcpus(case, vm)]
    cpus = CpuSet(cpu for vcpu in vcpus for cpu in case.runs_on(vcpu))
    found = f"{plural(len(vcpus), 'vCPU')} of {labels(case, vms)} pinned to {cpus.named()}"
    return Pass(found, _evidence(vcpus))


def _has_low_realtime_priority(task: Task) -> bool:
    return task.policy in ("fifo", "rr") and (task.priority or 0) < IRQ_THREAD_PRIORITY


def _schedule(task: Task) -> str:
    return f"{task.policy} {task.priority}" if task.priority else f"policy {task.policy}"


@vm_rule("vm.vcpu-priority")
def vcpu_priority(case: Case, vms: Sequence[Vm]) -> Verdict:
    scheduled_tasks(case.facts)
    wrong = [
        (vm, vcpu)
        for vm in vms
        for vcpu in _realtime_vcpus(case, vm)
        if not _has_low_realtime_priority(vcpu)
    ]
    faults = [
        f"{task.name} of {vm_label(case.facts, vm)} has {_schedule(task)}" for vm, task in wrong
    ]
    faults += [
        f"the threads of {vm_label(case.facts, vm)} have {some(map(_schedule, vm.unnamed), 2)}"
        for vm in vms
        if _too_few(case, vm, sum(map(_has_low_realtime_priority, vm.unnamed)))
    ]
    keeping_house = [vcpu for vm in vms for vcpu in _housekeeping_vcpus(case, vm)]
    greedy = [vcpu for vcpu in keeping_house if vcpu.policy in ("fifo", "rr")]
    faults += [f"housekeeping {vcpu.name} has {_schedule(vcpu)}" for vcpu in greedy]
    if faults:
        _, moves, shortage = _plan_pinning(case, vms)
        changes: list[Change] = [*map(run_normally, greedy)]
        # A FIFO vCPU starves whatever shares its CPU, so the priority never comes alone.
        if wrong and not shortage:
            changes += moves
            changes += _evictions(case, [*keeping_house, *(t for vm in vms for t in vm.emulator)])
            changes += [run_fifo(vcpu, FIFO_PRIORITY) for _, vcpu in wrong]
        return _fail(case, vms, faults, changes, shortage, "stat")
    if unnamed := [vm for vm in vms if not vm.vcpus]:
        return _undecided(case, unnamed)
    vcpus = [vcpu for vm in vms for vcpu in _realtime_vcpus(case, vm)]
    if not vcpus:
        return Unknown(f"{labels(case, vms)} has none of the vCPUs of vm.realtime_vcpus")
    found = f"the real-time vCPUs of {labels(case, vms)} have {some(map(_schedule, vcpus), 3)}"
    return Pass(found, _evidence(vcpus, "stat"))


def _greedy_helpers(case: Case, vm: Vm) -> list[Task]:
    return [
        task
        for task in vm.emulator
        if task.policy in ("fifo", "rr") and not task.kernel and not _is_nx_worker(task)
        if task.allowed.isdisjoint(case.cpus.realtime)
    ]


@vm_rule("vm.emulator-threads")
def emulator_threads(case: Case, vms: Sequence[Vm]) -> Verdict:
    faults, undecided, vcpu_in_the_way = [], [], False
    for vm in vms:
        label, where = vm_label(case.facts, vm), case.cpus.realtime.named()
        if stray := on_realtime(case, vm.emulator):
            faults.append(f"{some((task.name for task in stray), 3)} of {label} may run on {where}")
        if maybe := on_realtime(case, vm.unnamed):
            undecided.append(vm)
            if not stray and len(maybe) > _realtime_count(case, vm):
                faults.append(f"{label} has more threads on {where} than vCPUs")
        if fifo := _greedy_helpers(case, vm):
            names = some((task.name for task in fifo), 3)
            faults.append(
                f"real-time priority lets {names} of {label} starve the housekeeping CPUs"
            )
        starved = CpuSet(cpu for vcpu in vm.vcpus if vcpu.realtime for cpu in vcpu.allowed)
        if starved := starved & case.cpus.housekeeping:
            vcpu_in_the_way = True
            faults.append(f"a real-time vCPU of {label} may starve QEMU on {starved.named()}")
    if faults:
        changes = _evictions(case, (task for vm in vms for task in vm.emulator))
        changes += [run_normally(task) for vm in vms for task in _greedy_helpers(case, vm)]
        changes += [
            run_normally(v) for vm in vms for v in _housekeeping_vcpus(case, vm) if v.realtime
        ]
        _, moves, shortage = _plan_pinning(case, vms) if vcpu_in_the_way else ([], [], None)
        miss = _fail(case, vms, faults, [*changes, *moves], shortage)
        # Before 6.4, vhost is a kernel thread too. nohz_full says where a new one may run.
        strays = [on_realtime(case, vm.emulator) for vm in vms]
        only_new_kthreads = len(faults) == sum(all(t.kernel for t in s) for s in strays if s)
        return replace(miss, ends_with="boot.nohz-full") if only_new_kthreads else miss
    if undecided:
        return _undecided(case, undecided)
    found = f"the emulator threads of {labels(case, vms)} keep off {case.cpus.realtime.named()}"
    return Pass(found, _evidence(task for vm in vms for task in vm.emulator))


@rule("vm.best-effort-placement")
def best_effort_placement(case: Case) -> Verdict:
    vms, where = judged_vms(case), case.cpus.realtime.named()
    if not vms:
        others = running_vms(case.facts)
        return NotApplicable("every VM is part of the workload" if others else "no VM is running")
    stray = on_realtime(case, (task for vm in vms for task in vm.threads))
    if not stray:
        evidence = [f"/proc/{vm.pid}/task" for vm in vms]
        return Pass(f"no thread of {labels(case, vms)} may run on {where}", evidence)
    owners = labels(case, [vm for vm in vms if on_realtime(case, vm.threads)])
    found = f"{plural(len(stray), 'thread')} of {owners} may run on {where}"
    return Fail(found, _evidence(stray), changes=_evictions(case, stray))
