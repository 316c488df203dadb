"""The variables that files such as /etc/default/grub assign, read without running them."""

import re
from collections.abc import Iterable, Iterator

_VALUE = r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|`[^`]*`|\$\([^)]*\)|\\.|[^\s"'\\;])*"""
_PLAIN = re.compile(r"""'[^']*'|"(?:\\.|[^"\\`])*"|[\w.,:=/-]*""", re.DOTALL)
_EXPANSION = r"`[^`]*`|\$\([^)]*\)|\$\{(\w+)(?:(:?[-+])([^}]*))?\}|\$(\w+)"


def assignments(text: str, names: str = r"\w+") -> Iterator[re.Match[str]]:
    """The groups are the name, the value as written, and the rest of the line."""
    pattern = rf"^[ \t]*(?:export[ \t]+)?({names})\+?=({_VALUE})([^\n]*)"
    return re.finditer(pattern, text, re.MULTILINE | re.DOTALL)


def is_plain(value: str) -> bool:
    """One piece of text, with no command in it."""
    return bool(_PLAIN.fullmatch(value)) and (value.startswith("'") or "$(" not in value)


def values(texts: Iterable[str]) -> dict[str, str]:
    """Every condition counts as met, and every command as printing nothing."""
    found: dict[str, str] = {}

    def expand(match: re.Match[str]) -> str:
        if match[0].startswith("\\"):
            return match[0][1:].strip("\n")
        value = found.get(match[1] or match[4] or "", "")
        if match[2] and bool(value) == match[2].endswith("+"):
            return re.sub(_EXPANSION, expand, match[3])
        return value

    def unquote(match: re.Match[str]) -> str:
        part = match[0]
        if part.startswith('"'):
            return re.sub(rf'\\[$"\\`\n]|{_EXPANSION}', expand, part[1:-1])
        return part[1:-1] if part.startswith("'") else expand(match)

    for text in texts:
        for match in assignments(text):
            appends = text[match.end(1)] == "+"
            value = re.sub(
                rf"""(?s)"(?:\\.|[^"\\])*"|'[^']*'|\\.|{_EXPANSION}""", unquote, match[2]
            )
            found[match[1]] = found.get(match[1], "") + value if appends else value
    return found
