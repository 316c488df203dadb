"""Taking what identifies a machine out of its snapshot, and out of the rest of a report."""

import copy
import dataclasses
import gzip
import json
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

from rttune.audit.catalogue import shipped_checks
from rttune.audit.profile import Profile, build_profile
from rttune.audit.profile_files import SHIPPED_PROFILES, shipped_profiles
from rttune.facts.summary import summarise_host
from rttune.host import observations
from rttune.latency.run import Run
from rttune.snapshot.filters import MAX_CONFIG_BYTES
from rttune.snapshot.paths import COMMON_PATHS
from rttune.ticket import watch_names
from rttune.ticket.host_names import HostNames
from rttune.ticket.identifiers import Identifiers, Placeholders, without_secrets
from rttune.tuning.subject import Subject
from rttune.watch.record import WatchRecord

T = TypeVar("T")
_HOSTNAMES = ("/proc/sys/kernel/hostname", "/etc/hostname")
_UNAME = "/sos_commands/kernel/uname_-a"
_SYSTEM_WORDS = (
    "root boot linux debian ubuntu fedora rhel centos suse arch server host user system systemd "
    "init dev mapper home var tmp data default generic main master test guest machine qemu ssh "
    "amd64 arm64 apply confirm file name label type state set search quiet rt kvm raspberrypi"
)
# Tables and descriptions of hardware, in which a match could only be a coincidence.
_UNTOUCHED = re.compile(
    r"/proc/(cpuinfo|meminfo|timer_list|self/limits|irq/.*|device-tree/.*)|/sys/firmware/acpi/.*"
    r"|.*/(bios_version|\w*cpus?(_list|list|mask|map)?|schemata|set_event)|/rttune/format"
)
_TASK = re.compile(r"/proc/\d+/(task/\d+/)?stat(us)?")
_TASK_NAME = re.compile(r"(?<=^Name:\t).*|(?<=\d \()(?s:.*)(?=\) \S )")
_EFI_ATTRIBUTE_BYTES = 4


def _text(content: bytes) -> str:
    return content.decode("utf-8", "surrogateescape")


def _vocabulary(files: Mapping[str, bytes]) -> str:
    checks = shipped_checks()
    profiles = [profile.settings for profile in shipped_profiles()]
    distribution = re.findall(r"(?m)^ID=(.*)", _text(files.get("/etc/os-release", b"")))
    return repr([checks, profiles, SHIPPED_PROFILES, COMMON_PATHS, distribution, _SYSTEM_WORDS])


def _audited_host(run: Run) -> dict[str, Any]:
    host = (run.audit or {}).get("host")
    return host if isinstance(host, dict) else {}


def _host_names(files: Mapping[str, bytes], runs: Sequence[Run]) -> Iterator[str]:
    for path in _HOSTNAMES:
        yield from re.findall(r"(?m)^[^#\s\0][^\n\0]*", _text(files.get(path, b"")))
    yield from _text(files.get(_UNAME, b"")).split()[1:2]
    for run in runs:
        yield str(_audited_host(run).get("name") or "")
        if run.setup and run.setup.ssh_target:
            yield _ssh_host_name(run.setup.ssh_target)


def _ssh_host_name(target: str) -> str:
    """Empty for an address, which is replaced as such."""
    host = target.removeprefix("ssh://").rpartition("@")[2]
    return "" if re.fullmatch(r"[\d.]+(:\d+)?|.*:.*:.*", host) else host.partition(":")[0]


def _chosen_names(files: Mapping[str, bytes], profile: Profile) -> Iterator[str]:
    yield from (profile.name, profile.vm_name or "", *profile.units, *profile.containers)
    yield from (part for group in profile.cgroups for part in group.split("/"))
    for path, content in files.items():
        if path.startswith("/sys/fs/cgroup/") and not content:
            yield path.rpartition("/")[2]
        elif path.endswith(f"/{observations.CONTAINERS}"):
            yield from re.findall(r"(?m)^\d+\t\w+\t([^\t]+)", _text(content))
        elif unit := re.search(r"/systemd/[a-z.]+/([^/]+[.]service)(?:$|[.]d/)", path):
            yield unit[1]
        elif path.endswith("/dm/name"):
            yield _text(content).strip()
        elif path.endswith("/cgroup"):
            yield from re.findall(r"/([^/\n]+)", _text(content))
        elif path.startswith("/etc/libvirt/") and path.endswith(".xml"):
            yield path.rpartition("/")[2].removesuffix(".xml")
        elif path.endswith("/cmdline"):
            yield from re.findall(r"\0--?name\0(?:guest=)?([^,\0]+)", _text(content))


