"""Kernel work that moves, merges or evicts the pages of a running program."""

from collections.abc import Mapping

from rttune.audit.catalogue import Knob
from rttune.audit.changes import Change, StopService, WriteValue
from rttune.audit.guests import judged_vm_threads
from rttune.audit.knobs import judge_knob, setting_name
from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Verdict
from rttune.audit.workload import is_named_workload, workload_names
from rttune.facts import attributes, kernel, paging
from rttune.facts.base import Facts, if_known
from rttune.facts.paging import SWAPS, THP
from rttune.facts.services import service
from rttune.facts.tasks import tasks
from rttune.host.base import Malformed, NotCaptured
from rttune.text import plural, some

KSM_RUN = "/sys/kernel/mm/ksm/run"
KSM_SHARED = "/sys/kernel/mm/ksm/pages_shared"
NUMA_BALANCING = "/proc/sys/kernel/numa_balancing"
COMPACT_LOCKED = "/proc/sys/vm/compact_unevictable_allowed"
COMPACT_PROACTIVELY = "/proc/sys/vm/compaction_proactiveness"


def _left_out_of_build(facts: Facts, option: str) -> bool:
    """For a dump that lacks the files of an option that PREEMPT_RT rules out."""
    built = kernel.built_with(facts, option)
    if built is not None:
        return not built
    return bool(if_known(kernel.is_preempt_rt, facts))


@rule("mem.thp")
def transparent_hugepages(case: Case) -> Verdict:
    try:
        mode = paging.thp_mode(case.facts)
    except NotCaptured:
        if not _left_out_of_build(case.facts, "TRANSPARENT_HUGEPAGE"):
            raise
        mode = None
    if mode is None:
        return NotApplicable("this kernel is built without transparent huge pages")
    facts, found = case.facts, f"transparent huge pages: {mode}"
    sizes = paging.thp_size_modes(facts, "enabled")
    fixes = {}
    if mode != "never" and _follows_global_mode(facts, sizes):
        fixes[f"{THP}/enabled"] = "never"
    elif mode != "never":
        found += ", which no page size inherits"
    if own := _on_by_themselves(sizes):
        found += f"; on by themselves: {some(name.removeprefix('hugepages-') for name in own)}"
        fixes |= {f"{THP}/{name}/enabled": "never" for name in own}
    if shared := _shared_memory_fixes(facts):
        found += "; shared memory gets them"
        fixes |= shared
    if not fixes:
        return Pass(found)
    return Fail(found, list(fixes), changes=[WriteValue(*fix) for fix in fixes.items()])


def _on_by_themselves(sizes: Mapping[str, str]) -> list[str]:
    return [name for name, mode in sizes.items() if mode not in ("never", "inherit")]


def _follows_global_mode(facts: Facts, sizes: Mapping[str, str]) -> bool:
    """With READ_ONLY_THP_FOR_FS, programs' code follows it whatever the sizes say."""
    if not sizes or "inherit" in sizes.values():
        return True
    return kernel.built_with(facts, "READ_ONLY_THP_FOR_FS") is not False


def _shared_memory_fixes(facts: Facts) -> dict[str, str]:
    mode = paging.shmem_thp_mode(facts)
    if mode == "deny":
        return {}
    if paging.tmpfs_uses_thp(facts):
        return {f"{THP}/shmem_enabled": "deny"}
    own = _on_by_themselves(paging.thp_size_modes(facts, "shmem_enabled"))
    paths = [f"{THP}/{name}/shmem_enabled" for name in own]
    if mode not in (None, "never"):
        paths.insert(0, f"{THP}/shmem_enabled")
    return dict.fromkeys(paths, "never")


