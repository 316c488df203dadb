"""How a domain's RAM is backed, and whether the host has the huge pages for it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from rttune.audit.libvirt.cores import home_nodes
from rttune.audit.libvirt.edits import Add, Alter, Attributes, Drop, Edit, put
from rttune.audit.libvirt.flaws import DomainRule, Flaw
from rttune.audit.rule import Case
from rttune.audit.rules.memory.hugepages import guest_memory, pool_covers
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Verdict
from rttune.facts import hugepages, topology
from rttune.facts.base import if_known
from rttune.facts.cpuset import CpuSet
from rttune.facts.libvirt.domain import Cell, Domain
from rttune.units import format_size

# mlockall() counts all of QEMU's address space, which is 0.5 to 1.1 GiB more than the guest's RAM.
_QEMU_OWN_BYTES = 1152 << 20
_BINDING_MODES = ("strict", "restrictive")


def suggested_hard_limit_bytes(domain: Domain) -> int:
    return domain.memory_bytes + (3 << 29)


def _locked(case: Case, domain: Domain) -> Iterator[Flaw]:
    limit = domain.hard_limit_bytes
    too_low = limit is not None and limit < domain.memory_bytes + _QEMU_OWN_BYTES
    if domain.root.find("memoryBacking/locked") is None:
        edits = [] if too_low else [Add("memoryBacking/locked")]
        yield Flaw("no <locked/>", [domain.root.find("memoryBacking")], edits)
    if limit and too_low:
        # libvirt makes it the limit on locked memory, so QEMU could not start.
        yield Flaw(
            f"a hard_limit of {format_size(limit)} cannot lock "
            f"{format_size(domain.memory_bytes)} of RAM and QEMU itself",
            [domain.root.find("memtune/hard_limit")],
            manual=f"raise hard_limit to {format_size(suggested_hard_limit_bytes(domain))} or more",
        )


def _page_bytes(case: Case, stated: int | None) -> int | None:
    """None where the host's default size counts and cannot be read."""
    return stated or if_known(hugepages.default_page_bytes, case.facts)


def _page_size(size_bytes: int) -> Attributes:
    size = format_size(size_bytes)
    return {"size": size[:-1], "unit": f"{size[-1]}iB"}


def _page_edits(case: Case, domain: Domain, cells: list[Cell]) -> Iterator[Edit]:
    size = case.profile.hugepage_size_bytes
    if domain.root.find("memoryBacking/hugepages") is None:
        path = "memoryBacking/hugepages"
        yield Add(f"{path}/page", _page_size(size)) if size else Add(path)
        return
    size = _page_bytes(case, size)
    if size is None:
        return
    attributes = _page_size(size)
    for page in dict.fromkeys(cell.page for cell in cells):
        yield Alter(page, attributes) if page else Add("memoryBacking/hugepages/page", attributes)


def _pages(case: Case, domain: Domain) -> Iterator[Flaw]:
    wanted, where = case.profile.hugepage_size_bytes, [domain.root.find("memoryBacking")]
    small = [cell for cell in domain.cells if not cell.in_huge_pages]
    if small:
        huge_bytes = domain.memory_bytes - sum(cell.size_bytes for cell in small)
        share = format_size(huge_bytes) if huge_bytes else "none"
        yield Flaw(f"{share} of {format_size(domain.memory_bytes)} is in huge pages", where)
    sizes = {
        cell: _page_bytes(case, cell.page_bytes) for cell in domain.cells if cell.in_huge_pages
    }
    other = [cell for cell, size in sizes.items() if wanted and size != wanted]
    if wanted and other:
        found = f"the huge pages are not of the profile's {format_size(wanted)}"
        yield Flaw(found, [cell.page for cell in other] + where)
    if small or other:
        yield Flaw(edits=list(_page_edits(case, domain, small + other)))
    for cell, size in sizes.items():
        if size and cell not in other and cell.size_bytes % size:
            whole = format_size(cell.size_bytes + -cell.size_bytes % size)
            found = f"{format_size(cell.size_bytes)} is not a whole number of {format_size(size)}"
            manual = f"round that memory up to {whole}, or use smaller pages (vm.hugepage_size)"
            yield Flaw(f"{found} pages", [domain.root.find("memory")], manual=manual)


def _binding(case: Case, domain: Domain) -> Iterator[Flaw]:
    near = home_nodes(case, domain)
    if not near:
        return
    nodes = topology.numa_nodes(case.facts)
    for binding in dict.fromkeys(cell.binding for cell in domain.cells):
        named = binding.nodes if binding and binding.nodes else CpuSet()
        real = CpuSet(topology.real_node(case.facts, node) for node in named)
        if absent := real - nodes.keys():
            found = f"this host has no NUMA node {absent}"
        elif len(nodes) < 2:
            continue
        elif binding is None or binding.nodes is None or binding.mode not in _BINDING_MODES:
            found = f"RAM is not bound to node {near}, where the vCPUs run"
        elif not real <= near:
            found = f"RAM is bound to node {binding.nodes}, and the vCPUs run on node {near}"
        else:
            continue
        if binding is None:
            edit = put(domain.root, "numatune/memory", {"mode": "strict", "nodeset": str(near)})
            yield Flaw(found, edits=[edit])
            continue
        mode = {} if binding.mode in _BINDING_MODES else {"mode": "strict"}
        auto = {"placement": None} if binding.element.get("placement") == "auto" else {}
        nodeset = str(near & (binding.nodes or near) or near)
        edit = Alter(binding.element, {**mode, **auto, "nodeset": nodeset})
        yield Flaw(found, [binding.element], [edit])


