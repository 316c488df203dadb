"""A campaign before it starts: what it would do, and every reason to refuse it."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, NamedTuple

from rttune.audit.applied import Intent, locate_cores
from rttune.audit.profile_files import SHIPPED_PROFILES
from rttune.audit.results import Audit
from rttune.campaign import conditions, store
from rttune.campaign.model import Campaign, CampaignTerms, Experiment
from rttune.campaign.stages import stages_for
from rttune.campaign.timekeeping import guess_reboot_s
from rttune.errors import RttuneError
from rttune.facts import kernel
from rttune.facts.cmdline import cmdline, parse_argument, parse_cmdline
from rttune.facts.qemu import running_vms, vm_label
from rttune.host.base import Host, NoEvidence
from rttune.host.writable import WritableHost
from rttune.latency import guest_target, loads
from rttune.latency.probe_choice import ProbeChoice
from rttune.latency.probe_output import RunObserver
from rttune.text import some
from rttune.tuning import applying, fix_summary
from rttune.tuning.campaign_lock import campaign_ids
from rttune.tuning.outcomes import Preview
from rttune.tuning.rollback import in_effect
from rttune.tuning.status import read_status
from rttune.tuning.subject import Subject
from rttune.vm.images import read_image
from rttune.vm.qemu import host_architecture

DEFAULT_REPEAT, MOST_RUNS, DEFAULT_SETTLE = 3, 100, "30s"
_KERNEL_COST = "kernel"
_FROM_STOCK = "For a true baseline run 'rttune rollback --all', and reboot."


class CampaignRequest(NamedTuple):
    terms: CampaignTerms
    probe: ProbeChoice
    time_s: float | None = None  # for trials
    skip: Sequence[str] = ()
    kernel: str | None = None
    on_top: bool = False  # of what is applied already
    dry_run: bool = False
    in_background: bool = False  # the unit runs it from the start


class Proposal(NamedTuple):
    campaign: Campaign
    preview: Preview  # of all stages together
    guest_kernel: Path | None  # None without a guest, or if one has to be downloaded
    notes: Sequence[str]


def request_for(
    subject: Subject,
    dry_run: bool = False,
    *,
    probe: ProbeChoice | None,
    time_s: float | None,
    duration_s: float | None,
    load: Sequence[str],
    period_us: float | None = None,
    kernel: str | None = None,
    **terms: Any,
) -> CampaignRequest:
    """What is not given comes from the profile. ``terms`` are further ones of the campaign."""
    profile = subject.case.profile
    probe = probe or ProbeChoice.default_for(profile)
    chosen = CampaignTerms(
        duration_s=duration_s or profile.min_duration_s,
        load=[] if list(load) == [loads.NO_LOAD] else list(load or profile.load),
        period_us=period_us or probe.period_us(profile),
        **terms,
    )
    return CampaignRequest(chosen, probe, time_s, kernel=kernel, dry_run=dry_run)


def propose(subject: Subject, request: CampaignRequest) -> Proposal:
    """It changes nothing."""
    refuse_unfit(subject)
    look = applying.dry_run if request.dry_run else applying.preview
    preview = look(subject, applying.ApplyRequest(skip=request.skip, kernel=False))
    _refuse_unsteady_baseline(subject, preview, request.on_top)
    _refuse_other_terms(subject, preview)
    if not request.dry_run:
        applying.refuse_foreign_changes(preview.plan.foreign)
    campaign, guest_kernel = draft(subject, request)
    campaign.stages = stages_for(preview.plan)
    said = [*_without_consent(preview), *notes(subject, campaign, guest_kernel)]
    if campaign.experiment and campaign.reboots_left and not request.terms.reboot:
        said.append("Without --reboot, a stage that takes a reboot gets no paired trials.")
    return Proposal(campaign, preview, guest_kernel, said)


def costs_waiting(audit: Audit) -> dict[str, str]:
    """Each cost that a campaign could be given, with the checks whose fix waits for it."""
    waiting = fix_summary.costs_waiting(audit, ())
    return {cost: checks for cost, checks in waiting.items() if cost != _KERNEL_COST}


def refuse_unfit(subject: Subject) -> None:
    if subject.by_default:
        raise RttuneError(
            "No profile is applied yet, and a campaign never guesses one.",
            f"Give --profile: {', '.join(SHIPPED_PROFILES)}, or a file. In the app, press P.",
        )
    _refuse_beside_another(subject.case.facts.host)
    if _KERNEL_COST in subject.case.profile.allow and not kernel.is_preempt_rt(subject.case.facts):
        raise RttuneError(
            "A campaign installs no kernel: a new one gets a trial boot, which you confirm.",
            "Install, boot and confirm the real-time kernel first, or leave out the consent to "
            f"'{_KERNEL_COST}'.",
        )
    if not subject.case.cpus.realtime:
        raise RttuneError(
            "This machine has no core to spare for real-time work.",
            "A campaign needs two cores or more.",
        )


def draft(subject: Subject, request: CampaignRequest) -> tuple[Campaign, Path | None]:
    """What a campaign and a search have in common, and the guest's kernel if it is at hand."""
    case, host, terms = subject.case, subject.case.facts.host, request.terms
    if request.in_background:
        conditions.refuse_without_unit(host)
    unattended = terms.reboot or request.in_background
    probe = request.probe.check(case, unattended=unattended, period_us=terms.period_us)
    # It may be resumed from another folder.
    if probe.argv and (program := shutil.which(probe.argv[0])):
        probe = replace(probe, argv=(os.path.join(os.getcwd(), program), *probe.argv[1:]))
    if not request.dry_run:
        conditions.refuse_if_occupied(case, probe, terms.force)
    loads.check_loads(terms.load)
    if unattended:
        conditions.refuse_programs_out_of_reach(probe, terms.load)
    earlier = subject.applied.intent
    cores = locate_cores(case.facts, case.cpus, earlier)
    applied_checks = earlier.checks if earlier else ()
    intent = Intent(case.profile, case.cpus.reserved, cores, applied_checks, subject.site_checks)
    campaign = Campaign(
        id=max(campaign_ids(host), default=0) + 1,
        started=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        profile=case.profile.name,
        rt_cpus=str(case.cpus.reserved),
        intent=intent.record(),
        probe=probe,
        terms=terms,
        stages=[],
        earlier_applies=[entry.id for entry in in_effect(host)],
    )
    if request.time_s is not None:
        campaign.experiment = Experiment(request.time_s, reboot_guess_s=guess_reboot_s(host))
    return campaign, _kernel_at_hand(request)


