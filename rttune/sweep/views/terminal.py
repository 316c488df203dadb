"""A sweep for the terminal: its plan, its tables and box plots, and a list of sweeps."""

from collections.abc import Iterable, Sequence

from rttune.latency.probe_choice import ProbeChoice
from rttune.latency.views.histogram_terminal import budget_line, joined, latency_scale
from rttune.latency.views.log_axes import LogAxis, latency_axis, run_series
from rttune.latency.views.run_terminal import not_representative, plot_width
from rttune.latency.wording import describe_seconds, figure
from rttune.render.page import Page, Span, aligned
from rttune.sweep import stressors
from rttune.sweep.boxes import WHISKER_IQR, box_of
from rttune.sweep.model import Sweep
from rttune.sweep.ranking import StressorContrast, rank
from rttune.sweep.views import wording as words
from rttune.sweep.views.wording import PointRow, PointTable
from rttune.text import plural, some

_GUTTER = 8  # where the scale of a histogram begins
_LEAST_COLUMNS = 20
_LEGEND = f"▒ quartiles  ┃ median  ├─┤ within {WHISKER_IQR} IQR  · outliers  • maximum"
# Starting and ending a load.
_OVERHEAD_S = {"loads": 0, "stressors": 1}


def total_seconds(sweep: Sweep) -> float:
    settings = sweep.settings
    overhead_s = _OVERHEAD_S[settings.kind] + ProbeChoice(settings.probe).start_up_s
    return len(sweep.remaining) * (settings.duration_s + overhead_s)


def _add_fields(page: Page, sweep: Sweep) -> None:
    for name, text in words.fields(sweep):
        page.field(name, text)
    if note := words.isolation_note(sweep):
        page.field("Note", note, "yellow")


def plan_page(sweep: Sweep, passed_over: Sweep | None) -> Page:
    page, settings = Page(), sweep.settings
    _add_fields(page, sweep)
    for reason, names in sweep.left_out.items():
        page.field("Left out", f"{', '.join(names)}: {reason}.", "dim")
    for name in settings.stressors if settings.place == "host" else ():
        if risk := stressors.risk(name):
            page.field("Warning", f"{name} runs because you named it: {risk}.", "bold yellow")
    if sweep.no_bus_cycles:
        page.field("Note", words.cause_note(sweep, rank(sweep)))
    if passed_over:
        page.field(
            "Note", f"This is a new sweep. {words.sweep_name(passed_over)} stays unfinished."
        )
    if sweep.points:
        done = f"{len(sweep.points)} of {plural(len(settings.steps), 'point')} done"
        page.field("Resumes", f"{words.sweep_name(sweep)}: {done}. --restart starts over.", "bold")
    boot = ", and the guest's boot" if settings.place == "guest" else ""
    time = f"about {describe_seconds(total_seconds(sweep))} for"
    page.field("Time", f"{time} {plural(len(sweep.remaining), 'point')}{boot}", "bold")
    return page


def _figure_columns(tables: Sequence[PointTable]) -> dict[tuple[str, ...], str]:
    """The text for the cells of each heading and measured row, aligned across all the tables."""
    rows = [table.header[1:] for table in tables]
    rows += [row.cells for table in tables for row in table.rows if row.run]
    lines = ("".join(text for text, _ in line) for line in aligned(rows, ">"))
    return {cells: f"  {line}".removesuffix("  ") for cells, line in zip(rows, lines, strict=True)}


def _box_spans(row: PointRow, axis: LogAxis, columns: int, budget_us: float) -> list[Span]:
    assert row.run is not None
    cells: list[Span] = [(" ", "")] * columns

    def draw(mark: str, first_us: float, last_us: float | None = None) -> None:
        for column in range(
            axis.cell(first_us, columns), axis.cell(last_us or first_us, columns) + 1
        ):
            late = first_us > budget_us or column > axis.cell(budget_us, columns)
            cells[column] = (mark, "red" if late else "cyan")

    cells[axis.cell(budget_us, columns)] = ("┊", "bold yellow")
    max_us, box = row.run.measurement.max_us, box_of(row.run.measurement)
    if box:
        for latency_us, _ in box.outliers:
            draw("·", latency_us)
        draw("─", box.low_us, box.high_us)
        draw("├", box.low_us)
        draw("┤", box.high_us)
        draw("▒", box.q1_us, box.q3_us)
    draw("•", max_us)
    if box:
        draw("┃", box.median_us)
    spans = joined(cells)
    return [*spans, (" " * (columns - sum(len(text) for text, _ in spans)), "")]


