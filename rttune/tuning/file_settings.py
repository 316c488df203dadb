"""Files, links and directories as settings: bytes, mode, owner, label and absence."""

import errno
import posixpath
import stat
from dataclasses import field
from functools import lru_cache

from rttune.facts.base import if_captured, if_known
from rttune.host.base import Host
from rttune.host.files import temporary_name
from rttune.host.state import state_directory
from rttune.host.writable import Ownership, WritableHost
from rttune.lazy_dataclass import lazy_dataclass
from rttune.tuning.settings import Setting

ABSENT, DIRECTORY = "absent", "directory"
_WRITABLE_TREES = ("/etc/", "/boot/", "/efi/", "/usr/local/")


@lru_cache(maxsize=1)
def _sha256(content: bytes) -> str:
    import hashlib

    return hashlib.sha256(content).hexdigest()


def digest(content: bytes) -> str:
    """That of a large file is remembered: an apply asks four times for the boot unit's zip."""
    return _sha256(content) if len(content) > 1 << 20 else _sha256.__wrapped__(content)


def file_value(content: bytes, ownership: Ownership) -> str:
    mode, uid, gid, label = ownership
    return f"file {digest(content)} {mode:04o} {uid}:{gid} {label}".rstrip()


def link_value(target: str) -> str:
    return f"link {target}"


def backup_path(value: str) -> str | None:
    """Where the bytes of a file's earlier value are kept. Only root may look."""
    kind, _, rest = value.partition(" ")
    return f"{state_directory()}/backups/{rest.split()[0]}" if kind == "file" else None


def read_backup(host: Host, value: str) -> bytes | None:
    """The bytes of a file's earlier value; None if they are missing, unreadable or damaged."""
    backup = backup_path(value)
    content = if_known(host.read_bytes, backup) if backup else None
    return content if content is not None and digest(content) == value.split()[1] else None


def ownership_of(host: Host, path: str) -> Ownership:
    """That of the file at ``path``, or the one a new file gets."""
    if isinstance(host, WritableHost) and host.readlink(path) is None and host.exists(path):
        return host.ownership(path)
    return Ownership(0o644)


@lazy_dataclass(frozen=True)
class File(Setting, type_name="file"):
    """Its value is ``absent``, ``directory``, a ``link_value`` or a ``file_value``."""

    path: str
    # A file that only describes this boot is as good as gone after the next.
    this_boot_only: bool = False
    # The bytes that an apply writes. Undo takes its bytes from the backups.
    content: bytes | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        inside = self.path.startswith((*_WRITABLE_TREES, f"{state_directory()}/"))
        if not inside or posixpath.normpath(self.path) != self.path:
            raise ValueError(f"{self.path} is outside the places that rttune changes")

    @property
    def label(self) -> str:
        return self.path

    @property
    def durable(self) -> bool:
        return not self.this_boot_only

    def read(self, host: Host) -> str:
        if (target := host.readlink(self.path)) is not None:
            return link_value(target)
        if stat.S_ISDIR(host.mode(self.path) or 0):
            return DIRECTORY
        content = if_captured(host.read_bytes, self.path)
        return ABSENT if content is None else file_value(content, ownership_of(host, self.path))

    def write(self, host: WritableHost, value: str) -> None:
        kind, _, rest = value.partition(" ")
        if kind == "file":
            checksum, mode, owner, *label = rest.split()
            uid, gid = map(int, owner.split(":"))
            content = self._content(host, value, checksum)
            host.put_file(self.path, content, Ownership(int(mode, 8), uid, gid, "".join(label)))
        elif kind == "link":
            host.put_link(self.path, rest)
        elif kind == DIRECTORY:
            host.make_directory(self.path)
        else:
            host.remove(self.path)

    def _content(self, host: Host, value: str, checksum: str) -> bytes:
        if self.content is not None and digest(self.content) == checksum:
            return self.content
        content = read_backup(host, value)
        if content is None:
            raise OSError(errno.ENOENT, f"its backup {backup_path(value)} is missing or damaged")
        return content

    def same(self, host: Host, one: str, other: str) -> bool:
        """Files are the same when their bytes are: FAT and SELinux choose the rest themselves."""
        if one.startswith("file ") and other.startswith("file "):
            return one.split()[1] == other.split()[1]
        return one == other

    def to_restore(self, before: str, observed: str, current: str) -> str:
        """A mode or an owner that was changed since stays: it may be guarding a password."""
        if not all(value.startswith("file ") for value in (before, observed, current)):
            return before
        ours, now = observed.split()[2:], current.split()[2:]
        return before if now[:2] == ours[:2] else " ".join([*before.split()[:2], *now])

    def shown(self, value: str) -> str:
        return f"file {value.split()[1][:8]}" if value.startswith("file ") else value

    def back_up(self, host: WritableHost, value: str) -> None:
        backup = backup_path(value)
        if backup is None:
            return
        if read_backup(host, value) is not None:
            host.sync(backup)
            return
        content = host.read_bytes(self.path)
        if content is None or digest(content) != value.split()[1]:
            raise OSError(errno.EBUSY, f"{self.path} changed while it was being backed up")
        host.put_file(backup, content, Ownership(0o600))

    def tidy(self, host: WritableHost) -> None:
        """Remove what a write that was cut short left beside the file, and sync the rest."""
        host.remove(temporary_name(self.path))
        host.sync(self.path)
