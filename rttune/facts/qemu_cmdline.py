"""What a QEMU command line asks for, in both its key=value and its JSON spelling."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rttune.facts.cpuset import MAX_CPUS
from rttune.facts.iommu import full_address

Options = dict[str, str]

_ALIASES = {"M": "machine"}
# The key that a first item without one stands for.
_IMPLIED_KEYS = {
    "accel": "accel",
    "cpu": "model",
    "device": "driver",
    "display": "type",
    "m": "size",
    "machine": "type",
    "name": "guest",
    "numa": "type",
    "object": "qom-type",
    "smp": "cpus",
}
# The value of these may itself start with a dash.
_FREE_TEXT = ("append", "name")
# The word after one of these is a disk image, not its value.
_SWITCHES = (
    *("S", "s", "daemonize", "enable-kvm", "full-screen", "mem-prealloc", "no-acpi", "no-hpet"),
    *("no-reboot", "no-shutdown", "no-user-config", "nodefaults", "nographic", "preconfig"),
    *("snapshot", "usb"),
)
_ITEM = re.compile(r"(?:,,|[^,])+")
_SIZE = re.compile(r"([0-9]{1,20}(?:\.[0-9]{1,9})?)([bkmgt]?)", re.IGNORECASE)
_DEFAULT_RAM_BYTES = 128 << 20


def is_on(value: str | None) -> bool:
    return value in ("on", "yes", "true", "y")


def is_off(value: str | None) -> bool:
    return value in ("off", "no", "false", "n")


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def is_json(text: str, implied_key: str) -> bool:
    return text.startswith("{") and implied_key != "guest"


def split_items(text: str, implied_key: str) -> Iterator[tuple[str, str, str]]:
    """Each item of a key=value list: its key, its value, and how it is written."""
    for position, item in enumerate(_ITEM.findall(text)):
        key, equals, value = item.replace(",,", ",").partition("=")
        if not equals and position == 0 and implied_key:
            key, value = implied_key, key
        elif not equals:
            key, value = key.lstrip("+-"), "off" if key.startswith("-") else "on"
        yield key.replace("_", "-"), value, item


def parse_options(text: str, implied_key: str = "") -> Options:
    """One option's value. A doubled comma is a comma, and JSON values become text."""
    if is_json(text, implied_key):
        try:
            return {key: _as_text(value) for key, value in json.loads(text).items()}
        except RecursionError:
            raise ValueError("its JSON is nested too deeply") from None
    options: Options = {}
    for key, value, _ in split_items(text, implied_key):
        # This list is written by repeating its key.
        options[key] = f"{options[key]},{value}" if key == "host-nodes" in options else value
    return options


def parse_size(text: str, bare_unit: str) -> int:
    match = _SIZE.fullmatch(text)
    if match is None:
        raise ValueError(f"'{text[:40]}' is not a size")
    return int(float(match[1]) * (1 << 10 * "bkmgt".index(match[2].lower() or bare_unit)))


def _count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError(f"'{text[:40]}' is not a count")
    return int(text)


class QemuArgument(NamedTuple):
    """An option with its value, or a word that is no option, as written."""

    words: tuple[str, ...]

    @property
    def option(self) -> str:
        """Without its dashes; empty for a word that is no option."""
        name = self.words[0].lstrip("-") if self.words[0].startswith("-") else ""
        return _ALIASES.get(name, name)

    @property
    def value(self) -> str:
        return "".join(self.words[1:])

    @property
    def implied_key(self) -> str:
        return _IMPLIED_KEYS.get(self.option, "")

    @property
    def options(self) -> Options:
        return parse_options(self.value, self.implied_key)


