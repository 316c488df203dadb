"""Keeping the clocks of the real-time CPUs and of their cache still."""

from collections.abc import Sequence

from rttune.audit.changes import Change, WriteValue, set_argument
from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Verdict
from rttune.facts import attributes, cpufreq, kernel, uncore
from rttune.facts.base import if_known
from rttune.facts.cpufreq import Policy
from rttune.facts.cpuinfo import processor
from rttune.facts.cpuset import CpuSet
from rttune.text import some

_NO_DRIVER = "no cpufreq driver controls the real-time CPUs"
_DISABLING_ARGUMENTS = {"intel": "intel_pstate=disable", "amd": "amd_pstate=disable"}


def _cpus(policies: Sequence[Policy]) -> str:
    return CpuSet(cpu for policy in policies for cpu in policy.cpus).named()


def _files(policies: Sequence[Policy], name: str) -> list[str]:
    return [f"{policy.folder}/{name}" for policy in policies[:10]]


def _governing(policy: Policy) -> str:
    held = f" at {(policy.max_khz or 0) // 1000} MHz" if policy.one_frequency else ""
    return policy.governor + held


@rule("cpu.governor")
def governor(case: Case) -> Verdict:
    policies = cpufreq.policies(case.facts, case.cpus.realtime)
    if not policies:
        return NotApplicable(_NO_DRIVER)
    scaling = [policy for policy in policies if not policy.ignores_load]
    shown = scaling or policies
    found = f"{some(map(_governing, shown), 3)} on {_cpus(shown)}"
    evidence = _files(shown, "scaling_governor")
    if not scaling:
        return Pass(found, evidence)
    writes = [_to_performance(case, policy) for policy in scaling]
    manual = None
    if not all(writes):
        manual = (
            "the performance governor cannot be selected: run 'modprobe cpufreq_performance', "
            "or use a kernel with CONFIG_CPU_FREQ_GOV_PERFORMANCE"
        )
    return Fail(found, evidence, changes=[one for each in writes for one in each], manual=manual)


def _to_performance(case: Case, policy: Policy) -> list[Change]:
    facts, path = case.facts, f"{policy.folder}/scaling_governor"
    if not (attributes.writable(facts, path) and cpufreq.offers_performance(facts, policy)):
        return []
    paths = [path]
    # The governor overwrites the preference and then locks it. Written first, the old one is
    # recorded, and it is restored last, when the old governor accepts it again.
    preference = cpufreq.energy_preference(facts, policy) if policy.self_governing else None
    if preference not in (None, "performance"):
        paths.insert(0, f"{policy.folder}/energy_performance_preference")
    return [WriteValue(each, "performance") for each in paths]


def _kept_from_turbo(case: Case) -> bool:
    realtime = case.cpus.realtime
    return bool(realtime) and realtime <= (if_known(cpufreq.kept_from_turbo, case.facts) or set())


@rule("cpu.turbo")
def turbo(case: Case) -> Verdict:
    switch = cpufreq.turbo(case.facts)
    if switch is None:
        return NotApplicable("the kernel has no turbo switch for this processor")
    if not switch.enabled:
        return Pass("turbo is off", [switch.path])
    if _kept_from_turbo(case):
        policies = cpufreq.policies(case.facts, case.cpus.realtime)
        found = f"turbo is on, but the limit of {_cpus(policies)} is the base clock or lower"
        return Pass(found, _files(policies, "scaling_max_freq"))
    if not attributes.writable(case.facts, switch.path):
        manual = "switch Turbo Boost (AMD: Core Performance Boost) off in the firmware set-up"
        return Fail("turbo is on, and the kernel cannot change that", [switch.path], manual=manual)
    return Fail("turbo is on", [switch.path], changes=[WriteValue(switch.path, switch.off_value)])


def _hardware_decides(case: Case, policy: Policy) -> bool:
    # This governor raises the minimum: Intel's to the maximum, AMD's to the base clock.
    held = policy.governor == "performance" and _turbo_is_off(case)
    return _picks_within_range(case, policy) and not held


def _picks_within_range(case: Case, policy: Policy) -> bool:
    facts = case.facts
    if policy.driver not in ("intel_pstate", "intel_cpufreq"):
        return policy.self_governing
    # The flag stays with no_hwp, which firmware can overrule. The preference exists only with HWP.
    declined = kernel.booted_with(facts, "intel_pstate=no_hwp")
    return "hwp" in processor(facts).flags and not (
        declined and cpufreq.energy_preference(facts, policy) is None
    )


def _turbo_is_off(case: Case) -> bool:
    switch = if_known(cpufreq.turbo, case.facts)
    if switch is not None and not switch.enabled:
        return True
    return _kept_from_turbo(case)


@rule("cpu.pstate-driver")
def pstate_driver(case: Case) -> Verdict:
    facts = case.facts
    policies = cpufreq.policies(facts, case.cpus.realtime)
    if not policies:
        for argument in _DISABLING_ARGUMENTS.values():
            if kernel.booted_with(facts, argument):
                return Pass(f"{argument}, and no other driver moves the clock", ["/proc/cmdline"])
        return NotApplicable(_NO_DRIVER)
    evidence = _files(policies, "scaling_driver")
    drivers = some(
        policy.driver or attributes.word(facts, f"{policy.folder}/scaling_driver") or "cpufreq"
        for policy in policies
    )
    free = [one for one in policies if _hardware_decides(case, one) and not one.one_frequency]
    if not free:
        if all(policy.ignores_load for policy in policies):
            return Pass(f"{drivers} holds {_cpus(policies)} at the clock that is set", evidence)
        return NotApplicable(f"{drivers} leaves the clock to the governor; see cpu.governor")
    found = f"{drivers} lets the processor pick the clock of {_cpus(free)}"
    disable = _DISABLING_ARGUMENTS.get(processor(facts).vendor)
    if disable is None or kernel.booted_with(facts, disable):
        manual = "switch Speed Shift and SpeedStep (AMD: CPPC) off in the firmware set-up"
        return Fail(found, evidence, manual=manual)
    return Fail(found, evidence, changes=[set_argument(disable)])


@rule("cpu.uncore-frequency")
def uncore_frequency(case: Case) -> Verdict:
    domains = uncore.domains(case.facts)
    if not domains:
        return NotApplicable("no driver controls this processor's uncore clock")
    moving = [domain for domain in domains if domain.min_khz < domain.max_khz]
    evidence = [f"{domain.folder}/min_freq_khz" for domain in (moving or domains)[:10]]
    if not moving:
        clocks = some(f"{domain.max_khz // 1000} MHz" for domain in domains)
        return Pass(f"the uncore clock is held at {clocks}", evidence)
    ranges = some(f"{one.min_khz // 1000}-{one.max_khz // 1000} MHz" for one in moving)
    changes = [WriteValue(f"{one.folder}/min_freq_khz", str(one.max_khz)) for one in moving]
    return Fail(f"the uncore clock moves within {ranges}", evidence, changes=changes)
