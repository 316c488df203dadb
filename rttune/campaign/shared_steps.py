"""The steps that stages and trials share: looking before each, settling, running, rebooting."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple

from rttune.campaign import applies, conditions, store
from rttune.campaign.model import Campaign
from rttune.errors import RttuneError, as_user_error
from rttune.facts import machine
from rttune.facts.base import Facts
from rttune.facts.tasks import read_task
from rttune.host.base import NoEvidence
from rttune.host.writable import WritableHost
from rttune.latency import measuring
from rttune.latency.probe_output import CUT_SHORT, RunObserver
from rttune.latency.run import Run
from rttune.latency.scoring import judge
from rttune.latency.wording import figure
from rttune.text import plural
from rttune.tuning import resume_unit
from rttune.tuning.kernel_settings import systemctl
from rttune.tuning.subject import Subject

_POLL_S = 0.1


class CampaignHooks(NamedTuple):
    """How a caller follows a campaign, pauses it, and shields its changes from signals."""

    watch: RunObserver
    watching_a_run: Callable[[], AbstractContextManager[RunObserver]]
    uninterrupted: Callable[[], AbstractContextManager[None]]


class MustWait(Exception):
    """The campaign cannot go on for now. Its state says why."""


class SharedSteps:
    """One process's share of a campaign. The caller holds the lock."""

    def __init__(self, host: WritableHost, campaign: Campaign, hooks: CampaignHooks) -> None:
        self.host, self.campaign, self.hooks = host, campaign, hooks

    @property
    def boot_id(self) -> str | None:
        return machine.boot_id(Facts(self.host))

    def save(self) -> None:
        store.save(self.host, self.campaign)

    def cancelled(self) -> bool:
        return (
            self.hooks.watch.cancelled()
            or store.has_mark(self.host, self.campaign, "abort")
            or store.has_mark(self.host, self.campaign, "pause")
        )

    def pause_if_asked(self) -> None:
        if self.cancelled():
            raise MustWait

    def look(self) -> None:
        """Before each step: is this still the machine that the steps so far have made?"""
        self.pause_if_asked()
        applies.refuse_if_changed_by_others(self.host, self.campaign)

    def subject(self) -> Subject:
        return conditions.subject_to_tune(self.host, self.campaign)

    def refuse_if_occupied(self, subject: Subject) -> None:
        conditions.refuse_if_occupied(subject.case, self.campaign.probe, self.campaign.terms.force)

    def wait_for_probe(self) -> None:
        """A guest or a link may come up long after the boot has finished."""
        probe = self.campaign.probe
        if probe.ssh_target or probe.target == "link":
            watch = self.hooks.watch._replace(cancelled=self.cancelled)
            if not probe.wait_until_ready(self.subject().case, watch):
                raise MustWait

    def settle(self) -> None:
        settled = time.monotonic() + self.campaign.terms.settle_s
        while (left_s := settled - time.monotonic()) > 0:
            self.pause_if_asked()
            time.sleep(min(left_s, _POLL_S))

    def run(self, subject: Subject, request: measuring.MeasureRequest) -> Run:
        """A run that is cut short is not counted: a shorter one finds a lower maximum."""
        if request.target == "guest" and not request.tuned_guest:
            self._stop_keeping_off(subject)
        with self._watching() as watch:
            run = measuring.measure(subject, request, watch)
        for caveat in run.caveats:
            if caveat.startswith(CUT_SHORT):
                raise RttuneError(caveat, "'rttune campaign resume' makes it again.")
        return run

    def reboot(self, announce: Callable[[], None]) -> None:
        """It never returns. The unit resumes the campaign in the next boot, and in no later one."""
        # The shutdown sends signals, which must not look like a reboot that failed.
        with self.hooks.uninterrupted():
            resume_unit.arm(self.host)
            self.pause_if_asked()
            announce()
            with as_user_error(
                OSError, remedy="Reboot by hand: the campaign then resumes by itself."
            ):
                systemctl(self.host, "reboot")
        raise MustWait

    @contextmanager
    def _watching(self) -> Iterator[RunObserver]:
        with self.hooks.watching_a_run() as own:
            watch = own._replace(cancelled=lambda: own.cancelled() or self.cancelled())
            try:
                yield watch
            except RttuneError:
                if not watch.cancelled():
                    raise
        if watch.cancelled():
            raise MustWait

    def _stop_keeping_off(self, subject: Subject) -> None:
        """An untuned guest inherits our CPUs, and must get those of any other new program."""
        with suppress(NoEvidence):
            if init := read_task(self.host, 1, 1):
                self.host.keep_off(subject.case.cpus.online - init.allowed)


def describe_run(run: Run) -> str:
    judged, samples = judge(run), plural(run.measurement.samples or 0, "sample")
    return f"{judged.worst_name} {figure(judged.worst_us)} us of {samples}"
