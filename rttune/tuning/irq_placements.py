"""Placing IRQs that have just appeared, and taking that back once they are gone.

These transactions follow from the applied profile as the boot unit's do, and are of their kind.
The caller holds the lock.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from rttune.audit.changes import Change, MoveIrq, ScheduleTask
from rttune.audit.irq_affinity import guest_device
from rttune.facts import machine
from rttune.facts.base import Facts
from rttune.facts.cpuset import parse_list
from rttune.facts.irqs import irq_of_thread
from rttune.host.base import NoEvidence
from rttune.host.writable import WritableHost
from rttune.tuning import journal
from rttune.tuning.executor import Executor, Outcome
from rttune.tuning.journal import Entry, Transaction
from rttune.tuning.kernel_settings import IrqCpus, TaskPolicy
from rttune.tuning.settings import Gone
from rttune.tuning.translate import runtime_steps
from rttune.tuning.undo import undo_entry

# These stand in for check ids.
GUEST_IRQS = "guest IRQs"
WORKLOAD_IRQS = "workload IRQs"


def _purpose(change: Change) -> str:
    of_guest = isinstance(change, MoveIrq) and guest_device(change.name)
    return GUEST_IRQS if of_guest else WORKLOAD_IRQS


def place(
    host: WritableHost, profile: str, changes: Sequence[MoveIrq | ScheduleTask]
) -> list[Outcome]:
    executor = Executor(host, "boot", profile, False)
    for change in changes:
        for step in runtime_steps(host, _purpose(change), change):
            executor.perform(step)
    executor.finish()
    return executor.outcomes


def _is_in_use(host: WritableHost, entry: Entry, followed: Collection[int] | None) -> bool:
    setting = entry.setting
    with suppress(Gone, NoEvidence):
        if isinstance(setting, TaskPolicy):
            wanted = followed is None or irq_of_thread(setting.name) in followed
        elif not isinstance(setting, IrqCpus):
            return False
        elif setting.has_handler(host, setting.irq):
            wanted = entry.check == GUEST_IRQS or followed is None or setting.irq in followed
        else:
            # While its link is down, a vector keeps the mask that it will come back with.
            mask = host.parse(f"/proc/irq/{setting.irq}/smp_affinity_list", parse_list)
            return entry.check == WORKLOAD_IRQS and mask == parse_list(entry.after)
        return wanted and setting.same(host, setting.read(host), entry.after)
    return False


def _over(
    host: WritableHost, followed: Collection[int] | None
) -> Iterator[tuple[Transaction, list[Entry], bool]]:
    """Each transaction of placements, its entries to undo, and whether its record can go then."""
    boot_id = machine.boot_id(Facts(host))
    # A rollback of these goes back to the value of a placement, and then needs its record.
    built_upon = set()
    for transaction in journal.read_journal(host)[::-1]:
        checks = {entry.check for entry in transaction.entries}
        in_place = [entry for entry in transaction.entries if not entry.undone]
        if not checks or checks - {GUEST_IRQS, WORKLOAD_IRQS}:
            built_upon |= {(entry.setting, entry.before) for entry in in_place}
        elif transaction.boot_id != boot_id:
            yield transaction, [], True
        else:
            over = [
                entry
                for entry in in_place
                if (entry.setting, entry.after) not in built_upon
                and not entry.postponed
                and not _is_in_use(host, entry, followed)
            ]
            yield transaction, over, over == in_place


def any_to_retire(host: WritableHost, followed: Collection[int] | None) -> bool:
    """This needs no lock."""
    return any(entries or whole for _, entries, whole in _over(host, followed))


def retire(host: WritableHost, followed: Collection[int] | None) -> None:
    """Undo and forget the placements that are over, so that they do not pile up.

    ``followed`` holds the IRQs that the profile still asks for, where the caller knows them all.
    """
    for transaction, entries, whole in _over(host, followed):
        for entry in entries:
            undo_entry(host, transaction.id, entry)
        if whole and all(entry.undone for entry in entries):
            host.remove(journal.journal_path(transaction.id))
