"""Settings of a network interface. Each belongs to one life of the device.

The kernel gives a device a new ifindex when its driver binds again, and keeps it over a rename.
"""

import re
from dataclasses import field
from typing import Any, TypeGuard

from rttune.audit.changes import Syntax
from rttune.facts import ethtool
from rttune.facts.attributes import parse_integer
from rttune.facts.base import Facts, if_known
from rttune.facts.locality import NET
from rttune.facts.nic import nic
from rttune.host.base import Host, NoEvidence
from rttune.host.writable import WritableHost
from rttune.lazy_dataclass import lazy_dataclass
from rttune.tuning.kernel_settings import Attribute
from rttune.tuning.settings import Gone, Setting, run_checked

_TIMEOUT_S = 60
# Below device/ lie the files of the bus, which outlive the interface.
_OWN_FILE = re.compile(rf"{NET}/([^/]+)/(?!device/)(.+)")
_WORD = re.compile(r"[a-z0-9][a-z0-9_-]*")


def ifindex_of(host: Host, interface: str) -> int | None:
    return host.parse_peeked(f"{NET}/{interface}/ifindex", parse_integer)


def _present_name(host: Host, ifindex: int | None, last_name: str) -> str:
    if not host.live or ifindex is None or ifindex_of(host, last_name) == ifindex:
        return last_name
    for name in host.listdir(NET):
        if ifindex_of(host, name) == ifindex:
            return name
    raise Gone


@lazy_dataclass(frozen=True)
class LinkAttribute(Attribute, type_name="link-attribute"):
    """``path`` is where the file was when the change was planned."""

    path: str = field(compare=False)
    ifindex: int = 0
    file: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        match = _OWN_FILE.fullmatch(self.path)
        if match is None or match[2] != self.file:
            raise ValueError(f"{self.path} is not a setting of an interface")

    @property
    def interface(self) -> str:
        return self.path.removeprefix(f"{NET}/").partition("/")[0]

    def present_path(self, host: Host) -> str:
        return f"{NET}/{_present_name(host, self.ifindex, self.interface)}/{self.file}"

    def read(self, host: Host) -> str:
        return Attribute(self.present_path(host), self.syntax).read(host)

    def write(self, host: WritableHost, value: str) -> None:
        host.write_attribute(self.present_path(host), value)

    def record(self) -> dict[str, Any]:
        return super().record() | {"path": self.path}


def attribute_at(host: Host, path: str, syntax: Syntax) -> Attribute:
    match = _OWN_FILE.fullmatch(path)
    if match and (ifindex := if_known(ifindex_of, host, match[1])):
        return LinkAttribute(path, syntax, ifindex, match[2])
    return Attribute(path, syntax)


@lazy_dataclass(frozen=True)
class LinkOption(Setting, type_name="link-option"):
    """One of ethtool's options. Its value is spelt as on that command line."""

    interface: str = field(compare=False)  # its name when the change was planned
    ifindex: int | None
    group: ethtool.Group
    option: str
    resets: bool = field(compare=False)

    def __post_init__(self) -> None:
        known = self.group in ethtool.SET and _WORD.fullmatch(self.option)
        if not known or not re.fullmatch(r"(?!-|\.\.?$)[^/\s]{1,15}", self.interface):
            raise ValueError(f"{self.label} is not a setting of an interface")

    @property
    def label(self) -> str:
        name = self.group if self.option == self.group else f"{self.group} {self.option}"
        return f"{self.interface} {name}"

    def present_name(self, host: Host) -> str:
        return _present_name(host, self.ifindex, self.interface)

    def read(self, host: Host) -> str:
        facts, name = Facts(host), self.present_name(host)
        try:
            value = ethtool.link_settings(facts, name, self.group).get(self.option)
        except NoEvidence:
            self.present_name(host)  # The device may have gone meanwhile.
            raise
        if value is None:
            raise NoEvidence(self.label, "is not offered by the driver")
        if value == "0" and self.option.endswith("-frames"):
            # r8169 stores a limit of 1 as none, and shows it as 1 only while there is no timer.
            card = nic(facts, name)
            return "1" if card and card.driver == "r8169" else value
        return value

    def write(self, host: WritableHost, value: str) -> None:
        command = ethtool.SET[self.group]
        argv = ["ethtool", command, self.present_name(host), self.option, value]
        run_checked(host, *argv, label=f"ethtool {command}", timeout_s=_TIMEOUT_S)

    def record(self) -> dict[str, Any]:
        return super().record() | {"interface": self.interface, "resets": self.resets}


def resets_link(setting: Setting) -> TypeGuard[LinkOption]:
    return isinstance(setting, LinkOption) and setting.resets
