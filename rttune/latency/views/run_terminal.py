"""A latency run for the terminal: what it is worth, its verdict, its figures and its histogram."""

import shutil
from collections.abc import Sequence

from rttune.audit.views.selection import STATUS_STYLES
from rttune.facts.cpuset import CpuSet
from rttune.latency.distribution import percentile_name
from rttune.latency.proof import what_it_proves
from rttune.latency.run import ROUND_TRIPS, CpuRow, Measurement, Run, Setup, measured_cpus
from rttune.latency.scoring import Judgement, has_no_reply, judge
from rttune.latency.views.histogram_terminal import OVERFLOW, draw_histogram
from rttune.latency.views.log_axes import Series
from rttune.latency.views.spikes_wording import spike_list
from rttune.latency.wording import describe_headroom, describe_seconds, describe_share, figure
from rttune.render.page import Page, Span, styled
from rttune.text import plural
from rttune.units import format_duration

PLOT_HEIGHT = 13
BARS_TITLE = "Samples by latency, on log axes"
CPU_HEADINGS = ("CPU", "samples", "min us", "avg us", "max us", "overruns")
_WIDEST_PLOT = 100
_FRAMES_FOR_A_PACE = 50
_TARGETS = {
    "guest": "throwaway guest",
    "ssh": "guest over SSH",
    "host": "host",
    "hw": "hardware and firmware",
    "link": "link",
    "command": "your own command",
}


def plot_width() -> int:
    return min(shutil.get_terminal_size().columns, _WIDEST_PLOT)


def describe_limit(budget_us: float, percentile: float | None, of_a_link: bool = False) -> str:
    if of_a_link:
        return f"{figure(budget_us)} us and no lost frame"
    share = f"at {percentile_name(percentile)}" if percentile else "and no overrun"
    return f"{figure(budget_us)} us {share}"


def describe_budget(run: Run) -> str:
    return describe_limit(run.budget_us, run.percentile, run.measurement.tool == ROUND_TRIPS)


def describe_budget_and_source(run: Run, source: str | None = None) -> str:
    """Unless another is given, the source is the run's profile."""
    budget, source = describe_budget(run), source or (run.profile and f"profile {run.profile}")
    return f"{budget} ({source})" if source else budget


def describe_probe(measured: Measurement) -> str:
    threads = len(measured.thread_max_us)
    parts = (
        measured.tool,
        None if measured.samples is None else plural(measured.samples, "sample"),
        plural(threads, "thread") if threads > 1 else None,
        f"period {format_duration(measured.period_us)}" if measured.period_us else None,
        f"for {describe_seconds(measured.duration_s)}" if measured.duration_s else None,
        f"{measured.runs_in_log} runs in the log, all judged" if measured.runs_in_log > 1 else None,
        f"column {measured.column}" if measured.column else None,
        f"read in {measured.unit}" if measured.unit else None,
    )
    return ", ".join(filter(None, parts))


def describe_setup(setup: Setup, cpus: CpuSet) -> str:
    elsewhere = setup.target in ("guest", "ssh", "hw") or setup.ssh_target
    places = f" in the {' and the '.join(setup.load_in)}" if elsewhere else ""
    link = f" {setup.interface} to {setup.peer}" if setup.interface else ""
    program = f" {setup.command}" if setup.target == "command" and setup.command else ""
    parts = (
        _TARGETS[setup.target] + link + program,
        f"from {setup.ssh_target}" if link and setup.ssh_target else setup.ssh_target,
        f"VM {setup.vm_name}" if setup.vm_name else None,
        {"kvm": "KVM", "tcg": "emulated", None: None}[setup.accel],
        cpus.named() if cpus else None if setup.cpu is None else f"CPU {setup.cpu}",
        {True: "FIFO", False: "no FIFO", None: None}[setup.fifo],
        f"load {'+'.join(setup.load)}{places if setup.load_in else ''}"
        if setup.load
        else "no load",
        f"kernel {setup.guest_kernel}" if setup.guest_kernel else None,
    )
    return ", ".join(filter(None, parts))


