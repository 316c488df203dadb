"""A tar archive read into memory, within limits. It is never extracted."""

import io
import re
import stat
import tarfile
import zlib
from importlib import import_module
from typing import IO, Any, cast

from rttune.errors import RttuneError
from rttune.host.allowlist import components
from rttune.host.dump import DIRECTORY, Node, Tree

MAX_BYTES = 512 << 20
MAX_MEMBERS = 1_000_000
MAX_SKIPPED_BYTES = 16 << 30
_MAX_HEADER_BYTES = 1 << 20
_EXTENDED_HEADERS = b"LKxgX"
_MAX_NAME_CHARS = 4096
# tarfile takes half a minute to reach MAX_MEMBERS, so from here on the rest are counted first.
_MANY_MEMBERS = 50_000
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}
# The bulk of a sosreport, which no check reads.
_LOGS = re.compile(r"/(var/log|sos_logs|sos_strings|sos_commands/logs)/")


class MemoryTree(Tree):
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {"": DIRECTORY}
        self.contents: dict[str, bytes] = {}
        self.name_bytes = 0
        self._children: dict[str, list[str]] = {}

    def add(self, path: str, node: Node, content: bytes | None = None) -> None:
        if content is not None:
            self.contents[path] = content
        new = path not in self.nodes
        self.nodes[path] = node
        while new:
            self.name_bytes += len(path)
            path, _, name = path.rpartition("/")
            self._children.setdefault(path, []).append(name)
            new = path not in self.nodes
            self.nodes.setdefault(path, DIRECTORY)

    def node(self, path: str) -> Node | None:
        return self.nodes.get(path)

    def content(self, path: str) -> bytes:
        return self.contents.get(path, b"")

    def children(self, path: str) -> list[str]:
        return self._children.get(path, [])


class _OverLimit(Exception):
    pass


class _Member(tarfile.TarInfo):
    """tarfile takes a cut or damaged header for the end of the archive. This does not."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None

    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if self.size < 0:
            raise tarfile.ReadError("a member has a negative size")
        # Long names and pax records are read whole before a member is handed out.
        if self.type in _EXTENDED_HEADERS and self.size > _MAX_HEADER_BYTES:
            raise _OverLimit("a header of 1 MiB")
        return super()._proc_member(archive)  # type: ignore[misc]


# tarfile lets a cut sparse map out as IndexError, and endless long names as RecursionError.
_DAMAGE = (tarfile.TarError, EOFError, OSError, ValueError, IndexError, RecursionError, zlib.error)


def read_archive(file: IO[bytes], label: str) -> MemoryTree:
    from lzma import LZMAError

    head = file.read(262)
    file.seek(0)
    for magic, module in _COMPRESSIONS.items():
        if head.startswith(magic):
            file = import_module(module).open(file)
    tree = MemoryTree()
    try:
        with tarfile.open(
            fileobj=file, mode="r:", tarinfo=_Member, errors="backslashreplace"
        ) as archive:
            _load(archive, tree)
        # The checksum of a compressed stream is at its very end.
        file.read(1 << 20)
    except _OverLimit as limit:
        raise RttuneError(
            f"{label} is past the limit of {limit}.",
            "Unpack its proc/, sys/, etc/ and boot/ yourself and give that directory.",
        ) from None
    except (*_DAMAGE, LZMAError) as error:
        began_well = len(tree.nodes) > 1 or head[257:] == b"ustar"
        if not began_well and not isinstance(error, (EOFError, zlib.error, LZMAError)):
            raise RttuneError(
                f"{label} is not a tar archive.",
                "Give a snapshot, a sosreport, or a tar (plain, gz, bz2, xz) of proc/ and sys/.",
            ) from None
        raise RttuneError(
            f"{label} is truncated or damaged: {error}.", "Copy or capture it again."
        ) from None
    return tree


def _path_inside(name: str) -> str | None:
    parts = [part for part in components(name) if part != "."]
    if not parts or ".." in parts or len(name) > _MAX_NAME_CHARS:
        return None
    return "/" + "/".join(parts)


def _members_ahead(archive: tarfile.TarFile) -> int:
    """At least this many members follow. Only the size and type in each header are read."""
    file, count = cast(IO[bytes], archive.fileobj), 0
    position = file.tell()
    file.seek(archive.offset)
    while count <= MAX_MEMBERS and (header := file.read(512))[257:262] == b"ustar":
        size, kind = header[124:136].strip(b" \0"), header[156:157]
        if not size.isdigit():
            break
        count += kind not in _EXTENDED_HEADERS
        if kind not in b"123456" and (blocks := -(-int(size, 8) // 512)):
            file.seek(blocks * 512, io.SEEK_CUR)
    file.seek(position)
    return count


def _load(archive: tarfile.TarFile, tree: MemoryTree) -> None:
    kept = skipped = count = 0
    while member := archive.next():
        cast(Any, archive).members.clear()
        count += 1
        ahead = _members_ahead(archive) if count == _MANY_MEMBERS else 0
        if max(count + ahead, len(tree.nodes)) > MAX_MEMBERS:
            raise _OverLimit(f"{MAX_MEMBERS:,} members")
        if member.size < 0:
            raise tarfile.ReadError("a member has a negative size")
        path = _path_inside(member.name)
        if path is None or _LOGS.search(path):
            skipped += member.size
            if skipped > MAX_SKIPPED_BYTES:
                raise _OverLimit("16 GiB of logs")
            continue
        kept += member.size + len(member.linkname)
        if kept + tree.name_bytes > MAX_BYTES:
            raise _OverLimit("512 MiB read into memory")
        file_node = Node(stat.S_IFREG | member.mode & 0o7777)
        if member.isreg():
            tree.add(path, file_node, cast(IO[bytes], archive.extractfile(member)).read())
        elif member.islnk():
            # A link to a member that was left out must not read as an empty file.
            original = _path_inside(member.linkname) or ""
            if original in tree.contents:
                tree.add(path, file_node, tree.content(original))
        elif member.issym():
            tree.add(path, Node(stat.S_IFLNK | 0o777, member.linkname))
        elif member.isdir():
            tree.add(path, DIRECTORY)
