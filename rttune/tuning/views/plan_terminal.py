"""A plan for the terminal: old value, new value, cost, and what needs a reboot."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from rttune.audit.catalogue import shipped_checks
from rttune.audit.changes import EditDomain
from rttune.audit.results import Audit, Result
from rttune.audit.views.selection import STATUS_STYLES
from rttune.audit.views.terminal import describe_plan, describe_readiness
from rttune.host.observations import WATCH_UNIT
from rttune.host.redaction import public_line
from rttune.render.page import Page
from rttune.text import plural, some
from rttune.tuning.boot.plan import BootPlan
from rttune.tuning.boot.settings import GrubVariable
from rttune.tuning.executor import Outcome
from rttune.tuning.file_settings import ABSENT, DIRECTORY, File
from rttune.tuning.kernel_settings import IrqCpus, TaskSetting
from rttune.tuning.libvirt_settings import DomainPart
from rttune.tuning.link_settings import LinkOption
from rttune.tuning.outcomes import ApplyResult, Preview
from rttune.tuning.own_files import WATCH_CHECK
from rttune.tuning.persistence import UNIT
from rttune.tuning.plan import Plan
from rttune.tuning.rt_kernel import CHECK as KERNEL_CHECK
from rttune.tuning.settings import Setting
from rttune.tuning.steps import Step
from rttune.tuning.translate import runtime_steps

NEXT_BOOT = "Left to the next boot"
_LISTED_SINGLY = 3
_MODES = {
    "persistent": "now, and again at every boot",
    "runtime-only": "until the next reboot",
    "boot-once": "now and at every boot; the kernel arguments for one boot",
}


def _transition(step: Step) -> str:
    setting, old, new = step.setting, step.before, step.value
    if isinstance(setting, File) and not new.startswith("link "):
        return "remove" if new == ABSENT else "create" if old == ABSENT else "rewrite"
    then = "unknown" if old is None else setting.shown(public_value(setting, old))
    return f"{then} -> {setting.shown(public_value(setting, new))}"


def public_value(setting: Setting, value: str) -> str:
    """Red Hat's grubenv can hold a whole kernel command line."""
    holds_line = isinstance(setting, GrubVariable) and setting.name == "kernelopts"
    return f"={public_line(value[1:])}" if holds_line and value.startswith("=") else value


def describe_steps(steps: Iterable[Step]) -> list[str]:
    """One line each, but many threads or IRQs that change alike share a line."""
    alike: dict[tuple[type, str], list[Setting]] = defaultdict(list)
    for step in steps:
        if not (isinstance(step.setting, File) and DIRECTORY in (step.before, step.value)):
            alike[type(step.setting), _transition(step)].append(step.setting)
    lines = []
    for (kind, transition), settings in alike.items():
        if len(settings) <= _LISTED_SINGLY or kind in (File, DomainPart, LinkOption):
            lines += [f"{setting.label}: {transition}" for setting in settings]
        else:
            noun = (
                "thread" if issubclass(kind, TaskSetting) else "IRQ" if kind is IrqCpus else "file"
            )
            names = (getattr(setting, "name", setting.label) for setting in settings)
            lines.append(f"{plural(len(settings), noun)} ({some(names, 3)}): {transition}")
    return lines


def add_lines(page: Page, lines: Sequence[str], limit: int | None = 12) -> None:
    page.bullets(lines[:limit], indent=4)
    if limit and len(lines) > limit:
        page.paragraph(f"and {len(lines) - limit:,} more; --format json lists all", "dim", 6)


def _add_check(page: Page, result: Result, plan: Plan) -> None:
    check = result.check
    reboot = [("  needs a reboot", "cyan")] if check.id in plan.after_reboot else []
    page.line("  ", (check.id, "bold"), *reboot)
    steps = (step for step in plan.fixing_steps if step.check == check.id)
    edits = [
        edit.describe() for name, edit in plan.edits if name == check.id and plan.edits_boot_line
    ]
    starts = [f"{WATCH_UNIT}: start"] if check.id == WATCH_CHECK and plan.starts_watch else []
    add_lines(page, describe_steps(steps) + edits + starts)
    if check.cost:
        cost = check.cost
        if result.fix and result.fix.consent:
            cost += f" (--allow {','.join(result.fix.consent)})"
        page.hanging([("      cost: ", "dim")], cost, "dim")


