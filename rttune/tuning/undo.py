"""Restoring journalled settings. Every part can be repeated, so a rollback can be resumed."""

import errno
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from rttune.facts.base import Facts
from rttune.facts.tasks import Task, tasks
from rttune.host.base import Host, NoEvidence
from rttune.host.writable import WritableHost
from rttune.tuning import journal
from rttune.tuning.boot.journalled import reconcile
from rttune.tuning.device_settings import VfioModule
from rttune.tuning.file_settings import DIRECTORY, File, backup_path
from rttune.tuning.journal import Entry
from rttune.tuning.kernel_settings import IrqCpus, TaskCpus, explain_refusal
from rttune.tuning.partition_threads import lineage
from rttune.tuning.settings import Gone, StillNeeded
from rttune.tuning.workload_guard import WorkloadGuard

# kept: somebody else has changed a runtime value since, and theirs stays.
# edited: the same for a file, which keeps the transaction open.
# postponed: a runtime value stays until the next boot, or another rollback.
Result = Literal["restored", "unchanged", "kept", "postponed", "edited", "failed"]


class Undone(NamedTuple):
    entry: Entry
    result: Result
    reason: str = ""

    @property
    def left_over(self) -> bool:
        return self.result in ("edited", "failed")


def undo_entry(
    host: WritableHost,
    transaction_id: int,
    entry: Entry,
    older: Iterable[str] = (),
    force: bool = False,
    guard: WorkloadGuard | None = None,
    allowed: str | None = None,
) -> Undone:
    """``older`` holds values that the setting had before still earlier changes of ours.

    ``allowed`` is what a thread gets if a partition denies it its old CPUs.
    """
    try:
        wanted = replace(entry, before=allowed or entry.before)
        undone = _restore(host, wanted, older, force, guard or WorkloadGuard(host))
        undone = undone._replace(entry=entry)
        if allowed and undone.result in ("restored", "unchanged"):
            reason = f"the partition allows it only {entry.setting.shown(allowed)}"
            undone = Undone(entry, "kept", reason)
    except Gone:
        undone = Undone(entry, "unchanged")
    except NoEvidence as error:
        vanished = not entry.setting.durable and str(error).endswith("does not exist")
        reason = explain_refusal(host, entry.setting, error)
        undone = Undone(entry, "unchanged" if vanished else "failed", reason)
    except StillNeeded as error:
        undone = Undone(entry, "kept", str(error))
    except OSError as error:
        undone = Undone(entry, "failed", explain_refusal(host, entry.setting, error))
    if undone.result == "postponed":
        return postpone_entry(host, transaction_id, entry, undone.reason)
    if not undone.left_over:
        entry.undone = True
        mark(host, transaction_id, {"event": "undone", "entry": entry.number})
    return undone


def postpone_entry(host: WritableHost, transaction_id: int, entry: Entry, reason: str) -> Undone:
    entry.postponed = True
    mark(host, transaction_id, {"event": "postponed", "entry": entry.number})
    return Undone(entry, "postponed", reason)


def observe_again(host: WritableHost, transaction_id: int, entry: Entry) -> None:
    """A mask that differs from ours only in offline CPUs is ours. Note that before they return."""
    with suppress(Gone, NoEvidence):
        current = entry.setting.read(host)
        if current != entry.observed and entry.setting.same(host, current, entry.after):
            entry.observed = current
            mark(
                host, transaction_id, {"event": "observed", "entry": entry.number, "value": current}
            )


def mark(host: WritableHost, transaction_id: int, record: dict[str, object]) -> None:
    # A journal that cannot be written must not stop the machine from being restored.
    with suppress(OSError):
        sync = record["event"] == "rolled-back"
        host.append(journal.journal_path(transaction_id), journal.encode(record), sync)


def _restore(
    host: WritableHost, entry: Entry, older: Iterable[str], force: bool, guard: WorkloadGuard
) -> Undone:
    setting = entry.setting
    if isinstance(setting, File):
        setting.tidy(host)
    current = setting.read(host)
    if current == entry.before or setting.same(host, current, entry.before):
        return _rewrite_if_hidden(host, entry, current, guard)
    if reason := guard.reason(setting, entry.before):
        return Undone(entry, "postponed", reason)
    if setting.durable:
        # A later entry's reconcile may need these bytes. A full disk must not stop the undo.
        with suppress(OSError):
            setting.back_up(host, current)
    ours = [value for value in (entry.after, entry.observed) if value is not None]
    # A kernel may clamp a value, and a run that was killed never saw what it made of it.
    unseen = entry.observed is None and not setting.durable
    if unseen or any(setting.same(host, current, value) for value in ours):
        wanted = setting.to_restore(entry.before, entry.observed or entry.after, current)
        note = (
            "" if wanted == entry.before else "it keeps the mode and owner that it was given since"
        )
        return _write_back(host, entry, wanted, note)
    if any(setting.same(host, current, value) for value in older):
        return Undone(entry, "unchanged")
    return _restore_changed_since(host, entry, current, force)


