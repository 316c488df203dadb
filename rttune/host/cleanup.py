"""A child that undoes something when rttune is done with it, or has died, by kill -9 too."""

import signal
import subprocess
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rttune.host import children
from rttune.host.signals import ignore_stop_signals


@contextmanager
def run_afterwards(
    script: str, arguments: Sequence[str] = (), cpus: Collection[int] = (), cwd: Path | None = None
) -> Iterator[int]:
    """Run a shell script on leaving, or once nobody holds the descriptor that this gives.

    A child that inherits the descriptor therefore delays the script until it has ended.
    """
    shell = children.spawn(
        ["/bin/sh", "-c", f"read -r _\n{script}", "sh", *arguments],
        cpus,
        prepare=ignore_stop_signals,
        last_signal=signal.SIGCONT,  # which leaves it running
        cwd=cwd,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    assert shell.stdin is not None
    try:
        yield shell.stdin.fileno()
    finally:
        shell.communicate(b"\n")
