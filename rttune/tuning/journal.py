"""The write-ahead journal: one append-only file per transaction, one checksummed record a line."""

import errno
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from rttune.errors import RttuneError, as_user_error
from rttune.facts import machine
from rttune.facts.base import Facts
from rttune.facts.topology import numbered
from rttune.host.base import Host, NoEvidence
from rttune.host.state import state_directory
from rttune.host.writable import Ownership, WritableHost
from rttune.tuning import setting_types
from rttune.tuning.file_settings import File, backup_path
from rttune.tuning.journal_records import Record, decode, looks_torn
from rttune.tuning.journal_records import encode as encode
from rttune.tuning.lost_header import infer_header
from rttune.tuning.settings import Setting

JOURNAL_FORMAT = "rttune.journal/1"
_HEADER_FIELDS = ("kind", "time", "boot_id", "uptime_ticks", "profile", "persistent")
_RESERVE_BYTES = 1 << 20
Kind = Literal["apply", "confirm", "boot", "trial"]


class Busy(RttuneError):
    """Another rttune holds the lock."""


@dataclass
class Entry:
    number: int
    check: str
    setting: Setting
    before: str
    after: str
    observed: str | None = None
    undone: bool = False
    postponed: bool = False  # a rollback has left it to the next boot


@dataclass(eq=False)
class Transaction:
    id: int
    kind: Kind
    time: str
    boot_id: str | None  # None: an unknown boot
    uptime_ticks: int
    profile: str
    persistent: bool
    entries: list[Entry] = field(default_factory=list)
    finished: bool = False
    rolled_back: bool = False
    damage: list[str] = field(default_factory=list)  # short sentences; empty when sound

    @property
    def state(self) -> str:
        if self.rolled_back:
            return "rolled back"
        return "applied" if self.finished else "interrupted"


def postponed_entries(
    history: Sequence[Transaction], boot_id: str | None, staying: Sequence[Transaction]
) -> list[tuple[Transaction, Entry]]:
    """What rollbacks have left to the next boot, unless a later apply that stays has judged it."""
    newest = max((one.id for one in staying if one.kind == "apply"), default=0)
    return [
        (transaction, entry)
        for transaction in history
        if transaction.boot_id == boot_id and transaction.id > newest
        for entry in transaction.entries
        if entry.postponed and not entry.undone
    ]


def journal_path(transaction_id: int) -> str:
    return f"{state_directory()}/journal/{transaction_id:06d}.jsonl"


def transaction_ids(host: Host) -> list[int]:
    names = host.listdir(f"{state_directory()}/journal")
    return numbered([name.removesuffix(".jsonl") for name in names], "")


def last_kept_id(host: Host) -> int:
    """For a new header's ``follows``: the newest journal that rttune will never remove, or 0."""
    kept = (each.id for each in read_journal(host) if each.kind not in ("boot", "trial"))
    return max(kept, default=0)


def forget_trials(host: WritableHost) -> None:
    """Remove the journals and backups of trials that are undone. The caller holds the lock."""
    history, boot_id = read_journal(host), machine.boot_id(Facts(host))
    # The boot unit of an older rttune says that it follows a trial.
    named = {_read_file(host, number).header.get("follows") for number in transaction_ids(host)}
    kept = max((one.id for one in history if one.kind not in ("boot", "trial")), default=0)
    over = [
        one
        for one in history
        if one.kind == "trial" and one.rolled_back and one.id > kept and one.id not in named
        if one.boot_id != boot_id or all(entry.undone for entry in one.entries)
    ]
    needed = _backups(one for one in history if one not in over)
    with suppress(OSError):
        for path in (*(_backups(over) - needed), *(journal_path(one.id) for one in over)):
            host.remove(path)


def _backups(transactions: Iterable[Transaction]) -> set[str]:
    entries = (e for one in transactions for e in one.entries if isinstance(e.setting, File))
    return {path for e in entries for value in (e.before, e.after) if (path := backup_path(value))}


def read_journal(host: Host) -> list[Transaction]:
    """Oldest first. Whatever is damaged or missing is named in its transaction's ``damage``."""
    with as_user_error(NoEvidence, remedy="Run as root."):
        files = {number: _read_file(host, number) for number in transaction_ids(host)}
    for path in {*_parsed} - {*map(journal_path, files)}:
        _parsed.pop(path, None)
    for number in _missing_ids(files):
        files[number] = _File(damage=["Its journal file is missing."], finished=True)
    history = [_transaction(host, number, files) for number in sorted(files)]
    # An apply begins by rolling back an interrupted one, so none can be followed by another.
    last_apply = max((n for n, f in files.items() if f.header.get("kind") == "apply"), default=0)
    for transaction in history:
        overtaken = transaction.kind == "apply" and transaction.id < last_apply
        if overtaken and transaction.state == "interrupted":
            transaction.finished = True
            transaction.damage = transaction.damage or ["Its journal is cut short."]
    return history


@dataclass
class _File:
    header: Record = field(default_factory=dict)
    header_remains: bytes = b""
    entries: dict[int, Entry] = field(default_factory=dict)
    finished: bool = False
    rolled_back: bool = False
    damage: list[str] = field(default_factory=list)


# An apply reads the history some ten times, and all but its own file stay the same.
_parsed: dict[str, tuple[bytes, _File]] = {}


def _read_file(host: Host, number: int) -> _File:
    path = journal_path(number)
    try:
        content = host.read_bytes(path) or b""
    except NoEvidence as error:
        if str(error).endswith((os.strerror(errno.EIO), os.strerror(errno.EBADMSG))):
            return _File(damage=[f"{error}."])
        raise
    known = _parsed.get(path)
    if known is None or known[0] != content:
        known = _parsed[path] = content, _parse_file(path, content)
    file = known[1]
    # Callers mark entries as undone.
    entries = {number: Entry(**vars(entry)) for number, entry in file.entries.items()}
    return replace(file, entries=entries, damage=list(file.damage))


