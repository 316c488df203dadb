"""Opening what ``--from`` names: a directory or an archive with proc/ and sys/, or a report."""

import io
import os
import stat
import sys
from collections import deque
from typing import IO, Any

from rttune.errors import RttuneError, as_user_error
from rttune.host.archive import MAX_BYTES, read_archive
from rttune.host.base import Unreadable
from rttune.host.dump import REPORT_FORMAT, REPORT_INDEX, REPORT_SNAPSHOT, DumpHost, Node, Tree
from rttune.host.stored import StoredFormat

_MAX_FOLDERS_SEARCHED = 20_000


class DirectoryTree(Tree):
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def node(self, path: str) -> Node | None:
        try:
            mode = os.lstat(self._folder + path).st_mode
            return Node(mode, os.readlink(self._folder + path) if stat.S_ISLNK(mode) else "")
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        except OSError as error:
            raise Unreadable(path, error.strerror or "") from None

    def content(self, path: str) -> bytes:
        try:
            with open(self._folder + path, "rb") as file:
                if os.fstat(file.fileno()).st_size > MAX_BYTES:
                    raise Unreadable(path, "it is past the limit of 512 MiB")
                return file.read()
        except OSError as error:
            raise Unreadable(path, error.strerror or "") from None

    def children(self, path: str) -> list[str]:
        try:
            return os.listdir(self._folder + path)
        except OSError as error:
            raise Unreadable(path, error.strerror or "") from None


def open_dump(source: str) -> DumpHost:
    label = "standard input" if source == "-" else source
    tree: Tree
    with as_user_error(
        OSError,
        f"Cannot open {label}",
        "Give the path of a snapshot, a sosreport or a directory that holds proc/ and sys/.",
    ):
        if os.path.isdir(source):
            tree = DirectoryTree(source)
        else:
            piped = source == "-"
            with open(sys.stdin.fileno() if piped else source, "rb", closefd=not piped) as file:
                tree = read_archive(_seekable(file, label), label)
    try:
        root = _find_root(tree, label)
        if _is_report(tree, root):
            return _open_report(tree, root, label)
        return DumpHost(tree, root, label)
    except Unreadable as error:
        raise RttuneError(f"{label}: {error}.", "Copy or capture it again.") from None


def open_snapshot(archive: bytes, label: str, report: dict[str, Any] | None = None) -> DumpHost:
    """An archive that rttune wrote, and so has the machine at its top."""
    return DumpHost(read_archive(io.BytesIO(archive), label), "", label, report)


def _is_report(tree: Tree, path: str) -> bool:
    try:
        nodes = [tree.node(f"{path}/{name}") for name in (REPORT_INDEX, REPORT_SNAPSHOT)]
    except Unreadable:
        return False
    return all(node and stat.S_ISREG(node.mode) for node in nodes)


def _open_report(tree: Tree, root: str, label: str) -> DumpHost:
    from hashlib import sha256

    remedy = f"Get the report again, or give its {REPORT_SNAPSHOT} and a --profile."
    archive = tree.content(f"{root}/{REPORT_SNAPSHOT}")
    stored, origin = StoredFormat(REPORT_FORMAT, "report", remedy), f"{REPORT_INDEX} in {label}"
    index = stored.parse(tree.content(f"{root}/{REPORT_INDEX}"), origin)
    with stored.unpacking(origin):
        recorded = {file["path"]: file["sha256"] for file in index["files"]}[REPORT_SNAPSHOT]
    if sha256(archive).hexdigest() != recorded:
        raise RttuneError(
            f"{REPORT_SNAPSHOT} in {label} is not the one that the report was made from.", remedy
        )
    return open_snapshot(archive, label, index)


def _seekable(file: IO[bytes], label: str) -> IO[bytes]:
    if file.seekable():
        return file
    content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise RttuneError(
            f"{label} is past the limit of 512 MiB read into memory.",
            "Save it as a file and give that.",
        )
    return io.BytesIO(content)


def _subfolders(tree: Tree, path: str) -> list[str]:
    try:
        nodes = {name: tree.node(f"{path}/{name}") for name in sorted(tree.children(path))}
    except Unreadable:
        return []
    return [name for name, node in nodes.items() if node and stat.S_ISDIR(node.mode)]


def _find_root(tree: Tree, label: str) -> str:
    """The shallowest folder with a proc/, a sys/ or a report."""
    roots: list[str] = []
    queue = deque([""])
    for _ in range(_MAX_FOLDERS_SEARCHED):
        if not queue or (roots and queue[0].count("/") > roots[0].count("/")):
            break
        path = queue.popleft()
        names = _subfolders(tree, path)
        if "proc" in names or "sys" in names or _is_report(tree, path):
            roots.append(path)
        queue.extend(f"{path}/{name}" for name in names)
    if not roots and queue:
        raise RttuneError(
            f"{label} has no proc/ or sys/ within the limit of "
            f"{_MAX_FOLDERS_SEARCHED:,} directories searched.",
            "Give the directory that holds them.",
        )
    if not roots:
        raise RttuneError(
            f"{label} holds no proc/ or sys/ directory.",
            "Capture the machine with 'rttune snapshot -o FILE'.",
        )
    if len(roots) > 1:
        raise RttuneError(
            f"{label} holds {len(roots)} machines, among them {roots[0][1:]} and {roots[1][1:]}.",
            "Give one of them.",
        )
    return roots[0]
