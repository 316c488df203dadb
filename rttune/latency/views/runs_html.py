"""Latency runs: what each is worth, its figures, and one plot of the latest few."""

from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from rttune.audit.results import Audit
from rttune.latency.comparison import LETTERS, compare_runs, run_name
from rttune.latency.proof import what_it_proves
from rttune.latency.run import Run, measured_cpus
from rttune.latency.scoring import Judgement, judge
from rttune.latency.views import run_terminal as words
from rttune.latency.views.histogram_svg import comparison_svg
from rttune.latency.views.spikes_wording import SpikeList, spike_list
from rttune.latency.wording import describe_share
from rttune.render.page import describe_time
from rttune.text import plural, some

# More curves than this cannot be told apart.
_DETAILED = 4


class RunView(NamedTuple):
    run: Run
    judged: Judgement
    letter: str  # in the plot; empty for a run that is only listed
    name: str
    time: str | None
    worst: str
    budget: str
    setup: str
    figures: Sequence[tuple[str, str]]
    conditions: Sequence[tuple[str, str]]
    spikes: SpikeList | None
    cpus: Sequence[tuple[Sequence[str], bool]]
    cpu_headings: Sequence[str] = words.CPU_HEADINGS


class RunsSection(NamedTuple):
    runs: Sequence[RunView]
    plot: Markup


def _known(rows: dict[str, str | None]) -> list[tuple[str, str]]:
    return [(name, text) for name, text in rows.items() if text]


def _figures(run: Run, judged: Judgement) -> list[tuple[str, str]]:
    measured, misses, rate = run.measurement, judged.deadline_misses, judged.miss_rate
    missed = "Lost or over budget" if measured.lost_frames else "Over budget"
    rows = {
        "Verdict": judged.reason,
        words.latency_name(measured): words.describe_latency(measured, judged),
        "Frames": words.describe_frames(measured),
        "Tail": words.describe_tail(judged),
        missed: None if rate is None else f"{misses:,} ({describe_share(rate)})",
        "Overruns": words.describe_overruns(measured, judged),
        "Score": words.describe_score(judged),
        "Proves": what_it_proves(run),
    }
    return _known(rows)


def _audit_since(run: Run, audit: Audit) -> str | None:
    """A run speaks for the machine as it was, which need not be the one on this page."""
    then = {check["id"]: check["status"] for check in run.audit["checks"]} if run.audit else {}
    common = [result for result in audit.results if result.check.id in then]
    if changed := [r.check.id for r in common if then[r.check.id] != r.status]:
        return f"{plural(len(changed), 'check')} changed status: {some(changed)}"
    return "no check changed status" if common else None


def _view(run: Run, letter: str, audit: Audit) -> RunView:
    judged = judge(run)
    setup = words.describe_setup(run.setup, measured_cpus(run)) if run.setup else "not known"
    conditions = {
        "Budget": words.describe_budget_and_source(run),
        "Probe": words.describe_probe(run.measurement),
        "Set-up": setup,
        "Since the run": _audit_since(run, audit),
        "Run ID": run.id,
    }
    return RunView(
        run,
        judged,
        letter,
        run_name(run),
        run.time and describe_time(run.time),
        words.describe_worst(run.measurement, judged.worst_us),
        words.describe_budget(run),
        setup,
        _figures(run, judged),
        _known(conditions),
        spike_list(run),
        words.cpu_table(run),
    )


def runs_section(runs: Sequence[Run], audit: Audit) -> RunsSection | None:
    if not runs:
        return None
    views = [
        _view(run, LETTERS[at] if at < _DETAILED else "", audit) for at, run in enumerate(runs)
    ]
    # comparison_svg escapes every text that it draws.
    return RunsSection(views, Markup(comparison_svg(compare_runs(runs[:_DETAILED]))))
