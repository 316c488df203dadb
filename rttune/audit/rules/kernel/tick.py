"""The scheduler tick, as it is set up and as it was seen."""

from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, Info, Verdict
from rttune.facts import isolation, kernel, tick
from rttune.facts.base import Facts, if_known
from rttune.facts.cpuset import CpuSet
from rttune.facts.interrupts import INTERRUPTS, activity
from rttune.facts.kernel_features import TIMER_LIST
from rttune.facts.machine import CLOCKSOURCES
from rttune.text import some

# Fewer ticks than this in a sample are too few to tell a running tick from stray timers.
_FEWEST_TICKS = 10


def _busy_with_timers(facts: Facts, cpus: CpuSet) -> dict[int, float] | None:
    """The timer interrupts a second of each CPU that took half the tick's rate or more.

    None where no sample can tell. Counts since boot cannot: they mix all that a CPU has done.
    """
    seconds, hz = activity(facts).seconds, tick.hz(facts)
    if not seconds or not hz or seconds * hz < _FEWEST_TICKS:
        return None
    rates = {}
    for cpu in sorted(cpus):
        if (count := tick.timer_interrupts(facts, cpu)) is None:
            return None
        if count / seconds >= hz / 2:
            rates[cpu] = count / seconds
    return rates


def _observed(facts: Facts, cpus: CpuSet, mode: str, evidence: list[str]) -> Verdict:
    """A tick is right on a CPU that has two tasks or polls in idle, so only a lone task tells."""
    rates = if_known(_busy_with_timers, facts, cpus)
    if rates is None:
        return Info(f"{mode}; whether the tick stops was not observed", evidence)
    evidence = [*evidence, INTERRUPTS]
    unexplained = CpuSet(cpu for cpu in rates if not tick.stopped(facts).get(cpu))
    if not unexplained:
        return Info(f"{mode}; the tick was seen stopped", evidence)
    ticking = [
        f"CPU {cpu} ticks while {task.name} ({task.tid}) runs alone"
        for cpu in sorted(unexplained)
        if cpu in tick.stopped(facts) and (task := tick.lone_task(facts, cpu))
    ]
    if ticking:
        return Fail(
            f"{mode}, but {some(ticking, 2)}",
            [*evidence, TIMER_LIST],
            manual="end what holds the tick: a perf event, a CPU-time timer or limit, a cgroup's "
            "cpu.max or an unstable clock. The trace event timer:tick_stop names it",
        )
    most = max(rates[cpu] for cpu in unexplained)
    return Info(
        f"{mode}; the tick was not seen stopped on {unexplained.named()}: {most:,.0f} timer "
        "interrupts a second, as with two runnable tasks, idle polling or a task's own timer",
        evidence,
    )


@rule("kernel.tick")
def scheduler_tick(case: Case) -> Verdict:
    facts = case.facts
    rate = f"{hz} Hz, " if (hz := tick.hz(facts)) else ""
    switched_off = kernel.switched_off(facts, "nohz")
    if not switched_off and kernel.built_with(facts, "NO_HZ_FULL") is not False:
        listed, path = isolation.nohz_full(facts)
        if cpus := listed & case.cpus.realtime:
            mode = f"{rate}nohz_full on {cpus.named()}"
            if tick.tsc_is_unstable(facts):
                found = f"{mode}, but with an unstable TSC the tick stops on idle CPUs only"
                return Info(found, [path, CLOCKSOURCES])
            if case.profile.role != "kvm-host":
                mode += " (periodic tasks are usually steadier with a tick)"
            return _observed(facts, cpus, mode, [path])
    config = kernel.config(facts)
    periodic = switched_off or not config.enabled("NO_HZ_COMMON")
    mode = "a periodic tick" if periodic else "the tick stops on idle CPUs only"
    return Info(rate + mode, [config.path])
