"""Where threads and the partition are in each other's way."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from rttune.facts import kernel
from rttune.facts.base import Facts, fact
from rttune.facts.cpuset import CpuSet, parse_list
from rttune.facts.partition import SLICE, in_slice, own_partition
from rttune.facts.tasks import Task, tasks
from rttune.host.base import NoEvidence
from rttune.tuning.kernel_settings import TaskCpus
from rttune.tuning.partition_setting import NO_PARTITION, Partition, existing_partition
from rttune.tuning.partition_threads import movable, sides
from rttune.tuning.settings import Gone, Setting

# The kernel places these itself, and nothing of the user's runs in them.
_KERNELS_OWN = re.compile(r"irq/|rcu|.*/[0-9]+$")


class _MovableThread(NamedTuple):
    task: Task
    runs_on: CpuSet
    placed: bool  # wholly on the real-time CPUs
    pinned: bool  # real-time, and on fewer CPUs than process 1

    def __str__(self) -> str:
        return f"{self.task.process_label} runs on {self.runs_on.named()}"


def _threads(facts: Facts, partition: Partition) -> Iterator[_MovableThread]:
    split = sides(facts, parse_list(partition.cpus))
    online, realtime = split.inside | split.outside, split.inside - parse_list(partition.helper)
    anywhere = next(task.allowed for task in tasks(facts) if task.pid == 1) & online
    for task in movable(facts):
        if task.pid != os.getpid():
            runs_on = task.allowed & online
            pinned = task.realtime and not anywhere <= runs_on
            yield _MovableThread(task, runs_on, runs_on <= realtime, pinned)


def _is_reset(facts: Facts, thread: _MovableThread) -> bool:
    """Whether the kernel takes a workload's CPUs from it, until rttune has set them again."""
    task = thread.task
    if task.kernel:
        return thread.placed and task.realtime and not _KERNELS_OWN.match(task.name)
    return (thread.placed or thread.pinned) and not kernel.release_at_least(facts, 6, 2)


def _is_thrown_off(facts: Facts, thread: _MovableThread, partition: Partition) -> bool:
    task, runs_on, cpus = thread.task, thread.runs_on, parse_list(partition.cpus)
    if task.kernel:
        return False
    if in_slice(facts, task):
        return thread.pinned and not runs_on <= cpus
    on_realtime = runs_on & (cpus - parse_list(partition.helper))
    return thread.placed or (thread.pinned and bool(on_realtime or runs_on <= cpus))


@fact
def _against_removal(facts: Facts) -> str | None:
    if (existing := existing_partition(facts.host)) is None:
        return None
    threads = sorted(_threads(facts, existing), key=lambda thread: not thread.task.realtime)
    for task in (thread.task for thread in threads):
        if not task.kernel and in_slice(facts, task):
            return (
                f"{task.process_label} runs in the partition, and would lose its "
                "isolation. Until the partition is gone, nothing that starts outside gets its CPUs"
            )
    for thread in threads:
        if _is_reset(facts, thread):
            return f"{thread}, and removing the partition would unpin it for a moment"
    return None


def against_making(facts: Facts, wanted: Partition, booting: bool) -> str | None:
    """A thread that is pinned again at once is no obstacle while the machine boots."""
    if existing_partition(facts.host) != wanted and (reason := _against_removal(facts)):
        return reason
    for thread in _threads(facts, wanted):
        if _is_thrown_off(facts, thread, wanted):
            side = "inside" if in_slice(facts, thread.task) else "outside"
            return f"{thread}, and making the partition would throw it off: it is {side} {SLICE}"
        if not booting and _is_reset(facts, thread):
            return f"{thread}, and making the partition would unpin it for a moment"
    return None


def keeps_partition(facts: Facts, setting: Setting, value: str) -> str | None:
    """Why the partition has to stay, if this would remove it or send a thread across its border."""
    if not isinstance(setting, Partition | TaskCpus) or not (reason := _against_removal(facts)):
        return None
    existing = existing_partition(facts.host)
    if existing and isinstance(setting, TaskCpus):
        split = sides(facts, parse_list(existing.cpus))
        return None if split.allow(setting.task(facts.host), parse_list(value)) else reason
    return reason if setting == existing and value == NO_PARTITION else None


def left_by_partition(facts: Facts, setting: Setting, value: str) -> str | None:
    """What a valid partition leaves a thread of these CPUs, unless it leaves all."""
    with suppress(Gone, NoEvidence):
        if isinstance(setting, TaskCpus) and (own := own_partition(facts)) and own.valid:
            split, task, cpus = sides(facts, own.cpus), setting.task(facts.host), parse_list(value)
            return None if split.allow(task, cpus) else str(split.left_of(task, cpus))
    return None
