"""Which cpuset a task must be in to run on certain CPUs."""

from contextlib import suppress
from typing import NamedTuple

from rttune.facts.base import Facts
from rttune.facts.cpuset import CpuSet, parse_list
from rttune.facts.isolation import CGROUP, partition_roots
from rttune.host.base import NoEvidence


class Share(NamedTuple):
    cpus: CpuSet
    # The folder of the partition that has these CPUs to itself. None: no partition does.
    cgroup: str | None


def shares(facts: Facts, cpus: CpuSet) -> list[Share]:
    """Split ``cpus`` by owner. No task outside a partition can be pinned to its CPUs.

    A plain limit such as ``AllowedCPUs=`` owns nothing, so it is never a reason to move.
    """
    found, rest = [], cpus
    with suppress(NoEvidence):
        for folder, state in partition_roots(facts, CGROUP):
            if state in ("root", "isolated"):
                # Without the CPUs that it has handed to partitions below it.
                owned = facts.host.parse_peeked(f"{folder}/cpuset.cpus.effective", parse_list)
                if mine := rest & (owned or CpuSet()):
                    found.append(Share(mine, folder))
                    rest -= mine
    return [*found, Share(rest, None)] if rest else found
