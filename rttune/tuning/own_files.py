"""rttune's files among systemd's, found by what they say and not by the journal."""

import posixpath
from collections.abc import Callable

from rttune.facts.base import Facts, if_known
from rttune.facts.unit_files import own_drop_in
from rttune.host.base import Host
from rttune.tuning.file_settings import ABSENT, DIRECTORY, File, read_backup
from rttune.tuning.journal import Entry
from rttune.tuning.persistence import FOLLOWER_PATH, PERSISTENCE, UNIT_PATH, enabling_link
from rttune.tuning.steps import Step, file_steps
from rttune.tuning.translate import (
    DEFAULT_TARGET,
    HEADER,
    SYSTEMD,
    SYSTEMD_AFFINITY,
    WATCH_PATH,
    held_back_by,
)
from rttune.tuning.tuned_values import entries_in_effect

# A link cannot say who made it, so this file does, and holds the value that it replaced.
STOCK_TARGET = f"{SYSTEMD}/rttune-default-target"
TARGET_CHECK, AFFINITY_CHECK = "svc.desktop", "isol.systemd-affinity"
WORKLOAD_CHECK, WATCH_CHECK = "workload.unit", "workload.watch"
_UNITS = (WATCH_PATH, FOLLOWER_PATH, UNIT_PATH)
_TEXT_TARGET = "/multi-user.target"


def _is_ours(host: Host, path: str) -> bool:
    return (if_known(host.read, path) or "").startswith(HEADER)


def _units_with(host: Host, drop_in: Callable[[str], str]) -> list[str]:
    folders = (name for name in host.peek_dir(f"{SYSTEMD}/system") if name.endswith(".service.d"))
    units = (name.removesuffix(".d") for name in folders)
    return [unit for unit in units if _is_ours(host, drop_in(unit))]


def held_back_units(host: Host) -> list[str]:
    return _units_with(host, held_back_by)


def configured_units(host: Host) -> list[str]:
    """The workload's services that have rttune's drop-in."""
    return _units_with(host, own_drop_in)


def _entries(facts: Facts, path: str) -> list[Entry]:
    return [entry for entry in entries_in_effect(facts) if entry.setting == File(path)]


def stock_target(facts: Facts) -> str | None:
    """What default.target was before rttune's link; None if the link is not rttune's."""
    host = facts.host
    if not (host.readlink(DEFAULT_TARGET) or "").endswith(_TEXT_TARGET):
        return None
    if _is_ours(host, STOCK_TARGET):
        noted = host.require(STOCK_TARGET).splitlines()[-1]
        return noted if noted.startswith(("link ", "file ")) else ABSENT
    last = _entries(facts, DEFAULT_TARGET)[-1:]
    return last[0].before if last and last[0].after.endswith(_TEXT_TARGET) else None


def note_stock_target(facts: Facts) -> list[Step]:
    stock = stock_target(facts) or File(DEFAULT_TARGET).read(facts.host)
    return file_steps(facts.host, TARGET_CHECK, STOCK_TARGET, f"{HEADER}{stock}\n".encode())


def _removal(facts: Facts, path: str, check: str) -> Step:
    """A file of somebody else's that had the same name comes back."""
    entries, stock = _entries(facts, path), ABSENT
    if entries:
        content = read_backup(facts.host, entries[0].before)
        if content is not None and not content.startswith(HEADER.encode()):
            stock = entries[0].before
    return Step(entries[-1].check if entries else check, File(path), stock)


def drop_in_removals(facts: Facts) -> list[Step]:
    """A step back to stock for each file that a check has asked for."""
    host, steps = facts.host, []
    if (stock := stock_target(facts)) is not None:
        steps.append(Step(TARGET_CHECK, File(DEFAULT_TARGET), stock))
    named = {STOCK_TARGET: TARGET_CHECK, SYSTEMD_AFFINITY: AFFINITY_CHECK}
    named |= {held_back_by(unit): "stopped services" for unit in held_back_units(host)}
    named |= {own_drop_in(unit): WORKLOAD_CHECK for unit in configured_units(host)}
    return steps + [_removal(facts, path, named[path]) for path in named if _is_ours(host, path)]


def unit_removals(facts: Facts, paths: tuple[str, ...] = _UNITS) -> list[Step]:
    """The link goes first, so that a boot never finds half of a unit."""
    host, steps = facts.host, []
    for path in paths:
        if host.readlink(enabling_link(path)) == path:
            steps.append(Step(PERSISTENCE, File(enabling_link(path)), ABSENT))
        if _is_ours(host, path):
            steps.append(_removal(facts, path, PERSISTENCE))
    return steps


def watch_removals(facts: Facts) -> list[Step]:
    return [step._replace(check=WATCH_CHECK) for step in unit_removals(facts, (WATCH_PATH,))]


def with_emptied_folders(facts: Facts, removals: list[Step]) -> list[Step]:
    """A drop-in folder goes with its last file, unless the journal shows that it was there."""
    steps = []
    for step in removals:
        steps.append(step)
        folder, name = posixpath.split(step.setting.label)
        if step.value == ABSENT and folder.endswith(".d") and facts.host.peek_dir(folder) == [name]:
            made = any(entry.after == DIRECTORY for entry in _entries(facts, folder))
            if made or not _entries(facts, step.setting.label):
                steps.append(Step(step.check, File(folder), ABSENT))
    return steps
