"""Editing a kernel command line, whichever loader holds it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rttune.audit.changes import KernelArguments
from rttune.errors import RttuneError
from rttune.facts.cmdline import parse_argument, split_words

MAX_LINE_BYTES = 2048  # COMMAND_LINE_SIZE on x86 and ARM64, with the final NUL
TRIAL_MARK = "rttune.trial=1"
TRIAL_ID = "rttune-trial"
# Quoted parts may hold spaces. Some loader or shell gives a meaning to each character left out.
_ADDABLE = re.compile(r'(?:[\w.,:=+@%/^!-]|"[\w.,:=+@%/^! -]*")+', re.ASCII)


class Manual(Exception):
    """Why rttune leaves this configuration to a person."""


def matches(pattern: str, word: str) -> bool:
    wanted, found = parse_argument(pattern), parse_argument(word)
    return found.name == wanted.name != "root" and wanted.value in ("*", found.value)


def kernel_part(words: Sequence[str]) -> list[str]:
    return list(words[: words.index("--")] if "--" in words else words)


def find_run(words: Sequence[str], group: Sequence[str]) -> int | None:
    keys = [parse_argument(word)[:2] for word in words]
    run = [parse_argument(word)[:2] for word in group]
    for start in range(len(keys)):
        # hugepages= counts pages of the size named last, so alone it means the default size.
        resized = run[0][0] == "hugepages" and any(key[0] == "hugepagesz" for key in keys[:start])
        if keys[start : start + len(run)] == run and not resized:
            return start
    return None


class Edit(NamedTuple):
    """Several edits as one: every removal, then every group to add."""

    remove: tuple[str, ...] = ()
    groups: tuple[tuple[str, ...], ...] = ()

    def removes(self, word: str) -> bool:
        return any(matches(pattern, word) for pattern in self.remove)

    def on_words(self, words: Sequence[str]) -> list[str]:
        old = kernel_part(words)
        going = {word for word in old if self.removes(word)}
        # An argument that is already as wanted keeps its place.
        going -= {one[0] for one in self.groups if len(one) == 1 and self._is_settled(old, one[0])}
        pool = tuple(word for word in old if "hugepages" in parse_argument(word).name)
        if pool in self.groups and find_run(old, pool) is not None:
            going -= set(pool)
        new = [word for word in old if word not in going]
        for group in self.groups:
            if find_run(new, group) is None:
                at = _place(new, group)
                new[at:at] = group
        # A word that was taken out only to be put back is no reason to rewrite a file.
        same = len(new) == len(old) and not missing_from(new, old)
        settled = same and all(find_run(old, group) is not None for group in self.groups)
        return [*(old if settled else new), *words[len(old) :]]

    @staticmethod
    def _is_settled(words: Sequence[str], word: str) -> bool:
        return words.count(word) == 1 and find_run(words, [word]) is not None

    def on_line(self, line: str) -> str:
        """The white space around the line stays, and so does that in front of each word."""
        words = self.on_words(split_words(line))
        if words == split_words(line):
            return line
        if line.count('"') % 2:
            raise Manual("the command line has a quote that is never closed")
        old, gaps = kernel_part(split_words(line)), gaps_of(line)
        unused: dict[str, list[str]] = defaultdict(list)
        for word, gap in zip(old, gaps, strict=False):
            unused[word].append(gap)
        kept = [(unused[word] or [" "]).pop(0) for word in kernel_part(words)]
        return spaced_like(line, words, kept + gaps[len(old) :])

    def then(self, later: "Edit") -> "Edit":
        kept = (tuple(word for word in group if not later.removes(word)) for group in self.groups)
        groups = dict.fromkeys(group for group in (*kept, *later.groups) if group)
        return Edit(tuple(dict.fromkeys(self.remove + later.remove)), tuple(groups))


def gaps_of(line: str) -> list[str]:
    """The white space in front of each word. That of the first counts as one space."""
    gaps, end = [], 0
    for word in split_words(line):
        start = line.index(word, end)
        gaps.append(line[end:start] if end else " ")
        end = start + len(word)
    return gaps


def spaced_like(line: str, words: Sequence[str], gaps: Sequence[str]) -> str:
    """Other words between the white space that surrounds ``line``."""
    start = len(line) - len(line.lstrip()) if line.strip() else 0
    joined = "".join(gap + word for gap, word in zip(gaps, words, strict=True))
    return line[:start] + joined.lstrip() + line[len(line.rstrip()) :]


def _place(words: Sequence[str], group: Sequence[str]) -> int:
    names = [parse_argument(word).name for word in words]
    if parse_argument(group[0]).name == "hugepages" and "hugepagesz" in names:
        return names.index("hugepagesz")
    # kernel-install puts this one last whenever it writes an entry anew.
    return names.index("systemd.machine_id") if "systemd.machine_id" in names else len(words)


def combine(edits: Iterable[KernelArguments]) -> Edit:
    edits = list(edits)
    for word in (word for edit in edits for word in edit.add):
        if not _ADDABLE.fullmatch(word) or word == "--" or parse_argument(word).name == "root":
            raise RttuneError(
                f"rttune does not write {word[:80]!r} into a boot configuration.",
                "Take it out of the profile, and add it by hand if you need it.",
            )
    remove = dict.fromkeys(pattern for edit in edits for pattern in edit.remove)
    return Edit(tuple(remove), tuple(dict.fromkeys(edit.add for edit in edits if edit.add)))


def missing_from(words: Iterable[str], others: Iterable[str]) -> tuple[str, ...]:
    """The words that ``others`` lacks, or has fewer of."""
    left = Counter(parse_argument(word)[:2] for word in others)
    missing = []
    for word in words:
        left[key := parse_argument(word)[:2]] -= 1
        if left[key] < 0:
            missing.append(word)
    return tuple(missing)


def for_trial(edit: Edit) -> Edit:
    return edit.then(Edit(("panic=*",), (("panic=10",), (TRIAL_MARK,))))
