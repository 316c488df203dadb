"""The items about the latency runs: which of them are judged, and what they add up to."""

import math
from collections.abc import Mapping, Sequence

from rttune.audit.results import Audit
from rttune.facts.cpuset import CpuSet
from rttune.latency.kinds import run_kind
from rttune.latency.proof import miss_rate_bound_per_hour, what_it_proves
from rttune.latency.run import Run, measured_cpus
from rttune.latency.scoring import judge
from rttune.signoff.checklist import Item, JudgedRun, Shown, name_of
from rttune.signoff.link_run import link_items, refuting_link
from rttune.signoff.run_criteria import Attestation, is_log, required_vcpus, weigh
from rttune.signoff.same_machine import CurrentMachine
from rttune.text import plural


def run_items(
    audit: Audit,
    runs: Sequence[Run],
    set_aside: Sequence[Run] = (),
    word: Attestation | None = None,
    firmware: Mapping[str, str] | None = None,
) -> tuple[list[Item], Shown]:
    """Both are newest first.

    Failures among the runs that the user has ``set_aside`` are named. They stop nothing, unless
    the go would rest on somebody's word. ``firmware`` is the firmware's part of the configuration.
    """
    now = CurrentMachine(audit, firmware)
    hardware = _stalls_item(now, runs, set_aside)
    link = link_items(now, runs, set_aside, word)
    if not (candidates := _weighed(now, runs, word)):
        return [hardware, Item("run", "A latency run is stored", ["there is none"]), *link], Shown()
    aside = _weighed(now, set_aside)
    against = [entry for entry in candidates if entry.refutes]
    if any(entry.attested for entry in candidates):
        against += [entry for entry in (*candidates, *aside) if entry.failed_here]
        # The logs are vouched for as a whole, so none of them may fall short.
        against += [entry for entry in candidates if entry.attested and not entry.counts]
    counting = [] if against else _covering(candidates)
    judged = counting or against[:1] or [min(candidates, key=lambda entry: entry.flaws)]
    left_out = [e.run for e in aside if e.refutes and e is not judged[0]]
    shown = Shown([judged[0]._replace(cpus=CpuSet())])
    if counting:
        weakest = counting[0].run
        shown = Shown(counting, what_it_proves(weakest), miss_rate_bound_per_hour(weakest))
    valid = [] if against else [entry for entry in candidates if entry.counts]
    coverage = _coverage(audit, judged, shown, _missing_vcpus(audit, valid))
    items = [_verdict(judged, left_out), *_conditions(judged), coverage]
    return [hardware, *items, *link], shown


def refuting(audit: Audit, runs: Sequence[Run]) -> list[Run]:
    """The runs that failed on the machine as it is now."""
    now = CurrentMachine(audit)
    failed = [entry.run for entry in _weighed(now, runs) if entry.failed_here]
    return failed + _stalled(now, runs) + refuting_link(now, runs)


def _weighed(
    now: CurrentMachine, runs: Sequence[Run], word: Attestation | None = None
) -> list[JudgedRun]:
    return [weigh(run, now, word) for run in runs if run_kind(run) == "timer"]


def _weakness(entry: JudgedRun) -> tuple[float, float]:
    bound = miss_rate_bound_per_hour(entry.run)
    return math.inf if bound is None else bound, -(entry.run.measurement.duration_s or 0)


def _has_misses(entry: JudgedRun) -> bool:
    return miss_rate_bound_per_hour(entry.run) is None


def _covering(candidates: Sequence[JudgedRun]) -> list[JudgedRun]:
    """For each CPU the run that proves most, and every attested log; the weakest first."""
    chosen: list[JudgedRun] = []
    covered, vcpus = CpuSet(), CpuSet()
    for entry in sorted((entry for entry in candidates if entry.counts), key=_weakness):
        # A percentile passes with misses, and a clean run beside it must not hide them.
        first_with_misses = _has_misses(entry) and not any(map(_has_misses, chosen))
        if entry.attested or entry.cpus - covered or entry.vcpus - vcpus or first_with_misses:
            chosen.insert(0, entry)
            covered |= entry.cpus
            vcpus |= entry.vcpus
    return chosen


