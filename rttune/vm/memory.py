"""The best memory that the host can give a guest."""

import os
import re
import resource
from contextlib import suppress
from typing import NamedTuple

from rttune.audit.guests import throwaway_guest_bytes
from rttune.errors import RttuneError
from rttune.facts import hugepages, topology
from rttune.facts.base import Facts, if_known
from rttune.facts.cpuset import CpuSet
from rttune.facts.qemu_cmdline import parse_size
from rttune.host.base import NoEvidence
from rttune.host.invocation import same_command_as_root
from rttune.units import format_size
from rttune.vm.qemu import Memory

# The limit counts all of QEMU's address space, with stacks and heaps that are only reserved.
_LOCKED_BYTES = 8 << 30
_LOCKED_BYTES_PER_VCPU = 128 << 20
_USUAL_PAGE_BYTES = 2 << 20


class HugePages(NamedTuple):
    """The pools that a guest on the real-time CPUs draws on."""

    node: int | None
    near: frozenset[int]  # every node with a real-time CPU
    default_bytes: int
    free: dict[int, int]  # pages by their size
    unseen: str  # why the pools cannot be read

    def best_size(self, ram_bytes: int) -> int:
        """The largest pages of which enough are free, else those of the default size."""
        enough = [size for size, count in self.free.items() if size * count >= ram_bytes]
        whole = [size for size in enough if ram_bytes % size == 0]
        return max(whole) if whole else min(enough, default=self.default_bytes)


def home_node(facts: Facts, realtime: CpuSet) -> int | None:
    """The node with most real-time CPUs; None where there is no choice."""
    near = topology.nodes_of(facts, realtime)
    if near and len(nodes := topology.numa_nodes(facts)) > 1:
        return max(near, key=lambda number: len(nodes[number] & realtime))
    return None


def huge_pages_near(facts: Facts, realtime: CpuSet) -> HugePages:
    near, node = topology.nodes_of(facts, realtime), home_node(facts, realtime)
    default_bytes = if_known(hugepages.default_page_bytes, facts) or _USUAL_PAGE_BYTES
    try:
        pools = hugepages.node_pools(
            facts, near[0] if near and node is None else node, node is None
        )
        free = {size: hugepages.unpromised_pages(facts, pool) for size, pool in pools.items()}
    except NoEvidence as error:
        return HugePages(node, frozenset(near), default_bytes, {}, str(error))
    return HugePages(node, frozenset(near), default_bytes, free, "")


def hugetlbfs_page_bytes(facts: Facts, path: str, default_bytes: int) -> int | None:
    """The page size of the hugetlbfs that holds ``path``; None if none does."""
    mounts = facts.host.peek("/proc/mounts")
    if mounts is None:
        return default_bytes if "huge" in path else None
    for folder, options in re.findall(r"^\S+ (\S+) hugetlbfs (\S+)", mounts, re.MULTILINE):
        if f"{path}/".startswith(f"{folder}/"):
            size = re.search(r"pagesize=([0-9]{1,9}[KMG])", options)
            return parse_size(size[1], "b") if size else default_bytes
    return None


def lock_limit_bytes(vcpus: int) -> int:
    return _LOCKED_BYTES + max(vcpus - 2, 0) * _LOCKED_BYTES_PER_VCPU


def may_lock(limit_bytes: int) -> bool:
    """Whether a child of this process can be given this limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    if hard == resource.RLIM_INFINITY or hard >= limit_bytes:
        return True
    try:
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (soft, limit_bytes))
    except (ValueError, OSError):
        return False
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (soft, hard))
    return True


def allow_locking(ram_bytes: int) -> None:
    """Give this process, and the QEMU that it starts, the highest limit that it may have."""
    hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    # Root needs none, but a QEMU that gives up root with -runas does.
    for limit in (hard, resource.RLIM_INFINITY):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, limit))
    if os.geteuid() != 0 and 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] < ram_bytes:
        raise RttuneError(
            f"This user may lock only {format_size(hard)} of memory (ulimit -l).",
            f"Run: {same_command_as_root()}",
        )


def _huge_page_bytes(facts: Facts, node: int | None, wanted_bytes: int) -> int | None:
    for size, pool in sorted(hugepages.pools(facts, node).items()):
        if hugepages.unpromised_pages(facts, pool) * size >= wanted_bytes:
            return size
    return None


def choose_memory(facts: Facts, realtime: CpuSet, vcpus: int) -> Memory:
    """From the real-time CPUs' node, and from huge pages where enough are free."""
    node = home_node(facts, realtime)
    wanted_bytes = throwaway_guest_bytes(vcpus - 1)
    page_bytes = if_known(_huge_page_bytes, facts, node, wanted_bytes)
    return Memory(page_bytes, node, may_lock(lock_limit_bytes(vcpus)), wanted_bytes)
