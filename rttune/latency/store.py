"""Storing latency runs, and opening a run by whatever the user calls it."""

import io
import json
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from rttune.errors import RttuneError, as_user_error, did_you_mean, reading_file
from rttune.host.base import Host
from rttune.host.files import replace_file, sync_directory
from rttune.host.state import run_directories
from rttune.latency.run import ROUND_TRIPS, Measurement, Run
from rttune.latency.run_document import RUN_FORMAT, run_document, run_from_document
from rttune.units import format_duration

if TYPE_CHECKING:
    from rttune.audit.profile import Profile

LAST = "last"
_HEAD_BYTES = 4096
_OUR_SCHEMA = re.compile(r'"schema"\s*:\s*"rttune\.')


class ReadOptions(NamedTuple):
    """How to read and judge a result. None leaves the choice to the run, then to the profile."""

    budget_us: float | None = None
    profile: str | None = None
    period_us: float | None = None
    column: str | None = None
    unit: str | None = None
    decimal: str | None = None


def new_id(now: datetime) -> str:
    return f"{now:%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


def store_run(run: Run) -> Run:
    """The run with its new id, and with the present time unless it has one."""
    now = datetime.now(timezone.utc)
    run = run._replace(
        id=new_id(now),
        time=run.time or f"{now:%Y-%m-%dT%H:%M:%SZ}",
    )
    with storing("run", Path(run_directories()[0])) as folder:
        write_document(folder / f"{run.id}.json", run_document(run))
    return run


@contextmanager
def storing(noun: str, folder: Path) -> Iterator[Path]:
    """Around the writing of a result into ``folder``, which is made first."""
    with as_user_error(
        OSError,
        f"Cannot store the {noun} in {folder}",
        "Make room there, or set RTTUNE_STATE_DIR to a folder that you can write to.",
    ):
        make_folder(folder)
        yield folder


def write_document(path: Path, document: object) -> None:
    content = json.dumps(document, separators=(",", ":")) + "\n"
    replace_file(str(path), content.encode(), 0o644, lambda file: os.fchmod(file, 0o644))


def make_folder(folder: Path) -> None:
    new = [level for level in (folder, *folder.parents) if not level.exists()]
    folder.parent.parent.mkdir(parents=True, exist_ok=True)
    for level in (folder.parent, folder):
        with suppress(FileExistsError):
            level.mkdir()
            # Whatever root's umask: every user reads the applied profile from the same place.
            level.chmod(0o755)
    for level in new:
        sync_directory(str(level.parent))


def result_folders(kind: str) -> list[Path]:
    """The folders beside the runs for another kind of result. New ones go into the first."""
    return [Path(runs).with_name(kind) for runs in run_directories()]


def stored_files(folders: Sequence[str | Path]) -> list[Path]:
    """The last to be written comes first."""
    files = []
    for folder in map(Path, folders):
        with suppress(OSError):
            for path in filter(Path.is_file, folder.glob("[!.]*.json")):
                with suppress(OSError):
                    files.append((path.stat().st_mtime_ns, path))
    return [path for _, path in sorted(files, reverse=True)]


def _parse(content: bytes, origin: str) -> Run:
    return run_from_document(RUN_FORMAT.parse(content, origin), origin)


def _load(path: Path) -> Run:
    with path.open("rb") as file:
        return _parse(file.read(RUN_FORMAT.max_bytes + 1), str(path))._replace(id=path.stem)


def stored_runs() -> list[Run]:
    """Newest first. A file that is damaged or unreadable is left out."""
    runs = []
    for path in stored_files(run_directories()):
        with suppress(OSError, RttuneError):
            runs.append(_load(path))
    return sorted(runs, key=lambda run: run.time or "", reverse=True)


def _find_stored(name: str) -> Run:
    for path in stored_files(run_directories()):
        if path.stem == name:
            return _load(path)
    runs = stored_runs()
    for run in runs:
        if name == LAST or (name and name == run.label):
            return run
    if name == LAST:
        raise RttuneError("No run is stored yet.", "Make one with 'rttune measure', or name a log.")
    names = {known for run in runs for known in (run.label, run.id) if known}
    hint = "Name a latency log, a stored run's id or label, 'last', or '-' for standard input."
    raise RttuneError(f"There is no file or stored run '{name}'.", did_you_mean(name, names, hint))


class _Replay(io.RawIOBase):
    """What was already read from a stream, then the rest of it: a pipe cannot rewind."""

    def __init__(self, head: bytes, rest: IO[bytes]) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(chunk)] = chunk
        return len(chunk)


def _text(content: bytes) -> str:
    """As json.loads will decode it."""
    return content.decode(json.detect_encoding(content), errors="replace")


