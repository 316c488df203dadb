"""Small modal screens: show a page, ask yes or no, ask for a line of text."""

import math
from collections.abc import Mapping
from typing import ClassVar, TypeVar

from rich.console import RenderableType
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.await_complete import AwaitComplete
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.events import Key, Mount
from textual.screen import ModalScreen
from textual.widgets import Button, Input, OptionList, Static
from textual.widgets.button import ButtonVariant
from textual.widgets.option_list import Option

from rttune.tui.widgets import button, plain

T = TypeVar("T")


class Dialog(ModalScreen[T | None]):
    """Escape gives None."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel", "Close")]

    def __init__(self, title: str, short: bool = True) -> None:
        super().__init__(classes="short" if short else None)
        self._title = title

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as box:
            box.border_title = plain(self._title)
            yield from self.compose_dialog()

    def compose_dialog(self) -> ComposeResult:
        yield from ()

    def dismiss(self, result: T | None = None) -> AwaitComplete:
        # A second click can be on its way, and would close whatever lies underneath.
        return super().dismiss(result) if self.app.screen is self else AwaitComplete()

    @on(Button.Pressed, "#cancel")
    def action_cancel(self) -> None:
        self.dismiss(None)


def dialog_buttons(
    agree: str | None,
    variant: ButtonVariant = "primary",
    hint: Text | str = "",
    cancel: str = "Cancel (esc)",
) -> ComposeResult:
    """A dialog's last row, with the buttons ``#agree`` and ``#cancel`` under these labels."""
    with Horizontal(classes="buttons"):
        if hint:
            yield Static(hint, classes="hint")
        if agree:
            yield button(agree, variant, id="agree")
        yield button(cancel, id="cancel")


class Question(Dialog[T]):
    """A page that y agrees to."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "agree"), Binding("n,q", "cancel")]
    AUTO_FOCUS = "#page"
    _opened = math.inf

    def on_mount(self, event: Mount) -> None:
        self._opened = event.time

    def on_key(self, event: Key) -> None:
        # What was typed or pasted before the page was there cannot agree to it.
        if event.key in ("y", "enter") and event.time < self._opened:
            event.stop()


class PageDialog(Question[bool]):
    """A page to read. With ``action``, it asks whether to go ahead."""

    def __init__(
        self, title: str, page: RenderableType, action: str | None = None, short: bool = False
    ) -> None:
        super().__init__(title, short)
        self._page, self._action = page, action

    def compose_dialog(self) -> ComposeResult:
        with VerticalScroll(id="page"):
            yield Static(self._page)
        yield from self.compose_buttons()

    def compose_buttons(self) -> ComposeResult:
        if self._action:
            return dialog_buttons(f"{self._action} (y)", "warning")
        return dialog_buttons(None, cancel="Close (esc)")

    @on(Button.Pressed, "#agree")
    def action_agree(self) -> None:
        if self._action:
            self.dismiss(True)


class LineDialog(Dialog[str]):
    """Ask for a line, such as a file name, or for one of ``choices`` with their descriptions."""

    def __init__(
        self, title: str, hint: str, value: str = "", choices: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(title)
        self._hint, self._value, self._choices = hint, value, choices or {}

    def compose_dialog(self) -> ComposeResult:
        if self._choices:
            width = max(map(len, self._choices)) + 2
            rows = (
                Option(Text.assemble((name.ljust(width), "bold"), about), id=name)
                for name, about in self._choices.items()
            )
            yield OptionList(*rows, compact=True)
        yield Static(plain(self._hint), classes="hint")
        yield Input(self._value, compact=True)
        yield from dialog_buttons("OK (enter)")

    @on(OptionList.OptionSelected)
    def _chosen(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option.id)

    @on(Input.Submitted)
    @on(Button.Pressed, "#agree")
    def _typed(self) -> None:
        if line := self.query_one(Input).value.strip():
            self.dismiss(line)
        elif self._choices:
            self.query_one(OptionList).action_select()
