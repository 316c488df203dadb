"""The forest plot as SVG. It takes the colours of the page around it, light or dark."""

from collections.abc import Iterator, Sequence

from markupsafe import Markup

from rttune.campaign.views.forest import ForestEntry, Whisker, axis_for
from rttune.latency.views.effect_wording import describe_ratio
from rttune.latency.views.svg import END, MIDDLE, WIDTH, element, path, text

_LEFT, _RIGHT, _TOP = 330, 860, 34
_MARGIN, _LINE, _GAP = 14, 19, 10
_INK, _MUTED, _GRID = "var(--text)", "var(--muted)", "var(--line)"
_TONES = {"better": "var(--good)", "worse": "var(--bad)", "no clear change": _MUTED}


def _x(place: float) -> float:
    return round(_LEFT + place * (_RIGHT - _LEFT), 1)


def _whisker(whisker: Whisker, y: int, tone: str) -> Iterator[str]:
    low, high = _x(whisker.low), _x(whisker.high)
    left = f"M{low + 7:.1f} {y - 5}l-7 5l7 5" if whisker.runs_off_left else f"M{low} {y - 4}v8"
    right = f"M{high - 7:.1f} {y - 5}l7 5l-7 5" if whisker.runs_off_right else f"M{high} {y - 4}v8"
    # An interval that lies wholly beyond the axis is an arrow alone.
    if whisker.high == 0:
        right = ""
    if whisker.low == 1:
        left = ""
    yield path(f"M{low} {y}H{high}{left}{right}", f'stroke="{tone}" stroke-width="1.8"')
    if whisker.estimate is not None:
        yield f'<circle cx="{_x(whisker.estimate)}" cy="{y}" r="4.5" fill="{tone}"/>'


def forest_svg(title: str, entries: Sequence[ForestEntry]) -> Markup:
    axis, y = axis_for(entries), _TOP
    rows = []
    for entry in entries:
        tone = _TONES[entry.effect.direction]
        y += _LINE
        rows.append(text(_MARGIN, y, f"{entry.name}: {entry.verdict}", _INK, 'font-weight="bold"'))
        for measure, ratio in entry.ratios:
            y += _LINE
            rows.append(text(2 * _MARGIN, y, measure, _MUTED))
            rows.append(text(_MARGIN + 110, y, describe_ratio(ratio), _INK))
            rows.extend(_whisker(axis.whisker(ratio), y - 4, tone))
        y += _GAP
    frame = [
        text(_LEFT, y + 38, "lower latency", _MUTED),
        text(_x(0.5), y + 38, "no change", _MUTED, MIDDLE),
        text(_RIGHT, y + 38, "higher latency", _MUTED, END),
    ]
    for place, label in axis.ticks():
        stroke = f'stroke="{_INK if place == 0.5 else _GRID}"'
        frame.append(path(f"M{_x(place)} {_TOP}V{y}", stroke))
        frame += [text(_x(place), at, label, _MUTED, MIDDLE) for at in (_TOP - 8, y + 18)]
    # Every text in it is escaped.
    return Markup(element(title, WIDTH, y + 50, [*frame, *rows]))
