"""Signing a checklist: its page is kept, with a report as the evidence and as drift's baseline."""

import itertools
import os
import re

from rttune.errors import RttuneError, as_user_error
from rttune.host.files import write_output
from rttune.latency.kinds import run_kind
from rttune.latency.run import Run
from rttune.latency.store import make_folder, result_folders, stored_runs
from rttune.signoff.checklist import Checklist
from rttune.signoff.signed import FOLDER, SignOff, encode_sign_off, sign_off_of
from rttune.signoff.views.checklist_pages import checklist_html
from rttune.ticket import reporting
from rttune.tuning.subject import Subject


def refuse_to_sign(subject: Subject, by: str | None) -> None:
    if not subject.case.facts.host.live:
        raise RttuneError(
            "A dump cannot be signed: a sign-off is kept on the machine itself.",
            "Sign there, or write this checklist's page with -o.",
        )
    # The command that status prints has NAME in that place.
    if (by or "").strip() in ("", "NAME"):
        raise RttuneError(
            "A sign-off needs the name of whoever signs.", 'Give it as --by "A. Name".'
        )


def _evidence(checklist: Checklist) -> list[Run]:
    """The runs and logs that the page names, and the latest stored run of each kind."""
    witnesses = [witness.run for witness in checklist.shown.witnesses]
    stored = stored_runs()
    said = " ".join(text for item in checklist.items for text in (item.note, *item.reasons))
    kept = {run.id for run in stored if run.id and run.id in said}
    kept.update({run_kind(run): run.id for run in reversed(stored)}.values())
    kept -= {run.id for run in witnesses}
    return [*witnesses, *(run for run in stored if run.id in kept)]


def sign(subject: Subject, checklist: Checklist) -> SignOff:
    """A no-go is kept as well, and says so. The record comes last, so it names nothing missing."""
    refuse_to_sign(subject, checklist.by)
    folder = result_folders(FOLDER)[0]
    with as_user_error(
        OSError, f"Cannot make {folder}", "Make it writable, or set RTTUNE_STATE_DIR."
    ):
        make_folder(folder)
    stamp = re.sub("[-:]", "", checklist.time[:19]).replace("T", "-")
    names = itertools.chain([stamp], (f"{stamp}-{number}" for number in itertools.count(2)))
    name = next(name for name in names if not os.path.lexists(folder / name))
    signed = sign_off_of(checklist, folder / f"{name}.json")
    report = reporting.make_report(subject, _evidence(checklist), redact=False)
    reporting.write_report(report, str(signed.report))
    write_output(str(signed.page), checklist_html(checklist).encode(errors="backslashreplace"))
    write_output(str(signed.record), encode_sign_off(signed))
    return signed