def begin(
    host: WritableHost, campaign: Campaign, guest_kernel: Path | None, watch: RunObserver
) -> None:
    """Store the campaign that the user has agreed to. The caller holds the lock."""
    image = None
    if max(campaign_ids(host), default=0) >= campaign.id:
        raise RttuneError(
            "Another campaign has started since the plan was shown.",
            "'rttune campaign status' shows it.",
        )
    if campaign.probe.target == "guest":
        found = guest_kernel or guest_target.guest_kernel(None, lambda question: True, watch)
        image = read_image(found, host_architecture())
    store.create(host, campaign, image)


def _refuse_beside_another(host: Host) -> None:
    status = store.latest_status(host)
    if status and (not status.over or status.state == "aborting"):
        raise RttuneError(
            f"Campaign {status.campaign.id} is not over: it is {status.state}.",
            "'rttune campaign status' says how it goes on, and 'rttune campaign abort' ends it.",
        )


def _lapsing_arguments(preview: Preview) -> list[str]:
    """Those of the running kernel that the next boot lacks, and that a stage would bring back."""
    plan = preview.plan
    if plan.boot is None or plan.boot.before is None:
        return []
    coming = parse_cmdline(plan.boot.before)
    names = {parse_argument(word).name for _, edit in plan.edits for word in edit.add}
    running = cmdline(plan.audit.case.facts).arguments
    return [one.text for one in running if one.name in names and not coming.contains(one.text)]


