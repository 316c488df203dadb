"""A sweep as an SVG: a box plot for each point on one log axis, with its figures beside it."""

from rttune.latency.run import Run
from rttune.latency.views import svg
from rttune.latency.views.log_axes import LogAxis, latency_axis, latency_label, run_series
from rttune.latency.views.svg import ALERT, END, FAINT, GRID, INK, LEFT, MIDDLE, TextColumn
from rttune.sweep.boxes import WHISKER_IQR, box_of
from rttune.sweep.model import Sweep
from rttune.sweep.ranking import StressorContrast, rank
from rttune.sweep.views import wording as words
from rttune.sweep.views.wording import PointTable

_PLOT_LEFT, _PLOT_WIDTH, _ROW, _CELL = 190, 520, 22, 86
_LEGEND = (
    f"A box spans the quartiles around the median, and its whiskers the samples within "
    f"{WHISKER_IQR} IQR. Small dots are outliers, and the large one is the maximum."
)


def _x(axis: LogAxis, microseconds: float) -> float:
    return round(_PLOT_LEFT + axis.position(microseconds) * _PLOT_WIDTH, 1)


def _box(run: Run, axis: LogAxis, y: int, colour: str) -> list[str]:
    parts = []
    if box := box_of(run.measurement):
        low, q1, median, q3, high = (_x(axis, value) for value in box[:5])
        dots = sorted({round(_x(axis, latency_us)) for latency_us, _ in box.outliers})
        stroke = f'stroke="{colour}"'
        parts = [
            svg.path(f"M{low} {y - 4}v8m0 -4H{q1}M{q3} {y}H{high}m0 -4v8", stroke),
            f'<path d="M{q1} {y - 7}H{q3}v14H{q1}z" fill="{colour}" fill-opacity=".3" {stroke}/>',
            svg.path(f"M{median} {y - 7}v14", f'stroke="{INK}" stroke-width="2"'),
        ]
        if dots:
            look = f'{stroke} stroke-width="2.5" stroke-linecap="round" stroke-opacity=".6"'
            parts.append(svg.path("".join(f"M{x} {y}h.01" for x in dots), look))
    end = _x(axis, run.measurement.max_us)
    return [*parts, f'<circle cx="{end}" cy="{y}" r="3.5" fill="{colour}"/>']


def _cells(cells: tuple[str, ...], y: int, fill: str) -> list[str]:
    left = _PLOT_LEFT + _PLOT_WIDTH + _CELL
    return [svg.text(left + at * _CELL, y, cell, fill, END) for at, cell in enumerate(cells)]


def _add_table(
    column: TextColumn, table: PointTable, axis: LogAxis, budget_us: float, colour: str
) -> None:
    column.y += 14
    column.add(table.title, bold=True)
    plotted = [(row, row.run) for row in table.rows if row.run]
    parts, top, budget = column.parts, column.y + 8, _x(axis, budget_us)
    bottom = top + _ROW * len(plotted)
    parts += [
        svg.text(_PLOT_LEFT - 10, column.y, table.header[0], FAINT, END),
        svg.text(budget, column.y, f"budget {latency_label(budget_us)}", ALERT, MIDDLE),
        *_cells(table.header[1:], column.y, FAINT),
    ]
    for tick in axis.fitting_ticks(11):
        parts.append(svg.path(f"M{_x(axis, tick)} {top}V{bottom}", f'stroke="{GRID}"'))
        parts.append(svg.text(_x(axis, tick), bottom + 16, latency_label(tick), FAINT, MIDDLE))
    parts.append(svg.path(f"M{_PLOT_LEFT} {top}V{bottom}h{_PLOT_WIDTH}", f'stroke="{FAINT}"'))
    parts.append(svg.path(f"M{budget} {top - 4}V{bottom}", f'stroke="{ALERT}" stroke-width="1.5"'))
    for number, (row, run) in enumerate(plotted):
        y = top + number * _ROW + _ROW // 2
        parts.append(svg.text(_PLOT_LEFT - 10, y + 4, row.name, more=END))
        parts += [*_box(run, axis, y, colour), *_cells(row.cells, y + 4, INK)]
    column.y = bottom + 42
    for row in table.rows:
        if row.run is None:
            column.add(f"{row.name} - {row.cells[0]}", FAINT)


def sweep_svg(sweep: Sweep, contrast: StressorContrast | None = None) -> str:
    column, budget_us = TextColumn(32), sweep.settings.budget_us
    column.add(f"Sweep {words.sweep_name(sweep)}", bold=True)
    for name, text in words.fields(sweep):
        column.add(f"{name}: {text}", FAINT)
    if not sweep.representative:
        column.add(" ".join((f"{words.NOT_REPRESENTATIVE}.", *sweep.caveats)), ALERT)
    for note in filter(None, (words.isolation_note(sweep), words.unfinished_note(sweep))):
        column.add(note, ALERT)
    if sweep.settings.kind == "loads":
        tables = words.load_tables(sweep)
    else:
        tables, ranking = [words.stressor_table(sweep)], rank(sweep)
        column.add(words.keeping_sentence(ranking), bold=True)
        column.add(words.cause_note(sweep, ranking), FAINT)
    if contrast:
        sentence = words.throughput_sentence(contrast).rstrip(".")
        column.add(words.marked(sentence, sweep, contrast.before), bold=True)
        for warning in contrast.warnings:
            column.add(f"Warning: {warning}", ALERT)
    axis = latency_axis([run_series(run) for run in sweep.runs], budget_us)
    for index, table in enumerate(tables):
        _add_table(column, table, axis, budget_us, svg.colour(index))
    column.add(_LEGEND, FAINT)
    width = _PLOT_LEFT + _PLOT_WIDTH + _CELL * (len(tables[0].header) - 1) + LEFT // 2
    title = "Latency by load, as box plots on a log axis"
    return svg.document(title, width, column.y, column.parts)
