"""Every effect that rttune can have on a machine. Each method raises OSError when it fails."""

import errno
import fcntl
import os
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from rttune.host import commands
from rttune.host.files import opened, replace_file, sync_directory, temporary_name
from rttune.host.live import LiveHost

_LABEL = "security.selinux"
_POLICIES = {"other": 0, "fifo": 1, "rr": 2, "batch": 3, "idle": 5}


class Ownership(NamedTuple):
    mode: int
    uid: int = 0
    gid: int = 0
    label: str = ""  # SELinux; empty leaves it to the directory


class WritableHost(LiveHost):
    def write_attribute(self, path: str, value: str) -> None:
        """One write to a kernel file that already exists."""
        with opened(self.root + path, os.O_WRONLY | os.O_TRUNC | os.O_NOFOLLOW) as descriptor:
            os.write(descriptor, f"{value}\n".encode())

    def set_affinity(self, tid: int, cpus: frozenset[int]) -> None:
        os.sched_setaffinity(tid, cpus)

    def set_scheduler(self, tid: int, policy: str, priority: int) -> None:
        if policy not in _POLICIES:
            raise OSError(errno.EINVAL, f"the policy {policy} cannot be set")
        kept = os.sched_getscheduler(tid) & os.SCHED_RESET_ON_FORK
        os.sched_setscheduler(tid, _POLICIES[policy] | kept, os.sched_param(priority))

    def run(self, argv: Sequence[str], timeout_s: float = 300) -> commands.Completed:
        """Run a system program. The caller's PATH is never used, since this runs as root."""
        return commands.run(argv, timeout_s=timeout_s, path=commands.SYSTEM_PATH, quick=True)

    def is_claimed(self, device: str) -> bool:
        """Whether a disk or a VFIO group has an exclusive user, such as a mount or a guest."""
        try:
            os.close(os.open(self.root + device, os.O_RDONLY | os.O_EXCL | os.O_NONBLOCK))
        except OSError as error:
            if error.errno not in (errno.EBUSY, errno.ENOENT, errno.ENOMEDIUM):
                raise
            return error.errno == errno.EBUSY
        return False

    def ownership(self, path: str) -> Ownership:
        status = os.lstat(self.root + path)
        label = b""
        with suppress(OSError):
            label = os.getxattr(self.root + path, _LABEL, follow_symlinks=False)
        mode = stat.S_IMODE(status.st_mode)
        return Ownership(mode, status.st_uid, status.st_gid, label.rstrip(b"\0").decode())

    def put_file(self, path: str, content: bytes, ownership: Ownership) -> None:
        """Replace a file in one step, so that a power cut leaves the old one or the new."""
        replace_file(self.root + path, content, 0o600, lambda fd: self._own(fd, ownership))

    def _own(self, descriptor: int, ownership: Ownership) -> None:
        status = os.fstat(descriptor)
        # FAT, where boot files often live, refuses any change of owner or mode.
        with suppress(PermissionError):
            if (status.st_uid, status.st_gid) != (ownership.uid, ownership.gid):
                os.fchown(descriptor, ownership.uid, ownership.gid)
        with suppress(PermissionError):
            os.fchmod(descriptor, ownership.mode)
        if ownership.label:
            with suppress(OSError):
                os.setxattr(descriptor, _LABEL, ownership.label.encode() + b"\0")

    def put_link(self, path: str, target: str) -> None:
        self.remove(temporary_name(path))
        os.symlink(target, self.root + temporary_name(path))
        os.replace(self.root + temporary_name(path), self.root + path)
        self._sync_parent(path)

    def make_directory(self, path: str, mode: int = 0o755) -> None:
        os.mkdir(self.root + path, mode)
        with suppress(PermissionError):
            os.chmod(self.root + path, mode)
        self._sync_parent(path)

    def make_cgroup(self, path: str) -> None:
        os.mkdir(self.root + path)

    def remove_cgroup(self, path: str) -> None:
        os.rmdir(self.root + path)

    def remove(self, path: str) -> None:
        """Remove a file, a link or an empty directory, if it is there."""
        if path.endswith(".pyz"):
            # A rollback may be running from this zip, and still have a program to run.
            commands.load_plumbum()
        with suppress(FileNotFoundError, NotADirectoryError):
            is_directory = stat.S_ISDIR(os.lstat(self.root + path).st_mode)
            (os.rmdir if is_directory else os.unlink)(self.root + path)
            self._sync_parent(path)

    def append(self, path: str, content: bytes, sync: bool) -> None:
        """A file that is missing is made, so that a lost journal can still be closed."""
        if not os.path.lexists(self.root + path):
            replace_file(self.root + path, b"", 0o644)
        flags = os.O_WRONLY | os.O_NOFOLLOW | os.O_APPEND
        with open(os.open(self.root + path, flags), "wb") as file:
            file.write(content)
            file.flush()
            if sync:
                os.fsync(file.fileno())

    def overwrite(self, path: str, content: bytes) -> None:
        """Write into the disk blocks that a file already has."""
        # Write and sync in one call, so that no kill can come between them.
        with opened(self.root + path, os.O_WRONLY | os.O_NOFOLLOW | os.O_SYNC) as descriptor:
            while content:
                content = content[os.write(descriptor, content) :]

    def sync(self, path: str) -> None:
        """Make a file, or its absence, safe: a program or a killed rttune may not have."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if stat.S_ISREG(os.lstat(self.root + path).st_mode):
                with open(self.root + path, "rb") as file:
                    os.fsync(file.fileno())
        with suppress(FileNotFoundError, NotADirectoryError):
            self._sync_parent(path)

    @contextmanager
    def lock(self, folder: str) -> Iterator[None]:
        """Raises BlockingIOError while another process holds it. It ends with its holder."""
        with opened(self.root + folder, os.O_RDONLY | os.O_DIRECTORY) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield

    def uptime_ticks(self) -> int:
        """Now, on the clock of a task's start time."""
        return int(time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK"))

    def _sync_parent(self, path: str) -> None:
        sync_directory(os.path.dirname(self.root + path))
