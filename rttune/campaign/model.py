"""A campaign: its terms, its stages, and how far it has come."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal, NamedTuple

from rttune.campaign.trials import Factor, Pace, TrialBlock, TrialRun
from rttune.latency.probe_choice import ProbeChoice
from rttune.tuning.campaign_progress import CampaignState, StageName

# In the order in which a stage passes through them. It may leave any of the middle ones out.
Phase = Literal["ahead", "by hand", "applying", "reboot", "measuring", "done", "nothing to change"]
_TITLES: dict[StageName, str] = {
    "baseline": "Baseline",
    "firmware": "Firmware and kernel",
    "boot": "Boot arguments",
    "host": "Host",
    "qemu": "QEMU and KVM",
}
# Guesses, until the machine has shown its own pace.
REBOOT_S = 180
_SWITCH_S = 3


@dataclass
class CampaignStage:
    name: StageName
    checks: list[str] = field(default_factory=list)
    # As the plan foresaw it. Each stage is planned afresh when its turn comes.
    planned: list[str] = field(default_factory=list)
    plans_reboot: bool = False
    by_hand: dict[str, str] = field(default_factory=dict)  # check, and what the user has to do
    phase: Phase = "ahead"
    boot_id: str | None = None  # of the boot in which it began to wait
    changed_by_hand: bool = False
    apply_id: int | None = None
    pending: list[str] = field(default_factory=list)  # checks that took a reboot
    problems: list[str] = field(default_factory=list)  # what was applied and did not take
    not_taken: list[str] = field(default_factory=list)  # the checks among those problems
    left: dict[str, str] = field(default_factory=dict)  # check, and what would end its finding
    kernel: str | None = None  # the host's, while it was measured
    run_ids: list[str] = field(default_factory=list)

    @property
    def title(self) -> str:
        return _TITLES[self.name]

    @property
    def over(self) -> bool:
        return self.phase in ("done", "nothing to change")

    @property
    def always_measured(self) -> bool:
        """In the last stage the guest itself is tuned, even if the host needs nothing more."""
        return self.name in ("baseline", "qemu")

    def has_rebooted(self, boot_id: str | None) -> bool:
        """Since it began to wait."""
        return self.phase in ("reboot", "by hand") and self.boot_id != boot_id


@dataclass
class CampaignTerms:
    """How every stage is measured, and what the user has agreed to."""

    duration_s: float
    repeat: int
    settle_s: float
    load: list[str]
    period_us: float | None  # None: a command keeps its own
    accel: Literal["auto", "kvm", "tcg"] = "auto"
    reboot: bool = False
    skip_manual: bool = False
    force: bool = False


@dataclass
class TrialBoot:
    """A reboot that an experiment has asked for."""

    on: list[str]  # the factors of the boot that is to come
    from_boot: str | None
    asked_at: float  # by the wall clock
    came_as: str | None = None  # the id of the boot that followed


@dataclass
class FaultIsolation:
    """The search for the factor that has made a trial fail."""

    suspects: list[str]
    reason: str
    trial: TrialRun = field(default_factory=lambda: TrialRun([], fresh_boot=False))  # the next
    cleared: list[str] = field(default_factory=list)
    failed_alone: str | None = None  # it is given up if the starting point passes


@dataclass
class Experiment:
    """The paired trials of a search, or those that follow a campaign's stages."""

    time_s: float  # that the user has given
    spent_s: float = 0.0
    blocks: list[TrialBlock] = field(default_factory=list)  # only the last one can be under way
    excluded: dict[str, str] = field(default_factory=dict)  # factor, and why it was given up
    fault_isolation: FaultIsolation | None = None
    strikes: dict[str, int] = field(default_factory=dict)  # failed trials that nothing explained
    boot: TrialBoot | None = None  # the latest
    going_back: bool = False  # the trials are over, and the machine is being put back
    trials_took_s: list[float] = field(default_factory=list)  # the latest few, as are the reboots
    reboots_took_s: list[float] = field(default_factory=list)
    reboot_guess_s: float = REBOOT_S
    reboots: int = 0  # so far
    caveats: list[str] = field(default_factory=list)  # why any of its runs is not representative

    @property
    def trials_made(self) -> int:
        return sum(len(block.trials) for block in self.blocks if block.complete)

    @property
    def seconds_left(self) -> float:
        return max(0.0, self.time_s - self.spent_s)

    @property
    def next_trial(self) -> TrialRun | None:
        if self.fault_isolation:
            return self.fault_isolation.trial
        trials = self.blocks[-1].trials if self.blocks else []
        return next((trial for trial in trials if trial.observation is None), None)

    @property
    def awaited_boot(self) -> TrialBoot | None:
        return self.boot if self.boot and self.boot.came_as is None else None

    def has_rebooted(self, boot_id: str | None) -> bool:
        """Into the boot that it asked for, or out of a trial's boot that has died."""
        return self.boot is not None and boot_id != (self.boot.came_as or self.boot.from_boot)


