"""A tracefs instance of our own, which leaves every other trace alone and never outlives us."""

import itertools
import os
import re
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from rttune.errors import RttuneError, as_user_error
from rttune.facts.cpuset import CpuSet
from rttune.facts.tracing import OWN_INSTANCE, TRACEFS
from rttune.host.cleanup import run_afterwards
from rttune.host.pipes import PipeReader
from rttune.host.writable import WritableHost

_SYNTHETIC = re.compile(r"^(rttune_[a-z_]+_[0-9]{1,9}_[0-9]+)_", re.MULTILINE)
_LOSSES = re.compile(r"^(?:overrun|commit overrun|dropped events): ([0-9]+)$", re.MULTILINE)
_BACKLOG = re.compile(r"entries: ([0-9]+)\n.*oldest event ts: +([0-9]+\.[0-9]+)", re.DOTALL)
# The kernel refuses to remove an instance while it has a trigger, or a dying process still has a
# file open in it, and a trigger while another uses its variables. Synthetic events are global, and
# ours bear their instance's name. Truncating that file would remove everybody's.
_REMOVE = r"""
untrigger() {
    took=
    for event in $(cat "$1/set_event"); do
        file=$1/events/${event%%:*}/${event#*:}/trigger
        while read -r trigger; do
            case $trigger in hist:*) echo "!${trigger% [[]*}" >>"$file" && took=yes ;; esac
        done <<END
$(cat "$file")
END
    done
    [ "$took" ]
}
for _ in 1 2 3 4 5 6 7 8 9 10; do
    left=
    for path; do
        for _ in 1 2 3 4 5 6; do untrigger "$path" || break; done
        [ ! -d "$path" ] || rmdir -- "$path" || left=yes
        all=${path%/instances/*}/synthetic_events
        for name in $(grep -o "^$(echo "${path##*/}" | tr - _)_[a-z]*" "$all"); do
            echo "!$name" >>"$all" || left=yes
        done
    done
    [ "$left" ] || exit
    sleep 1
done"""
# An instance inherits its options from the top level, where anybody may have changed them.
_PLAIN_TEXT = {"context-info": 1, "latency-format": 0, "raw": 0, "hex": 0, "bin": 0, "fields": 0}
_QUIET = {"stacktrace": 0, "userstacktrace": 0}
_READ_BYTES = 256 * 1024
_serial = itertools.count()


class TraceInstance:
    """It records nothing before ``start``. Set the clock first: a change empties the buffer."""

    def __init__(self, path: Path, in_use: int) -> None:
        self.path = path
        # After kill -9 the instance stays until every child that inherited this descriptor ends.
        self.in_use = in_use
        self._pipes: dict[int | None, PipeReader] = {}

    def write(self, name: str, value: str) -> None:
        with _explaining_refusal(self.path / name, value):
            WritableHost().write_attribute(str(self.path / name), value)

    def add_trigger(self, event: str, trigger: str) -> None:
        _append(self.path / f"events/{event.replace(':', '/')}/trigger", trigger)

    def synthetic_name(self, word: str) -> str:
        return f"{self.path.name.replace('-', '_')}_{word}"

    def add_synthetic_event(self, word: str, fields: str) -> None:
        """It is removed with the instance."""
        _append(self.path.parents[1] / "synthetic_events", f"{self.synthetic_name(word)} {fields}")

    def has_event(self, event: str) -> bool:
        return (self.path / f"events/{event.replace(':', '/')}").is_dir()

    def enable(self, event: str, filter: str = "") -> bool:
        """Switch on ``system:name`` or ``system/name``; False if this kernel has no such event."""
        folder = f"events/{event.replace(':', '/')}"
        if not self.has_event(event):
            return False
        if filter:
            self.write(f"{folder}/filter", filter)
        self.write(f"{folder}/enable", "1")
        return True

    def set_cpus(self, cpus: Collection[int]) -> None:
        self.write("tracing_cpumask", CpuSet(cpus).mask())

    def set_clock(self, clock: str) -> None:
        """``mono`` is the CLOCK_MONOTONIC of user space."""
        self.write("trace_clock", clock)

    def set_buffer_size(self, size_kib: int, cpus: Collection[int] = ()) -> None:
        """The size for each of ``cpus``, or for every CPU; 1,408 KiB unless this is called.

        The kernel resizes a buffer in a worker on its own CPU, and waits for that: call this only
        before a real-time task takes the CPU, which may never let the worker run.
        """
        for folder in [f"per_cpu/cpu{cpu}/" for cpu in sorted(cpus)] or [""]:
            self.write(f"{folder}buffer_size_kb", str(size_kib))

    def start(self) -> None:
        self.write("tracing_on", "1")

    def stop(self) -> None:
        self.write("tracing_on", "0")

    def read_lines(self, cpu: int | None = None) -> list[str]:
        """Take the next batch of lines out of the buffer. It never waits: none means none yet."""
        if cpu not in self._pipes:
            path = self.path / ("trace_pipe" if cpu is None else f"per_cpu/cpu{cpu}/trace_pipe")
            self._pipes[cpu] = PipeReader(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
        return self._pipes[cpu].drain(_READ_BYTES)

    def backlog(self, cpu: int) -> tuple[int, float]:
        """How many events wait in a CPU's ring, and the time of the oldest."""
        found = _BACKLOG.match((self.path / f"per_cpu/cpu{cpu}/stats").read_text())
        return (int(found[1]), float(found[2])) if found else (0, 0)

    def lost_events(self) -> int:
        """How many events were overwritten or dropped before they could be read."""
        stats = (path.read_text() for path in self.path.glob("per_cpu/cpu*/stats"))
        return sum(int(count) for text in stats for count in _LOSSES.findall(text))

    def close(self) -> None:
        while self._pipes:
            os.close(self._pipes.popitem()[1].descriptor)


def _explaining_refusal(path: Path, value: str) -> AbstractContextManager[None]:
    remedy = f"{TRACEFS}/error_log or dmesg may say why."
    return as_user_error(OSError, f"The kernel refused '{value[:60]}' for {path}", remedy)


def _append(path: Path, line: str) -> None:
    with _explaining_refusal(path, line):
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)
        with open(descriptor, "wb", buffering=0) as file:
            file.write(f"{line}\n".encode())