def not_representative(emulated: bool = False) -> Span:
    return f"!! NOT REPRESENTATIVE{': EMULATED' if emulated else ''} !!", "bold reverse yellow"


def add_caveats(page: Page, run: Run) -> None:
    if run.representative is False:
        emulated = run.setup is not None and run.setup.accel == "tcg"
        page.line(not_representative(emulated))
        page.paragraph("These figures cannot sign this machine off, whatever the verdict.", "bold")
    page.bullets(run.caveats, "yellow")
    if run.representative is False or run.caveats:
        page.blank()


def latency_name(measured: Measurement) -> str:
    return "Round trip" if measured.tool == ROUND_TRIPS else "Latency"


def describe_worst(measured: Measurement, worst_us: float) -> str:
    return "no reply" if has_no_reply(measured) else f"{figure(worst_us)} us"


def describe_frames(measured: Measurement) -> str | None:
    """With the pace that ping kept."""
    if measured.lost_frames is None:
        return None
    lost, sent = measured.lost_frames, (measured.samples or 0) + measured.lost_frames
    pace = ""
    if measured.duration_s and sent >= _FRAMES_FOR_A_PACE and measured.runs_in_log == 1:
        pace_us = float(f"{measured.duration_s * 1e6 / sent:.3g}")
        pace = f", one every {format_duration(pace_us)}"
    loss = f"{lost:,} lost ({describe_share(lost / sent)})" if lost else "none lost"
    return f"{sent:,} sent{pace}, {loss}"


def describe_latency(measured: Measurement, judged: Judgement) -> str:
    if has_no_reply(measured):
        return "no reply"
    figures = {
        "min": measured.min_us,
        "avg": measured.avg_us,
        "max": measured.max_us,
        "jitter": judged.jitter_us,
    }
    return ", ".join(f"{name} {figure(us)} us" for name, us in figures.items() if us is not None)


def describe_tail(judged: Judgement) -> str:
    return ", ".join(f"{found.name} {figure(found.latency_us)} us" for found in judged.percentiles)


def describe_overruns(measured: Measurement, judged: Judgement) -> str | None:
    if judged.overruns is not None:
        return f"{judged.overruns:,}"
    if measured.period_us is None or measured.tool == ROUND_TRIPS:
        return None
    return "at least 1" if measured.max_us > measured.period_us else "0"


def describe_score(judged: Judgement) -> str:
    headroom = f", headroom {describe_headroom(judged.headroom)}" if judged.headroom else ""
    return f"{judged.score:.1f}/100 (50 is on budget){headroom}"


def _cpu_name(row: CpuRow) -> str:
    host = "?" if row.cpu is None else str(row.cpu)
    return host if row.vcpu is None else f"{host} (vCPU {row.vcpu})"


def _cpu_cells(row: CpuRow) -> tuple[str, ...]:
    samples, overruns = ("-" if n is None else f"{n:,}" for n in (row.samples, row.overruns))
    times = (row.min_us, row.avg_us, row.max_us)
    figures = ("-" if us is None or row.samples == 0 else figure(us) for us in times)
    return (_cpu_name(row), samples, *figures, overruns)


def cpu_table(run: Run) -> list[tuple[Sequence[str], bool]]:
    """The cells of each row, and whether its maximum is over the budget."""
    return [(_cpu_cells(row), row.max_us > run.budget_us) for row in run.measurement.cpus]


def _add_cpu_rows(page: Page, run: Run) -> None:
    rows = [
        [*styled(cells, "red"), ("over", "bold red")] if over else styled(cells, "")
        for cells, over in cpu_table(run)
    ]
    if rows:
        page.table([styled(CPU_HEADINGS, "dim"), *rows], "<>", min_widths=[9])


