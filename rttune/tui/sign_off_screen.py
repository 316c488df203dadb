"""The checklist with its firmware ticks and remedies, the signed page, and drift."""

from functools import partial
from typing import ClassVar, NamedTuple

from rich.console import Group
from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import OptionList, Static
from textual.widgets.option_list import Option

from rttune.audit.results import Audit
from rttune.guide.path import describe_sign_off
from rttune.guide.remedies import remedy_for
from rttune.guide.situation import Situation
from rttune.guide.steps import NextStep
from rttune.guide.views.checklist import firmware_page, firmware_row, item_page, item_row
from rttune.render.page import Page
from rttune.signoff.checklist import Checklist
from rttune.signoff.gather import with_confirmed
from rttune.signoff.views.checklist_pages import checklist_page, verdict
from rttune.signoff.views.checklist_wording import firmware_rows
from rttune.signoff.views.drift_terminal import drift_page
from rttune.tui.dialogs import LineDialog, PageDialog
from rttune.tui.guided_section import UNREADABLE, GuidedSection
from rttune.tui.widgets import GroupedList, button, plain

_TICK = "tick:"


class _Read(NamedTuple):
    now: Situation
    remedies: dict[str, NextStep]
    signed: str


class SignOffScreen(GuidedSection):
    SECTION = "sign-off"
    AUTO_FOCUS = "#items"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("space", "tick", "Tick", id="sign-off.tick"),
        Binding("s", "sign", "Sign", id="sign-off.sign"),
        Binding("v", "view", "View the page", id="sign-off.view"),
        Binding("d", "drift", "Drift", id="sign-off.drift"),
        Binding("D", "drift(True)", "Drift since a file", show=False, id="sign-off.drift-file"),
        Binding("r", "again", "Refresh", id="sign-off.again"),
    ]
    DEFAULT_CSS = """
    SignOffScreen {
        #verdict { height: auto; max-height: 3; padding: 0 1; }
        #items { height: 3fr; max-height: 100%; padding: 0; }
        #detail { height: 2fr; padding: 0 1; }
    }
    """

    def __init__(self) -> None:
        super().__init__()
        self._read: _Read | None = None
        self._ticks: set[str] = set()
        self._wanted: str | None = None

    def compose_body(self) -> ComposeResult:
        yield Static("Going through the checklist ...", id="verdict")
        items = GroupedList(id="items", classes="pane")
        items.border_title = "Checklist"
        yield items
        with VerticalScroll(id="detail", classes="pane"):
            yield Static(id="reasons")
        with Horizontal(classes="buttons"):
            yield Static("enter leads to an item's remedy", classes="hint")
            yield button("Drift (d)", id="drift", action="screen.drift")
            yield button("Sign (s)", "primary", id="sign", action="screen.sign")

    def open_on(self, item_id: str) -> None:
        self._wanted = item_id
        self._fill()

    def _gather(self, audit: Audit) -> _Read:
        now = self.rttune.session.situation(audit, read_firmware=True)
        remedies = {name: remedy_for(name, now) for name in now.unmet}
        return _Read(now, remedies, describe_sign_off(now))

    def show_wait(self, note: str) -> None:
        self._read = None
        self.query_one("#verdict", Static).update(note)

    async def load(self, audit: Audit) -> None:
        if (read := await self.rttune.attempt(partial(self._gather, audit))) is None:
            self.show_wait(UNREADABLE)
            return
        if not self.query_one(OptionList).option_count and read.now.signed and read.now.signed_off:
            self._ticks = set(read.now.signed.confirmed)
        self._read = read
        self._fill()

    @property
    def _checklist(self) -> Checklist:
        assert self._read
        checklist = self._read.now.checklist
        return with_confirmed(checklist, self._ticks & checklist.firmware.keys())

    def _fill(self) -> None:
        if self._read is None:
            return
        checklist, items = self._checklist, self.query_one(GroupedList)
        head = Text.assemble(
            (verdict(checklist), "bold green" if checklist.go else "bold red"),
            plain(f"   {self._read.signed[:1].upper()}{self._read.signed[1:]}", "dim"),
        )
        self.query_one("#verdict", Static).update(head)
        others = [item for item in checklist.items if item.id != "firmware"]
        groups = {
            "Not met": [Option(item_row(item), item.id) for item in others if item.reasons],
            "Firmware: space ticks what you have seen in its set-up": [
                Option(firmware_row(row), _TICK + row.name) for row in firmware_rows(checklist)
            ],
            "Met": [Option(item_row(item), item.id) for item in others if not item.reasons],
        }
        wanted, self._wanted = self._wanted or items.selected_id, None
        if wanted == "firmware":
            wanted = _TICK + next(iter(checklist.firmware))
        items.show(groups, wanted)
        self._show_selected()

    @property
    def _selected(self) -> str:
        return self.query_one(GroupedList).selected_id

    @on(OptionList.OptionHighlighted)
    def _show_selected(self) -> None:
        if self._read is None or not (name := self._selected):
            return
        checklist = self._checklist
        if name.startswith(_TICK):
            page = firmware_page(
                next(r for r in firmware_rows(checklist) if _TICK + r.name == name)
            )
        else:
            item = next(item for item in checklist.items if item.id == name)
            page = item_page(item, self._read.remedies.get(name), self.rttune.session.selection)
        self.query_one("#reasons", Static).update(page)
        self.query_one("#detail").border_title = name.removeprefix(_TICK)
        self.query_one("#detail").scroll_home(animate=False)

    @on(OptionList.OptionSelected)
    def _follow(self) -> None:
        if self._read and (remedy := self._read.remedies.get(self._selected)):
            self.take(remedy, self._read.now)
        else:
            self.action_tick()

    def action_tick(self) -> None:
        if self._read is None or not self._selected.startswith(_TICK):
            return
        name = self._selected.removeprefix(_TICK)
        if name not in self._checklist.needs_word:
            self.rttune.tell("The firmware itself tells this, so nobody's word counts.")
        else:
            self._ticks ^= {name}
            self._fill()

    def action_view(self) -> None:
        if self._read:
            self.app.push_screen(PageDialog("The page", checklist_page(self._checklist, ())))

    @work(group="dialog", exit_on_error=False)
    async def action_sign(self) -> None:
        app = self.rttune
        if self._read is None or app.in_dialog or not app.is_free():
            return
        if not app.session.host.live:
            app.tell("A dump cannot be signed. Sign on the machine itself.", "warning")
            return
        ticks = self._ticks & self._checklist.firmware.keys()
        hint = f"The page says {verdict(self._checklist)}. Your name:"
        if not (by := await app.push_screen_wait(LineDialog("Sign the checklist", hint))):
            return
        sign = partial(app.session.sign, ticks, by)
        done = await app.carry_out("sign-off", "Judging afresh, and making the report ...", sign)
        if done:
            checklist, signed = done
            where = Page()
            where.paragraph(f"{verdict(checklist)}. Signed by {signed.by}.", "bold")
            where.field("To print", str(signed.page))
            where.field("Evidence", str(signed.report))
            where.blank()
            app.push_screen(PageDialog("Signed", Group(where, checklist_page(checklist, ()))))

    @work(group="dialog", exit_on_error=False)
    async def action_drift(self, ask: bool = False) -> None:
        app = self.rttune
        if self._read is None or app.in_dialog or not app.is_free():
            return
        signed = self._read.now.signed
        baseline = str(signed.report) if signed and not ask else None
        hint = "The snapshot, or the folder of a report, to compare with:"
        baseline = baseline or await app.push_screen_wait(LineDialog("Drift", hint))
        if baseline:
            app.tell("Comparing ...")
            if drift := await app.undisturbed("comparison", partial(app.session.drift, baseline)):
                app.clear_notifications()
                app.push_screen(PageDialog("Drift", drift_page(drift)))
