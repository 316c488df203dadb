"""Carrying every thread's CPUs over the making and the removal of the partition.

Either one resets the masks of all kernel threads that can be moved. Before Linux 6.2 it resets
those of all other threads too, as does systemd's switching of the cpuset controller.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from rttune.facts import topology
from rttune.facts.base import Facts
from rttune.facts.cpuset import CpuSet, parse_list
from rttune.facts.isolation import CGROUP
from rttune.facts.partition import FOLDER, in_slice, own_partition
from rttune.facts.tasks import Task, read_task, tasks
from rttune.host.base import NoEvidence
from rttune.host.writable import WritableHost

KERNEL_THREADS = f"{FOLDER}/kernel-threads"
_NOTE = re.compile(r"^# thread ([0-9]+) ([0-9]+) ([0-9,-]+)$", re.MULTILINE)
_OFFLINE = re.compile(r"^# offline=([0-9,-]+)$", re.MULTILINE)

Masks = dict[Task, CpuSet]
Notes = Mapping[tuple[int, int | None], CpuSet]  # by thread id and start time


def movable(facts: Facts) -> list[Task]:
    return [task for task in tasks(facts) if not task.bound]


def lineage(task: Task | None, by_tid: Mapping[int, Task]) -> Iterator[Task]:
    """A thread, its process, then the ancestors. It ends even where a reused pid makes a loop."""
    for _ in by_tid:
        if task is None:
            return
        yield task
        task = by_tid.get(task.parent if task.tid == task.pid else task.pid)


def write_notes(threads: Iterable[Task]) -> str:
    return "".join(f"# thread {t.tid} {t.start_time} {t.allowed}\n" for t in threads)


def read_notes(text: str) -> Notes:
    notes: dict[tuple[int, int | None], CpuSet] = {}
    for tid, start_time, cpus in _NOTE.findall(text):
        with suppress(ValueError):
            notes[int(tid), int(start_time)] = parse_list(cpus)
    return notes


def read_offline(text: str) -> CpuSet:
    with suppress(ValueError):
        return parse_list(",".join(_OFFLINE.findall(text)))
    return CpuSet()


class Sides(NamedTuple):
    """The online CPUs in and beside a partition."""

    facts: Facts
    inside: CpuSet
    outside: CpuSet

    def of(self, task: Task, cpus: CpuSet) -> CpuSet:
        """A kernel thread that is pinned inside, as an IRQ's may be, stays by joining."""
        if task.kernel:
            joins = cpus & self.inside and not cpus & self.outside
            return self.inside if joins else self.outside
        return self.inside if in_slice(self.facts, task) else self.outside

    def left_of(self, task: Task, cpus: CpuSet) -> CpuSet:
        side = self.of(task, cpus)
        return cpus & side or side

    def allow(self, task: Task, cpus: CpuSet) -> bool:
        return self.left_of(task, cpus) == cpus & (self.inside | self.outside)


def sides(facts: Facts, partition: CpuSet) -> Sides:
    online = topology.online(facts)
    return Sides(facts, online & partition, online - partition)


def masks_beside(split: Sides) -> Masks:
    """What each thread keeps of its CPUs once the partition exists."""
    return {task: split.left_of(task, task.allowed) for task in movable(split.facts)}


def masks_afterwards(split: Sides, notes: Notes, were_offline: CpuSet) -> Masks:
    """Each gets back what the partition took from it, or from the ancestor that it took after."""
    by_tid = {task.tid: task for task in tasks(split.facts)}
    # No thread was given a CPU that has returned since, so lacking it is no sign of pinning.
    returned = were_offline & (split.inside | split.outside)
    split = Sides(split.facts, split.inside - returned, split.outside - returned)
    online = split.inside | split.outside

    def noted(task: Task) -> CpuSet | None:
        for ancestor in lineage(task, by_tid):
            if cpus := notes.get((ancestor.tid, ancestor.start_time)):
                return cpus
        return None

    masks = {}
    for task in movable(split.facts):
        old, now = noted(task), task.allowed & online
        unconfined = now >= split.of(task, now) and not (task.kernel and now <= split.inside)
        own_note = (task.tid, task.start_time) in notes
        if old and (now == split.left_of(task, old) or (own_note and unconfined)):
            # Hotplug narrows a kernel thread that may run anywhere to the CPUs that are online.
            masks[task] = old | returned if task.kernel and old == online else old
        else:
            masks[task] = topology.present(split.facts) if unconfined else task.allowed
    return masks


def restore(host: WritableHost, masks: Masks) -> None:
    """Real-time threads first. One that has ended, or that its cpuset stops, stops no other."""
    for task in sorted(masks, key=lambda task: (not task.realtime, task.kernel)):
        with suppress(OSError, NoEvidence):
            now = read_task(host, task.pid, task.tid)
            if now and now.start_time == task.start_time and now.allowed != masks[task]:
                move_kernel_thread(host, now, masks[task])
                host.set_affinity(task.tid, masks[task])


def move_kernel_thread(host: WritableHost, task: Task, cpus: CpuSet) -> None:
    """Into the partition or out of it, so that it can be given these CPUs."""
    facts = Facts(host)
    if not task.kernel or not (partition := own_partition(facts)):
        return
    joins = partition.valid and cpus <= partition.cpus
    inside = in_slice(facts, task)
    if joins and not inside:
        if not host.exists(KERNEL_THREADS):
            host.make_cgroup(KERNEL_THREADS)
        host.write_attribute(f"{KERNEL_THREADS}/cgroup.procs", str(task.tid))
    elif inside and not joins:
        _leave(host, task.tid)


def _leave(host: WritableHost, tid: int) -> None:
    # 6.12 remembers the CPUs last asked for, and warns in cpuset_attach_task() if all are offline.
    host.set_affinity(tid, topology.online(Facts(host)))
    host.write_attribute(f"{CGROUP}/cgroup.procs", str(tid))


def release_kernel_threads(host: WritableHost) -> None:
    for tid in (host.read(f"{KERNEL_THREADS}/cgroup.procs") or "").split():
        with suppress(ProcessLookupError):
            _leave(host, int(tid))
