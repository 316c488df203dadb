"""Latency distributions on log axes, as lines of spans of any size. Colour only decorates."""

import math
from collections.abc import Sequence
from itertools import groupby

from rttune.latency.comparison import LETTERS
from rttune.latency.views.log_axes import (
    LogAxis,
    Series,
    column_counts,
    count_label,
    latency_axis,
    latency_label,
    share_axis,
    share_label,
    tail_shares,
)
from rttune.render.page import Span

OVERFLOW, SHARED = "▒", "*"
MIN_WIDTH, MIN_HEIGHT = 20, 5
EIGHTHS = " ▁▂▃▄▅▆▇█"
_COLOURS = ("cyan", "magenta", "green", "blue", "yellow", "red")
_BUDGET_STYLE = "bold yellow"
_BLANK: Span = (" ", "")
_GUTTER = 7
_FRAME_ROWS = 3

Grid = list[list[Span]]  # the bottom row first


def series_mark(index: int) -> Span:
    """The letter that stands for a run, in a plot and beside it."""
    return LETTERS[index % len(LETTERS)], f"bold {_COLOURS[index % len(_COLOURS)]}"


def draw_histogram(
    series: Sequence[Series], budget_us: float, width: int, height: int
) -> list[list[Span]]:
    """``height`` lines of at most ``width`` cells, and no smaller than the minimum size.

    One series gives bars of sample counts. Several give a curve each, the share of samples later
    than each latency, which compares fairly whatever their lengths and bucket widths.
    """
    columns = max(width, MIN_WIDTH) - _GUTTER - 1
    rows = max(height, MIN_HEIGHT) - _FRAME_ROWS
    axis = latency_axis(series, budget_us)
    grid = [[_BLANK] * columns for _ in range(rows)]
    if len(series) == 1:
        labels = _draw_bars(grid, series[0], axis, budget_us)
    else:
        labels = _draw_tails(grid, series, axis)
    budget_column = axis.cell(budget_us, columns)
    for row in grid:
        if row[budget_column] == _BLANK:
            row[budget_column] = ("┊", _BUDGET_STYLE)
    lines = [budget_line(budget_us, budget_column, columns)]
    for number in reversed(range(rows)):
        edge = f"{labels[number]:>{_GUTTER}}┤" if number in labels else " " * _GUTTER + "│"
        lines.append([(edge, "dim"), *joined(grid[number])])
    return lines + latency_scale(axis, columns, budget_column)


def _draw_bars(grid: Grid, series: Series, axis: LogAxis, budget_us: float) -> dict[int, str]:
    rows, columns = len(grid), len(grid[0])
    counts = column_counts(series, axis, columns)
    last, budget_column = axis.cell(series.max_us, columns), axis.cell(budget_us, columns)
    overflow = series.histogram.overflow if series.histogram else 0
    counts[last] = counts[last] or 1
    # It starts below 1, so that a single sample has a height.
    scale = LogAxis(0.5, max(*counts, 10))
    for column, count in enumerate(counts):
        eighths = math.ceil(scale.position(count) * rows * 8)
        late = series.max_us > budget_us and column >= budget_column
        for row in range(math.ceil(eighths / 8)):
            block = EIGHTHS[min(eighths - row * 8, 8)]
            cell = OVERFLOW if overflow and column == last else block
            grid[row][column] = (cell, "red" if late else "cyan")
    powers = reversed(range(len(str(int(scale.high)))))
    return {scale.cell(10**power, rows): count_label(power) for power in powers}


def _draw_tails(grid: Grid, series: Sequence[Series], axis: LogAxis) -> dict[int, str]:
    rows, columns = len(grid), len(grid[0])
    scale = share_axis(series)
    edges = [axis.value(column / columns) for column in range(columns)]
    for index, one in enumerate(series):
        if not one.drawn:
            continue
        last = axis.cell(one.max_us, columns)
        shares = tail_shares(one, edges)[: last + 1]
        heights = [scale.cell(share, rows) for share in shares]
        # The flat start, where every sample is still to come, would only hide the other curves.
        first = max(shares.count(1.0) - 1, 0) if one.total else last
        for column in range(first, last + 1):
            top = heights[column]
            bottom = 0 if column == last else min(heights[column + 1] + 1, top)
            for row in range(bottom, top + 1):
                free = grid[row][column] == _BLANK
                grid[row][column] = series_mark(index) if free else (SHARED, "")
    powers = reversed(range(round(-math.log10(scale.low)) + 1))
    return {scale.cell(10**-power, rows): share_label(power) for power in powers}


def budget_line(budget_us: float, column: int, columns: int) -> list[Span]:
    text, at = f"budget {latency_label(budget_us)}", _GUTTER + 1 + column
    if column + len(text) + 2 <= columns:
        return [(" " * at, ""), (f"▼ {text}", _BUDGET_STYLE)]
    return [(f"{text} ▼".rjust(at + 1) if len(text) < at else "▼".rjust(at + 1), _BUDGET_STYLE)]


def latency_scale(axis: LogAxis, columns: int, budget_column: int) -> list[list[Span]]:
    rule: list[Span] = [("─", "dim")] * columns
    words = " " * (_GUTTER + 1 + columns)
    for tick in (*axis.ticks((1,)), *axis.ticks((5,)), *axis.ticks((2,))):
        text, column = latency_label(tick), axis.cell(tick, columns)
        start = max(min(_GUTTER + 1 + column - len(text) // 2, len(words) - len(text)), 1)
        if words[start - 1 : start + len(text) + 1].isspace():
            words = words[:start] + text + words[start + len(text) :]
            rule[column] = ("┬", "dim")
    rule[budget_column] = ("┴", _BUDGET_STYLE)
    return [[(" " * _GUTTER + "└", "dim"), *joined(rule)], [(words.rstrip(), "dim")]]


def joined(cells: Sequence[Span]) -> list[Span]:
    runs = groupby(cells, key=lambda cell: cell[1])
    spans = [("".join(text for text, _ in same), style) for style, same in runs]
    text, style = spans.pop()
    return [*spans, (text.rstrip(), style)]
