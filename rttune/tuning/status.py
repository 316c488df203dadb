"""What is applied to a machine, and whether the machine is still as that says."""

from collections.abc import Iterator, Sequence

from rttune.audit.applied import Applied, Intent, ThisBoot, read_applied, resolve_plan
from rttune.audit.catalogue import catalogue_with
from rttune.audit.profile_files import edited_since
from rttune.audit.rule import Case
from rttune.facts import kernel, machine
from rttune.facts.base import Facts
from rttune.host.base import Host
from rttune.host.live import LiveHost
from rttune.host.observations import WATCH_UNIT
from rttune.host.overlay import Overlay
from rttune.host.redaction import public_line
from rttune.text import some
from rttune.tuning import trial
from rttune.tuning.boot.one_boot import booted_label
from rttune.tuning.boot.plan import next_kernel, stock_line
from rttune.tuning.convergence import Scope, judged
from rttune.tuning.journal import Transaction
from rttune.tuning.leftovers import find_leftovers
from rttune.tuning.link_guard import against_reset
from rttune.tuning.outcomes import TuningStatus
from rttune.tuning.own_files import STOCK_TARGET, WATCH_CHECK
from rttune.tuning.partition_setting import existing_partition
from rttune.tuning.pending import called_off
from rttune.tuning.persistence import UNIT_PATH, code_path, enabling_link, finished_mark
from rttune.tuning.plan import Mode, Plan, make_plan
from rttune.tuning.reboot_due import reboot_due
from rttune.tuning.rollback import in_effect
from rttune.tuning.rt_kernel import CHECK as KERNEL_CHECK
from rttune.tuning.translate import OFF_SWITCH
from rttune.tuning.tuned_values import refused_values
from rttune.tuning.watch_service import is_enabled

_UNFINISHED = "did not finish in this boot"


def read_status(host: Host) -> TuningStatus:
    facts = Facts(host)
    transactions, applied = in_effect(host), read_applied(facts)
    problems = list(_journal_problems(transactions))
    unit = _boot_unit(facts, transactions)
    if unit == _UNFINISHED:
        problems.append("This boot may be untuned. See why with: journalctl -b -u rttune")
    tried = trial.read_trial(facts)
    state = tried.state if tried else None
    on_trial = tried.kernel if tried else None
    if state == "lapsed" and on_trial:
        problems.append(f"The trial of {on_trial} did not boot, or was not confirmed. Apply again.")
    elif state == "lapsed":
        problems.append("The trial was not confirmed, so its arguments are gone. Apply again.")
    notes = []
    if any(one.kind == "trial" for one in transactions) or booted_label(facts):
        notes = ["A campaign's trial is in effect, and does not last. See: rttune campaign status"]
    elif intent := applied.intent:
        stale, departures = _departures(host, applied, intent, on_trial=tried is not None)
        this_boot = applied.this_boot._replace(pending=applied.this_boot.pending - stale)
        applied = applied._replace(this_boot=this_boot)
        problems += departures
        notes = [
            f"{path} has been edited since it was applied. Apply it again for that to count."
            for path in edited_since(intent.profile)
        ]
    explained = applied.persistent or any(entry.persistent for entry in transactions)
    left = [] if explained else find_leftovers(host)
    if not applied.intent and not transactions and (partition := existing_partition(host)):
        # One that a rollback has had to leave is named with what waits for the reboot.
        left += [] if reboot_due(host) else [partition.label]
    if left:
        problems.append(
            f"No profile lasts here, yet rttune has left {some(left, 3)}. "
            "'rttune rollback --all' removes that."
        )
    return TuningStatus(
        applied,
        transactions,
        state,
        unit,
        next_kernel(host),
        problems,
        reboot_due(host),
        notes,
        on_trial,
    )


def _journal_problems(transactions: Sequence[Transaction]) -> Iterator[str]:
    for transaction in transactions:
        if transaction.damage:
            yield (
                f"Apply {transaction.id}: {' '.join(transaction.damage)} "
                "'rttune rollback --all' still leads back."
            )
        elif not transaction.finished and transaction.kind != "trial":
            yield f"Apply {transaction.id} was interrupted. Roll it back, or apply again."


