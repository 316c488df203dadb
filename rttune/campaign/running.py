"""Taking a campaign or a search as far as it can go: first its stages, then its trials."""

from contextlib import suppress
from pathlib import Path

from rttune.campaign import more_time, planning, resuming, stage_runner, store, trial_runner
from rttune.campaign.model import Campaign
from rttune.campaign.resuming import ResumeRequest
from rttune.campaign.shared_steps import CampaignHooks, MustWait, SharedSteps
from rttune.errors import RttuneError
from rttune.facts import machine
from rttune.facts.base import Facts
from rttune.host.writable import WritableHost
from rttune.tuning import resume_unit


def start(
    host: WritableHost, campaign: Campaign, guest_kernel: Path | None, hooks: CampaignHooks
) -> None:
    with store.locked(host):
        planning.begin(host, campaign, guest_kernel, hooks.watch)
        carry_on(host, campaign, hooks)


def resume(
    host: WritableHost, hooks: CampaignHooks, request: ResumeRequest, by_unit: bool = False
) -> Campaign:
    with store.locked(host):
        resume_unit.disarm(host)
        campaign = store.require(host)
        if store.has_mark(host, campaign, "abort"):
            resume_unit.remove(host)
        # Somebody has just asked for it, so the unit's start says nothing about a reboot.
        unattended = by_unit and not store.has_mark(host, campaign, "go-on")
        resumption = resuming.plan_resume(host, campaign, request, hooks.watch)
        if unattended and not campaign.has_rebooted(machine.boot_id(Facts(host))):
            resume_unit.remove(host)
            return campaign
        resuming.commit(host, resumption, hooks.watch)
        if not by_unit:
            store.clear_marks(host, campaign, "pause")
        store.clear_marks(host, campaign, "go-on")
        # Neither the boot unit nor the rest of the boot may still be at work.
        host.run(["systemctl", "is-system-running", "--wait"])
        carry_on(host, resumption.campaign, hooks, unattended)
    return resumption.campaign


def pause(host: WritableHost) -> Campaign:
    """Whichever process runs it stops as on Ctrl-C. This does not wait for that."""
    status = store.status_of(host, store.require(host))
    if status.state != "running":
        raise RttuneError(
            f"Campaign {status.campaign.id} is {status.state}, so there is nothing to pause.",
            "'rttune campaign status' says how it goes on.",
        )
    store.set_mark(host, status.campaign, "pause")
    return status.campaign


def carry_on(
    host: WritableHost, campaign: Campaign, hooks: CampaignHooks, unattended: bool = False
) -> None:
    """Until it is finished, has to wait, or is paused. The caller holds the lock."""
    steps = SharedSteps(host, campaign, hooks)
    campaign.problem = None
    steps.save()
    try:
        stage_runner.StageRunner(steps).work()
        if campaign.experiment:
            more_time.leave_out_stages_that_need_reboots(host, campaign)
            trial_runner.TrialRunner(steps, campaign.experiment, unattended).work()
    except MustWait:
        return
    except RttuneError as error:
        campaign.problem = str(error)
        with suppress(RttuneError):
            steps.save()
        raise
    finally:
        if not resume_unit.is_armed(host):
            resume_unit.remove(host)
    campaign.ended = "finished"
    store.close(host, campaign)
