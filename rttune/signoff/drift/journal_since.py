"""Reading from the journal what rttune has done to this machine since a given time."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timezone
from typing import NamedTuple

from rttune.facts import machine, topology
from rttune.facts.base import Facts
from rttune.facts.services import service
from rttune.host.base import Host, NoEvidence
from rttune.host.live import LiveHost
from rttune.signoff.drift.own_changes import Act, OwnChanges
from rttune.tuning.boot.arguments import TRIAL_MARK, Manual
from rttune.tuning.boot.files import EntryFile, GeneratedFile, GeneratedLine, RecordFile
from rttune.tuning.boot.layers import layer_from
from rttune.tuning.boot.loader import CHECK as BOOT_CHECK
from rttune.tuning.file_settings import File, digest, read_backup
from rttune.tuning.journal import Entry, Transaction, journal_path, read_journal
from rttune.tuning.kernel_settings import Attribute, UnitActivity
from rttune.tuning.settings import Gone

_WORD = re.compile(r"""[^\s"'\[\]]+""")


class _Write(NamedTuple):
    act: Act
    entry: Entry
    value: str
    this_boot: bool


def changes_since(host: LiveHost, baseline: Host, since: datetime, other_terms: bool) -> OwnChanges:
    """``other_terms``: the applied profile or its CPUs are no longer the baseline's."""
    own, disturbed = OwnChanges(), set()
    writes = [write for write in _writes(host) if datetime.fromisoformat(write.act.time) >= since]
    for write in {write.entry.setting: write for write in writes}.values():
        act, entry, _, _ = write
        if (in_effect := _is_in_effect(host, write)) is None:
            continue
        if not in_effect:
            disturbed.add(entry.check)
            continue
        _note_setting(own, host, write)
        if act.kind != "rollback":
            own.fixed[entry.check] = act
        # On the baseline's own terms, an apply only ever mends a check.
        if act.kind == "rollback" or other_terms:
            own.given_up[entry.check] = act
    for check in disturbed:
        own.given_up.pop(check, None)
    own.next_arguments = _arguments(host, baseline, writes)
    own.running_arguments = _arguments(
        host, baseline, [write for write in writes if not write.this_boot]
    )
    return own


def _writes(host: LiveHost) -> list[_Write]:
    """In the order in which they were made, less those that a reboot has ended."""
    history, boot_id = read_journal(host), machine.boot_id(Facts(host))
    made: list[_Write] = []
    undone: list[_Write] = []
    for transaction in history:
        this_boot = transaction.boot_id == boot_id
        kind = "apply" if transaction.kind == "trial" else transaction.kind
        act = Act(kind, transaction.id, transaction.time, transaction.profile)
        for entry in filter(lambda entry: _took(host, entry), transaction.entries):
            # A drop-in keeps a service stopped.
            held = transaction.persistent and isinstance(entry.setting, UnitActivity)
            if this_boot or held or entry.setting.durable:
                made.append(_Write(act, entry, entry.observed or entry.after, this_boot))
            # The rollback of a lasting apply also ends what the boot unit would have repeated.
            if (entry.undone or transaction.rolled_back) and (this_boot or transaction.persistent):
                back = _rollback(host, transaction, history)
                undone += [_Write(back, entry, entry.before, False)] if back else []

    def order(write: _Write) -> tuple[datetime, int, int]:
        """Times are in seconds. Within one, a rollback comes before the applies that it left."""
        later = (t.id for t in history if t.id > write.act.id and not t.rolled_back)
        place = next(later, history[-1].id + 1) if write.act.kind == "rollback" else write.act.id
        return datetime.fromisoformat(write.act.time), place, write.act.kind != "rollback"

    return sorted([*made, *undone[::-1]], key=order)


def _took(host: LiveHost, entry: Entry) -> bool:
    with suppress(NoEvidence, ValueError):
        return entry.setting.same(host, entry.observed or entry.after, entry.after)
    return False