def _refuse_unsteady_baseline(subject: Subject, preview: Preview, on_top: bool) -> None:
    """Whatever the first reboot would change by itself would be credited to a stage."""
    status = read_status(subject.case.facts.host)
    if status.problems:
        raise RttuneError(status.problems[0], "'rttune status' has to be clean for a campaign.")
    if status.transactions and not on_top:
        ids = some(str(entry.id) for entry in status.transactions)
        raise RttuneError(
            f"Tuning is applied already (apply {ids}), so the baseline would not be untuned.",
            f"{_FROM_STOCK} Or add --on-top to measure only what is still to be gained.",
        )
    runtime_only = not all(transaction.persistent for transaction in status.transactions)
    if status.applied.this_boot.pending or runtime_only:
        raise RttuneError(
            "The next reboot changes the tuning that is applied, and a stage would get the credit.",
            "Reboot first.",
        )
    if status.trial_kernel:
        raise RttuneError(
            f"{status.trial_kernel} is on trial, and the next boot would take another kernel.",
            "Keep it with 'rttune confirm' first.",
        )
    if lapsing := _lapsing_arguments(preview):
        raise RttuneError(
            f"This boot has kernel arguments that the next one will not have: {some(lapsing)}.",
            "Reboot first, so that the baseline is measured without them.",
        )
    if status.reboot_due:
        raise RttuneError(
            f"This boot still has earlier tuning: {status.reboot_due[0]}.",
            "Reboot first, so that the baseline is measured without it.",
        )


def _refuse_other_terms(subject: Subject, preview: Preview) -> None:
    earlier, profile = subject.applied.persistent, subject.case.profile
    if earlier and (
        preview.plan.takes_back
        or (earlier.profile.name, earlier.reserved) != (profile.name, subject.case.cpus.reserved)
        or earlier.profile.allow - profile.allow
    ):
        raise RttuneError(
            f"--on-top needs the applied profile {earlier.profile.name}, its CPUs and its consent.",
            f"Leave out --profile and --rt-cpus. {_FROM_STOCK}",
        )


def _kernel_at_hand(request: CampaignRequest) -> Path | None:
    if request.probe.target != "guest":
        if request.kernel or request.terms.accel != "auto":
            raise RttuneError(
                "This probe measures without a guest of rttune's, so it takes neither --kernel "
                "nor --accel.",
                "Leave them out, or add --probe guest.",
            )
        return None
    offers: list[str] = []

    def not_yet(question: str) -> bool:
        offers.append(question)
        return False

    try:
        return guest_target.guest_kernel(request.kernel, not_yet, RunObserver())
    except RttuneError:
        if offers:
            return None
        raise


def _without_consent(preview: Preview) -> Iterator[str]:
    """Consent cannot be added on the way, so this is the time to know."""
    results = preview.plan.audit.results
    lacking = {r.check.id: r.fix.missing_consent for r in results if r.missed and r.fix}
    if costs := sorted({cost for needed in lacking.values() for cost in needed}):
        checks = ", ".join(check for check, needed in lacking.items() if needed)
        yield f"Left out without --allow {','.join(costs)}: {checks}."


def notes(subject: Subject, campaign: Campaign, guest_kernel: Path | None) -> Iterator[str]:
    facts = subject.case.facts
    if campaign.probe.target == "guest" and guest_kernel is None:
        yield "There is no kernel for the guest: one is downloaded first, and not installed."
    elif guest_kernel and not kernel.named_realtime(guest_kernel.name):
        yield (
            f"By its name, {guest_kernel} is no real-time kernel. Every run boots it in the "
            "guest, and none would be representative then. --kernel names another."
        )
    if campaign.reboots_left and (note := campaign.probe.reboot_note(subject.case)):
        yield note
    if campaign.earlier_applies and not campaign.search:
        yield "The baseline has the tuning that is applied now, and an abort leaves that in place."
    with suppress(NoEvidence):
        if campaign.terms.reboot and campaign.reboots_left and (vms := running_vms(facts)):
            yield f"A reboot ends what runs here, such as {some(vm_label(facts, v) for v in vms)}."
