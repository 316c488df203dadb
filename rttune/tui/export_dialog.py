"""Asking what to export, and where to."""

from textual import on
from textual.app import ComposeResult
from textual.widgets import Button, Input, Static

from rttune.ticket.export import EXTENSIONS, Kind
from rttune.tui.dialogs import Dialog, dialog_buttons
from rttune.tui.widgets import Tick, plain

EXPORTS: dict[Kind, tuple[str, str]] = {
    "audit": ("the audit", "Write it to a file"),
    "report": ("the report", "A folder with the audit, snapshot, runs and an HTML page"),
    "redacted": ("a redacted report", "Without host names, addresses, serials and secrets"),
}
_NAMES: dict[Kind, str] = {"audit": "audit.json", "report": "report", "redacted": "report-redacted"}


def _hint(kind: Kind) -> str:
    if kind == "audit":
        return f"File name; its ending picks the format: {', '.join(EXTENSIONS)}"
    return "A new folder:"


class ExportDialog(Dialog[tuple[Kind, str]]):
    AUTO_FOCUS = "Input"

    def __init__(self, kind: Kind) -> None:
        super().__init__("Export")
        self._kind = kind

    def compose_dialog(self) -> ComposeResult:
        kind = self._kind
        yield Static(plain(_hint(kind)), classes="hint")
        yield Input(_NAMES[kind], compact=True)
        full = "Full report: audit, snapshot, runs and an HTML page"
        yield Tick(full, kind != "audit", id="full", compact=True)
        redact = "Redact the report's host names, addresses and secrets"
        yield Tick(redact, kind == "redacted", id="redact", compact=True)
        yield from dialog_buttons("OK (enter)")

    @on(Tick.Changed)
    def _ticked(self, event: Tick.Changed) -> None:
        full, redact = self.query_one("#full", Tick), self.query_one("#redact", Tick)
        # Only a report is redacted, so the two ticks never promise a redacted audit.
        if event.checkbox is redact:
            full.value |= redact.value
        else:
            redact.value &= full.value
        kind: Kind = "redacted" if redact.value else "report" if full.value else "audit"
        line = self.query_one(Input)
        if line.value == _NAMES[self._kind]:
            line.value = _NAMES[kind]
        self._kind = kind
        self.query_one(".hint", Static).update(plain(_hint(kind)))
        line.focus()

    @on(Input.Submitted)
    @on(Button.Pressed, "#agree")
    def _typed(self) -> None:
        if line := self.query_one(Input).value.strip():
            self.dismiss((self._kind, line))
