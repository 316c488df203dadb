"""The parts of the Watch screen: the timeline, the threads' figures, and lists of news."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import ScrollableContainer
from textual.widget import Widget
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from rttune.render.page import Page, as_text
from rttune.tui.widgets import plain
from rttune.watch.record import DelayEvent, WatchRecord
from rttune.watch.views import panes, terminal, wording
from rttune.watch.watching import News


class TimelinePane(Widget):
    BORDER_TITLE = wording.TIMELINE_TITLE
    _record: WatchRecord | None = None

    def show(self, record: WatchRecord) -> None:
        self._record = record
        self.border_subtitle = f"threshold {wording.describe_threshold(record)}"
        self.refresh()

    def render(self) -> RenderableType:
        return panes.timeline_page(self._record, *self.size)


class ThreadsPane(ScrollableContainer):
    BORDER_TITLE = "Threads"

    def compose(self) -> ComposeResult:
        yield Static()

    def show(self, record: WatchRecord) -> None:
        page = Page()
        terminal.add_threads(page, record)
        lines = as_text(page).rstrip().splitlines()
        figures = self.query_one(Static)
        # A long name must not push a figure out of reach: the pane scrolls sideways.
        figures.styles.width = max(map(cell_len, lines), default=1)
        figures.styles.height = max(len(lines), 1)
        figures.update(page)
        self.border_subtitle = wording.describe_machine_counts(record)


def _option(news: News) -> Option:
    lines = panes.event_lines(news) if isinstance(news, DelayEvent) else panes.note_lines(news)
    return Option(Text("\n").join(Text.assemble(*(plain(*s) for s in line)) for line in lines))


def _identity(news: News) -> tuple[str, str]:
    """A note's total rises while it stays the same note."""
    return news.time, news.thread if isinstance(news, DelayEvent) else news.text


class NewsList(OptionList):
    """The selection stays on its row when new ones come in above it."""

    rows: Sequence[News] = ()

    def show(self, rows: Sequence[News], if_none: str) -> None:
        if rows and rows == self.rows:
            return
        at = self.highlighted
        selected = _identity(self.rows[at]) if at and self.rows else None
        self.rows = rows
        self.set_options(list(map(_option, rows)) or [Option(plain(if_none), disabled=True)])
        if rows:
            known = list(map(_identity, rows))
            self.highlighted = known.index(selected) if selected and selected in known else 0