def _add_box_plots(page: Page, sweep: Sweep, width: int) -> None:
    tables, budget_us = words.load_tables(sweep), sweep.settings.budget_us
    figures = _figure_columns(tables)
    columns = max(width - _GUTTER - max(map(len, figures.values())) - 1, _LEAST_COLUMNS)
    axis = latency_axis([run_series(run) for run in sweep.runs], budget_us)
    budget_column = axis.cell(budget_us, columns)
    marker = "".join(text for text, _ in budget_line(budget_us, budget_column, columns))
    marker = marker.ljust(_GUTTER + columns)
    for table in tables:
        page.blank()
        page.paragraph(table.title, "bold")
        name = table.header[0].rjust(_GUTTER - 2) if marker[: _GUTTER - 1].isspace() else ""
        header = figures[table.header[1:]]
        page.line((name, "dim"), (marker[len(name) :], "bold yellow"), (header, "dim"))
        for row in table.rows:
            label = (f"{row.name:>{_GUTTER - 2}} │", "dim")
            if row.run:
                spans = _box_spans(row, axis, columns, budget_us)
                page.line(label, *spans, figures[row.cells])
            else:
                page.hanging([label], row.cells[0], "yellow")
        for scale in latency_scale(axis, columns, budget_column):
            page.line(*scale)
    page.blank()
    page.paragraph(_LEGEND, "dim")


def _add_table(page: Page, table: PointTable, styles: Iterable[str] = ()) -> None:
    figures, looks = _figure_columns([table]), iter(styles)
    room = max(len(name) for name in (table.header[0], *(row.name for row in table.rows)))
    page.blank()
    page.paragraph(table.title, "bold")
    page.line((table.header[0].ljust(room) + figures[table.header[1:]], "dim"))
    for row in table.rows:
        look = next(looks, "")
        if row.run:
            page.line((row.name.ljust(room) + figures[row.cells], look))
        else:
            page.hanging([row.name.ljust(room + 2)], row.cells[0], "yellow")


def _add_ranking(page: Page, sweep: Sweep) -> None:
    ranking = rank(sweep)
    styles = ("" if ranked.keeps_deadlines else "red" for ranked in ranking.stressors)
    _add_table(page, words.stressor_table(sweep), styles)
    page.blank()
    page.paragraph(words.keeping_sentence(ranking), "bold")
    if worst := words.worst_sentence(ranking):
        page.paragraph(worst)
    page.paragraph(words.cause_note(sweep, ranking))
    if names := sorted(name for names in sweep.left_out.values() for name in names):
        page.paragraph(f"Left out of 'all': {some(names)}. The JSON names each, with why.", "dim")


def _add_contrast(page: Page, sweep: Sweep, contrast: StressorContrast) -> None:
    runs = {point.step: point.run for point in sweep.points}
    rows = [
        PointRow(
            words.step_name(sweep, change.step),
            runs[change.step],
            (
                figure(change.max_before_us),
                figure(change.max_us),
                words.shown(change.throughput_ratio, words.percent),
            ),
        )
        for change in contrast.changes
    ]
    title = words.marked(f"Against {words.sweep_name(contrast.before)}", sweep, contrast.before)
    _add_table(page, PointTable(title, ("Point", "Max us then", "Max us now", "Throughput"), rows))
    page.blank()
    page.paragraph(words.throughput_sentence(contrast), "bold")
    for warning in contrast.warnings:
        page.field("Warning", warning, "yellow")


def sweep_page(sweep: Sweep, contrast: StressorContrast | None = None) -> Page:
    page = Page()
    if not sweep.representative:
        page.line(not_representative())
        page.bullets(sweep.caveats, "yellow")
        page.blank()
    page.field("Sweep", words.sweep_name(sweep), "bold")
    _add_fields(page, sweep)
    if sweep.settings.kind == "loads":
        _add_box_plots(page, sweep, plot_width())
    else:
        _add_ranking(page, sweep)
    if contrast:
        _add_contrast(page, sweep, contrast)
    if note := words.unfinished_note(sweep):
        page.blank()
        page.paragraph(note, "bold yellow")
    return page


def list_page(sweeps: Sequence[Sweep]) -> Page:
    page = Page()
    for sweep in sweeps:
        settings = sweep.settings
        kind = "loads" if settings.kind == "loads" else f"stressors in {settings.place}"
        done = f"{len(sweep.points)}/{len(settings.steps)}"
        probe = None if settings.probe == "host" else settings.probe_name
        parts = (sweep.label, probe, None if sweep.representative else "not representative")
        page.hanging([f"{sweep.id}  {kind:<18} {done:>7}  "], ", ".join(filter(None, parts)))
    if not sweeps:
        page.paragraph("No sweep is stored yet.")
    return page
