"""A search in words, the same in every output."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from rttune.campaign.model import Candidate
from rttune.campaign.search_result import Kernel, SearchResult, SettingRow
from rttune.campaign.views import wording
from rttune.campaign.views.forest import ForestEntry, with_pairs
from rttune.latency.evidence import ERROR_RATE
from rttune.latency.views.effect_wording import describe_more_pairs, describe_pairs, describe_ratios
from rttune.latency.wording import figure, sentence
from rttune.text import plural

NOT_REPRESENTATIVE = "Neither these effects nor what is kept say anything about real hardware."
KERNEL_NOTE = (
    "Of the screening's runs, in which the other settings varied too. A kernel with more runs has "
    "had more chances of a high maximum, so only the verdict compares them."
)
_CONFIRMATION = {"better": "confirmed", "worse": "refuted", "no clear change": "not confirmed"}


class Conclusion(NamedTuple):
    label: str
    text: str
    command: str | None = None


def describe_cost(candidate: Candidate) -> str:
    consent = f"needs consent to {', '.join(candidate.consent)}" if candidate.consent else ""
    if candidate.cost and consent:
        return f"{candidate.cost.removesuffix('.')} ({consent})"
    return candidate.cost.removesuffix(".") or consent or "none known"


def describe_evidence(row: SettingRow) -> str:
    return describe_pairs(row.effect.pairs, row.candidate.boot)


def describe_verdict(row: SettingRow) -> str:
    return f"{row.verdict}, kept" if row.kept else row.verdict


def setting_note(result: SearchResult, row: SettingRow) -> str:
    """Why it was given up, passed over, or what would decide it. It may be empty."""
    if row.given_up is not None:
        return row.given_up
    if row.candidate.name in result.found_late:
        return "It was found after the winner, and is not confirmed together with it."
    if row.verdict == "helps" and row.candidate.name not in result.winner:
        return "Another of its kind did better."
    return sentence(describe_more_pairs(row.effect, row.candidate.boot))


def forest_entries(result: SearchResult) -> list[ForestEntry]:
    entries = [ForestEntry(row.candidate.name, row.verdict, row.effect) for row in result.rows]
    if effect := result.confirmation:
        entries.append(ForestEntry("The winner afresh", _CONFIRMATION[effect.direction], effect))
    return with_pairs(entries)


def kernel_cells(result: SearchResult, kernel: Kernel) -> list[str]:
    """Runs, average, maximum and verdict."""
    verdicts = {row.candidate.name: describe_verdict(row) for row in result.rows}
    verdict = verdicts[kernel.setting] if kernel.setting else "at the start"
    if (figures := kernel.figures) is None:
        return ["0", "-", "-", verdict]
    average = "-" if figures.avg_us is None else figure(round(figures.avg_us, 1))
    return [f"{figures.runs:,}", average, figure(round(figures.max_us, 1)), verdict]


def method_notes(result: SearchResult) -> Iterator[str]:
    if any(row.verdict == "not shown" for row in result.rows):
        yield "'Not shown' does not mean no effect: it may be anything within its interval."
    yield (
        "An effect is with the setting against without it. The chance that any setting without "
        f"an effect is said to help or harm is at most {ERROR_RATE:.0%}."
    )


def apply_command(result: SearchResult) -> str | None:
    path = result.search.profile_written
    return path and f"sudo rttune apply --profile {shlex.quote(path)}"


def _winner_needs_a_boot(result: SearchResult) -> bool:
    return any(row.candidate.boot for row in result.rows if row.candidate.name in result.winner)


def _describe_confirmation(result: SearchResult) -> str | None:
    if (effect := result.confirmation) is None:
        return None
    boot, names = _winner_needs_a_boot(result), ", ".join(result.winner)
    more = describe_more_pairs(effect, boot)
    if not effect.pairs:
        so_far = "" if result.status.over else "So far "
        return f"{so_far}{names}: not yet held against the starting point; {more}."
    return (
        f"{names}: {_CONFIRMATION[effect.direction]} against the starting point in "
        f"{describe_pairs(effect.pairs, boot)}, with {describe_ratios(effect)}. "
        f"{sentence(more)}"
    ).strip()


def _describe_outcome(result: SearchResult) -> str:
    if result.unconfirmed:
        return "The winner is not confirmed, so nothing is kept and no profile was written."
    kept = ", ".join(candidate.name for candidate in result.kept)
    outcome = f"Keep {kept}." if kept else "No setting was shown to help, so none is kept."
    if (runs := result.as_kept) is None:
        return f"{outcome} No run had all of them off, so the budget is not judged."
    these = f"{plural(runs.runs, 'run')} {'with just that' if kept else 'with all of them off'}"
    budget = f"the budget of {figure(result.budget_us)} us"
    if result.miss:
        return f"{outcome} Of {these}, at least one misses {budget}: {result.miss}."
    return (
        f"{outcome} The worst latency in {these} was {figure(round(runs.max_us, 1))} us, "
        f"which {'keeps' if result.keeps_budget else 'misses'} {budget}."
    )


def _describe_switched_off(result: SearchResult) -> str:
    def names(harmful: bool) -> str:
        rows = (row for row in result.switched_off if (row.verdict == "harms") == harmful)
        return ", ".join(row.candidate.name for row in rows)

    said = "The new profile switches off what yours has on."
    if harmful := names(True):
        said += f" Shown to harm: {harmful}."
    if others := names(False):
        said += f" Not kept, though not shown to harm: {others}."
    return said


def _more_time(result: SearchResult) -> Conclusion | None:
    pace, effect = result.status.campaign.pace, result.confirmation
    if effect and result.unconfirmed and effect.more_pairs:
        if any(
            row.given_up is not None for row in result.rows if row.candidate.name in result.winner
        ):
            return None
        seconds = effect.more_pairs * pace.of_a_pair(_winner_needs_a_boot(result))
        said = "To go on with the confirmation:"
        return Conclusion("More time", said, wording.resume_command(wording.SPARE_TIME * seconds))
    if result.found_late or any(row.verdict == "not shown" for row in result.rows):
        said = "As much time again narrows the intervals, and may show a smaller effect:"
        return Conclusion("More time", said, wording.resume_command(result.experiment.time_s))
    return None


def conclusions(result: SearchResult) -> Iterator[Conclusion]:
    if confirmation := _describe_confirmation(result):
        yield Conclusion("Winner", confirmation)
    if result.status.state != "finished":
        return
    yield Conclusion("Result", wording.labelled(_describe_outcome(result), result.representative))
    if result.switched_off:
        yield Conclusion("Now off", _describe_switched_off(result))
    for release in (candidate.kernel for candidate in result.kept if candidate.kernel):
        yield Conclusion(
            "Kernel",
            f"A profile does not choose the kernel. Make {release} the default and boot it before "
            "you apply: with GRUB_DEFAULT in /etc/default/grub and update-grub, 'grubby "
            "--set-default', 'bootctl set-default', or 'default' in extlinux.conf.",
        )
    if problem := result.search.profile_problem:
        yield Conclusion("Problem", problem)
    if command := apply_command(result):
        said = f"The machine is as it was. To apply {result.search.profile_written}:"
        yield Conclusion("Profile", said, command)
    if more := _more_time(result):
        yield more
