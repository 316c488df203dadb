"""Each apply with its changes, and the way back."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Button, OptionList, Static
from textual.widgets.option_list import Option

from rttune.audit.results import Audit
from rttune.render.page import describe_time
from rttune.tui.dialogs import PageDialog
from rttune.tui.section import Section
from rttune.tui.widgets import button, plain
from rttune.tuning.campaign_progress import CampaignProgress
from rttune.tuning.journal import Transaction
from rttune.tuning.rollback import plan_rollback
from rttune.tuning.views import journal_terminal

_CAMPAIGN_POLL_S = 2


def _row(transaction: Transaction) -> Option:
    text = Text.assemble(
        (f"{transaction.id:>3}  ", "bold"),
        f"{describe_time(transaction.time)}  ",
        (f"{transaction.state:<13}", journal_terminal.STATE_STYLES[transaction.state]),
        plain(journal_terminal.describe_transaction(transaction)),
    )
    return Option(text)


class HistoryScreen(Section):
    SECTION = "history"
    AUTO_FOCUS = "#applies"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("u", "roll_back", "Roll back", id="history.undo"),
        Binding("U", "roll_back_all", "Roll back all", id="history.undo-all"),
    ]
    DEFAULT_CSS = """
    HistoryScreen {
        #status { height: auto; max-height: 8; padding: 0 1; }
        #applies { height: auto; min-height: 3; max-height: 30%; padding: 0; }
        #changes { height: 1fr; padding: 0 1; }
    }
    """

    def __init__(self) -> None:
        super().__init__()
        self._history: Sequence[Transaction] = ()
        self._campaign: CampaignProgress | None = None

    def compose_body(self) -> ComposeResult:
        yield Static(id="status")
        applies = OptionList(id="applies", classes="pane")
        applies.border_title = "Applies, newest first"
        yield applies
        with VerticalScroll(id="changes", classes="pane") as changes:
            changes.border_title = "Changes"
            yield Static(id="moves")
        with Horizontal(classes="buttons"):
            yield Static(self.rttune.session.why_off, classes="hint")
            yield button("Roll back (u)", "warning", id="undo", disabled=True)

    def on_mount(self) -> None:
        # The way back must not depend on an audit that works.
        self.rttune.audit_failed.subscribe(self, lambda _: self._load())
        if self.rttune.audit is None:
            self._load()
        self.set_interval(_CAMPAIGN_POLL_S, self._follow_campaign)

    @work(exclusive=True, group="campaign", exit_on_error=False)
    async def _follow_campaign(self) -> None:
        """Another process runs it, and stores each step."""
        if (
            self.is_current
            and await asyncio.to_thread(self.rttune.session.campaign) != self._campaign
        ):
            self._load()

    def show_audit(self, audit: Audit) -> None:
        self._load()

    @work(exclusive=True, group="history", exit_on_error=False)
    async def _load(self) -> None:
        found = await self.rttune.attempt(self.rttune.session.history)
        history, status, self._campaign = found or ([], None, None)
        self._history = history[::-1]
        absent = "The journal stays on the machine itself." if found else "Cannot read the journal."
        page = journal_terminal.status_page(status, self._campaign) if status else absent
        self.query_one("#status", Static).update(page)
        applies = self.query_one(OptionList)
        applies.set_options([*map(_row, self._history)] or [Option(" None", disabled=True)])
        applies.highlighted = 0 if history else None
        self._show_selected()

    @property
    def selected(self) -> Transaction | None:
        position = self.query_one(OptionList).highlighted
        return self._history[position] if self._history and position is not None else None

    @on(OptionList.OptionHighlighted)
    def _show_selected(self) -> None:
        transaction = self.selected
        nothing = "Each fix is listed here with its old and new values, and can be undone."
        page = journal_terminal.changes_page(transaction) if transaction else nothing
        self.query_one("#moves", Static).update(page)
        undoable = transaction and not transaction.rolled_back and transaction.kind != "boot"
        self.query_one(Button).disabled = bool(self.rttune.session.read_only) or not undoable

    @on(Button.Pressed, "#undo")
    def action_roll_back(self) -> None:
        transaction = self.selected
        if not self.rttune.may_change():
            return
        if transaction is None or transaction.rolled_back:
            self.rttune.tell("There is nothing to roll back here.")
        else:
            # What the boot unit did goes with the apply that it repeats.
            self._roll_back(None if transaction.kind == "boot" else transaction.id)

    def action_roll_back_all(self) -> None:
        if self.rttune.may_change():
            self._roll_back(None, everything=True)

    @work(group="rollback", exit_on_error=False)
    async def _roll_back(self, transaction_id: int | None, everything: bool = False) -> None:
        app = self.rttune
        plan = partial(plan_rollback, app.session.host, transaction_id, everything)
        undoing = await app.attempt(plan)
        if undoing is None or app.in_dialog:
            return
        if not undoing.has_work:
            app.tell("There is nothing to roll back here.")
            return
        question = PageDialog("Roll back", journal_terminal.undoing_page(undoing), "Roll back")
        if not await app.push_screen_wait(question):
            return
        done = await app.undisturbed("rollback", partial(app.session.roll_back, undoing))
        app.audit_again()
        if done is None:
            return
        if done.went_smoothly:
            app.tell("Rolled back.")
        else:
            app.push_screen(PageDialog("Result", journal_terminal.rolled_back_page(done)))
