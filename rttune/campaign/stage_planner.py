"""Pairs of trials that hold each stage of a campaign against the stages before it."""

from collections.abc import Sequence
from random import Random

from rttune.campaign.trials import Factor, Pace, TrialBlock, observations, pair_of
from rttune.latency.evidence import SequentialTest, difference


class StagePlanner:
    def __init__(self, stages: Sequence[Factor], budget_us: float) -> None:
        """``stages`` in their order: those that rttune can switch off and on again."""
        self._stages, self._budget_us = stages, budget_us
        self.evidence = {stage.name: SequentialTest(2 * len(stages)) for stage in stages}

    def exclude(self, name: str) -> None:
        """It is drawn no more, and keeps its share of the error."""
        self._stages = [stage for stage in self._stages if stage.name != name]

    def record(self, block: TrialBlock) -> None:
        if block.complete and block.about is not None:
            with_it = observations(trial for trial in block.trials if block.about in trial.on)
            without = observations(trial for trial in block.trials if block.about not in trial.on)
            self.evidence[block.about].add(difference(with_it, without, self._budget_us))

    def next_block(self, seconds_left: float, pace: Pace, coin: Random) -> TrialBlock | None:
        affordable = [
            stage
            for stage in self._stages
            if not self.evidence[stage.name].decided and pace.of_a_pair(stage.boot) <= seconds_left
        ]
        if not affordable:
            return None
        stage = min(affordable, key=lambda one: len(self.evidence[one.name].differences))
        before = [earlier.name for earlier in self._stages[: self._stages.index(stage)]]
        return pair_of(stage.name, [*before, stage.name], before, stage.boot, coin)
