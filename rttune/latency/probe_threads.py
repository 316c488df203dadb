"""What /proc showed of a probe's threads while it ran."""

import re
from contextlib import suppress
from typing import NamedTuple

from rttune.facts.cpuset import CpuSet, parse_list
from rttune.latency.probes import SEEN_MARK

_THREAD = re.compile(rf"{SEEN_MARK}((?: \d{{1,18}}){{6}}) ([\d,-]+)")
_SCHED_FIFO = 1
_ID_RANGE = 1 << 22


class Seen(NamedTuple):
    cpu: int | None = None  # the one CPU that it was confined to throughout
    fifo_priority: int = 0  # 0: it did not have FIFO throughout
    locked: bool = False


class _ProbeThread:
    """A thread starts unpinned and ordinary, and gives up FIFO just before it ends."""

    def __init__(self) -> None:
        self._cpu: int | None = None
        self._moved = self._locked = False
        self._priority = self._lapses = 0

    def note(self, allowed: CpuSet, fifo_priority: int, locked: bool) -> None:
        cpu = min(allowed) if len(allowed) == 1 else None
        # It pins itself before it takes FIFO. Until then it may have the main thread's CPU.
        self._moved |= bool(self._priority) and cpu != self._cpu
        self._cpu = cpu
        self._priority = self._priority or fifo_priority
        self._lapses += fifo_priority != self._priority
        self._locked |= locked

    @property
    def seen(self) -> Seen:
        priority = self._priority if self._lapses < 2 else 0
        return Seen(None if self._moved else self._cpu, priority, self._locked)


class ProbeThreads:
    def __init__(self) -> None:
        # By the probe's process, then in order of birth: ids count up from the main thread's.
        self._threads: dict[tuple[int, int], _ProbeThread] = {}
        self.looks = 0

    def hear(self, line: str) -> bool:
        if match := _THREAD.fullmatch(line):
            part, pid, tid, policy, priority, locked_kb = map(int, match[1].split())
            with suppress(ValueError):
                allowed = parse_list(match[2])
                thread = self._threads.setdefault((part, (tid - pid) % _ID_RANGE), _ProbeThread())
                thread.note(allowed, priority if policy == _SCHED_FIFO else 0, locked_kb > 0)
        self.looks += line == f"{SEEN_MARK} all"
        return line.startswith(SEEN_MARK)

    def workers(self) -> tuple[Seen, ...]:
        """The measuring threads of cyclictest, in its order."""
        return tuple(thread.seen for (_, birth), thread in sorted(self._threads.items()) if birth)

    def sampler(self, part: int) -> Seen:
        """The measuring thread of one process of a co-kernel's tool: its most urgent."""
        threads = (thread.seen for key, thread in self._threads.items() if key[0] == part)
        return max(threads, key=lambda seen: seen.fifo_priority, default=Seen())
