"""The app: its screens, and the actions that work on all of them."""

import asyncio
import signal
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import ClassVar

from textual import work
from textual.app import SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from rttune.audit.profile_files import shipped_profiles
from rttune.ticket import export
from rttune.tui.audit_screen import AuditScreen
from rttune.tui.campaign_screen import CampaignScreen
from rttune.tui.cpu_screen import CpuScreen
from rttune.tui.dialogs import LineDialog, PageDialog
from rttune.tui.export_dialog import EXPORTS, ExportDialog
from rttune.tui.guide_screen import GuideScreen
from rttune.tui.help import help_page
from rttune.tui.history_screen import HistoryScreen
from rttune.tui.irq_screen import IrqScreen
from rttune.tui.latency_screen import LatencyScreen
from rttune.tui.section import SECTIONS
from rttune.tui.session import Session
from rttune.tui.session_app import SessionApp
from rttune.tui.sign_off_screen import SignOffScreen
from rttune.tui.watch_screen import WatchScreen
from rttune.tuning.applying import ApplyRequest


class RttuneApp(SessionApp):
    TITLE = "rttune"
    CSS_PATH = "app.tcss"
    MODES: ClassVar = {
        screen.SECTION: screen
        for screen in (
            *(GuideScreen, AuditScreen, IrqScreen, CpuScreen, LatencyScreen),
            *(HistoryScreen, WatchScreen, SignOffScreen, CampaignScreen),
        )
    }
    BINDINGS: ClassVar[list[BindingType]] = [
        *(
            Binding(str(n), f"switch_mode('{name}')", SECTIONS[name], show=False)
            for n, name in enumerate(SECTIONS)
        ),
        Binding("P", "switch_profile", "Profile", show=False),
        Binding("E", "export", "Export", show=False),
        Binding("T", "toggle_dark", "Light or dark", show=False),
        Binding("question_mark", "help", "Help", key_display="?"),
        Binding("q", "quit", "Quit"),
        Binding("ctrl+c", "quit", show=False),
    ]

    def __init__(self, session: Session, section: str | None = None) -> None:
        self.DEFAULT_MODE = section or session.first_section  # type: ignore[misc]
        super().__init__(session)

    def on_load(self) -> None:
        # From Python 3.12 on Textual starts tasks eagerly. A mode's screen is then composed
        # before it is on the stack, and its first Input crashes the app.
        asyncio.get_running_loop().set_task_factory(None)

    def on_mount(self) -> None:
        for number in (signal.SIGHUP, signal.SIGTERM):
            with suppress(RuntimeError):
                asyncio.get_running_loop().add_signal_handler(
                    number, self.call_later, self.action_quit
                )
        self.audit_again()
        self._mention_campaign()

    @work(group="campaign", exit_on_error=False)
    async def _mention_campaign(self) -> None:
        if (status := await self.attempt(self.session.campaign)) and not status.over:
            self.tell(f"A campaign is {status.text}.\nCampaign (8) follows it.", "warning")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        # Its key works in a dialog too, and its commands would change what the dialog is about.
        return not (action == "command_palette" and self.in_dialog)

    def action_help(self) -> None:
        self.push_screen(PageDialog("Help", help_page()))

    @work(group="dialog", exit_on_error=False)
    async def action_switch_profile(self) -> None:
        # Another CPU plan could move rttune's own threads onto the CPU being measured.
        if self.in_dialog or not self.is_free():
            return
        # Not in a thread: the keys that follow are meant for the dialog.
        choices = {profile.name: profile.description for profile in shipped_profiles()}
        name = await self.push_screen_wait(
            LineDialog("Profile", "Or the path of a file:", choices=choices)
        )
        if name:
            await self.attempt(partial(self.session.switch_profile, name))
            self.audit_again()

    @work(group="dialog", exit_on_error=False)
    async def action_export(self, kind: export.Kind = "audit") -> None:
        if self.audit is None or self.in_dialog:
            return
        if (chosen := await self.push_screen_wait(ExportDialog(kind))) is None:
            return
        kind, path = chosen
        if kind == "audit":
            written = await self.attempt(partial(export.export_audit, self.audit, path))
        else:
            job = partial(export.export_report, self.session.subject, path, kind == "redacted")
            self.tell("Making the report ...")
            written = await self.undisturbed("report", job)
        if written:
            self.tell(written)

    async def action_quit(self) -> None:
        self.closing.set()
        if self.busy_with:
            self.tell(f"Quitting once the {self.busy_with} has ended in good order ...", "warning")
        self.run_worker(self._exit_when_idle(), group="quit")

    async def _exit_when_idle(self) -> None:
        await self._idle.wait()
        self.exit()

    def on_unmount(self) -> None:
        self.closing.set()

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        for name, title in SECTIONS.items():
            yield SystemCommand(f"Go to {title}", "", partial(self.switch_mode, name))
        yield SystemCommand(
            "Fix all", "Show the plan, then ask", partial(self.fix, "Fix all", ApplyRequest())
        )
        yield SystemCommand("Audit again", "Read the machine afresh", self.audit_again)
        yield SystemCommand("Switch profile", "What the machine is for", self.action_switch_profile)
        for kind, (title, about) in EXPORTS.items():
            yield SystemCommand(f"Export {title}", about, partial(self.action_export, kind))
        yield SystemCommand("Light or dark", "Switch the colours", self.action_toggle_dark)
        yield SystemCommand("Help", "What the screens and keys do", self.action_help)
        yield SystemCommand("Quit", "", self.action_quit)
