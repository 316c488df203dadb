"""The Latency screen's pane, and the list of stored runs."""

from collections.abc import Sequence

from rich.console import RenderableType
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Button, OptionList, Static

from rttune.latency.run import Run
from rttune.latency.views.run_sheets import Plot, Sheet, run_row
from rttune.tui.dialogs import Dialog, dialog_buttons
from rttune.tui.widgets import plain


class PlotView(Widget):
    plot: Plot | None = None

    def render(self) -> RenderableType:
        return self.plot.page(*self.size) if self.plot else ""


class SheetPane(VerticalScroll):
    DEFAULT_CSS = """
    SheetPane {
        height: 1fr; padding: 0 1;
        PlotView { height: 1fr; min-height: 9; max-height: 32; }
        &.curves PlotView { min-height: 14; }
    }
    """

    def compose(self) -> ComposeResult:
        yield Static("Reading the stored runs ...", id="above")
        yield PlotView()
        yield Static(id="below")

    def show(self, sheet: Sheet) -> None:
        self.border_title = plain(sheet.title)
        self.query_one("#above", Static).update(sheet.above)
        below, view = self.query_one("#below", Static), self.query_one(PlotView)
        below.update(sheet.below or "")
        below.display = sheet.below is not None
        view.plot, view.display = sheet.plot, sheet.plot is not None
        view.refresh()
        self.set_class(sheet.plot is not None and len(sheet.plot.series) > 1, "curves")

    def watch_show_vertical_scrollbar(self, scrolls: bool) -> None:
        self.border_subtitle = "↑↓ for more" if scrolls else ""


class RunPicker(Dialog[Run]):
    DEFAULT_CSS = """
    RunPicker OptionList { max-height: 14; text-wrap: nowrap; text-overflow: ellipsis; }
    """

    def __init__(self, title: str, runs: Sequence[Run]) -> None:
        super().__init__(title)
        self._runs = runs

    def compose_dialog(self) -> ComposeResult:
        rows = (Text.assemble(*(plain(*span) for span in run_row(run))) for run in self._runs)
        yield OptionList(*rows, compact=True)
        yield Static(
            "Newest first, with the maximum. A verdict in brackets is not representative.",
            classes="hint",
        )
        yield from dialog_buttons("OK (enter)")

    @on(OptionList.OptionSelected)
    @on(Button.Pressed, "#agree")
    def _chosen(self) -> None:
        self.dismiss(self._runs[self.query_one(OptionList).highlighted or 0])
