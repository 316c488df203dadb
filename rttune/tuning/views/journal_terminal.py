"""History, status and rollbacks for the terminal."""

from collections.abc import Iterable, Sequence

from rttune.audit.grouping import grouped
from rttune.render.page import Page
from rttune.text import plural, some
from rttune.tuning.campaign_progress import CampaignProgress
from rttune.tuning.file_settings import File
from rttune.tuning.journal import Entry, Transaction
from rttune.tuning.outcomes import TuningStatus
from rttune.tuning.rollback import RollbackPlan, RolledBack
from rttune.tuning.settings import Setting
from rttune.tuning.steps import Step
from rttune.tuning.views.plan_terminal import (
    NEXT_BOOT,
    add_lines,
    add_postponed,
    add_reboot_due,
    describe_steps,
)

STATE_STYLES = {"applied": "green", "interrupted": "bold red", "rolled back": "dim"}
_CAMPAIGN_STYLES = {"finished": "green", "aborted": "dim", "stopped": "bold red"}
_TRIALS = {
    "staged": "the next boot tries the new kernel arguments; 'rttune confirm' then keeps them",
    "running": "this boot is the trial; its arguments are gone at the next unless you confirm",
    "lapsed": "over, and not confirmed: the kernel arguments are the old ones again",
}
_KERNEL_TRIALS = {
    "staged": "the next boot tries {}, once; 'rttune confirm' then makes it the default",
    "running": "this boot tries {}; the next takes the old kernel unless you confirm",
    "lapsed": "over, and not confirmed: {} is installed, and is not the default",
}


def changes_of(transaction: Transaction) -> list[Entry]:
    return [entry for entry in transaction.entries if entry.check != "notes"]


def moves_by_check(entries: Iterable[Entry], backwards: bool = False) -> dict[str, list[str]]:
    """A setting that changed more than once shows from its first value to its last."""
    net: dict[Setting, Step] = {}
    for entry in entries:
        if entry.check != "notes":
            old, new = (entry.after, entry.before) if backwards else (entry.before, entry.after)
            # The journal tells apart what changed one file in different ways.
            setting = File(entry.setting.path) if isinstance(entry.setting, File) else entry.setting
            first = net.get(setting, Step(entry.check, setting, new, before=old))
            net[setting] = first._replace(value=new)
    moves = (step for step in net.values() if step.before != step.value)
    by_check = grouped(moves, lambda step: step.check)
    return {check: describe_steps(steps) for check, steps in by_check.items()}


def _add_moves(page: Page, entries: Iterable[Entry], backwards: bool = False) -> None:
    for check, lines in moves_by_check(entries, backwards).items():
        page.line("  ", (check, "bold"))
        add_lines(page, lines)


def describe_transaction(transaction: Transaction) -> str:
    kinds = {"boot": "at boot", "confirm": "trial confirmed", "trial": "a campaign's trial"}
    kind = kinds.get(transaction.kind, "")
    kind = kind or ("" if transaction.persistent else "runtime only")
    parts = (transaction.profile, kind, plural(len(changes_of(transaction)), "change"))
    return ", ".join(filter(None, parts))


def _add_summary(page: Page, transaction: Transaction) -> None:
    when = transaction.time[:16].replace("T", " ")
    state = (f"{transaction.state:<13}", STATE_STYLES[transaction.state])
    label = [(f"{transaction.id:>3}  ", "bold"), (f"{when} UTC  ", "dim"), state]
    page.hanging(label, describe_transaction(transaction))
    add_lines(page, transaction.damage)


def changes_page(transaction: Transaction) -> Page:
    page = Page()
    _add_moves(page, transaction.entries)
    return page


def history_page(history: Sequence[Transaction], detailed: bool) -> Page:
    page = Page()
    if not history:
        page.paragraph("rttune has changed nothing on this machine.")
    for transaction in reversed(history):
        _add_summary(page, transaction)
        if detailed:
            _add_moves(page, transaction.entries)
    return page


def add_campaign(page: Page, campaign: CampaignProgress) -> None:
    style = _CAMPAIGN_STYLES.get(campaign.document["state"], "cyan")
    page.field("Campaign", f"{campaign.document['id']}, {campaign.text}", style)


