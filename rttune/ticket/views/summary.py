"""A report in Markdown, short enough for a ticket."""

from collections.abc import Iterable, Sequence

from rttune.audit.results import UNSETTLED, Audit, Result
from rttune.audit.views.markdown import audit_facts, bullets, clipped
from rttune.audit.views.selection import status_word
from rttune.audit.views.terminal import tally
from rttune.latency.distribution import percentile_name
from rttune.latency.run import Run
from rttune.latency.scoring import has_no_reply, judge
from rttune.latency.wording import describe_seconds, figure
from rttune.render.escaping import markdown_cell, markdown_table
from rttune.render.page import describe_time
from rttune.text import plural, some
from rttune.ticket.evidence import Evidence
from rttune.tuning.journal import Transaction
from rttune.tuning.views.journal_terminal import changes_of, describe_transaction
from rttune.watch.views import wording as watch_wording

_TICKET_FINDINGS = 6
_TICKET_ROWS = 3


def ticket_markdown(evidence: Evidence) -> str:
    """Its length has a limit, whatever the host. What it leaves out is counted."""
    audit = evidence.audit
    facts = audit_facts(audit)
    facts["Made"] = evidence.time and describe_time(evidence.time)
    facts["Redacted"] = "names, addresses, serials and secrets" if evidence.redacted else None
    blocks = [
        "## Real-time report\n",
        bullets({name: text and clipped(text) for name, text in facts.items()}),
        *_worst_findings(audit),
        *_waivers(audit),
        *_runs(evidence.runs),
        *_watch(evidence),
        *_changes(evidence.history),
    ]
    return "\n".join(blocks)


def _worst_findings(audit: Audit) -> list[str]:
    # A critical unknown stops a sign-off and a warning does not, so it must not be crowded out.
    def urgency(result: Result) -> tuple[bool, tuple[int, int]]:
        return not audit._replace(results=[result]).exit_code(), result.rank

    findings = sorted((r for r in audit.results if r.status in UNSETTLED), key=urgency)
    if not findings:
        return ["### Findings\n", "None.\n"]
    shown, rest = findings[:_TICKET_FINDINGS], findings[_TICKET_FINDINGS:]
    rows = [(status_word(r.status), r.check.id, r.impact, r.found) for r in shown]
    blocks = ["### Worst findings\n", _table(("Status", "Check", "Impact", "Found"), rows)]
    return [*blocks, f"Not shown: {tally(rest)}.\n"] if rest else blocks


def _waivers(audit: Audit) -> list[str]:
    expired_first = sorted((r for r in audit.results if r.waiver), key=lambda r: r.rank)
    rows = [
        (
            result.check.id,
            f"{result.waiver.until or 'no end'}{'' if result.status == 'waived' else ', expired'}",
            result.waiver.reason,
        )
        for result in expired_first
        if result.waiver
    ]
    if not rows:
        return ["### Waivers\n", "None in use.\n"]
    table = _table(("Check", "Until", "Reason"), rows[:_TICKET_ROWS])
    return ["### Waivers\n", table, *_left_out(len(rows), "more waiver")]


def _runs(runs: Sequence[Run]) -> list[str]:
    if not runs:
        return ["### Latency runs\n", "None: this report holds no measurement.\n"]
    header = ("Run", "Verdict", "Representative", "Latency", "Budget", "Overruns", "Duration")
    table = _table(header, map(_run_row, runs[:_TICKET_ROWS]))
    return ["### Latency runs\n", table, *_left_out(len(runs), "older run")]


def _latency(run: Run, worst: str) -> str:
    if has_no_reply(run.measurement):
        return "no reply"
    lost = run.measurement.lost_frames
    return f"{worst}, {plural(lost, 'frame')} lost" if lost else worst


def _run_row(run: Run) -> tuple[str, ...]:
    judged, seconds = judge(run), run.measurement.duration_s
    representative = {True: "yes", False: "no", None: "not known"}[run.representative]
    statistic = "max" if run.percentile is None else percentile_name(run.percentile)
    return (
        ", ".join(
            filter(None, (run.time and describe_time(run.time), run.label or run.measurement.tool))
        ),
        judged.verdict,
        ": ".join(filter(None, (representative, " ".join(run.caveats)))),
        _latency(run, f"{statistic} {figure(judged.worst_us)} us"),
        f"{figure(run.budget_us)} us",
        "unknown" if judged.overruns is None else f"{judged.overruns:,}",
        "unknown" if seconds is None else describe_seconds(seconds),
    )


def _watch(evidence: Evidence) -> list[str]:
    record, caveats = evidence.watch.record, evidence.watch_caveats
    blocks = [f"{text}\n" for text in evidence.watch.passed_over]
    if record:
        reasons = watch_wording.remarks(record, caveats)[len(caveats) :]
        said = [
            watch_wording.describe_result(record, caveats),
            f"It covers {watch_wording.describe_watch(record)}.",
            *caveats,
            *reasons[:_TICKET_ROWS],
        ]
        line = " ".join(markdown_cell(clipped(text)) for text in said)
        blocks = [f"{line}\n", *_left_out(len(reasons), "more reason"), *blocks]
    return ["### Watch\n", *blocks] if blocks else []


def _changes(history: Sequence[Transaction]) -> list[str]:
    if not history:
        return ["### Changes made\n", "None on record.\n"]
    # Every boot adds a transaction, and those must not crowd out what a person did.
    ranked = sorted(history, key=lambda t: (t.rolled_back, t.kind != "apply", -t.id))
    rows = [
        (
            str(transaction.id),
            transaction.time and describe_time(transaction.time),
            transaction.state,
            describe_transaction(transaction),
            some((entry.check for entry in changes_of(transaction)), 4),
        )
        for transaction in sorted(ranked[:_TICKET_ROWS], key=lambda t: -t.id)
    ]
    table = _table(("ID", "Time", "State", "What", "Checks"), rows)
    return ["### Changes made\n", table, *_left_out(len(history), "more journal record")]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return markdown_table(header, ([clipped(cell) for cell in row] for row in rows))


def _left_out(total: int, noun: str) -> list[str]:
    return [f"Not shown: {plural(total - _TICKET_ROWS, noun)}.\n"] if total > _TICKET_ROWS else []
