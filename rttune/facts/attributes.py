"""Single values under /proc/sys and /sys."""

import re

from rttune.facts.base import Facts, fact
from rttune.facts.cpuset import CpuSet, parse_list, parse_mask

_BOOLEANS = {"Y": "1", "N": "0"}


def selected(text: str) -> str:
    """The active word of a menu like ``always [madvise] never``; any other value as it is."""
    match = re.search(r"\[(\S+)\]", text)
    return match[1] if match else " ".join(text.split())


def same_value(one: str, other: str) -> bool:
    """Module booleans read Y and N but are written as 1 and 0 too."""
    return _BOOLEANS.get(one, one) == _BOOLEANS.get(other, other)


def parse_integer(text: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,20}", text):
        raise ValueError(f"'{text[:40]}' is not a number")
    return int(text)


def parse_count(text: str) -> int:
    count = parse_integer(text)
    if count < 0:
        raise ValueError(f"{count} is negative")
    return count


def parse_word(text: str) -> str:
    word = selected(text)
    if not re.fullmatch(r"[\w.+/-]+", word, re.ASCII):
        raise ValueError(f"'{text[:40]}' is not one word, or a menu with one selected")
    return word


def parse_boolean(text: str) -> bool:
    if _BOOLEANS.get(text, text) not in ("0", "1"):
        raise ValueError(f"'{text[:40]}' is not Y, N, 1 or 0")
    return same_value(text, "1")


# Each reader gives None where the machine has no such file.


@fact
def attribute(facts: Facts, path: str) -> str | None:
    return facts.host.parse(path, selected)


@fact
def word(facts: Facts, path: str) -> str | None:
    return facts.host.parse(path, parse_word)


@fact
def integer(facts: Facts, path: str) -> int | None:
    return facts.host.parse(path, parse_integer)


@fact
def boolean(facts: Facts, path: str) -> bool | None:
    return facts.host.parse(path, parse_boolean)


@fact
def cpu_list(facts: Facts, path: str) -> CpuSet | None:
    return facts.host.parse(path, parse_list)


@fact
def cpu_mask(facts: Facts, path: str) -> CpuSet | None:
    return facts.host.parse(path, parse_mask)


def writable(facts: Facts, path: str) -> bool:
    """Whether the file's mode lets root write it."""
    return bool((facts.host.mode(path) or 0) & 0o200)
