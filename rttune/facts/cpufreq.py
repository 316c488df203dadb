"""CPU frequency policies and the turbo switch."""

from typing import NamedTuple

from rttune.facts import attributes, kernel
from rttune.facts.attributes import parse_boolean, parse_integer, parse_word
from rttune.facts.base import Facts, fact, if_known
from rttune.facts.cpuset import CpuSet, parse_list
from rttune.facts.topology import CPU, online

NO_TURBO = f"{CPU}/intel_pstate/no_turbo"
BOOST = f"{CPU}/cpufreq/boost"
# These drivers bring their own "powersave", which follows the load instead of holding the minimum.
_SELF_GOVERNING = ("intel_pstate", "amd-pstate-epp", "amd_pstate_epp")


class Policy(NamedTuple):
    """CPUs that share one clock."""

    folder: str
    cpus: CpuSet
    governor: str
    driver: str | None
    min_khz: int | None
    max_khz: int | None

    @property
    def self_governing(self) -> bool:
        return self.driver in _SELF_GOVERNING

    @property
    def one_frequency(self) -> bool:
        return self.min_khz is not None and self.min_khz == self.max_khz

    @property
    def ignores_load(self) -> bool:
        if self.governor == "powersave" and self.driver and not self.self_governing:
            return True
        return self.governor in ("performance", "userspace") or self.one_frequency


class Turbo(NamedTuple):
    path: str
    enabled: bool
    off_value: str


@fact
def policies(facts: Facts, cpus: CpuSet) -> tuple[Policy, ...]:
    """The policies behind these CPUs, each once and with only its members among them."""
    host = facts.host
    found: list[Policy] = []
    for cpu in sorted(cpus):
        if any(cpu in policy.cpus for policy in found):
            continue
        folder = f"{CPU}/cpu{cpu}/cpufreq"
        governor = host.parse(f"{folder}/scaling_governor", parse_word)
        if governor is None:
            continue
        related = host.parse_peeked(f"{folder}/related_cpus", parse_list) or CpuSet()
        driver = host.parse_peeked(f"{folder}/scaling_driver", parse_word)
        min_khz = host.parse_peeked(f"{folder}/scaling_min_freq", parse_integer)
        max_khz = host.parse_peeked(f"{folder}/scaling_max_freq", parse_integer)
        found.append(Policy(folder, related & cpus | {cpu}, governor, driver, min_khz, max_khz))
    return tuple(found)


def offers_performance(facts: Facts, policy: Policy) -> bool:
    offered = facts.host.parse_peeked(
        f"{policy.folder}/scaling_available_governors",
        lambda text: [parse_word(word) for word in text.split()],
    )
    return offered is None or "performance" in offered


def energy_preference(facts: Facts, policy: Policy) -> str | None:
    """None also for one that could not be written back.

    amd-pstate refuses the read where the firmware has set a value without a name, and shows its
    dynamic mode as ``dynamic(profile:NAME)``.
    """
    path = f"{policy.folder}/energy_performance_preference"
    return if_known(facts.host.parse, path, parse_word)


def turbo(facts: Facts) -> Turbo | None:
    if facts.host.exists(NO_TURBO):
        return Turbo(NO_TURBO, not attributes.boolean(facts, NO_TURBO), "1")
    boost = attributes.boolean(facts, BOOST)
    return None if boost is None else Turbo(BOOST, boost, "0")


@fact
def kept_from_turbo(facts: Facts) -> CpuSet:
    """The CPUs that have a limit of their own at the base clock or below."""
    limited = (policy for policy in policies(facts, online(facts)) if _ends_at_base(facts, policy))
    return CpuSet(cpu for policy in limited for cpu in policy.cpus)


def _ends_at_base(facts: Facts, policy: Policy) -> bool:
    base_khz = facts.host.parse_peeked(f"{policy.folder}/base_frequency", parse_integer)
    if base_khz and policy.max_khz:
        return policy.max_khz <= base_khz
    # Other drivers, and this one before 6.12, can show 0 here and boost all the same.
    return (
        (policy.driver or "").startswith("amd-pstate")
        and facts.host.parse_peeked(f"{policy.folder}/boost", parse_boolean) is False
        and kernel.release_at_least(facts, 6, 12)
    )
