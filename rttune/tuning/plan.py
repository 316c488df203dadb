"""Everything that an apply would do, worked out without changing anything."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple

from rttune.audit.catalogue import Check
from rttune.audit.changes import (
    ConfigureUnit,
    EditDomain,
    KernelArguments,
    RunWatch,
    SetDefaultTarget,
    Stage,
)
from rttune.audit.results import Audit, Result
from rttune.audit.rules.memory.hugepages import guest_memory
from rttune.facts.base import if_known
from rttune.facts.cmdline import CMDLINE
from rttune.facts.qemu import qemu_pids
from rttune.host.base import Host, NoEvidence
from rttune.tuning import convergence, own_files
from rttune.tuning.blocking import lifts_throttle
from rttune.tuning.boot.plan import BootPlan, next_line, plan_boot
from rttune.tuning.boot.trial_traces import trial_path
from rttune.tuning.convergence import Fixes, Scope, fixable, ours_to_make
from rttune.tuning.domain_steps import domain_steps
from rttune.tuning.kernel_settings import IrqCpus, TaskSetting
from rttune.tuning.pending import alters
from rttune.tuning.rivals import owner_of, rivals
from rttune.tuning.settings import Gone, Setting
from rttune.tuning.steps import Postponed, Step
from rttune.tuning.translate import lasting_steps
from rttune.tuning.workload_units import notes_on_drop_ins

if TYPE_CHECKING:
    from rttune.tuning.rt_kernel.planning import KernelPlan

Mode = Literal["persistent", "runtime-only", "boot-once"]
Edits = Sequence[tuple[str, KernelArguments]]  # each with its check
OFFLINE_FIRST = "CPUs go offline first, and then drop out of the other changes."
_LASTING = {EditDomain: "a definition", ConfigureUnit: "a drop-in", RunWatch: "a service"}


class Plan(NamedTuple):
    audit: Audit  # of the checks that were asked for, on the machine as it is
    mode: Mode
    steps: Sequence[Step]  # in the order they are made; kernel arguments follow them
    results: Mapping[str, Result]  # what each step answers, by its check
    scope: Scope | None = None  # None: it only adds, as at boot
    # Whether the running kernel's values were worked out from stock, since the terms have changed.
    afresh: bool = False
    taken_back: frozenset[Setting] = frozenset()  # of the steps, those that go back to stock
    all_edits: Edits = ()  # from the stock line to the new one
    edits: Edits = ()  # of those, the ones that the present line lacks
    boot: BootPlan | None = None
    after_reboot: frozenset[str] = frozenset()  # the checks that this plan leaves pending
    left_alone: Mapping[str, str] = {}  # checks with a fix that is not made, and why
    warnings: Sequence[str] = ()
    postponed: Sequence[Postponed] = ()  # taken out of the steps, and left to the next boot
    refused: Sequence[Postponed] = ()  # taken out of the steps for good
    kernel: "KernelPlan | None" = None  # installed and staged after the kernel arguments

    @property
    def persistent(self) -> bool:
        return self.mode != "runtime-only"

    @property
    def edits_boot_line(self) -> bool:
        return bool(
            self.boot and not self.boot.manual and (self.boot.steps or self.boot.regenerate)
        )

    @property
    def starts_watch(self) -> bool:
        """One that is installed and has stopped takes no step."""
        changes = (change for _, change in fixable(self.audit))
        return self.persistent and RunWatch() in changes

    @property
    def needs_reboot(self) -> bool:
        postpones = self.persistent and self.postponed
        return bool(self.after_reboot or self.edits_boot_line or postpones)

    @property
    def foreign(self) -> Sequence[str]:
        """What else the next boot menu would change, that is not rttune's."""
        if self.boot and self.edits_boot_line and self.boot.regenerate:
            return self.boot.foreign
        return self.kernel.foreign if self.kernel else ()

    @property
    def takes_back(self) -> bool:
        return bool(self.taken_back or (self.boot and self.boot.taken_back))

    @property
    def fixing_steps(self) -> list[Step]:
        """The steps that a check asks for, as against those that go back to stock."""
        return [step for step in self.steps if step.setting not in self.taken_back]

    @property
    def checks(self) -> set[str]:
        return {step.check for step in self.fixing_steps} | {check for check, _ in self.edits}

    @property
    def fingerprint(self) -> object:
        """What must not have changed since a preview. Tasks and IRQs move all the time."""
        steady = [
            step for step in self.steps if not isinstance(step.setting, TaskSetting | IrqCpus)
        ]
        boot = (self.boot.before, self.boot.after, self.foreign) if self.boot else None
        return self.audit.case.cpus[:2], steady, boot, self.kernel


