"""The running machine, read-only."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from rttune.errors import cause_of
from rttune.host import observations
from rttune.host.background import Background
from rttune.host.base import Host, Unreadable

T = TypeVar("T")
# ESRCH: the task ended between open and read.
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ESRCH)
_CPUS_AT_START = frozenset(os.sched_getaffinity(0))


def _read_all(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        chunks = []
        while chunk := os.read(descriptor, 1 << 16):
            chunks.append(chunk)
        return b"".join(chunks)
    finally:
        os.close(descriptor)


class LiveHost(Host):
    live = True
    label = "this machine"

    def __init__(self, root: str = "") -> None:
        self.root = root
        self._sample: observations.Sample | None = None
        self._ahead: dict[str, Background[str | None]] = {}

    def _unless_absent(
        self, call: Callable[[str], T], path: str, absent: tuple[int, ...] = _ABSENT
    ) -> T | None:
        try:
            return call(self.root + path)
        except OSError as error:
            if error.errno in absent:
                return None
            raise Unreadable(path, cause_of(error)) from None

    def read_bytes(self, path: str) -> bytes | None:
        return self._unless_absent(_read_all, path)

    def listdir(self, path: str) -> list[str]:
        return sorted(self._unless_absent(os.listdir, path) or ())

    def mode(self, path: str) -> int | None:
        status = self._unless_absent(os.stat, path)
        return None if status is None else status.st_mode

    def readlink(self, path: str) -> str | None:
        return self._unless_absent(os.readlink, path, (*_ABSENT, errno.EINVAL))

    def start_sample(self, seconds: float = observations.DEFAULT_SAMPLE_S) -> None:
        """Take the first reading now, so that the wait for the second overlaps other work."""
        self._sample = observations.Sample(self, seconds)

    @contextmanager
    def observing_ahead(self, name: str) -> Iterator[None]:
        if self.root:  # Programs know nothing of it.
            yield
            return
        self._ahead[name] = ahead = Background(lambda: observations.INSTANT[name](self))
        try:
            yield
        finally:
            self._ahead.pop(name, None)
        ahead.wait()

    def observe(self, name: str) -> str | None:
        if ahead := self._ahead.pop(name, None):
            return ahead.result()
        if name.startswith(observations.LINK):
            from rttune.host.link_observations import observe_link

            return observe_link(self, name)
        if name not in observations.SAMPLED:
            return observations.INSTANT[name](self)
        if self._sample is None:
            self._sample = observations.Sample(self, observations.DEFAULT_SAMPLE_S)
        return self._sample.result(name)

    def keep_off(self, cpus: frozenset[int]) -> None:
        """Move this process, and what it starts later, off the given CPUs."""
        others = _CPUS_AT_START - cpus or set(range(os.sysconf("SC_NPROCESSORS_CONF"))) - cpus
        for thread in self.listdir("/proc/self/task"):
            with suppress(OSError):
                os.sched_setaffinity(int(thread), others)
