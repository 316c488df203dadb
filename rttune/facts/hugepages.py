"""The pools of huge pages, for the machine and for each NUMA node."""

import re
from typing import NamedTuple

from rttune.facts.attributes import parse_count
from rttune.facts.base import Facts, fact
from rttune.facts.cmdline import Cmdline
from rttune.facts.topology import NODE, kernel_nodes, numbered
from rttune.host.base import NotCaptured

HUGEPAGES = "/sys/kernel/mm/hugepages"
MEMINFO = "/proc/meminfo"


class Pool(NamedTuple):
    folder: str
    page_bytes: int
    total: int
    free: int


def _meminfo_bytes(text: str, field: str) -> int:
    match = re.search(rf"\b{field}:\s*([1-9][0-9]{{0,19}}) kB", text)
    if match is None:
        raise ValueError(f"it gives no {field}")
    return int(match[1]) << 10


def _folder(parent: str, page_bytes: int) -> str:
    return f"{parent}/hugepages-{page_bytes >> 10}kB"


@fact
def pools(facts: Facts, node: int | None) -> dict[int, Pool]:
    """By page size; those of the whole machine for the node None."""
    host = facts.host
    parent = HUGEPAGES if node is None else f"{NODE}/node{node}/hugepages"
    names = [name.removesuffix("kB") for name in host.listdir(parent)]
    found = {}
    for size in (kib << 10 for kib in numbered(names, "hugepages-") if kib):
        folder = _folder(parent, size)
        total = host.parse_required(f"{folder}/nr_hugepages", parse_count)
        free = host.parse_required(f"{folder}/free_hugepages", parse_count) if total else 0
        found[size] = Pool(folder, size, total, free)
    return found


def unpromised_pages(facts: Facts, pool: Pool) -> int:
    """The pool's free pages that no mapping has reserved. Reservations belong to no node."""
    folder = _folder(HUGEPAGES, pool.page_bytes)
    reserved = facts.host.parse_peeked(f"{folder}/resv_hugepages", parse_count)
    if not reserved:
        return pool.free
    free = facts.host.parse_required(f"{folder}/free_hugepages", parse_count)
    return max(0, min(pool.free, free - reserved))


def default_page_bytes(facts: Facts) -> int:
    return facts.host.parse_required(MEMINFO, lambda text: _meminfo_bytes(text, "Hugepagesize"))


def memory_bytes(facts: Facts, node: int | None) -> int:
    """All memory of a node, huge pages included."""
    path = MEMINFO if node is None else f"{NODE}/node{node}/meminfo"
    return facts.host.parse_required(path, lambda text: _meminfo_bytes(text, "MemTotal"))


def _boot_size(text: str | None) -> int | None:
    match = re.match(r"([0-9]{1,20})([kmg]?)", (text or "").lower())
    return int(match[1]) << 10 * " kmg".index(match[2] or " ") if match else None


def boot_request(line: Cmdline, page_bytes: int) -> list[str]:
    """The arguments that already ask for pages of this size, as written."""
    # A count that comes before any size is for the default size.
    size = _boot_size(line.last("default_hugepagesz"))
    words = []
    for argument in line.arguments:
        if argument.name in ("hugepagesz", "default_hugepagesz"):
            size = _boot_size(argument.value)
        if argument.name in ("hugepagesz", "hugepages") and size == page_bytes:
            words.append(argument.text)
    return words


def node_pools(facts: Facts, node: int | None, only_node: bool) -> dict[int, Pool]:
    """On a machine with one node, a dump may hold either view of the same pools."""
    try:
        # The machine's pools are the sum of those of the nodes that numa=fake has made of it.
        emulated = only_node and len(kernel_nodes(facts)) > 1
        found = {} if emulated else pools(facts, node)
    except NotCaptured:
        if not only_node:
            raise
        found = {}
    return found or (pools(facts, None) if only_node else {})
