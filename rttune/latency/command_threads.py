"""Where and how the user's program ran, from looks at its threads in /proc.

Nothing says which thread runs the cycle. It is taken to be the most urgent of the busiest: neither
a wrapper that sleeps with the policy that it inherited, nor a logger that gave it up.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from rttune.facts.cpuset import CpuSet, parse_list
from rttune.host.task_stat import parse_stat

_ABOVE_FIFO = 100
_MS_PER_TICK = 1000 / os.sysconf("SC_CLK_TCK")
_ENDED_THREADS_KEPT = 64


class Sighting(NamedTuple):
    thread: tuple[int, int]  # its id, and its time of birth
    allowed: CpuSet
    priority: int  # 0: no real-time policy
    work: float  # so far: its wake-ups, and for one that polls its milliseconds on the CPU
    locked: bool = False


class Cycle(NamedTuple):
    """What held for the threads that ran the cycle."""

    cpus: CpuSet  # all that they may have run on
    realtime: bool
    locked: bool


def _sighting(pid: int, tid: int) -> Sighting:
    with open(f"/proc/{pid}/task/{tid}/stat", errors="replace") as file:
        stat = parse_stat(file.read())
    with open(f"/proc/{pid}/task/{tid}/status", errors="replace") as file:
        status = {key: value.strip() for key, _, value in (line.partition(":") for line in file)}
    return Sighting(
        (tid, stat.start_time),
        parse_list(status["Cpus_allowed_list"]),
        _ABOVE_FIFO if stat.policy == "deadline" else stat.priority,
        int(status["voluntary_ctxt_switches"]) + stat.cpu_ticks * _MS_PER_TICK,
        # A thread that has exited has no such line, and so is not seen.
        int(status["VmLck"].split()[0]) > 0,
    )


def sightings(pids: Iterable[int]) -> Iterator[Sighting]:
    for pid in pids:
        with suppress(OSError):
            for tid in os.listdir(f"/proc/{pid}/task"):
                with suppress(OSError, LookupError, ValueError):
                    yield _sighting(pid, int(tid))


@dataclass
class _Stint:
    """What a thread did on certain CPUs, with or without a real-time policy."""

    work: float = 0
    priority: int = 0  # the latest
    looks_elsewhere: int = 0  # since it began


class _ThreadStints:
    def __init__(self) -> None:
        self._stints: dict[tuple[CpuSet, bool], _Stint] = {}
        self.work, self._locked = 0.0, False

    def note(self, seen: Sighting) -> None:
        now = seen.allowed, seen.priority > 0
        stint = self._stints.setdefault(now, _Stint())
        stint.work += seen.work - self.work
        stint.priority = seen.priority
        for other in self._stints.values():
            other.looks_elsewhere += other is not stint
        self.work, self._locked = seen.work, self._locked or seen.locked

    @property
    def _usual(self) -> tuple[CpuSet, bool]:
        return max(self._stints, key=lambda key: self._stints[key].work)

    @property
    def priority(self) -> int:
        return self._stints[self._usual].priority

    @property
    def cycle(self) -> Cycle:
        """It may take its place after it starts, and leave it just before it ends."""
        keys = list(self._stints)
        keys = [self._usual] if self._stints[self._usual].looks_elsewhere < 2 else keys
        cpus = CpuSet(cpu for allowed, _ in keys for cpu in allowed)
        return Cycle(cpus, all(realtime for _, realtime in keys), self._locked)


class CommandThreads:
    def __init__(self) -> None:
        self._threads: dict[tuple[int, int], _ThreadStints] = {}

    def note(self, look: Iterable[Sighting]) -> None:
        ended, self._threads = self._threads, {}
        for seen in look:
            thread = self._threads[seen.thread] = ended.pop(seen.thread, _ThreadStints())
            thread.note(seen)
        busiest = sorted(ended.items(), key=lambda item: -item[1].work)
        self._threads.update(busiest[:_ENDED_THREADS_KEPT])

    def cycle(self) -> Cycle | None:
        """None if the program was never seen."""
        if not self._threads:
            return None
        most = max(thread.work for thread in self._threads.values())
        busy = [thread for thread in self._threads.values() if thread.work >= most / 2]
        priority = max(thread.priority for thread in busy)
        cycles = [thread.cycle for thread in busy if thread.priority == priority]
        return Cycle(
            CpuSet(cpu for cycle in cycles for cpu in cycle.cpus),
            all(cycle.realtime for cycle in cycles),
            all(cycle.locked for cycle in cycles),
        )
