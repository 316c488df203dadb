"""How the two readers of BLS entries compare names. They differ, so each has a sort key."""

import re
from functools import cmp_to_key

_SYSTEMD_IGNORED = re.compile(r"^[^0-9A-Za-z~^.-]+")
_SEGMENT = re.compile(r"[0-9]+|[A-Za-z]*")


def _rank(segment: str) -> tuple[bool, int, str]:
    """Numbers compare as numbers, and are newer than letters."""
    digits = segment.lstrip("0")
    return (True, len(digits), digits) if segment.isdigit() else (False, 0, segment)


def _compare_as_systemd(one: str, other: str) -> int:
    """The UAPI group's order: ~ is older than the end, and then come -, ^, . and the rest."""
    while True:
        one, other = _SYSTEMD_IGNORED.sub("", one), _SYSTEMD_IGNORED.sub("", other)
        for mark in ("~", "", "-", "^", "."):
            here, there = one[:1] == mark, other[:1] == mark
            if here != there or (here and not mark):
                return there - here
            if here:
                one, other = one[1:], other[1:]
        left, right = _SEGMENT.findall(one)[0], _SEGMENT.findall(other)[0]
        if _rank(left) != _rank(right):
            return 1 if _rank(left) > _rank(right) else -1
        one, other = one[len(left) :], other[len(right) :]


systemd_key = cmp_to_key(_compare_as_systemd)


def blscfg_key(name: str) -> list[list[tuple[int, tuple[bool, int, str]]]]:
    """Red Hat's GRUB takes a name for an RPM's: name-version-release, split from the right."""

    def segments(text: str) -> list[tuple[int, tuple[bool, int, str]]]:
        found = [*re.findall(r"[0-9]+|[A-Za-z]+|[~+]", text), ""]
        return [({"~": 0, "": 1, "+": 2}.get(one, 3), _rank(one)) for one in found]

    return [segments(part) for part in [*name.rsplit("-", 2), "", ""][:3]]
