"""Counting system management interrupts with the perf event ``msr/smi/`` (Intel)."""

import os
import struct
from contextlib import closing

from rttune.host.base import Host, NoEvidence, Unreadable

PMU = "/sys/bus/event_source/devices/msr"
SMI_EVENT = f"{PMU}/events/smi"
_PERF_EVENT_OPEN_X86_64 = 298
_ATTR_SIZE_VER0 = 64
_FLAG_FD_CLOEXEC = 8


class SmiCounter:
    def __init__(self, host: Host) -> None:
        self._descriptor: int | None = None
        self._problem: NoEvidence | None = None
        try:
            config = host.parse(SMI_EVENT, lambda text: int(text.partition("=")[2], 16))
            if config is not None and os.uname().machine == "x86_64":
                self._descriptor = _open_event(host.parse_required(f"{PMU}/type", int), config)
        except NoEvidence as error:
            self._problem = error

    def count(self) -> int | None:
        """SMIs since the counter was made; None where the CPU does not count them."""
        if self._descriptor is None:
            return None
        return int(struct.unpack("Q", os.read(self._descriptor, 8))[0])

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)

    def finish(self) -> str | None:
        """The last count, as an observation. Raises NoEvidence if the counter did not open."""
        if self._problem:
            raise self._problem
        with closing(self):
            count = self.count()
        return None if count is None else str(count)


def _open_event(pmu_type: int, config: int) -> int:
    import ctypes

    attributes = struct.pack("IIQ", pmu_type, _ATTR_SIZE_VER0, config).ljust(_ATTR_SIZE_VER0, b"\0")
    # An SMI stops every CPU, so the lowest one we may use sees them all.
    cpu = min(os.sched_getaffinity(0))
    libc = ctypes.CDLL(None, use_errno=True)
    arguments = (ctypes.c_long(number) for number in (-1, cpu, -1, _FLAG_FD_CLOEXEC))
    descriptor: int = libc.syscall(
        _PERF_EVENT_OPEN_X86_64, ctypes.create_string_buffer(attributes), *arguments
    )
    if descriptor < 0:
        raise Unreadable(SMI_EVENT, os.strerror(ctypes.get_errno()))
    return descriptor