def _add_kernel(page: Page, plan: Plan) -> None:
    if (kernel := plan.kernel) is None:
        if plan.persistent and (obstacle := plan.left_alone.get(KERNEL_CHECK)):
            page.line("  ", (KERNEL_CHECK, "bold"), ("  is left alone", "yellow"))
            page.hanging([("      why: ", "dim")], f"{obstacle}.")
        return
    page.line("  ", (KERNEL_CHECK, "bold"), ("  needs a reboot", "cyan"))
    lines = describe_steps(kernel.steps)
    if kernel.apt and kernel.apt.packages:
        packages, download, installed = kernel.apt
        named = (f"{p.name} {p.version}{' (an upgrade)' if p.upgrade else ''}" for p in packages)
        lines += [
            f"apt installs {', '.join(named)}, and removes nothing",
            f"it fetches {download / 2**20:,.0f} MiB, takes {installed / 2**20:,.0f} MiB on the "
            "disk, and runs for some minutes",
        ]
    lines += [
        f"the next boot tries {kernel.release or 'the new kernel'}, once",
        f"{kernel.default} stays the default until 'rttune confirm'",
    ]
    add_lines(page, lines, None)
    cost = f"{shipped_checks()[KERNEL_CHECK].cost} (--allow kernel)"
    page.hanging([("      cost: ", "dim")], cost, "dim")


def _add_taken_back(page: Page, plan: Plan) -> None:
    lines = describe_steps(step for step in plan.steps if step.setting in plan.taken_back)
    if plan.boot and plan.edits_boot_line and plan.boot.taken_back:
        lines.append(f"kernel arguments: {public_line(' '.join(plan.boot.taken_back))}")
    if lines:
        page.line("  ", ("Taken back", "bold"), ("  this profile does not ask for it", "dim"))
        add_lines(page, lines, None)


def add_postponed(page: Page, title: str, reasons: Iterable[tuple[str, str]]) -> None:
    """``reasons`` pairs each line with why it waits."""
    by_reason = defaultdict(list)
    for line, reason in reasons:
        by_reason[reason].append(line)
    if by_reason:
        page.line("  ", (title, "bold cyan"))
    for reason, lines in by_reason.items():
        add_lines(page, list(dict.fromkeys(lines)))
        page.hanging([("      why: ", "dim")], reason)


def add_boot_line(page: Page, boot: BootPlan) -> None:
    trial = ", for one boot" if boot.once else ""
    page.line("  ", (f"Kernel command line ({boot.loader}{trial})", "bold"))
    page.field("old:", public_line(boot.before or ""), width=5, indent=6)
    page.field("new:", public_line(boot.after or ""), width=5, indent=6)
    last = {step.setting.label: step.value for step in boot.steps if step.value != DIRECTORY}
    verbs = {path: "remove" if value == ABSENT else "write" for path, value in last.items()}
    verbs |= dict.fromkeys(boot.generated, "generate again")
    add_lines(page, [f"{path}: {verb}" for path, verb in verbs.items()])


def add_foreign(page: Page, foreign: Sequence[str]) -> None:
    page.paragraph("The next boot menu also changes in ways that are not rttune's:", "bold red")
    add_lines(page, foreign, None)


def plan_page(preview: Preview, scrolls: bool = False) -> Page:
    """What is not rttune's stands where it is seen: last, or first on a page that ``scrolls``."""
    plan, page = preview.plan, Page()
    if plan.foreign and scrolls:
        add_foreign(page, plan.foreign)
        page.blank()
    case = plan.audit.case
    page.field("Profile", f"{case.profile.name}, {_MODES[plan.mode]}", "bold")
    page.field("CPU plan", describe_plan(case.cpus))
    page.field("Readiness", describe_readiness(plan.audit))
    page.blank()
    nothing = "Nothing to change now." if plan.postponed else "Nothing to change."
    page.line(("Plan", "bold underline") if preview.changes_anything else nothing)
    _add_kernel(page, plan)
    made = {step.check: None for step in plan.fixing_steps}
    made |= {WATCH_CHECK: None} if plan.starts_watch else {}
    for check_id in made | {name: None for name, _ in plan.edits if plan.edits_boot_line}:
        _add_check(page, plan.results[check_id], plan)
    _add_taken_back(page, plan)
    title = NEXT_BOOT if plan.persistent else "Refused, since --runtime-only has no next boot"
    later = ((f"{s.check}, {s.setting.label}: {_transition(s)}", why) for s, why in plan.postponed)
    add_postponed(page, title, later)
    never = ((f"{s.check}, {s.setting.label}: {_transition(s)}", why) for s, why in plan.refused)
    add_postponed(page, "Refused", never)
    if plan.boot and plan.edits_boot_line:
        add_boot_line(page, plan.boot)
    needs_unit = plan.persistent and (plan.steps or plan.postponed)
    if preview.persistence or (preview.persistence is None and needs_unit):
        page.line("  ", (UNIT, "bold"), ("  applies the profile at every boot", "dim"))
        add_lines(page, describe_steps(preview.persistence or ()))
    domains = {s.setting.domain: None for s in plan.steps if isinstance(s.setting, DomainPart)}
    page.notes(
        f"The new definition of {name} counts from its next start, which is yours to make."
        for name in domains
    )
    page.notes(plan.warnings)
    if plan.foreign and not scrolls:
        page.blank()
        add_foreign(page, plan.foreign)
    return page


