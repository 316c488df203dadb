"""The CPUs that the kernel already isolates, by each of its mechanisms."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from rttune.facts.base import Facts, fact
from rttune.facts.cmdline import (
    CMDLINE,
    Housekeeping,
    cmdline,
    housekeeping_setup,
    parse_boot_list,
)
from rttune.facts.cpuset import CpuSet, parse_list
from rttune.facts.kernel import built_with
from rttune.facts.topology import CPU, last_possible
from rttune.host.base import NoEvidence, NotCaptured

ISOLATED = f"{CPU}/isolated"
NOHZ_FULL = f"{CPU}/nohz_full"
CGROUP = "/sys/fs/cgroup"
_PARTITION_DEPTH = 3


class Isolated(NamedTuple):
    cpus: CpuSet
    path: str


class Partitions(NamedTuple):
    cpus: CpuSet
    invalid: tuple[str, ...]  # cgroups that ask for isolation and do not get it


@fact
def isolcpus(facts: Facts) -> dict[str, CpuSet]:
    """The CPUs that the command line gives each flag of ``isolcpus=``."""
    return housekeeping_setup(cmdline(facts).all("isolcpus"), last_possible(facts)).by_flag


@fact
def supports_nohz_full(facts: Facts) -> bool:
    """False only where the kernel is known to be built without NO_HZ_FULL."""
    built = built_with(facts, "NO_HZ_FULL")
    if built is not None:
        return built
    with suppress(NotCaptured):
        return facts.host.value(NOHZ_FULL) is not None
    return True


@fact
def accepted(facts: Facts) -> Housekeeping:
    """What this kernel takes of the ``isolcpus=`` and ``nohz_full=`` on its command line."""
    arguments = cmdline(facts).arguments
    if built_with(facts, "CPU_ISOLATION") is False:
        return Housekeeping({}, ())
    return housekeeping_setup(arguments, last_possible(facts), supports_nohz_full(facts))


@fact
def boot_list(facts: Facts, name: str) -> CpuSet:
    """The CPUs of an argument like ``rcu_nocbs=``; none when it is absent or void."""
    with suppress(ValueError):
        return parse_boot_list(cmdline(facts).last(name) or "", last_possible(facts))
    return CpuSet()


@fact
def domain_isolated(facts: Facts) -> Isolated:
    """The CPUs taken out of load balancing at boot."""
    try:
        return Isolated(facts.host.parse(ISOLATED, parse_list) or CpuSet(), ISOLATED)
    except NotCaptured:
        return Isolated(accepted(facts).by_flag.get("domain", CpuSet()), CMDLINE)


@fact
def nohz_full(facts: Facts) -> Isolated:
    try:
        return Isolated(facts.host.parse(NOHZ_FULL, parse_list) or CpuSet(), NOHZ_FULL)
    except NotCaptured:
        asked = accepted(facts).by_flag.get("nohz", CpuSet())
        # The kernel keeps the boot CPU ticking, whatever the list says.
        return Isolated(asked - {0}, CMDLINE)


def partition_roots(
    facts: Facts, folder: str, depth: int = _PARTITION_DEPTH
) -> Iterator[tuple[str, str]]:
    for name in facts.host.peek_dir(folder):
        state = facts.host.peek(f"{folder}/{name}/cpuset.cpus.partition")
        if state and state != "member":
            yield f"{folder}/{name}", state
            if depth > 1:
                yield from partition_roots(facts, f"{folder}/{name}", depth - 1)


@fact
def partitions(facts: Facts) -> Partitions:
    """Isolated cgroup v2 partitions. 6.1 has no summary file, so the tree is walked too."""
    host = facts.host
    cpus = host.parse_peeked(f"{CGROUP}/cpuset.cpus.isolated", parse_list) or CpuSet()
    invalid = []
    with suppress(NoEvidence):
        for folder, state in partition_roots(facts, CGROUP):
            if state == "isolated":
                cpus |= host.parse_required(f"{folder}/cpuset.cpus.effective", parse_list)
            elif state.startswith("isolated"):
                invalid.append(f"{folder.removeprefix(CGROUP)}: {state}")
    return Partitions(cpus, tuple(invalid))
