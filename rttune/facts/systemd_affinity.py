"""The CPUs that systemd's configuration gives process 1."""

import re
from collections.abc import Collection

from rttune.facts.base import Facts
from rttune.facts.cmdline import cmdline
from rttune.facts.cpuset import CpuSet, parse_list

_FOLDERS = ("/usr/lib/systemd", "/usr/local/lib/systemd", "/run/systemd", "/etc/systemd")
_ASSIGNMENT = re.compile(r"(?m)^[ \t]*CPUAffinity[ \t]*=(.*)$")


def configured_cpus(facts: Facts, without: Collection[str] = ()) -> CpuSet:
    """None where nothing narrows them. Lists add up, and an empty one starts afresh."""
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
    cpus = CpuSet()
    for value in (*values, *cmdline(facts).values("systemd.cpu_affinity")):
        words = value.replace('"', " ").replace(",", " ").split()
        try:
            cpus = cpus | parse_list(",".join(words)) if words else CpuSet()
        except ValueError:
            continue  # systemd ignores such a line too.
    return cpus
