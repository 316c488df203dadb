"""Making a report. Its documents all come from the snapshot in it, so they cannot disagree."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime, timezone
from typing import TYPE_CHECKING, NamedTuple

from rttune.audit.report_terms import ReportTerms, terms_of
from rttune.audit.results import Audit
from rttune.audit.views.document import audit_document
from rttune.errors import RttuneError, as_user_error
from rttune.host.base import Host
from rttune.host.dump import REPORT_INDEX, REPORT_SNAPSHOT, DumpHost
from rttune.host.files import replace_file, sync_directory
from rttune.host.records import as_document
from rttune.host.sources import open_snapshot
from rttune.irq.monitor import matrix_if_any
from rttune.latency.kinds import run_kind
from rttune.latency.run import Run
from rttune.latency.run_document import run_document
from rttune.latency.store import ReadOptions, open_runs, stored_runs, under_profile
from rttune.signoff.runs import refuting
from rttune.snapshot.capture import Capture
from rttune.snapshot.take import take_snapshot
from rttune.text import some
from rttune.ticket.evidence import Evidence
from rttune.ticket.latest_watch import latest_watch
from rttune.ticket.redaction import Redactor
from rttune.ticket.views.document import report_document
from rttune.ticket.views.html import report_html
from rttune.ticket.views.summary import ticket_markdown
from rttune.tuning.campaign_lock import has_campaign
from rttune.tuning.journal import Transaction, read_journal
from rttune.tuning.rollback import open_transactions
from rttune.tuning.subject import Subject, subject_on_terms
from rttune.tuning.views.documents import history_document

if TYPE_CHECKING:
    from rttune.campaign.views.report import ReportedCampaign

RECENT_RUNS = 5


class Report(NamedTuple):
    evidence: Evidence
    files: Mapping[str, bytes]
    gaps: Sequence[str]  # what it lacks, and why


def named_runs(names: Sequence[str], subject: Subject) -> list[Run]:
    """A run keeps its own budget. A log has none, and is judged by the report's profile."""
    profile = subject.case.profile
    runs = open_runs(list(dict.fromkeys(names)), ReadOptions(), subject.case.facts.host)
    return [
        under_profile(profile, run) if run.time is None and run.setup is None else run
        for run in runs
    ]


def make_report(subject: Subject, runs: Sequence[Run] | None, redact: bool) -> Report:
    """Without ``runs`` it takes the stored ones that matter, or none for a dump."""
    host = subject.case.facts.host
    if runs is None:
        runs = _telling_runs(subject) if host.live else []
    runs = sorted(runs, key=lambda run: run.time or "", reverse=True)
    capture = take_snapshot(subject)
    gaps: list[str] = []
    history, campaign = _history(host, gaps), _campaign(host, gaps)
    watch = latest_watch(host)
    gaps += watch.passed_over
    if denied := capture.denied:
        gaps.append(f"Only root may read {some(denied, 3)}; their checks are unknown.")
    archive = capture.archive()
    copy = subject_on_terms(open_snapshot(archive, REPORT_SNAPSHOT), _terms(subject))
    audit = copy.audit()
    if not host.live and (lost := _differences(subject.audit(), audit, str)):
        gaps.append(f"The snapshot in the report gives another verdict for {some(lost, 3)}.")
    if redact:
        stage_runs = campaign.runs.values() if campaign else ()
        ssh_target = campaign.status.campaign.probe.ssh_target if campaign else ""
        redactor = Redactor(copy, capture.files(), [*runs, *stage_runs], watch.record, ssh_target)
        archive, audit = _redacted(capture, audit, redactor)
        runs = [redactor.run(run) for run in runs]
        watch = watch._replace(record=watch.record and redactor.watch(watch.record))
        history = redactor.strings(history)
        campaign = campaign.redacted(redactor.strings, redactor.run) if campaign else None
    elif isinstance(host, DumpHost) and host.report:
        redact = host.report.get("redacted") is True and not runs
    time = f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%SZ}"
    evidence = Evidence(audit, time, matrix_if_any(audit.case), runs, history, redact, watch)
    return Report(evidence, _files(evidence, archive, campaign), gaps)


def _terms(subject: Subject) -> ReportTerms:
    cpus, profile = subject.case.cpus, subject.case.profile
    pending = subject.applied.this_boot.pending
    return ReportTerms(profile, cpus.reserved, cpus.source, cpus.from_host, pending)


