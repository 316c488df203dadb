"""The terms of a search, of a campaign, or of going on with one. Each then shows its plan."""

import shlex
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from textual import on
from textual.app import ComposeResult
from textual.widgets import Select

from rttune.audit.results import Audit
from rttune.campaign import background, planning, resuming, search_planning
from rttune.campaign.model import Campaign
from rttune.campaign.views import live
from rttune.campaign.views.search_terminal import search_plan_page
from rttune.campaign.views.terminal import campaign_plan_page
from rttune.errors import RttuneError, as_user_error
from rttune.host.base import Host
from rttune.latency.probe_choice import ProbeChoice, ProbeTarget
from rttune.latency.probe_output import RunObserver
from rttune.render.page import Page
from rttune.tui.terms_form import ProposedPlan, TermsForm
from rttune.tuning.preconditions import require_writable
from rttune.tuning.subject import Subject
from rttune.units import format_duration

_PROBES: dict[str, ProbeTarget] = {
    "cyclictest in a throwaway guest": "guest",
    "cyclictest on the host": "host",
    "cyclictest in your guest": "ssh",
    "ping on the profile's link": "link",
    "your own program": "command",
}
# The probes that a field goes with.
_OF_A_PROBE = {"ssh": ("ssh", "link"), "peer": ("link",), "program": ("command",)}
_REBOOT = "It may reboot the machine, and resume unattended (--reboot)"
_FORCE = "Go on although a workload is running (--force)"
_SKIP_MANUAL = "Leave out what has to be done by hand (--skip-manual)"


class StartForm(TermsForm):
    """What a search and a campaign both ask. Refusals name options, so the labels do too."""

    def __init__(self, title: str, subject: Subject, costs: Mapping[str, str]) -> None:
        case = subject.case
        super().__init__(f"{title}: profile {case.profile.name}, CPUs {case.cpus.reserved}")
        self._subject, self._costs = subject, costs
        self._host = require_writable(case.facts.host)
        target = ProbeChoice.default_for(case.profile).target
        self._probe = Select(
            _PROBES.items(), allow_blank=False, value=target, id="probe", compact=True
        )

    def run_fields(self, duration: str, settle: str) -> ComposeResult:
        yield self.line("duration", "Each run", duration, "--duration")
        yield self.line("settle", "Quiet before", settle, "--settle")
        load = ",".join(self._subject.case.profile.load) or "none"
        yield self.line("load", "Load", load, "--load: cpu, memory, io, none")
        yield self.row("Probe", self._probe, "--probe")
        yield self.line("ssh", "Guest", "", "--ssh USER@HOST")
        yield self.line("peer", "Peer", "", "--peer; empty: the profile's")
        yield self.line("program", "Program", "", "with its arguments")
        yield self.tick("reboot", _REBOOT)
        yield self.tick("force", _FORCE)

    def cost_fields(self) -> ComposeResult:
        for cost, checks in self._costs.items():
            yield self.tick(f"cost-{cost}", f"Accept the cost '{cost}': {checks}")

    @on(Select.Changed)
    def _show_the_probes_fields(self) -> None:
        for name, probes in _OF_A_PROBE.items():
            self.query_one(f"#row-{name}").display = self._probe.value in probes

    @property
    def accepted(self) -> frozenset[str]:
        return frozenset(cost for cost in self._costs if self.ticked(f"cost-{cost}"))

    def _chosen_probe(self) -> ProbeChoice:
        target = next(one for one in _PROBES.values() if one == self._probe.value)
        ssh, peer, program = (
            self.text(n) if target in fit else "" for n, fit in _OF_A_PROBE.items()
        )
        if target == "ssh" and not ssh:
            raise RttuneError("This probe needs a guest to log in to.", "Give USER@HOST.")
        with as_user_error(ValueError, "Program", "Quote it as for a shell."):
            argv = tuple(shlex.split(program))
        if target == "command" and not argv:
            raise RttuneError("This probe needs a program.", "Give it with its arguments.")
        return ProbeChoice(target, ssh, peer, argv)

    def request(self, time_s: float | None, **terms: Any) -> planning.CampaignRequest:
        return planning.request_for(
            self._subject,
            probe=self._chosen_probe(),
            time_s=time_s,
            duration_s=self.seconds("duration"),
            settle_s=self.seconds("settle"),
            load=self.names("load"),
            reboot=self.ticked("reboot"),
            force=self.ticked("force"),
            **terms,
        )._replace(in_background=True)

    def offer(self, campaign: Campaign, guest_kernel: Path | None, page: Page) -> ProposedPlan:
        live.add_who_runs_it(page)
        start = partial(background.start, self._host, campaign, guest_kernel)
        return ProposedPlan(
            f"Start this {campaign.kind}?", page, live.describe_extent(campaign), start
        )