class Redactor:
    """One serves a whole report, so that a placeholder means the same in all its files."""

    def __init__(
        self,
        subject: Subject,
        files: Mapping[str, bytes],
        runs: Sequence[Run],
        watch: WatchRecord | None = None,
        ssh_target: str = "",
    ) -> None:
        """``ssh_target`` is a campaign's: a search stores no run that would tell it."""
        profile, host = subject.case.profile, summarise_host(subject.case.facts)
        placeholders = Placeholders()
        versions = [host.kernel, host.bios]
        versions += [_audited_host(run).get(key) for run in runs for key in ("kernel", "bios")]
        names = [*_host_names(files, runs), _ssh_host_name(ssh_target)]
        if watch:
            versions.append(watch.kernel)
            names.append(watch.host or "")
        self._identifiers = Identifiers(placeholders, [str(text) for text in versions if text])
        self._hosts = HostNames(names, _vocabulary(files), placeholders, host.kernel or "")
        tasks = (_TASK_NAME.search(_text(files[path])) for path in files if _TASK.fullmatch(path))
        processes = [*profile.processes, *(match[0] for match in tasks if match)]
        measured = ((run.setup.vm_name or "").split(" or ") for run in runs if run.setup)
        chosen = [*_chosen_names(files, profile), *(name for names in measured for name in names)]
        chosen += [run.profile for run in runs if run.profile]
        if watch:
            chosen.append(watch.profile)
            processes += watch_names.task_names(watch)
        self._hosts.learn(chosen, processes, subject.site_checks)

    def name(self, text: str) -> str:
        return self._identifiers.replace(self._hosts.replace(text))

    def text(self, text: str) -> str:
        return self.name(without_secrets(text))

    def strings(self, value: T) -> T:
        """A copy with every string redacted. Of keys only the dotted ones are: the check ids."""
        result: Any = value
        if isinstance(value, str):
            result = self.text(value)
        elif isinstance(value, Mapping):
            result = {
                self.text(key) if "." in key else key: self.strings(inner)
                for key, inner in value.items()
            }
        elif isinstance(value, list | tuple):
            result = getattr(value, "_make", type(value))([self.strings(item) for item in value])
        elif dataclasses.is_dataclass(value):
            result = copy.copy(value)
            for field in dataclasses.fields(value):
                object.__setattr__(result, field.name, self.strings(getattr(value, field.name)))
        return cast(T, result)

    def profile(self, profile: Profile) -> Profile:
        return build_profile(self.text(profile.name), self.strings(profile.settings))

    def run(self, run: Run) -> Run:
        if run.setup and run.setup.target == "command":
            program = self._hosts.replace_in_name(run.setup.command)
            run = run._replace(setup=run.setup._replace(command=program))
        run = self.strings(run._replace(label=self._hosts.replace_in_name(run.label)))
        if name := _audited_host(run).get("name"):
            _audited_host(run)["name"] = self._hosts.replace_in_name(str(name))
        if run.setup and (target := run.setup.ssh_target):
            setup = run.setup._replace(ssh_target=self._hosts.replace_in_name(target))
            run = run._replace(setup=setup)
        return run

    def watch(self, record: WatchRecord) -> WatchRecord:
        host = record.host and self._hosts.replace_in_name(record.host)
        return watch_names.rewritten(record, self.text)._replace(host=host)

    def file(self, path: str, content: bytes) -> bytes:
        if _UNTOUCHED.fullmatch(path) or content.strip().isdigit():
            return content
        if path.endswith(".gz"):
            try:
                plain = zlib.decompressobj(31).decompress(content, MAX_CONFIG_BYTES)
            except zlib.error:
                return b"damaged"
            return gzip.compress(self.file(path.removesuffix(".gz"), plain), mtime=0)
        if "/efivars/" in path:
            head, value = content[:_EFI_ATTRIBUTE_BYTES], content[_EFI_ATTRIBUTE_BYTES:]
            return head + self.text(value.decode("utf-16-le", "replace")).encode("utf-16-le")
        return self._file_text(path, _text(content)).encode("utf-8", "surrogateescape")

    def _file_text(self, path: str, text: str) -> str:
        if path in _HOSTNAMES:
            return self._hosts.replace_in_name(text)
        if path == _UNAME:
            text = re.sub(r"(?<= )\S+", lambda m: self._hosts.replace_in_name(m[0]), text, count=1)
        if _TASK.fullmatch(path):
            return _TASK_NAME.sub(lambda match: self.name(match[0]), text, count=1)
        if re.search(r"/config(-[^/]*)?$", path):
            return re.sub(r'(?<==").+(?="\n)', lambda match: self.text(match[0]), text)
        if path.endswith(".json"):
            with suppress(ValueError, RecursionError):
                return json.dumps(self.strings(json.loads(text)), indent=1) + "\n"
        if "interrupts" in path:
            # Only the end of a row holds names, and a row of a large machine is long.
            return re.sub(r"(?<= )[^\d\s].*", lambda match: self.name(match[0]), text)
        return self.text(text) if path.startswith("/etc/rttune/") else self.name(text)
