"""The costs that a user is asked to accept before a fix."""

from collections.abc import Sequence

from rttune.audit.results import Audit
from rttune.audit.runner import run_audit
from rttune.guide.profile_edits import consent_at_stake
from rttune.tuning.fix_summary import costs_waiting
from rttune.tuning.rt_kernel import CHECK
from rttune.tuning.subject import Subject

COST = "kernel"


def kernel_awaits_consent(audit: Audit) -> bool:
    """Without consent its check is a plain failure, which hides that rttune could fix it."""
    result, profile = audit.result(CHECK), audit.case.profile
    if not result.missed or COST in profile.allow | profile.decline:
        return False
    allowed = audit.case._replace(profile=profile.allowing(frozenset({COST})))
    fix = run_audit(allowed, [result.check]).result(CHECK).fix
    return bool(fix and fix.changes)


def costs_to_offer(
    subject: Subject, audit: Audit, only: Sequence[str], offers_kernel: bool
) -> dict[str, str]:
    """Each with what waits for it."""
    costs = costs_waiting(audit, only)
    if offers_kernel and (not only or CHECK in only):
        costs[COST] = CHECK
    for cost in consent_at_stake(subject):
        costs.setdefault(cost, "as at the last apply, or its fixes are taken back")
    return costs
