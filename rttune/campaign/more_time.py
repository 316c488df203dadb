"""Giving a campaign or a search time for trials. Its tests stay valid when it is continued."""

from math import ceil, inf

from rttune.campaign import applies, conditions, store, trial_setups
from rttune.campaign.model import Campaign, Experiment
from rttune.campaign.timekeeping import guess_reboot_s
from rttune.campaign.trial_runner import next_block
from rttune.errors import RttuneError
from rttune.facts import kernel
from rttune.host.writable import WritableHost
from rttune.latency import guest_target
from rttune.latency.probe_output import RunObserver
from rttune.latency.wording import describe_seconds
from rttune.tuning import trial_switch
from rttune.tuning.status import read_status
from rttune.vm.images import read_image
from rttune.vm.qemu import host_architecture

_NEEDS_REBOOTS = "Its trials take reboots, which need --reboot."
_ANEW = "Start a new one."


def grant(host: WritableHost, campaign: Campaign, time_s: float, watch: RunObserver) -> None:
    """An unfinished one keeps the time that it has left. It writes nothing."""
    experiment = campaign.experiment or Experiment(0, reboot_guess_s=guess_reboot_s(host))
    campaign.experiment = experiment
    left_s = 0 if campaign.ended else experiment.seconds_left
    experiment.time_s = experiment.spent_s + left_s + time_s
    if experiment.going_back:
        experiment.going_back, experiment.boot = False, None
    if campaign.ended:
        _refuse_if_changed(host, campaign)
        leave_out_stages_that_need_reboots(host, campaign)
        _refuse_in_vain(campaign, experiment, time_s)
        campaign.ended = None
    reboots = f"up to about {campaign.reboots_left}" if campaign.reboots_left else "no"
    left = describe_seconds(round(experiment.seconds_left))
    watch.say(f"The trials have {left} from now on, with {reboots} reboots.")


def leave_out_stages_that_need_reboots(host: WritableHost, campaign: Campaign) -> None:
    """Where there can be none. Nobody is asked to reboot by hand for every trial."""
    experiment = campaign.experiment
    assert experiment
    if campaign.search or experiment.reboots or experiment.awaited_boot:
        return
    names = [stage.name for stage in trial_setups.factors_of(campaign) if stage.boot]
    if names and not campaign.terms.reboot:
        experiment.excluded |= dict.fromkeys(names, _NEEDS_REBOOTS)
    elif names and (obstacle := trial_switch.why_no_trial_boots(host)):
        experiment.excluded |= dict.fromkeys(names, obstacle.cause)
    else:
        reasons = experiment.excluded.items()
        experiment.excluded = {name: why for name, why in reasons if why != _NEEDS_REBOOTS}


def describe_needed(seconds: float) -> str:
    """As --time takes it, rounded up."""
    return f"{ceil(seconds / 60)}m"


def _refuse_if_changed(host: WritableHost, campaign: Campaign) -> None:
    try:
        applies.refuse_if_changed_by_others(host, campaign)
    except RttuneError as error:
        raise RttuneError(f"The machine has changed since. {error.cause}", _ANEW) from None
    measured_on = [stage.kernel for stage in campaign.stages if stage.kernel]
    then = campaign.search.kernel if campaign.search else next(reversed(measured_on), None)
    now = kernel.release(conditions.subject_to_tune(host, campaign).case.facts).text
    if then not in (None, now):
        raise RttuneError(
            f"It was measured on Linux {then}, and {now} is running.", f"Boot that kernel. {_ANEW}"
        )
    if problems := read_status(host).problems:
        raise RttuneError(problems[0], "Resume once 'rttune status' names no problem.")
    reboots = campaign.search and campaign.reboots_for_trials
    if reboots and (obstacle := trial_switch.why_no_trial_boots(host)):
        raise obstacle


def _refuse_in_vain(campaign: Campaign, experiment: Experiment, time_s: float) -> None:
    def is_enough(seconds: float) -> bool:
        experiment.time_s = experiment.spent_s + seconds
        return next_block(campaign) is not None

    if not is_enough(inf):
        if _NEEDS_REBOOTS in experiment.excluded.values():
            raise RttuneError("What is left to decide takes reboots.", "Add --reboot.")
        raise RttuneError(
            "More time would change nothing: all is decided or given up.",
            "'rttune campaign status' shows it.",
        )
    needed_s = time_s
    while not is_enough(needed_s):
        needed_s = max(needed_s * 1.1, 1)
    if needed_s > time_s:
        raise RttuneError(
            f"{describe_seconds(time_s)} is too short for any further trials.",
            f"Give --time {describe_needed(needed_s)} or more.",
        )


def keep_guest_kernel(host: WritableHost, campaign: Campaign, watch: RunObserver) -> None:
    """Version 1.0.0 dropped its copy at the end. Both trials of a pair boot the same one."""
    if campaign.probe.target == "guest" and not host.exists(store.kernel_path(campaign)):
        found = guest_target.guest_kernel(None, lambda question: False, watch)
        store.keep_guest_kernel(host, campaign, read_image(found, host_architecture()))
