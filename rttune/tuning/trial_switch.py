"""Switching a machine among the set-ups of a campaign's trials, and back.

    why_no_trial_boots(host)        before a search that needs reboots
    for each trial:
        if it wants a fresh boot, or not has_booted(setup):
            stage_boot(setup); resume_unit.arm(host); reboot
            # In the next boot, has_booted(setup) is false if the machine fell back.
        not_taken = switch_runtime(setup)
        measure
    reboot_due = take_back(host)    at the end, at an abort, and before any lasting apply

A set-up is absolute: the stock machine plus its profile's fixes, whatever profile is applied.
That profile's files, its boot unit and the default boot entry are never touched. What only a file
can hold (a domain's definition, a service's drop-in) is not tried, and is reported as not taken.

Every function may be called again after a kill at any point. Each that changes the machine takes
the journal's lock, and first takes back the trial before it. So at most one transaction of kind
``trial`` is open, ``rttune rollback`` undoes it like an apply, and the journal does not grow.

The resume unit needs no boot unit. ``resume_unit.disarm`` keeps it enabled while a trial boot
lasts, so that it also starts in the default boot that follows a panic or a reset.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import NamedTuple

from rttune.audit.applied import read_applied
from rttune.audit.catalogue import select_checks
from rttune.audit.changes import KernelArguments, SetDefaultTarget, set_argument
from rttune.errors import RttuneError
from rttune.facts import kernel
from rttune.facts.base import Facts
from rttune.facts.cmdline import CMDLINE
from rttune.host.base import Host, NoEvidence
from rttune.host.writable import WritableHost
from rttune.tuning import applying, convergence, execution, journal, own_files, persistence
from rttune.tuning.boot.arguments import Edit, Manual, combine
from rttune.tuning.boot.one_boot import as_tried, booted_label, plan_one_boot, same_arguments
from rttune.tuning.boot.plan import next_kernel, stock_line
from rttune.tuning.boot.trial_traces import kernel_trial_path, trial_path
from rttune.tuning.executor import Executor
from rttune.tuning.pending import alters
from rttune.tuning.preconditions import require_writable
from rttune.tuning.reboot_due import reboot_due
from rttune.tuning.rollback import in_effect, open_transactions, plan_rollback
from rttune.tuning.rollback_run import carry_out_rollback
from rttune.tuning.subject import Subject


class TrialSetup(NamedTuple):
    subject: Subject  # with the trial's profile
    skip: Sequence[str] = ()  # checks whose fixes it does without; all of them give stock
    kernel: str | None = None  # one of ``bootable_kernels``; None: the default entry's

    @property
    def label(self) -> str:
        case = self.subject.case
        terms = (case.profile.settings, str(case.cpus.reserved), sorted(self.skip), self.kernel)
        return hashlib.sha256(json.dumps(terms, sort_keys=True).encode()).hexdigest()[:12]


def why_no_trial_boots(host: Host) -> RttuneError | None:
    """Why this machine cannot be taken through trial boots with nobody attending. It only reads."""
    facts = Facts(host)
    remedy = "End it with 'rttune confirm' or 'rttune rollback'."
    if host.exists(kernel_trial_path()):
        return RttuneError("The trial of a real-time kernel is still open.", remedy)
    if host.exists(trial_path()):
        return RttuneError("A trial of 'rttune apply --boot-once' is still open.", remedy)
    try:
        plan_one_boot(host, Edit(), None, "0")
        if isinstance(host, WritableHost):
            persistence.refuse_if_it_cannot_last(host)
    except (Manual, NoEvidence) as cause:
        return _no_trial_boot(cause)
    except RttuneError as error:
        return error
    if any(one.kind == "apply" and not one.persistent for one in in_effect(host)):
        return RttuneError(
            "A reboot would end what was applied with --runtime-only.",
            "Apply it for good, or roll it back.",
        )
    other_kernel = next_kernel(host) not in (None, kernel.release(facts).text)
    if read_applied(facts).this_boot.pending or (other_kernel and not booted_label(facts)):
        return RttuneError(
            "A failed trial falls back on the default boot entry, which is not the one running.",
            "Reboot once, with a console at hand.",
        )
    return None


def has_booted(setup: TrialSetup) -> bool:
    """Whether the running boot has the set-up's kernel and exactly its arguments."""
    subject = setup.subject.looked_at_again()
    facts = subject.case.facts
    label = booted_label(facts)
    release = setup.kernel or (next_kernel(facts.host) if label else None)
    if release not in (None, kernel.release(facts).text):
        return False
    # The rules may ask for other arguments under this kernel than under the one that staged it.
    if label == setup.label:
        return True
    edits, running = _arguments(subject, setup.skip), facts.host.require(CMDLINE)
    stock = stock_line(facts.host)
    if stock is not None and (label or _takes_trial_entries(facts.host)):
        edit = as_tried(facts.host, combine(edits)) if label else combine(edits)
        return same_arguments(running, edit.on_line(stock))
    # Such a loader, or the firmware, may add words of its own.
    return not alters(edits, running)


