"""Reading a guest's boot on its serial console."""

import os
import re
import select
import time
from collections.abc import Callable
from typing import NamedTuple

from rttune.errors import RttuneError
from rttune.text import printable
from rttune.vm.initramfs import READY_MARK

_READY = re.compile(READY_MARK.encode() + rb" (\S+) (.*)\n")
_BANNER = b"Linux version"
_TAIL_BYTES = 1 << 16
_POLL_S = 0.1
_YARDSTICK_STEPS, _YARDSTICK_S = 1_000_000, 0.015
_MAX_SLOWNESS = 20


class Deadlines(NamedTuple):
    """Seconds from QEMU's start, on a machine of ordinary speed."""

    first_output_s: float
    ready_s: float


class Ready(NamedTuple):
    release: str
    realtime: bool


class BootFailed(Exception):
    def __init__(self, reason: str, silent: bool = False) -> None:
        super().__init__(reason)
        self.silent = silent


def slowness() -> float:
    """How many times slower than an ordinary machine this one runs now, busy or emulated."""
    start = time.monotonic()
    for _ in range(_YARDSTICK_STEPS):
        pass
    return min(max((time.monotonic() - start) / _YARDSTICK_S, 1), _MAX_SLOWNESS)


def last_words(output: bytes) -> str:
    lines = [line.strip() for line in output.decode(errors="replace").splitlines() if line.strip()]
    # A panic is followed by a long dump, and its cause comes just before it.
    panic = next((at for at, line in enumerate(lines) if "Kernel panic" in line), len(lines))
    return printable(" | ".join(lines[: panic + 1][-3:])[-600:]).rstrip(".")


def wait_until_ready(
    console: int, complaints: int, deadlines: Deadlines, cancelled: Callable[[], bool]
) -> Ready:
    """Read up to the ready mark. ``complaints`` is the file that holds QEMU's standard error."""
    start, seen, alive = time.monotonic(), b"", False
    scale = None
    while not (ready := _READY.search(seen)):
        if cancelled():
            raise RttuneError("Stopped before the guest was up.")
        waited_s = time.monotonic() - start
        limit_s = deadlines.ready_s if alive else deadlines.first_output_s
        if select.select([console], [], [], _POLL_S)[0]:
            chunk = os.read(console, _TAIL_BYTES)
            if not chunk:
                said = (last_words(seen), last_words(os.pread(complaints, _TAIL_BYTES, 0)))
                words = " | ".join(filter(None, said)) or "it gave no reason"
                raise BootFailed(f"QEMU ended during the boot ({words})")
            seen = (seen + chunk)[-_TAIL_BYTES:]
            alive = alive or _BANNER in seen
            if waited_s < deadlines.ready_s * _MAX_SLOWNESS:
                continue
        if waited_s > limit_s:
            # Measured only now, so that a boot that goes well never pays for it.
            scale = scale or slowness()
            if waited_s > limit_s * scale:
                if not alive:
                    raise BootFailed(f"the guest stayed silent for {waited_s:.0f} s", silent=True)
                raise BootFailed(
                    f"the guest was not up after {waited_s:.0f} s ({last_words(seen)})"
                )
    realtime = re.search(rb"\bPREEMPT[_ ]RT\b", ready[2])
    return Ready(printable(ready[1].decode(errors="replace")), bool(realtime))
