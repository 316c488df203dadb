"""A campaign in words, the same in every output."""

from collections.abc import Iterator
from math import ceil

from rttune.campaign.model import Campaign, CampaignStatus
from rttune.campaign.stage_table import Shift, Spread, StageRow, StageTable, share_between
from rttune.campaign.views.forest import ForestEntry, with_pairs
from rttune.latency.evidence import ERROR_RATE, Direction
from rttune.latency.published import STUDIES, Study
from rttune.latency.scoring import judge
from rttune.latency.views.effect_wording import describe_factor, describe_more_pairs, describe_pairs
from rttune.latency.views.run_terminal import describe_budget
from rttune.latency.wording import describe_seconds, figure, sentence
from rttune.text import plural
from rttune.units import format_duration

RESUME = "sudo rttune campaign resume"
# The pairs that would decide are a forecast, and trials end as soon as all is decided.
SPARE_TIME = 2
NOT_REPRESENTATIVE = "Neither these figures nor the advice say anything about real hardware."


def describe_profile(campaign: Campaign) -> str:
    return f"{campaign.profile}, real-time CPUs {campaign.rt_cpus}"


def _describe_probe(campaign: Campaign) -> str:
    terms = campaign.terms
    period = f"period {format_duration(terms.period_us)}, " if terms.period_us else ""
    return (
        f"with {campaign.probe.describe()}, {period}"
        f"{'load ' + '+'.join(terms.load) if terms.load else 'no load'}"
    )


def describe_runs(campaign: Campaign) -> str:
    runs, length = plural(campaign.terms.repeat, "run"), describe_seconds(campaign.terms.duration_s)
    each = f"{length} each" if campaign.search else f"{runs} of {length} a stage"
    return f"{each} {_describe_probe(campaign)}"


def who_reboots(campaign: Campaign) -> str:
    return "by rttune, without asking again" if campaign.terms.reboot else "by you"


def labelled(outcome: str, representative: bool | None) -> str:
    return f"NOT REPRESENTATIVE. {outcome}" if representative is False else outcome


def resume_command(seconds: float) -> str:
    minutes = ceil(seconds / 60)
    return f"{RESUME} --time {f'{ceil(minutes / 60)}h' if minutes >= 60 else f'{minutes}m'}"


def next_step(status: CampaignStatus) -> tuple[str, list[str]] | None:
    """What the user has to do for the campaign to go on, and the commands for it."""
    match status.state:
        case "waiting for a reboot" if status.campaign.terms.reboot:
            said = "The campaign resumes by itself after the reboot. If none comes:"
            return said, [RESUME]
        case "waiting for a reboot":
            said = "The machine has not been rebooted yet. Do that, then resume:"
            return said, ["sudo reboot", RESUME]
        case "waiting for you":
            said = "Do the above, reboot if it takes that, and resume. Or go on without it:"
            return said, [RESUME, f"{RESUME} --skip-manual"]
        case "paused" | "stopped":
            return "Go on, or undo all of it:", [RESUME, "sudo rttune campaign abort"]
        case "aborting":
            return "The abort is not complete. Finish it:", ["sudo rttune campaign abort"]
    return None


def describe_spread(spread: Spread) -> str:
    return f"{figure(spread.low_us)}-{figure(spread.high_us)}"


def describe_share(change: Shift) -> str:
    return "-" if change.share is None else describe_factor(change.share + 1)


def describe_direction(direction: Direction) -> str:
    """Beside a large fall, "no clear change" would read as no gain."""
    return "undecided" if direction == "no clear change" else direction


def describe_outcome(table: StageTable) -> str | None:
    figures = [row.figures for row in table.measured if row.figures]
    if table.status.state != "finished" or not figures:
        return None
    first, last, run = figures[0], figures[-1], table.runs[-1]
    verdict = "keeps" if last.verdict == "pass" else "misses"
    outcome = f"The last stage measured {verdict} the budget of {describe_budget(run)}."
    if len(figures) == 1:
        return outcome
    what = judge(run).worst_name + (" of the median run" if last.spread else "")
    share = share_between(first, last)
    by = "" if share is None else f" ({describe_factor(share + 1)})"
    went = f"from {figure(first.median_worst_us)} us to {figure(last.median_worst_us)} us{by}"
    return f"The {what} went {went}. {outcome}"