def _boot_unit(facts: Facts, transactions: Sequence[Transaction]) -> str:
    boot_id = machine.boot_id(facts)
    if not facts.host.exists(UNIT_PATH):
        return "not installed"
    if facts.host.value(finished_mark()) == boot_id:
        return "ran in this boot"
    if kernel.booted_with(facts, OFF_SWITCH):
        return f"switched off for this boot by {OFF_SWITCH}"
    if any(entry.persistent and entry.boot_id == boot_id for entry in transactions):
        return "runs from the next boot on"
    return _UNFINISHED


def _departures(
    host: Host, applied: Applied, intent: Intent, on_trial: bool
) -> tuple[set[str], list[str]]:
    """The pending checks that no reboot would cure, and all that an apply would have to mend."""
    # On a host that cannot be written to, planning runs no boot menu generator.
    facts = Facts(Overlay(host))
    cpus = resolve_plan(facts, intent)
    if cpus is None:
        return set(), [f"The cores that were CPUs {intent.reserved} are not all here."]
    if isinstance(host, LiveHost):
        host.keep_off(cpus.realtime)
    checks = [c for c in catalogue_with(intent.site_checks).values() if c.id in intent.checks]
    case = Case(facts, cpus, intent.profile, applied.this_boot.refused_irqs)
    pending = applied.this_boot.pending
    audit = judged(case, checks, pending)
    # Which drop-ins are needed depends on the stock kernel line, and some loaders hide that.
    lasts = not applied.this_boot.runtime_intent and stock_line(host) is not None
    mode: Mode = "persistent" if lasts else "runtime-only"
    plan = make_plan(audit, mode, Scope(checks, checks, intent), pending)
    problems = []
    if stale := called_off(audit):
        if names := ", ".join(sorted(stale - {KERNEL_CHECK})):
            problems.append(f"The next boot no longer gets the arguments for {names}. Apply again.")
        if KERNEL_CHECK in stale:
            problems.append("The next boot no longer tries the real-time kernel. Apply again.")
    elif not on_trial:
        problems += _kernel_line_problems(plan)
    problems += _setting_problems(plan, facts, applied.this_boot)
    if is_enabled(host) and any(r.check.id == WATCH_CHECK and r.missed for r in audit.results):
        problems.append(
            f"{WATCH_UNIT} is not running. Apply again, or see why with: journalctl -u {WATCH_UNIT}"
        )
    needed = (code_path(), UNIT_PATH, enabling_link(UNIT_PATH)) if applied.persistent else ()
    if gone := [path for path in needed if not host.exists(path) and not host.readlink(path)]:
        problems.append(f"The next boot would be untuned without {some(gone)}. Apply again.")
    return stale, problems


def _kernel_line_problems(plan: Plan) -> Iterator[str]:
    if plan.boot and not plan.boot.manual:
        words = (("lacks", plan.boot.added), ("has", plan.boot.removed))
        if wrong := [f"{verb} {public_line(' '.join(these))}" for verb, these in words if these]:
            yield f"The next boot's kernel line {', and '.join(wrong)}. Apply again."


def _setting_problems(plan: Plan, facts: Facts, this_boot: ThisBoot) -> Iterator[str]:
    postponed = {one.setting: one for one in this_boot.postponed}
    astray = []
    refused = refused_values(facts)
    for step in plan.steps:
        if one := postponed.get(step.setting.label):
            if not one.taken_back and one.check not in this_boot.pending:
                yield f"The boot unit left out {one.setting}: {one.reason}."
        elif refusal := against_reset(facts, step.setting):
            yield f"{step.setting.label} is refused: {refusal}."
        elif (step.setting, step.value) in refused:
            yield (
                f"{step.setting.label} did not take {step.setting.shown(step.value)} when it was "
                f"last tried. 'rttune explain {step.check}' tells what it is for."
            )
        elif step.setting.label != STOCK_TARGET:
            astray.append(step.check)
    if astray:
        yield f"Not as the profile says: {some(astray, 6)}. Apply again."
