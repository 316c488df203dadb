"""Load from stress-ng on the housekeeping CPUs."""

import math
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rttune.errors import RttuneError, as_user_error, did_you_mean
from rttune.facts.cpuset import CpuSet
from rttune.host import children, commands
from rttune.host.cleanup import run_afterwards

# Sized so that no load fills the memory or the disk.
_NAMED_LOADS = {
    "cpu": "--cpu {workers}",
    "memory": "--vm {workers} --vm-bytes 10%",
    "io": "--io 1 --hdd 1 --hdd-bytes 128M",
}
# stress-ng ends by itself this long after the run should have, whatever becomes of rttune.
_SPARE_S = 300
# /tmp is often in memory, where an I/O load would reach no disk.
DISK_FOLDER = "/var/tmp"
NO_LOAD = "none"
LOAD_LOST = "stress-ng ended before the run did, so the load was not there throughout."


def chosen(names: tuple[str, ...], default: tuple[str, ...]) -> tuple[str, ...]:
    if NO_LOAD in names and len(names) > 1:
        raise RttuneError(f"--load {NO_LOAD} does not go with another load.", "Give one of them.")
    return () if NO_LOAD in names else names or default


def check_loads(names: Sequence[str]) -> None:
    if not names:
        return
    program = children.find_program("stress-ng")
    if "io" in names and not os.access(DISK_FOLDER, os.W_OK):
        raise RttuneError(
            f"The I/O load needs to write to {DISK_FOLDER}, and cannot.",
            "Leave out the load 'io', or make that folder writable.",
        )
    if others := [name for name in names if name not in _NAMED_LOADS]:
        known = commands.run([program, "--stressors"], timeout_s=60).stdout.split()
        for name in others:
            if name not in known:
                listing = "Give cpu, memory, io, or a name from 'stress-ng --stressors'."
                raise RttuneError(
                    f"There is no load '{name}'.",
                    did_you_mean(name, [*_NAMED_LOADS, *known], listing),
                )


def _options(names: Sequence[str], workers: str, cpus: str, duration_s: float) -> str:
    loads = (_NAMED_LOADS.get(name, f"--{name} {{workers}}") for name in names)
    stressors = " ".join(loads).format(workers=workers)
    # The samples of a command that ran for days take more than minutes to read.
    timeout_s = math.ceil(duration_s + max(_SPARE_S, duration_s / 10))
    return f"{stressors} --taskset {cpus} --timeout {timeout_s}"


def guest_options(names: Sequence[str], duration_s: float) -> str:
    """For the shell of a guest, which alone knows its vCPUs. The names are checked ones."""
    return _options(names, "$workers", "$others", duration_s) if names else ""


@contextmanager
def scratch_folder(cpus: CpuSet) -> Iterator[tuple[str, int]]:
    """A folder and a descriptor. The folder goes on leaving, or once nobody holds that."""
    parent = DISK_FOLDER if os.access(DISK_FOLDER, os.W_OK) else None
    with as_user_error(
        OSError, "Cannot make a folder for the load", f"Make room in {DISK_FOLDER}."
    ):
        folder = tempfile.mkdtemp(prefix="rttune-load-", dir=parent)
    with run_afterwards('rm -rf -- "$1"', [folder], cpus) as in_use:
        yield folder, in_use


@contextmanager
def under_load(
    names: Sequence[str], cpus: CpuSet, duration_s: float
) -> Iterator[Callable[[], bool]]:
    """Gives a function that tells whether the load is still running."""
    if not names:
        yield lambda: True
        return
    options = _options(names, str(len(cpus)), str(cpus), duration_s)
    argv = [children.find_program("stress-ng"), *options.split()]
    with scratch_folder(cpus) as (folder, in_use):
        process = children.spawn(
            argv,
            cpus,
            # On SIGTERM it ends its workers and removes their files.
            last_signal=signal.SIGTERM,
            cwd=folder,
            pass_fds=[in_use],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        with children.ending(process, grace_s=15):
            yield lambda: process.poll() is None
