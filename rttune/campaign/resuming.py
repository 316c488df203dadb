"""The terms on which a campaign goes on: more time, more consent, and every reason to refuse."""

from copy import deepcopy
from typing import NamedTuple

from rttune.campaign import conditions, more_time, store
from rttune.campaign.model import Campaign
from rttune.errors import RttuneError
from rttune.host.writable import WritableHost
from rttune.latency.probe_choice import ProbeChoice
from rttune.latency.probe_output import RunObserver


class ResumeRequest(NamedTuple):
    """Consent is only ever added, and holds from then on."""

    time_s: float | None = None  # more of it
    reboot: bool = False
    skip_manual: bool = False
    force: bool = False
    in_background: bool = False  # the unit runs it


class Resumption(NamedTuple):
    stored: Campaign
    campaign: Campaign  # on the new terms
    probe: ProbeChoice | None  # if it was checked anew, for runs that nobody attends


def plan_resume(
    host: WritableHost, stored: Campaign, request: ResumeRequest, watch: RunObserver
) -> Resumption:
    """It changes nothing."""
    _refuse_if_over(host, stored, request)
    if request.in_background:
        conditions.refuse_without_unit(host)
    campaign, probe = deepcopy(stored), None
    terms = campaign.terms
    if (request.reboot or request.in_background) and not terms.reboot:
        probe = _checked_for_unattended_runs(host, campaign)
    terms.reboot |= request.reboot
    terms.skip_manual |= request.skip_manual
    terms.force |= request.force
    if request.time_s is not None:
        more_time.grant(host, campaign, request.time_s, watch)
    return Resumption(stored, campaign, probe)


def commit(host: WritableHost, resumption: Resumption, watch: RunObserver) -> None:
    """Store the new terms. The caller holds the lock."""
    stored, campaign, probe = resumption
    if stored.ended:
        more_time.keep_guest_kernel(host, campaign, watch)
    if probe:
        store.keep_probe(host, campaign, probe)
    if campaign != stored:
        store.save(host, campaign)


def _refuse_if_over(host: WritableHost, campaign: Campaign, request: ResumeRequest) -> None:
    if store.has_mark(host, campaign, "abort"):
        raise RttuneError(
            f"The abort of campaign {campaign.id} is not complete.",
            "Run 'rttune campaign abort' again.",
        )
    if campaign.ended == "aborted" or (campaign.ended and request.time_s is None):
        more = "" if campaign.ended == "aborted" else " --time gives it more trials."
        raise RttuneError(
            f"Campaign {campaign.id} is {campaign.ended}, so there is nothing to resume.",
            "'rttune campaign status' shows it, and 'rttune campaign start' makes a new one."
            + more,
        )


def _checked_for_unattended_runs(host: WritableHost, campaign: Campaign) -> ProbeChoice | None:
    conditions.refuse_programs_out_of_reach(campaign.probe, campaign.terms.load)
    if campaign.probe.target == "guest":
        return None
    case, period_us = conditions.subject_of(host, campaign).case, campaign.terms.period_us
    return store.whole_probe(host, campaign).check(case, unattended=True, period_us=period_us)