def _rewrite_if_hidden(
    host: WritableHost, entry: Entry, current: str, guard: WorkloadGuard
) -> Undone:
    """For a setting that already reads as it did before."""
    setting = entry.setting
    hidden = current != entry.before and current in (entry.after, entry.observed)
    if isinstance(setting, IrqCpus | VfioModule) or (hidden and not setting.durable):
        # A deferred move still reads as the old mask, half of the modules as none, and a mask
        # that differs only in offline CPUs would show when they return.
        if reason := guard.reason(setting, entry.before):
            return Undone(entry, "postponed", reason)
        with suppress(OSError):
            setting.write(host, entry.before)
    return Undone(entry, "unchanged")


def _restore_changed_since(host: WritableHost, entry: Entry, current: str, force: bool) -> Undone:
    setting = entry.setting
    if reconcile(host, setting, entry.before):
        return Undone(entry, "restored")
    if not setting.durable:
        return Undone(entry, "kept", f"it has since been set to {setting.shown(current)}")
    if not force:
        return Undone(entry, "edited", _edited(entry))
    setting.back_up(host, current)
    saved = backup_path(current)
    note = f"yours is kept as {saved}" if saved else f"yours was: {current}"
    return _write_back(host, entry, entry.before, note)


def _write_back(host: WritableHost, entry: Entry, wanted: str, note: str) -> Undone:
    setting = entry.setting
    try:
        setting.write(host, wanted)
    except OSError as error:
        if entry.after == DIRECTORY and error.errno == errno.ENOTEMPTY:
            return Undone(entry, "kept", "other files are in it now")
        raise
    if not setting.same(host, after := setting.read(host), entry.before):
        if isinstance(setting, IrqCpus):
            return Undone(entry, "restored", "it moves back when it next fires")
        return Undone(entry, "failed", f"it reads {setting.shown(after)} afterwards")
    return Undone(entry, "restored", note)


def _edited(entry: Entry) -> str:
    original = backup_path(entry.before)
    was = f"the original is kept as {original}" if original else f"it was {entry.before} before"
    return f"it was edited after rttune wrote it, so it stays; {was}"


def release_heirs(host: WritableHost, moves: Sequence[Entry], since_ticks: int) -> list[Undone]:
    """Tasks started after an apply inherited its narrowed CPUs. Give them their parent's old ones.

    ``moves`` are the undone entries that had moved a task, oldest first.
    """
    undone: list[Undone] = []
    # An heir may start another while this runs.
    for _ in range(3):
        found = []
        with suppress(NoEvidence):
            found = list(heirs(host, moves, since_ticks))
        for heir in found:
            with suppress(Gone, OSError):
                heir.setting.write(host, heir.before)
                undone.append(Undone(heir, "restored"))
        if not found:
            break
    return undone


def heirs(host: Host, moves: Sequence[Entry], since_ticks: int) -> Iterator[Entry]:
    if not moves:
        return
    by_tid = {task.tid: task for task in tasks(Facts(host))}
    moved: dict[tuple[int, int | None], list[Entry]] = {}
    for entry in moves:
        assert isinstance(entry.setting, TaskCpus)
        moved.setdefault((entry.setting.tid, entry.setting.start_time), []).append(entry)

    def inherited(task: Task) -> list[Entry]:
        """The moves of the oldest moved ancestor: a younger one may have inherited as well."""
        found: list[Entry] = []
        for ancestor in lineage(task, by_tid):
            found = moved.get((ancestor.tid, ancestor.start_time), found)
            if found and (ancestor.start_time or 0) < since_ticks:
                break
        return found

    for task in by_tid.values():
        pinned_by_kernel = task.bound or (task.kernel and task.name.startswith("irq/"))
        if (task.start_time or 0) < since_ticks or pinned_by_kernel or task.realtime:
            continue
        setting, now = TaskCpus(task.pid, task.tid, task.start_time, task.name), str(task.allowed)
        entries = inherited(task)
        ours = {value for entry in entries for value in (entry.after, entry.observed) if value}
        narrowed = any(setting.same(host, now, value) for value in ours)
        if narrowed and not setting.same(host, now, entries[0].before):
            yield Entry(0, entries[0].check, setting, entries[0].before, now)
