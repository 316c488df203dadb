"""The kernel command line, split as lib/cmdline.c does."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from rttune.facts.base import Facts, fact
from rttune.facts.cpuset import CpuSet, parse_list
from rttune.host.base import Malformed

CMDLINE = "/proc/cmdline"
# Only double quotes group; single quotes and backslashes are plain characters.
_WORD = re.compile(r'(?:"[^"]*(?:"|$)|[^\s"])+', re.ASCII)
_BINARY = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")
_ISOLCPUS_FLAGS = ("nohz", "domain", "managed_irq")


class Argument(NamedTuple):
    name: str  # with - as _, which the kernel treats alike
    value: str | None
    text: str  # as written


class Cmdline(NamedTuple):
    arguments: tuple[Argument, ...]  # up to a bare --, after which they are init's

    def all(self, name: str) -> list[Argument]:
        return [argument for argument in self.arguments if argument.name == name]

    def has(self, name: str) -> bool:
        return bool(self.all(name))

    def values(self, name: str) -> list[str]:
        return [argument.value or "" for argument in self.all(name)]

    def last(self, name: str) -> str | None:
        values = self.values(name)
        return values[-1] if values else None

    def contains(self, text: str) -> bool:
        """Whether this very argument, such as ``tsc=reliable``, is on the line."""
        wanted = parse_argument(text)
        return any(argument.value == wanted.value for argument in self.all(wanted.name))

    def shown(self, name: str) -> str:
        return " ".join(argument.text for argument in self.all(name))


class Isolcpus(NamedTuple):
    flags: frozenset[str]
    cpus: CpuSet


class Housekeeping(NamedTuple):
    by_flag: dict[str, CpuSet]  # nohz_full= counts as the flag nohz
    overruled: tuple[Argument, ...]


def split_words(line: str) -> list[str]:
    return _WORD.findall(line)


def parse_argument(text: str) -> Argument:
    name, equals, value = text.removeprefix('"').partition("=")
    if text.startswith('"') or value.startswith('"'):
        name, value = name.removesuffix('"'), value.removeprefix('"').removesuffix('"')
    return Argument(name.replace("-", "_"), value if equals else None, text)


def parse_cmdline(line: str) -> Cmdline:
    words = split_words(line)
    end = words.index("--") if "--" in words else len(words)
    return Cmdline(tuple(map(parse_argument, words[:end])))


def parse_boot_list(text: str, last_cpu: int) -> CpuSet:
    """A list as a boot argument: one CPU past the last possible one voids all of it."""
    cpus = parse_list(text, last_cpu)
    if cpus and max(cpus) > last_cpu:
        raise ValueError(f"CPU {max(cpus)} is past the last possible CPU, {last_cpu}")
    return cpus


def parse_isolcpus(value: str, last_cpu: int) -> Isolcpus:
    items = value.split(",")
    flags = set()
    # Any item that starts with a letter is a flag, so isolcpus=N names no CPU.
    while items and items[0][:1].isalpha():
        flag = items.pop(0)
        # An unknown flag is skipped, but one like managed-irq voids the whole argument.
        if not re.fullmatch(r"[A-Za-z_]+", flag):
            raise ValueError(f"'{flag[:40]}' is not a flag")
        flags.add(flag)
    cpus = parse_boot_list(",".join(items), last_cpu)
    if not cpus:
        raise ValueError("it names no CPU")
    return Isolcpus(frozenset(flags.intersection(_ISOLCPUS_FLAGS) or {"domain"}), cpus)


def housekeeping_setup(
    arguments: Iterable[Argument], last_cpu: int, tickless_kernel: bool = True
) -> Housekeeping:
    """Take ``isolcpus=`` and ``nohz_full=`` in turn, as kernel/sched/isolation.c does.

    An argument is dropped whole if it gives a flag another list than an earlier one did, or if it
    asks for nohz on a kernel without NO_HZ_FULL.
    """
    accepted: dict[str, CpuSet] = {}
    overruled = []
    for argument in arguments:
        try:
            if argument.name == "isolcpus":
                flags, cpus = parse_isolcpus(argument.value or "", last_cpu)
            elif argument.name == "nohz_full":
                flags, cpus = frozenset({"nohz"}), parse_boot_list(argument.value or "", last_cpu)
            else:
                continue
        except ValueError:
            continue
        if not cpus or ("nohz" in flags and not tickless_kernel):
            continue
        if all(accepted.get(flag, cpus) == cpus for flag in flags):
            accepted.update(dict.fromkeys(flags, cpus))
        else:
            overruled.append(argument)
    return Housekeeping(accepted, tuple(overruled))


@fact
def cmdline(facts: Facts) -> Cmdline:
    line = facts.host.require(CMDLINE)
    if not line or _BINARY.search(line):
        raise Malformed(CMDLINE, "it holds no line of text")
    return parse_cmdline(line)