class SearchForm(StartForm):
    def __init__(self, subject: Subject) -> None:
        super().__init__("Search", subject, search_planning.costs_waiting(subject))

    def compose_fields(self) -> ComposeResult:
        yield self.line("time", "Time", search_planning.DEFAULT_TIME, "--time: at most, in all")
        yield self.line("try", "Settings", "", "--try; empty: all contested")
        yield from self.run_fields(search_planning.DEFAULT_DURATION, search_planning.DEFAULT_SETTLE)
        yield from self.cost_fields()

    def planner(self) -> Callable[[], ProposedPlan]:
        asked = self.request(self.seconds("time"), repeat=1)
        request = search_planning.SearchRequest(asked, self.names("try"), self.accepted)

        def plan() -> ProposedPlan:
            campaign, kernel, notes = search_planning.propose(
                self._subject.looked_at_again(), request
            )
            return self.offer(campaign, kernel, search_plan_page(campaign, notes))

        return plan


class CampaignForm(StartForm):
    def __init__(self, subject: Subject, audit: Audit | None) -> None:
        super().__init__("Campaign", subject, planning.costs_waiting(audit) if audit else {})

    def compose_fields(self) -> ComposeResult:
        yield self.line("time", "Paired trials", "", "--time; empty: none")
        yield self.line("repeat", "Runs a stage", str(planning.DEFAULT_REPEAT), "--repeat")
        duration = format_duration(self._subject.case.profile.min_duration_s * 1e6)
        yield from self.run_fields(duration, planning.DEFAULT_SETTLE)
        yield self.tick("skip-manual", _SKIP_MANUAL)
        yield self.tick("on-top", "Start from the tuning that is applied already (--on-top)")
        yield from self.cost_fields()

    def planner(self) -> Callable[[], ProposedPlan]:
        costs = self.accepted
        request = self.request(
            self.seconds("time") if self.text("time") else None,
            repeat=self.count("repeat", planning.MOST_RUNS),
            skip_manual=self.ticked("skip-manual"),
        )._replace(on_top=self.ticked("on-top"))

        def plan() -> ProposedPlan:
            subject = self._subject.looked_at_again().allowing(costs)
            campaign, preview, kernel, notes = planning.propose(subject, request)
            page = campaign_plan_page(campaign, preview, notes, scrolls=True)
            return self.offer(campaign, kernel, page)

        return plan


class ResumeForm(TermsForm):
    def __init__(self, host: Host, campaign: Campaign, time: str) -> None:
        super().__init__(f"Go on with {campaign.kind} {campaign.id}")
        self._host, self._campaign, self._time = require_writable(host), campaign, time

    def compose_fields(self) -> ComposeResult:
        terms = self._campaign.terms
        yield self.line("time", "More time", self._time, "--time; empty: none")
        yield self.tick("reboot", _REBOOT, given=terms.reboot)
        yield self.tick("force", _FORCE, given=terms.force)
        if self._campaign.current:
            yield self.tick("skip-manual", _SKIP_MANUAL, given=terms.skip_manual)

    def planner(self) -> Callable[[], ProposedPlan]:
        request = resuming.ResumeRequest(
            self.seconds("time") if self.text("time") else None,
            reboot=self.ticked("reboot"),
            skip_manual=self._campaign.current is not None and self.ticked("skip-manual"),
            force=self.ticked("force"),
            in_background=True,
        )

        def plan() -> ProposedPlan:
            planned = resuming.plan_resume(self._host, self._campaign, request, RunObserver())
            campaign, resume = planned.campaign, partial(background.resume, self._host, planned)
            page, extent = live.resume_plan_page(campaign), live.describe_extent(campaign)
            return ProposedPlan(f"Go on with this {campaign.kind}?", page, extent, resume)

        return plan