def _parse_file(path: str, content: bytes) -> _File:
    pieces = decode(content)
    if not pieces:
        # The header is written in one step, so no crash leaves this.
        return _File(damage=["Its journal is empty."])
    file = _File()
    records = [piece for piece in pieces if isinstance(piece, dict)]
    head = records[0] if records else {}
    version = re.fullmatch(r"rttune\.journal/(\d+)", str(head.get("format")))
    if version and version[0] != JOURNAL_FORMAT:
        raise RttuneError(
            f"Cannot use the journal {path}: its format is {version[0]}, not {JOURNAL_FORMAT}.",
            "A newer rttune wrote it; use that one.",
        )
    if version and all(name in head for name in _HEADER_FIELDS):
        file.header = head
    else:
        file.damage.append("The header of its journal is damaged.")
        while pieces and isinstance(remains := pieces[0], bytes):
            file.header_remains += remains
            del pieces[0]
    lost = _replay(file, [record for record in records if "event" in record])
    if lost:
        file.damage.append(f"Its journal has lost {lost} of its records of a change.")
    elif _has_bad_bytes(pieces):
        file.damage.append("Its journal holds damaged bytes.")
    return file


def _replay(file: _File, records: list[Record]) -> int:
    """Returns how many changes are known to have lost their ``intend``."""
    highest = 0
    for record in records:
        event, number = record["event"], record.get("entry", 0)
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            highest = max(highest, number)
            if event == "intend":
                setting = setting_types.setting_from_record(record["setting"])
                file.entries[number] = Entry(
                    number, record["check"], setting, record["before"], record["after"]
                )
            elif event == "observed":
                file.entries[number].observed = record["value"]
            elif event == "undone":
                file.entries[number].undone = True
            elif event == "postponed":
                file.entries[number].postponed = True
        file.finished |= event == "finished"
        file.rolled_back |= event == "rolled-back"
    return max(highest - len(file.entries), 0)


def _has_bad_bytes(pieces: list[Record | bytes]) -> bool:
    """A crash tears only the last record of an apply, or of a rollback that is then repeated."""
    torn = False
    for piece in pieces:
        if isinstance(piece, bytes):
            torn = True
            if not looks_torn(piece):
                return True
        elif torn and piece.get("event") in ("intend", "finished"):
            return True
    return False


def _missing_ids(files: dict[int, _File]) -> set[int]:
    """A gap alone proves nothing, since the journals of kind ``boot`` are removed when over."""
    named = {file.header.get("follows") for file in files.values()}
    missing = {number for number in named if isinstance(number, int) and number > 0}
    if any(file.header.get("kind") == "apply" for file in files.values()):
        missing.add(1)
    # A header need not say what it follows. Then a gap counts if our own files changed in it.
    known: dict[Setting, set[str | None]] = defaultdict(set)
    gap = 0
    for number, file in files.items():
        if number - 1 not in files and "follows" not in file.header:
            gap = number - 1
        for entry in file.entries.values():
            setting = entry.setting
            if setting.durable and setting.label.startswith(f"{state_directory()}/"):
                if gap and known[setting] and entry.before not in known[setting]:
                    missing.add(gap)
                known[setting] |= {entry.before, entry.after, entry.observed}
        if file.header.get("kind") == "apply" and file.header["persistent"]:
            gap = 0
    return missing - files.keys()


def _transaction(host: Host, number: int, files: dict[int, _File]) -> Transaction:
    file = files[number]
    header, entries = file.header, list(file.entries.values())
    if not header:
        sound = [other for other in sorted(files) if files[other].header]
        header = infer_header(
            file.header_remains,
            [entry.setting for entry in entries],
            next((files[other].header for other in sound[::-1] if other < number), {}),
            next((files[other].header for other in sound if other > number), {}),
            machine.boot_id(Facts(host)),
        )
    return Transaction(
        number,
        **{name: header[name] for name in _HEADER_FIELDS},
        entries=entries,
        finished=file.finished,
        rolled_back=file.rolled_back,
        damage=file.damage,
    )


def _make_directories(host: WritableHost, path: str, mode: int = 0o755) -> None:
    if not host.exists(path):
        _make_directories(host, path.rpartition("/")[0] or "/")
        with suppress(FileExistsError):
            host.make_directory(path, mode)


def prepare_storage(host: WritableHost) -> None:
    """Make the folders, and set space aside so that a full disk cannot stop a rollback."""
    state = state_directory()
    _make_directories(host, f"{state}/journal")
    _make_directories(host, f"{state}/backups", 0o700)
    # A run that was killed may have made it and no more. The reserve syncs what is inside.
    host.sync(state)
    if not host.exists(f"{state}/reserve"):
        host.put_file(f"{state}/reserve", bytes(_RESERVE_BYTES), Ownership(0o600))


def release_reserve(host: WritableHost) -> None:
    host.remove(f"{state_directory()}/reserve")


@contextmanager
def locked(host: WritableHost) -> Iterator[None]:
    """One lock for apply, rollback and the boot unit."""
    with ExitStack() as stack:
        try:
            _make_directories(host, state_directory())
            stack.enter_context(host.lock(state_directory()))
        except BlockingIOError:
            raise Busy(
                "Another rttune is changing this machine, so this one changed nothing.",
                "Wait for it to finish, then try again.",
            ) from None
        except OSError as error:
            raise RttuneError(
                f"Cannot use {state_directory()}: {error.strerror}.",
                "Make it writable, or set RTTUNE_STATE_DIR.",
            ) from None
        yield
