"""The plan of a fix, with a tick for each cost that needs consent."""

import asyncio
from collections.abc import Callable, Mapping
from typing import NamedTuple

from rich.console import Group
from textual import on, work
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.events import Mount
from textual.widgets import Button, Checkbox, Static

from rttune.tui.dialogs import Question, dialog_buttons
from rttune.tui.widgets import Tick, cause_and_remedy, plain
from rttune.tuning.applying import ApplyRequest
from rttune.tuning.fix_summary import has_work
from rttune.tuning.outcomes import Preview
from rttune.tuning.views.plan_terminal import plan_page


class Approved(NamedTuple):
    request: ApplyRequest
    costs: frozenset[str]
    preview: Preview


class PlanDialog(Question[Approved]):
    def __init__(
        self,
        title: str,
        request: ApplyRequest,
        costs: Mapping[str, str],
        preview: Callable[[ApplyRequest, frozenset[str]], Preview],
    ) -> None:
        """``costs`` names, for each cost that lacks consent, the checks that wait for it."""
        super().__init__(title, short=False)
        self._request, self._costs, self._preview = request, costs, preview
        self.approved: Approved | None = None

    def compose_dialog(self) -> ComposeResult:
        with VerticalScroll(id="page"):
            yield Static(id="plan")
        for cost, checks in self._costs.items():
            yield Tick(plain(f"Accept the cost '{cost}': {checks}"), id=cost, compact=True)
        if self._request.mode != "runtime-only":
            yield Tick("Only until the next reboot", id="runtime-only", compact=True)
        yield from dialog_buttons("Apply (y)", "warning", hint="tab moves, space ticks")

    @on(Mount)
    @on(Checkbox.Changed)
    def _plan(self) -> None:
        # At once, so that no key can approve the plan of the earlier ticks.
        self.approved = None
        self.query_one("#agree", Button).disabled = True
        self.query_one("#plan", Static).update("Working out the plan ...")
        self._show_plan(*self._ticked_terms())

    def _ticked_terms(self) -> tuple[ApplyRequest, frozenset[str]]:
        ticked = frozenset(box.id or "" for box in self.query(Checkbox) if box.value)
        request = self._request
        if "runtime-only" in ticked:
            request = request._replace(mode="runtime-only")
        return request, ticked.intersection(self._costs)

    @work(exclusive=True, exit_on_error=False)
    async def _show_plan(self, request: ApplyRequest, costs: frozenset[str]) -> None:
        plan = self.query_one("#plan", Static)
        try:
            preview = await asyncio.to_thread(self._preview, request, costs)
        except Exception as error:
            cause, remedy = cause_and_remedy(error)
            plan.update(Group(plain(cause, "bold red"), plain(remedy)))
            return
        waiting = [plain(""), plain("Tick a cost below to add its fixes to the plan.", "yellow")]
        plan.update(
            Group(
                plan_page(preview, scrolls=True), *(waiting if self._costs.keys() - costs else [])
            )
        )
        if has_work(preview, request.only):
            self.approved = Approved(request, costs, preview)
            self.query_one("#agree", Button).disabled = False

    @on(Button.Pressed, "#agree")
    def action_agree(self) -> None:
        # A key can overtake the message of a tick that has just changed.
        if self.approved and (self.approved.request, self.approved.costs) == self._ticked_terms():
            self.dismiss(self.approved)