def status_page(status: TuningStatus, campaign: CampaignProgress | None = None) -> Page:
    page, intent = Page(), status.applied.intent
    if campaign and campaign.document["state"] != "aborted":
        add_campaign(page, campaign)
    if intent is None:
        page.field("Profile", "none is applied")
    else:
        lasts = ", until the next reboot" if status.applied.this_boot.runtime_intent else ""
        if lasts and status.applied.persistent:
            lasts += f"; then {status.applied.persistent.profile.name}"
        page.field("Profile", intent.profile.name + lasts, "bold")
        page.field("Real-time", intent.reserved.named())
        page.field("Consent", ", ".join(sorted(intent.profile.allow)) or "none")
    page.field(
        "Applies", some((str(entry.id) for entry in status.transactions), 10) or "none in effect"
    )
    page.field("Boot unit", status.boot_unit)
    if status.next_kernel:
        tries_another = status.trial_kernel and status.trial == "staged"
        page.field("Default" if tries_another else "Next boot", f"kernel {status.next_kernel}")
    if pending := status.applied.this_boot.pending:
        page.field("Pending", f"{', '.join(sorted(pending))} (until a reboot)", "cyan")
    for one in status.applied.this_boot.postponed:
        if one.check in pending or one.taken_back:
            page.field("Postponed", f"{one.setting}: {one.reason}", "cyan")
    add_reboot_due(page, status.reboot_due)
    if status.trial:
        texts = _KERNEL_TRIALS if status.trial_kernel else _TRIALS
        page.field("Trial", texts[status.trial].format(status.trial_kernel), "cyan")
    for problem in status.problems:
        page.field("Problem", problem, "bold red")
    for note in status.notes:
        page.field("Note", note, "yellow")
    return page


def undoing_page(undoing: RollbackPlan) -> Page:
    page = Page()
    page.line(("Roll back", "bold underline"))
    for transaction in reversed(undoing.transactions):
        _add_summary(page, transaction)
    page.blank()
    now = [entry for entry in undoing.open_entries if entry.setting not in undoing.postponed]
    _add_moves(page, [entry for entry in now if entry.setting not in undoing.staying], True)
    if undoing.staying:
        page.line("  ", ("Stays", "bold"), ("  and is not booted by default", "dim"))
        add_lines(page, [setting.label for setting in undoing.staying], None)
    add_postponed(page, NEXT_BOOT, ((s.label, why) for s, why in undoing.postponed.items()))
    if undoing.stranded:
        page.line("  ", ("Refused without --force, since a guest could not start", "bold red"))
        add_lines(page, undoing.stranded, None)
    if undoing.unrecorded:
        page.line("  ", ("Found on the machine, and not in the journal", "bold"))
        add_lines(page, [f"{label}: remove" for label in undoing.unrecorded], None)
    return page


def rolled_back_page(done: RolledBack) -> Page:
    page = Page()
    restored = sum(r.result == "restored" and r.entry.check != "notes" for r in done.results)
    page.blank()
    if done.undoing.has_work:
        page.paragraph(f"Restored {plural(restored, 'setting')}.", "bold")
    add_lines(page, [f"{label}: found and removed" for label in done.removed], None)
    notes = [r for r in done.results if r.reason and r.result in ("kept", "restored")]
    add_lines(page, [f"{r.entry.setting.label}: {r.reason}" for r in notes])
    later = [(r.entry.setting.label, r.reason) for r in done.results if r.result == "postponed"]
    if later:
        add_postponed(page, NEXT_BOOT, later)
        page.paragraph(
            "To do without a reboot, end what is in the way and roll back again. --force "
            "does not wait for a workload, unless the write could hang or resets a link.",
            indent=2,
        )
    if not done.complete:
        page.line(("Left over:", "bold red"))
        left = [f"{r.entry.setting.label}: {r.reason}" for r in done.results if r.left_over]
        add_lines(page, [*left, *done.problems], None)
        page.paragraph(
            "Remove the cause and roll back again. --force restores an edited file anyway, and "
            "keeps a copy of it."
        )
    add_reboot_due(page, done.reboot_due)
    if done.reboot and not done.reboot_due:
        page.paragraph(
            "The kernel and systemd keep what they were started with until a reboot.", "cyan"
        )
    return page
