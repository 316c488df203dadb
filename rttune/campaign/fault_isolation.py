"""Finding the factor that makes trials fail. Each has a trial alone, then the starting point.

Only one that fails alone while the starting point passes is given up, so that a probe which has
broken down costs no setting. These trials count for nothing.
"""

from collections.abc import Sequence

from rttune.campaign.model import Experiment, FaultIsolation
from rttune.campaign.trials import Factor, TrialRun

# Failures that no factor causes alone. One may be chance.
_MOST_STRIKES = 3


def begin(experiment: Experiment, suspects: Sequence[str], reason: str) -> None:
    experiment.fault_isolation = FaultIsolation(list(suspects), reason)
    _draw(experiment.fault_isolation)


def note_failure(isolation: FaultIsolation, reason: str) -> bool:
    """False if it was the starting point that failed, which no factor explains."""
    on = isolation.trial.on
    if on:
        isolation.failed_alone, isolation.reason = on[0], reason
    isolation.trial = TrialRun([], fresh_boot=False)
    return bool(on)


def note_success(experiment: Experiment, factors: Sequence[Factor]) -> None:
    isolation = experiment.fault_isolation
    assert isolation
    if isolation.failed_alone:
        experiment.excluded[isolation.failed_alone] = isolation.reason
        experiment.fault_isolation = None
        return
    isolation.cleared += isolation.trial.on
    if len(isolation.cleared) < len(isolation.suspects):
        _draw(isolation)
        return
    experiment.fault_isolation = None
    _strike(
        experiment, [one for one in factors if one.name in isolation.suspects], isolation.reason
    )


def _draw(isolation: FaultIsolation) -> None:
    untried = [name for name in isolation.suspects if name not in isolation.cleared]
    isolation.trial = TrialRun(untried[:1], fresh_boot=False)


def _strike(experiment: Experiment, suspects: Sequence[Factor], reason: str) -> None:
    strikes = experiment.strikes
    for one in suspects:
        strikes[one.name] = strikes.get(one.name, 0) + 1
    worst = max(suspects, key=lambda one: (strikes[one.name], one.boot), default=None)
    if worst and strikes[worst.name] >= _MOST_STRIKES:
        said = f"{_MOST_STRIKES} trials with it failed, though it passed alone. {reason}"
        experiment.excluded[worst.name] = said
        strikes.clear()
