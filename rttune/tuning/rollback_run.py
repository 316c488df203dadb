"""Undoing transactions, newest first, and then whatever else rttune has left."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum

from rttune.errors import RttuneError
from rttune.facts import machine, topology
from rttune.facts.base import Facts
from rttune.facts.cpuset import parse_list
from rttune.host.base import Host, NoEvidence
from rttune.host.commands import ProgramMissing
from rttune.host.state import state_directory
from rttune.host.writable import WritableHost
from rttune.tuning import journal, leftovers, reboot_due, resume_unit, watch_service
from rttune.tuning.boot.loader import CHECK as BOOT_CHECK
from rttune.tuning.device_settings import PciDriver, VfioModule
from rttune.tuning.file_settings import File
from rttune.tuning.journal import Entry
from rttune.tuning.kernel_settings import IrqCpus, TaskCpus, systemctl
from rttune.tuning.legacy_cpusets import is_cpuset
from rttune.tuning.libvirt_settings import DomainPart
from rttune.tuning.partition_guard import left_by_partition
from rttune.tuning.partition_setting import NO_PARTITION, existing_partition, remove_empty_slice
from rttune.tuning.persistence import code_path, this_boot_path
from rttune.tuning.preconditions import refuse_during_campaign, require_writable
from rttune.tuning.rollback import (
    RollbackPlan,
    RolledBack,
    guard_of_applied,
    in_effect,
    plan_rollback,
)
from rttune.tuning.settings import Setting
from rttune.tuning.stranded_domains import refuse_to_strand
from rttune.tuning.translate import SYSTEMD
from rttune.tuning.undo import (
    Undone,
    mark,
    observe_again,
    postpone_entry,
    release_heirs,
    undo_entry,
)


class _Phase(IntEnum):
    FILES = 0
    GENERATED_FILES = 1
    # CPUs come back before masks do: the kernel drops an offline CPU from a task's mask.
    CPUS = 2
    # And a task gets only the CPUs that its cpuset has.
    CPUSETS = 3
    VALUES = 4
    # It may be the very code that is running, and it is needed for another try.
    OWN_CODE = 5


def _phase(entry: Entry) -> _Phase:
    setting = entry.setting
    if isinstance(setting, File) and setting.path == code_path():
        return _Phase.OWN_CODE
    if setting.durable:
        return _Phase.GENERATED_FILES if setting.late else _Phase.FILES
    if is_cpuset(setting):
        return _Phase.CPUSETS
    return _Phase.CPUS if setting.changes_topology else _Phase.VALUES


def _waits(entry: Entry, left_over: set[Setting]) -> bool:
    """An older change of a setting waits for the newer one, and a directory for its files."""
    if isinstance(entry.setting, VfioModule):
        return any(isinstance(setting, PciDriver) for setting in left_over)
    # A vCPU that keeps its FIFO keeps its core.
    if isinstance(part := entry.setting, DomainPart) and part.part in ("vcpu-pins", "emulator"):
        return not left_over.isdisjoint({part, DomainPart(part.domain, "vcpu-scheduling")})
    if is_cpuset(entry.setting) and any(setting.changes_topology for setting in left_over):
        return True
    folder = f"{entry.setting.path}/" if isinstance(entry.setting, File) else None
    inside = (isinstance(s, File) and s.path.startswith(folder) for s in left_over if folder)
    return entry.setting in left_over or any(inside)


def _making_of_partition(host: Host) -> tuple[int, int] | None:
    """The transaction and the entry that made the one which exists now."""
    existing = existing_partition(host)
    makings = [
        (transaction.id, entry.number)
        for transaction in (journal.read_journal(host) if existing else ())
        for entry in transaction.entries
        if entry.setting == existing and entry.before == NO_PARTITION and not entry.undone
    ]
    return max(makings, default=None)


class _Rollback:
    """A step that fails stops no other. The caller holds the lock."""

    def __init__(self, host: WritableHost, undoing: RollbackPlan, force: bool) -> None:
        self._host, self._undoing, self._force = host, undoing, force
        self._guard = guard_of_applied(host, force)
        self._results: list[Undone] = []
        self._postponed: list[Undone] = []
        self._problems: list[str] = []
        self._removed: list[str] = []
        self._partition_made = _making_of_partition(host)
        # For each entry, the values that its setting had before still earlier changes of ours.
        self._older: dict[tuple[int, int], list[str]] = {}
        so_far: dict[Setting, list[str]] = defaultdict(list)
        for transaction, entry in undoing.entries[::-1]:
            self._older[transaction.id, entry.number] = list(so_far[entry.setting])
            so_far[entry.setting].append(entry.before)

    def run(self) -> RolledBack:
        host, undoing = self._host, self._undoing
        with suppress(OSError):
            journal.release_reserve(host)
        with suppress(OSError):
            reboot_due.note_how_it_booted(host)
        self._weigh_damage()
        # A watch that does not start again leaves nothing to undo, so it keeps no apply open.
        of_watch: list[str] = []
        with watch_service.paused(host, of_watch):
            self._undo_files()
            if undoing.to_stock:
                self._remove_leftovers()
            self._undo_values()
            if self._outcome().complete:
                self._undo(_Phase.OWN_CODE)
        if self._outcome().complete and undoing.to_stock:
            self._remove_own_state()
        outcome = self._outcome()
        if outcome.complete:
            for transaction in undoing.transactions[::-1]:
                mark(host, transaction.id, {"event": "rolled-back"})
        due = reboot_due.note_what_is_due(host)
        return outcome._replace(problems=[*outcome.problems, *of_watch], reboot_due=due)

    def _outcome(self) -> RolledBack:
        return RolledBack(self._undoing, self._results, self._problems, self._removed)

    def _weigh_damage(self) -> None:
        """A search makes up for lost records of files, and a reboot for those of values."""
        undoing, boot_id = self._undoing, machine.boot_id(Facts(self._host))
        damaged = [transaction for transaction in undoing.transactions if transaction.damage]
        if undoing.unrecorded or any(one.boot_id in (boot_id, None) for one in damaged):
            reboot_due.note_lost_records(self._host)
        if not (undoing.to_stock or self._force):
            self._problems += [
                f"Apply {one.id}: {' '.join(one.damage)} Use 'rttune rollback --all'."
                for one in damaged
            ]

    def _undo(self, phase: _Phase) -> None:
        blocked = {result.entry.setting for result in self._results if result.left_over}
        for transaction, entry in self._undoing.entries:
            if _phase(entry) == phase and not entry.undone and not _waits(entry, blocked):
                undone = self._undo_entry(transaction.id, entry)
                self._results.append(undone)
                blocked.update([entry.setting] if undone.left_over else [])

    def _undo_entry(self, transaction_id: int, entry: Entry) -> Undone:
        for earlier in self._postponed:
            for_cpus = _phase(earlier.entry) == _Phase.CPUS and self._needs_offline_cpus(entry)
            if for_cpus or _waits(entry, {earlier.entry.setting}):
                return postpone_entry(self._host, transaction_id, entry, earlier.reason)
        older = self._older[transaction_id, entry.number]
        allowed = None
        # A newer partition goes first. An older one may have been invalid then, and be valid now.
        if self._partition_made and self._partition_made < (transaction_id, entry.number):
            allowed = left_by_partition(Facts(self._host), entry.setting, entry.before)
        undone = undo_entry(
            self._host, transaction_id, entry, older, self._force, self._guard, allowed
        )
        if undone.result == "postponed":
            self._postponed.append(undone)
        return undone

    def _needs_offline_cpus(self, entry: Entry) -> bool:
        """A task that got its old CPUs now would never have one that is offline.

        An IRQ keeps those, but refuses a mask that has no other.
        """
        if isinstance(entry.setting, IrqCpus):
            return parse_list(entry.before).isdisjoint(topology.online(Facts(self._host)))
        return isinstance(entry.setting, TaskCpus)

    def _undo_files(self) -> None:
        self._undo(_Phase.FILES)
        self._undo(_Phase.GENERATED_FILES)
        if any(entry.setting.label.startswith(SYSTEMD) for _, entry in self._undoing.entries):
            try:
                systemctl(self._host, "daemon-reload")
            except OSError as error:
                self._problems.append(f"systemd has not read its files again: {error.strerror}")

    def _remove_leftovers(self) -> None:
        found = leftovers.find_leftovers(self._host)
        if not found and self._outcome().complete:
            return
        edited = [result.entry.setting for result in self._results if result.result == "edited"]
        # Nobody edits rttune's own state: then the journal lacks an apply, which made the edits.
        unexplained = any(setting.label.startswith(f"{state_directory()}/") for setting in edited)
        if unexplained:
            reboot_due.note_lost_records(self._host)
        damaged = unexplained or any(one.damage for one in self._undoing.transactions)
        # A file whose backup is damaged leaves those that depend on it looking edited, too.
        damaged |= any(result.result == "failed" for result in self._results)
        failures = leftovers.remove_leftovers(self._host, [] if damaged else edited)
        left = leftovers.find_leftovers(self._host)
        self._removed += [label for label in found if label not in left]
        if not left:
            # An entry whose backup is damaged may have nothing left to restore now.
            self._close(lambda entry: entry.check == BOOT_CHECK)
            self._results = [result for result in self._results if not result.left_over]
            self._undo(_Phase.FILES)
            self._undo(_Phase.GENERATED_FILES)
        if self._outcome().complete:
            self._problems += failures or [f"Still there: {label}" for label in left]

    def _close(self, needs_no_undo: Callable[[Entry], bool]) -> None:
        for transaction, entry in self._undoing.entries:
            if not entry.undone and needs_no_undo(entry):
                entry.undone = True
                mark(self._host, transaction.id, {"event": "undone", "entry": entry.number})

    def _nothing_stays(self) -> bool:
        going = self._undoing.apply_ids
        return self._undoing.to_stock and all(one.id in going for one in in_effect(self._host))

    def _undo_values(self) -> None:
        host, entries = self._host, self._undoing.entries
        if self._nothing_stays():
            self._close(lambda entry: entry.setting.label == this_boot_path())
        if any(_phase(entry) == _Phase.CPUS for entry in self._undoing.open_entries):
            for transaction, entry in entries:
                if _phase(entry) == _Phase.VALUES and not entry.undone:
                    observe_again(host, transaction.id, entry)
        self._undo(_Phase.CPUS)
        self._undo(_Phase.CPUSETS)
        self._remove_stray_partition()
        self._undo(_Phase.VALUES)
        if self._nothing_stays():
            # It holds no setting, and a reboot removes it.
            with suppress(OSError, NoEvidence, ProgramMissing):
                remove_empty_slice(host)
        moves = [pair for pair in entries[::-1] if isinstance(pair[1].setting, TaskCpus)]
        if moves := [(one, entry) for one, entry in moves if entry.undone or not entry.postponed]:
            since_ticks = moves[0][0].uptime_ticks
            self._results += release_heirs(host, [entry for _, entry in moves], since_ticks)

    def _remove_stray_partition(self) -> None:
        partition = existing_partition(self._host)
        if partition and partition.label in self._undoing.unrecorded:
            problem = leftovers.remove_stray_partition(self._host, self._guard)
            (self._problems if problem else self._removed).append(problem or partition.label)

    def _remove_own_state(self) -> None:
        notes = [this_boot_path()] if self._nothing_stays() else []
        for path in (*notes, code_path()):
            if self._host.exists(path):
                try:
                    self._host.remove(path)
                except OSError as error:
                    self._problems.append(f"{path}: {error.strerror}")


def refuse_rollback(host: Host, undoing: RollbackPlan, force: bool = False) -> None:
    """Raise now what ``carry_out_rollback`` would, so that nobody is asked in vain."""
    require_writable(host)
    refuse_during_campaign(host)
    refuse_to_strand(undoing.stranded, force)


def nothing_to_undo(host: Host, undoing: RollbackPlan) -> RolledBack | None:
    """The outcome of a plan without work, if an earlier rollback still waits for its reboot."""
    due = reboot_due.reboot_due(host)
    return RolledBack(undoing, [], [], reboot_due=due) if due else None


def carry_out_rollback(
    host: WritableHost, approved: RollbackPlan, force: bool = False, *, by_campaign: bool = False
) -> RolledBack:
    require_writable(host)
    ids = approved.apply_ids
    with journal.locked(host):
        if not by_campaign:
            refuse_during_campaign(host)
        fresh = plan_rollback(host, ids[0] if ids else None, force=force)
        if fresh.apply_ids != ids:
            raise RttuneError(
                "Another apply has run since the rollback was shown, so nothing was undone.",
                "Roll back again.",
            )
        refuse_to_strand(fresh.stranded, force)
        if fresh.disarms and not by_campaign:
            resume_unit.remove(host)
        return _Rollback(host, fresh, force).run()
