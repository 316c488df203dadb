"""systemd-boot's menu: its entries in order, and the one that boots next."""

import posixpath
from contextlib import suppress
from fnmatch import fnmatchcase

from rttune.host.base import Host, NoEvidence
from rttune.tuning.boot.arguments import Manual
from rttune.tuning.boot.entries import BlsEntry, read_entries, version_key
from rttune.tuning.boot.settings import loader_variable
from rttune.tuning.boot.text_files import files_in, read_text

PARTITIONS = ("/efi", "/boot", "/boot/efi")


def _names(pattern: str, file_name: str) -> bool:
    return fnmatchcase(file_name.lower(), pattern.lower())


class SystemdBootMenu:
    def __init__(self, host: Host) -> None:
        self.host = host

    def partitions(self) -> list[str]:
        found = []
        for folder in PARTITIONS:
            # An EFI partition is often closed to all but root.
            with suppress(NoEvidence):
                found += [folder] if self.host.exists(f"{folder}/loader") else []
        return found

    def entries(self) -> list[BlsEntry]:
        """In menu order. One partition may be mounted in two places."""
        folders = (f"{top}/loader/entries" for top in self.partitions())
        by_id = {entry.id: entry for one in folders for entry in read_entries(self.host, one)}

        def newness(entry: BlsEntry) -> list[list[tuple[int, int, str]]]:
            version = entry.get("version") if entry.get("sort-key") else ""
            return [version_key(version), version_key(entry.id)]

        def rank(entry: BlsEntry) -> tuple[bool, bool, str, str]:
            key = entry.get("sort-key")
            return entry.has_no_tries_left, not key, key, entry.get("machine-id") if key else ""

        return sorted(sorted(by_id.values(), key=newness, reverse=True), key=rank)

    def _images(self) -> list[str]:
        return [
            posixpath.basename(path)
            for top in self.partitions()
            for path in files_in(self.host, f"{top}/EFI/Linux", ".efi")
        ]

    def pattern(self) -> str:
        """The first choice of a default that names something. It must match the suffix too."""
        choices = [loader_variable(self.host, "LoaderEntryDefault")]
        for top in self.partitions():
            config = BlsEntry("", read_text(self.host, f"{top}/loader/loader.conf"))
            choices += config.get("default").split()[-1:]
        names = [f"{entry.id}.conf" for entry in self.entries()] + self._images()
        for choice in choices:
            saved = choice == "@saved"
            pattern = loader_variable(self.host, "LoaderEntryLastBooted") if saved else choice
            if any(_names(pattern, name) for name in names):
                return pattern
        return ""

    def default(self) -> BlsEntry:
        entries, images, pattern = self.entries(), self._images(), self.pattern()
        named = [entry for entry in entries if _names(pattern, f"{entry.id}.conf")]
        if images and (not named or any(_names(pattern, image) for image in images)):
            raise Manual("the next boot may take a unified kernel image, whose line is built in")
        if not entries:
            raise Manual("systemd-boot has no entry on a mounted partition")
        default = (named or entries)[0]
        if not default.get("linux"):
            raise Manual(f"{default.path} starts a unified kernel image or another program")
        return default

    def keeps_default_beside(self, file_name: str) -> bool:
        """Whether the default stays when an entry without a sort-key is added under this name."""
        pattern = self.pattern()
        pinned = bool(pattern) and not _names(pattern, file_name)
        return pinned or bool(self.default().get("sort-key"))
