"""The kind of core the real-time CPUs are, how hot they run, and whose cache they use."""

from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Unknown, Verdict
from rttune.facts import resctrl, thermal, topology
from rttune.facts.base import if_known
from rttune.facts.cpuinfo import CPUINFO, processor
from rttune.facts.cpuset import CpuSet
from rttune.facts.resctrl import RESCTRL, Group
from rttune.facts.tasks import tasks
from rttune.text import plural, some


@rule("cpu.hybrid")
def hybrid(case: Case) -> Verdict:
    realtime = case.cpus.realtime
    types = topology.core_types(case.facts)
    if len(types) == 1:
        return Pass("the kernel describes one type of core")
    used = {name: cpus & realtime for name, cpus in types.items() if cpus & realtime}
    found = some((f"{cpus.named()} ({name})" for name, cpus in used.items()), 4)
    if len(used) < 2:
        return Pass(f"one type of core: {found or realtime.named()}")
    choices = " or ".join(f"{cpus} ({name})" for name, cpus in list(types.items())[:4])
    return Fail(f"mixed cores: {found}", manual=f"take all real-time CPUs from {choices}")


@rule("cpu.thermal-throttle")
def thermal_throttle(case: Case) -> Verdict:
    facts, realtime = case.facts, case.cpus.realtime
    if processor(facts).vendor != "intel":
        return _raspberry_pi_throttle(case)
    counts = {
        path: count
        for cpu in sorted(realtime)
        for path, count in thermal.throttle_counts(facts, cpu).items()
    }
    if not counts:
        return NotApplicable("the kernel keeps no throttling counters for this processor")
    worst = max(counts, key=counts.__getitem__)
    if not counts[worst]:
        return Pass(f"no throttling of {realtime.named()} since boot", list(counts)[:10])
    return Fail(
        f"a real-time CPU has throttled {plural(counts[worst], 'time')} since boot", [worst]
    )


def _raspberry_pi_throttle(case: Case) -> Verdict:
    alarm = thermal.raspberry_pi_undervoltage(case.facts)
    if alarm is None:
        return NotApplicable("only on Intel CPUs and the Raspberry Pi")
    if alarm.raised:
        manual = "use a power supply and cable that hold 5.1 V under full load"
        return Fail(
            "the supply voltage is low, which throttles the CPUs", [alarm.path], manual=manual
        )
    found = "no undervoltage now; for throttling since boot, run 'vcgencmd get_throttled'"
    return Unknown(found, [alarm.path])


@rule("cpu.cache-allocation")
def cache_allocation(case: Case) -> Verdict:
    facts, cpus = case.facts, case.cpus
    if "cat_l3" not in processor(facts).flags:
        return NotApplicable("this processor does not offer L3 cache allocation", [CPUINFO])
    if if_known(_have_whole_caches, case):
        evidence = [f"{topology.CPU}/cpu{min(cpus.realtime)}/cache"]
        return Pass(f"no housekeeping CPU shares the L3 of {cpus.realtime.named()}", evidence)
    groups = [_with_pinned_members(case, group) for group in resctrl.groups(facts)]
    if not groups:
        return Fail("resctrl is not mounted, so all CPUs share the L3 cache", [RESCTRL])
    own = [group for group in groups if group.name and group.cpus & cpus.realtime]
    evidence = [f"{RESCTRL}/{group.name}/schemata" for group in own[:10]] or [RESCTRL]
    if left_out := cpus.realtime - {cpu for group in own for cpu in group.cpus}:
        return Fail(f"the default resctrl group holds {left_out.named()}", evidence)
    others = [group for group in groups if group not in own]
    for group in own:
        if foreign := group.cpus & cpus.housekeeping - cpus.siblings:
            return Fail(f"group {group.name} also holds housekeeping {foreign.named()}", evidence)
        if rivals := _sharing_ways(case, group, others):
            return Fail(f"group {group.name} shares L3 ways with {some(rivals)}", evidence)
    return Pass(f"L3 ways are reserved for {some(group.name for group in own)}", evidence)


def _have_whole_caches(case: Case) -> bool:
    cpus = case.cpus
    caches = (topology.cache_sharers(case.facts, cpu, 3) for cpu in cpus.realtime)
    return all(cache and not cache & cpus.housekeeping - cpus.siblings for cache in caches)


def _with_pinned_members(case: Case, group: Group) -> Group:
    """libvirt and pqos put threads into a group, which serves the CPUs that those are pinned to."""
    members = resctrl.member_tids(case.facts, group) if group.name else frozenset()
    if not members:
        return group
    places = (case.runs_on(task) for task in tasks(case.facts) if task.tid in members)
    pinned = CpuSet(cpu for place in places if place <= case.cpus.realtime for cpu in place)
    return group._replace(cpus=group.cpus | pinned)


def _sharing_ways(case: Case, group: Group, others: list[Group]) -> list[str]:
    caches = {resctrl.l3_cache_id(case.facts, cpu) for cpu in group.cpus & case.cpus.realtime}
    # A group that states no mask for a cache may use all of it.
    rivals = [
        other.name or "the default group"
        for other in others
        if any(group.l3_masks.get(cache, -1) & other.l3_masks.get(cache, -1) for cache in caches)
    ]
    if any(group.l3_masks.get(cache, -1) & resctrl.device_ways(case.facts) for cache in caches):
        rivals.append("devices")
    return rivals
