"""An effect in words and in JSON, the same in every output."""

from typing import Annotated, Any, Literal

from rttune.host.records import Describes
from rttune.latency.evidence import Effect, Ratio
from rttune.text import plural

EffectDocument = Annotated[dict[str, Any], Describes(Effect)]


def describe_factor(factor: float) -> str:
    """0.52 is "-48%". Nothing but no change reads as "0%", and nothing as "-100%"."""
    percent = 100 * (factor - 1)
    if factor >= 10:
        return f"{factor:,.0f}x"
    if abs(percent) < 1e-6:
        return "0%"
    if abs(percent) < 1:
        return f"{'+' if percent > 0 else '-'}{max(abs(percent), 0.1):.1f}%"
    return f"{max(percent, -99.9):+.1f}%" if percent < -99 else f"{percent:+.0f}%"


def describe_interval(ratio: Ratio) -> str:
    if ratio.low is not None and ratio.high is not None:
        return f"{describe_factor(ratio.low)} to {describe_factor(ratio.high)}"
    if ratio.low is not None:
        return f"{describe_factor(ratio.low)} at best"
    if ratio.high is not None:
        return f"{describe_factor(ratio.high)} at worst"
    return "no interval yet"


def describe_ratio(ratio: Ratio) -> str:
    """Such as "-48% (-62% to -30%)"."""
    return f"{describe_factor(ratio.estimate)} ({describe_interval(ratio)})"


def named_ratios(effect: Effect) -> list[tuple[str, Ratio]]:
    """Both measures, as far as there are figures for them. Empty without a pair."""
    measures = (("late bursts", effect.late), ("worst case", effect.worst))
    return [(name, ratio) for name, ratio in measures if ratio]


def describe_ratios(effect: Effect) -> str:
    return ", ".join(f"{name} {describe_ratio(ratio)}" for name, ratio in named_ratios(effect))


def paired_unit(by_boot: bool) -> Literal["runs", "boots"]:
    return "boots" if by_boot else "runs"


def describe_pairs(pairs: int, by_boot: bool) -> str:
    return f"{plural(pairs, 'pair')} of {paired_unit(by_boot)}" if pairs else "no pairs"


def describe_more_pairs(effect: Effect, by_boot: bool) -> str:
    """Such as "9 more pairs of boots would decide". Empty once it is decided."""
    if effect.direction != "no clear change":
        return ""
    unit = paired_unit(by_boot)
    if effect.more_pairs is None:
        return f"more pairs of {unit} like these would not decide"
    pairs = f"{'pair' if effect.more_pairs == 1 else 'pairs'} of {unit}"
    if not effect.pairs:
        return f"it takes at least {effect.more_pairs} {pairs} to decide"
    return f"{effect.more_pairs} more {pairs} would decide"
