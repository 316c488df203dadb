"""A pool of huge pages for the guest, on the node of the real-time CPUs."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from rttune.audit.changes import KernelArguments, WriteValue
from rttune.audit.guests import judged_vms, throwaway_guest_bytes
from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Verdict
from rttune.facts import hugepages, kernel, topology
from rttune.facts.base import if_captured
from rttune.facts.cmdline import cmdline
from rttune.facts.hugepages import Pool
from rttune.facts.libvirt.defined import defined_domains
from rttune.facts.qemu import command, vm_label, vm_memory
from rttune.host.base import NoEvidence, NotCaptured
from rttune.text import plural, some
from rttune.units import format_size

_GIB = 1 << 30
_USUAL_PAGE_BYTES = 2 << 20
_NODE_COUNTS_SINCE = (5, 16)


class _NodePools(NamedTuple):
    node: int | None  # None where the machine has one node, or no NUMA at all
    pools: dict[int, Pool]


class _Demand(NamedTuple):
    who: str
    sizes: list[int]  # each guest takes whole pages
    held_bytes: int = 0


def _node_pools(case: Case) -> _NodePools:
    nodes = if_captured(topology.numa_nodes, case.facts) or {}
    node = max(nodes, key=lambda number: len(nodes[number] & case.cpus.realtime), default=None)
    pools = hugepages.node_pools(case.facts, node, only_node=len(nodes) < 2)
    return _NodePools(node if len(nodes) > 1 else None, pools)


def guest_memory(case: Case) -> tuple[int | None, int | None]:
    """The RAM and the page size of the profile's guest, by the profile and its libvirt domain."""
    profile, domain = case.profile, None
    with suppress(NoEvidence):
        domain = defined_domains(case.facts).get(profile.vm_name) if profile.vm_name else None
    if domain is None:
        return profile.vm_memory_bytes, profile.hugepage_size_bytes
    page_bytes = next((cell.page_bytes for cell in domain.cells if cell.in_huge_pages), None)
    ram_bytes = max(profile.vm_memory_bytes or 0, domain.memory_bytes + domain.module_bytes)
    return ram_bytes, profile.hugepage_size_bytes or page_bytes


def _default_page_bytes(case: Case, local: _NodePools) -> int:
    try:
        return hugepages.default_page_bytes(case.facts)
    except NotCaptured:
        if _USUAL_PAGE_BYTES not in local.pools:
            raise
        return _USUAL_PAGE_BYTES


def _demand(case: Case, local: _NodePools, stated: int | None) -> _Demand:
    facts = case.facts
    in_use = any(pool.free < pool.total for pool in local.pools.values())
    try:
        vms = judged_vms(case)
    except NoEvidence:
        # Unseen guests hold nothing of an unused pool, and an empty one is too small for any.
        if in_use or (not stated and any(pool.total for pool in local.pools.values())):
            raise
        vms = ()
    held = sum(vm_memory(facts, vm.pid).hugetlb_bytes for vm in vms)
    if stated:
        return _Demand(case.profile.vm_name or "the profile's VM", [stated], held)
    if vms:
        who = some((vm_label(facts, vm) for vm in vms), 3)
        lines = [command(facts, vm.pid) for vm in vms]
        return _Demand(who, [line.ram_bytes + line.module_bytes for line in lines], held)
    return _Demand("the measurement guest", [throwaway_guest_bytes(len(case.cpus.realtime))])


def _pages_at_hand(case: Case, pool: Pool, counted: Iterable[Pool], demand: _Demand) -> int:
    # /proc does not say which pool a guest's pages are from, so count no more than are in use.
    in_use = sum((each.total - each.free) * each.page_bytes for each in counted)
    held = max(0, min(demand.held_bytes, in_use)) // pool.page_bytes
    return held + hugepages.unpromised_pages(case.facts, pool)


def _too_little_left(case: Case, local: _NodePools, added_bytes: int) -> str | None:
    try:
        memory = hugepages.memory_bytes(case.facts, local.node)
    except NotCaptured as error:
        return f"reserve {format_size(added_bytes)} more in huge pages if there is room; {error}"
    left = memory - added_bytes - sum(size * pool.total for size, pool in local.pools.items())
    floor = max(_GIB, memory // 5)
    if left >= floor:
        return None
    return (
        f"lower vm.memory, release other huge pages or add RAM: this pool would leave "
        f"{max(0, left) >> 20:,} MiB of ordinary memory, and {floor >> 20:,} MiB must stay"
    )


def _boot_fix(case: Case, local: _NodePools, pool: Pool, count: int) -> KernelArguments | str:
    size = f"hugepagesz={format_size(pool.page_bytes)}"
    pages = f"hugepages={count}" if local.node is None else f"hugepages={local.node}:{count}"
    try:
        asked = " ".join(hugepages.boot_request(cmdline(case.facts), pool.page_bytes))
    except NotCaptured:
        return f"boot with {size} {pages}, in place of any pair for that size"
    if asked and not pool.total:
        return (
            f"the boot asked for {asked} and got none; see why with dmesg | grep -i hugetlb, "
            'then add RAM or set vm.hugepage_size = "2M"'
        )
    if asked:
        return f"change {asked} on the kernel command line to {size} {pages}, and reboot"
    if local.node is not None and not kernel.release_at_least(case.facts, *_NODE_COUNTS_SINCE):
        return (
            f"boot with {size} and a hugepages= count of {count} for each node: "
            "this kernel spreads the pages over all of them"
        )
    return KernelArguments(add=(size, pages))


@rule("mem.hugepages")
def pool_covers_guest(case: Case) -> Verdict:
    return pool_covers(case, *guest_memory(case))


def pool_covers(case: Case, ram_bytes: int | None, stated_page_bytes: int | None) -> Verdict:
    local = _node_pools(case)
    if not local.pools:
        return NotApplicable("this kernel has no huge pages")
    page_bytes = stated_page_bytes or _default_page_bytes(case, local)
    size, pool = format_size(page_bytes), local.pools.get(page_bytes)
    if pool is None:
        manual = f"set vm.hugepage_size to one of {', '.join(map(format_size, local.pools))}"
        return Fail(f"this machine has no {size} pages", [hugepages.HUGEPAGES], manual=manual)
    demand = _demand(case, local, ram_bytes)
    needed = sum(-(-guest // page_bytes) for guest in demand.sizes)
    counted = [pool] if stated_page_bytes else local.pools.values()
    at_hand = _pages_at_hand(case, pool, counted, demand)
    where = "" if local.node is None else f" on node {local.node}"
    found = f"{plural(at_hand, 'page')} of {size}{where} for {demand.who}; {needed:,} needed"
    evidence, wanted = [pool.folder], f"{plural(needed, 'page')} of {size}{where}"
    if at_hand >= needed:
        return Pass(found, evidence, wanted)
    if refusal := _too_little_left(case, local, (needed - at_hand) * page_bytes):
        return Fail(found, evidence, wanted, manual=refusal)
    count = pool.total + needed - at_hand
    if page_bytes < _GIB:
        write = WriteValue(f"{pool.folder}/nr_hugepages", str(count))
        return Fail(found, evidence, wanted, changes=[write])
    fix = _boot_fix(case, local, pool, count)
    if isinstance(fix, str):
        return Fail(found, evidence, wanted, manual=fix)
    return Fail(found, evidence, wanted, changes=[fix])