def _verdict(judged: Sequence[JudgedRun], left_out: Sequence[Run]) -> Item:
    entry = max(judged, key=lambda entry: judge(entry.run).worst_us)
    run, judgement = entry.run, judge(entry.run)
    worst = f"{judgement.worst_name} {judgement.worst_us:g} us, budget {run.budget_us:g} us"
    worst += f", {plural(judgement.overruns, 'overrun')}" if judgement.overruns else ""
    if skipped := judgement.skipped_periods:
        worst += f", {plural(skipped, 'skipped period')}"
    reasons = [] if entry.passed else [f"{name_of(run)}: {worst}"]
    if reasons and judgement.worst_us <= run.budget_us:
        reasons.append(judgement.reason)
    if names := ", ".join(map(name_of, left_out)):
        worst += f"; failed on this configuration, and left out by --run: {names}"
    finding = entry.failed_here or run.representative is not False
    return Item("run-verdict", "The run kept the budget", reasons, worst, finding)


def _conditions(judged: Sequence[JudgedRun]) -> list[Item]:
    """Those of the weakest run. Several are judged only when all of them meet each."""
    return [
        alike[0]._replace(on_word=any(item.on_word for item in alike))
        for alike in zip(*(entry.conditions for entry in judged), strict=True)
    ]


def _missing_vcpus(audit: Audit, counting: Sequence[JudgedRun]) -> CpuSet:
    """A log is vouched for as a whole. The throwaway guest stands in for a VM without a name."""
    stand_ins = (e for e in counting if not (e.run.setup and e.run.setup.target == "ssh"))
    if audit.case.cpus.realtime <= CpuSet(cpu for entry in stand_ins for cpu in entry.cpus):
        return CpuSet()
    return required_vcpus(audit.case.profile) - {v for entry in counting for v in entry.vcpus}


def _coverage(
    audit: Audit, judged: Sequence[JudgedRun], shown: Shown, missing_vcpus: CpuSet
) -> Item:
    realtime, reasons = audit.case.cpus.realtime, []
    if not realtime:
        reasons.append("this machine has no real-time CPU")
    elif missing := realtime - shown.cpus:
        reasons.append(f"no run that counts covers {missing.named()}")
        if judged[0].run.setup and not measured_cpus(judged[0].run):
            reasons.append(f"{name_of(judged[0].run)} does not tell which host CPUs it measured")
    if missing_vcpus:
        reasons.append(f"no run that counts covers vCPU {missing_vcpus} on a real-time CPU")
    on_word = any(entry.attested for entry in judged)
    note = shown.cpus.named() if shown.cpus else ""
    return Item("run-cpus", "Every real-time CPU is covered", reasons, note, on_word=on_word)


def _looks_for_stalls(run: Run) -> bool:
    return run_kind(run) == "hardware"


def _stalled(now: CurrentMachine, runs: Sequence[Run]) -> list[Run]:
    """The runs that saw a stall beyond the profile's budget on the machine as it is now."""
    return _beyond(now.audit.case.profile.budget_us, _of_this_machine(now, runs))


def _beyond(budget_us: float, runs: Sequence[Run]) -> list[Run]:
    # Without a sample, the maximum is only the threshold.
    return [r for r in runs if r.measurement.samples != 0 and r.measurement.max_us > budget_us]


def _stalls_item(now: CurrentMachine, runs: Sequence[Run], set_aside: Sequence[Run]) -> Item:
    """What 'measure hw' has found: no tuning cures a stall of the hardware or firmware.

    A failure that is ``set_aside`` stands until one of ``runs`` repeats it and passes.
    """
    budget_us, made = now.audit.case.profile.budget_us, _of_this_machine(now, runs)
    # A log that the user names has no configuration to compare, and is taken to be from here.
    logs = [run for run in runs if is_log(run) and _looks_for_stalls(run)]
    failed, notes = _beyond(budget_us, [*made, *logs]), []
    clean = [run for run in made if run.measurement.max_us <= budget_us]
    for run in _stalled(now, set_aside):
        if again := next((later for later in clean if _repeats(later, run)), None):
            notes.append(f"{name_of(run)} failed, and {name_of(again)} passed since")
        else:
            failed.append(run)
    reasons = [
        f"{name_of(run)}: a stall of {run.measurement.max_us:g} us, budget {budget_us:g} us"
        for run in failed
    ]
    note = "; ".join(notes) or (plural(len(made), "run") if made else "none was made")
    return Item("hardware", "No 'measure hw' failed on this configuration", reasons, note, True)


def _of_this_machine(now: CurrentMachine, runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if _looks_for_stalls(run) and not now.differences(run)[0]]


def _repeats(later: Run, failed: Run) -> bool:
    return (
        (later.time or "") >= (failed.time or "")
        and (later.measurement.duration_s or 0) >= int(failed.measurement.duration_s or 0)
        and measured_cpus(later) >= measured_cpus(failed)
    )
