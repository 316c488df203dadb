"""A form that leads to a plan and its question. A refusal or a no leaves it as it was typed."""

import asyncio
from collections.abc import Callable
from typing import ClassVar, NamedTuple

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widget import Widget
from textual.widgets import Button, Checkbox, Input, Label, Select, Static

from rttune.errors import RttuneError
from rttune.latency.probe_output import RunObserver
from rttune.render.page import Page
from rttune.tui.dialogs import Dialog, PageDialog, dialog_buttons
from rttune.tui.widgets import Tick, cause_and_remedy, plain
from rttune.units import parse_duration_us

_ROOM_BELOW = 8  # rows for a refusal, the buttons and the border
Begin = Callable[[RunObserver], None]


class ProposedPlan(NamedTuple):
    question: str
    plan: Page
    extent: str  # its time and reboots, which stay in view however long the plan is
    begin: Begin  # just what the plan shows


class OfferDialog(PageDialog):
    def __init__(self, offer: ProposedPlan) -> None:
        super().__init__(offer.question, offer.plan, "Start")
        self._extent = plain(offer.extent, "bold")

    def compose_buttons(self) -> ComposeResult:
        return dialog_buttons("Start (y)", "warning", self._extent, "Back (esc)")


class FormTick(Tick):
    """Enter shows the plan, wherever the cursor is. It must not give consent instead."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "screen.plan", show=False)]


class TermsForm(Dialog[Begin]):
    """Subclasses fill in ``compose_fields`` and ``planner``."""

    AUTO_FOCUS = "Input"
    DEFAULT_CSS = """
    TermsForm {
        #fields { height: 1fr; scrollbar-size: 1 1; }
        .row { height: 1; }
        .name { width: 15; }
        .option { width: 30; padding-left: 1; color: $text-muted; }
        .row > Input, .row > Select { width: 1fr; }
        SelectCurrent { background: $panel; padding: 0; }
        Select:focus > SelectCurrent { background: $primary; text-style: bold underline; }
        #answer { height: auto; }
    }
    """

    def __init__(self, title: str) -> None:
        super().__init__(title, short=False)
        self._labels: dict[str, str] = {}

    def on_mount(self) -> None:
        # Its fields scroll if they must, so that a refusal and the buttons are always in view.
        box = self.query_one("#dialog").styles
        box.max_width, box.max_height = 96, len(self.query("#fields > *")) + _ROOM_BELOW

    def compose_fields(self) -> ComposeResult:
        yield from ()

    def planner(self) -> Callable[[], ProposedPlan]:
        """It reads the fields. What it returns may block, and runs in a thread."""
        raise NotImplementedError

    def compose_dialog(self) -> ComposeResult:
        with VerticalScroll(id="fields", can_focus=False):
            yield from self.compose_fields()
        yield Static(id="answer")
        yield from dialog_buttons("Show the plan (enter)", hint="tab moves, space ticks")

    def row(self, label: str, field: Widget, option: str) -> Horizontal:
        self._labels[field.id or ""] = label
        parts = Label(label, classes="name"), field, Label(option, classes="option")
        return Horizontal(*parts, classes="row", id=f"row-{field.id}")

    def line(self, name: str, label: str, value: str, option: str) -> Horizontal:
        return self.row(label, Input(value, id=name, compact=True), option)

    def tick(self, name: str, label: str, given: bool = False) -> Tick:
        """Consent that was ``given`` cannot be taken back."""
        return FormTick(plain(label), given, id=name, compact=True, disabled=given)

    def ticked(self, name: str) -> bool:
        return self.query_one(f"#{name}", Tick).value

    def text(self, name: str) -> str:
        return self.query_one(f"#{name}", Input).value.strip()

    def names(self, name: str) -> list[str]:
        return list(dict.fromkeys(self.text(name).lower().replace(",", " ").split()))

    def seconds(self, name: str) -> float:
        try:
            seconds = parse_duration_us(self.text(name)) / 1e6
        except ValueError as error:
            raise self._bad(name, str(error)) from None
        if seconds <= 0:
            raise self._bad(name, "it must be longer than zero")
        return seconds

    def count(self, name: str, most: int) -> int:
        if self.text(name) not in map(str, range(1, most + 1)):
            raise self._bad(name, f"give a number from 1 to {most}")
        return int(self.text(name))

    def _bad(self, name: str, why: str) -> RttuneError:
        self.query_one(f"#{name}").focus()
        return RttuneError(f"{self._labels[name]}: {why}.")

    def _answer(self, cause: str, remedy: str = "", style: str = "") -> None:
        page = Page()
        page.paragraph(cause, style)
        if remedy:
            page.paragraph(remedy)
        self.query_one("#answer", Static).update(page)

    def _entries(self) -> list[object]:
        fields = self.query("#fields *")
        return [one.value for one in fields if isinstance(one, Input | Checkbox | Select)]

    @on(Input.Submitted)
    @on(Button.Pressed, "#agree")
    def action_plan(self) -> None:
        if self.is_active:
            self._plan_and_ask()

    @work(exclusive=True, exit_on_error=False)
    async def _plan_and_ask(self) -> None:
        self._answer("Working out the plan ...")
        entries = self._entries()
        try:
            offer = await asyncio.to_thread(self.planner())
        except Exception as error:
            self._answer(*cause_and_remedy(error), "bold red")
            return
        if entries != self._entries():
            self._answer("The terms were changed meanwhile. Enter shows their plan.")
            return
        self._answer("")
        agreed = await self.app.push_screen_wait(OfferDialog(offer)) if self.is_active else None
        if agreed:
            self.dismiss(offer.begin)
