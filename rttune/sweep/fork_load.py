"""The fork-and-copy load: each process forks a child that copies 1 MB, waits, and does it again."""

import select
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from rttune.errors import RttuneError
from rttune.facts.cpuset import CpuSet
from rttune.host import children

_ANSWER_LIMIT_S = 120
_PROGRAM = """\
import os, signal, time
source, forks, stopped = b"x" * 1_000_000, 0, []
signal.signal(signal.SIGTERM, lambda *_: stopped.append(True))
os.write(1, b"ready\\n")
start = time.monotonic()
while not stopped:
    if os.fork() == 0:
        bytearray(source)
        os._exit(0)
    os.wait()
    forks += 1
os.write(1, b"%f\\n" % (forks / (time.monotonic() - start)))
"""


def _answer(process: "subprocess.Popen[bytes]") -> bytes:
    assert process.stdout is not None
    ready = select.select([process.stdout], [], [], _ANSWER_LIMIT_S)[0]
    return process.stdout.readline() if ready else b""


def _start(stack: ExitStack, cpus: CpuSet) -> "subprocess.Popen[bytes]":
    try:
        process = children.spawn(
            [sys.executable, "-ISc", _PROGRAM, "rttune-fork-load"],
            cpus,
            children.leave_realtime,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise RttuneError(
            f"Cannot start a load on {cpus.named()}: {error}", "Try fewer loads."
        ) from None
    stack.enter_context(children.ending(process))
    return process


@contextmanager
def fork_load(count: int, cpus: CpuSet) -> Iterator[Callable[[], float | None]]:
    """Gives a function that ends the load: its forks per second, or None if any of it had died."""
    with ExitStack() as stack:
        processes = [_start(stack, cpus) for _ in range(count)]
        for process in processes:
            _answer(process)

        def finish() -> float | None:
            for process in processes:
                process.terminate()
            with suppress(ValueError):
                return round(sum(float(_answer(process)) for process in processes), 2)
            return None

        yield finish
