"""What a system service's files say, merged in the order of systemd.unit(5)."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import NamedTuple

from rttune.facts.base import Facts, fact, if_captured
from rttune.facts.tasks import cgroups
from rttune.host.allowlist import is_wildcard
from rttune.host.base import NotCaptured
from rttune.host.dump import ALLOWLIST_FILE

# The first goes before the others. A transient unit has no next start, so its folder is left out.
FOLDERS = (
    "/etc/systemd/system.control",
    "/run/systemd/system.control",
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/etc/systemd/system.attached",
    "/run/systemd/system",
    "/run/systemd/system.attached",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
    "/run/systemd/generator.late",
)
# A drop-in of the user's, such as override.conf, is read later.
OWN_NAME = "10-rttune.conf"
SERVICE_NAME = re.compile(r"[A-Za-z0-9:_\\][A-Za-z0-9:_.\\-]*(@[A-Za-z0-9:_.\\@-]*)?\.service")
_SLICE_PART = re.compile(r"[A-Za-z0-9:_.\\]+")
_TRUE = ("1", "yes", "y", "true", "t", "on")


class Assignment(NamedTuple):
    section: str
    key: str
    value: str


class UnitFiles(NamedTuple):
    name: str
    # Each key's values in order, with the file of each. rttune's drop-in is no part of it.
    settings: Mapping[str, Sequence[tuple[str, str]]]

    def last(self, key: str) -> str | None:
        return self.settings[key][-1][0] if key in self.settings else None

    def is_on(self, key: str, default: bool = False) -> bool:
        value = self.last(key)
        return value.lower() in _TRUE if value else default

    def origin(self, key: str) -> str:
        value, path = self.settings[key][-1]
        return f"{key}={value} in {path}"


def own_drop_in(unit: str) -> str:
    return f"/etc/systemd/system/{unit}.d/{OWN_NAME}"


def parse_unit(text: str) -> list[Assignment]:
    """As systemd does, it passes over a line that it does not understand."""
    found, section, carried = [], "", ""
    for line in [*text.removeprefix("\ufeff").split("\n"), ""]:
        if line.strip().startswith(("#", ";")):
            continue
        line = carried + line.removesuffix("\r")
        continues = (len(line) - len(line.rstrip("\\"))) % 2
        carried = f"{line[:-1]} " if continues else ""
        if continues:
            continue
        key, assigns, value = (part.strip() for part in line.partition("="))
        if key.startswith("[") and key.endswith("]"):
            section = key[1:-1]
        elif assigns and key and section:
            found.append(Assignment(section, key, value))
    return found


def _names(unit: str) -> list[str]:
    """An instance falls back on its template."""
    return list(dict.fromkeys([unit, re.sub(r"@.*\.", "@.", unit)]))


def _drop_in_folders(unit: str) -> Iterator[str]:
    stem, _, kind = unit.rpartition(".")
    prefix = stem.partition("@")[0]
    dashes = [at for at, char in enumerate(prefix) if char == "-" and at]
    names = [*_names(unit), *(f"{prefix[: at + 1]}.{kind}" for at in reversed(dashes))]
    yield from (f"{folder}/{name}.d" for folder in FOLDERS for name in names)
    yield from (f"{folder}/{kind}.d" for folder in FOLDERS)


def unit_patterns(unit: str) -> list[str]:
    """What a snapshot needs for ``unit_files``."""
    fragments = [f"{folder}/{name}" for name in _names(unit) for folder in FOLDERS]
    return fragments + [f"{folder}/*.conf" for folder in _drop_in_folders(unit)]


def _text(facts: Facts, path: str) -> str | None:
    return "" if facts.host.readlink(path) == "/dev/null" else facts.host.read(path)


@fact
def unit_files(facts: Facts, unit: str) -> UnitFiles | None:
    """None for a service that has no file, is masked, or is an alias. A slice needs no file."""
    host = facts.host
    paths = (f"{folder}/{name}" for name in _names(unit) for folder in FOLDERS)
    fragment = next((path for path in paths if _text(facts, path) is not None), None)
    is_own = fragment and (host.readlink(fragment) or unit).rpartition("/")[2] in _names(unit)
    fragments = [fragment] if fragment and is_own and _text(facts, fragment) else []
    if not fragments and not unit.endswith(".slice"):
        return None
    drop_ins: dict[str, str] = {}
    # A snapshot that has the unit has these too. Redaction adds dashes, and so further folders.
    for folder in _drop_in_folders(unit):
        for name in host.peek_dir(folder):
            if name.endswith(".conf") and not name.startswith(".") and name != OWN_NAME:
                drop_ins.setdefault(name, f"{folder}/{name}")
    settings: dict[str, list[tuple[str, str]]] = {}
    for path in (*fragments, *map(drop_ins.__getitem__, sorted(drop_ins))):
        for section, key, value in parse_unit(_text(facts, path) or ""):
            if section in ("Unit", "Service", "Slice"):
                settings.setdefault(key, []).append((value, path))
    return UnitFiles(unit, settings)


def slices_of(unit: UnitFiles) -> list[str]:
    """The slices that a service starts in, the outermost first: a-b.slice lies in a.slice."""
    prefix, is_instance, _ = unit.name.partition("@")
    escaped = prefix.replace("\\", r"\x5c").replace("-", r"\x2d")
    name = unit.last("Slice") or (f"system-{escaped}.slice" if is_instance else "system.slice")
    # A part that holds a specifier such as %i is not known here, nor what lies below it.
    parts = list(takewhile(_SLICE_PART.fullmatch, name.removesuffix(".slice").split("-")))
    return [f"{'-'.join(parts[: depth + 1])}.slice" for depth in range(len(parts))]


def slice_files(facts: Facts, name: str) -> UnitFiles | None:
    """A snapshot holds all slices of its services, but redaction may make up further parents."""
    return if_captured(unit_files, facts, name)


def own_settings(facts: Facts, unit: str) -> list[Assignment]:
    """Those of rttune's drop-in for the unit, or for its template."""
    texts = (facts.host.read(own_drop_in(name)) for name in _names(unit))
    return parse_unit(next(filter(None, texts), ""))


def services_matching(facts: Facts, pattern: str) -> list[str]:
    """A glob stands for the services and templates that have a file."""
    names = {pattern}
    if is_wildcard(pattern) or "?" in pattern:
        host = facts.host
        if not host.live and f"{FOLDERS[0]}/{pattern}" not in _captured(facts):
            raise NotCaptured(f"{FOLDERS[3]}/{pattern}")
        listed = (name for folder in FOLDERS for name in host.peek_dir(folder))
        names = {name for name in listed if fnmatchcase(name, pattern)}
    return sorted(name for name in names if SERVICE_NAME.fullmatch(name))


def _captured(facts: Facts) -> list[str]:
    return (facts.host.peek(ALLOWLIST_FILE) or "").splitlines()


def service_of(facts: Facts, pid: int) -> str | None:
    """The system service that a process runs in. One of a user's own manager is none."""
    for path in cgroups(facts, pid):
        unit = next((part for part in path.split("/")[1:] if not part.endswith(".slice")), "")
        if SERVICE_NAME.fullmatch(unit) and not unit.startswith("user@"):
            return unit
    return None
