"""The CPUs that systemd's configuration and its cpuset give process 1."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from rttune.facts.base import Facts
from rttune.facts.cmdline import cmdline
from rttune.facts.cpuset import CpuSet, parse_list
from rttune.facts.isolation import CGROUP

MAIN_FILE = "/etc/systemd/system.conf"
OWN_DROP_IN = f"{MAIN_FILE}.d/zz-rttune.conf"
ARGUMENT = "systemd.cpu_affinity"
_FOLDERS = ("/usr/lib/systemd", "/usr/local/lib/systemd", "/run/systemd", "/etc/systemd")
_ASSIGNMENT = re.compile(r"(?m)^[ \t]*CPUAffinity[ \t]*=(.*)$")


def parse_cpus(value: str) -> CpuSet:
    return parse_list(",".join(value.replace('"', " ").replace(",", " ").split()))


def merge_cpus(values: Iterable[str]) -> CpuSet:
    """The lists of repeated ``CPUAffinity=`` lines add up, and an empty one starts afresh."""
    cpus = CpuSet()
    for value in values:
        with suppress(ValueError):  # systemd ignores such a line too.
            listed = parse_cpus(value)
            cpus = cpus | listed if listed else CpuSet()
    return cpus


def argument_cpus(facts: Facts) -> CpuSet:
    """The last valid list on the kernel command line; none without one."""
    for value in reversed(cmdline(facts).values(ARGUMENT)):
        with suppress(ValueError):
            return parse_cpus(value)
    return CpuSet()


def configured_cpus(facts: Facts, without: Collection[str] = ()) -> CpuSet:
    """None where nothing narrows them. The kernel command line replaces all files."""
    if cpus := argument_cpus(facts):
        return cpus
    host = facts.host
    main = [path for folder in _FOLDERS if host.exists(path := f"{folder}/system.conf")][-1:]
    drop_ins = {
        name: f"{folder}/system.conf.d/{name}"
        for folder in _FOLDERS
        for name in host.peek_dir(f"{folder}/system.conf.d")
        if name.endswith(".conf")
    }
    paths = [
        path
        for path in (*main, *map(drop_ins.__getitem__, sorted(drop_ins)))
        if path not in without
    ]
    values = [value for path in paths for value in _ASSIGNMENT.findall(host.peek(path) or "")]
    return merge_cpus(values)


def cpuset_excludes(facts: Facts, cpus: CpuSet) -> bool:
    """Whether a cpuset, or a partition beside its own, keeps process 1 off these CPUs."""
    host = facts.host
    for line in (host.peek("/proc/1/cgroup") or "").splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if "cpuset" in controllers.split(","):
            # cgroup v1, where the root cpuset has every CPU.
            return path != "/"
    for folder in (f"{CGROUP}/init.scope", CGROUP):
        if effective := host.parse_peeked(f"{folder}/cpuset.cpus.effective", parse_list):
            return effective.isdisjoint(cpus)
    return False
