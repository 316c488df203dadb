"""Running hwlatdetect, which finds the stalls of hardware and firmware.

It reads the kernel's hwlat tracer, whose one thread takes the CPUs of tracing_cpumask in turn, a
window each. hwlatdetect's own options do not serve to steer that: in rt-tests 2.4 --cpu-list writes
a mask that the kernel refuses past CPU 31 and never puts the old one back, and --window fails when
it has to shrink the width.
"""

import math
import os
import re
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rttune.errors import as_user_error
from rttune.facts.base import Facts
from rttune.facts.cpuset import CpuSet
from rttune.facts.tracing import TRACEFS
from rttune.host import children
from rttune.host.cleanup import run_afterwards
from rttune.host.live import LiveHost
from rttune.host.signals import handle
from rttune.latency.run import CpuRow, Measurement, Setup
from rttune.latency.targets import Placement, Started, running

_HWLAT_THRESHOLD_US = 10
_MASK = "tracing_cpumask"
_MODE, _WIDTH, _WINDOW = (f"hwlat_detector/{name}" for name in ("mode", "width", "window"))
_USUAL_WINDOW_S = 1.0
# hwlatdetect looks every 0.1 s, and drops all but the first sample that it finds then.
SHORTEST_WINDOW_S = 0.25
_START_UP_S = 1.0
_LOOK_EVERY_S = SHORTEST_WINDOW_S / 8


@contextmanager
def on_firmware(facts: Facts, place: Placement, budget_us: float) -> Iterator[Started]:
    """``host_cpus`` fills with the CPUs that the tracer is seen to sample."""
    assert isinstance(facts.host, LiveHost)
    root, program = facts.host.root, children.find_program("hwlatdetect")
    threshold = max(1, min(_HWLAT_THRESHOLD_US, int(budget_us)))
    options = [f"--duration={math.ceil(place.duration_s)}", f"--threshold={threshold}", "--watch"]
    setup = Setup("hw", place.duration_s, command=shlex.join(["hwlatdetect", *options]))
    with steered(root, place.cpus, place.duration_s, place.housekeeping) as in_use:
        process = children.spawn(
            [program, *options],
            place.housekeeping,
            prepare=lambda: handle(signal.SIG_DFL, signal.SIGINT, signal.SIGHUP),
            last_signal=signal.SIGINT,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
            pass_fds=in_use,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        with running(process, setup) as started, visits(root) as sampled:
            yield started._replace(host_cpus=sampled)


def with_rows(measurement: Measurement, started: Started) -> Measurement:
    """rt-tests 2.4 names no CPU for a stall, so each row has the run's maximum as its bound."""
    rows = (CpuRow(cpu, measurement.max_us) for cpu in sorted(started.host_cpus))
    return measurement._replace(cpus=tuple(rows))


def unreached(measurement: Measurement, place: Placement) -> tuple[str, ...]:
    """The caveat for real-time CPUs without a row."""
    missed = place.cpus - CpuSet(row.cpu for row in measurement.cpus if row.cpu is not None)
    if not missed:
        return ()
    caveat = f"hwlatdetect was not seen to sample {missed.named()}"
    needed_s = math.ceil(seconds_to_reach(place.cpus))
    if (measurement.duration_s or 0) < needed_s:
        return (f"{caveat}: a run of {needed_s} s reaches every real-time CPU.",)
    return (f"{caveat}: tracefs may not be mounted, or a cpuset may keep the tracer out.",)


def window_s(cpus: CpuSet, duration_s: float) -> float:
    """Short enough for two turns on each CPU, where that can be."""
    fitting_s = (duration_s - _START_UP_S) / (2 * max(len(cpus), 1))
    return min(max(fitting_s, SHORTEST_WINDOW_S), _USUAL_WINDOW_S)


def seconds_to_reach(cpus: CpuSet) -> float:
    return _START_UP_S + 2 * len(cpus) * SHORTEST_WINDOW_S


def _in_order(settings: dict[str, str]) -> list[tuple[str, str]]:
    """The kernel refuses any write that would leave the width past the window."""
    return [(_WIDTH, "1"), *sorted(settings.items(), key=lambda setting: setting[0] == _WIDTH)]


@contextmanager
def steered(
    root: str, cpus: CpuSet, duration_s: float, housekeeping: CpuSet
) -> Iterator[tuple[int, ...]]:
    """Aim the tracer at ``cpus``. Gives the descriptors for hwlatdetect to hold.

    A process of its own puts the settings back once nobody holds them, so after kill -9 too.
    """
    folder = Path(root + TRACEFS)
    if not cpus or not (folder / _WINDOW).exists():
        yield ()
        return
    window_us = round(window_s(cpus, duration_s) * 1e6)
    wanted = {_MASK: cpus.mask(), _WINDOW: str(window_us), _WIDTH: str(window_us // 2)}
    if (folder / _MODE).exists():
        wanted[_MODE] = "round-robin"
    # The mode's file lists all modes, with the present one in brackets.
    before = {
        name: re.sub(r".*\[(.*)\].*", r"\1", (folder / name).read_text().strip()) for name in wanted
    }
    undo = (f"echo {shlex.quote(value)} >{name}" for name, value in _in_order(before))
    with run_afterwards("; ".join(undo), cpus=housekeeping, cwd=folder) as in_use:
        for name, value in _in_order(wanted):
            with as_user_error(
                OSError,
                f"Cannot write {value} to {TRACEFS}/{name}",
                "It takes a writable tracefs, and no other user of the hwlat tracer.",
            ):
                (folder / name).write_text(f"{value}\n")
        yield (in_use,)


def _find_thread(root: str) -> Path | None:
    for stat in Path(f"{root}/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if re.match(rb"\d+ \(hwlatd\) \S 2 ", stat.read_bytes()):  # a child of kthreadd
                return stat
    return None


def _note_visits(root: str, sampled: dict[int, int], done: threading.Event) -> None:
    """The thread sleeps only after a sample, and on the CPU where it took it."""
    stat: Path | None = None
    first_seen: dict[int, float] = {}
    while not done.wait(_LOOK_EVERY_S if stat else 4 * _LOOK_EVERY_S):
        if (stat := stat or _find_thread(root)) is None:
            continue
        try:
            fields = stat.read_bytes().rpartition(b")")[2].split()
        except OSError:
            stat, first_seen = None, {}
            continue
        now = time.monotonic()
        if fields[:1] == [b"S"]:
            first_seen.setdefault(int(fields[36]), now)
        # hwlatdetect does not collect a sample from its last moments.
        sampled.update({cpu: cpu for cpu, at in first_seen.items() if now - at > SHORTEST_WINDOW_S})


@contextmanager
def visits(root: str) -> Iterator[dict[int, int]]:
    """Its keys grow into the CPUs on which the tracer has finished a sample."""
    sampled: dict[int, int] = {}
    done = threading.Event()
    watcher = threading.Thread(target=_note_visits, args=(root, sampled, done), daemon=True)
    watcher.start()
    try:
        yield sampled
    finally:
        done.set()
        watcher.join()
