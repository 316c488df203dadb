"""systemd-boot's menu: its entries in order, and the one that boots next."""

import glob
import posixpath
import re
from fnmatch import fnmatchcase
from typing import Any

from rttune.facts.base import if_known
from rttune.facts.cmdline import CMDLINE, split_words
from rttune.facts.kernel import OSRELEASE
from rttune.host.base import Host
from rttune.host.redaction import REDACTED
from rttune.tuning.boot.arguments import Manual
from rttune.tuning.boot.entries import PARTITIONS, BlsEntry, read_entries
from rttune.tuning.boot.settings import loader_variable
from rttune.tuning.boot.text_files import files_in, read_text
from rttune.tuning.boot.version_order import systemd_key

_HIDDEN = (
    "a choice made with 'bootctl set-default' is in an EFI variable, which cannot be read here "
    "(PREEMPT_RT needs efi=runtime)"
)


def _names(pattern: str, file_name: str) -> bool:
    return fnmatchcase(file_name.lower(), pattern.lower())


def _path(text: str) -> str:
    return text.replace("\\", "/").lstrip("/")


def _in_order(entries: list[BlsEntry]) -> list[BlsEntry]:
    """The same in systemd 252 and 257. An id counts with its suffix, and in lower case."""

    def newness(entry: BlsEntry) -> tuple[Any, ...]:
        version = entry.get("version") if entry.get("sort-key") else ""
        left, done = entry.tries or (0, 0)
        return systemd_key(version), systemd_key(f"{entry.id}.conf".lower()), left, -done

    def rank(entry: BlsEntry) -> tuple[bool, bool, str, str]:
        key, spent = entry.get("sort-key"), entry.tries is not None and entry.tries[0] == 0
        return spent, not key, key, entry.get("machine-id") if key else ""

    return sorted(sorted(entries, key=newness, reverse=True), key=rank)


class SystemdBootMenu:
    def __init__(self, host: Host) -> None:
        self.host = host

    def partitions(self) -> list[str]:
        # An EFI partition is often closed to all but root.
        return [top for top in PARTITIONS if if_known(self.host.exists, f"{top}/loader")]

    def entries(self) -> list[BlsEntry]:
        """In menu order. One partition may be mounted in two places."""
        folders = (f"{top}/loader/entries" for top in self.partitions())
        found = (entry for folder in folders for entry in read_entries(self.host, folder))
        by_name = {posixpath.basename(entry.path): entry for entry in found}
        return _in_order([entry for name, entry in by_name.items() if not name.startswith("auto-")])

    def bootable(self) -> list[BlsEntry]:
        """The loader drops an entry whose program is gone. A snapshot holds none of them."""
        programs = {
            entry: f"{entry.path.partition('/loader/entries/')[0]}/{_path(program)}"
            for entry in self.entries()
            if (program := entry.get("linux") or entry.get("efi") or entry.get("uki"))
        }
        return [entry for entry, path in programs.items() if self.host.exists(path)] or [*programs]

    def _images(self) -> list[str]:
        return [
            posixpath.basename(path)
            for top in self.partitions()
            for path in files_in(self.host, f"{top}/EFI/Linux", ".efi")
        ]

    def _variables_are_hidden(self) -> bool:
        """The loader always leaves LoaderInfo. PREEMPT_RT hides it, unless given efi=runtime."""
        return not loader_variable(self.host, "LoaderInfo")

    def _running(self) -> list[BlsEntry]:
        """The entries that this boot may have come from, by all that still fits."""
        words = split_words(self.host.peek(CMDLINE) or "")
        initrds = [_path(word[7:]).lower() for word in words if word.startswith("initrd=")]
        options = [word for word in words if not word.startswith("initrd=")]
        release = (self.host.peek(OSRELEASE) or "").strip()
        by_initrd, by_release = [], []
        for entry in self.bootable():
            if initrds and initrds == [_path(one).lower() for one in entry.get("initrd").split()]:
                by_initrd.append(entry)
            names = (entry.get("version"), *re.split("/|vmlinuz-", entry.get("linux")))
            if release and release in names:
                by_release.append(entry)
        fitting = by_initrd or by_release
        return [entry for entry in fitting if split_words(entry.options) == options] or fitting

    def _saved(self) -> str:
        if self._variables_are_hidden() and len(running := self._running()) == 1:
            return glob.escape(f"{running[0].id}.conf")
        return loader_variable(self.host, "LoaderEntryLastBooted")

    def pattern(self) -> str:
        """The first choice of a default that names something. It must match the suffix too."""
        choices = [loader_variable(self.host, "LoaderEntryDefault")]
        for top in self.partitions():
            config = read_text(self.host, f"{top}/loader/loader.conf")
            choices += re.findall(r'(?m)^[ \t]*default[ \t]+"?(.*?)"?\s*$', config)[-1:]
        names = [f"{entry.id}.conf" for entry in self.bootable()] + self._images()
        for choice in choices:
            if REDACTED in choice:
                raise Manual("this snapshot hides which entry is systemd-boot's default")
            pattern = self._saved() if choice.lower() == "@saved" else choice
            if any(_names(pattern, name) for name in names):
                return pattern
        return ""

    def _configured(self) -> BlsEntry:
        entries, images, pattern = self.bootable(), self._images(), self.pattern()
        named = [entry for entry in entries if _names(pattern, f"{entry.id}.conf")]
        if images and (not named or any(_names(pattern, image) for image in images)):
            raise Manual("the next boot may take a unified kernel image, whose line is built in")
        if not entries:
            raise Manual("systemd-boot has no entry on a mounted partition")
        default = (named or entries)[0]
        if not default.get("linux"):
            raise Manual(f"{default.path} starts a unified kernel image or another program")
        return default

    def _rivals(self, default: BlsEntry) -> list[BlsEntry]:
        """What a hidden 'bootctl set-default' may name. It would have chosen this boot's entry."""
        if not self._variables_are_hidden():
            return []
        if not (running := self._running()) and self._images():
            raise Manual(f"the next boot may take a unified kernel image: {_HIDDEN}")
        return [entry for entry in running or self.bootable() if entry != default]

    def default(self) -> BlsEntry:
        """See ``doubt`` too. An edit reaches all of one installation's entries, and no others."""
        default = self._configured()
        for rival in self._rivals(default):
            if rival.root != default.root or "rescue" in rival.id or not rival.get("linux"):
                raise Manual(f"the next boot may take {default.id} or {rival.id}: {_HIDDEN}")
        return default

    def doubt(self) -> str:
        """Set when another entry of this installation may boot in the default one's place."""
        default = self._configured()
        if rivals := " or ".join(entry.id for entry in self._rivals(default)):
            return f"The next boot takes {default.id}, or perhaps {rivals}: {_HIDDEN}."
        return ""

    def keeps_default_beside(self, file_name: str) -> bool:
        """Whether the default stays when an entry without a sort-key is added under this name."""
        pattern = self.pattern()
        pinned = bool(pattern) and not _names(pattern, file_name)
        return pinned or bool(self.default().get("sort-key"))