def method_notes(table: StageTable) -> Iterator[str]:
    """How to read the table."""
    campaign, what = table.status.campaign, judge(table.runs[0]).worst_name
    spread = f"The spread is the lowest and highest {what} of a stage's runs. "
    yield (
        f"{spread if campaign.terms.repeat > 1 else ''}The change compares the median {what} with "
        "that of the stage before, and includes what the boot and the hour did. Only paired "
        "trials give a verdict; 'undecided' is not 'no effect'. The chance that any stage "
        f"without an effect is called better or worse is at most {ERROR_RATE:.0%}."
    )
    if campaign.probe.target == "guest":
        yield "The guest is untuned until 'QEMU and KVM': not pinned, no FIFO, ordinary memory."
    if campaign.earlier_applies:
        yield "The baseline is not stock: tuning was applied before the campaign."
    if table.lost_runs:
        yield f"There is no advice, since {plural(table.lost_runs, 'run')} can no longer be read."


def stage_notes(table: StageTable, row: StageRow) -> Iterator[str]:
    stages = table.status.campaign.stages
    earlier = [stage.kernel for stage in stages[: stages.index(row.stage)] if stage.kernel]
    if earlier and row.stage.kernel and row.stage.kernel != earlier[-1]:
        yield f"The host's kernel changed from {earlier[-1]} to {row.stage.kernel}."
    if row.stage.changed_by_hand:
        yield "What was changed by hand can only be undone by hand."
    if row.stage.left:
        yield f"Still open: {', '.join(row.stage.left)}."


def describe_evidence(table: StageTable, row: StageRow) -> str | None:
    """What its verdict rests on, or what it would take. None before the stages are over."""
    if row.change is None or table.status.campaign.current:
        return None
    if row.evidence is None:
        return "rttune cannot switch it off and on again, so it cannot be decided."
    effect, boot, given_up = row.evidence
    parts = [f"Compared in {describe_pairs(effect.pairs, boot)}."] if effect.pairs else []
    if more := describe_more_pairs(effect, boot):
        parts.append(sentence(more))
    if more and given_up:
        parts.append(f"Left out of the trials: {given_up}")
    if row.stage.changed_by_hand:
        parts.append("Pairs tell nothing of what was changed by hand.")
    return " ".join(parts)


def forest_entries(table: StageTable) -> list[ForestEntry]:
    return with_pairs(
        ForestEntry(row.stage.title, describe_direction(row.direction), row.evidence.effect)
        for row in table.rows
        if row.evidence
    )


def describe_trials_to_make(table: StageTable) -> tuple[str, str] | None:
    """What would decide the stages that are open, and the command for it."""
    campaign = table.status.campaign
    open_ones = [(one.effect.more_pairs, one.boot) for one in table.undecided]
    wanted = [(pairs, boot) for pairs, boot in open_ones if pairs]
    if not wanted:
        return None
    # The open stages take turns, so each gets as many pairs as the one that needs most.
    rounds = max(pairs for pairs, _ in wanted)
    seconds = SPARE_TIME * rounds * sum(campaign.pace.of_a_pair(boot) for _, boot in open_ones)
    reboots = " --reboot" if any(boot for _, boot in open_ones) else ""
    said = "Paired trials switch each stage off and on. If the effects are plain, this decides:"
    return said, resume_command(seconds) + reboots


def rollback_command(row: StageRow) -> str | None:
    """It undoes the stage together with all later ones."""
    return None if row.rollback_id is None else f"sudo rttune rollback {row.rollback_id}"


def describe_advice(table: StageTable) -> tuple[str, str | None] | None:
    """All the advice in one sentence, and the command that follows it."""
    advised = [row for row in table.rows if row.advice and row.advice.action != "rolled back"]
    unwanted = [row for row in advised if row.advice and row.advice.action == "roll back"]
    if not unwanted:
        return ("Keep every stage that is applied.", None) if advised else None
    first, command = unwanted[0].stage.title, rollback_command(unwanted[0])
    if command is None:
        return f"Do without '{first}' and all after it. rttune applied nothing for that.", None
    return f"Roll back '{first}' and all after it, and reboot if it says so:", command


def reference_studies(campaign: Campaign) -> tuple[Study, ...]:
    """The published figures that were measured most like this campaign's."""
    return STUDIES[:1] if campaign.probe.target == "guest" else STUDIES[-1:]
