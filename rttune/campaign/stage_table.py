"""A campaign's result: what each stage did to the latency, and whether to keep it."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from statistics import median
from typing import Literal, NamedTuple

from rttune.audit.results import EXIT_FINDINGS, EXIT_INCOMPLETE, EXIT_OK
from rttune.campaign import replay
from rttune.campaign.model import Campaign, CampaignStage, CampaignStatus
from rttune.errors import RttuneError
from rttune.host.base import Host
from rttune.host.records import json_object
from rttune.latency.comparison import Comparison, compare_runs
from rttune.latency.evidence import Direction, Effect
from rttune.latency.run import Run
from rttune.latency.scoring import Verdict, judge
from rttune.latency.store import open_run
from rttune.tuning.rollback import in_effect

_UNTUNED_GUEST = "The guest ran untuned"


@json_object()
class Spread(NamedTuple):
    low_us: float
    high_us: float


@json_object()
class StageFigures(NamedTuple):
    """Of all the runs of a stage together."""

    min_us: float | None
    avg_us: float | None
    max_us: float
    overruns: int | None
    verdict: Verdict  # pass only if every run passes
    # Both are of each run's judged latency: its maximum, or the profile's percentile.
    median_worst_us: float
    spread: Spread | None  # None with a single run


@json_object()
class Shift(NamedTuple):
    direction: Direction  # as its paired trials show it, whatever the share
    share: float | None  # of the earlier stage's median: -0.5 is half the latency. None from zero.


class StageEvidence(NamedTuple):
    effect: Effect
    boot: bool  # its pairs are pairs of boots
    given_up: str | None = None  # why it gets no more of them


@json_object()
class Advice(NamedTuple):
    action: Literal["keep", "roll back", "rolled back"]
    reason: str


class StageRow(NamedTuple):
    stage: CampaignStage
    runs: Sequence[Run]
    figures: StageFigures | None
    change: Shift | None = None  # from the measured stage before it
    advice: Advice | None = None
    rollback_id: int | None = None  # the apply that undoes it together with the later stages
    evidence: StageEvidence | None = None  # None if rttune cannot switch it off and on

    @property
    def direction(self) -> Direction:
        return self.evidence.effect.direction if self.evidence else "no clear change"

    @property
    def worst_run(self) -> Run:
        return max(self.runs, key=lambda run: judge(run).worst_us)


class StageTable(NamedTuple):
    status: CampaignStatus
    rows: Sequence[StageRow]

    @property
    def measured(self) -> list[StageRow]:
        return [row for row in self.rows if row.figures]

    @property
    def runs(self) -> list[Run]:
        return [run for row in self.rows for run in row.runs]

    @property
    def representative(self) -> bool | None:
        if not self.runs:
            return None
        return all(run.representative for run in self.runs) and not self._trial_caveats

    @property
    def caveats(self) -> list[str]:
        of_stages = [caveat for run in self.runs for caveat in run.caveats]
        return list(dict.fromkeys([*of_stages, *self._trial_caveats]))

    @property
    def _trial_caveats(self) -> list[str]:
        experiment = self.status.campaign.experiment
        caveats = experiment.caveats if experiment else ()
        return [text for text in caveats if not text.startswith(_UNTUNED_GUEST)]

    @property
    def undecided(self) -> list[StageEvidence]:
        """Of the stages that more trials could decide. They take every stage to be applied."""
        advice = [row.advice.action for row in self.rows if row.advice]
        if not advice or "rolled back" in advice:
            return []
        open_rows = (row for row in self.rows if row.direction == "no clear change")
        # One that was left out for want of --reboot is taken up again with it.
        no_reboots = not self.status.campaign.terms.reboot
        open_ones = (row.evidence for row in open_rows if row.evidence)
        return [one for one in open_ones if one.given_up is None or (one.boot and no_reboots)]

    @property
    def lost_runs(self) -> int:
        return sum(len(row.stage.run_ids) - len(row.runs) for row in self.rows)

    @property
    def comparison(self) -> Comparison:
        """The worst run of each measured stage, under the stage's name."""
        return compare_runs([r.worst_run._replace(label=r.stage.title) for r in self.measured])

    @property
    def exit_code(self) -> int:
        if self.status.state == "aborted":
            return EXIT_OK
        if self.status.state == "stopped":
            return EXIT_FINDINGS
        if self.status.state != "finished" or not self.representative or self.lost_runs:
            return EXIT_INCOMPLETE
        last = self.measured[-1].figures
        kept = last and last.verdict == "pass" and not any(r.stage.problems for r in self.rows)
        return EXIT_OK if kept else EXIT_FINDINGS


def figures_of(runs: Sequence[Run]) -> StageFigures:
    measured, judged = [run.measurement for run in runs], [judge(run) for run in runs]
    minima = [one.min_us for one in measured if one.min_us is not None]
    weighted = [(m.avg_us, m.samples) for m in measured if m.avg_us is not None and m.samples]
    samples = sum(count for _, count in weighted)
    overruns = [one.overruns for one in judged if one.overruns is not None]
    worst_us = [one.worst_us for one in judged]
    return StageFigures(
        min(minima, default=None),
        round(sum(avg * count for avg, count in weighted) / samples, 3) if samples else None,
        max(one.max_us for one in measured),
        sum(overruns) if len(overruns) == len(runs) else None,
        "pass" if all(one.verdict == "pass" for one in judged) else "fail",
        median(worst_us),
        Spread(min(worst_us), max(worst_us)) if len(runs) > 1 else None,
    )


