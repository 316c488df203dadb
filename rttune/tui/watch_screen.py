"""Watching the running workload, or following the latest stored record."""

import time
from functools import partial
from typing import ClassVar

from rich.console import Group, RenderableType
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import OptionList, Static

from rttune.audit.results import Audit
from rttune.audit.views.explain import explain_page
from rttune.host.live import LiveHost
from rttune.latency.wording import describe_seconds, figure
from rttune.ticket.latest_watch import LatestWatch, latest_watch
from rttune.tui.dialogs import LineDialog, PageDialog
from rttune.tui.section import Section
from rttune.tui.watch_widgets import NewsList, ThreadsPane, TimelinePane
from rttune.tui.widgets import button, plain
from rttune.units import format_duration, parse_duration_us
from rttune.watch.background_watch import BackgroundWatch, other_watcher, why_untimed
from rttune.watch.record import WatchRecord
from rttune.watch.views import panes, terminal, wording

# Painting and reading are work on the machine that is being watched.
_REPAINT_S, _REREAD_S = 1, 5
_SECOND_WATCH = (
    "Process {pid} is watching already, and this screen follows what it stores. "
    "A second watch adds its own cost to every wake-up."
)


class WatchScreen(Section):
    SECTION = "watch"
    AUTO_FOCUS = "#events"
    HORIZONTAL_BREAKPOINTS = [(120, "wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(36, "tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "start", "Start", id="watch.start"),
        Binding("x", "stop", "Stop", id="watch.stop"),
        Binding("t", "threshold", "Threshold", id="watch.threshold"),
        Binding("e", "explain", "Explain", id="watch.explain"),
        Binding("n", "swap_lists", "Notes/delays", id="watch.notes"),
        Binding("v", "view", "Record", id="watch.view"),
    ]
    DEFAULT_CSS = """
    WatchScreen {
        #top { height: auto; max-height: 6; padding: 0 1; scrollbar-size: 1 1; }
        #top:focus { background: $primary 20%; }
        TimelinePane { height: 1fr; min-height: 6; max-height: 18; }
        ThreadsPane { height: auto; max-height: 5; padding: 0 1; }
        #lists { height: 1fr; min-height: 4; }
        NewsList { width: 1fr; height: 100%; max-height: 100%; }
        #lists NewsList:blur > .option-list--option-highlighted {
            background: transparent; text-style: none;
        }
        #notes, &.notes #events, #stop, &.watching #start { display: none; }
        &.notes #notes, &.wide #notes, &.wide.notes #events, &.watching #stop { display: block; }
        &.tall ThreadsPane { max-height: 14; }
        &.empty #top { height: 1fr; max-height: 100%; }
        &.empty TimelinePane, &.empty ThreadsPane, &.empty #lists { display: none; }
    }
    """

    def __init__(self) -> None:
        super().__init__(classes="empty")
        self._own: BackgroundWatch | None = None
        self._latest: LatestWatch | None = None  # None: not looked for yet
        self._unstored: WatchRecord | None = None
        self._shown: WatchRecord | None = None
        self._other_pid: int | None = None
        self._untimed: str | None = None
        self._chosen_us: float | None = None

    @property
    def _threshold_us(self) -> float:
        return self._chosen_us or self.rttune.session.subject.case.profile.budget_us

    def compose_body(self) -> ComposeResult:
        with VerticalScroll(id="top"):
            yield Static(id="summary")
        yield TimelinePane(classes="pane")
        yield ThreadsPane(classes="pane")
        with Horizontal(id="lists"):
            yield NewsList(id="events", classes="pane")
            yield NewsList(id="notes", classes="pane")
        with Horizontal(classes="buttons"):
            yield Static(id="terms", classes="hint")
            if self.rttune.session.host.live:
                yield button("Start (r)", "primary", id="start", action="screen.start")
            yield button("Stop and keep (x)", "warning", id="stop", action="screen.stop")

    def on_mount(self) -> None:
        self.query_one("#events").border_title = wording.EVENTS_TITLE
        self.query_one("#notes").border_title = wording.NOTES_TITLE
        self.set_interval(_REPAINT_S, self._paint)
        self.set_interval(_REREAD_S, self._reread)

    def on_screen_resume(self) -> None:
        self._paint()
        self._reread()

    def show_audit(self, audit: Audit) -> None:
        self._paint()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("explain", "swap_lists", "view"):
            return self._shown is not None
        if action in ("start", "threshold"):
            return self._own is None and self.rttune.session.host.live
        return self._own is not None if action == "stop" else True

    @work(group="stored", exclusive=True, exit_on_error=False)
    async def _reread(self) -> None:
        host = self.rttune.session.host
        if self.is_active and self._own is None and isinstance(host, LiveHost):
            found = await self.rttune.attempt(
                lambda: (latest_watch(host), other_watcher(host), why_untimed(host))
            )
            if found:
                self._latest, self._other_pid, self._untimed = found
                self._paint()

    def _state(self) -> tuple[str, WatchRecord | None, list[str]]:
        """In a line what is shown, its record, and what else there is to say."""
        if not self.rttune.session.host.live:
            return panes.NEEDS_THE_MACHINE, None, ["Run rttune on that machine to watch it."]
        if running := self._own:
            record = running.record
            lasted = f"Watching for {describe_seconds(int(record.seconds))}" if record else ""
            return "Stopping ..." if running.stopping else lasted or "Starting ...", record, []
        if self._unstored:
            return f"Not stored: {wording.describe_watch(self._unstored)}", self._unstored, []
        if self._latest is None:
            return "Reading the stored records ...", None, []
        record, more = self._latest.record, list(self._latest.passed_over)
        if self._other_pid:
            more.append(f"Process {self._other_pid} is watching; this follows what it stores.")
        if record is None:
            return "No watch of this machine is stored.", None, [*more, panes.HOW_TO_START]
        age = wording.describe_age(record, time.time())
        return f"Stored {age}: {wording.describe_watch(record)}", record, more

    def _caveats(self, record: WatchRecord) -> list[str]:
        stored = self._latest if self._latest and self._latest.record is record else None
        this_boot = stored is None or stored.this_boot
        return wording.caveats(record, this_boot, self.rttune.session.subject.case)

    def _paint(self) -> None:
        if not self.is_current:
            return
        state, record, more = self._state()
        caveats = self._caveats(record) if record else []
        self.query_one("#summary", Static).update(panes.summary_page(state, record, caveats, more))
        which = "This" if self._own else "The next"
        terms = f"{which} watch explains delays over {figure(self._threshold_us)} us."
        if self._untimed:
            terms = f"Counters alone. {self._untimed}"
        self.query_one("#terms", Static).update(plain(terms if self._latest else ""))
        if record == self._shown:
            return
        was_empty, self._shown = self._shown is None, record
        self.set_class(record is None, "empty")
        if record:
            self.query_one(TimelinePane).show(record)
            self.query_one(ThreadsPane).show(record)
            events = self.query_one("#events", NewsList)
            events.show(record.worst, wording.describe_no_events(record))
            self.query_one("#notes", NewsList).show(record.notes[::-1], "None.")
        if was_empty or record is None:
            self.set_focus(self._list if record else self.query_one("#top"))
            self.refresh_bindings()

    @property
    def _list(self) -> NewsList:
        if isinstance(self.focused, NewsList):
            return self.focused
        return self.query_one("#notes" if self.has_class("notes") else "#events", NewsList)

    def action_swap_lists(self) -> None:
        to_notes = self._list.id == "events"
        self.set_class(to_notes, "notes")
        self.set_focus(self.query_one("#notes" if to_notes else "#events"))

    @on(OptionList.OptionSelected)
    def action_explain(self) -> None:
        rows, at, audit = self._list.rows, self._list.highlighted, self.rttune.audit
        if not rows or at is None:
            return
        parts: list[RenderableType] = [terminal.news_page(rows[at])]
        checks = panes.checks_of(rows[at])
        results = {result.check.id: result for result in audit.results} if audit else {}
        for check in checks:
            parts.append("")
            if audit and check in results:
                parts.append(explain_page(results[check], audit.case))
            else:
                parts.append(plain(f"{check} is not in the present audit."))
        title = "What happened, and its check as it is now" if checks else "What happened"
        self.app.push_screen(PageDialog(title, Group(*parts), short=not checks))

    def action_view(self) -> None:
        if record := self._shown:
            page = terminal.watch_page(record, self._caveats(record), min(self.size.width, 112) - 6)
            self.app.push_screen(PageDialog("The whole record", page))

    @work(group="dialog", exit_on_error=False)
    async def action_threshold(self) -> None:
        hint = "Explain the delays above this, such as 50us or 2ms:"
        dialog = LineDialog("Threshold", hint, format_duration(self._threshold_us))
        if not (text := await self.app.push_screen_wait(dialog)):
            return
        try:
            threshold_us = parse_duration_us(text)
        except ValueError as error:
            self.rttune.tell(f"{error}.", "error")
            return
        if threshold_us > 0:
            self._chosen_us = threshold_us
            self._paint()
        else:
            self.rttune.tell("A threshold must be above zero.", "error")

    def action_start(self) -> None:
        if self._other_pid:
            question = plain(_SECOND_WATCH.format(pid=self._other_pid))
            dialog = PageDialog("Start another watch?", question, "Start", short=True)
            self.app.push_screen(dialog, self._start)
        else:
            self._start(True)

    def _start(self, agreed: bool | None) -> None:
        app = self.rttune
        if agreed and not self._own and not app.closing.is_set() and app.is_free():
            running = BackgroundWatch(app.session.subject, self._threshold_us, app.closing)
            self._set_running(running)
            self._watch(running)

    def action_stop(self) -> None:
        if self._own:
            self._own.stop()
            self._paint()

    def _set_running(self, running: BackgroundWatch | None) -> None:
        self._own = running
        self.set_class(running is not None, "watching")
        self.refresh_bindings()
        self._paint()

    @work(group="watch", exit_on_error=False)
    async def _watch(self, running: BackgroundWatch) -> None:
        app = self.rttune
        await app.undisturbed("watch", running.watch)
        if not app.closing.is_set():
            self._unstored = None if running.stored else running.record
            self._latest = await app.attempt(partial(latest_watch, app.session.host))
            self._set_running(None)