def _backing(case: Case, domain: Domain) -> Iterator[Flaw]:
    yield from _pages(case, domain)
    # libvirt refuses huge pages together with either of the next two.
    source = domain.root.find("memoryBacking/source")
    if source and source.get("type") == "anonymous":
        yield Flaw("its source is anonymous memory", [source], [Drop(source)])
    allocation = domain.root.find("memoryBacking/allocation")
    if not any(cell.huge for cell in domain.cells):
        yield Flaw(edits=[put(domain.root, "memoryBacking/allocation", {"mode": "immediate"})])
    if allocation and allocation.get("mode") == "ondemand":
        edit = Alter(allocation, {"mode": "immediate"})
        yield Flaw("RAM is not preallocated", [allocation], [edit])
    yield from _binding(case, domain)
    if domain.root.find("memoryBacking/nosharepages") is None:
        yield Flaw("no <nosharepages/>", edits=[Add("memoryBacking/nosharepages")])


def _demand(case: Case, domain: Domain) -> Counter[tuple[int | None, int | None]]:
    """The bytes for each page size and host node. RAM that may use several is split evenly."""
    near = home_nodes(case, domain)
    demand: Counter[tuple[int | None, int | None]] = Counter()
    for cell in domain.cells:
        size = case.profile.hugepage_size_bytes or (cell.page_bytes if cell.in_huge_pages else None)
        bound = near & (cell.binding.nodes if cell.binding and cell.binding.nodes else near)
        nodes: list[int | None] = [*sorted(bound or near)] or [None]
        for node in nodes:
            demand[size, node] += cell.size_bytes // len(nodes)
    return demand


def _pool_verdict(
    case: Case, domain: Domain, page_bytes: int | None, node: int | None, size_bytes: int
) -> Verdict:
    """The host's own check, as if the profile described this part of the domain."""
    profile = case.profile._replace(vm_name=domain.name)
    cpus = case.cpus
    if node is not None:
        cpus = cpus._replace(reserved=topology.numa_nodes(case.facts)[node])
    return pool_covers(case._replace(profile=profile, cpus=cpus), size_bytes, page_bytes)


def pool_verdicts(case: Case, domain: Domain) -> list[Verdict]:
    return [
        _pool_verdict(case, domain, page_bytes, node, size_bytes)
        for (page_bytes, node), size_bytes in _demand(case, domain).items()
    ]


def _with_remedy(
    case: Case, domain: Domain, page_bytes: int | None, size_bytes: int, verdict: Verdict
) -> Verdict:
    if isinstance(verdict, NotApplicable):
        return Fail(verdict.found, manual="boot a kernel that has CONFIG_HUGETLBFS")
    if not isinstance(verdict, Fail) or not verdict.changes:
        return verdict
    if size_bytes < domain.memory_bytes:
        # An apply fills one pool on one node.
        return replace(verdict, changes=(), manual=f"reserve {verdict.wanted}")
    stated_bytes, stated_page_bytes = guest_memory(case)
    keys = [] if (stated_bytes or 0) >= size_bytes else [f'memory = "{format_size(size_bytes)}"']
    if page_bytes and page_bytes != stated_page_bytes:
        keys.append(f'hugepage_size = "{format_size(page_bytes)}"')
    lacking = f" with {' and '.join(keys)} under [vm] in the profile" if keys else ""
    return replace(verdict, changes=(), manual=f"run 'rttune apply'{lacking}")


def pool_covers_domain(case: Case, domain: Domain) -> Verdict:
    demands = zip(_demand(case, domain).items(), pool_verdicts(case, domain), strict=True)
    verdicts = [
        _with_remedy(case, domain, page_bytes, size_bytes, verdict)
        for ((page_bytes, _), size_bytes), verdict in demands
    ]
    evidence = [path for verdict in verdicts for path in verdict.evidence]
    if misses := [verdict for verdict in verdicts if isinstance(verdict, Fail)]:
        manual = "; ".join(dict.fromkeys(miss.manual or "" for miss in misses))
        return Fail("; ".join(miss.found for miss in misses), evidence, manual=manual)
    return Pass("; ".join(verdict.found for verdict in verdicts), evidence)


LOCKED = DomainRule(_locked, "memory is locked", "lock the guest's memory")
BACKING = DomainRule(
    _backing,
    "all RAM is in unshared huge pages near the vCPUs",
    "put all RAM in preallocated, unshared huge pages near the vCPUs",
)
