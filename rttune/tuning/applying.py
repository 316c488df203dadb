"""An apply from start to end: preview, lock, change, persist, audit again."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from typing import NamedTuple

from rttune.audit.applied import Intent, ThisBoot, locate_cores
from rttune.audit.catalogue import SITE_CHECKS, select_checks
from rttune.audit.changes import MoveIrq
from rttune.audit.results import Audit, Result
from rttune.audit.vfio_safety import cleared_devices
from rttune.errors import RttuneError
from rttune.facts import isolation
from rttune.host.background import with_spare_work
from rttune.host.base import NoEvidence
from rttune.host.writable import WritableHost
from rttune.tuning import execution, journal, own_files, persistence, reboot_due, watch_service
from rttune.tuning.convergence import Scope, kernel_fix
from rttune.tuning.executor import DidNotTake, Executor
from rttune.tuning.file_settings import digest
from rttune.tuning.link_guard import cleared_link
from rttune.tuning.outcomes import ApplyResult, Preview
from rttune.tuning.plan import Mode, Plan, make_plan, with_old_values
from rttune.tuning.postponing import (
    left_to_next_boot,
    postpone,
    refuse,
    spare_running_workload,
    still_waiting,
)
from rttune.tuning.preconditions import refuse_during_campaign, require_writable
from rttune.tuning.rollback import RollbackPlan, in_effect, plan_rollback
from rttune.tuning.rollback_run import carry_out_rollback
from rttune.tuning.rt_kernel import CHECK as KERNEL_CHECK
from rttune.tuning.stock_view import StockView
from rttune.tuning.subject import Subject
from rttune.tuning.trial import read_kernel_trial
from rttune.tuning.workload_guard import WorkloadGuard


class ApplyRequest(NamedTuple):
    only: Sequence[str] = ()
    skip: Sequence[str] = ()
    mode: Mode = "persistent"
    irqs: frozenset[int] | None = None  # move only these
    accept_boot_changes: bool = False  # those of the next boot menu that are not rttune's
    force: bool = False  # take back even what a running workload relies on
    kernel: bool = True  # whether it may install and stage one, given the profile's consent

    def options(self) -> list[str]:
        """The words that ask for the same on the command line."""
        words = []
        for glob in self.only:
            words += ["--only", glob]
        for glob in self.skip:
            words += ["--skip", glob]
        return words if self.mode == "persistent" else [*words, f"--{self.mode}"]


def dry_run(subject: Subject, request: ApplyRequest) -> Preview:
    """It needs no root, and works on a dump."""
    return Preview(_plan(subject, request), None)


def for_script(subject: Subject, request: ApplyRequest) -> Preview:
    """Nothing is postponed: the script looks for a workload when it runs."""
    plan = _whole_plan(subject, request)
    if plan.persistent and (change := kernel_fix(plan.audit)):
        raise RttuneError(
            f"A script cannot {change.describe()}, as {KERNEL_CHECK} asks.",
            f"Run rttune apply on that machine, or add --skip {KERNEL_CHECK}.",
        )
    if plan.takes_back:
        raise RttuneError(
            "This plan takes back changes of an earlier apply, which a script cannot do.",
            "Run rttune apply on that machine, or roll back there first.",
        )
    return Preview(plan, None)


def preview(subject: Subject, request: ApplyRequest) -> Preview:
    """The full plan for this machine. It refuses what could not be carried out."""
    host = require_writable(subject.case.facts.host)
    if subject.site_checks:
        _refuse_loose_site_checks(host)
    if request.mode == "runtime-only":
        return Preview(_plan(subject, request), [])
    persistence.refuse_if_it_cannot_last(host)
    with with_spare_work(lambda: digest(persistence.code_for(host))):
        plan = _plan(subject, request)
    intent = _intent(subject, request, subject.applied.persistent)
    steps = persistence.persistence_steps(host, intent)
    if not persistence.needs_follower(intent):
        steps += own_files.unit_removals(subject.case.facts, (persistence.FOLLOWER_PATH,))
    if watch_service.is_enabled(host, after=plan.steps):
        steps += watch_service.unit_steps(host, subject.case)
    return Preview(plan, with_old_values(host, steps))


def _audit(subject: Subject, request: ApplyRequest) -> Audit:
    audit = subject.audit(request.only, request.skip)
    if request.irqs is None:
        return audit
    return audit._replace(results=[_moving_only(request.irqs, r) for r in audit.results])


def _moving_only(irqs: frozenset[int], result: Result) -> Result:
    if result.fix is None:
        return result
    changes = [c for c in result.fix.changes if not isinstance(c, MoveIrq) or c.irq in irqs]
    return result._replace(fix=result.fix._replace(changes=changes))


def _plan(subject: Subject, request: ApplyRequest) -> Plan:
    facts = subject.case.facts
    guard = WorkloadGuard(facts.host, subject.case)
    plan = refuse(_whole_plan(subject, request), lambda step: guard.refusal(step.setting, facts))
    if plan.afresh and not request.force:
        plan = spare_running_workload(plan, subject.applied.tuned_for(facts))
    plan = postpone(plan, lambda step: guard.reason(step.setting, step.value, facts))
    if plan.persistent and (kernel_fix(plan.audit) or read_kernel_trial(facts)):
        from rttune.tuning.rt_kernel.within_apply import with_kernel

        plan = with_kernel(plan, None if request.force else guard, request.kernel)
    return plan


def _whole_plan(subject: Subject, request: ApplyRequest) -> Plan:
    applied = subject.applied
    lasting = _checks(subject, request, applied.persistent)
    this_boot = _checks(subject, request, applied.intent)
    if request.mode != "runtime-only":
        this_boot |= lasting
    in_order = subject.catalogue.values()
    scope = Scope(
        [check for check in in_order if check.id in lasting],
        [check for check in in_order if check.id in this_boot],
        # The running kernel is not as that profile says while something has yet to go back.
        None if any(one.taken_back for one in applied.this_boot.postponed) else applied.intent,
    )
    plan = make_plan(_audit(subject, request), request.mode, scope, applied.this_boot.pending)
    if applied.intent and (former := applied.intent.reserved - subject.case.cpus.reserved):
        with suppress(NoEvidence):
            if isolated := former & isolation.domain_isolated(subject.case.facts).cpus:
                note = f"The running kernel keeps {isolated.named()} isolated until a reboot."
                return plan._replace(warnings=[*plan.warnings, note])
    return plan


def carry_out(
    subject: Subject,
    request: ApplyRequest,
    approved: Preview | None = None,
    show: Callable[[Preview], None] = lambda preview: None,
    *,
    by_campaign: bool = False,
    kind: journal.Kind = "apply",
) -> ApplyResult:
    """Without an ``approved`` preview the plan is made under the lock, and given to ``show``."""
    host = require_writable(subject.case.facts.host)
    request = request._replace(kernel=False) if by_campaign else request
    with journal.locked(host):
        if not by_campaign:
            refuse_during_campaign(host)
        _refuse_on_top_of_a_trial(host)
        if interrupted(host):
            raise RttuneError("An earlier apply was interrupted.", "Run 'rttune rollback' first.")
        subject = subject.looked_at_again()
        fresh = preview(subject, request)
        if approved is None:
            show(fresh)
            if not request.accept_boot_changes:
                refuse_foreign_changes(fresh.plan.foreign)
        elif _outgrows(fresh, approved):
            raise RttuneError(
                "The machine has changed since the plan was shown, so nothing was applied.",
                "Apply again to see the new plan.",
            )
        profile, persistent = subject.case.profile.name, fresh.plan.persistent
        guard = WorkloadGuard(host, subject.case)
        executor = Executor(host, kind, profile, persistent, guard)
        if fresh.changes_anything:
            try:
                reboot_due.note_how_it_booted(host)
            except OSError as error:
                raise executor.journal_failed(error) from None
        pause = watch_service.paused(host, executor.problems, start=persistent)
        with pause if fresh.changes_anything else nullcontext():
            _change(subject, request, fresh, executor)
        after = subject.looked_at_again().audit(request.only, request.skip)
        due = reboot_due.note_what_is_due(host)
    return ApplyResult(fresh.plan, executor.id, executor.outcomes, executor.problems, after, due)


def refuse_foreign_changes(foreign: Sequence[str]) -> None:
    if foreign:
        raise RttuneError(
            f"The next boot menu would change in ways that are not rttune's, so nothing was "
            f"changed. {' '.join(foreign)}",
            "Bring the menu and /etc/default/grub into agreement first, or accept these changes "
            "with --accept-boot-changes on 'rttune apply' or 'rttune confirm'.",
        )


def _outgrows(fresh: Preview, approved: Preview) -> bool:
    """Nobody is asked about an empty plan, so it covers not even a task or an IRQ."""
    unasked = fresh.changes_anything and not approved.changes_anything
    return unasked or fresh.plan.fingerprint != approved.plan.fingerprint


def interrupted(host: WritableHost) -> int | None:
    """The id of an apply that never finished and has not been rolled back."""
    applies = (one for one in in_effect(host) if one.kind != "trial")
    return next((one.id for one in applies if not one.finished), None)


def _refuse_on_top_of_a_trial(host: WritableHost) -> None:
    """The trial could then not be taken back without the apply."""
    if trials := [one.id for one in in_effect(host) if one.kind == "trial"]:
        raise RttuneError(
            "A campaign's trial is still in effect.",
            f"End the campaign with 'rttune campaign abort', or run 'rttune rollback {trials[0]}'.",
        )


def rollback_needed_first(host: WritableHost) -> RollbackPlan | None:
    """That of an interrupted apply. It refuses if no apply can follow, so call it before asking."""
    refuse_during_campaign(host)
    _refuse_on_top_of_a_trial(host)
    if interrupted(host) is None:
        return None
    # An apply that is still running has not finished either; the lock tells them apart.
    with journal.locked(host):
        transaction_id = interrupted(host)
        return None if transaction_id is None else plan_rollback(host, transaction_id)


def roll_back_interrupted(host: WritableHost, approved: RollbackPlan) -> None:
    if not carry_out_rollback(host, approved).complete:
        raise RttuneError("It could not be rolled back in full.", "'rttune rollback' tells why.")


def _change(subject: Subject, request: ApplyRequest, fresh: Preview, executor: Executor) -> None:
    earlier = subject.applied.this_boot
    plan = execution.change_machine(fresh.plan, executor)
    pending = execution.finish_boot_line(plan, executor)
    if plan.kernel:
        from rttune.tuning.rt_kernel.staging import stage_kernel

        pending -= set() if stage_kernel(plan.kernel, executor) else {KERNEL_CHECK}
    outcomes = executor.outcomes
    # What the boot unit had to leave out is not pending: the next boot would be no different.
    waiting = [one for one in earlier.postponed if one.taken_back or one.check in earlier.pending]
    postponed = (*still_waiting(waiting, plan, outcomes), *left_to_next_boot(plan, outcomes))
    pending |= {one.check for one in postponed if not one.taken_back}
    pending -= {step.check for step, result, _ in outcomes if result == "failed"}
    runtime_intent = None
    if plan.persistent:
        try:
            executor.perform_all(fresh.persistence or ())
        except DidNotTake as problem:
            executor.problems.append(f"The boot unit is not in place: {problem}")
        # A boot that hung says nothing about what has been applied since.
        if executor.entries and executor.host.exists(persistence.unfinished_mark()):
            with suppress(OSError):
                executor.host.remove(persistence.unfinished_mark())
    lasting = _checks(subject, request, subject.applied.persistent)
    if not plan.persistent or _checks(subject, request, subject.applied.intent) - lasting:
        runtime_intent = _intent(subject, request, subject.applied.intent)
    intent = subject.applied.intent
    if not plan.persistent and intent and intent.reserved == subject.case.cpus.reserved:
        pending = earlier.pending
    refused = earlier.refused_irqs | execution.refused_irqs(executor.outcomes)
    notes = ThisBoot(pending, refused, runtime_intent, tuple(sorted(postponed)))
    execution.note_this_boot(executor, notes, earlier)
    execution.reload_systemd_if_needed(executor)
    executor.finish()
    execution.start_follower_if_needed(executor)


def _checks(subject: Subject, request: ApplyRequest, earlier: Intent | None) -> set[str]:
    """With the same profile, --only adds to the checks that stand, and --skip takes away."""
    checks = {check.id for check in select_checks(subject.catalogue, request.only, request.skip)}
    if earlier and earlier.profile.name == subject.case.profile.name:
        unskipped = select_checks(subject.catalogue, (), request.skip)
        checks |= {check.id for check in unskipped if check.id in earlier.checks}
    return checks


def _intent(subject: Subject, request: ApplyRequest, earlier: Intent | None) -> Intent:
    facts, cpus, profile = subject.case.facts, subject.case.cpus, subject.case.profile
    checks = _checks(subject, request, earlier)
    known = earlier.devices if earlier and "kvm.vfio" in checks else {}
    devices = {address: known[address] for address in profile.passthrough if address in known}
    if "kvm.vfio" in _checks(subject, request, None):
        with suppress(NoEvidence):
            devices = cleared_devices(facts, profile.passthrough)
    stock = StockView(facts).with_cpus_online().case(subject.case)
    cores = locate_cores(stock.facts, stock.cpus, earlier)
    link = cleared_link(facts, profile, earlier)
    return Intent(
        profile, cpus.reserved, cores, tuple(sorted(checks)), subject.site_checks, devices, link
    )


def _refuse_loose_site_checks(host: WritableHost) -> None:
    for name in host.listdir(SITE_CHECKS):
        if loose := persistence.not_roots_alone(host, f"{SITE_CHECKS}/{name}"):
            raise RttuneError(
                f"Others than root can change {loose}, and so what the site checks write.",
                f"Run: chown root: {loose} && chmod go-w {loose}",
            )
