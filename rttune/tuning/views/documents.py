"""The documents of apply, rollback, history and status."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from typing_extensions import NotRequired, TypedDict

from rttune.audit.applied import Postponement
from rttune.audit.views.document import AuditDocument, audit_document
from rttune.host.records import Describes, as_document
from rttune.host.redaction import public_line, public_record
from rttune.tuning.campaign_progress import CampaignProgress, CampaignProgressDocument
from rttune.tuning.journal import Entry, Transaction
from rttune.tuning.outcomes import ApplyResult, Preview, TuningStatus
from rttune.tuning.plan import Mode, Plan
from rttune.tuning.rollback import RollbackPlan, RolledBack
from rttune.tuning.steps import Step
from rttune.tuning.trial import TrialState
from rttune.tuning.views.plan_terminal import public_value, remedy, unplanned


class ChangeDocument(TypedDict):
    check: str
    setting: dict[str, Any]
    old: str | None
    new: str
    result: str | None
    reason: str | None


class BootDocument(TypedDict):
    loader: str | None
    old: str | None
    new: str | None
    once: bool
    manual: str | None
    taken_back: NotRequired[list[str]]  # the arguments of earlier applies that go
    foreign: NotRequired[list[str]]  # what else the next boot menu changes


class RealtimeKernelDocument(TypedDict):
    release: str | None  # the kernel that the next boot tries; null if it is yet to be installed
    default: str  # the one that stays the default until a confirm
    packages: dict[str, str] | None  # what apt installs, with versions; null if it was not asked
    foreign: list[str]  # what else the next boot menu changes


class ApplyDocument(TypedDict):
    schema: Literal["rttune.apply/1"]
    dry_run: bool
    id: int | None
    mode: Mode
    changes: list[ChangeDocument]
    taken_back: NotRequired[list[str]]  # the settings among them that go back to stock
    boot: BootDocument | None
    kernel: NotRequired[RealtimeKernelDocument | None]
    reboot: bool
    warnings: list[str]
    problems: list[str]
    remaining: dict[str, str]
    readiness_before: int | None
    audit: AuditDocument  # afterwards; for a dry run, as it is


class TransactionDocument(TypedDict):
    id: int
    kind: str
    time: str
    profile: str
    persistent: bool
    state: str
    changes: list[ChangeDocument]


class HistoryDocument(TypedDict):
    schema: Literal["rttune.history/1"]
    transactions: list[TransactionDocument]


class RollbackDocument(TypedDict):
    schema: Literal["rttune.rollback/1"]
    dry_run: bool
    ids: list[int]
    changes: list[ChangeDocument]
    problems: list[str]
    leftovers: NotRequired[list[str]]  # found by searching, beyond what the journal holds
    stays: NotRequired[list[str]]  # a kernel's package, and what keeps it from being the default
    complete: bool | None
    reboot: bool


class NextStepDocument(TypedDict):
    leg: str  # of the path: profile, kernel, fixes, reboot, measurement or sign-off
    action: str
    title: str
    why: str
    command: str | None


class StatusDocument(TypedDict):
    schema: Literal["rttune.status/1"]
    profile: str | None
    rt_cpus: str | None
    allow: list[str]
    persistent: bool
    ids: list[int]
    pending: list[str]
    # The writes that a workload was in the way of.
    postponed: NotRequired[list[Annotated[dict[str, Any], Describes(Postponement)]]]
    trial: TrialState | None
    trial_kernel: NotRequired[str | None]  # the release, where the trial is a kernel's
    boot_unit: str
    next_kernel: str | None
    problems: list[str]
    reboot_due: NotRequired[list[str]]  # what has been taken back, and lasts until a reboot
    notes: NotRequired[list[str]]
    campaign: CampaignProgressDocument | None  # the latest
    next_step: NotRequired[NextStepDocument | None]  # the guide fills it in


def _public(field: str, value: Any) -> Any:
    """The settings of boot files hold kernel arguments, to take them out again."""
    if field == "change":
        return public_record(value)
    return public_line(value) if field.startswith(("old_", "new_")) else value


def _change(step: Step, result: str | None = None, reason: str = "") -> ChangeDocument:
    return ChangeDocument(
        check=step.check,
        setting={name: _public(name, value) for name, value in step.setting.record().items()},
        old=step.before and public_value(step.setting, step.before),
        new=public_value(step.setting, step.value),
        result=result,
        reason=reason or None,
    )


def _undo(entry: Entry) -> Step:
    return Step(entry.check, entry.setting, entry.before, before=entry.after)


def _kernel_document(plan: Plan) -> RealtimeKernelDocument | None:
    if (kernel := plan.kernel) is None:
        return None
    packages = {one.name: one.version for one in kernel.apt.packages} if kernel.apt else None
    return RealtimeKernelDocument(
        release=kernel.release,
        default=kernel.default,
        packages=packages,
        foreign=list(plan.foreign),
    )


def apply_document(subject: Preview | ApplyResult) -> ApplyDocument:
    plan = subject.plan
    boot = None
    if plan.boot:
        boot = BootDocument(
            loader=plan.boot.loader,
            old=plan.boot.before and public_line(plan.boot.before),
            new=plan.boot.after and public_line(plan.boot.after),
            once=plan.boot.once,
            manual=plan.boot.manual,
            taken_back=[public_line(word) for word in plan.boot.taken_back],
            foreign=list(plan.foreign),
        )
    done = subject if isinstance(subject, ApplyResult) else None
    if isinstance(subject, ApplyResult):
        changes = [
            _change(*outcome) for outcome in subject.outcomes if outcome.result != "unchanged"
        ]
    else:
        steps = (*plan.steps, *(plan.boot.steps if plan.boot else ()), *(subject.persistence or ()))
        changes = [_change(step) for step in (*steps, *(plan.kernel.steps if plan.kernel else ()))]
        result = "postponed" if plan.persistent else "failed"
        changes += [_change(step, result, reason) for step, reason in plan.postponed]
        changes += [_change(step, "failed", f"refused: {why}") for step, why in plan.refused]
    left = done.after.results if done else unplanned(plan)
    return ApplyDocument(
        schema="rttune.apply/1",
        dry_run=done is None,
        id=done.transaction_id if done else None,
        mode=plan.mode,
        changes=changes,
        taken_back=[step.setting.label for step in plan.steps if step.setting in plan.taken_back],
        boot=boot,
        kernel=_kernel_document(plan),
        reboot=done.reboot if done else plan.needs_reboot,
        warnings=list(plan.warnings),
        problems=list(done.problems) if done else [],
        remaining={
            r.check.id: remedy(r, plan, done.outcomes if done else ()) for r in left if r.missed
        },
        readiness_before=plan.audit.readiness,
        audit=audit_document(done.after if done else plan.audit),
    )


def history_document(history: Sequence[Transaction]) -> HistoryDocument:
    transactions = [
        TransactionDocument(
            id=transaction.id,
            kind=transaction.kind,
            time=transaction.time,
            profile=transaction.profile,
            persistent=transaction.persistent,
            state=transaction.state,
            changes=[
                _change(
                    Step(e.check, e.setting, e.after, before=e.before),
                    "undone" if e.undone else None,
                )
                for e in transaction.entries
            ],
        )
        for transaction in history
    ]
    return HistoryDocument(schema="rttune.history/1", transactions=transactions)


def rollback_document(undoing: RollbackPlan, done: RolledBack | None) -> RollbackDocument:
    if done:
        changes = [_change(_undo(entry), result, reason) for entry, result, reason in done.results]
    else:
        reasons = [(e, undoing.postponed.get(e.setting, "")) for e in undoing.open_entries]
        changes = [_change(_undo(e), "postponed" if why else None, why) for e, why in reasons]
    return RollbackDocument(
        schema="rttune.rollback/1",
        dry_run=done is None,
        ids=[transaction.id for transaction in undoing.transactions],
        changes=changes,
        problems=list(done.problems if done else undoing.stranded),
        leftovers=list(done.removed if done else undoing.unrecorded),
        stays=[setting.label for setting in undoing.staying],
        complete=done.complete if done else None,
        reboot=done.reboot if done else undoing.reboot or bool(undoing.postponed),
    )


def status_document(
    status: TuningStatus, campaign: CampaignProgress | None = None
) -> StatusDocument:
    intent = status.applied.intent
    return StatusDocument(
        schema="rttune.status/1",
        profile=intent.profile.name if intent else None,
        rt_cpus=str(intent.reserved) if intent else None,
        allow=sorted(intent.profile.allow) if intent else [],
        persistent=status.applied.persistent is not None,
        ids=[transaction.id for transaction in status.transactions],
        pending=sorted(status.applied.this_boot.pending),
        postponed=as_document(status.applied.this_boot.postponed),
        trial=status.trial,
        trial_kernel=status.trial_kernel,
        boot_unit=status.boot_unit,
        next_kernel=status.next_kernel,
        problems=list(status.problems),
        reboot_due=list(status.reboot_due),
        notes=list(status.notes),
        campaign=campaign.document if campaign else None,
    )
