"""Gathering what the checklist judges."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from rttune.audit.firmware_settings import firmware_configuration, firmware_settings
from rttune.audit.results import Audit
from rttune.errors import RttuneError
from rttune.facts import kernel
from rttune.facts.base import Facts
from rttune.facts.cmdline import cmdline, parse_cmdline
from rttune.host.base import NoEvidence
from rttune.latency.run import Run
from rttune.latency.store import ReadOptions, open_runs, stored_runs
from rttune.signoff.checklist import Checklist
from rttune.signoff.firmware import (
    applicable_items,
    firmware_item,
    firmware_readings,
    recorded_this_boot,
    settled_items,
)
from rttune.signoff.machine import machine_items
from rttune.signoff.run_criteria import Attestation
from rttune.signoff.runs import run_items
from rttune.tuning.boot.one_boot import booted_label
from rttune.tuning.boot.plan import next_kernel, next_line
from rttune.tuning.subject import Subject
from rttune.tuning.trial import read_trial

_ISOLATION = ("isolcpus", "nohz_full", "rcu_nocbs", "irqaffinity")
_AS_STORED = ReadOptions()


def make_checklist(
    subject: Subject,
    confirmed: Collection[str] = (),
    by: str | None = None,
    run_names: Sequence[str] = (),
    reading: ReadOptions = _AS_STORED,
    attest: bool = False,
    *,
    audit: Audit | None = None,
    read_firmware: bool = True,
) -> Checklist:
    """With ``attest``, the word of ``by`` stands in for what the named logs cannot show.

    ``audit`` is the subject's, where the caller has made one already. Without ``read_firmware``
    no call is made into the firmware, and the settings are those that this boot's runs recorded.
    """
    by = (by or "").strip() or None
    if attest and not (run_names and by):
        raise RttuneError(
            "--attest needs the log, and the name of whoever vouches for it.",
            "Give both --run LOG and --by NAME.",
        )
    if reading != _AS_STORED and not run_names:
        raise RttuneError("--column, --unit and --period are for a log.", "Name it with --run.")
    applicable_items(subject.case.profile, confirmed)
    runs = _runs(subject, run_names, reading)
    stored = own_runs(subject) if run_names else []
    set_aside = [run for run in stored if run.id is None or run.id not in {r.id for r in runs}]
    audit = audit or subject.audit()
    word = Attestation(period_given=reading.period_us is not None) if attest else None
    recorded = recorded_this_boot(audit.case.facts, [*runs, *stored])
    settings = firmware_settings(audit.case, recorded, may_stall=read_firmware)
    read = firmware_readings(audit, settings)
    firmware = settled_items(audit.case.profile, confirmed, read)
    about_the_run, shown = run_items(audit, runs, set_aside, word, firmware_configuration(settings))
    next_boot = _next_boot_differs(subject)
    if any(setting.pending for setting in settings):
        next_boot.append("a change in the firmware set-up waits for a reboot")
    items = [*machine_items(audit, firmware_item(firmware, read), next_boot), *about_the_run]
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    return Checklist(audit, items, firmware, shown, by, now, read)


def with_confirmed(checklist: Checklist, confirmed: Collection[str]) -> Checklist:
    """The same checklist under other ticks. The machine is not read again."""
    firmware = settled_items(checklist.audit.case.profile, confirmed, checklist.firmware_read)
    ticked = firmware_item(firmware, checklist.firmware_read)
    items = [ticked if item.id == ticked.id else item for item in checklist.items]
    return checklist._replace(items=items, firmware=firmware)


def own_runs(subject: Subject) -> list[Run]:
    """Those stored on this machine, or in the report."""
    return _runs(subject, (), _AS_STORED)


def _runs(subject: Subject, names: Sequence[str], reading: ReadOptions) -> list[Run]:
    host = subject.case.facts.host
    if not names and host.live:
        return stored_runs()
    # A report's folder brings its own runs. This machine's say nothing about a dump.
    files = names or sorted(map(str, Path(host.label, "runs").glob("*.json")))
    return sorted(open_runs(files, reading, host), key=lambda run: run.time or "", reverse=True)


def _next_boot_differs(subject: Subject) -> list[str]:
    facts, reasons = subject.case.facts, []
    with suppress(NoEvidence):
        coming, running = next_kernel(facts.host), kernel.release(facts).text
        if coming not in (None, running):
            reasons.append(f"the next boot takes kernel {coming}, not {running}")
    with suppress(NoEvidence):
        if lost := _isolation_lost_at_next_boot(facts):
            reasons.append(f"the next boot lacks {' '.join(lost)}")
    with suppress(NoEvidence):
        if (trial := read_trial(facts)) and trial.state == "running":
            reasons.append("this boot is a trial, and 'rttune confirm' has not kept its arguments")
    if booted_label(facts):
        reasons.append("this boot was started for a campaign's trial, and the next one differs")
    # Without systemd, an init script may be what repeats it at every boot.
    if (
        subject.applied.persistent is None
        and subject.applied.intent
        and facts.host.exists("/run/systemd/system")
    ):
        reasons.append("the profile was applied with --runtime-only, and ends with this boot")
    return reasons


def _isolation_lost_at_next_boot(facts: Facts) -> list[str]:
    if (line := next_line(facts.host)) is None:
        return []
    with suppress(NoEvidence):
        line += " " + kernel.config(facts).options.get("CMDLINE", "").strip('"')
    coming = {word.text for word in parse_cmdline(line).arguments}
    running = (word.text for word in cmdline(facts).arguments if word.name in _ISOLATION)
    return [text for text in running if text not in coming]
