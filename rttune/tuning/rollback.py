"""What a rollback would undo, and what it reports."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from rttune.audit.applied import ThisBoot, read_applied
from rttune.audit.results import EXIT_FINDINGS, EXIT_INCOMPLETE, EXIT_OK
from rttune.errors import RttuneError
from rttune.facts import machine
from rttune.facts.base import Facts
from rttune.host.base import Host, NoEvidence
from rttune.tuning import journal, leftovers, resume_unit
from rttune.tuning.journal import Entry, Transaction
from rttune.tuning.link_rollback import no_longer_asked_for
from rttune.tuning.partition_setting import existing_partition
from rttune.tuning.persistence import code_path, this_boot_path
from rttune.tuning.running_workload import running_workload
from rttune.tuning.settings import Gone, Setting
from rttune.tuning.stranded_domains import stranded_domains
from rttune.tuning.undo import Undone
from rttune.tuning.workload_guard import WorkloadGuard


class RollbackPlan(NamedTuple):
    """What a rollback would do."""

    transactions: Sequence[Transaction]  # oldest first; each is closed by it
    entries: Sequence[tuple[Transaction, Entry]]  # newest first, the ones already undone included
    # Whether the running kernel and systemd were started with something that is now taken back.
    reboot: bool
    to_stock: bool = False  # no lasting apply stays, so nothing of rttune's may
    unrecorded: Sequence[str] = ()  # what is found on the machine, and not in the journal
    postponed: Mapping[Setting, str] = {}  # what a workload is in the way of now, and why
    stranded: Sequence[str] = ()  # what defined domains would then lack to start
    disarms: bool = False  # the unit that would resume a campaign goes too
    staying: Sequence[Setting] = ()  # a kernel's package, and what keeps it from being the default

    @property
    def open_entries(self) -> list[Entry]:
        return [entry for _, entry in self.entries if not entry.undone]

    @property
    def has_work(self) -> bool:
        return bool(self.transactions or self.unrecorded or self.open_entries or self.disarms)

    @property
    def apply_ids(self) -> list[int]:
        return [transaction.id for transaction in self.transactions if transaction.kind != "boot"]


class RolledBack(NamedTuple):
    undoing: RollbackPlan
    results: Sequence[Undone]
    problems: Sequence[str]
    removed: Sequence[str] = ()  # what the search after the journal's changes has taken away
    reboot_due: Sequence[str] = ()

    @property
    def complete(self) -> bool:
        return not self.problems and not any(result.left_over for result in self.results)

    @property
    def reboot(self) -> bool:
        postponed = any(result.result == "postponed" for result in self.results)
        return self.undoing.reboot or postponed or bool(self.reboot_due)

    @property
    def went_smoothly(self) -> bool:
        """Whether "rolled back" tells all that there is to tell."""
        return self.exit_code == EXIT_OK and not any(result.reason for result in self.results)

    @property
    def exit_code(self) -> int:
        if not self.complete:
            return EXIT_FINDINGS
        return EXIT_INCOMPLETE if self.reboot else EXIT_OK


def open_transactions(history: Sequence[Transaction]) -> list[Transaction]:
    """What somebody asked for and has not rolled back. The boot unit's runs follow from those."""
    return [entry for entry in history if entry.kind != "boot" and not entry.rolled_back]


def in_effect(host: Host) -> list[Transaction]:
    """The open transactions, less each --runtime-only that a reboot has ended."""
    boot_id = machine.boot_id(Facts(host))
    still_open = open_transactions(journal.read_journal(host))
    return [entry for entry in still_open if entry.persistent or entry.boot_id == boot_id]