@dataclass
class Candidate:
    """A contested setting, fixed for good when the search starts."""

    name: str  # what --try matches
    title: str
    boot: bool
    cost: str = ""
    consent: list[str] = field(default_factory=list)
    group: str = ""
    # Profile settings, merged into those of the search's profile.
    on: dict[str, Any] = field(default_factory=dict)
    off: dict[str, Any] = field(default_factory=dict)
    kernel: str | None = None  # the release to boot instead of the starting one
    # The costs that the starting point needs whatever is kept. None: all that the profile allows.
    starting_consent: list[str] | None = None

    @property
    def factor(self) -> Factor:
        return Factor(self.name, self.boot, self.group)


@dataclass
class ProfileRecipient:
    uid: int
    gid: int
    replaces: list[int] | None  # the identity of the one file that may be replaced


@dataclass
class Search:
    candidates: list[Candidate]
    kernel: str  # the release that it started on
    not_tried: dict[str, str] = field(default_factory=dict)  # candidate, and why
    profile_path: str | None = None  # where the profile is to be written
    profile_written: str | None = None  # where it is
    profile_problem: str | None = None  # why that is not where it was asked for
    recipient: ProfileRecipient | None = None
    boots_to_start: bool = False  # the starting point has other boot settings than the machine


@dataclass
class Campaign:
    id: int
    started: str  # ISO 8601, UTC
    profile: str
    rt_cpus: str
    intent: dict[str, Any]  # the profile's settings, the cores and the site checks, fixed for good
    probe: ProbeChoice  # without the arguments of a command, which only root may read
    terms: CampaignTerms
    stages: list[CampaignStage]
    earlier_applies: list[int]  # in effect before it began, and never its to undo
    ended: Literal["finished", "aborted"] | None = None
    problem: str | None = None  # why it stopped
    experiment: Experiment | None = None
    search: Search | None = None  # a search has no stages

    @property
    def kind(self) -> str:
        return "search" if self.search else "campaign"

    @property
    def reboots_for_trials(self) -> bool:
        if not self.terms.reboot or self.experiment is None:
            return False
        if self.search:
            return self.search.boots_to_start or any(one.boot for one in self.search.candidates)
        tried = (stage for stage in self.stages if stage.name not in self.experiment.excluded)
        return any(stage.pending if stage.over else stage.plans_reboot for stage in tried)

    @property
    def current(self) -> CampaignStage | None:
        return next((stage for stage in self.stages if not stage.over), None)

    @property
    def applies(self) -> list[int]:
        return [stage.apply_id for stage in self.stages if stage.apply_id is not None]

    @property
    def reboots_left(self) -> int:
        """For an experiment, the most that its time allows."""
        return self._stage_reboots_left + self._trial_reboots_left

    @property
    def pace(self) -> Pace:
        experiment = self.experiment or Experiment(0)
        guess_s = _SWITCH_S + self.terms.settle_s + self._run_s
        return Pace(
            fmean(experiment.trials_took_s or [guess_s]),
            fmean(experiment.reboots_took_s or [experiment.reboot_guess_s]),
        )

    @property
    def seconds_left(self) -> float:
        """An estimate, without the time that it waits for the user."""
        runs = [self._runs_left(stage) for stage in self.stages]
        settling_s = self.terms.settle_s * sum(left == self.terms.repeat for left in runs)
        stages_s = sum(runs) * self._run_s + settling_s + self._stage_reboots_left * REBOOT_S
        return stages_s + self._trial_seconds_left

    def has_rebooted(self, boot_id: str | None) -> bool:
        in_hand = self.current or self.experiment
        return in_hand is not None and in_hand.has_rebooted(boot_id)

    @property
    def _run_s(self) -> float:
        return self.terms.duration_s + self.probe.start_up_s

    @property
    def _stage_reboots_left(self) -> int:
        return sum(self._reboots(stage) for stage in self.stages)

    @property
    def _trial_seconds_left(self) -> float:
        """At most: trials end early once all is decided."""
        if self.experiment is None:
            return 0
        if self.experiment.going_back:
            return self._trial_reboots_left * self.pace.reboot_s
        return self.experiment.seconds_left

    @property
    def _trial_reboots_left(self) -> int:
        experiment, pace = self.experiment, self.pace
        if experiment is None or not self.reboots_for_trials:
            return 0
        if experiment.going_back:
            return int(experiment.awaited_boot is not None)
        if self.search and not any(one.boot for one in self.search.candidates):
            # One into the starting point and one back.
            return 1 + (experiment.reboots == 0)
        return int(experiment.seconds_left // (pace.reboot_s + pace.trial_s))

    @staticmethod
    def _reboots(stage: CampaignStage) -> bool:
        undecided = stage.phase in ("ahead", "by hand", "applying")
        return stage.phase == "reboot" or (undecided and stage.plans_reboot)

    def _runs_left(self, stage: CampaignStage) -> int:
        expected = stage.always_measured or stage.planned or stage.by_hand or stage.phase != "ahead"
        return self.terms.repeat - len(stage.run_ids) if expected and not stage.over else 0


class CampaignStatus(NamedTuple):
    campaign: Campaign
    state: CampaignState

    @property
    def over(self) -> bool:
        return self.campaign.ended is not None