def share_between(before: StageFigures, after: StageFigures) -> float | None:
    """Of the earlier median: -0.5 is half the latency. None from zero."""
    before_us, after_us = before.median_worst_us, after.median_worst_us
    return after_us / before_us - 1 if before_us > 0 else None


def stage_table(
    status: CampaignStatus,
    runs: Mapping[str, Run],
    applied: Collection[int],
    evidence: Mapping[str, StageEvidence],
) -> StageTable:
    """``runs`` by their ids, and the ids of the applies that have not been rolled back."""
    rows: list[StageRow] = []
    earlier: StageFigures | None = None
    stages = status.campaign.stages
    for at, stage in enumerate(stages):
        own = [_as_a_stage(runs[run_id]) for run_id in stage.run_ids if run_id in runs]
        figures = figures_of(own) if own else None
        undo = (later.apply_id for later in stages[at:] if later.apply_id in applied)
        rollback_id = next(undo, None) if at else None
        row = StageRow(stage, own, figures, None, None, rollback_id, evidence.get(stage.name))
        if earlier and figures and stage.over:
            share = share_between(earlier, figures)
            row = row._replace(change=Shift(row.direction, share))
        rows.append(row)
        earlier = figures or earlier
    table = StageTable(status, rows)
    if status.state != "finished" or table.lost_runs:
        return table
    return table._replace(rows=[r._replace(advice=_advice(table, r, applied)) for r in rows])


def _as_a_stage(run: Run) -> Run:
    """An untuned guest cannot sign a machine off, but it is just what the early stages measure."""
    caveats = tuple(text for text in run.caveats if not text.startswith(_UNTUNED_GUEST))
    if caveats == run.caveats:
        return run
    return run._replace(caveats=caveats, representative=not caveats)


def _first_to_undo(measured: Sequence[StageRow]) -> int:
    """Rollback goes newest first, so a stage that is shown to be worse takes all later ones along.

    It stays if one of them is shown to be better. It stays too if one is undecided and the figures
    ended lower than they were before it: that may be a gain, and a rollback would lose it.
    """
    medians_us = [row.figures.median_worst_us for row in measured if row.figures]
    for at, row in enumerate(measured):
        later = {one.direction for one in measured[at + 1 :]}
        may_gain = "no clear change" in later and medians_us[-1] < medians_us[at - 1]
        if row.direction == "worse" and "better" not in later and not may_gain:
            return at
    return len(measured)


def _advice(table: StageTable, row: StageRow, applied: Collection[int]) -> Advice | None:
    if row.change is None:
        return None
    so_far = [earlier.stage.apply_id for earlier in table.rows[: table.rows.index(row) + 1]]
    if any(apply_id is not None and apply_id not in applied for apply_id in so_far):
        return Advice("rolled back", "It has been undone since.")
    measured = table.measured
    at, first = measured.index(row), _first_to_undo(measured)
    built_on = any(later.direction == "better" for later in measured[at + 1 :])
    if row.direction == "worse" and at >= first:
        return Advice("roll back", "It is shown to raise the latency.")
    if at > first:
        harmful = measured[first].stage.title
        return Advice("roll back", f"It is not shown to help, and '{harmful}' goes only with it.")
    if row.direction == "better":
        return Advice("keep", "It is shown to lower the latency.")
    if row.direction == "worse":
        later = "is shown to help" if built_on else "may help, and is not decided yet"
        return Advice("keep", f"It is worse by itself, but a stage that is built on it {later}.")
    if built_on:
        return Advice("keep", "A later stage that is shown to help is built on it.")
    if row.change.share is not None and row.change.share < 0:
        return Advice("keep", "The figures fell. That the stage did it is not yet shown.")
    return Advice("keep", "It is not shown to do harm.")


def runs_of(host: Host, campaign: Campaign) -> dict[str, Run]:
    """A run that was deleted or damaged is left out, and the table says so."""
    runs = {}
    for run_id in (run_id for stage in campaign.stages for run_id in stage.run_ids):
        with suppress(RttuneError):
            runs[run_id] = open_run(run_id, host=host)
    return runs


def evidence_of(campaign: Campaign) -> dict[str, StageEvidence]:
    tests = replay.stage_planner(campaign).evidence
    given_up = campaign.experiment.excluded if campaign.experiment else {}
    return {
        stage.name: StageEvidence(tests[stage.name].effect(), stage.boot, given_up.get(stage.name))
        for stage in replay.switchable_stages(campaign)
    }


def table_of(host: Host, status: CampaignStatus) -> StageTable:
    applied = [entry.id for entry in in_effect(host)]
    return stage_table(
        status, runs_of(host, status.campaign), applied, evidence_of(status.campaign)
    )
