"""A machine as it would be with other contents in some files."""

from rttune.host.base import Host


class Overlay(Host):
    """A host on which some files read otherwise. It cannot be written to."""

    def __init__(self, below: Host) -> None:
        self._below, self.label, self.live = below, below.label, below.live
        self.texts: dict[str, str] = {}

    def read_bytes(self, path: str) -> bytes | None:
        if path in self.texts:
            return self.texts[path].encode("utf-8", "surrogateescape")
        return self._below.read_bytes(path)

    def listdir(self, path: str) -> list[str]:
        return self._below.listdir(path)

    def mode(self, path: str) -> int | None:
        return self._below.mode(path)

    def readlink(self, path: str) -> str | None:
        return self._below.readlink(path)

    def observe(self, name: str) -> str | None:
        return self._below.observe(name)
