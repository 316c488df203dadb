"""What the boot unit does: the applied profile again, for this boot's IRQs and tasks."""

from rttune.audit.applied import Intent, Postponement, ThisBoot, read_applied, resolve_plan
from rttune.audit.catalogue import catalogue_with
from rttune.audit.changes import Stage
from rttune.audit.rule import Case
from rttune.audit.runner import run_audit
from rttune.audit.vfio_safety import doubt_at_boot
from rttune.errors import RttuneError, as_user_error
from rttune.facts import kernel, machine
from rttune.facts.base import Facts
from rttune.host.state import state_directory
from rttune.host.writable import Ownership, WritableHost
from rttune.tuning import execution, journal
from rttune.tuning.applying import interrupted
from rttune.tuning.boot.one_boot import booted_label
from rttune.tuning.device_settings import BOUND_TO_VFIO, PciDriver
from rttune.tuning.executor import Executor, Outcome
from rttune.tuning.persistence import finished_mark, this_boot_path, unfinished_mark
from rttune.tuning.plan import Plan, make_plan
from rttune.tuning.preconditions import require_writable
from rttune.tuning.steps import Step
from rttune.tuning.translate import OFF_SWITCH
from rttune.tuning.workload_guard import WorkloadGuard


def apply_at_boot(host: WritableHost) -> list[Outcome]:
    require_writable(host)
    facts = Facts(host)
    if kernel.booted_with(facts, OFF_SWITCH):
        return []
    boot_id = (machine.boot_id(facts) or "").encode()
    remedy = "Make room there, then run 'systemctl restart rttune'."
    with (
        journal.locked(host),
        as_user_error(OSError, f"Cannot write to {state_directory()}", remedy),
    ):
        _refuse_after_trouble(host)
        # A trial boot that dies here says nothing against the profile in the default one.
        if not booted_label(facts):
            host.put_file(unfinished_mark(), boot_id, Ownership(0o644))
        try:
            outcomes = _apply(host, facts)
        except RttuneError:
            host.remove(unfinished_mark())
            raise
        host.put_file(finished_mark(), boot_id, Ownership(0o644))
        host.remove(unfinished_mark())
    return outcomes


def _refuse_after_trouble(host: WritableHost) -> None:
    if host.exists(unfinished_mark()):
        host.remove(unfinished_mark())
        raise RttuneError(
            "The last boot never finished applying the profile, so this boot is left untuned.",
            "If the machine hung, run 'rttune rollback'; else 'systemctl restart rttune'.",
        )
    if transaction_id := interrupted(host):
        raise RttuneError(
            f"Apply {transaction_id} was interrupted, so this boot is left untuned.",
            "Run 'rttune rollback', or apply again.",
        )


def _apply(host: WritableHost, facts: Facts) -> list[Outcome]:
    applied = read_applied(facts)
    intent = applied.persistent
    if intent is None:
        return []
    if applied.this_boot == ThisBoot():
        host.remove(this_boot_path())
    cpus = resolve_plan(facts, intent)
    if cpus is None:
        raise RttuneError(
            f"The cores that were CPUs {intent.reserved} are not all here, so nothing was applied.",
            "Choose the CPUs anew with 'rttune apply --rt-cpus LIST'.",
        )
    host.keep_off(cpus.realtime)
    checks = [c for c in catalogue_with(intent.site_checks).values() if c.id in intent.checks]
    case = Case(facts, cpus, intent.profile, applied.this_boot.refused_irqs)
    guard = WorkloadGuard(host, case, _is_first_run(host, facts), cleared=intent.resettable)
    executor = Executor(host, "boot", intent.profile.name, False, guard=guard)
    plan = make_plan(run_audit(case, checks), "runtime-only")
    execution.change_machine(_without_doubtful_devices(plan, intent, executor), executor)
    refused = applied.this_boot.refused_irqs | execution.refused_irqs(executor.outcomes)
    notes = applied.this_boot._replace(refused_irqs=refused)
    if guard.booting:
        held = (Postponement(s.check, s.setting.label, why) for s, _, why in executor.held_back)
        notes = notes._replace(postponed=tuple(held))
    execution.note_this_boot(executor, notes, applied.this_boot)
    executor.finish()
    # A reboot has undone all that these runs did.
    for transaction in journal.read_journal(host):
        if transaction.kind == "boot" and transaction.boot_id != machine.boot_id(facts):
            host.remove(journal.journal_path(transaction.id))
    return executor.outcomes


def _is_first_run(host: WritableHost, facts: Facts) -> bool:
    """As against a restart of the unit on a machine that is at work."""
    boot_id = machine.boot_id(facts)
    return host.value(finished_mark()) != boot_id and not any(
        one.kind == "apply" and one.boot_id == boot_id for one in journal.read_journal(host)
    )


def _without_doubtful_devices(plan: Plan, intent: Intent, executor: Executor) -> Plan:
    """Nobody watches a boot, so it binds only what an apply has cleared, and reports the rest."""
    if not any(result.check.id == "kvm.vfio" and result.missed for result in plan.audit.results):
        return plan
    steps = list(plan.steps)
    for address in intent.profile.passthrough:
        if doubt := doubt_at_boot(plan.audit.case.facts, address, intent):
            device = PciDriver(address)
            executor.note(Outcome(Step("kvm.vfio", device, BOUND_TO_VFIO), "failed", doubt))
            steps = [step for step in steps if step.setting != device]
    if not any(isinstance(step.setting, PciDriver) for step in steps):
        steps = [step for step in steps if step.stage != Stage.DEVICES]
    return plan._replace(steps=steps)