def make_plan(
    audit: Audit, mode: Mode, scope: Scope | None = None, pending: frozenset[str] = frozenset()
) -> Plan:
    """``pending`` holds the checks that an earlier apply has left waiting for a reboot."""
    afresh = scope is not None and not convergence.only_adds(audit.case, scope)
    plan = plan_runtime(audit, mode, scope, afresh)
    if plan.persistent:
        lasting = scope.lasting if scope else [result.check for result in audit.results]
        plan = _with_lasting_changes(plan, lasting, pending)
    facts = audit.case.facts
    made = plan.fixing_steps
    return plan._replace(
        left_alone=dict(_left_alone(audit, plan.persistent)),
        warnings=[
            *rivals(facts, made),
            *(plan.boot.warnings if plan.boot else ()),
            *_cautions(audit, made, mode),
            *notes_on_drop_ins(audit.case, plan.steps),
        ],
    )


def plan_runtime(audit: Audit, mode: Mode, scope: Scope | None, afresh: bool) -> Plan:
    """The part of a plan that changes the running kernel."""
    judged = audit
    back: list[Step] = []
    if scope and afresh:
        judged, steps, back = convergence.runtime_afresh(audit.case, scope, mode != "runtime-only")
    else:
        steps = convergence.runtime_fixes(audit)
    ordered = _in_order(audit.case.facts.host, [*back, *steps])
    results = {result.check.id: result for result in (*audit.results, *judged.results)}
    taken_back = {step.setting for step in back} & {step.setting for step in ordered}
    return Plan(audit, mode, ordered, results, scope, afresh, frozenset(taken_back))


def _with_lasting_changes(plan: Plan, checks: Sequence[Check], pending: frozenset[str]) -> Plan:
    case = plan.audit.case
    facts, host = case.facts, case.facts.host
    stock, fixes = convergence.lasting_fixes(case, checks)
    files: list[Step] = []
    for check, change in fixes:
        files += own_files.note_stock_target(facts) if isinstance(change, SetDefaultTarget) else []
        files += lasting_steps(host, check, change)
    wanted = {step.setting for step in files}
    unwanted = [step for step in own_files.drop_in_removals(facts) if step.setting not in wanted]
    unknown = {result.check.id for result in stock.results if result.status == "unknown"}
    if own_files.WATCH_CHECK not in unknown | {check for check, _ in fixes}:
        unwanted += own_files.watch_removals(facts)
    if own_files.WORKLOAD_CHECK in unknown:
        # A unit file that only root may read does not make its drop-in unwanted.
        unwanted = [step for step in unwanted if step.check != own_files.WORKLOAD_CHECK]
    edits, unwanted_edits = domain_steps(case, stock, fixes)
    back = [*own_files.with_emptied_folders(facts, unwanted), *unwanted_edits]
    files += edits
    plan = plan._replace(
        steps=sorted([*plan.steps, *_in_order(host, [*back, *files])], key=lambda step: step.stage),
        results={result.check.id: result for result in (*plan.results.values(), *stock.results)}
        | {check: result for check, result in plan.results.items() if result.missed},
        taken_back=plan.taken_back | {step.setting for step in back},
        after_reboot=_waiting_for_reboot(plan, checks, fixes, pending),
    )
    return _with_boot_line(
        plan, [(c, edit) for c, edit in fixes if isinstance(edit, KernelArguments)]
    )


