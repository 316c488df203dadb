"""A process that places the user's program, saves what it prints, and ends all of it.

It outlives rttune, so that the program gets its SIGINT, its time to stop and a reader for its last
words even after kill -9. A line on standard input, or the end of it, interrupts the program. On
standard output it tells that the program runs, and then its ``Ending``.
"""

import fcntl
import json
import os
import select
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, NamedTuple

from rttune.host import subreaper
from rttune.host.pipes import write_line
from rttune.host.signals import STOP_SIGNALS, handle, ignore_stop_signals

STARTED = "started"
TERM_GRACE_S = 2.0
_POLL_S = 0.05
_PIPE_BYTES = 1 << 20
_LEAF = "rttune-probe"

Step = Literal["cgroup", "cpu", "policy", "exec"]
Interruption = Literal["duration", "request", "flood", "disk"]


class Orders(NamedTuple):
    program: str  # its path
    cpu: int | None
    cgroup: str | None  # the folder of the partition that owns the CPU
    priority: int  # 0: normal scheduling
    duration_s: float
    grace_s: float  # from SIGINT to SIGTERM
    output: str
    errors: str
    limit_bytes: int  # of both files together


class Ending(NamedTuple):
    refused: Step | None = None  # the program never ran
    errno: int = 0  # of that step, or of a write to the disk
    status: int | None = None  # negative for a signal; None if it had to be killed
    lasted_s: float = 0  # until it ended or was interrupted
    interrupted: Interruption | None = None
    forced: bool = False  # SIGINT did not end all of it
    left_behind: int = 0  # processes that outlived a program that ended by itself
    silent_s: float = 0  # at the end of ``lasted_s``
    longest_pause_s: float = 0  # between two pieces of output before that
    answered: bool = False  # it printed something after that


class _Refused(Exception):
    pass


class _Capture:
    """The pipes are polled: a reader that waits would be woken from the real-time CPU."""

    def __init__(self, orders: Orders) -> None:
        self._room = orders.limit_bytes
        self._files: dict[int, int] = {}
        self.write_ends = []
        for path in (orders.output, orders.errors):
            read_end, write_end = os.pipe()
            os.set_blocking(read_end, False)
            with suppress(OSError):
                fcntl.fcntl(read_end, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            self._files[read_end] = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)
            self.write_ends.append(write_end)
        self.trouble: Interruption | None = None
        self.errno = 0
        self.printed_at: float | None = None
        self.longest_pause_s = 0.0

    def drain(self) -> int:
        """Gives the size of the larger piece."""
        sizes = [0]
        for index, (pipe, file) in enumerate(self._files.items()):
            with suppress(BlockingIOError):
                piece = os.read(pipe, _PIPE_BYTES)
                sizes.append(len(piece))
                self._save(piece, file)
                if piece and index == 0:
                    now = time.monotonic()
                    self.longest_pause_s = max(self.longest_pause_s, now - (self.printed_at or now))
                    self.printed_at = now
        return max(sizes)

    def _save(self, piece: bytes, file: int) -> None:
        """What cannot be saved is still read, or the program would block while it stops."""
        if self.trouble is None and len(piece) > self._room:
            self.trouble = "flood"
        self._room -= len(piece)
        try:
            while piece and self.trouble is None:
                piece = piece[os.write(file, piece) :]
        except OSError as error:
            self.trouble, self.errno = "disk", error.errno or 0


def _cgroup_to_join(partition: str) -> str:
    """A cgroup that hands controllers to its children, as a slice does, takes no process itself."""
    with suppress(FileNotFoundError), open(f"{partition}/cgroup.subtree_control") as file:
        if file.read().strip():
            os.makedirs(f"{partition}/{_LEAF}", exist_ok=True)
            return f"{partition}/{_LEAF}"
    return partition


def _become_program(orders: Orders, argv: list[str], outputs: list[int], refusal: int) -> None:
    step: Step = "exec"
    try:
        os.setsid()
        subreaper.die_with_parent()
        for target, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), *outputs]):
            os.dup2(descriptor, target)
        handle(signal.SIG_DFL, *STOP_SIGNALS, signal.SIGQUIT, signal.SIGPIPE, signal.SIGXFSZ)
        step = "cgroup"
        if orders.cgroup:
            with open(f"{_cgroup_to_join(orders.cgroup)}/cgroup.procs", "w") as file:
                file.write("0")
        step = "cpu"
        if orders.cpu is not None:
            os.sched_setaffinity(0, [orders.cpu])
        step = "policy"
        if orders.priority:
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(orders.priority))
        step = "exec"
        os.execv(orders.program, argv)
    except OSError as error:
        os.write(refusal, json.dumps([step, error.errno]).encode())
    finally:
        os._exit(127)


