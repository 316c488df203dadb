"""What the screens ask of the app: the latest audit, fixes, and blocking work off its thread."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from textual import work
from textual.notifications import SeverityLevel
from textual.screen import ModalScreen
from textual.signal import Signal
from textual.worker import Worker, WorkerState

from rttune.audit.results import Audit
from rttune.guide.cost_offers import costs_to_offer, kernel_awaits_consent
from rttune.text import printable
from rttune.tui.dialogs import PageDialog
from rttune.tui.plan_dialog import PlanDialog
from rttune.tui.session import Session
from rttune.tui.typeahead import TypeaheadApp
from rttune.tui.widgets import cause_and_remedy
from rttune.tuning import fix_summary
from rttune.tuning.applying import ApplyRequest
from rttune.tuning.views.plan_terminal import result_page

T = TypeVar("T")


class SessionApp(TypeaheadApp):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.audit: Audit | None = None
        self.audited: Signal[Audit] = Signal(self, "audited")
        self.audit_failed: Signal[None] = Signal(self, "audit failed")
        # An audit, a change or a run has begun or ended.
        self.activity: Signal[None] = Signal(self, "activity")
        self.offers_kernel = False  # the real-time one could be installed, given consent
        self.audit_is_due = True
        self.audit_is_stale = False  # the last attempt failed
        # Set on quitting: a run or a watch sees it, stops and is stored.
        self.closing = threading.Event()
        self.busy_with: str | None = None
        self._idle = asyncio.Event()
        self._idle.set()

    def tell(self, message: str, severity: SeverityLevel = "information") -> None:
        lines = map(printable, message.splitlines())
        seconds = 5 if severity == "information" else 12
        self.notify("\n".join(lines), severity=severity, timeout=seconds, markup=False)

    async def attempt(self, job: Callable[[], T]) -> T | None:
        """Run blocking work in a thread. An error becomes a notification, and gives None."""
        try:
            return await asyncio.to_thread(job)
        except Exception as error:
            self._tell_error(error)
            return None

    async def undisturbed(self, what: str, job: Callable[[], T]) -> T | None:
        """Like ``attempt``, for a change, a run or a watch: one at a time, and quit waits."""
        if self.closing.is_set() or not self.is_free():
            return None
        self.busy_with = what
        self._idle.clear()
        self.activity.publish(None)

        async def to_its_end() -> T | None:
            try:
                return await self.attempt(job)
            finally:
                self.busy_with = None
                self._idle.set()
                self.activity.publish(None)

        return await asyncio.shield(to_its_end())

    async def carry_out(self, what: str, note: str, job: Callable[[], T]) -> T | None:
        """Run it ``undisturbed`` and audit again. The note is shown until it has succeeded."""
        self.tell(note)
        done = await self.undisturbed(what, job)
        self.audit_again()
        if done is not None:
            self.clear_notifications()
        return done

    def _tell_error(self, error: BaseException) -> None:
        self.tell("\n".join(cause_and_remedy(error)), "error")

    def on_worker_state_changed(self, event: Worker.StateChanged) -> None:
        if event.state is WorkerState.ERROR and event.worker.error:
            self._tell_error(event.worker.error)

    def is_free(self) -> bool:
        """Says what to wait for, if not."""
        if self.busy_with == "watch":
            self.tell("Stop the watch first: 6, then x.", "warning")
        elif self.busy_with:
            self.tell(f"Wait for the {self.busy_with} to end.", "warning")
        return not self.busy_with

    @property
    def in_dialog(self) -> bool:
        return isinstance(self.screen, ModalScreen)

    def may_change(self, what: str = "Fixes") -> bool:
        """Says why not, if not."""
        if reason := self.session.read_only:
            self.tell(f"{what} are off. {reason.cause}\n{reason.remedy}", "warning")
        return reason is None and self.is_free()

    async def go_to(self, section: str, subject: object = None) -> None:
        """``subject`` is what that screen is to open on: a check, an item, or a run to make."""
        await self.switch_mode(section)
        if subject is not None:
            self.screen.open_on(subject)  # type: ignore[attr-defined]

    def audit_again(self) -> None:
        self.audit_is_due = True
        self.activity.publish(None)
        self._audit()

    @work(group="audit", exclusive=True, exit_on_error=False)
    async def _audit(self) -> None:
        audit = await self.attempt(self.session.audit)
        self.offers_kernel = bool(
            audit and await self.attempt(partial(kernel_awaits_consent, audit))
        )
        self.audit_is_due = False
        if audit:
            self.audit = audit
            self.audited.publish(audit)
        else:
            self.audit_failed.publish(None)
        self.audit_is_stale = audit is None
        self.activity.publish(None)

    @work(group="change", exit_on_error=False)
    async def fix(self, title: str, request: ApplyRequest) -> None:
        """Show the plan, ask, apply it, and audit again."""
        if self.in_dialog or not self.may_change():
            return
        if self.audit is None:
            self.tell("There is no audit yet to fix things by.", "warning")
            return
        costs = costs_to_offer(self.session.subject, self.audit, request.only, self.offers_kernel)
        approved = await self.push_screen_wait(
            PlanDialog(title, request, costs, self.session.preview)
        )
        if approved is None:
            return
        done = await self.carry_out("apply", "Applying ...", partial(self.session.apply, *approved))
        if done is not None:
            if fix_summary.went_smoothly(done):
                self.tell(fix_summary.summary(done))
            else:
                self.push_screen(PageDialog("Result", result_page(done)))
