"""Runs for a pane of any size: what matters most, then a plot that takes the spare room."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.filesize import decimal

from rttune.audit.profile import Profile
from rttune.audit.views.selection import STATUS_STYLES
from rttune.latency.comparison import Comparison, run_name
from rttune.latency.places import RunEntries, signoff_load
from rttune.latency.probe_output import Progress
from rttune.latency.run import Run
from rttune.latency.scoring import judge
from rttune.latency.views import compare_terminal, run_terminal
from rttune.latency.views.histogram_terminal import draw_histogram, series_mark
from rttune.latency.views.log_axes import Series, run_series
from rttune.latency.wording import describe_seconds, figure
from rttune.render.page import Page, Span, describe_time

GLIMPSES_TITLE = "A few samples from status reports; the exact histogram comes at the end"
# Two columns of figures fit into any pane.
_TABLE_WIDTH = 76


class Plot(NamedTuple):
    title: str
    series: Sequence[Series]
    budget_us: float

    def page(self, width: int, height: int) -> Page:
        page = Page()
        page.line((self.title, "dim"))
        for line in draw_histogram(self.series, self.budget_us, width, height - 1):
            page.line(*line)
        return page


class Sheet(NamedTuple):
    title: str
    above: Page
    plot: Plot | None = None
    below: Page | None = None


def _when(run: Run) -> str:
    return describe_time(run.time) if run.time else "time unknown"


def run_row(run: Run) -> list[Span]:
    """One line in a list of runs."""
    judged = judge(run)
    verdict = (f"{judged.verdict.upper():<6}", STATUS_STYLES[judged.verdict])
    if run.representative is False:
        verdict = (f"({judged.verdict})", "yellow")
    lasted = run.measurement.duration_s
    return [
        (f"{_when(run):<22}", ""),
        verdict,
        (f"{run_terminal.describe_worst(run.measurement, run.measurement.max_us):>11}  ", ""),
        (f"{run.setup.target if run.setup else 'log':<8}", "dim"),
        (f"{describe_seconds(lasted) if lasted else '':<8}", "dim"),
        (run_name(run), "bold"),
    ]


def run_summary(run: Run) -> str:
    judged = judge(run)
    mark = ", NOT REPRESENTATIVE" if run.representative is False else ""
    return f"{judged.verdict.upper()}, score {judged.score:.1f}{mark}"


def notice_sheet(title: str, *paragraphs: str) -> Sheet:
    page = Page()
    for paragraph in paragraphs:
        page.paragraph(paragraph)
        page.blank()
    return Sheet(title, page)


def _terms(duration_s: float, load: Sequence[str]) -> str:
    under = f"under the load {', '.join(load)}" if load else "without load"
    return f"{describe_seconds(duration_s)} {under}"


def plan_sheet(entries: RunEntries, profile: Profile) -> Sheet:
    """What a run would be, before it starts."""
    page, place, link = Page(), entries.place, profile.link
    page.paragraph("Press r to measure. Nothing runs before that.", "bold")
    page.blank()
    page.field("Probe", place.about)
    if "login" in place.fields:
        page.field("Login", entries.login or "not named yet: e enters it")
        page.field("", "It needs a key and a known host: nothing is asked here.", "dim")
    if place.target == "link" and link is None:
        page.field("Link", f"The profile {profile.name} names none: add [link] to it.", "yellow")
    elif place.target == "link" and link:
        peer = entries.peer or "a peer that is not named yet (e enters it)"
        page.field("Link", f"{link.interface}, to {peer}")
        page.field("Budget", run_terminal.describe_limit(link.budget_us, None, of_a_link=True))
    else:
        percentile = None if place.target == "hw" else profile.percentile
        page.field("Budget", run_terminal.describe_limit(profile.budget_us, percentile))
    if place.target == "command":
        page.field("Command", entries.command or "not named yet: e enters it")
        page.field(
            "Output",
            "Whatever 'rttune score' reads. Fill in the column, unit, decimal mark or period "
            "only where the output leaves it open.",
        )
    page.field("Run", _terms(entries.duration_s, entries.load))
    if entries.explain_spikes:
        page.field("Spikes", "Traced and explained. That needs root, and is not representative.")
    if place.target != "hw":
        least_s, load = profile.min_duration_s, signoff_load(profile)
        met = entries.duration_s >= least_s and set(load) <= set(entries.load)
        asked = f"It asks for {_terms(least_s, load)}"
        page.field("Sign-off", f"{asked}, which this has." if met else f"{asked}: t sets that.")
    page.blank()
    keys = "w chooses the probe, d the duration, l the load, and n a name."
    if place.explains_spikes:
        keys += " s traces the CPU, to say what held it during the worst samples."
    page.paragraph(keys, "dim")
    return Sheet(f"Next: {place.title}", page)


def failure_sheet(cause: str, remedy: str, entries: RunEntries) -> Sheet:
    page = Page()
    for line in cause.splitlines():
        page.paragraph(line, "bold red")
    for line in remedy.splitlines():
        page.paragraph(line)
    page.blank()
    if options := [f"--{name}" for name in entries.place.fields if f"--{name}" in remedy]:
        page.paragraph(f"Here, the form stands for {' and '.join(options)}: e goes there.")
    page.paragraph("Press r to measure again.", "dim")
    return Sheet(f"No result: {entries.place.title}", page)


def run_sheet(run: Run) -> Sheet:
    above, below, judged = Page(), Page(), judge(run)
    run_terminal.add_caveats(above, run)
    run_terminal.add_verdict(above, run, judged)
    run_terminal.add_spikes(above, run)
    series = Series(run.label, run.measurement.histogram, run.measurement.max_us)
    run_terminal.add_overflow_note(below, run)
    run_terminal.add_figures(below, run, judged)
    run_terminal.add_origin(below, run)
    plot = Plot(run_terminal.BARS_TITLE, [series], run.budget_us) if series.total else None
    return Sheet(f"{run.label or 'Run'}, {_when(run)}", above, plot, below)


def comparison_sheet(comparison: Comparison) -> Sheet:
    above, below, runs = Page(), Page(), comparison.runs
    for index, run in enumerate(runs):
        marks: list[Span | str] = [series_mark(index), "  "]
        if run.representative is False:
            marks += [run_terminal.not_representative(), " "]
        above.hanging(marks, f"{run_name(run)}, {_when(run)}", "bold")
    compare_terminal.add_figure_table(above, comparison, _TABLE_WIDTH)
    below.paragraph(
        "One run of each proves nothing. 'rttune compare LABEL LABEL' judges repeats.", "dim"
    )
    compare_terminal.add_checks(below, comparison, _TABLE_WIDTH)
    below.blank()
    compare_terminal.add_legend(below, runs)
    series = [run_series(run) for run in runs]
    plot = Plot(compare_terminal.TAILS_TITLE, series, runs[0].budget_us)
    return Sheet("Comparison", above, plot if any(one.total for one in series) else None, below)


def progress_sheet(
    title: str,
    progress: Progress | None,
    said: Sequence[str],
    budget_us: float,
    percentile: float | None,
) -> Sheet:
    page, plot = Page(), None
    page.bullets(said, indent=0)
    lost = progress.lost_frames if progress else None
    limit = run_terminal.describe_limit(budget_us, percentile, of_a_link=lost is not None)
    page.field("Budget", limit)
    if lost:
        page.field("Frames", f"{lost:,} lost so far", "bold red")
    if progress and progress.printed_bytes is not None:
        page.field("Output", f"{decimal(progress.printed_bytes)} so far, to be read at the end")
    elif progress is None or progress.worst_us is None:
        page.field("Worst", "no sample yet")
    else:
        within = progress.worst_us <= budget_us
        # A budget at a percentile allows a maximum above it.
        style = "green" if within else "yellow" if percentile else "red"
        side = "within" if within else "OVER"
        worst = f"{figure(progress.worst_us)} us so far, {side} the budget"
        page.field("Worst", worst, f"bold {style}")
        kind = GLIMPSES_TITLE if lost is None else run_terminal.BARS_TITLE
        plot = Plot(kind, [Series("", progress.glimpsed, progress.worst_us)], budget_us)
    return Sheet(title, page, plot)
