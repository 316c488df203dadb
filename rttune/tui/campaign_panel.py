"""Following the latest campaign or search, and the keys that start and steer one."""

import asyncio
from contextlib import nullcontext
from functools import partial
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal, Vertical, VerticalScroll
from textual.widgets import Button, Static

from rttune.campaign import aborting, running
from rttune.campaign.model import CampaignStatus
from rttune.campaign.polling import CampaignPoller, PolledCampaign
from rttune.campaign.results import profile_found
from rttune.campaign.views import live
from rttune.errors import RttuneError
from rttune.latency.probe_output import RunObserver
from rttune.render.page import MAX_WIDTH, Page
from rttune.tui.campaign_forms import CampaignForm, ResumeForm, SearchForm
from rttune.tui.dialogs import PageDialog
from rttune.tui.session_app import SessionApp
from rttune.tui.terms_form import Begin, TermsForm
from rttune.tui.widgets import button
from rttune.tuning.preconditions import require_writable
from rttune.tuning.views.journal_terminal import rolled_back_page, undoing_page

# Looking and painting are work on the machine that is being measured.
_POLL_S = 2
_SIDE_BY_SIDE_FROM = 156
_FRAME = 5  # columns of border, padding and scroll bar
_GUTTER = 3
_KEYS = {
    "search": ("s", "Search"),
    "campaign": ("c", "Campaign"),
    "pause": ("p", "Pause"),
    "resume": ("r", "Resume"),
    "more_time": ("t", "More time"),
    "abort": ("x", "Abort"),
    "use_profile": ("u", "Use profile"),
}
_INTRODUCTION = {
    "s  Search": "Tries contested settings on and off, and writes a profile with those that help. "
    "At the end the machine is put back as it was.",
    "c  Campaign": "Measures a baseline, applies the profile one stage at a time, and shows what "
    "each stage is worth. The stages stay applied.",
}


def _introduction() -> Page:
    page = Page()
    for key, about in _INTRODUCTION.items():
        page.hanging([(key.ljust(13), "bold")], about)
        page.blank()
    page.paragraph(
        "Both take hours, on the profile and the CPUs in use here. They show their plan, time and "
        "reboots and ask first, and go on when you quit."
    )
    return page