class QemuCommand(NamedTuple):
    program: str
    arguments: tuple[tuple[str, str], ...]  # each option without its dashes, and its value

    def values(self, option: str) -> list[str]:
        return [value for name, value in self.arguments if name == option]

    def has(self, option: str) -> bool:
        return bool(self.values(option))

    def each(self, option: str) -> list[Options]:
        return [parse_options(text, _IMPLIED_KEYS.get(option, "")) for text in self.values(option)]

    def merged(self, option: str) -> Options:
        """For options such as ``-machine``, whose repeats add up."""
        return {key: value for options in self.each(option) for key, value in options.items()}

    @property
    def name(self) -> str | None:
        return self.merged("name").get("guest")

    @property
    def cpu(self) -> Options:
        return (self.each("cpu") or [{}])[-1]

    @property
    def gets_default_vga(self) -> bool:
        """A PC has one whatever -display says."""
        board = self.merged("machine").get("type", "pc" if "aarch64" not in self.program else "")
        own = any("vga" in device.get("driver", "").lower() for device in self.each("device"))
        return board.startswith(("pc", "q35")) and not (
            own or self.has("nodefaults") or self.has("vga")
        )

    @property
    def accelerator(self) -> str:
        """The one that QEMU tries first."""
        if self.has("accel"):
            return self.each("accel")[0].get("accel", "")
        if listed := self.merged("machine").get("accel"):
            return listed.partition(":")[0]
        return "kvm" if self.has("enable-kvm") or self.program.endswith("kvm") else "tcg"

    @property
    def vcpu_count(self) -> int:
        smp = self.merged("smp")
        count = 1
        for level in ("sockets", "dies", "clusters", "cores", "threads"):
            count *= _count(smp.get(level, "1"))
        stated = smp.get("cpus") or smp.get("maxcpus")
        return _count(stated) if stated else count

    @property
    def vfio_devices(self) -> list[str]:
        """The host's address of each PCI function, or the UUID of a mediated device."""
        return [
            full_address(device.get("host") or device.get("sysfsdev", "").rstrip("/"))
            for device in self.each("device")
            if device.get("driver", "").startswith("vfio-pci")
        ]

    @property
    def memory_backends(self) -> list[Options]:
        objects = self.each("object")
        return [item for item in objects if item.get("qom-type", "").startswith("memory-backend")]

    @property
    def attached_backends(self) -> list[Options]:
        """The backends that the machine, a NUMA node or a device uses. Others are only held."""
        used = {item.get("memdev") for item in self.each("numa") + self.each("device")}
        used.add(self.merged("machine").get("memory-backend"))
        return [item for item in self.memory_backends if item.get("id", "") in used]

    @property
    def ram_bytes(self) -> int:
        if size := self.merged("m").get("size"):
            return parse_size(size, "m")
        sizes = (parse_size(item.get("size", "0"), "b") for item in self.attached_backends)
        return sum(sizes) or _DEFAULT_RAM_BYTES

    @property
    def module_backends(self) -> list[Options]:
        modules = {d.get("memdev") for d in self.each("device") if d.get("driver") == "pc-dimm"}
        return [item for item in self.memory_backends if item.get("id", "") in modules]

    @property
    def module_bytes(self) -> int:
        """The RAM of plugged-in memory modules, which ``-m`` leaves out."""
        return sum(parse_size(item.get("size", "0"), "b") for item in self.module_backends)

    @property
    def locks_memory(self) -> bool:
        if self.has("realtime"):  # the spelling before QEMU 6.0
            return is_on(self.merged("realtime").get("mlock", "on"))
        return is_on(self.merged("overcommit").get("mem-lock"))


def split_arguments(words: Sequence[str]) -> Iterator[QemuArgument]:
    todo = list(reversed(words))
    while todo:
        alone = QemuArgument((todo.pop(),))
        takes_value = todo and alone.option and alone.option not in _SWITCHES
        if takes_value and (alone.option in _FREE_TEXT or not todo[-1].startswith("-")):
            yield QemuArgument((*alone.words, todo.pop()))
        else:
            yield alone


def parse_command(text: str) -> QemuCommand:
    """The content of /proc/PID/cmdline."""
    program, *words = text.split("\0")
    if not words:
        raise ValueError("it holds no arguments")
    return command_of(program, split_arguments(words))


def command_of(program: str, arguments: Iterable[QemuArgument]) -> QemuCommand:
    pairs = tuple((argument.option, argument.value) for argument in arguments if argument.option)
    command = QemuCommand(program.rpartition("/")[2], pairs)
    # Whatever cannot be parsed is found here, so that no later question raises.
    for option in (*_IMPLIED_KEYS, "overcommit", "realtime"):
        command.each(option)
    if command.ram_bytes + command.module_bytes >= 1 << 64 or command.vcpu_count > MAX_CPUS:
        raise ValueError("it asks for more memory or CPUs than any machine has")
    return command
