"""Counting the bus cycles of the measuring thread with perf."""

import re
import signal
import subprocess
from contextlib import suppress

from rttune.facts.cpuset import CpuSet
from rttune.host import children, commands

# The thread is switched out once per wake-up, so the ratio does not depend on when perf attaches.
_STAT = ("stat", "-x", ",", "-e", "bus-cycles,context-switches")
_LIMIT_S = 30


def _count(output: str, event: str) -> int | None:
    """A hybrid CPU has a line for each type of core, such as ``cpu_core/bus-cycles/``."""
    counts = re.findall(rf"^(\d{{1,20}}),[^,]*,(?:\w+/)?{event}/?,", output, re.MULTILINE)
    return sum(map(int, counts)) if counts else None


def cycles_per_wake_up(output: str) -> float | None:
    cycles, switches = _count(output, "bus-cycles"), _count(output, "context-switches")
    return round(cycles / switches, 3) if cycles and switches else None


def obstacle() -> str | None:
    """Why bus cycles cannot be counted here; None if they can."""
    try:
        done = commands.run([children.find_program("perf"), *_STAT, "true"], timeout_s=_LIMIT_S)
    except commands.ProgramMissing:
        return "perf is not installed"
    if _count(done.stderr, "bus-cycles"):
        return None
    if re.search(r"^\d+,.*bus-cycles.u|paranoid", done.stderr, re.MULTILINE):
        return "perf needs root to count in the kernel"
    return "perf counts no bus cycles on this machine"


def _measuring_thread() -> int | None:
    import psutil

    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.name() == "cyclictest":
                for thread in process.threads():
                    if thread.id != process.pid:
                        return thread.id
    return None


class BusCounter:
    def __init__(self, cpus: CpuSet) -> None:
        self._cpus = cpus
        self._perf: subprocess.Popen[bytes] | None = None

    def attach(self) -> None:
        """Call it while the probe runs. It does nothing once it has found the thread."""
        if self._perf is None and (thread := _measuring_thread()):
            self._perf = children.spawn(
                [children.find_program("perf"), *_STAT, "-t", str(thread)],
                self._cpus,
                env={"PATH": commands.SYSTEM_PATH, "LC_ALL": "C"},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            )

    def finish(self) -> float | None:
        if self._perf is None:
            return None
        with children.ending(self._perf), suppress(subprocess.TimeoutExpired):
            self._perf.send_signal(signal.SIGINT)
            return cycles_per_wake_up(self._perf.communicate(timeout=_LIMIT_S)[1].decode("latin-1"))
        return None
