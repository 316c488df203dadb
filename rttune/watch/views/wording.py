"""A watch's record in words, the same in every output."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rttune.audit.rule import Case
from rttune.latency.views.spikes_wording import SpikeFinding, findings_of
from rttune.latency.wording import describe_seconds, figure
from rttune.render.page import describe_time
from rttune.text import plural
from rttune.watch.record import DelayEvent, WatchNote, WatchRecord

DELAY_HEADINGS = ("thread", "delay", "count", "p50 us", "p99 us", "p99.99 us", "max us", "over")
COUNT_HEADINGS = ("thread", "CPUs", "policy", "restarts", "faults", "preempted", "mean wait us")
TIMELINE_TITLE = "The worst delay over time, on a log scale"
EVENTS_TITLE = "The worst delays over the threshold (UTC)"
NOTES_TITLE = "Notes (UTC)"
BLIND_SPOTS_TITLE = "What a watch does not see"
EMULATED = "Emulated: its delays say nothing about hardware."
UNTIMED = "No delay was timed."
_PERCENTILES = (50, 99, 99.99)
_RESULTS = {"pass": "passed", "fail": "failed", "incomplete": "is incomplete"}
_AGE_UNITS_S = {"day": 86400, "hour": 3600, "minute": 60}


def describe_delay(delay_us: float) -> str:
    return f"{delay_us:,.1f}" if delay_us < 100 else f"{delay_us:,.0f}"


def describe_moment(time: str) -> str:
    return time[:19].replace("T", " ")


def describe_watch(record: WatchRecord) -> str:
    state = "" if record.finished else ", and not ended when this was written"
    return f"{describe_seconds(record.seconds)} from {describe_time(record.started)}{state}"


def describe_threshold(record: WatchRecord) -> str:
    return f"{figure(record.threshold_us)} us"


def describe_machine_counts(record: WatchRecord) -> str:
    smis = "not counted" if record.smis is None else f"{record.smis:,}"
    return f"foreign interrupts {record.foreign_interrupts:,}, SMIs {smis}, drift {record.drifts:,}"


def describe_age(record: WatchRecord, now_s: float) -> str:
    """Of the last that it saw."""
    try:
        start_s = datetime.fromisoformat(record.started.replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError):
        return "at an unknown time"
    age_s = now_s - start_s - record.seconds
    for unit, unit_s in _AGE_UNITS_S.items():
        if age_s >= unit_s:
            return f"{plural(int(age_s // unit_s), unit)} ago"
    return "just now" if age_s > -60 else "ahead of this clock"


def watch_facts(record: WatchRecord) -> list[tuple[str, str]]:
    return [
        ("Watch", f"{record.id}, {describe_watch(record)}"),
        ("Machine", ", ".join(filter(None, (record.host, record.kernel, record.profile)))),
        ("Threshold", describe_threshold(record)),
        ("Counted", describe_machine_counts(record)),
    ]


def caveats(record: WatchRecord, this_boot: bool, case: Case) -> list[str]:
    """Why a record does not speak for the machine as it is now."""
    said = [EMULATED] if record.emulated else []
    if not this_boot:
        said.append("It is of an earlier boot, and says nothing of the present one.")
    if (record.profile, record.realtime_cpus) != (case.profile.name, str(case.cpus.realtime)):
        cpus = record.realtime_cpus or "none"
        said.append(f"It was made on other terms: profile {record.profile}, real-time CPUs {cpus}.")
    return said


def remarks(record: WatchRecord, caveats: Sequence[str]) -> list[str]:
    """The caveats and the record's own reasons, of which one may be the emulation."""
    twice = "This machine is emulated" if EMULATED in caveats else ()
    return [*caveats, *(reason for reason in record.reasons if not reason.startswith(twice))]


def describe_result(record: WatchRecord, caveats: Sequence[str]) -> str:
    so_far = "" if record.finished else " so far"
    doubt = ", but does not speak for this machine as it is" if caveats else ""
    return f"The latest watch {_RESULTS[record.result]}{so_far}{doubt}."


def describe_no_events(record: WatchRecord) -> str:
    delays = [series for thread in record.threads for series in thread.delays]
    if any(series.over_threshold for series in delays):
        return "They were counted, but none was caught."
    return "None." if delays else UNTIMED


def describe_stack(frames: Sequence[str]) -> str:
    return " < ".join(frames)


def delay_rows(record: WatchRecord) -> Iterator[tuple[str, ...]]:
    for thread in record.threads:
        for delays in thread.delays:
            figures = (*map(delays.percentile_us, _PERCENTILES), delays.max_us)
            counted = (thread.label, delays.kind, f"{delays.samples:,}")
            yield (*counted, *map(describe_delay, figures), f"{delays.over_threshold:,}")


def count_rows(record: WatchRecord) -> Iterator[tuple[str, ...]]:
    for thread in record.threads:
        counts = thread.counts
        yield (
            thread.label,
            thread.cpus,
            thread.schedule if thread.running else "gone",
            f"{thread.restarts:,}",
            f"{counts.minor_faults + counts.major_faults:,}",
            f"{counts.preemptions:,}",
            describe_delay(counts.waited_ns / counts.turns / 1e3) if counts.turns else "-",
        )


def describe_event(event: DelayEvent) -> str:
    return f"{describe_delay(event.delay_us)} us {event.kind} of {event.thread} on CPU {event.cpu}"


def event_findings(event: DelayEvent) -> list[SpikeFinding]:
    return findings_of(event.causes, event.unexplained)


def describe_note(note: WatchNote) -> str:
    counted = note.kind in ("interrupts", "faults", "smi") or note.total > 1
    lasting = describe_moment(note.until) != describe_moment(note.time)
    until = f" until {describe_moment(note.until)}" if lasting else ""
    return f"{note.text}: {note.total:,}{until}" if counted else note.text
