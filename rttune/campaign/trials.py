"""What a planner asks the engine to measure. A block is drawn and stored before it begins."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from rttune.latency.evidence import Observation


class Factor(NamedTuple):
    """What a trial has on or off: a candidate of a search, or a stage of a campaign."""

    name: str
    boot: bool = False  # it takes a reboot, so the boot is its unit
    group: str = ""  # of which at most one is on, such as the kernels


@dataclass
class TrialRun:
    on: list[str]
    # It needs a boot of its own, even if the running one has the right settings.
    fresh_boot: bool
    observation: Observation | None = None
    run_id: str | None = None  # never set, but stored states have the key
    boot_id: str | None = None


@dataclass
class TrialBlock:
    """Trials that count only together."""

    trials: list[TrialRun]
    # What its one pair compares. None for a block of the screening, which is about many factors.
    about: str | None = None

    @property
    def complete(self) -> bool:
        return all(trial.observation is not None for trial in self.trials)


class Pace(NamedTuple):
    trial_s: float  # to apply, settle and run
    reboot_s: float

    def of_a_pair(self, boot: bool) -> float:
        return 2 * (self.trial_s + self.reboot_s * boot)

    def of_a_block(self, block: TrialBlock) -> float:
        return sum(self.trial_s + self.reboot_s * trial.fresh_boot for trial in block.trials)


def pair_of(
    about: str, with_it: Collection[str], without: Collection[str], boot: bool, coin: Random
) -> TrialBlock:
    trials = [TrialRun(sorted(with_it), boot), TrialRun(sorted(without), boot)]
    coin.shuffle(trials)
    return TrialBlock(trials, about)


def observations(trials: Iterable[TrialRun]) -> list[Observation]:
    return [trial.observation for trial in trials if trial.observation is not None]
