"""Taking a snapshot of a live machine."""

from rttune.audit.firmware_settings import reason_not_to_read
from rttune.audit.rule import Case
from rttune.audit.workload import named_units
from rttune.facts.base import if_known
from rttune.facts.firmware_attributes import stalling_paths
from rttune.facts.nic import wired_cards
from rttune.facts.sysctl_files import SYSCTL_PATTERNS
from rttune.host.allowlist import Allowlist
from rttune.host.link_observations import link_observations
from rttune.snapshot.capture import Capture
from rttune.snapshot.paths import snapshot_allowlist
from rttune.tuning.boot.detect import CONFIG_PATTERNS
from rttune.tuning.boot.trial_traces import trial_path
from rttune.tuning.subject import Subject

# A host may have hundreds of virtual functions, and each port costs four runs of ethtool.
_MAX_PORTS = 16
# What the facts fall back on in a dump that another tool made, and where it names its host.
_SECOND_SOURCES = (
    "/proc/version",
    "/sos_commands/kernel/uname_-a",
    "/etc/hostname",
    "/proc/irq/[0-9]*/*_affinity",
    "/proc/[0-9]*/stat",
    "/sys/devices/system/node/node[0-9]*/cpumap",
    "/sys/devices/system/cpu/cpu[0-9]*/cache/index*/size",
    "/sys/devices/system/cpu/cpu[0-9]*/cache/index*/shared_cpu_map",
)


def _ports(case: Case) -> list[str]:
    """The link, and what a later audit of the snapshot may name as one."""
    link = case.profile.link
    names = [card.name for card in if_known(wired_cards, case.facts) or ()]
    names.sort(key=lambda name: link is None or name != link.interface)
    return names[:_MAX_PORTS]


def take_snapshot(subject: Subject) -> Capture:
    """It holds what an audit reads, and what it takes to plan an apply."""
    facts = subject.case.facts
    audited = snapshot_allowlist(
        subject.catalogue, facts, named_units(subject.case.profile)
    ).patterns
    if not facts.host.live:
        audited += _SECOND_SOURCES
    if not reason_not_to_read(subject.case):
        audited += tuple(stalling_paths(facts))
    allowlist = Allowlist([*audited, *CONFIG_PATTERNS, *SYSCTL_PATTERNS, trial_path()])
    observed = [name for port in _ports(subject.case) for name in link_observations(port)]
    return Capture(facts.host, allowlist, observed)
