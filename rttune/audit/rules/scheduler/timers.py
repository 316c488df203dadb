"""The clock, timers and grace periods."""

from rttune.audit.catalogue import Knob
from rttune.audit.changes import WriteValue
from rttune.audit.knobs import judge_knob
from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Verdict
from rttune.facts import attributes, isolation, kernel
from rttune.facts.base import if_known
from rttune.facts.cpuinfo import processor
from rttune.facts.cpuset import CpuSet
from rttune.facts.machine import CLOCKSOURCES
from rttune.host.base import NotCaptured

CLOCKSOURCE = "/sys/devices/system/clocksource/clocksource0/current_clocksource"
TIMER_MIGRATION = "/proc/sys/kernel/timer_migration"
RCU_NORMAL = "/sys/kernel/rcu_normal"
RCU_NORMAL_PARAMETER = "/sys/module/rcupdate/parameters/rcu_normal"
# Best first. The others on x86 are the TSC too: scaled by a hypervisor, or not yet calibrated.
_FAST_CLOCKS = {
    "x86_64": ("tsc", "kvm-clock", "hyperv_clocksource_tsc_page", "tsc-early"),
    "aarch64": ("arch_sys_counter",),
}


@rule("sched.clocksource")
def clocksource(case: Case) -> Verdict:
    current = attributes.word(case.facts, CLOCKSOURCE)
    if current is None:
        return NotApplicable(f"this kernel has no {CLOCKSOURCE}")
    found = f"the clock source is {current}"
    if any(current in names for names in _FAST_CLOCKS.values()):
        return Pass(found, [CLOCKSOURCE])
    fast = _FAST_CLOCKS.get(processor(case.facts).architecture)
    if fast is None:
        return NotApplicable("only on x86 and ARM64")
    try:
        offered = (attributes.attribute(case.facts, CLOCKSOURCES) or "").split()
    except NotCaptured:
        return Fail(found, [CLOCKSOURCE], manual=f"select {fast[0]} if {CLOCKSOURCES} lists it")
    for name in fast:
        if name in offered:
            return Fail(found, changes=[WriteValue(CLOCKSOURCE, name)])
    return Fail(
        f"{found}, and the kernel does not offer {fast[0]}",
        manual=f"find out why with 'dmesg | grep -i -e clocksource -e {fast[0]}'; a firmware "
        "update, or in a guest the host's CPU model, usually brings it back",
    )


def _expiring_for_others(case: Case) -> CpuSet:
    """Since 6.9 any CPU that ticks may expire the timer wheel of idle ones, sysctl or not."""
    if kernel.release_at_least(case.facts, 6, 9):
        return case.cpus.realtime - isolation.nohz_full(case.facts).cpus
    return CpuSet()


@rule("sched.timer-migration")
def timer_migration(case: Case) -> Verdict:
    want = case.profile.want("sched.timer-migration") or "0"
    verdict = judge_knob(Knob(TIMER_MIGRATION, want), case.facts)
    if (
        isinstance(verdict, Pass)
        and want == "0"
        and (ticking := if_known(_expiring_for_others, case))
    ):
        found = (
            f"{verdict.found}, for high-resolution timers only: the others of idle CPUs "
            f"may expire on {ticking.named()} until boot.nohz-full passes"
        )
        return Pass(found, verdict.evidence, verdict.wanted)
    return verdict


@rule("sched.rcu-normal")
def rcu_normal(case: Case) -> Verdict:
    try:
        return judge_knob(Knob(RCU_NORMAL, "1"), case.facts)
    except NotCaptured:
        # A dump may have only the read-only view of the same variable.
        if not case.facts.host.exists(RCU_NORMAL_PARAMETER):
            raise
    value = attributes.integer(case.facts, RCU_NORMAL_PARAMETER)
    found, evidence = f"rcu_normal = {value}", [RCU_NORMAL_PARAMETER]
    if value:
        return Pass(found, evidence)
    return Fail(found, evidence, changes=[WriteValue(RCU_NORMAL, "1")])