def _signal(pids: Iterable[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)
            os.kill(pid, signal.SIGCONT)


def _demoted() -> list[int]:
    """A thread that spins at FIFO keeps the others on its CPU from a signal, and from exiting."""
    family = subreaper.descendants(os.getpid())
    for pid in family:
        with suppress(OSError):
            for tid in os.listdir(f"/proc/{pid}/task"):
                with suppress(OSError):
                    os.sched_setscheduler(int(tid), os.SCHED_OTHER, os.sched_param(0))
    return family


class _RunningProgram:
    def __init__(self, orders: Orders, argv: list[str]) -> None:
        self._orders, self._capture = orders, _Capture(orders)
        self._status: int | None = None
        read_end, write_end = os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            _become_program(orders, argv, self._capture.write_ends, write_end)
        for descriptor in (write_end, *self._capture.write_ends):
            os.close(descriptor)
        if refusal := os.read(read_end, 256):
            raise _Refused(*json.loads(refusal))

    def _any_left(self) -> bool:
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._pid and self._status is None:
                    self._status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _pause(self, listen: bool = False) -> bool:
        """Whether rttune has spoken, or is gone."""
        hurry = self._capture.drain() >= _PIPE_BYTES // 16
        return bool(select.select([0] if listen else [], [], [], 0 if hurry else _POLL_S)[0])

    def _run(self, until: float) -> Interruption | None:
        while self._any_left() and self._status is None:
            if self._pause(listen=True):
                return "request"
            if self._capture.trouble or time.monotonic() >= until:
                self._any_left()
                return (self._capture.trouble or "duration") if self._status is None else None
        return None

    def _outlasts(self, seconds: float, or_only_its_children: bool = False) -> bool:
        until = time.monotonic() + seconds
        while self._any_left() and time.monotonic() < until:
            if or_only_its_children and self._status is not None:
                break
            self._pause()
        return self._any_left()

    def _interrupt(self) -> bool:
        """Whether that ended it. Nobody gets SIGINT twice: many take a second as 'stop at once'."""
        until, told = time.monotonic() + self._orders.grace_s, None
        if self._status is None:
            told = self._pid
            with suppress(OSError):
                os.killpg(told, signal.SIGINT)
                os.killpg(told, signal.SIGCONT)
            # It may pass the signal on itself to those that left its group.
            self._outlasts(self._orders.grace_s, or_only_its_children=True)
        for pid in subreaper.descendants(os.getpid()):
            with suppress(OSError):
                if os.getpgid(pid) != told:
                    _signal([pid], signal.SIGINT)
        return not self._outlasts(until - time.monotonic())

    def supervise(self) -> Ending:
        capture, started_at = self._capture, time.monotonic()
        interrupted = self._run(started_at + self._orders.duration_s)
        ended_at, printed_at = time.monotonic(), capture.printed_at
        ending = Ending(
            lasted_s=ended_at - started_at,
            left_behind=0 if interrupted else len(subreaper.descendants(os.getpid())),
            silent_s=ended_at - (printed_at or started_at),
            longest_pause_s=capture.longest_pause_s,
        )
        if not self._interrupt():
            ending = ending._replace(forced=True)
            _signal(_demoted(), signal.SIGTERM)
            self._outlasts(TERM_GRACE_S)
        capture.drain()
        return ending._replace(
            errno=capture.errno,
            status=self._status,
            interrupted=capture.trouble or interrupted,
            answered=capture.printed_at != printed_at,
        )


def _tell(message: object) -> None:
    write_line(1, json.dumps(message))


def _tidy(orders: Orders) -> None:
    if orders.cgroup:
        with suppress(OSError):
            os.rmdir(f"{orders.cgroup}/{_LEAF}")
    for path in (orders.output, orders.errors):
        with suppress(OSError):
            if not os.path.getsize(path):
                os.unlink(path)


def main() -> None:
    orders, argv = Orders(*json.loads(sys.argv[1])), sys.argv[2:]
    ignore_stop_signals()
    subreaper.adopt_orphans()
    try:
        program = _RunningProgram(orders, argv)
        _tell(STARTED)
        ending = program.supervise()
    except _Refused as refusal:
        ending = Ending(*refusal.args)
    finally:
        _signal(_demoted(), signal.SIGKILL)
        subreaper.kill_descendants()
        _tidy(orders)
    _tell(ending)
