"""What may move or evict a program's pages: transparent huge pages and swap."""

import re

from rttune.facts.attributes import selected
from rttune.facts.base import Facts, fact
from rttune.host.redaction import SYSTEM_SWAP

THP = "/sys/kernel/mm/transparent_hugepage"
SWAPS = "/proc/swaps"


def _parse_thp_mode(text: str) -> str:
    mode = selected(text)
    if mode not in ("always", "madvise", "never", "inherit"):
        raise ValueError(f"'{text[:40]}' selects no known mode")
    return mode


@fact
def thp_mode(facts: Facts) -> str | None:
    return facts.host.parse(f"{THP}/enabled", _parse_thp_mode)


@fact
def thp_size_modes(facts: Facts) -> dict[str, str]:
    """The mode of each page size, by directory name. Kernels before 6.8 have none."""
    names = [name for name in facts.host.peek_dir(THP) if name.startswith("hugepages-")]
    # A size that only shmem can use has no such file.
    modes = {
        name: facts.host.parse_peeked(f"{THP}/{name}/enabled", _parse_thp_mode) for name in names
    }
    return {name: mode for name, mode in modes.items() if mode}


def parse_swaps(text: str) -> tuple[str, ...]:
    header, *rows = [line.split() for line in text.split("\n")]
    if header[:1] != ["Filename"] or any(len(row) < 5 for row in rows):
        raise ValueError("it is not a table of swap areas")
    return tuple(row[0] if re.fullmatch(SYSTEM_SWAP, row[0]) else "a file" for row in rows)


@fact
def swap_areas(facts: Facts) -> tuple[str, ...] | None:
    return facts.host.parse(SWAPS, parse_swaps)


@fact
def locks_memory(facts: Facts, pid: int) -> bool:
    """Whether a process has locked at least as much as swap could take from it."""
    status = facts.host.peek(f"/proc/{pid}/status") or ""
    sizes_kb = dict(re.findall(r"^(VmLck|RssAnon):\s*([0-9]{1,20}) kB", status, re.MULTILINE))
    # One locked page, as a library takes for a key, is not a locked process.
    return int(sizes_kb.get("VmLck", 0)) >= max(1, int(sizes_kb.get("RssAnon", 0)))