def plan_rollback(
    host: Host, transaction_id: int | None = None, everything: bool = False, force: bool = False
) -> RollbackPlan:
    """Undo the newest transaction, or the named one together with all that came after it."""
    history = journal.read_journal(host)
    chosen, staying = _divide(open_transactions(history), transaction_id, everything)
    boot_id = machine.boot_id(Facts(host))
    to_stock = not any(entry.persistent for entry in staying)
    earlier_boots = [entry for entry in chosen if entry.boot_id != boot_id]
    # The boot unit repeats no trial, and the kernel's line tells whether this boot is one.
    earlier_boots = [entry for entry in earlier_boots if entry.kind != "trial"]
    reboot = any(entry.setting.durable for earlier in earlier_boots for entry in earlier.entries)
    # What the boot unit did goes too, unless an apply that stays asks for the same.
    unit_runs = [one for one in history if _is_unit_run(one, boot_id)]
    if to_stock:
        chosen = sorted([*chosen, *unit_runs], key=lambda one: one.id)
    only_ours = _checks(earlier_boots) - _checks(staying)
    along = [(run, entry) for run in unit_runs for entry in run.entries if entry.check in only_ours]
    along += no_longer_asked_for(host, chosen, unit_runs)
    along += journal.postponed_entries(history, boot_id, staying)
    going = _entries_that_go(history, chosen, along)
    # A reboot has ended the runtime values of earlier boots.
    entries = [
        (one, entry) for one, entry in going if one.boot_id == boot_id or entry.setting.durable
    ]
    undoing = RollbackPlan(chosen, entries[::-1], reboot, to_stock)
    not_undone = [entry for _, entry in going if not entry.undone]
    return undoing._replace(
        stranded=stranded_domains(host, not_undone, to_stock) if not_undone else (),
        unrecorded=_unrecorded(host, undoing, staying) if to_stock else (),
        postponed=_in_the_way(host, undoing.open_entries, force),
        staying=_staying(host, undoing.open_entries),
        disarms=to_stock and resume_unit.is_installed(host),
    )


def _staying(host: Host, entries: Sequence[Entry]) -> list[Setting]:
    settings = {entry.setting.label: entry.setting for entry in entries}
    with suppress(NoEvidence):
        return [setting for setting in settings.values() if setting.outlasts_undo(host)]
    return []


def _is_unit_run(transaction: Transaction, boot_id: str | None) -> bool:
    in_this_boot = transaction.boot_id == boot_id
    return transaction.kind == "boot" and in_this_boot and not transaction.rolled_back


def _entries_that_go(
    history: Sequence[Transaction],
    chosen: Sequence[Transaction],
    along: Sequence[tuple[Transaction, Entry]],
) -> list[tuple[Transaction, Entry]]:
    """Oldest first: all of the ``chosen`` transactions, and single ones of others ``along``."""
    singles = {(transaction.id, entry.number) for transaction, entry in along}
    return [
        (transaction, entry)
        for transaction in history
        for entry in transaction.entries
        if transaction in chosen or (transaction.id, entry.number) in singles
    ]


def guard_of_applied(host: Host, force: bool) -> WorkloadGuard:
    """A damaged profile stops no rollback: real-time threads are found without it."""
    facts, case = Facts(host), None
    with suppress(RttuneError, NoEvidence):
        case = read_applied(facts).tuned_for(facts)
    return WorkloadGuard(host, case, protected=None if force else running_workload(facts, case))


def _in_the_way(host: Host, entries: Sequence[Entry], force: bool) -> dict[Setting, str]:
    guard, facts, found = guard_of_applied(host, force), Facts(host), {}
    for entry in entries:
        setting = entry.setting
        with suppress(Gone, NoEvidence):
            reason = guard.reason(setting, entry.before, facts)
            if reason and not setting.same(host, setting.read(host), entry.before):
                found[setting] = reason
    return found


def _divide(
    still_open: Sequence[Transaction], transaction_id: int | None, everything: bool
) -> tuple[list[Transaction], list[Transaction]]:
    """Those that go, and those that stay."""
    if transaction_id is not None and transaction_id not in [entry.id for entry in still_open]:
        ids = ", ".join(str(entry.id) for entry in still_open) or "none"
        raise RttuneError(
            f"There is no apply {transaction_id} to roll back.",
            f"Still in effect: {ids}. 'rttune history' lists them.",
        )
    first = 0 if everything or not still_open else transaction_id or still_open[-1].id
    going = [one for one in still_open if one.id >= first]
    return going, [one for one in still_open if one not in going]


def _unrecorded(host: Host, undoing: RollbackPlan, staying: Sequence[Transaction]) -> list[str]:
    recorded = undoing.open_entries
    labels = {entry.setting.label for entry in recorded}
    edits_boot_files = any(entry.check == "boot" for entry in recorded)
    found = leftovers.find_leftovers(host, in_boot_files=not edits_boot_files)
    found += [code_path()] if host.exists(code_path()) else []
    if not staying and (partition := existing_partition(host)):
        found.append(partition.label)
    if not staying and not undoing.transactions and _has_notes(host):
        found.append(this_boot_path())
    return [label for label in found if label not in labels]


def _has_notes(host: Host) -> bool:
    """Whether an apply has run in this boot and has not been undone, by its own account."""
    try:
        return read_applied(Facts(host)).this_boot != ThisBoot()
    except RttuneError:
        return host.exists(this_boot_path())


def _checks(transactions: Sequence[Transaction]) -> set[str]:
    return {entry.check for transaction in transactions for entry in transaction.entries}
