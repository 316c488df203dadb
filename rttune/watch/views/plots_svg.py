"""A watch's timeline and its threads' distributions as SVGs."""

import math

from rttune.latency.views import svg
from rttune.latency.views.log_axes import LogAxis, axis_around, latency_label
from rttune.latency.views.svg import ALERT, FAINT, LEFT, MIDDLE, PLOT_WIDTH, TextColumn
from rttune.latency.wording import describe_seconds
from rttune.watch.record import Delays, WatchRecord
from rttune.watch.views import wording
from rttune.watch.views.timeline import worst_by_column

_PLOT_HEIGHT = 200
_MOST_BARS, _MOST_CURVES, _MOST_TICKS = 260, 7, 10
_THRESHOLD = f'stroke="{ALERT}" stroke-width="1.5" stroke-dasharray="6 3"'


def _axes(top: int) -> str:
    return svg.path(f"M{LEFT} {top}v{_PLOT_HEIGHT}h{PLOT_WIDTH}", f'stroke="{FAINT}"')


def _heading(title: str, record: WatchRecord) -> TextColumn:
    """A picture may be copied out of its page, so it carries its own warning."""
    column = TextColumn(28)
    column.add(title, bold=True)
    if record.emulated:
        column.add(wording.EMULATED, ALERT)
    return column


def timeline_svg(record: WatchRecord) -> str | None:
    columns = worst_by_column(record.timeline_us, min(len(record.timeline_us), _MOST_BARS))
    known_us = [us for us in columns if us is not None]
    if not known_us:
        return None
    heading = _heading(wording.TIMELINE_TITLE, record)
    threshold = f"Dashed: the threshold, {wording.describe_threshold(record)}."
    heading.add(f"{threshold} No bar: no delay was timed.", FAINT)
    axis, top = axis_around([record.threshold_us, *known_us]), heading.y
    bottom, step = top + _PLOT_HEIGHT, PLOT_WIDTH / len(columns)

    def y(delay_us: float) -> float:
        return bottom - axis.position(delay_us) * _PLOT_HEIGHT

    parts = []
    for tick in axis.fitting_ticks(_MOST_TICKS):
        parts += svg.level(y(tick), latency_label(tick))
    for column, us in enumerate(columns):
        if us is not None:
            height = max(bottom - y(us), 1)
            parts.append(
                f'<rect x="{LEFT + column * step:.1f}" y="{bottom - height:.1f}" '
                f'width="{step * 0.9:.1f}" height="{height:.1f}" '
                f'fill="{svg.colour(us > record.threshold_us)}"/>'
            )
    for quarter in range(5):
        at_s = len(record.timeline_us) * record.slot_s * quarter / 4
        label = describe_seconds(at_s) if quarter else "start"
        parts.append(svg.text(LEFT + PLOT_WIDTH * quarter / 4, bottom + 18, label, FAINT, MIDDLE))
    parts.append(svg.path(f"M{LEFT} {y(record.threshold_us):.1f}h{PLOT_WIDTH}", _THRESHOLD))
    parts += [_axes(top), *heading.parts]
    return svg.document(wording.TIMELINE_TITLE, svg.WIDTH, bottom + 34, parts)


def _tail(delays: Delays, plot: svg.SharePlot) -> str:
    """It steps down at each bucket's end, so it never understates a delay."""
    outline, longer = f"M{LEFT} {plot.top}", delays.samples
    for bucket in delays.histogram:
        longer -= bucket.samples
        x, y = plot.x(min(bucket.up_to_us, delays.max_us)), plot.y(longer / delays.samples)
        outline += f"H{x:.1f}V{y:.1f}"
    return outline


def distributions_svg(record: WatchRecord) -> str | None:
    series = [
        (thread.label, delays)
        for thread in record.threads
        for delays in thread.delays
        if delays.samples and delays.histogram
    ]
    if not series:
        return None
    shown = sorted(series, key=lambda one: -one[1].max_us)[:_MOST_CURVES]
    title = "Share of delays longer than a time"
    legend = _heading(title, record)
    for index, (label, delays) in enumerate(shown):
        stroke = f'stroke="{svg.colour(index)}" stroke-width="3"'
        legend.parts.append(svg.path(f"M{LEFT} {legend.y - 4}h34", stroke))
        worst = wording.describe_delay(delays.max_us)
        legend.add(f"{label}, {delays.kind}: max {worst} us", indent=44)
    if len(series) > len(shown):
        legend.add(f"The {len(shown)} with the longest delays, of {len(series)}.", FAINT)
    ends_us = [us for _, one in shown for us in (one.histogram[0].up_to_us, one.max_us)]
    axis, top = axis_around([record.threshold_us, *ends_us]), legend.y + 16
    powers = math.floor(math.log10(max(one.samples for _, one in shown))) + 1
    plot = svg.SharePlot(top, _PLOT_HEIGHT, axis, LogAxis(10.0**-powers, 1))
    parts = [*legend.parts, *plot.levels(), *plot.ticks(_MOST_TICKS), _axes(top)]
    parts += plot.limit(record.threshold_us, "threshold", _THRESHOLD)
    for index, (_, delays) in enumerate(shown):
        stroke = f'stroke="{svg.colour(index)}" stroke-width="1.8"'
        parts.append(svg.path(_tail(delays, plot), stroke))
    return svg.document(title, svg.WIDTH, plot.bottom + 34, parts)
