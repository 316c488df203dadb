"""Kernel work that keeps watch over memory: DAMON, and the folding of counters."""

from rttune.audit.catalogue import Knob
from rttune.audit.changes import WriteValue
from rttune.audit.knobs import judge_knob
from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Verdict
from rttune.facts import attributes, isolation, kernel
from rttune.facts.base import Facts, if_known
from rttune.facts.tasks import tasks
from rttune.host.base import NotCaptured, Unreadable
from rttune.text import plural, some

STAT_INTERVAL = "/proc/sys/vm/stat_interval"
_DAMON_SWITCHES = {
    module: f"/sys/module/{module}/parameters/enabled"
    for module in ("damon_stat", "damon_reclaim", "damon_lru_sort")
}


def _damon_threads(facts: Facts) -> int:
    return sum(task.kernel and task.name.startswith("kdamond.") for task in tasks(facts))


@rule("mem.damon")
def damon(case: Case) -> Verdict:
    facts = case.facts
    try:
        states = {name: attributes.boolean(facts, path) for name, path in _DAMON_SWITCHES.items()}
    except (NotCaptured, Unreadable):
        # Only root may read the switches, but each monitor has a thread that anybody can see.
        if threads := _damon_threads(facts):
            manual = "audit the machine as root, to see what has started it"
            return Fail(f"DAMON runs {plural(threads, 'monitor')}", ["/proc"], manual=manual)
        return Pass("no DAMON monitor runs", ["/proc"])
    on = [name for name, enabled in states.items() if enabled]
    threads = if_known(_damon_threads, facts) or 0
    others = max(0, threads - len(on))
    if not on and not others:
        if set(states.values()) == {None}:
            return NotApplicable("this kernel has no DAMON module, and no monitor runs")
        return Pass("no DAMON monitor runs")
    monitors, remedy = list(on), None
    if others:
        monitors.append(f"{plural(others, 'monitor')} that a program has started")
        remedy = "stop the program that drives /sys/kernel/mm/damon, for example with 'damo stop'"
    paths = [_DAMON_SWITCHES[name] for name in on]
    changes = [WriteValue(path, "N") for path in paths]
    return Fail(f"DAMON runs {some(monitors)}", paths or ["/proc"], changes=changes, manual=remedy)


def _vmstat_spares_realtime_cpus(case: Case) -> bool:
    facts, realtime = case.facts, case.cpus.realtime
    isolated = isolation.domain_isolated(facts).cpus | isolation.nohz_full(facts).cpus
    return bool(realtime) and realtime <= isolated and kernel.release_at_least(facts, 6, 12)


@rule("mem.stat-interval")
def stat_interval(case: Case) -> Verdict:
    knob = Knob(STAT_INTERVAL, "10", at_least=True)
    want = case.profile.want("mem.stat-interval")
    verdict = judge_knob(knob, case.facts, want)
    if isinstance(verdict, Fail) and want is None and if_known(_vmstat_spares_realtime_cpus, case):
        return Pass(f"{verdict.found}, and this kernel spares isolated CPUs", verdict.evidence)
    return verdict
