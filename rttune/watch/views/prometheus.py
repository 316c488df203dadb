"""A watch in Prometheus's text format, for node_exporter's textfile collector."""

import math
from collections.abc import Iterator, Mapping
from datetime import datetime

from rttune import __version__
from rttune.render.prometheus import heading, metric, sample, scalar
from rttune.watch.record import EXIT_CODES, Delays, WatchRecord

# Each is also the end of a bucket in the record, so the counts are exact.
_BOUNDS_US = (2, 5, 10, 20, 50, 100, 200, 500, 1000, *(2**n / 1e3 for n in range(21, 31, 2)))
_RECENT_S = 300
_COUNTS = {
    "minor_faults": "Page faults that needed no I/O.",
    "major_faults": "Page faults that waited for I/O.",
    "preemptions": "How often the thread lost its CPU while it could have run.",
}


def _seconds(microseconds: float) -> float:
    return round(microseconds / 1e6, 9)


def _histogram(labels: Mapping[str, str], delays: Delays) -> Iterator[str]:
    for bound_us in _BOUNDS_US:
        within = sum(bucket.samples for bucket in delays.histogram if bucket.up_to_us <= bound_us)
        yield sample(
            "watch_delay_seconds_bucket", {**labels, "le": f"{_seconds(bound_us)}"}, within
        )
    yield sample("watch_delay_seconds_bucket", {**labels, "le": "+Inf"}, delays.samples)
    yield sample("watch_delay_seconds_count", labels, delays.samples)


def _about(record: WatchRecord) -> Iterator[str]:
    info = {"version": __version__, "profile": record.profile, "kernel": record.kernel or ""}
    started = datetime.fromisoformat(record.started.replace("Z", "+00:00")).timestamp()
    recent = record.timeline_us[-math.ceil(_RECENT_S / record.slot_s) - 1 :]
    recent_us = max((us for us in recent if us is not None), default=None)
    gauges: dict[str, tuple[str, float | None]] = {
        "timestamp_seconds": ("When this was written.", int(started + record.seconds)),
        "start_time_seconds": ("When the watch began.", int(started)),
        "exit_code": ("0 pass, 1 fail, 3 incomplete, so far.", EXIT_CODES[record.result]),
        "traced": ("1 if delays are timed, 0 with the counters alone.", int(record.traced)),
        "threshold_seconds": ("A delay above this counts as over.", _seconds(record.threshold_us)),
        "recent_delay_max_seconds": (
            "The worst delay of the last five minutes, or of the last two slots if that is longer.",
            recent_us and _seconds(recent_us),
        ),
    }
    counters = {
        "foreign_interrupts": ("Foreign interrupts on real-time CPUs.", record.foreign_interrupts),
        "smis": ("System management interrupts.", record.smis),
        "drifts": ("Changes of the machine's tuning.", record.drifts),
    }
    yield metric("watch_info", "What is watched, and by which rttune. Always 1.", [(info, 1)])
    for name, (meaning, value) in gauges.items():
        yield scalar(f"watch_{name}", meaning, value)
    for name, (meaning, value) in counters.items():
        yield scalar(f"watch_{name}_total", meaning, value, "counter")


def _threads(record: WatchRecord) -> Iterator[str]:
    threads = [({"thread": thread.label}, thread) for thread in record.threads]
    running = [(labels, int(thread.running)) for labels, thread in threads]
    yield metric("watch_thread_running", "1 while the thread exists.", running)
    restarts = [(labels, thread.restarts) for labels, thread in threads]
    yield metric("watch_restarts_total", "How often it came back.", restarts, "counter")
    for name, meaning in _COUNTS.items():
        counts = [(labels, getattr(thread.counts, name)) for labels, thread in threads]
        yield metric(f"watch_{name}_total", meaning, counts, "counter")
    waited = [(labels, thread.counts.waited_ns / 1e9) for labels, thread in threads]
    yield metric("watch_waited_seconds_total", "Its time on a run queue.", waited, "counter")


def _delays(record: WatchRecord) -> Iterator[str]:
    series = [
        ({"thread": thread.label, "kind": delays.kind}, delays)
        for thread in record.threads
        for delays in thread.delays
    ]
    worst = [(labels, _seconds(delays.max_us)) for labels, delays in series]
    yield metric("watch_delay_max_seconds", "The worst delay since the watch began.", worst)
    over = [(labels, delays.over_threshold) for labels, delays in series]
    yield metric("watch_delays_over_total", "Delays over the threshold.", over, "counter")
    if series:
        yield heading("watch_delay_seconds", "Every delay that was timed.", "histogram")
    for labels, delays in series:
        yield from _histogram(labels, delays)


def watch_prometheus(record: WatchRecord) -> str:
    return "".join((*_about(record), *_threads(record), *_delays(record)))
