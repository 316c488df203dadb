"""What an interactive fix needs to know before it asks, and to say afterwards."""

from collections import defaultdict
from collections.abc import Sequence

from rttune.audit.results import Audit, Result
from rttune.text import plural, some
from rttune.tuning.convergence import fixable
from rttune.tuning.outcomes import ApplyResult, Preview


def has_automatic_fix(result: Result) -> bool:
    return bool(result.missed and result.fix and result.fix.changes)


def costs_waiting(audit: Audit, only: Sequence[str]) -> dict[str, str]:
    """Each cost that lacks consent, with the checks whose fix waits for it."""
    waiting = defaultdict(list)
    for result in audit.results:
        if result.fix and result.missed and (not only or result.check.id in only):
            for cost in result.fix.missing_consent:
                waiting[cost].append(result.check.id)
    return {cost: some(checks, 2) for cost, checks in sorted(waiting.items())}


def has_work(preview: Preview, only: Sequence[str]) -> bool:
    """For a single check, the boot unit alone would fix nothing."""
    fixing = preview._replace(persistence=None) if only else preview
    return fixing.changes_anything or preview.plan.afresh or preview.plan.needs_reboot


def went_smoothly(done: ApplyResult) -> bool:
    """Whether one sentence tells all that there is to tell."""
    remarks = done.problems or done.reboot_due or any(outcome.reason for outcome in done.outcomes)
    # A fix for one IRQ leaves its check failing for the others, as was asked.
    fixes = (result.fix for result in done.after.results if result.missed and result.fix)
    made = {change for _, change in fixable(done.plan.audit)}
    undone = any(not fix.changes or made.intersection(fix.changes) for fix in fixes)
    return not remarks and len(done.after.results) == 1 and not undone


def summary(done: ApplyResult) -> str:
    changes = sum(o.result == "changed" and o.step.check != "notes" for o in done.outcomes)
    pending = " The rest takes a reboot." if done.after.counts["pending"] else ""
    return f"Made {plural(changes, 'change')}.{pending} History (5) undoes it."
