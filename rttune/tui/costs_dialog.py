"""Allowing or declining each cost that a fix waits for."""

from collections.abc import Mapping, Sequence

from textual import on
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.events import DescendantFocus
from textual.widgets import Button, Static

from rttune.audit.results import Result
from rttune.guide.views.terminal import cost_page
from rttune.text import plural
from rttune.tui.dialogs import Question, dialog_buttons
from rttune.tui.widgets import Tick, plain


class CostsDialog(Question[frozenset[str]]):
    """Gives the costs that are allowed."""

    AUTO_FOCUS = "Tick"
    DEFAULT_CSS = "CostsDialog #page { margin-top: 1; }"

    def __init__(self, costs: Mapping[str, Sequence[Result]]) -> None:
        super().__init__("Decide on the costs", short=False)
        self._costs = costs

    def compose_dialog(self) -> ComposeResult:
        yield Static(
            "Tick what you accept. The rest is declined: those findings stay, and the signed "
            "page names them."
        )
        for cost, results in self._costs.items():
            label = f"Allow '{cost}', for {plural(len(results), 'fix', 'fixes')}"
            yield Tick(plain(label), id=cost, compact=True)
        with VerticalScroll(id="page"):
            yield Static(id="fixes")
        yield from dialog_buttons("Write to the profile (y)", hint="tab moves, space ticks")

    def on_descendant_focus(self, event: DescendantFocus) -> None:
        if results := self._costs.get(event.widget.id or ""):
            self.query_one("#fixes", Static).update(cost_page(results))

    @on(Button.Pressed, "#agree")
    def action_agree(self) -> None:
        self.dismiss(frozenset(tick.id or "" for tick in self.query(Tick) if tick.value))
