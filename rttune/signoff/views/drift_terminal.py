"""Drift for the terminal, grouped by who probably caused it."""

from rttune.audit.grouping import grouped
from rttune.audit.views.terminal import describe_plan
from rttune.facts.machine import hostname
from rttune.render.page import Page
from rttune.signoff.drift.comparison import Drift
from rttune.text import plural, some


def drift_page(drift: Drift) -> Page:
    page, then, now = Page(), drift.baseline.audit.case, drift.now.audit.case
    page.field("Baseline", ", ".join(filter(None, (then.facts.host.label, hostname(then.facts)))))
    page.field("Now", ", ".join(filter(None, (now.facts.host.label, hostname(now.facts)))))
    page.field("Profile", f"{then.profile.name}; {describe_plan(then.cpus)}")
    by_suspect = grouped(drift.changes, lambda change: change.suspect)
    for suspect, changes in sorted(by_suspect.items(), key=lambda group: group[0] is None):
        page.blank()
        by = "By" if changes[0].by_rttune else "Probably by"
        page.paragraph(f"{by} {suspect}" if suspect else "By an unknown hand", "bold")
        for change in changes:
            page.hanging([("  - ", "dim")], f"{change.subject}: {change.old} -> {change.new}")
            if change.detail:
                page.paragraph(change.detail, "dim", 4)
    page.blank()
    if drift.changes:
        page.paragraph(f"Drifted: {plural(len(drift.changes), 'change')}.", "bold red")
    else:
        page.paragraph("No drift.", "bold green")
    if drift.stale_sign_off:
        page.paragraph("The platform itself has changed, so the sign-off is stale: measure again.")
    if drift.unseen:
        page.paragraph(
            f"Known on one side only, and so not compared: {some(drift.unseen)}.", "yellow"
        )
    if why := drift.why_firmware_is_unread:
        page.paragraph(f"Firmware settings were not read: {why}.", "yellow")
    return page
