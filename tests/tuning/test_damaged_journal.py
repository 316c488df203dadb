"""A damaged journal gives up every record that is whole, and a backup is checked by content."""

import random

import pytest

from rttune.errors import RttuneError
from rttune.tuning import boot_code, journal
from rttune.tuning.file_settings import File, backup_path, read_backup
from tests.support.stock import apply, changed_since, rollback

FIRST = journal.journal_path(1)
RUNTIME = ("--runtime-only", "--only", "mem.thp,sched.timer-migration")


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(boot_code, "boot_code", lambda installed: b"code")


def read_as(host, content):
    host.box.write(FIRST, content)
    return journal.read_journal(host)[0]


def changes(transaction):
    return {(entry.setting, entry.before, entry.after) for entry in transaction.entries}


def untouched(sound, content, damaged):
    lines = [line for line in content.splitlines() if b'"intend"' in line]
    pairs = zip(sound.entries, lines, strict=True)
    return {(entry.setting, entry.before, entry.after) for entry, line in pairs if line in damaged}


@pytest.mark.parametrize("harm", ["flip", "drop", "insert"])
def test_any_bad_byte_spares_every_other_record(host, harm):
    apply(host, *RUNTIME)
    content, (sound,) = host.read_bytes(FIRST), journal.read_journal(host)
    chance = random.Random(1)
    assert len(sound.entries) >= 2 and sound.damage == []
    for at in range(len(content)):
        other = bytes([content[at] ^ chance.randrange(1, 256)])
        middle = {"flip": other, "drop": b"", "insert": other + content[at : at + 1]}[harm]
        damaged = content[:at] + middle + content[at + 1 :]
        found = read_as(host, damaged)
        assert changes(found) == untouched(sound, content, damaged), at
        assert (found.kind, found.boot_id) == ("apply", sound.boot_id), at
        assert found.damage or changes(found) == changes(sound), at


def test_a_cut_keeps_every_whole_record_and_is_damage_only_in_the_header(host):
    apply(host, *RUNTIME)
    content, (sound,) = host.read_bytes(FIRST), journal.read_journal(host)
    for length in range(len(content)):
        for rest in (b"", bytes(40), journal.encode({"event": "rolled-back"})):
            found = read_as(host, content[:length] + rest)
            assert changes(found) == untouched(sound, content, content[:length])
            assert bool(found.damage) == (length < content.index(b"\n", 1)), length


def test_a_cut_journal_is_damaged_once_another_apply_has_followed(host):
    apply(host, *RUNTIME)
    apply(host, "--runtime-only", "--only", "irq.default-affinity")
    found = read_as(host, host.read_bytes(FIRST)[:400])
    assert (found.state, found.damage) == ("applied", ["Its journal is cut short."])


def test_a_bad_header_does_not_block_the_way_back(host):
    stock = host.state()
    apply(host)
    found = read_as(host, host.read_bytes(FIRST).replace(b"rttune.journal/1", b"rttune.journal/7"))
    assert (found.persistent, found.damage) == (True, ["The header of its journal is damaged."])
    rollback(host, "--all", "--force")
    assert changed_since(host, stock) == []


def test_a_header_without_a_trace_takes_a_boot_only_from_proof(host):
    apply(host, *RUNTIME)
    apply(host, "--runtime-only", "--only", "irq.default-affinity")
    second = journal.journal_path(2)
    for path, known in ((second, True), (FIRST, False)):
        host.box.write(path, host.read_bytes(path).split(b"\n", 2)[2])
        found = journal.read_journal(host)[path == second]
        assert found.entries and found.damage and (found.boot_id is not None) == known


@pytest.mark.parametrize("number", [1, 2])
@pytest.mark.parametrize("harm", ["emptied", "missing"])
def test_a_lost_journal_is_listed_and_can_be_closed(host, number, harm):
    for check in ("mem.thp", "sched.timer-migration", "irq.default-affinity"):
        apply(host, "--only", check)
    path = journal.journal_path(number)
    host.box.write(path, b"") if harm == "emptied" else host.box.remove(path)
    history = journal.read_journal(host)
    assert [(t.id, bool(t.damage)) for t in history] == [(n, n == number) for n in (1, 2, 3)]
    assert history[number - 1].entries == []
    host.append(path, journal.encode({"event": "rolled-back"}), True)
    assert journal.read_journal(host)[number - 1].rolled_back


@pytest.mark.parametrize(("follows", "ids"), [(None, [1, 4]), (1, [1, 4]), (2, [1, 2, 4])])
def test_the_gap_that_a_removed_boot_run_leaves_is_no_damage(host, follows, ids):
    apply(host, *RUNTIME)
    header = journal.decode(host.read_bytes(FIRST))[0] | {"kind": "boot", "follows": follows}
    header = {name: value for name, value in header.items() if value is not None}
    host.box.write(journal.journal_path(4), journal.encode(header))
    assert [transaction.id for transaction in journal.read_journal(host)] == ids
    assert journal.last_kept_id(host) == ids[-2]


def test_a_newer_format_is_refused(host):
    with pytest.raises(RttuneError, match=r"its format is rttune\.journal/2"):
        read_as(host, journal.encode({"format": "rttune.journal/2"}))


def test_a_damaged_backup_is_replaced_and_never_read(host):
    file = File("/etc/example")
    host.box.write(file.path, b"original")
    value = file.read(host)
    host.box.write(backup_path(value), b"origin")
    assert read_backup(host, value) is None
    file.back_up(host, value)
    assert read_backup(host, value) == b"original"
    assert read_backup(host, "absent") is None


def test_no_bytes_are_stored_under_the_name_of_others(host):
    journal.prepare_storage(host)
    file = File("/etc/example")
    host.box.write(file.path, b"original")
    value = file.read(host)
    host.box.write(file.path, b"edited meanwhile")
    with pytest.raises(OSError, match="changed while"):
        file.back_up(host, value)
    assert not host.exists(backup_path(value))
