"""The checklist one item at a time, each with its remedy."""

from rich.text import Text

from rttune.guide.steps import NextStep
from rttune.host.invocation import Selection
from rttune.render.page import Page
from rttune.signoff.checklist import Item
from rttune.signoff.views.checklist_wording import FirmwareRow
from rttune.text import printable

_MARKS = {
    "read": (" read   ", "green"),
    "wrong": (" WRONG  ", "bold red"),
    "confirmed": (" [X]    ", "bold"),
    "open": (" [ ]    ", "bold"),
}


def item_row(item: Item) -> Text:
    mark = (" UNMET  ", "bold red") if item.reasons else (" met    ", "green")
    return Text.assemble(mark, printable(item.title))


def firmware_row(row: FirmwareRow) -> Text:
    return Text.assemble(_MARKS[row.state], row.title)


def item_page(item: Item, remedy: NextStep | None, chosen: Selection) -> Page:
    page = Page()
    if remedy:
        lead = "Remedy: " if remedy.action == "advice" else "Enter: "
        page.hanging([(lead, "bold cyan")], f"{remedy.title}.", "bold")
    page.bullets(item.reasons, indent=0)
    if remedy and remedy.action in ("advice", "measure"):
        page.paragraph(remedy.why, "dim")
    if remedy and remedy.action == "advice" and (command := remedy.command(chosen)):
        page.hanging([("In a shell: ", "dim")], command, "dim")
    if not item.reasons:
        page.paragraph(f"{item.title}{f': {item.note}' if item.note else ''}.")
    return page


def firmware_page(row: FirmwareRow) -> Page:
    page = Page()
    page.paragraph(f"{row.title}.", "bold")
    if row.text:
        page.field("Read", row.text, width=6)
    if row.commands:
        page.paragraph("rttune changes no firmware setting. This does, from the next boot on:")
    for command in row.commands:
        page.paragraph(command, "cyan", 2)
    if row.state in ("open", "confirmed"):
        page.paragraph(
            "Linux does not show all of this here. Look at the firmware's set-up while the "
            "machine starts. A tick is your word, and the page marks it so."
        )
    return page
