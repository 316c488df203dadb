"""Isolation by rttune's own cgroup v2 partition."""

from rttune.audit.changes import MakePartition
from rttune.audit.partition import obstacle
from rttune.audit.rule import Case, rule
from rttune.audit.rules.boot import cpu_lists
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Verdict
from rttune.facts.base import if_known
from rttune.facts.partition import SLICE, STATE, OwnPartition, own_partition
from rttune.text import some

_BOOT_ONLY = {
    "nohz_full": cpu_lists.nohz_full,
    "rcu_nocbs": cpu_lists.rcu_nocbs,
    "managed_irq": cpu_lists.managed_irq,
}


def _left_to_a_reboot(case: Case) -> list[str]:
    missing = []
    for name, judge in _BOOT_ONLY.items():
        verdict = if_known(judge, case)
        if isinstance(verdict, Fail) and verdict.changes:
            missing.append(name)
    return missing


def _flaw(case: Case, own: OwnPartition | None) -> str | None:
    if own is None:
        return f"no partition of rttune's has {case.cpus.realtime.named()}"
    if not own.valid:
        return f"{SLICE} is {own.state}"
    if own.cpus != case.cpus.partition:
        return f"{SLICE} has {own.cpus.named()} in place of {case.cpus.partition}"
    if own.helper != case.cpus.helper:
        return f"{SLICE} keeps house on {own.helper.named()}"
    return None


@rule("isol.partition")
def partition(case: Case) -> Verdict:
    cpus = case.cpus
    if case.profile.isolation != "partition":
        return NotApplicable("the profile isolates by boot arguments: see boot.isolcpus")
    if flaw := _flaw(case, own_partition(case.facts)):
        if found := obstacle(case):
            return Fail(f"{flaw}; {found[0]}", [STATE], manual=found[1])
        return Fail(flaw, [STATE], changes=[MakePartition(str(cpus.partition), str(cpus.helper))])
    others = f"{cpus.helper.named()} for the workload's other threads"
    found_text = f"{SLICE} isolates {cpus.realtime.named()}, and has {others}"
    if missing := _left_to_a_reboot(case):
        found_text += f"; only a reboot brings {some(missing)}"
    return Pass(found_text, [STATE])