def require_tracefs(root: str = "") -> Path:
    """The folder of instances; an error with its remedy if this user cannot make one there."""
    instances = Path(f"{root}{TRACEFS}/instances")
    if not root and os.geteuid() != 0:
        raise RttuneError("Tracing needs root.", "Run the same command with sudo.")
    if not instances.is_dir():
        raise RttuneError(
            f"tracefs is not mounted on {TRACEFS}.",
            f"Mount it with: mount -t tracefs nodev {TRACEFS}\n"
            "That takes a kernel with CONFIG_FTRACE, and the host rather than a container.",
        )
    return instances


def _remove_abandoned(instances: Path) -> None:
    """Clear up after an rttune that was killed together with its remover."""
    names = set(os.listdir(instances))
    with suppress(OSError):
        events = (instances.parent / "synthetic_events").read_text(errors="replace")
        names.update(name.replace("_", "-") for name in _SYNTHETIC.findall(events))
    owned = filter(None, map(OWN_INSTANCE.fullmatch, names))
    if paths := [instances / own[0] for own in owned if not os.path.exists(f"/proc/{own['pid']}")]:
        with removed_afterwards(paths):
            pass


@contextmanager
def removed_afterwards(paths: Collection[Path], cpus: Collection[int] = ()) -> Iterator[int]:
    """These instances go on leaving, or once nobody holds the descriptor that this gives."""
    with run_afterwards(_REMOVE, list(map(str, paths)), cpus) as in_use:
        try:
            yield in_use
        finally:
            for path in paths:
                with suppress(OSError):
                    os.rmdir(path)


@contextmanager
def trace_instance(
    purpose: str, root: str = "", housekeeping: Collection[int] = ()
) -> Iterator[TraceInstance]:
    """A stopped, empty instance. ``purpose``, a lower-case word, goes into its name.

    The process that removes it waits on the ``housekeeping`` CPUs, by default on the caller's.
    """
    instances = require_tracefs(root)
    _remove_abandoned(instances)
    path = instances / f"rttune-{purpose}-{os.getpid()}-{next(_serial)}"
    with removed_afterwards([path], housekeeping) as in_use:
        with as_user_error(
            OSError,
            f"Cannot make a trace instance in {instances}",
            "It takes a writable tracefs, free memory for its buffers, and a kernel that "
            "lockdown does not hold in confidentiality mode.",
        ):
            os.mkdir(path)
        instance = TraceInstance(path, in_use)
        try:
            instance.stop()
            for option, value in (_PLAIN_TEXT | _QUIET).items():
                if (instance.path / "options" / option).exists():
                    instance.write(f"options/{option}", str(value))
            yield instance
        finally:
            instance.close()
