"""Auditing many machines here, from their snapshots, one at a time."""

import gc
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from urllib.parse import quote, unquote

from rttune.audit.catalogue import shipped_checks
from rttune.audit.profile_files import load_profile
from rttune.errors import RttuneError, as_user_error
from rttune.fleet.groups import HostAudit, audited, not_audited
from rttune.fleet.scripts import read_reply, snapshot_script
from rttune.fleet.transport import Member, Reply, Transport
from rttune.host import output_guard
from rttune.host.base import NoEvidence
from rttune.host.files import write_output
from rttune.host.sources import open_dump
from rttune.tuning.subject import open_subject

_ARCHIVE = re.compile(r"\.(tar(\.(gz|xz|bz2))?|tgz|txz|tbz2?)$", re.IGNORECASE)


def refuse_bad_profile(name: str) -> None:
    try:
        load_profile(name, shipped_checks())
    except RttuneError as error:
        # It may be a site check, which only the host's snapshot can tell.
        if "is no check '" not in error.cause:
            raise


def audit_folder(
    folder: str, profile: str | None = None, rt_cpus: str | None = None
) -> Iterator[HostAudit]:
    snapshots = _snapshots(folder)
    for _, path in snapshots:
        output_guard.protect(path)
    for name, path in snapshots:
        yield _audit(Member(name, profile, rt_cpus), path, os.path.basename(path))


def audit_hosts(
    transport: Transport, members: Sequence[Member], save: str | None = None
) -> Iterator[HostAudit]:
    by_name = {member.name: member for member in members}
    with ExitStack() as stack:
        if save:
            for name in by_name:
                output_guard.keep_apart(os.path.join(save, _file_name(name)))
            _make_folder(save)
        folder = save or stack.enter_context(tempfile.TemporaryDirectory(prefix="rttune-fleet-"))
        for reply in transport.run(snapshot_script(), dict.fromkeys(by_name, ()), changes=False):
            if not reply.reached:
                yield not_audited(reply.host, "unreachable", reply.trouble)
                continue
            path = os.path.join(folder, _file_name(reply.host))
            try:
                write_output(path, _archive(reply), 0o600)
            except RttuneError as error:
                yield not_audited(reply.host, "error", str(error))
                continue
            yield _audit(by_name[reply.host], path, "Its snapshot")
            if not save:
                os.unlink(path)


def _archive(reply: Reply) -> bytes:
    finished = read_reply(reply)
    if finished.status:
        raise RttuneError(finished.complaint)
    return finished.stdout


def _audit(member: Member, path: str, label: str) -> HostAudit:
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        return not_audited(member.name, "error", f"{label} is neither a file nor a folder.")
    # The last host's facts and errors refer to each other, and so still hold its archive.
    gc.collect()
    try:
        subject = open_subject(open_dump(path), member.profile, member.rt_cpus)
        return audited(member.name, subject.audit())
    except (RttuneError, NoEvidence) as error:
        return not_audited(member.name, "error", str(error).replace(path, label))


def _file_name(host: str) -> str:
    return re.sub(r"^\.", "%2E", quote(host, safe="", errors="backslashreplace")) + ".tar.gz"


def _make_folder(folder: str) -> None:
    with as_user_error(OSError, f"Cannot create {folder}", "Choose another folder."):
        os.makedirs(folder, 0o700, exist_ok=True)


def _snapshots(folder: str) -> list[tuple[str, str]]:
    """The name and the path of each archive and each unpacked dump."""
    remedy = "Give a folder with one snapshot for each host."
    with as_user_error(OSError, f"Cannot list {folder}", remedy):
        entries = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    paths = {entry: os.path.join(folder, entry) for entry in entries}
    if os.path.isdir(paths.get("proc", "")):
        raise RttuneError(f"{folder} is the dump of one machine.", "Use 'rttune audit --from'.")
    names = {
        entry: unquote(_ARCHIVE.sub("", entry))
        for entry, path in paths.items()
        if _ARCHIVE.search(entry) or os.path.isdir(path)
    }
    if not names:
        raise RttuneError(f"{folder} holds no tar archive and no folder.", remedy)
    uses = Counter(names.values())
    return [(name if uses[name] == 1 else entry, paths[entry]) for entry, name in names.items()]
