"""The values of the running kernel that are rttune's now, each with the value that it replaced."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from rttune.facts import machine
from rttune.facts.base import Facts, fact
from rttune.host.base import Host, NoEvidence
from rttune.tuning import journal
from rttune.tuning.file_settings import File
from rttune.tuning.journal import Entry, Transaction
from rttune.tuning.kernel_settings import TaskCpus
from rttune.tuning.libvirt_settings import DomainPart
from rttune.tuning.partition_setting import CHECK as PARTITION_CHECK
from rttune.tuning.partition_setting import NO_PARTITION, Partition, existing_partition
from rttune.tuning.settings import Gone, Setting
from rttune.tuning.undo import heirs


class TunedValue(NamedTuple):
    check: str
    setting: Setting
    stock: str


@fact
def history(facts: Facts) -> list[Transaction]:
    """A dump holds no journal."""
    return journal.read_journal(facts.host) if facts.host.live else []


def history_of_this_boot(facts: Facts) -> list[Transaction]:
    boot_id = machine.boot_id(facts)
    return [one for one in history(facts) if one.boot_id == boot_id]


def entries_of_this_boot(facts: Facts) -> list[Entry]:
    return [entry for one in history_of_this_boot(facts) for entry in one.entries]


def entries_in_effect(facts: Facts) -> list[Entry]:
    """The changes that no rollback has undone, oldest first."""
    still_open = (one for one in history(facts) if not one.rolled_back)
    return [entry for one in still_open for entry in one.entries if not entry.undone]


@fact
def tuned_values(facts: Facts) -> list[TunedValue]:
    """Newest first. What somebody else has set since is theirs, and is left out."""
    of_this_boot = history_of_this_boot(facts)
    running = [one for one in of_this_boot if not one.rolled_back]
    entries = [
        entry
        for transaction in of_this_boot
        for entry in transaction.entries
        if entry.postponed or not transaction.rolled_back
        if not (entry.undone or entry.setting.durable or isinstance(entry.setting, File))
    ]
    found = []
    with suppress(NoEvidence):
        moves = [entry for entry in entries if isinstance(entry.setting, TaskCpus)]
        since = min((transaction.uptime_ticks for transaction in running), default=0)
        found = list(heirs(facts.host, moves, since))
    moved = {entry.setting for entry in moves}
    values = _still_ours(facts.host, [*entries, *(h for h in found if h.setting not in moved)])
    # It is rttune's whatever has become of it, and whatever the journal says.
    values = [value for value in values if not isinstance(value.setting, Partition)]
    partition = existing_partition(facts.host) if facts.host.live else None
    return [TunedValue(PARTITION_CHECK, partition, NO_PARTITION), *values] if partition else values


@fact
def tuned_domain_parts(facts: Facts) -> list[TunedValue]:
    """Like ``tuned_values``, for libvirt's definitions, which outlast a boot."""
    parts = [entry for entry in entries_in_effect(facts) if isinstance(entry.setting, DomainPart)]
    return _still_ours(facts.host, parts)


def refused_values(facts: Facts) -> set[tuple[Setting, str]]:
    """The values whose last write in this boot did not take, so that another would not either."""
    last = {entry.setting: entry for entry in entries_of_this_boot(facts)}
    return {
        (setting, entry.after)
        for setting, entry in last.items()
        if entry.observed is not None and not setting.same(facts.host, entry.observed, entry.after)
    }


def _still_ours(host: Host, entries: Iterable[Entry]) -> list[TunedValue]:
    values = []
    for stock, last in _chains(host, entries):
        with suppress(Gone, NoEvidence):
            now = last.setting.read(host)
            if _is_ours(host, last, now) and not last.setting.same(host, now, stock):
                values.append(TunedValue(last.check, last.setting, stock))
    return values[::-1]


def _chains(host: Host, entries: Iterable[Entry]) -> list[tuple[str, Entry]]:
    """For each setting: its value before an unbroken run of our changes, and the last of them."""
    chains: dict[Setting, tuple[str, Entry]] = {}
    for entry in entries:
        stock, last = chains.get(entry.setting, ("", None))
        unbroken = last is not None and _is_ours(host, last, entry.before)
        chains[entry.setting] = (stock if unbroken else entry.before, entry)
    return list(chains.values())


def _is_ours(host: Host, entry: Entry, value: str) -> bool:
    ours = (entry.after, entry.observed or entry.after)
    return any(entry.setting.same(host, value, one) for one in ours)
