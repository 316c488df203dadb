"""The checklist for people: in the terminal, in a ticket and on paper."""

from collections.abc import Sequence

from rttune import __version__
from rttune.audit.profile import profile_hash
from rttune.audit.views import terminal as words
from rttune.facts.summary import summarise_host
from rttune.render.escaping import markdown_cell, markdown_table
from rttune.render.page import Page, describe_time
from rttune.signoff.checklist import Checklist, Item
from rttune.signoff.views.checklist_wording import (
    declined_facts,
    firmware_rows,
    item_note,
    on_the_word,
    run_facts,
)
from rttune.text import plural

_SIGNERS = ("Commissioned by", "Accepted by")
_FIRMWARE_MARKS = {
    "read": ("  read   ", "green"),
    "wrong": ("  WRONG  ", "bold red"),
    "confirmed": ("  word   ", "yellow"),
    "open": ("  open   ", "bold"),
}


def verdict(checklist: Checklist) -> str:
    unmet = sum(bool(item.reasons) for item in checklist.items)
    return f"NO-GO: {plural(unmet, 'item')} of {len(checklist.items)} not met" if unmet else "GO"


def _facts(checklist: Checklist) -> list[tuple[str, str]]:
    case = checklist.audit.case
    host = summarise_host(case.facts)
    return [
        ("Host", words.describe_host(host)),
        ("Firmware", f"BIOS {host.bios or 'unknown'}, microcode {host.microcode or 'unknown'}"),
        ("Profile", f"{case.profile.name}, SHA-256 {profile_hash(case.profile)[:16]}"),
        ("CPU plan", words.describe_plan(case.cpus)),
        ("Readiness", words.describe_readiness(checklist.audit)),
        *declined_facts(checklist),
        *run_facts(checklist),
        ("Checked", f"{describe_time(checklist.time)} by rttune {__version__}"),
    ]


def _signers(checklist: Checklist) -> list[tuple[str, str]]:
    return list(zip(_SIGNERS, (checklist.by or "", ""), strict=True))


def _titled(item: Item, checklist: Checklist) -> str:
    note = "" if item.reasons else item_note(item, checklist)
    return f"{item.title} ({note})" if note else item.title


def checklist_page(checklist: Checklist, next_steps: Sequence[tuple[str, str]]) -> Page:
    page = Page()
    for name, text in _facts(checklist):
        page.field(name, text)
    page.blank()
    for item in checklist.items:
        if item.reasons:
            page.hanging([("  UNMET  ", "bold red")], item.title, "bold")
            page.bullets(item.reasons, indent=9)
        else:
            mark = ("  word   ", "yellow") if item.attested else ("  met    ", "green")
            page.hanging([mark], _titled(item, checklist))
    if checklist.firmware_read:
        page.blank()
        page.paragraph("Firmware", "bold")
        for row in firmware_rows(checklist):
            text = f"{row.name}: {row.text or 'no setting is shown'}"
            page.hanging([_FIRMWARE_MARKS[row.state]], text)
    page.blank()
    page.line((verdict(checklist), "bold green" if checklist.go else "bold red"))
    words.add_next_steps(page, next_steps)
    return page


def _firmware_markdown(checklist: Checklist) -> list[str]:
    rows = firmware_rows(checklist)
    confirmed = f"confirmed, {on_the_word(checklist)}"
    cells = ((r.name, confirmed if r.state == "confirmed" else r.state, r.text) for r in rows)
    lines = ["\n## Firmware\n", markdown_table(("Item", "State", "Read"), cells)]
    if commands := [command for row in rows for command in row.commands]:
        lines += ["\nTo change these settings:\n", "```sh", *commands, "```"]
    return lines


def checklist_markdown(checklist: Checklist) -> str:
    lines = [f"# Pre-deployment checklist\n\n**{verdict(checklist)}**\n"]
    lines += [f"- {name}: {markdown_cell(text)}" for name, text in _facts(checklist)]
    lines.append("\n## Items\n")
    for item in checklist.items:
        lines.append(
            f"- [{' ' if item.reasons else 'x'}] {markdown_cell(_titled(item, checklist))}"
        )
        lines += [f"  - {markdown_cell(reason)}" for reason in item.reasons]
    lines += _firmware_markdown(checklist) if checklist.firmware_read else []
    rows = ((role, name, "", "") for role, name in _signers(checklist))
    lines += ["\n## Signatures\n", markdown_table(("Role", "Name", "Date", "Signature"), rows)]
    return "\n".join(lines)


def checklist_html(checklist: Checklist) -> str:
    from rttune.render.html import render

    return render(
        "signoff/views/templates/checklist.html",
        checklist=checklist,
        verdict=verdict(checklist),
        rows=_facts(checklist),
        firmware=firmware_rows(checklist),
        on_the_word=on_the_word(checklist),
        signers=_signers(checklist),
    )