def add_remaining(
    page: Page, results: Iterable[Result], plan: Plan, outcomes: Sequence[Outcome] = ()
) -> None:
    """Each finding that is left, with the exact thing that ends it."""
    left = sorted((result for result in results if result.missed), key=lambda result: result.rank)
    if not left:
        return
    page.heading("Left to do")
    for result in left:
        page.line(
            (f"  {result.status.upper():<6}", STATUS_STYLES[result.status]),
            (result.check.id, "bold"),
        )
        page.paragraph(result.found, "dim", 8)
        page.paragraph(remedy(result, plan, outcomes), indent=8)
    page.blank()
    page.paragraph("To accept a finding instead, waive it in your profile:")
    page.command(f'[waivers."{left[-1].check.id}"]\nreason = "why it is acceptable here"')
    if costs := {cost for r in left if r.fix for cost in r.fix.missing_consent}:
        page.paragraph("To refuse a cost for good, decline it at the top of your profile:")
        page.command(f"decline = {json.dumps(sorted(costs | plan.audit.case.profile.decline))}")


def remedy(result: Result, plan: Plan, outcomes: Sequence[Outcome] = ()) -> str:
    fix, check_id = result.fix, result.check.id
    assert fix is not None
    if check_id in plan.left_alone:
        return f"Left alone: {plan.left_alone[check_id]}."
    if fix.missing_consent:
        return f"Needs --allow {','.join(fix.missing_consent)}. {result.check.cost}"
    if plan.boot and plan.boot.manual and check_id in dict(plan.edits):
        return f"Not edited: {plan.boot.manual}"
    if fix.manual:
        return f"By hand: {fix.manual}"
    if check_id == KERNEL_CHECK:
        return "Remove the cause of the problem that this apply names, then apply again."
    own = [outcome for outcome in outcomes if outcome.step.check == check_id]
    if refused := [f"{s.setting.label}: {why}" for s, result, why in own if result == "failed"]:
        return f"Remove the cause first. {some(refused, 2)}."
    for edit in fix.changes:
        if isinstance(edit, EditDomain) and edit.needs:
            return f"The guest could not start with that until {edit.needs} is fixed."
    if check_id == WATCH_CHECK:
        return f"See why with: journalctl -u {WATCH_UNIT}"
    made = {(step.setting, step.value) for step, result, _ in own if result == "changed"}
    host = plan.audit.case.facts.host
    wanted = (step for change in fix.changes for step in runtime_steps(host, check_id, change))
    if undone := [step.setting.label for step in wanted if (step.setting, step.value) in made]:
        return f"Another program has changed {some(undone, 3)} back. Find and stop it first."
    return f"This has come up since the plan was made; apply again to {fix.summary}."


def unplanned(plan: Plan) -> list[Result]:
    """The findings that would be left after this plan."""
    cured = {step.check for step in plan.fixing_steps} | plan.after_reboot
    cured |= {WATCH_CHECK} if plan.starts_watch else set()
    cured -= {step.check for step, _ in plan.postponed if not plan.persistent}
    cured -= {step.check for step, _ in plan.refused}
    return [r for r in plan.audit.results if r.check.id not in cured or (r.fix and r.fix.manual)]


def result_page(done: ApplyResult) -> Page:
    page = Page()
    by_result: Mapping[str, list[str]] = defaultdict(list)
    for step, result, reason in done.outcomes:
        if step.check != "notes":
            by_result[result].append(f"{step.setting.label}: {reason}")
    changed = len(by_result["changed"])
    if done.transaction_id is not None:
        page.blank()
        page.paragraph(f"Apply {done.transaction_id} made {plural(changed, 'change')}.", "bold")
    for title, style, lines in (
        ("Cannot be moved, which is no error:", "", by_result["unmovable"]),
        ("Not moved yet:", "", by_result["deferred"]),
        (f"{NEXT_BOOT}:", "cyan", by_result["postponed"]),
        ("Did not take:", "bold red", [*by_result["failed"], *done.problems]),
    ):
        if lines:
            page.line((title, style))
            add_lines(page, lines, None if style else 12)
    add_remaining(page, done.after.results, done.plan, done.outcomes)
    page.blank()
    page.field("Readiness", _before_and_after(done.plan.audit, done.after), "bold")
    pending = [result.check.id for result in done.after.results if result.status == "pending"]
    if pending:
        page.field("Pending", f"{', '.join(pending)} (until a reboot)", "cyan")
    add_reboot_due(page, done.reboot_due)
    return page


def add_reboot_due(page: Page, due: Sequence[str]) -> None:
    if due:
        page.field("Reboot", f"until then, {'; '.join(due)}", "cyan")


def _before_and_after(before: Audit, after: Audit) -> str:
    if before.readiness is None:
        return describe_readiness(after)
    return f"{before.readiness} -> {describe_readiness(after)}"
