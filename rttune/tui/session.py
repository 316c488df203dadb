"""One machine, looked at and changed again and again, as the app does. Every method may block."""

import os
import threading
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from rttune.audit.results import Audit
from rttune.errors import RttuneError
from rttune.facts import machine
from rttune.facts.base import Facts
from rttune.guide.guided_profile import guided_source, is_guided
from rttune.guide.situation import Situation
from rttune.guide.tuning_status import latest_campaign, status_and_campaign
from rttune.host.base import Host
from rttune.host.invocation import Selection
from rttune.host.live import LiveHost
from rttune.signoff.checklist import Checklist
from rttune.signoff.gather import make_checklist
from rttune.signoff.signed import SignOff
from rttune.tuning import applying
from rttune.tuning.campaign_progress import CampaignProgress
from rttune.tuning.confirm import ConfirmPreview, confirm_trial
from rttune.tuning.journal import Transaction, read_journal
from rttune.tuning.outcomes import ApplyResult, Preview, TuningStatus
from rttune.tuning.preconditions import require_writable, why_read_only
from rttune.tuning.rollback import RollbackPlan, RolledBack
from rttune.tuning.rollback_run import carry_out_rollback
from rttune.tuning.subject import Subject, open_subject

if TYPE_CHECKING:
    from rttune.signoff.drift.comparison import Drift


class Session:
    def __init__(self, host: Host, profile: str | None = None, rt_cpus: str | None = None) -> None:
        self.host = host
        self.read_only: RttuneError | None = why_read_only(host)
        self._in_container = machine.in_container(Facts(host))
        self.host_name = machine.hostname(Facts(host)) or host.label.rpartition("/")[2]
        # The name or file that was asked for; None for the applied or the default profile.
        self.profile_source, self._rt_cpus = profile, rt_cpus
        # Consent given since the app opened; a profile that is named is read afresh without it.
        self._consent: frozenset[str] = frozenset()
        # A job that its caller has given up on still runs, and must not overtake a later one.
        self._turn = threading.Lock()
        self.subject = self._open(profile, rt_cpus)
        guided = self.subject.by_default or is_guided(self.subject)
        self.first_section = "guide" if guided and host.live else "audit"

    @property
    def selection(self) -> Selection:
        """The options that give a command the same profile and CPUs."""
        return Selection(self._source, self._rt_cpus)

    def _open(self, profile: str | None, rt_cpus: str | None) -> Subject:
        if isinstance(self.host, LiveHost):
            self.host.start_sample()
        source = profile or guided_source(self.host)
        try:
            subject = open_subject(self.host, source, rt_cpus)
        except RttuneError as error:
            if profile or rt_cpus or not source:
                raise
            # Nobody has named this file, so it may not be known where the error is from.
            remedy = f"{error.remedy} The guide's profile is {source}; --profile takes another."
            raise RttuneError(error.cause, remedy) from None
        self._source = source
        # The file may have been edited since, to decline what was allowed here.
        return subject.allowing(self._consent - subject.case.profile.decline)

    @property
    def needs_root(self) -> bool:
        return self.read_only is not None and self.host.live and not self._in_container

    @property
    def why_off(self) -> str:
        """In a few words, why nothing can be changed; empty if it can."""
        if self.read_only is None:
            return ""
        if not self.host.live:
            return "Fixes are off: this is a dump."
        reason = "this is a container" if self._in_container else "they need root"
        return f"Fixes are off: {reason}."

    def audit(self) -> Audit:
        with self._turn:
            self.subject = self._open(self.profile_source, self._rt_cpus)
            return self.subject.audit()

    def switch_profile(self, profile: str, rt_cpus: str | None = None) -> None:
        """Its own choice of CPUs counts, unless others are given. A bad one changes nothing."""
        with self._turn:
            self.subject = open_subject(self.host, profile, rt_cpus)
            self.profile_source, self._rt_cpus, self._consent = profile, rt_cpus, frozenset()
            self._source = profile

    def choose_cpus(self, rt_cpus: str | None) -> None:
        with self._turn:
            self.subject = self._open(self.profile_source, rt_cpus)
            self._rt_cpus = rt_cpus

    def preview(self, request: applying.ApplyRequest, costs: frozenset[str]) -> Preview:
        with self._turn:
            if applying.rollback_needed_first(require_writable(self.host)) is not None:
                raise RttuneError(
                    "An earlier apply was interrupted.", "Roll it back in History (5) first."
                )
            return applying.preview(self.subject.looked_at_again().allowing(costs), request)

    def apply(
        self, request: applying.ApplyRequest, costs: frozenset[str], approved: Preview
    ) -> ApplyResult:
        with self._turn:
            done = applying.carry_out(self.subject.allowing(costs), request, approved)
            self._consent |= costs
        return done

    def history(self) -> tuple[Sequence[Transaction], TuningStatus | None, CampaignProgress | None]:
        """A dump holds no journal."""
        if not self.host.live:
            return [], None, None
        return read_journal(self.host), *status_and_campaign(self.host)

    def campaign(self) -> CampaignProgress | None:
        """Cheap enough to ask again and again. ``history`` tells if it cannot be read."""
        try:
            return latest_campaign(self.host)
        except RttuneError:
            return None

    def situation(self, audit: Audit, read_firmware: bool = False) -> Situation:
        """``audit`` is the latest."""
        _, status, campaign = self.history()
        return Situation(self.subject, status, campaign, audit, read_firmware)

    def confirm(self, approved: ConfirmPreview) -> list[str]:
        """Gives what went wrong."""
        with self._turn:
            return confirm_trial(require_writable(self.host), shown=approved.foreign)[1]

    def sign(self, confirmed: Collection[str], by: str) -> tuple[Checklist, SignOff]:
        from rttune.ticket.signing import sign

        with self._turn:
            subject = self.subject.looked_at_again()
            checklist = make_checklist(subject, confirmed, by)
            return checklist, sign(subject, checklist)

    def drift(self, baseline: str) -> "Drift":
        from rttune.host.sources import open_dump
        from rttune.signoff.drift.baseline import drift_since

        with self._turn:
            if isinstance(self.host, LiveHost):
                self.host.start_sample()
            return drift_since(open_dump(os.path.expanduser(baseline)), self.host, None, None)

    def roll_back(self, approved: RollbackPlan) -> RolledBack:
        with self._turn:
            self._consent = frozenset()
            return carry_out_rollback(require_writable(self.host), approved)
