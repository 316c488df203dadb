"""Runs side by side for the terminal. Each has a letter, in the tables and in the plot."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from rttune.audit.views.selection import STATUS_STYLES
from rttune.latency.comparison import Comparison, LateBursts, run_name
from rttune.latency.distribution import percentile_name
from rttune.latency.evidence import BURST_S
from rttune.latency.published import PUBLISHED_NOTICE, Study
from rttune.latency.run import Run, measured_cpus
from rttune.latency.scoring import Judgement, has_no_reply, judge
from rttune.latency.views import run_terminal
from rttune.latency.views.contrast_terminal import add_contrasts
from rttune.latency.views.histogram_terminal import SHARED, draw_histogram, series_mark
from rttune.latency.views.log_axes import run_series
from rttune.latency.wording import describe_headroom, describe_share, figure
from rttune.render.page import Page, Span
from rttune.text import printable

T = TypeVar("T")
Row = tuple[str, Sequence[Span]]
TAILS_TITLE = f"Share of samples later than a latency ({SHARED} where runs meet)"
_PLOT_HEIGHT = 17
_UNKNOWN: Span = ("-", "dim")
_STYLES: dict[str, str] = {str(status): style for status, style in STATUS_STYLES.items()}


def cell(value: T | None, spell: Callable[[T], str], style: str = "") -> Span:
    return _UNKNOWN if value is None else (spell(value), style)


def add_table(page: Page, rows: Sequence[Row], width: int, indent: int = 0) -> None:
    """The first row is the heading. Columns that do not fit go into a further table below."""
    name_width = indent + max(len(name) for name, _ in rows)
    columns = zip(*(cells for _, cells in rows), strict=True)
    widths = [max(len(text) for text, _ in column) + 2 for column in columns]
    groups: list[list[int]] = [[]]
    for column, needed in enumerate(widths):
        if groups[-1] and name_width + sum(widths[i] for i in groups[-1]) + needed > width:
            groups.append([])
        groups[-1].append(column)
    for group in groups:
        page.blank()
        shown = [[(name, "dim"), *(cells[i] for i in group)] for name, cells in rows]
        page.table(shown, "<>", indent=indent)


def _heading(title: str, comparison: Comparison) -> Row:
    return title, [series_mark(index) for index in range(len(comparison.runs))]


def add_legend(page: Page, runs: Sequence[Run]) -> None:
    for index, run in enumerate(runs):
        page.hanging([series_mark(index), "  "], run_name(run), "bold")
        page.paragraph(run_terminal.describe_probe(run.measurement), "dim", indent=3)
        if run.setup:
            setup = run_terminal.describe_setup(run.setup, measured_cpus(run))
            page.paragraph(setup, "dim", indent=3)
        if run.representative is False:
            page.line("   ", run_terminal.not_representative())
        page.bullets(run.caveats, "yellow", indent=3)
        page.bullets(judge(run).notes, "dim", indent=3)


def _verdict(run: Run, judged: Judgement) -> Span:
    if run.representative is False:
        return f"({judged.verdict})", "yellow"
    return judged.verdict, STATUS_STYLES[judged.verdict]


def _figure_rows(runs: Sequence[Run], late: LateBursts | None) -> list[Row]:
    measured, judged = [run.measurement for run in runs], [judge(run) for run in runs]
    tails = [{found.percent: found.latency_us for found in one.percentiles} for one in judged]
    maxima = [None if has_no_reply(one) else one.max_us for one in measured]
    rows: list[Row] = [
        ("min us", [cell(one.min_us, figure) for one in measured]),
        ("avg us", [cell(one.avg_us, figure) for one in measured]),
        *(
            (f"{percentile_name(percent)} us", [cell(t.get(percent), figure) for t in tails])
            for percent in sorted({percent for tail in tails for percent in tail})
        ),
        ("max us", [cell(us, figure, "bold") for us in maxima]),
        ("late bursts", [cell(n, "{:,}".format) for n in (late.counts if late else [None])]),
        ("jitter us", [cell(one.jitter_us, figure) for one in judged]),
        ("overruns", [cell(one.overruns, "{:,}".format) for one in judged]),
        ("lost frames", [cell(one.lost_frames, "{:,}".format) for one in measured]),
        ("budget us", [cell(run.budget_us, figure) for run in runs]),
        ("missed", [cell(one.miss_rate, describe_share) for one in judged]),
        ("headroom", [cell(one.headroom, describe_headroom) for one in judged]),
        ("score", [cell(one.score, "{:.1f}".format, "bold") for one in judged]),
        ("verdict", list(map(_verdict, runs, judged))),
    ]
    return [(name, cells) for name, cells in rows if set(cells) != {_UNKNOWN}]


def add_figure_table(page: Page, comparison: Comparison, width: int) -> None:
    runs, late = comparison.runs, comparison.late
    if comparison.warnings:
        page.blank()
    for warning in comparison.warnings:
        page.hanging([("Warning  ", "bold yellow")], warning)
    add_table(page, [_heading("Run", comparison), *_figure_rows(runs, late)], width)
    if late:
        over = f"{figure(late.threshold_us)} us"
        page.paragraph(f"A late burst is up to {BURST_S} s with a latency over {over}.", "dim")
    if any(run.representative is False for run in runs):
        page.paragraph("A verdict in brackets is not representative.", "yellow")


def add_plot(page: Page, runs: Sequence[Run], width: int) -> None:
    series = [run_series(run) for run in runs]
    if not any(one.histogram for one in series):
        return
    page.blank()
    page.paragraph(run_terminal.BARS_TITLE if len(runs) == 1 else TAILS_TITLE, "dim")
    for line in draw_histogram(series, runs[0].budget_us, width, _PLOT_HEIGHT):
        page.line(*line)
    if bare := [
        series_mark(i)[0] for i, one in enumerate(series) if one.drawn and not one.histogram
    ]:
        page.paragraph(f"{', '.join(bare)}: no histogram, so only the maximum is shown.", "dim")


def _status(status: str | None) -> Span:
    if status is None:
        return _UNKNOWN
    return "n/a" if status == "not-applicable" else printable(status), _STYLES.get(status, "")


def add_checks(page: Page, comparison: Comparison, width: int) -> None:
    if comparison.checks:
        rows = [(printable(row.id), list(map(_status, row.statuses))) for row in comparison.checks]
        add_table(page, [_heading("Checks that differed", comparison), *rows], width)
    elif comparison.audited > 1:
        page.blank()
        page.paragraph("No check differed between the audits of these runs.", "dim")
    elif len(comparison.runs) > 1:
        page.blank()
        page.paragraph("Checks are not compared: that takes two runs with an audit.", "dim")


def add_published(page: Page, studies: Sequence[Study], width: int) -> None:
    page.blank()
    page.paragraph(PUBLISHED_NOTICE, "bold underline")
    heading: Row = ("Published", [(n, "dim") for n in ("min us", "avg us", "max us", "overruns")])
    for study in studies:
        page.blank()
        page.field("Source", study.source)
        page.field("Set-up", study.conditions)
        rows = [
            (
                row.name,
                [cell(v, figure) for v in (row.min_us, row.avg_us, row.max_us, row.overruns)],
            )
            for row in study.rows
        ]
        add_table(page, [heading, *rows], width, indent=2)


def compare_page(comparison: Comparison, studies: Sequence[Study] = ()) -> Page:
    page, runs, width = Page(), comparison.runs, run_terminal.plot_width()
    add_legend(page, runs)
    add_figure_table(page, comparison, width)
    add_plot(page, runs, width)
    add_checks(page, comparison, width)
    add_contrasts(page, comparison.contrasts)
    if studies:
        add_published(page, studies, width)
    return page