class CampaignPanel(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(key, name, label, id=f"campaign.{name}") for name, (key, label) in _KEYS.items()),
        Binding("e", "effects", "Effects", id="campaign.effects"),
    ]
    DEFAULT_CSS = """
    CampaignPanel {
        #headline { height: auto; max-height: 9; padding: 0 1; }
        #result { height: 1fr; padding: 0 1; scrollbar-gutter: stable; }
        #pages { height: auto; }
        #pages > Static { width: 1fr; }
        #pages.side-by-side { layout: horizontal; }
        #pages.side-by-side > #effects { margin-left: 3; }
        .buttons { padding: 0 1; }
    }
    """

    def __init__(self, app: SessionApp) -> None:
        super().__init__()
        self._rttune, self._session = app, app.session
        self._poller = CampaignPoller(app.session.host)
        self._looking = asyncio.Lock()
        self._seen: PolledCampaign | None = None
        self._unreadable: str | None = None

    def compose(self) -> ComposeResult:
        yield Static(id="headline")
        with VerticalScroll(id="result", classes="pane"), Container(id="pages"):
            yield Static(id="table")
            yield Static(id="effects")
        with Horizontal(classes="buttons"):
            yield Static(self._why_off, classes="hint")
            for action, (key, label) in _KEYS.items():
                yield button(f"{label} ({key})", id=action)

    @property
    def _why_off(self) -> str:
        return self._session.why_off.replace("Fixes", "Campaigns")

    def on_mount(self) -> None:
        self._offer_keys()
        self._rttune.audited.subscribe(self, self._look_afresh)
        self.set_interval(_POLL_S, self._poll)
        self._follow()

    def _look_afresh(self, _: object) -> None:
        """A rollback changes a campaign's advice, and leaves its record as it is."""
        self._poller = CampaignPoller(self._session.host)

    def _poll(self) -> None:
        if self.screen.is_current and not self._looking.locked():
            self._follow()

    @work(group="poll", exit_on_error=False)
    async def _follow(self) -> None:
        # Until the unit has taken over, it would look paused.
        if self._rttune.busy_with != "hand-over":
            await self._look()

    async def _look(self) -> CampaignStatus | None:
        async with self._looking:
            before, realtime = self._seen, self._session.subject.case.cpus.realtime
            try:
                seen, unreadable = await asyncio.to_thread(self._poller.look, realtime), None
            except RttuneError as error:
                seen, unreadable = None, str(error)
            if seen is not before or unreadable != self._unreadable:
                self._seen, self._unreadable = seen, unreadable
                self._show()
            # Its stages have changed the machine, and an audit no longer disturbs a run.
            if before and seen and before.status.state == "running" != seen.status.state:
                self._rttune.audit_again()
            return seen.status if seen else None

    def on_resize(self) -> None:
        self._show()

    def _show(self) -> None:
        seen, beside = self._seen, self.size.width >= _SIDE_BY_SIDE_FROM
        if seen:
            room = self.size.width - _FRAME
            width = min((room - _GUTTER) // 2 if beside else room, MAX_WIDTH)
            headline = live.headline_page(seen, offers_keys=not self._session.read_only)
            pages = live.result_pages(seen, width)
        else:
            headline, pages = self._without_a_campaign(), (_introduction(), Page())
        for name, page in zip(("headline", "table", "effects"), (headline, *pages), strict=True):
            self.query_one(f"#{name}", Static).update(page)
        self.query_one("#pages").set_class(beside and seen is not None, "side-by-side")
        kind = seen.status.campaign.kind.capitalize() if seen else "Campaigns and searches"
        self.query_one("#result").border_title = kind
        self._offer_keys()

    def _without_a_campaign(self) -> Page:
        page = Page()
        if self._unreadable:
            page.field("Problem", self._unreadable, "bold red")
        elif self._session.host.live:
            page.field("Campaign", "none has run on this machine")
        else:
            page.field("Campaign", "a dump holds none: they stay on the machine itself")
        return page

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Which keys are on offer. Whether they may act is for the campaign to say."""
        if self._seen is None:
            return action in ("search", "campaign")
        status = self._seen.status
        at_rest = status.state not in ("running", "aborting", "aborted")
        return {
            "effects": self.size.width < _SIDE_BY_SIDE_FROM,
            "search": status.over,
            "campaign": status.over,
            "pause": status.state == "running" and not self._seen.pausing,
            "resume": at_rest and not status.over,
            "more_time": at_rest,
            "abort": not status.over or (at_rest and bool(status.campaign.applies)),
            "use_profile": profile_found(self._session.host, status) is not None,
        }.get(action, True)

    def _offer_keys(self) -> None:
        for one in self.query(Button):
            may = one.id == "use_profile" or not self._session.read_only
            one.display = may and self.check_action(one.id or "", ())
            # One that goes would take the focus along, and the keys with it.
            one.can_focus = False
        self.refresh_bindings()

    async def on_button_pressed(self, event: Button.Pressed) -> None:
        await self.run_action(event.button.id or "")

    def action_effects(self) -> None:
        """To the plots, and back to the table."""
        pane = self.query_one("#result")
        top = min(self.query_one("#effects").virtual_region.y, pane.max_scroll_y)
        pane.scroll_to(y=top if pane.scroll_y < top else 0, animate=False)

    def _may_act(self) -> bool:
        return not self._rttune.in_dialog and self._rttune.may_change("Campaigns")

    def action_search(self) -> None:
        if self._may_act():
            self._ask(SearchForm(self._session.subject))

    def action_campaign(self) -> None:
        if self._may_act():
            self._ask(CampaignForm(self._session.subject, self._rttune.audit))

    def action_resume(self, time: str = "") -> None:
        if self._seen and self._may_act():
            self._ask(ResumeForm(self._session.host, self._seen.status.campaign, time))

    def action_more_time(self) -> None:
        self.action_resume("4h")

    def _ask(self, form: TermsForm) -> None:
        def closed(approved: Begin | None) -> None:
            if approved:
                self._begin(approved)

        self.app.push_screen(form, closed)

    @work(group="campaign-control", exit_on_error=False)
    async def _begin(self, approved: Begin) -> None:
        app = self._rttune
        app.tell("Starting ...")
        say = partial(app.call_from_thread, app.tell)
        watch = RunObserver(say=say, cancelled=app.closing.is_set)
        await app.undisturbed("hand-over", partial(approved, watch))
        await self._look()

    @work(group="campaign-control", exit_on_error=False)
    async def action_pause(self) -> None:
        if self._may_act():
            await self._rttune.attempt(partial(running.pause, require_writable(self._session.host)))
            await self._look()

    @work(group="campaign-control", exit_on_error=False)
    async def action_abort(self) -> None:
        app = self._rttune
        if not self._may_act() or (status := await self._look()) is None:
            return
        host, campaign = require_writable(self._session.host), status.campaign

        def plan() -> Page:
            undoing = aborting.plan_abort(host, campaign)
            if not aborting.is_abortable(host, campaign, undoing):
                raise RttuneError(f"Campaign {campaign.id} is {campaign.ended}: nothing to abort.")
            page = undoing_page(undoing) if undoing else Page()
            live.add_abort_terms(page, status, undoing is not None)
            return page

        if (page := await app.attempt(plan)) is None or app.in_dialog:
            return
        question = PageDialog(f"Abort {campaign.kind} {campaign.id}", page, "Abort")
        if not await app.push_screen_wait(question):
            return
        app.tell("Aborting ...")
        # No signal cuts it off: the app quits only once this has ended.
        done = await app.undisturbed("abort", partial(aborting.abort, host, campaign, nullcontext))
        app.audit_again()
        await self._look()
        if done and not done.went_smoothly:
            app.push_screen(PageDialog("Result", rolled_back_page(done)))

    @work(group="campaign-control", exit_on_error=False)
    async def action_use_profile(self) -> None:
        app = self._rttune
        path = self._seen and profile_found(self._session.host, self._seen.status)
        if not path or not app.is_free():
            return
        await app.attempt(partial(self._session.switch_profile, path))
        if self._session.profile_source == path:
            app.audit_again()
            app.tell("The search's profile is in use. Nothing is applied yet: a fixes all.")
            app.switch_mode("audit")
