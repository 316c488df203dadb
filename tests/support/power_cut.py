"""A disk that promises only what POSIX does: whatever was not synced may be lost, or may not.

A sync of a file keeps its bytes and mode, and a sync of a directory keeps its names. Neither does
the other's job. Every other write, rename or removal shows as a difference from what is kept.
"""

import fcntl
import os
import posix
import stat

from tests.support.simulated import Killed

LOST = "lost"


class Disk:
    """What lies in ``root`` now is safe. ``volatile`` names the folders of it that are no disk."""

    def __init__(self, monkeypatch, root, volatile=("proc", "sys", "run", "dev")):
        self.root = str(root)
        self.volatile = volatile
        self.faults = []
        self.syncs_until_kill = None
        self._kept = {}  # by inode: a directory's names, a file's mode and bytes, or a link's text
        self._held = {}  # so that no inode's number is used again
        for path in self._walk(self.root):
            self._keep(path)
        monkeypatch.setattr(os, "fsync", self._fsync)
        monkeypatch.setattr(os, "write", self._write)
        for name in ("rename", "replace"):
            monkeypatch.setattr(os, name, self._renaming)

    def close(self):
        for descriptor in self._held.values():
            os.close(descriptor)

    def after_cut(self, path):
        """What is certain to be found at a path inside the root; None for nothing."""
        node = self._kept[os.lstat(self.root).st_ino]
        for name in filter(None, path.split("/")):
            if not isinstance(node, dict) or name not in node:
                return None
            node = self._kept.get(node[name], LOST)
        return node

    def bytes_after_cut(self, path):
        node = self.after_cut(path)
        return node[1] if isinstance(node, tuple) else b""

    def at_risk(self):
        """The paths that a power cut could leave other than they are now."""
        paths = set()
        for real in self._walk(self.root):
            path, now = real.removeprefix(self.root), self._now(real)
            kept = self.after_cut(path)
            if isinstance(now, dict) and (kept == LOST or isinstance(kept, dict)):
                paths |= {
                    f"{path}/{name}" for name in (() if kept == LOST else kept) if name not in now
                }
            elif now != kept:
                paths.add(path)
        return sorted(path for path in paths if not path.endswith(".rttune-new"))

    def _names(self, folder):
        names = os.listdir(folder)
        return [name for name in names if folder != self.root or name not in self.volatile]

    def _walk(self, path):
        yield path
        if stat.S_ISDIR(os.lstat(path).st_mode):
            for name in self._names(path):
                yield from self._walk(f"{path}/{name}")

    def _now(self, path):
        mode = os.lstat(path).st_mode
        if stat.S_ISDIR(mode):
            return {name: os.lstat(f"{path}/{name}").st_ino for name in self._names(path)}
        if stat.S_ISLNK(mode):
            return os.readlink(path)
        with open(path, "rb") as file:
            return mode, file.read()

    def _hold(self, path):
        inode = os.lstat(path).st_ino
        if inode not in self._held:
            self._held[inode] = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        return inode

    def _keep(self, path):
        self._kept[self._hold(path)] = now = self._now(path)
        for name in now if isinstance(now, dict) else ():
            inode = self._hold(f"{path}/{name}")
            # A link cannot be synced, and comes with its name.
            if os.path.islink(f"{path}/{name}"):
                self._kept[inode] = os.readlink(f"{path}/{name}")

    def _fsync(self, descriptor):
        if self.syncs_until_kill is not None:
            self.syncs_until_kill -= 1
            if self.syncs_until_kill < 0:
                self.syncs_until_kill = None
                raise Killed
        self.sync(os.readlink(f"/proc/self/fd/{descriptor}"))

    def _write(self, descriptor, content):
        written = posix.write(descriptor, content)
        if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_DSYNC:
            self.sync(os.readlink(f"/proc/self/fd/{descriptor}"))
        return written

    def sync(self, path):
        if f"{path}/".startswith(f"{self.root}/"):
            self._keep(path)

    def _renaming(self, source, target):
        self.before_rename(str(source), target)
        posix.rename(source, target)

    def before_rename(self, source, target):
        """The new name may reach the disk at once, so what it names must be there first."""
        for path in self._walk(source) if source.startswith(self.root) else ():
            now = self._now(path)
            if not isinstance(now, str) and self._kept.get(os.lstat(path).st_ino, {}) != now:
                self.faults.append(f"{target} may be found empty")
