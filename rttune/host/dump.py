"""A machine as somebody saved it. Links resolve inside the dump only, and nothing is writable."""

import stat
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from rttune.errors import RttuneError
from rttune.host.allowlist import Allowlist, components
from rttune.host.base import Host, NotCaptured, Unreadable

SNAPSHOT_FORMAT = "rttune.snapshot/1"
# rttune's own snapshots say here what was looked for and what could not be read.
FORMAT_FILE = "/rttune/format"
ALLOWLIST_FILE = "/rttune/allowlist"
UNREADABLE_FILE = "/rttune/unreadable"
OBSERVED = "/rttune/observed"
# A report's folder is known by these two files.
REPORT_INDEX = "report.json"
REPORT_SNAPSHOT = "snapshot.tar.gz"
REPORT_FORMAT = "rttune.report/1"
_MAX_LINKS = 40


class Node(NamedTuple):
    mode: int
    target: str = ""


DIRECTORY = Node(stat.S_IFDIR | 0o755)


class Tree(ABC):
    """Stored files, addressed by paths that hold no link and no ``..``. The root is ''."""

    @abstractmethod
    def node(self, path: str) -> Node | None: ...

    @abstractmethod
    def content(self, path: str) -> bytes: ...

    @abstractmethod
    def children(self, path: str) -> list[str]: ...


class DumpHost(Host):
    live = False

    def __init__(
        self, tree: Tree, root: str, label: str, report: Mapping[str, Any] | None = None
    ) -> None:
        self.label = label
        self.report = report  # the index of the report that this snapshot came in
        self._tree = tree
        self._root = root
        self.allowlist = Allowlist(())
        self.unreadable: dict[str, str] = {}
        if (version := self.peek(FORMAT_FILE)) is not None:
            if version != SNAPSHOT_FORMAT:
                raise RttuneError(
                    f"{label} has the format {version[:40]}, which this rttune does not know.",
                    "Upgrade rttune.",
                )
            patterns = (self.peek(ALLOWLIST_FILE) or "").splitlines()
            problems = (
                line.partition("\t") for line in (self.peek(UNREADABLE_FILE) or "").split("\n")
            )
            self.allowlist = Allowlist(patterns)
            self.unreadable = {path: reason for path, _, reason in problems if path}

    def read_bytes(self, path: str) -> bytes | None:
        self._raise_if_unreadable(path)
        real, node = self._resolve(path)
        if node is None:
            if self.allowlist.covers_content(path):
                return None
            raise NotCaptured(path)
        if not stat.S_ISREG(node.mode):
            raise Unreadable(path, "it is not a regular file")
        return self._tree.content(self._root + real)

    def listdir(self, path: str) -> list[str]:
        self._raise_if_unreadable(path)
        real, node = self._resolve(path)
        if node is None and not self.allowlist.covers_listing(path):
            raise NotCaptured(path)
        if node is None or not stat.S_ISDIR(node.mode):
            return []
        return sorted(self._tree.children(self._root + real))

    def mode(self, path: str) -> int | None:
        self._raise_if_unreadable(path.rpartition("/")[0], path)
        node = self._resolve(path)[1]
        return None if node is None else node.mode

    def readlink(self, path: str) -> str | None:
        node = self._resolve(path, follow_last=False)[1]
        return node.target if node and stat.S_ISLNK(node.mode) else None

    def observe(self, name: str) -> str | None:
        try:
            return self.read(f"{OBSERVED}/{name}")
        except NotCaptured:
            raise NotCaptured(name) from None
        except Unreadable as error:
            # The first word names what could not be read, which may be a file behind the name.
            source, tab, reason = error.reason.partition("\t")
            raise (Unreadable(source, reason) if tab else Unreadable(name, source)) from None

    def _raise_if_unreadable(self, path: str, asked: str = "") -> None:
        folder = path
        while self.unreadable and folder:
            if folder in self.unreadable:
                raise Unreadable(asked or path, self.unreadable[folder])
            folder = folder.rpartition("/")[0]

    def _resolve(self, path: str, follow_last: bool = True) -> tuple[str, Node | None]:
        todo = components(path)[::-1]
        real = ""
        node: Node | None = DIRECTORY
        links = 0
        while todo:
            part = todo.pop()
            if part in (".", ".."):
                real = real.rpartition("/")[0] if part == ".." else real
                node = DIRECTORY
                continue
            node = self._tree.node(f"{self._root}{real}/{part}")
            if node is None:
                break
            if stat.S_ISLNK(node.mode) and (todo or follow_last):
                links += 1
                if links > _MAX_LINKS:
                    raise Unreadable(path, "Too many levels of symbolic links")
                real = "" if node.target.startswith("/") else real
                todo += components(node.target)[::-1]
                node = DIRECTORY
            else:
                real = f"{real}/{part}"
        return real, node