def _read_stream(stream: IO[bytes], origin: str, reading: ReadOptions) -> Run | Measurement:
    """Our own run document, or another program's log."""
    head = stream.read(_HEAD_BYTES)
    if _text(head).lstrip().startswith("{"):
        # A program that sorts keys moves "schema" to the end.
        head += stream.read(RUN_FORMAT.max_bytes)
        if _OUR_SCHEMA.search(_text(head)):
            return _parse(head, origin)
    from rttune.latency.readers import read_log

    whole = io.BufferedReader(_Replay(head, stream))
    return read_log(whole, origin, reading.column, reading.unit, reading.period_us, reading.decimal)


def _read(name: str, reading: ReadOptions) -> Run | Measurement:
    with reading_file(name):
        if name == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise RttuneError("Nothing is piped in.", "Pipe a log into rttune, or name a file.")
            return _read_stream(sys.stdin.buffer, "standard input", reading)
        try:
            with open(name, "rb") as file:
                return _read_stream(file, name, reading)
        except FileNotFoundError:
            return _find_stored(name)
        except IsADirectoryError:
            # A folder of notes may well be called like the run that they are about.
            with suppress(RttuneError):
                return _find_stored(name)
            raise


def _profile(name: str | None, host: Host | None) -> tuple["Profile", str]:
    """Its CPUs are not looked for: a log, and its profile, may be another machine's."""
    from rttune.audit.applied import read_applied
    from rttune.audit.profile_files import DEFAULT_PROFILE, load_profile
    from rttune.audit.site_checks import load_catalogue
    from rttune.facts.base import Facts
    from rttune.host.dump import DumpHost
    from rttune.host.live import LiveHost
    from rttune.tuning.subject import open_subject

    host = host or LiveHost()
    if name is None and isinstance(host, DumpHost) and host.report:
        profile = open_subject(host).case.profile
        return profile, f"from the report's profile {profile.name}"
    if name is None and (intent := read_applied(Facts(host)).intent):
        return intent.profile, f"from the applied profile {intent.profile.name}"
    profile = load_profile(name or DEFAULT_PROFILE, load_catalogue(host))
    return profile, f"from the {'' if name else 'default '}profile {profile.name}"


def _with_period(run: Run, period_us: float | None, name: str) -> Run:
    own_us = run.measurement.period_us
    if period_us is None or period_us == own_us:
        return run
    if own_us is not None:
        raise RttuneError(
            f"{name} was measured at a period of {format_duration(own_us)}, "
            f"not {format_duration(period_us)}.",
            "Leave out --period: it is for logs that state none.",
        )
    return run._replace(measurement=run.measurement._replace(period_us=period_us))


def under_profile(profile: "Profile", run: Run) -> Run:
    """The run with the profile's budget for its kind of figures."""
    run = run._replace(profile=profile.name)
    if run.measurement.tool == ROUND_TRIPS:
        return run._replace(budget_us=(profile.link or profile).budget_us, percentile=None)
    return run._replace(budget_us=profile.budget_us, percentile=profile.percentile)


def open_with_source(name: str, reading: ReadOptions, host: Host | None = None) -> tuple[Run, str]:
    """Like ``open_run``, and says where the budget is from."""
    run, source = _read(name, reading), "the run's own"
    if isinstance(run, Measurement) or reading.profile is not None:
        profile, source = _profile(reading.profile, host)
        if isinstance(run, Measurement):
            label = "standard input" if name == "-" else os.path.basename(name)
            run = Run(run, profile.budget_us, label=label)
        run = under_profile(profile, run)
        if run.measurement.tool == ROUND_TRIPS:
            no_link = f"for wake-ups, {source}, which names no link"
            source = f"the link's, {source}" if profile.link else no_link
    if reading.budget_us is not None:
        run = run._replace(budget_us=reading.budget_us)
        source = f"from --budget; the percentile is {source}" if run.percentile else "from --budget"
    return _with_period(run, reading.period_us, name), source


def open_run(name: str, reading: ReadOptions | None = None, host: Host | None = None) -> Run:
    """A file of any format, ``-``, a stored run's id or label, or ``last``. A file comes first."""
    run, _ = open_with_source(name, reading or ReadOptions(), host)
    return run


def open_runs(names: Sequence[str], reading: ReadOptions, host: Host | None = None) -> list[Run]:
    return told_apart(names, open_as_labelled(names, reading, host))


def open_as_labelled(names: Sequence[str], reading: ReadOptions, host: Host | None) -> list[Run]:
    if names.count("-") > 1:
        raise RttuneError("Standard input can be read only once.", "Name the other runs by file.")
    return [open_run(name, reading, host) for name in names]


def told_apart(names: Sequence[str], runs: Sequence[Run]) -> list[Run]:
    """Runs that share a label, such as a/latency.log and b/latency.log, get one each."""
    labels = Counter(run.label for run in runs)
    return [
        run._replace(label=f"{run.label} ({run.id})" if run.id else name)
        if run.label and labels[run.label] > 1
        else run
        for name, run in zip(names, runs, strict=True)
    ]