def stage_boot(setup: TrialSetup) -> None:
    """Give the next boot, and no later one, the set-up's kernel and arguments."""
    host = require_writable(setup.subject.case.facts.host)
    take_back(host)
    with journal.locked(host):
        subject = setup.subject.looked_at_again()
        edit = combine(_arguments(subject, setup.skip))
        try:
            plan = plan_one_boot(host, edit, setup.kernel, setup.label)
        except (Manual, NoEvidence) as cause:
            raise _no_trial_boot(cause) from None
        executor = Executor(host, "trial", subject.case.profile.name, True)
        execution.change_boot_line(plan, executor)
        executor.finish()
    if executor.problems:
        raise RttuneError(executor.problems[0], "Put that right, then resume.")


def switch_runtime(setup: TrialSetup) -> dict[str, str]:
    """Returns the checks whose fix is not in effect afterwards, each with what was found.

    It calls off a boot that is staged.
    """
    take_back(require_writable(setup.subject.case.facts.host))
    request = applying.ApplyRequest(skip=_skipped(setup.subject, setup.skip), mode="runtime-only")
    result = applying.carry_out(setup.subject, request, by_campaign=True, kind="trial")
    unmet = {check for check, _ in convergence.ours_to_make(result.after)}
    found = {r.check.id: r.found for r in result.after.results if r.check.id in unmet}
    return found | {
        step.check: f"{step.setting.label}: {reason}"
        for step, outcome, reason in result.outcomes
        if outcome == "failed"
    }


def take_back(host: WritableHost) -> list[str]:
    """Undo all that trials have changed. Returns a phrase for each thing that needs a reboot."""
    require_writable(host)
    still_open = open_transactions(journal.read_journal(host))
    # An apply starts only when no trial is in effect, so a reboot has ended any before it.
    last_apply = max((one.id for one in still_open if one.kind != "trial"), default=0)
    if trials := [one.id for one in still_open if one.id > last_apply]:
        done = carry_out_rollback(host, plan_rollback(host, trials[0]), by_campaign=True)
        if not done.complete:
            raise RttuneError(
                "The last trial could not be taken back in full.",
                f"'rttune rollback {trials[0]}' tells why.",
            )
    with journal.locked(host):
        journal.forget_trials(host)
    return reboot_due(host)


def _skipped(subject: Subject, skip: Sequence[str]) -> list[str]:
    """An apply needs a check, so one stays for which rttune changes nothing."""
    checks = select_checks(subject.catalogue, skip) if skip else []
    return [check.id for check in checks if check.id != "kernel.preempt-rt"]


def _arguments(subject: Subject, skip: Sequence[str]) -> list[KernelArguments]:
    """All that the set-up wants on the stock line. The default target goes there too."""
    checks = select_checks(subject.catalogue, (), _skipped(subject, skip))
    changes = [change for _, change in convergence.lasting_fixes(subject.case, checks)[1]]
    edits = [change for change in changes if isinstance(change, KernelArguments)]
    target = next((one.target for one in changes if isinstance(one, SetDefaultTarget)), None)
    applied = own_files.stock_target(subject.case.facts) is not None
    if bool(target) != applied:
        edits.append(set_argument(f"systemd.unit={target or 'graphical.target'}"))
    return edits


def _takes_trial_entries(host: Host) -> bool:
    try:
        plan_one_boot(host, Edit(), None, "0")
    except (Manual, NoEvidence, RttuneError):
        return False
    return True


def _no_trial_boot(cause: Exception) -> RttuneError:
    return RttuneError(
        f"Boot settings cannot be tried for one boot: {cause}.",
        "Try only settings that need no reboot here.",
    )
