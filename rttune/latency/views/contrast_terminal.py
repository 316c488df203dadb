"""What the repeats of two configurations show, and what it would take to show more."""

from collections.abc import Sequence

from rttune.latency.repeats import Contrast
from rttune.latency.views.effect_wording import describe_more_pairs, describe_pairs, describe_ratios
from rttune.latency.wording import sentence
from rttune.render.page import Page
from rttune.text import plural

_STYLES = {"better": "bold green", "worse": "bold red"}


def contrast_notes(contrast: Contrast) -> list[str]:
    effect, pairing = contrast.effect, contrast.pairing
    names = contrast.baseline.name, contrast.other.name
    counts = len(contrast.baseline.runs), len(contrast.other.runs)
    basis = f"{plural(counts[0], 'run')} of {names[0]} and {counts[1]} of {names[1]} give "
    basis += (
        describe_pairs(len(pairing.pairs), pairing.by_boot) if pairing.pairs else "no pairs yet"
    )
    if effect.pairs < len(pairing.pairs) and not contrast.drifted:
        basis += f", of which {effect.pairs} decided"
    notes = [f"{basis}."]
    if pairing.untimed:
        notes.append(f"Runs left out, as logs are, for an unknown boot: {pairing.untimed}.")
    if pairing.unlike:
        notes.append(
            f"Runs left out for another duration, period, load or probe: {pairing.unlike}."
        )
    if not contrast.representative:
        notes.append("This rests on runs that are not representative.")
    if contrast.drifted:
        notes.append(
            "Which looks better depends on which ran first, so the machine drifts. "
            "Repeat them at even intervals, under new labels."
        )
    elif more := describe_more_pairs(effect, pairing.by_boot):
        notes.append(sentence(more) + _advice(contrast))
    return notes


def _advice(contrast: Contrast) -> str:
    if contrast.effect.more_pairs is None:
        return " Longer runs may."
    sides = (contrast.baseline, contrast.other)
    labelled = all(side.runs[0].label == side.name and side.runs[0].setup for side in sides)
    first, second = (side.name for side in sides) if labelled else ("old", "new")
    boots = ", each in a boot of its own" if contrast.pairing.by_boot else ""
    return (
        f" Repeat 'rttune measure --label NAME' on the same terms in the order {first}, {second}, "
        f"{second}, {first}{boots}, and compare the two labels."
    )


def add_contrasts(page: Page, contrasts: Sequence[Contrast]) -> None:
    for contrast in contrasts:
        effect = contrast.effect
        page.blank()
        page.paragraph(
            f"{contrast.other.name} against {contrast.baseline.name}: {effect.direction}",
            _STYLES.get(effect.direction, "bold"),
        )
        if ratios := describe_ratios(effect):
            page.paragraph(ratios, indent=3)
        for note in contrast_notes(contrast):
            page.paragraph(note, "dim", indent=3)
