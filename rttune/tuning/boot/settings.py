"""Boot loader state that is no file of its own: GRUB's variables and systemd-boot's."""

import errno
import re

from rttune.facts.kernel import named_realtime
from rttune.host.base import Host, Malformed
from rttune.host.writable import WritableHost
from rttune.lazy_dataclass import lazy_dataclass
from rttune.tuning.boot.layers import Layer
from rttune.tuning.boot.text_files import encode, read_text
from rttune.tuning.file_settings import File
from rttune.tuning.settings import Setting, run_checked

UNSET = "unset"
_ENVIRONMENT_HEADER = "# GRUB Environment Block\n"
_ENVIRONMENT_LINE = re.compile(r"^([^#=\n]+)=((?:\\.|[^\\\n])*)\n", re.MULTILINE | re.DOTALL)
LOADER_VARIABLE = "/sys/firmware/efi/efivars/{}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"


def parse_environment(text: str) -> dict[str, str]:
    pairs = _ENVIRONMENT_LINE.findall(text)
    return {name: re.sub(r"(?s)\\(.)", r"\1", value) for name, value in pairs}


@lazy_dataclass(frozen=True)
class GrubVariable(Setting, type_name="grub-variable"):
    """One variable of grubenv. Its value is ``unset``, or ``=`` and the text."""

    path: str
    name: str
    durable = True

    def __post_init__(self) -> None:
        File(self.path)  # Raises for a place that rttune does not change.

    @property
    def label(self) -> str:
        return f"{self.name} in {self.path}"

    def shown(self, value: str) -> str:
        return value.removeprefix("=") or "empty"

    def read(self, host: Host) -> str:
        text = read_text(host, self.path)
        if not text.startswith(_ENVIRONMENT_HEADER):
            raise Malformed(self.path, "it is no GRUB environment block")
        value = parse_environment(text).get(self.name)
        return UNSET if value is None else f"={value}"

    def content_with(self, host: Host, value: str) -> bytes:
        """The block keeps its size, and every other line its bytes. Raises OSError."""
        old = read_text(host, self.path)
        escaped = re.sub(r"[\\\n]", r"\\\g<0>", value)
        line = "" if value == UNSET else f"{self.name}{escaped}\n"
        used = old[: old.rfind("\n") + 1]
        found = [match for match in _ENVIRONMENT_LINE.finditer(used) if match[1] == self.name]
        start, end = found[-1].span() if found else (len(used), len(used))
        content, size = encode(used[:start] + line + used[end:]), len(encode(old))
        if len(content) > size:
            raise OSError(errno.ENOSPC, f"{self.path} has no room for {self.name}")
        return content.ljust(size, b"#")

    def write(self, host: WritableHost, value: str) -> None:
        content = self.content_with(host, value)
        # In place: GRUB writes to the file's disk blocks, and never replays a file system journal.
        host.overwrite(self.path, content)

    def reconcile(self, host: WritableHost, before: str, layer: Layer | None = None) -> bool:
        """GRUB empties next_entry when it uses it. Another one-shot is somebody else's."""
        if self.name == "saved_entry":
            # GRUB has saved a newer real-time kernel since, or else somebody's own choice.
            if named_realtime(self.read(host)):
                self.write(host, before)
            return True
        if self.name != "next_entry":
            change = layer.lines[self.name] if layer else None
            if change is not None and (value := self.read(host)) != UNSET:
                self.write(host, f"={change.undone(value[1:])}")
            return change is not None
        if self.read(host) == "=" and before == UNSET:
            self.write(host, before)
        return True


def loader_variable(host: Host, name: str) -> str:
    """An EFI variable of the Boot Loader Interface: four bytes of attributes, then UTF-16."""
    path = LOADER_VARIABLE.format(name)
    content = host.read_bytes(path) if host.exists(path) else None
    return (content or b"")[4:].decode("utf-16-le", "replace").rstrip("\0")


@lazy_dataclass(frozen=True)
class OneShotEntry(Setting, type_name="systemd-boot-one-shot"):
    """The entry that systemd-boot takes at the next boot only; empty for none."""

    label = "systemd-boot's entry for the next boot"
    durable = True

    def shown(self, value: str) -> str:
        return value or "none"

    def read(self, host: Host) -> str:
        return loader_variable(host, "LoaderEntryOneShot")

    def write(self, host: WritableHost, value: str) -> None:
        run_checked(host, "bootctl", "set-oneshot", value)

    def reconcile(self, host: WritableHost, before: str) -> bool:
        """Another one-shot is somebody else's."""
        return True
