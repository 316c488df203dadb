"""Carrying out a plan, in dependency order. The caller holds the lock."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from rttune.audit.applied import ThisBoot, encode_this_boot
from rttune.audit.catalogue import Check
from rttune.audit.changes import Stage
from rttune.audit.results import Audit
from rttune.audit.runner import SAMPLED, run_audit
from rttune.facts.base import Facts
from rttune.facts.tasks import Task, tasks
from rttune.host.base import Host, NoEvidence
from rttune.host.writable import Ownership
from rttune.tuning import trial
from rttune.tuning.boot.carry_out import carry_out
from rttune.tuning.boot.plan import BootPlan
from rttune.tuning.convergence import runtime_fixes
from rttune.tuning.domain_steps import unsafe_to_define
from rttune.tuning.executor import DidNotTake, Executor, Outcome
from rttune.tuning.file_settings import File, file_value
from rttune.tuning.kernel_settings import IrqCpus, TaskCpus, TaskPolicy, systemctl
from rttune.tuning.persistence import FOLLOWER, FOLLOWER_PATH, PERSISTENCE, this_boot_path
from rttune.tuning.plan import Plan, plan_runtime, with_old_values
from rttune.tuning.rivals import owner_of
from rttune.tuning.settings import Gone, Setting
from rttune.tuning.steps import Step
from rttune.tuning.translate import SYSTEMD
from rttune.tuning.undo import undo_entry

_SWEEPS = 3
_WENT_WELL = ("changed", "unchanged")


def change_machine(plan: Plan, executor: Executor) -> Plan:
    """Make the plan's steps, and return the plan as it stands once CPUs have come and gone."""
    swept = _to_sweep(plan)
    for step, reason in plan.postponed:
        executor.postpone(step, reason)
    for step, reason in plan.refused:
        executor.refuse(step, reason)
    # CPUs come back first: only then can it be told which of them are to go.
    for waking in (True, False):
        topology = [
            step
            for step in plan.steps
            if step.stage == Stage.TOPOLOGY and (step.setting in plan.taken_back) == waking
        ]
        for step in topology:
            executor.perform(step)
        if topology:
            plan = _planned_again(plan, executor.held_back)
    steps = [step for step in plan.steps if Stage.TOPOLOGY < step.stage < Stage.RESTARTS]
    _perform(steps, plan.audit, executor)
    if restarts := [step for step in plan.steps if step.stage == Stage.RESTARTS]:
        reload_systemd_if_needed(executor)
        _perform(restarts, plan.audit, executor)
    _sweep(plan, swept, executor)
    return plan


def _perform(steps: Sequence[Step], audit: Audit, executor: Executor) -> None:
    judged: dict[int, Task] = {}
    if any(isinstance(step.setting, TaskCpus) for step in steps):
        judged = {task.tid: task for task in tasks(audit.case.facts) if not task.kernel}
    for step in steps:
        if step.stage == Stage.PRIORITIES and _is_unpinned(step.setting, executor.outcomes):
            executor.note(Outcome(step, "failed", "no priority is set until its VM is pinned"))
        elif reason := unsafe_to_define(audit.case, step, executor.outcomes):
            executor.note(Outcome(step, "failed", reason))
        elif not _placed_since(executor.host, step.setting, judged):
            executor.perform(step)


def _is_unpinned(setting: Setting, outcomes: Sequence[Outcome]) -> bool:
    """A FIFO vCPU starves whatever shares its CPUs, so its priority never comes alone."""
    return isinstance(setting, TaskPolicy) and any(
        result == "failed"
        and isinstance(step.setting, TaskCpus)
        and step.setting.pid == setting.pid
        for step, result, _ in outcomes
    )


def _placed_since(host: Host, setting: Setting, judged: Mapping[int, Task]) -> bool:
    """At boot, a workload may pin itself after it was judged. The sweep then judges it anew."""
    if isinstance(setting, TaskCpus) and (then := judged.get(setting.tid)):
        with suppress(Gone, NoEvidence):
            now = setting.task(host)
            return now.allowed != then.allowed or (now.realtime and not then.realtime)
    return False


def _planned_again(plan: Plan, held_back: Sequence[Outcome]) -> Plan:
    """The same checks on the new topology. Files and the kernel line stay as they were approved."""
    checks = [result.check for result in plan.audit.results if result.check.id in plan.checks]
    audit = run_audit(plan.audit.case.looked_at_again(), () if plan.afresh else checks)
    again = plan_runtime(audit, plan.mode, plan.scope, plan.afresh)
    at_first = {step.setting: step.before for step in plan.steps}
    held = {outcome.step.setting for outcome in held_back}
    steps = [
        step._replace(before=at_first.get(step.setting, step.before))
        for step in again.steps
        if step.setting not in held
    ]
    files = [step for step in plan.steps if isinstance(step.setting, File) or step.setting.durable]
    return plan._replace(
        audit=plan.audit._replace(case=audit.case),
        steps=sorted([*steps, *files], key=lambda step: step.stage),
        taken_back=again.taken_back | (plan.taken_back & {*held, *(s.setting for s in files)}),
    )