@rule("mem.ksm")
def same_page_merging(case: Case) -> Verdict:
    try:
        run = attributes.integer(case.facts, KSM_RUN)
    except NotCaptured:
        if kernel.built_with(case.facts, "KSM") is not False:
            raise
        run = None
    if run is None:
        return NotApplicable("this kernel is built without KSM")
    if run not in (0, 1, 2):
        raise Malformed(KSM_RUN, f"{run} is not 0, 1 or 2")
    shared = attributes.integer(case.facts, KSM_SHARED)
    if shared is None or shared < 0:
        raise Malformed(KSM_SHARED, "it holds no count")
    # Where services cannot be seen, KSM's own files still tell whether it merges.
    tuner = if_known(service, case.facts, "ksmtuned.service")
    found = f"KSM is {'on' if run == 1 else 'off'}, with {plural(shared, 'shared page')}"
    changes: list[Change] = []
    by_hand = []
    if tuner and tuner.running:
        found += "; ksmtuned switches it on when memory runs low"
        if tuner.managed:
            changes.append(StopService(tuner.unit))
        else:
            by_hand.append("stop ksmtuned, and remove it from whatever starts it")
    if run == 1:
        changes.append(WriteValue(KSM_RUN, "0"))
        if tuner is None:
            by_hand.append("stop ksmtuned if it runs")
    if shared:
        by_hand.append(
            "merged pages stay merged, and fault when written: reboot, or split them with "
            f"'echo 2 > {KSM_RUN}', which needs free RAM for every copy and cannot be undone"
        )
    if not changes and not by_hand:
        return Pass(found)
    return Fail(found, changes=changes, manual="; ".join(by_hand) or None)


@rule("mem.numa-balancing")
def numa_balancing(case: Case) -> Verdict:
    try:
        return judge_knob(Knob(NUMA_BALANCING, "0"), case.facts)
    except NotCaptured:
        if not _left_out_of_build(case.facts, "NUMA_BALANCING"):
            raise
    return NotApplicable("this kernel is built without NUMA balancing")


@rule("mem.compaction")
def compaction(case: Case) -> Verdict:
    values = {COMPACT_LOCKED: attributes.integer(case.facts, COMPACT_LOCKED)}
    try:
        values[COMPACT_PROACTIVELY] = attributes.integer(case.facts, COMPACT_PROACTIVELY)
    except NotCaptured:
        # Proactive compaction came with 5.9.
        if not values[COMPACT_LOCKED] and kernel.release_at_least(case.facts, 5, 9):
            raise
    known = {path: value for path, value in values.items() if value is not None}
    if not known:
        return NotApplicable("this kernel is built without memory compaction")
    on = [path for path, value in known.items() if value]
    found = ", ".join(f"{setting_name(path)} = {known[path]}" for path in on or known)
    if not on:
        return Pass(found, list(known))
    changes = [WriteValue(path, "0") for path in on]
    # isolate_migratepages() then skips locked pages, whoever has started the compaction.
    if known.get(COMPACT_LOCKED) == 0:
        found += ", which moves only pages that are not locked"
        return Fail(found, on, impact="minor", changes=changes)
    return Fail(found, on, changes=changes)


def _realtime_processes(case: Case) -> dict[int, str]:
    profile = case.profile
    hosts_guest = profile.role == "kvm-host"
    if not (hosts_guest or workload_names(profile)):
        return {}
    of_vms = judged_vm_threads(case) if hosts_guest else frozenset()
    return {
        task.pid: task.process_name
        for task in tasks(case.facts)
        if not task.kernel and (task.tid in of_vms or is_named_workload(case, task))
    }


@rule("mem.swap")
def swap(case: Case) -> Verdict:
    areas = paging.swap_areas(case.facts)
    if areas is None:
        return NotApplicable("this kernel is built without swap")
    if not areas:
        return Pass("no swap is in use")
    found = f"swap is on {some(areas, 3)}"
    processes = _realtime_processes(case)
    unlocked = [pid for pid in processes if not paging.locks_memory(case.facts, pid)]
    exposed = [pid for pid in unlocked if not paging.barred_from_swap(case.facts, pid)]
    evidence = [SWAPS, *(f"/proc/{pid}/status" for pid in (exposed or list(processes))[:10])]
    if exposed:
        names = some((f"{processes[pid]} ({pid})" for pid in exposed), 3)
        return Fail(f"{found}; not locked in memory: {names}", evidence)
    if not processes:
        return Fail(f"{found}, and no running workload is known to lock its memory", evidence)
    how = "locked in memory or barred from swap" if unlocked else "locked in memory"
    return Pass(f"{found}; {how}: {some(processes.values(), 3)}", evidence)