def _rollback(host: LiveHost, undone: Transaction, history: list[Transaction]) -> Act | None:
    """Its marks are the last thing that is written to a journal, so the file tells the time."""
    try:
        written = os.stat(host.root + journal_path(undone.id)).st_mtime
    except OSError:
        return None
    time = datetime.fromtimestamp(written, timezone.utc).isoformat(timespec="seconds")
    if undone.kind == "boot":
        # A run of the boot unit is undone along with the apply that it followed from.
        applies = [t for t in history if t.id < undone.id and t.kind == "apply" and t.rolled_back]
        if not applies:
            return None
        undone = applies[-1]
    return Act("rollback", undone.id, max(time, undone.time), undone.profile)


def _is_in_effect(host: LiveHost, write: _Write) -> bool | None:
    """None for what has gone, such as a task, or cannot be read."""
    setting = write.entry.setting
    with suppress(Gone, NoEvidence, ValueError):
        if not isinstance(setting, UnitActivity):
            return setting.same(host, setting.read(host), write.value)
        return service(Facts(host), setting.unit).running == (write.value == "running")
    return None


def _note_setting(own: OwnChanges, host: LiveHost, write: _Write) -> None:
    setting = write.entry.setting
    if isinstance(setting, UnitActivity):
        own.settings[setting.unit.removesuffix(".service")] = write.act
    elif isinstance(setting, Attribute):
        own.settings[setting.path] = write.act
        if setting.changes_topology:
            own.offline_or_online |= dict.fromkeys(_switched(host, setting), write.act)


def _switched(host: LiveHost, setting: Attribute) -> Iterator[int]:
    if cpu := re.search(r"/cpu(\d+)/online", setting.path):
        yield int(cpu[1])
        return
    # smt/control switches every thread of a core but the first.
    with suppress(NoEvidence):
        facts = Facts(host)
        online = topology.online(facts)
        yield from topology.present(facts) - online
        yield from (cpu for cpu in online if cpu != min(topology.core_of(facts, cpu)))


def _arguments(host: LiveHost, baseline: Host, writes: list[_Write]) -> dict[str, Act]:
    """The words that came into or went from a boot file by our writes, and stayed that way."""
    net: dict[tuple[str, str], Act] = {}
    recorded = {write.act for write in writes if isinstance(write.entry.setting, RecordFile)}
    for act, entry, _, _ in writes:
        words = _recorded(host, entry) if act in recorded else _words_touched(host, baseline, entry)
        for word in words:
            if not net.pop((entry.setting.label, word), None):
                net[entry.setting.label, word] = act
    return {word: act for (_, word), act in net.items()}


def _recorded(host: LiveHost, entry: Entry) -> set[str]:
    if isinstance(entry.setting, RecordFile) and entry.setting.change:
        with suppress(NoEvidence, Manual):
            lines = layer_from(json.loads(entry.setting.change)).differences(host).values()
            added = {one.word for line in lines for one in line.added}
            return added ^ {one.word for line in lines for one in line.removed}
    return set()


def _words_touched(host: LiveHost, baseline: Host, entry: Entry) -> set[str]:
    """A trial, like an apply of version 1.0.0, keeps no record, so its files are compared."""
    setting = entry.setting
    # A generated menu, like a trial's entry, also holds the words of others.
    if entry.check != BOOT_CHECK or isinstance(setting, GeneratedFile):
        return set()
    old: str | None = None
    new: str | None = None
    if isinstance(setting, EntryFile):
        old, new = setting.old_options, setting.new_options
    elif isinstance(setting, GeneratedLine):
        old, new = setting.old_line, setting.new_line
    elif isinstance(setting, File):
        old, new = (_text(host, baseline, setting, value) for value in (entry.before, entry.after))
    if old is None or new is None or TRIAL_MARK in old + new:
        return set()
    before, after = ({word.rstrip(",") for word in _WORD.findall(text)} for text in (old, new))
    return before ^ after


def _text(host: LiveHost, baseline: Host, file: File, value: str) -> str | None:
    if not value.startswith("file "):
        return ""
    content = read_backup(host, value)
    for source in (host, baseline):
        with suppress(NoEvidence):
            found = source.read_bytes(file.path)
            if found is not None and digest(found) == value.split()[1]:
                content = found
    return None if content is None else content.decode(errors="replace")
