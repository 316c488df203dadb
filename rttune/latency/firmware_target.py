"""Starting hwlatdetect, which finds the stalls of hardware and firmware."""

import math
import os
import shlex
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from rttune.facts.base import Facts
from rttune.facts.cpuset import CpuSet
from rttune.host import children
from rttune.host.live import LiveHost
from rttune.latency import hwlat_tracer
from rttune.latency.run import CpuRow, Measurement, Setup
from rttune.latency.targets import Placement, Started, on_signals, running

_HWLAT_THRESHOLD_US = 10


@contextmanager
def on_firmware(facts: Facts, place: Placement, budget_us: float) -> Iterator[Started]:
    """``host_cpus`` fills with the CPUs that the tracer is seen to sample."""
    assert isinstance(facts.host, LiveHost)
    root, program = facts.host.root, children.find_program("hwlatdetect")
    threshold = max(1, min(_HWLAT_THRESHOLD_US, int(budget_us)))
    options = [f"--duration={math.ceil(place.duration_s)}", f"--threshold={threshold}", "--watch"]
    setup = Setup("hw", place.duration_s, command=shlex.join(["hwlatdetect", *options]))
    with hwlat_tracer.steered(root, place.cpus, place.duration_s, place.housekeeping) as in_use:
        process = children.spawn(
            [program, *options],
            place.housekeeping,
            prepare=lambda: on_signals(signal.SIG_DFL),
            last_signal=signal.SIGINT,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
            pass_fds=in_use,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        with running(process, setup) as started, hwlat_tracer.visits(root) as sampled:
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
    needed_s = math.ceil(hwlat_tracer.seconds_to_reach(place.cpus))
    if (measurement.duration_s or 0) < needed_s:
        return (f"{caveat}: a run of {needed_s} s reaches every real-time CPU.",)
    return (f"{caveat}: tracefs may not be mounted, or a cpuset may keep the tracer out.",)