def _to_sweep(plan: Plan) -> list[Check]:
    """The checks whose subjects can slip through while the plan is carried out.

    A task that forked before it was moved has children that nobody has moved yet. IRQs move when
    a CPU goes offline, and irqbalance moves them up to the moment when it is stopped. A kernel
    thread that isolcpus kept on such a CPU wakes on any other that its mask allows. A fix of the
    link may renew its IRQs, start its NAPI threads, or change what it has negotiated.
    """
    if plan.scope and plan.afresh:
        # What is taken back for one check may have been serving another as well.
        return [check for check in plan.scope.this_boot if check.id not in SAMPLED]
    ids = {step.check for step in plan.steps if isinstance(step.setting, TaskCpus)}
    unsettled = any(step.stage in (Stage.TOPOLOGY, Stage.SERVICES) for step in plan.steps)
    if unsettled and not owner_of(plan.audit.case.facts, "irq.affinity"):
        ids.add("irq.affinity")
    if any(step.stage == Stage.TOPOLOGY for step in plan.steps):
        ids.add("isol.kthreads")
    checks = [result.check for result in plan.audit.results]
    if any(step.check.startswith("link.") for step in plan.steps):
        ids |= {"irq.affinity", "irq.thread-priority", "isol.kthreads"}
        checks = list(plan.scope.this_boot) if plan.scope else checks
        ids |= {check.id for check in checks if check.layer == "link"} - set(SAMPLED)
    return [check for check in checks if check.id in ids]


def _sweep(plan: Plan, checks: Sequence[Check], executor: Executor) -> None:
    for _ in range(_SWEEPS if checks else 0):
        tried = {(outcome.step.setting, outcome.step.value) for outcome in executor.outcomes}
        refused = {o.step.setting for o in executor.outcomes if o.result not in _WENT_WELL}
        audit = run_audit(plan.audit.case.looked_at_again(), checks)
        fresh = [
            step
            for step in runtime_fixes(audit)
            if isinstance(step.setting, TaskCpus | IrqCpus)
            or step.check.startswith(("link.", "irq.thread-priority"))
            or (plan.afresh and Stage.MASKS <= step.stage <= Stage.PRIORITIES)
            if (step.setting, step.value) not in tried and step.setting not in refused
        ]
        fresh.sort(key=lambda step: step.stage)
        if not fresh:
            return
        _perform(with_old_values(executor.host, fresh), audit, executor)


def change_boot_line(boot: BootPlan, executor: Executor, then: Sequence[Step] = ()) -> bool:
    """All of it or none: a boot configuration that fails its check is put back at once."""
    first = len(executor.entries)
    try:
        carry_out(boot, executor)
        executor.perform_all(then)
    except DidNotTake as problem:
        newest_first = executor.entries[first:][::-1]
        undone = [undo_entry(executor.host, executor.id or 0, entry) for entry in newest_first]
        left = ", ".join(result.entry.setting.label for result in undone if result.left_over)
        executor.problems.append(
            f"The kernel arguments were not staged ({problem}), and {left} could not be put back. "
            "Roll back before you reboot."
            if left
            else f"The kernel arguments stay as they were: {problem}"
        )
        return False
    return True


def finish_boot_line(plan: Plan, executor: Executor) -> frozenset[str]:
    """Stage the plan's kernel arguments, and return the checks that now wait for a reboot."""
    host, staged = executor.host, True
    if plan.boot and plan.edits_boot_line:
        edits = [edit for _, edit in plan.all_edits]
        then = trial.begin_trial_steps(Facts(host), edits) if plan.boot.once else []
        staged = change_boot_line(plan.boot, executor, then)
    return plan.after_reboot - (set() if staged else {check for check, _ in plan.edits})


def refused_irqs(outcomes: Collection[Outcome]) -> frozenset[int]:
    return frozenset(
        outcome.step.setting.irq
        for outcome in outcomes
        if isinstance(outcome.step.setting, IrqCpus) and outcome.result in ("unmovable", "deferred")
    )


def note_this_boot(executor: Executor, notes: ThisBoot, earlier: ThisBoot) -> None:
    facts = Facts(executor.host)
    content = encode_this_boot(notes, facts)
    if content != encode_this_boot(earlier, facts):
        file = File(this_boot_path(), True, content)
        executor.perform(Step("notes", file, file_value(content, Ownership(0o644))))


def reload_systemd_if_needed(executor: Executor) -> None:
    if any(
        isinstance(e.setting, File) and e.setting.path.startswith(SYSTEMD) for e in executor.entries
    ):
        # The files are right either way, and the next boot reads them.
        with suppress(OSError):
            systemctl(executor.host, "daemon-reload")


def start_follower_if_needed(executor: Executor) -> None:
    """It needs no undo: it ends by itself when its unit file is gone."""
    host = executor.host
    if any(entry.check == PERSISTENCE for entry in executor.entries) and host.exists(FOLLOWER_PATH):
        try:
            systemctl(host, "restart", FOLLOWER)
        except OSError as error:
            executor.problems.append(f"{FOLLOWER} has not started: {error.strerror}")
