"""Writing a file so that a crash leaves either the old content or the new."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rttune.errors import RttuneError, as_user_error
from rttune.host import output_guard

_ACL = "system.posix_acl_access"


@contextmanager
def opened(path: str, flags: int) -> Iterator[int]:
    """A bare descriptor, for a folder or for writes that no buffer may split or repeat."""
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync_directory(folder: str) -> None:
    with opened(folder, os.O_RDONLY | os.O_DIRECTORY) as descriptor:
        os.fsync(descriptor)


def temporary_name(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name}.rttune-new")


def replace_file(
    path: str, content: bytes, mode: int, adjust: Callable[[int], None] | None = None
) -> None:
    """A link at ``path`` is replaced, never followed. The umask applies to ``mode``."""
    temporary = temporary_name(path)
    with suppress(FileNotFoundError):
        os.unlink(temporary)
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(content)
            file.flush()
            if adjust:
                adjust(file.fileno())
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise
    sync_directory(os.path.dirname(path) or ".")


def refuse_link(path: str) -> None:
    if os.path.islink(path):
        raise RttuneError(
            f"{path} is a symbolic link, and rttune never writes through one.",
            "Name the real file, or use '-o -' for standard output.",
        )


def write_output(path: str, content: bytes, mode: int = 0o644) -> None:
    """Write a file that the user asked for. One that is replaced lets in nobody new."""
    output_guard.check(path)
    refuse_link(path)
    with as_user_error(OSError, f"Cannot write {path}", "Choose another path."):
        if not os.path.lexists(path):
            replace_file(path, content, mode)
        elif stat.S_ISREG((old := os.lstat(path)).st_mode):
            replace_file(path, content, 0o600, lambda new: _keep_access(new, path, old, mode))
        else:
            with open(os.open(path, os.O_WRONLY | os.O_NOFOLLOW), "wb") as stream:
                stream.write(content)


def _keep_access(new: int, path: str, old: os.stat_result, mode: int) -> None:
    mode &= old.st_mode
    if not _may_be_planted(path, old):
        # Only root may give a file away, while any member may keep its group.
        for owner in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.fchown(new, *owner)
        # With an ACL, the group's bits are its mask, and without it they would be the group's.
        with suppress(OSError):
            os.removexattr(new, _ACL)
        for name in (_ACL, "security.selinux"):
            with suppress(OSError):
                os.setxattr(new, name, os.getxattr(path, name, follow_symlinks=False))
    if os.fstat(new).st_gid != old.st_gid:
        mode &= 0o707 | (mode & 0o7) << 3
    # FAT refuses any change of mode.
    with suppress(PermissionError):
        os.fchmod(new, mode)


def _may_be_planted(path: str, old: os.stat_result) -> bool:
    """Anybody can put a file into /tmp, and must not be handed root's snapshot for it."""
    folder = os.stat(os.path.dirname(path) or ".")
    trusted = (str(os.geteuid()), str(folder.st_uid), os.environ.get("SUDO_UID"))
    return bool(folder.st_mode & stat.S_IWOTH) and str(old.st_uid) not in trusted