def _with_boot_line(plan: Plan, wanted: Edits) -> Plan:
    facts = plan.audit.case.facts
    line = next_line(facts.host)
    lacking = [pair for pair in wanted if line is None or alters([pair[1]], line)]
    untried: Edits = []
    if plan.mode == "persistent" and facts.host.exists(trial_path()):
        # An --only for something else must not make a trial's arguments last unconfirmed.
        asked = {result.check.id for result in plan.audit.results}
        untried = [pair for pair in lacking if pair[0] not in asked]
        if untried and untried == lacking and not plan.afresh:
            return plan
    edits = [pair for pair in wanted if pair not in untried]
    boot = plan_boot(facts.host, [edit for _, edit in edits], once=plan.mode == "boot-once")
    return plan._replace(
        all_edits=edits,
        edits=[pair for pair in lacking if pair not in untried],
        boot=boot if edits or boot.before is not None else None,
        after_reboot=plan.after_reboot
        - {check for check, _ in (wanted if boot.manual else untried)},
    )


def _waiting_for_reboot(
    plan: Plan, checks: Sequence[Check], fixes: Fixes, pending: frozenset[str]
) -> frozenset[str]:
    """The checks whose fix only the next boot has."""
    case = plan.audit.case
    running = if_known(case.facts.host.value, CMDLINE) or ""
    asked = {result.check.id for result in plan.audit.results}
    others = convergence.judged(case, [check for check in checks if check.id not in asked])
    now = Audit(case, [*plan.audit.results, *others.results])
    missing = {r.check.id for r in now.results if r.missed or r.status == "pending"} | pending
    coming = {
        check
        for check, change in fixes
        if change.kind == "boot"
        if (alters([change], running) if isinstance(change, KernelArguments) else check in missing)
    }
    return frozenset(
        coming | {check for check, change in ours_to_make(now) if change.kind == "boot"}
    )


def _left_alone(audit: Audit, persistent: bool) -> Iterable[tuple[str, str]]:
    for check, change in fixable(audit):
        if owner := owner_of(audit.case.facts, check):
            yield check, f"{owner} owns CPU isolation here, so change it there"
        elif change.kind == "boot" and not persistent:
            yield check, "it needs a reboot, so apply again without --runtime-only"
        elif (what := _LASTING.get(type(change))) and not persistent:
            yield check, f"{what} outlasts a reboot, so apply again without --runtime-only"


def _in_order(host: Host, steps: Iterable[Step]) -> list[Step]:
    """Throttling ends last: until then, a write that waits for a busy CPU still returns."""
    ordered = sorted(steps, key=lambda step: (step.stage, lifts_throttle(step.setting)))
    return with_old_values(host, ordered)


def with_old_values(host: Host, steps: Iterable[Step]) -> list[Step]:
    """Drop repeats, and what is already in place."""
    needed: dict[Setting, Step] = {}
    for step in steps:
        if step.setting in needed:
            continue
        try:
            before = step.setting.read(host)
            if not step.setting.same(host, before, step.value):
                needed[step.setting] = step._replace(before=before)
        except Gone:
            continue
        except NoEvidence:
            needed[step.setting] = step
    return list(needed.values())


def _cautions(audit: Audit, steps: Sequence[Step], mode: Mode) -> Iterable[str]:
    if any(step.stage == Stage.TOPOLOGY for step in steps):
        yield OFFLINE_FIRST
    if any(step.stage == Stage.DEVICES for step in steps):
        yield (
            "A device that goes to vfio-pci loses its interfaces and disks on the host, and a "
            "rollback gives it back as if it had just been plugged in. A --script binds none."
        )
    sizes_pool = any(step.check == "mem.hugepages" for step in steps)
    if sizes_pool and mode != "runtime-only" and not guest_memory(audit.case)[0]:
        with suppress(NoEvidence):
            if qemu_pids(audit.case.facts):
                yield (
                    "The huge-page pool is sized for the guests that run now. None runs at boot: "
                    "set vm.memory in the profile to get the same pool then."
                )