def _telling_runs(subject: Subject) -> list[Run]:
    """The most recent ones, the last of each kind, and any that stands against a sign-off."""
    stored = stored_runs()
    older = stored[RECENT_RUNS:]
    telling = {run.id for run in refuting(subject.audit(), older)} if older else set()
    telling.update({run_kind(run): run.id for run in reversed(stored)}.values())
    return [*stored[:RECENT_RUNS], *(run for run in older if run.id in telling)]


def _history(host: Host, gaps: list[str]) -> list[Transaction]:
    try:
        return read_journal(host) if host.live else []
    except RttuneError as error:
        gaps.append(f"The report lacks the changes made: {error.cause} {error.remedy}")
        return []


def _campaign(host: Host, gaps: list[str]) -> "ReportedCampaign | None":
    if not has_campaign(host):
        return None
    from rttune.campaign.views.report import reported_campaign

    try:
        return reported_campaign(host)
    except RttuneError as error:
        gaps.append(f"The report lacks the campaign: {error.cause}")
        return None


def _redacted(capture: Capture, before: Audit, redactor: Redactor) -> tuple[bytes, Audit]:
    capture.rewrite(redactor.name, redactor.file)
    archive = capture.archive()
    terms = terms_of(before)._replace(profile=redactor.profile(before.case.profile))
    after = subject_on_terms(open_snapshot(archive, REPORT_SNAPSHOT), terms).audit()
    if changed := _differences(before, after, redactor.name):
        raise RttuneError(
            f"Redacting would change the verdict of {some(changed, 3)}, so nothing was written.",
            "If a pattern in the profile matches part of a host name or address, spell the name "
            "out; else leave out --redact.",
        )
    return archive, after


def _differences(before: Audit, after: Audit, new_id: Callable[[str], str]) -> list[str]:
    verdicts = {result.check.id: result.status for result in after.results}
    return [r.check.id for r in before.results if verdicts.get(new_id(r.check.id)) != r.status]


def _json(document: object) -> bytes:
    return json.dumps(document, indent=2).encode() + b"\n"


def _files(
    evidence: Evidence, archive: bytes, campaign: "ReportedCampaign | None"
) -> dict[str, bytes]:
    applied = [transaction.id for transaction in open_transactions(evidence.history)]
    share = campaign.share(applied) if campaign else None
    section = share.section if share else None
    files = {
        "audit.json": _json(audit_document(evidence.audit)),
        "summary.md": ticket_markdown(evidence).encode(errors="backslashreplace"),
        "report.html": report_html(evidence, section).encode(errors="backslashreplace"),
        REPORT_SNAPSHOT: archive,
        "history.json": _json(history_document(evidence.history)),
    }
    if share:
        files[share.file_name] = _json(share.document)
    if evidence.watch.record:
        files["watch.json"] = _json(as_document(evidence.watch.record))
    for number, run in enumerate(evidence.runs, 1):
        name = re.sub(r"[^\w-]+", "-", run.label or run.id or "", flags=re.ASCII)[:60].strip("-")
        files[f"runs/{number}-{name or 'run'}.json"] = _json(run_document(run))
    return {REPORT_INDEX: _json(report_document(evidence, files)), **files}


def check_folder(folder: str) -> None:
    """Refuse a place that a report cannot go to, before the work of making one."""
    path = os.path.abspath(folder)
    with _writing(folder):
        if os.path.islink(path) or os.path.isfile(path):
            raise RttuneError(f"{folder} exists and is not a folder.", "Name a new folder.")
        if os.path.exists(path) and os.listdir(path):
            raise RttuneError(
                f"{folder} is not empty, and a report never overwrites anything.",
                "Name a new folder.",
            )
    if path == os.path.realpath(".") or os.path.ismount(path):
        raise RttuneError(
            f"A report takes the place of its folder, and {folder} is in use.",
            f"Name a new folder, such as {os.path.join(folder, 'report')}.",
        )


def write_report(report: Report, folder: str) -> None:
    """The folder appears whole or not at all, and only its owner can enter it."""
    check_folder(folder)
    path = os.path.abspath(folder)
    with _writing(folder):
        draft = tempfile.mkdtemp(prefix=".rttune-report-", dir=os.path.dirname(path))
        try:
            os.mkdir(f"{draft}/runs", 0o700)
            for name, content in report.files.items():
                replace_file(f"{draft}/{name}", content, 0o600)
            # It fails on a folder that somebody has filled since the check.
            os.rename(draft, path)
        except BaseException:
            shutil.rmtree(draft, ignore_errors=True)
            raise
        sync_directory(os.path.dirname(path))


def _writing(folder: str) -> AbstractContextManager[None]:
    return as_user_error(OSError, f"Cannot write {folder}", "Choose another path.")
