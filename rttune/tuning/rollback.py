"""Undoing transactions, newest first."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from rttune.errors import RttuneError
from rttune.facts import machine
from rttune.facts.base import Facts
from rttune.host.base import Host
from rttune.host.writable import WritableHost
from rttune.tuning import journal
from rttune.tuning.device_settings import PciDriver, VfioModule
from rttune.tuning.file_settings import File
from rttune.tuning.journal import Entry, Transaction
from rttune.tuning.kernel_settings import Attribute, TaskCpus, systemctl
from rttune.tuning.persistence import code_path
from rttune.tuning.settings import Setting
from rttune.tuning.translate import SYSTEMD
from rttune.tuning.undo import Undone, mark, observe_again, release_heirs, undo_entry


class Undoing(NamedTuple):
    """What a rollback would do."""

    transactions: Sequence[Transaction]  # oldest first; each is closed by it
    entries: Sequence[tuple[Transaction, Entry]]  # newest first, the ones already undone included
    # Whether the running kernel and systemd were started with something that is now taken back.
    reboot: bool

    @property
    def open_entries(self) -> list[Entry]:
        return [entry for _, entry in self.entries if not entry.undone]


class RolledBack(NamedTuple):
    undoing: Undoing
    results: Sequence[Undone]
    problems: Sequence[str]

    @property
    def complete(self) -> bool:
        return not self.problems and not any(result.left_over for result in self.results)


def open_transactions(history: Sequence[Transaction]) -> list[Transaction]:
    """What somebody asked for and has not rolled back. The boot unit's runs follow from those."""
    return [entry for entry in history if entry.kind != "boot" and not entry.rolled_back]


def in_effect(host: Host) -> list[Transaction]:
    """The open transactions, less each --runtime-only that a reboot has ended."""
    boot_id = machine.boot_id(Facts(host))
    standing = open_transactions(journal.read_journal(host))
    return [entry for entry in standing if entry.persistent or entry.boot_id == boot_id]


def plan_rollback(
    host: Host, transaction_id: int | None = None, everything: bool = False
) -> Undoing:
    """Undo the newest transaction, or the named one together with all that came after it."""
    history = journal.read_journal(host)
    standing = open_transactions(history)
    if transaction_id is not None and transaction_id not in [entry.id for entry in standing]:
        ids = ", ".join(str(entry.id) for entry in standing) or "none"
        raise RttuneError(
            f"There is no apply {transaction_id} to roll back.",
            f"Still in effect: {ids}. 'rttune history' lists them.",
        )
    first = 0 if everything or not standing else transaction_id or standing[-1].id
    chosen = [entry for entry in standing if entry.id >= first]
    staying = [entry for entry in standing if entry.id < first]
    boot_id = machine.boot_id(Facts(host))
    earlier_boots = [entry for entry in chosen if entry.boot_id != boot_id]
    # What the boot unit did goes too, unless an apply that stays asks for the same.
    only_ours = _checks(earlier_boots) - _checks(staying)
    nothing_stays = not any(entry.persistent for entry in staying)
    entries = []
    for transaction in history:
        runs_now = transaction.boot_id == boot_id
        of_unit = transaction.kind == "boot" and runs_now and not transaction.rolled_back
        if of_unit and nothing_stays and chosen:
            chosen.append(transaction)
        for entry in transaction.entries:
            wanted = transaction in chosen or (of_unit and entry.check in only_ours)
            if wanted and (runs_now or entry.setting.durable):
                entries.append((transaction, entry))
    reboot = any(entry.setting.durable for earlier in earlier_boots for entry in earlier.entries)
    return Undoing(sorted(chosen, key=lambda entry: entry.id), entries[::-1], reboot)


def _checks(transactions: Sequence[Transaction]) -> set[str]:
    return {entry.check for transaction in transactions for entry in transaction.entries}


def _phase(entry: Entry) -> int:
    setting = entry.setting
    if isinstance(setting, File) and setting.path == code_path():
        return 4  # It may be the very code that is running, and it is needed for another try.
    if setting.durable:
        return int(setting.late)
    # CPUs come back before masks do: the kernel drops an offline CPU from a task's mask.
    return 2 if isinstance(setting, Attribute) and setting.changes_topology else 3


def _waits(entry: Entry, left_over: set[Setting]) -> bool:
    """An older change of a setting waits for the newer one, and a directory for its files."""
    if isinstance(entry.setting, VfioModule):
        return any(isinstance(setting, PciDriver) for setting in left_over)
    folder = f"{entry.setting.path}/" if isinstance(entry.setting, File) else None
    inside = (isinstance(s, File) and s.path.startswith(folder) for s in left_over if folder)
    return entry.setting in left_over or any(inside)


def roll_back(
    host: WritableHost,
    undoing: Undoing,
    force: bool = False,
    report: Callable[[Undone], None] = lambda undone: None,
) -> RolledBack:
    """A step that fails stops no other. The caller holds the lock."""
    with suppress(OSError):
        journal.release_reserve(host)
    older: dict[tuple[int, int], list[str]] = {}
    so_far: dict[Setting, list[str]] = defaultdict(list)
    for transaction, entry in undoing.entries[::-1]:
        older[transaction.id, entry.number] = list(so_far[entry.setting])
        so_far[entry.setting].append(entry.before)
    results: list[Undone] = []
    problems = [
        f"Apply {transaction.id}: {' '.join(transaction.damage)}"
        for transaction in undoing.transactions
        if transaction.damage and not force
    ]
    blocked: set[Setting] = set()

    def undo_phase(phase: int) -> None:
        for transaction, entry in undoing.entries:
            if _phase(entry) == phase and not entry.undone and not _waits(entry, blocked):
                values = older[transaction.id, entry.number]
                results.append(undone := undo_entry(host, transaction.id, entry, values, force))
                blocked.update([entry.setting] if undone.left_over else [])
                report(undone)

    undo_phase(0)
    undo_phase(1)
    files = [entry.setting for _, entry in undoing.entries if isinstance(entry.setting, File)]
    if any(file.path.startswith(SYSTEMD) for file in files):
        try:
            systemctl(host, "daemon-reload")
        except OSError as error:
            problems.append(f"systemd has not read its files again: {error.strerror}")
    if any(_phase(entry) == 2 for entry in undoing.open_entries):
        for transaction, entry in undoing.entries:
            if _phase(entry) == 3 and not entry.undone:
                observe_again(host, transaction.id, entry)
    undo_phase(2)
    undo_phase(3)
    moves = [pair for pair in undoing.entries[::-1] if isinstance(pair[1].setting, TaskCpus)]
    if moves:
        results += release_heirs(host, [entry for _, entry in moves], moves[0][0].uptime_ticks)
    if RolledBack(undoing, results, problems).complete:
        undo_phase(4)
    outcome = RolledBack(undoing, results, problems)
    if outcome.complete:
        for transaction in undoing.transactions[::-1]:
            mark(host, transaction.id, {"event": "rolled-back"})
    return outcome
