"""Overlaid latency distributions as an SVG."""

from collections.abc import Sequence

from rttune.latency.comparison import LETTERS, Comparison
from rttune.latency.published import PUBLISHED_NOTICE, Study
from rttune.latency.run import Run
from rttune.latency.scoring import judge
from rttune.latency.views import svg
from rttune.latency.views.log_axes import (
    LogAxis,
    Series,
    column_counts,
    latency_axis,
    latency_label,
    run_series,
    share_axis,
    tail_shares,
)
from rttune.latency.views.svg import ALERT, FAINT, LEFT, PLOT_WIDTH, SharePlot, TextColumn
from rttune.latency.wording import figure
from rttune.text import plural

_PLOT_HEIGHT = 230
_COLUMNS = 260
_DASHES = ("none", "8 3", "2 3", "10 3 2 3")


def _stroke(index: int) -> str:
    dashes = _DASHES[index % len(_DASHES)]
    return f'stroke="{svg.colour(index)}" stroke-width="1.8" stroke-dasharray="{dashes}"'


def _frame(panel: SharePlot, title: str, budget_us: float) -> list[str]:
    budget = f"budget {latency_label(budget_us)}"
    return [
        svg.text(LEFT, panel.top - 26, title, more='font-weight="bold" font-size="15"'),
        *panel.ticks(16),
        *panel.levels(),
        svg.path(f"M{LEFT} {panel.top}V{panel.bottom}h{PLOT_WIDTH}", f'stroke="{FAINT}"'),
        *panel.limit(budget_us, budget, f'stroke="{ALERT}" stroke-width="1.5"'),
    ]


def _curve(panel: SharePlot, index: int, series: Series, shares: Sequence[float]) -> list[str]:
    """Steps up to the maximum, which gets a dot and the run's letter."""
    if not series.drawn:
        return []
    end, bottom = panel.x(series.max_us), panel.bottom
    outline, level = "", 0.0
    for column, share in enumerate(shares):
        if share != level:
            x = min(LEFT + column * PLOT_WIDTH / _COLUMNS, end)
            outline += f"H{x:.1f}" if level else f"M{x:.1f} {bottom if column else panel.y(share)}"
            outline += f"V{panel.y(share):.1f}"
            level = share
    if level:
        outline += f"H{end:.1f}V{bottom}"
    return [
        *([svg.path(outline, _stroke(index))] if outline else []),
        f'<circle cx="{end:.1f}" cy="{bottom}" r="4" fill="{svg.colour(index)}"/>',
        svg.text(end + 5, bottom - 6, LETTERS[index], svg.colour(index), 'font-weight="bold"'),
    ]


def _bucket_shares(series: Series, axis: LogAxis) -> list[float]:
    return [count / (series.total or 1) for count in column_counts(series, axis, _COLUMNS)]


def _summary(run: Run, series: Series) -> str:
    judged, lost = judge(run), run.measurement.lost_frames
    parts = (
        f"max {figure(series.max_us)} us" if series.drawn else "no reply",
        f"{plural(lost, 'frame')} lost" if lost else None,
        f"score {judged.score:.1f}",
        f"{judged.verdict} against {figure(run.budget_us)} us",
        None if series.histogram else "no histogram",
        f"{series.histogram.overflow:,} past the histogram, drawn at the maximum"
        if series.histogram and series.histogram.overflow
        else None,
    )
    return ", ".join(filter(None, parts))


def _legend(comparison: Comparison, series: Sequence[Series]) -> TextColumn:
    legend = TextColumn(32)
    for index, (run, one) in enumerate(zip(comparison.runs, series, strict=True)):
        legend.parts.append(svg.path(f"M{LEFT} {legend.y - 4}h34", _stroke(index)))
        legend.add(f"{LETTERS[index]}: {one.label}", indent=44, bold=True)
        legend.add(_summary(run, one), FAINT, indent=44)
        if run.representative is False:
            legend.add(" ".join(("NOT REPRESENTATIVE.", *run.caveats)), ALERT, indent=44)
        legend.y += 4
    for warning in comparison.warnings:
        legend.add(f"Warning: {warning}", ALERT)
    return legend


def _published(studies: Sequence[Study], top: int) -> TextColumn:
    column = TextColumn(top)
    if studies:
        column.add(PUBLISHED_NOTICE, bold=True)
    for study in studies:
        column.y += 6
        column.add(f"{study.source}. {study.conditions}.", FAINT)
        for row in study.rows:
            column.add(f"{row.name}: max {figure(row.max_us)} us", indent=20)
    return column


def comparison_svg(comparison: Comparison, studies: Sequence[Study] = ()) -> str:
    series = [run_series(run) for run in comparison.runs]
    budget_us = comparison.runs[0].budget_us
    axis, legend = latency_axis(series, budget_us), _legend(comparison, series)
    buckets = SharePlot(legend.y + 44, _PLOT_HEIGHT, axis, share_axis(series))
    tails = buckets._replace(top=buckets.bottom + 84)
    edges = [axis.value(column / _COLUMNS) for column in range(_COLUMNS)]
    parts = [
        *legend.parts,
        *_frame(buckets, "Share of samples by latency", budget_us),
        *_frame(tails, "Share of samples later than a latency", budget_us),
    ]
    for index, one in enumerate(series):
        parts += _curve(buckets, index, one, _bucket_shares(one, axis))
        parts += _curve(tails, index, one, tail_shares(one, edges))
    footer = _published(studies, tails.bottom + 54)
    title = "Latency distributions on log axes"
    return svg.document(title, svg.WIDTH, footer.y - 10, [*parts, *footer.parts])
