"""The commands that a user most likely wants after an audit."""

from typing import TYPE_CHECKING

from rttune.audit.advice import better_profile, spare_ports
from rttune.audit.profile import DEFAULT_PROFILE
from rttune.audit.results import Audit
from rttune.host.invocation import Selection
from rttune.text import some
from rttune.tuning.subject import Subject

if TYPE_CHECKING:
    from rttune.tuning.outcomes import ApplyResult


def after_audit(audit: Audit, subject: Subject, chosen: Selection) -> list[tuple[str, str]]:
    steps = []
    if subject.by_default and (better := better_profile(audit.case.facts)):
        name, reason = better
        command = chosen._replace(profile=name).command("audit")
        steps.append((f"Profile {name} may fit better, since {reason}", command))
    profile = audit.case.profile
    undecided = not (profile.link or profile.files or audit.left_out)
    if undecided and (ports := some(map(str, spare_ports(audit.case.facts)), 3)):
        purpose = f"If a fieldbus or robot is on {ports}, name that port under [link] in a profile"
        steps.append((purpose, chosen.command("profile", "init")))
    worst = min(audit.results, key=lambda result: result.rank)
    if worst.missed or worst.status == "unknown":
        steps.append(("Read up on the worst finding", chosen.command("explain", worst.check.id)))
    fixes = [result.fix for result in audit.results if result.missed and result.fix]
    if any(fix.changes and not fix.missing_consent for fix in fixes):
        named = chosen._replace(profile=DEFAULT_PROFILE) if subject.by_default else chosen
        if audit.case.facts.host.live:
            purpose = "Fix what can be fixed; it shows its plan and asks first"
            steps.append((purpose, named.command("apply", as_root=True)))
        else:
            steps.append(("See the plan that fixes it", named.command("apply", "--dry-run")))
    elif audit.counts["pending"]:
        steps.append(("Reboot when it suits you, then audit again", chosen.command("audit")))
    elif not steps:
        steps.append(("See which CPU serves which interrupt", chosen.command("irq")))
    for result in audit.results:
        if (result.check.id, result.status) == ("workload.running", "info"):
            purpose = f"Some programs are {result.found}. Name yours there, or start a profile"
            steps.append((purpose, Selection().command("profile", "init")))
    return steps


def after_apply(
    done: "ApplyResult", chosen: Selection, options: list[str]
) -> list[tuple[str, str]]:
    from rttune.tuning.trial import read_kernel_trial

    audit, steps = done.after, []
    lacking = {cost for r in audit.results if r.missed and r.fix for cost in r.fix.missing_consent}
    if lacking:
        costs = ",".join(sorted(lacking | audit.case.profile.allow))
        command = chosen.command("apply", *options, "--allow", costs, as_root=True)
        steps.append(("Accept those costs too", command))
    tried = read_kernel_trial(audit.case.facts)
    if tried and tried.state == "running":
        purpose = "Keep the kernel that this boot tries; a reboot would take the old one"
        steps.append((purpose, Selection().command("confirm", as_root=True)))
    if tried and tried.state == "staged":
        purpose = "Reboot into the real-time kernel and, if all is well there, keep it"
        steps.append((purpose, Selection().command("confirm", as_root=True)))
    elif done.plan.mode == "boot-once" and done.plan.edits_boot_line and not done.problems:
        purpose = "Once the trial has booted and all is well, keep its kernel arguments"
        steps.append((purpose, Selection().command("confirm", as_root=True)))
    elif done.reboot:
        steps.append(("Reboot when it suits you, then check", Selection().command("audit")))
    if done.transaction_id is not None:
        steps.append(("To undo it", Selection().command("rollback", as_root=True)))
    return steps
