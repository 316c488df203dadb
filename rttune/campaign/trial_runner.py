"""Making the trials that a planner asks for. Every step is stored, and may be done again."""

from contextlib import suppress
from random import SystemRandom

from rttune.campaign import conditions, fault_isolation, replay, trial_setups
from rttune.campaign.model import Campaign, Experiment
from rttune.campaign.profile_delivery import write_again_if_gone, write_profile
from rttune.campaign.shared_steps import MustWait, SharedSteps, describe_run
from rttune.campaign.timekeeping import ExperimentClock, seconds_for_blocks
from rttune.campaign.trials import TrialBlock, TrialRun
from rttune.errors import RttuneError
from rttune.latency.observation import observation_of
from rttune.latency.run import Run
from rttune.latency.wording import describe_seconds
from rttune.tuning import resume_unit, trial_switch
from rttune.tuning.status import read_status

COIN = SystemRandom()
_MOST_CAVEATS = 12


class _TrialFailed(Exception):
    """Its text is the reason. ``culprits`` are known, and need no fault isolation."""

    def __init__(
        self, reason: str, at_boot: bool = False, culprits: dict[str, str] | None = None
    ) -> None:
        super().__init__(reason)
        self.at_boot, self.culprits = at_boot, culprits or {}


class TrialRunner:
    def __init__(self, steps: SharedSteps, experiment: Experiment, unattended: bool) -> None:
        self._steps, self._experiment, self._unattended = steps, experiment, unattended
        self._host, self._campaign, self._hooks = steps.host, steps.campaign, steps.hooks
        self._clock = ExperimentClock(self._host, experiment)
        self._say = self._hooks.watch.say

    def work(self) -> None:
        """Wherever it stops, no trial's settings stay in the running kernel."""
        try:
            is_back = self._arrive()
            while not self._experiment.going_back:
                self._step()
            if not is_back:
                self._go_back()
            elif self._campaign.search:
                write_again_if_gone(self._host, self._campaign, self._say)
        except (MustWait, RttuneError):
            if not resume_unit.is_armed(self._host):
                self._leave()
            raise

    def _leave(self) -> None:
        if self._experiment.awaited_boot:
            self._experiment.boot = None
        with suppress(RttuneError), self._hooks.uninterrupted():
            trial_switch.take_back(self._host)
        with suppress(RttuneError):
            self._save()

    def _save(self) -> None:
        self._clock.count()
        self._steps.save()

    def _arrive(self) -> bool:
        """Take stock of the boot that this process finds. True after the last reboot."""
        experiment, boot_id = self._experiment, self._steps.boot_id
        boot, trial = experiment.boot, self._experiment.next_trial
        if boot is None or not experiment.has_rebooted(boot_id):
            experiment.boot = None if experiment.awaited_boot else boot
            return False
        experiment.boot = None
        asked_for = boot.came_as is None
        if asked_for or self._unattended:
            usual_s = self._campaign.pace.reboot_s
            self._clock.count_reboot(boot, asked_for and self._unattended, usual_s)
        if experiment.going_back or trial is None:
            return experiment.going_back and asked_for
        if asked_for and self._has_booted(boot.on):
            experiment.boot, boot.came_as, trial.boot_id = boot, boot_id, boot_id
        elif asked_for:
            self._note_failure(trial, _TrialFailed("Its boot did not come up.", at_boot=True))
        elif self._unattended:
            self._note_failure(trial, _TrialFailed("The machine went down during its trial."))
        self._save()
        return False

    def _has_booted(self, on: list[str]) -> bool:
        return trial_switch.has_booted(trial_setups.setup_of(self._host, self._campaign, on))

    def _step(self) -> None:
        self._clock.begin_step()
        self._steps.look()
        trial = self._experiment.next_trial or self._draw()
        reboots = trial is not None and self._needs_a_boot(trial)
        if trial is None or not self._has_time(reboots):
            self._experiment.going_back = True
        else:
            self._try(trial, reboots)
        self._save()

    def _draw(self) -> TrialRun | None:
        """The block is stored before it begins, so that no interruption can draw it again."""
        if block := next_block(self._campaign) or replay.closing_block(self._campaign):
            self._experiment.blocks.append(block)
            self._save()
        return self._experiment.next_trial

    def _has_time(self, reboots: bool) -> bool:
        pace = self._campaign.pace
        way_back_s = pace.reboot_s * self._campaign.reboots_for_trials
        return pace.trial_s + pace.reboot_s * reboots + way_back_s <= self._experiment.seconds_left

    def _needs_a_boot(self, trial: TrialRun) -> bool:
        if not self._campaign.reboots_for_trials:
            return False
        if trial.fresh_boot and trial.boot_id != self._steps.boot_id:
            return True
        on, boot = trial_setups.of_the_boot(self._campaign, trial.on), self._experiment.boot
        return boot.on != on if boot else not self._has_booted(on)

    def _try(self, trial: TrialRun, reboots: bool) -> None:
        self._guard()
        try:
            if reboots:
                self._boot_into(trial_setups.of_the_boot(self._campaign, trial.on))
            run = self._measure(trial)
        except _TrialFailed as failure:
            self._note_failure(trial, failure)
            return
        self._clock.count_trial()
        self._say(describe_run(run))
        experiment, excluded = self._experiment, set(self._experiment.excluded)
        if experiment.fault_isolation:
            fault_isolation.note_success(experiment, trial_setups.factors_of(self._campaign))
            self._announce(experiment.excluded.keys() - excluded)
            return
        trial.observation, trial.boot_id = observation_of(run), self._steps.boot_id
        caveats = dict.fromkeys([*experiment.caveats, *run.caveats])
        experiment.caveats = list(caveats)[:_MOST_CAVEATS]

    def _guard(self) -> None:
        self._steps.refuse_if_occupied(self._steps.subject())

    def _boot_into(self, on: list[str]) -> None:
        try:
            with self._hooks.uninterrupted():
                trial_switch.stage_boot(trial_setups.setup_of(self._host, self._campaign, on))
        except RttuneError as error:
            raise _TrialFailed(error.cause, at_boot=True) from None
        self._reboot(on, f"Rebooting for a trial with {_named(on)}")

    def _reboot(self, on: list[str], announcement: str) -> None:
        self._clock.ask_for_boot(on, self._steps.boot_id)
        self._steps.save()
        self._steps.reboot(lambda: self._say(announcement))

    def _measure(self, trial: TrialRun) -> Run:
        host, campaign, steps = self._host, self._campaign, self._steps
        left = describe_seconds(round(self._experiment.seconds_left))
        what = "Looking for the cause" if self._experiment.fault_isolation else "Trial"
        self._say(f"{what}: {_named(trial.on)} ({left} left)")
        # An unattended command that others can now change is no setting's fault.
        request = conditions.run_request(
            host,
            campaign,
            stored=False,
            tuned_guest=trial_setups.tunes_the_guest(campaign, trial.on),
        )
        try:
            steps.wait_for_probe()
            with self._hooks.uninterrupted():
                unmet = trial_switch.switch_runtime(trial_setups.setup_of(host, campaign, trial.on))
            self._refuse_what_did_not_take(trial, unmet)
            # A switch may reset the link.
            steps.wait_for_probe()
            steps.settle()
            return steps.run(trial_setups.setup_of(host, campaign, trial.on).subject, request)
        except RttuneError as error:
            # Nor is a workload that has appeared.
            self._guard()
            raise _TrialFailed(f"Its run failed. {error.cause}") from None

    def _refuse_what_did_not_take(self, trial: TrialRun, unmet: dict[str, str]) -> None:
        found = trial_setups.not_taken(self._campaign, trial.on, unmet)
        if not found:
            return
        reasons = {name: f"It did not take: {text.rstrip('.')}." for name, text in found.items()}
        # Beside other boot settings, such as another kernel, the fault may be theirs.
        others = set(trial_setups.of_the_boot(self._campaign, trial.on)) - reasons.keys()
        sure = not others or self._campaign.search is None or reasons.keys().isdisjoint(trial.on)
        raise _TrialFailed(min(reasons.values()), culprits=reasons if sure else None)

    def _note_failure(self, trial: TrialRun, failure: _TrialFailed) -> None:
        experiment, reason = self._experiment, str(failure)
        self._say(f"The trial with {_named(trial.on)} does not count. {reason}")
        about = None
        if experiment.blocks and not experiment.blocks[-1].complete:
            about = experiment.blocks.pop().about
        if failure.culprits:
            experiment.excluded |= failure.culprits
            experiment.fault_isolation = None
            self._announce(set(failure.culprits))
        elif experiment.fault_isolation:
            if not fault_isolation.note_failure(experiment.fault_isolation, reason):
                raise RttuneError(
                    f"The starting point fails too, with every setting off. {reason}",
                    "Put that right and resume, or end it with 'rttune campaign abort'.",
                )
        elif self._campaign.search:
            of_boot = trial_setups.of_the_boot(self._campaign, trial.on)
            fault_isolation.begin(experiment, of_boot if failure.at_boot else trial.on, reason)
        else:
            fault_isolation.begin(experiment, [about] if about else [], reason)

    def _announce(self, given_up: set[str]) -> None:
        for name in sorted(given_up):
            self._say(f"{name} is given up. {self._experiment.excluded[name]}")

    def _go_back(self) -> None:
        host, campaign = self._host, self._campaign
        with self._hooks.uninterrupted():
            due = trial_switch.take_back(host)
            if campaign.search:
                write_profile(host, campaign, self._say)
            self._save()
        # A trial boot that died may have left the default boot untuned.
        untuned = self._experiment.reboots and read_status(host).problems
        if campaign.terms.reboot and (due or untuned):
            self._steps.look()
            self._guard()
            self._reboot([], "Rebooting to put the machine back")
        if due:
            self._say(f"Until the next reboot, {due[0]}.")


def next_block(campaign: Campaign) -> TrialBlock | None:
    """None when all is decided, or the time does not allow another."""
    planner = replay.search_planner(campaign) if campaign.search else replay.stage_planner(campaign)
    return planner.next_block(seconds_for_blocks(campaign), campaign.pace, COIN)


def _named(on: list[str]) -> str:
    return ", ".join(on) or "nothing on"