def add_figures(page: Page, run: Run, judged: Judgement) -> None:
    measured = run.measurement
    page.field(latency_name(measured), describe_latency(measured, judged), "bold")
    if frames := describe_frames(measured):
        page.field("Frames", frames, "bold red" if measured.lost_frames else "")
    if judged.percentiles:
        page.field("Tail", describe_tail(judged))
    if len(measured.thread_max_us) > 1 and not measured.cpus:
        page.field("Threads", f"max {', '.join(map(figure, measured.thread_max_us))} us")
    if judged.deadline_misses is not None and judged.miss_rate is not None:
        kind = "lost or over the budget" if measured.lost_frames else "over the budget"
        share = describe_share(judged.miss_rate)
        page.field("Misses", f"{judged.deadline_misses:,} {kind} ({share})")
    if overruns := describe_overruns(measured, judged):
        page.field("Overruns", overruns)
    _add_cpu_rows(page, run)


def add_overflow_note(page: Page, run: Run) -> None:
    histogram = run.measurement.histogram
    if histogram and histogram.overflow:
        note = f"{plural(histogram.overflow, 'sample')} past the histogram, drawn at the maximum"
        page.hanging([f"        {OVERFLOW} "], note, "dim")


def _add_plot(page: Page, run: Run) -> None:
    series = Series(run.label, run.measurement.histogram, run.measurement.max_us)
    if not series.total:
        return
    page.blank()
    page.paragraph(BARS_TITLE, "dim")
    for line in draw_histogram([series], run.budget_us, plot_width(), PLOT_HEIGHT):
        page.line(*line)
    add_overflow_note(page, run)


def add_spikes(page: Page, run: Run) -> None:
    """Followed by a blank line. Nothing for a run whose spikes were not looked into."""
    listed = spike_list(run)
    if listed is None:
        return
    page.field("Spikes", listed.summary, "bold")
    latency_width = max((len(row.latency) for row in listed.rows), default=0)
    when_width = max((len(row.when) for row in listed.rows), default=0)
    for row in listed.rows:
        latency, when = row.latency, row.when
        for text, check in row.findings:
            label = [(f"  {latency:>{latency_width}} ", "bold"), (f"{when:<{when_width}}  ", "dim")]
            style = "" if row.explained else "yellow"
            page.hanging(label, f"{text} [{check}]" if check else text, style)
            latency = when = ""
    for note in listed.notes:
        page.paragraph(note, "dim", indent=2)
    if listed.first_check:
        example = f"rttune explain {listed.first_check}"
        page.paragraph(f"In brackets is the check that addresses it: {example}", "dim", indent=2)
    page.blank()


def add_verdict(page: Page, run: Run, judged: Judgement, budget_source: str | None = None) -> None:
    page.field("Budget", describe_budget_and_source(run, budget_source))
    reason, style = judged.reason, STATUS_STYLES[judged.verdict]
    if run.representative is False:
        reason, style = f"{reason}; NOT REPRESENTATIVE", "yellow"
    word = (judged.verdict.upper(), f"bold {style}")
    page.hanging([("Verdict    ", "dim"), word, "  "], reason)
    page.field("Score", describe_score(judged))
    if proof := what_it_proves(run):
        page.field("Proves", proof)
    for note in judged.notes:
        page.field("Note", note)


def add_origin(page: Page, run: Run) -> None:
    imported = "imported: its set-up is not known" if run.representative is None else None
    if name := ", ".join(filter(None, (run.label, run.id, imported))):
        page.field("Run", name, "bold")
    page.field("Probe", describe_probe(run.measurement))
    if run.setup:
        page.field("Set-up", describe_setup(run.setup, measured_cpus(run)))


def run_page(run: Run, budget_source: str | None = None) -> Page:
    page, judged = Page(), judge(run)
    add_caveats(page, run)
    add_origin(page, run)
    add_figures(page, run, judged)
    _add_plot(page, run)
    page.blank()
    add_spikes(page, run)
    add_verdict(page, run, judged, budget_source)
    return page
