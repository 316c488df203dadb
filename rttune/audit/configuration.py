"""What makes a machine the same machine for real-time purposes, and how two states differ.

PIDs, counters, IRQ numbers and whatever else changes by itself are no part of it.
"""

import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

from rttune.audit.knobs import setting_name
from rttune.audit.results import Audit
from rttune.facts import attributes, kernel, machine, topology
from rttune.facts.base import Facts, if_known
from rttune.facts.cmdline import cmdline, parse_cmdline
from rttune.facts.cpuinfo import processor
from rttune.facts.network import network_drivers
from rttune.facts.owners import tuned_profiles
from rttune.facts.services import service
from rttune.host.allowlist import is_wildcard
from rttune.host.redaction import REDACTED, public_line

KERNEL, ARGUMENTS, DRIVERS = "kernel", "kernel arguments", "network drivers"
BUILD, NEXT_ARGUMENTS = "kernel build", "arguments of the next boot"
# A change of one of these can alter latency without any check noticing.
PLATFORM = (KERNEL, BUILD, "BIOS", "microcode", DRIVERS)
# Whatever the profile, two states are not known to be the same while only one tells these.
ESSENTIALS = (*PLATFORM, ARGUMENTS, "online CPUs", "real-time CPUs")
SERVICES = ("irqbalance", "tuned", "power-profiles-daemon", "tlp", "thermald", "ksmtuned")
# These describe a moment or a user, not the machine.
MOMENTARY_CHECKS = (
    "irq.activity",
    "irq.managed",
    "fw.smi",
    "kernel.tick",
    "cpu.thermal-throttle",
    "cpu.idle-injection",
    "sched.rlimits",
    "workload.page-faults",
    "workload.watch",
    "link.errors",
)
# Arguments that say where and who the machine is, or that belong to a trial.
_IDENTITY = re.compile(
    r"BOOT_IMAGE|BOOTIF|boot|ds|hostname|initrd|ip|netconsole|nfsroot|ostree|panic|resume|root"
    r"|(rd|rttune)\..*|systemd\.(hostname|machine_id)"
)
_MISSES = ("fail", "warn", "pending", "waived")


class Difference(NamedTuple):
    subject: str  # a key of the configuration, or a check's id
    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.subject} was {self.old}, and is now {self.new}"


def relevant_arguments(line: str) -> str:
    arguments = parse_cmdline(public_line(line)).arguments
    return " ".join(word.text for word in arguments if not _IDENTITY.fullmatch(word.name))


def with_public_arguments(values: Mapping[str, Any]) -> dict[str, Any]:
    """A stored configuration, as it would be recorded now."""
    return {
        key: relevant_arguments(str(value)) if key == ARGUMENTS else value
        for key, value in values.items()
    }


def _comparable_arguments(old: str, new: str) -> list[str]:
    """Both lines, without the values that either hides. A stored one may hold any value."""
    lines = [parse_cmdline(relevant_arguments(line)).arguments for line in (old, new)]
    hidden = {word.name for line in lines for word in line if REDACTED in (word.value or "")}
    return [
        " ".join(f"{word.name}={REDACTED}" if word.name in hidden else word.text for word in line)
        for line in lines
    ]


def _running_arguments(facts: Facts) -> str:
    return relevant_arguments(" ".join(word.text for word in cmdline(facts).arguments))


def _service_state(facts: Facts, name: str) -> str:
    return "running" if service(facts, f"{name}.service").running else "stopped"


def _tuned_profile(facts: Facts) -> str:
    running = service(facts, "tuned.service").running
    return " ".join(tuned_profiles(facts) if running else ()) or "none"


def setting_paths(audit: Audit) -> dict[str, str]:
    """The single-valued kernel files of the checks that apply, by the name they go under."""
    paths = [
        path
        for result in audit.results
        if result.status != "not-applicable"
        for path in result.check.reads
        if path not in (kernel.OSRELEASE, kernel.VERSION)
        if result.check.knob or (path.startswith("/proc/sys/") and not is_wildcard(path))
    ]
    return {setting_name(path) if path.startswith("/proc/sys/") else path: path for path in paths}


def configuration(audit: Audit) -> dict[str, str]:
    """What the source does not tell is left out."""
    facts = audit.case.facts
    readers: dict[str, Callable[[], object]] = {
        KERNEL: lambda: kernel.release(facts).text,
        BUILD: lambda: kernel.build_version(facts).text,
        ARGUMENTS: lambda: _running_arguments(facts),
        "BIOS": lambda: machine.bios_version(facts),
        "microcode": lambda: processor(facts).microcode or None,
        DRIVERS: lambda: ", ".join(network_drivers(facts)) or None,
        "online CPUs": lambda: topology.online(facts),
        "real-time CPUs": lambda: audit.case.cpus.realtime or None,
        "tuned profile": lambda: _tuned_profile(facts),
        **{name: partial(_service_state, facts, name) for name in SERVICES},
        **{
            name: partial(attributes.attribute, facts, path)
            for name, path in setting_paths(audit).items()
        },
    }
    values = {name: if_known(read) for name, read in readers.items()}
    return {name: str(value) for name, value in values.items() if value is not None}


def statuses(audit: Audit) -> dict[str, str]:
    return {r.check.id: evidence_of(r.status, r.fix is not None) for r in audit.results}


def evidence_of(status: str, has_fix: bool) -> str:
    """A waiver covers a miss, which has a fix, and also an unknown, which is no miss."""
    return "unknown" if status == "waived" and not has_fix else status


def changed_values(old: Mapping[str, str], new: Mapping[str, str]) -> list[Difference]:
    changes = []
    for key in filter(new.__contains__, old):
        before, after = old[key], new[key]
        if key in (ARGUMENTS, NEXT_ARGUMENTS):
            before, after = _comparable_arguments(before, after)
        if before != after:
            changes.append(Difference(key, before, after))
    return changes


def changed_verdicts(
    old: Mapping[str, str], new: Mapping[str, str], ignoring: Collection[str] = ()
) -> list[Difference]:
    """Checks that have become a miss or stopped being one. An unknown is no evidence of either."""
    return [
        change
        for change in changed_values(old, new)
        if change.subject not in (*MOMENTARY_CHECKS, *ignoring)
        and "unknown" not in (change.old, change.new)
        and (change.old in _MISSES) != (change.new in _MISSES)
    ]
