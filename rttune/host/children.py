"""Long-running child processes, which never outlive rttune."""

import ctypes
import os
import pwd
import shutil
import signal
import subprocess
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from rttune.host.commands import SYSTEM_PATH, Completed, ProgramMissing
from rttune.host.packages import install_command

_PR_SET_PDEATHSIG = 1
_OVERFLOW_ID = 65534
_POLL_S = 0.2
_prctl = ctypes.CDLL(None).prctl


def find_program(name: str) -> str:
    """Raises ProgramMissing, with the command that installs it."""
    found = shutil.which(name) or shutil.which(name, path=SYSTEM_PATH)
    if found is None:
        raise ProgramMissing(name, install_command(name))
    return found


def nobody() -> tuple[int, int]:
    """The user and the group for a child that is to give up root."""
    try:
        account = pwd.getpwnam("nobody")
    except KeyError:
        return _OVERFLOW_ID, _OVERFLOW_ID
    return account.pw_uid, account.pw_gid


def leave_realtime(tid: int = 0) -> None:
    """For ``prepare``: a real-time policy of rttune's own must not pass to a load."""
    if os.sched_getscheduler(tid) in (os.SCHED_FIFO, os.SCHED_RR):
        os.sched_setscheduler(tid, os.SCHED_OTHER, os.sched_param(0))


def spawn(
    argv: Sequence[str],
    cpus: Collection[int] = (),
    prepare: Callable[[], None] = lambda: None,
    last_signal: signal.Signals = signal.SIGKILL,
    **options: Any,
) -> "subprocess.Popen[bytes]":
    """Start a program on ``cpus``, in a session of its own so that Ctrl-C does not reach it.

    It gets ``last_signal`` when the calling thread ends, by kill -9 too. ``prepare`` runs in the
    child before that is arranged, because a change of user would cancel it.
    """
    parent = os.getpid()

    def in_child() -> None:
        if cpus:
            os.sched_setaffinity(0, cpus)
        prepare()
        _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(last_signal))
        if os.getppid() != parent:
            os._exit(1)

    options = {"stdin": subprocess.DEVNULL, "start_new_session": True} | options
    return subprocess.Popen(argv, preexec_fn=in_child, **options)


def end(process: "subprocess.Popen[bytes]", grace_s: float = 5) -> None:
    """Ask a child to stop, then kill it together with all that it has started."""
    import psutil

    if process.poll() is not None:
        return
    family = []
    with suppress(psutil.Error):
        family = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(grace_s)
    process.kill()
    # psutil checks the start time, so it never signals a stranger that got the same id.
    for member in family:
        with suppress(psutil.Error):
            member.kill()
    process.wait()


@contextmanager
def ending(process: "subprocess.Popen[bytes]", grace_s: float = 5) -> Iterator[None]:
    """However the block ends, the child is ended and its pipes are closed."""
    with process:
        try:
            yield
        finally:
            end(process, grace_s)


def collect(process: "subprocess.Popen[bytes]", give_up: Callable[[], bool]) -> Completed | None:
    """Wait for a child and its output. With None, it was given up on and has been ended."""
    with ending(process):
        while not give_up():
            with suppress(subprocess.TimeoutExpired):
                outputs = process.communicate(timeout=_POLL_S)
                texts = ((output or b"").decode(errors="replace") for output in outputs)
                return Completed(process.returncode, *texts)
    return None
