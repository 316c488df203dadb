"""Boot arguments that set CPUs apart."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from rttune.audit.changes import KernelArguments, remove_argument, set_argument
from rttune.audit.rule import Case, rule
from rttune.audit.rules.boot.misses import as_booted, needs_arguments, needs_kernel
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Verdict
from rttune.facts import isolation, kernel, load_balancing, tick, topology
from rttune.facts.base import if_known
from rttune.facts.cmdline import CMDLINE, cmdline, housekeeping_setup, parse_boot_list
from rttune.facts.cpuset import CpuSet, parse_mask
from rttune.facts.irqs import DEFAULT_AFFINITY
from rttune.facts.machine import CLOCKSOURCES
from rttune.host.base import NoEvidence, NotCaptured
from rttune.text import some

_BOOT_CPU = CpuSet({0})
_RHEL_8_2_BUILD = 193


def _lacks(case: Case, option: str) -> bool:
    return kernel.built_with(case.facts, option) is False


def _knows_managed_irq(case: Case) -> bool:
    """The flag came with 5.6 and RHEL 8.2. An older kernel may drop an isolcpus= with it."""
    with suppress(NoEvidence):
        rhel = re.match(r"4\.18\.0-([0-9]{1,9}).*\.el8", kernel.release(case.facts).text)
        backported = rhel is not None and int(rhel[1]) >= _RHEL_8_2_BUILD
        return backported or kernel.release_at_least(case.facts, 5, 6)
    return True


def _tickless_lists(case: Case, name: str) -> set[CpuSet]:
    """The CPUs that each argument of this name would make tickless if it stood alone."""
    last_cpu = topology.last_possible(case.facts)
    alone = (housekeeping_setup([one], last_cpu) for one in cmdline(case.facts).all(name))
    return {setup.by_flag["nohz"] for setup in alone if "nohz" in setup.by_flag}


def _root_partitions(case: Case, cpus: CpuSet) -> dict[str, CpuSet]:
    roots = load_balancing.root_partitions(case.facts)
    return {folder: own for folder, own in roots.items() if own & cpus}


def _needs_domain_flag(case: Case) -> bool:
    """The flag cannot be undone at run time, and makes a root partition on its CPUs invalid."""
    if case.profile.isolation == "partition":
        return False
    realtime = case.cpus.realtime
    # A cpuset may exist only while its workload runs, so it never displaces the flag.
    if realtime & load_balancing.by_this_boot(case.facts):
        return True
    by_cpusets = realtime <= load_balancing.by_cpusets(case.facts).cpus
    return not by_cpusets and not _root_partitions(case, realtime)


def _isolcpus_change(case: Case) -> KernelArguments:
    flags = ["managed_irq"] if _knows_managed_irq(case) else []
    if _needs_domain_flag(case):
        flags.append("domain")
    flagged = _tickless_lists(case, "isolcpus")
    agree = flagged | _tickless_lists(case, "nohz_full") == {case.cpus.reserved}
    if flagged and agree and isolation.supports_nohz_full(case.facts):
        flags.insert(0, "nohz")
    if not flags:
        return remove_argument(cmdline(case.facts), "isolcpus")
    return set_argument(f"isolcpus={','.join(flags)},{case.cpus.reserved}")


def _beside_a_root_partition(
    case: Case, balanced: CpuSet, found: str, evidence: Sequence[str]
) -> Fail:
    roots = _root_partitions(case, balanced)
    shared = CpuSet(cpu for own in roots.values() for cpu in own)
    steps = [f"write isolated to {folder}/cpuset.cpus.partition" for folder in roots]
    if outside := balanced - shared:
        steps.append(f"put {outside.named()} into an isolated partition")
    manual = f"{'; '.join(steps)} (isolcpus would make the root partition invalid)"
    if not outside and shared <= case.cpus.realtime:
        found += ", but only that of their own partition"
        return Fail(found, evidence, impact="minor", manual=manual)
    return Fail(found, evidence, manual=manual)


@rule("boot.isolcpus")
def isolcpus(case: Case) -> Verdict:
    if case.profile.isolation == "partition":
        return NotApplicable("the profile isolates by a partition: see isol.partition")
    isolated, evidence = load_balancing.unbalanced(case.facts)
    balanced = case.cpus.realtime - isolated
    if not balanced:
        return Pass(f"{(isolated & case.cpus.online).named()} isolated", evidence)
    found = f"the scheduler balances load onto {balanced.named()}"
    if invalid := isolation.partitions(case.facts).invalid:
        found += f"; cgroup {some(invalid, 1)}"
    if _root_partitions(case, case.cpus.realtime):
        return _beside_a_root_partition(case, balanced, found, evidence)
    if _lacks(case, "CPU_ISOLATION"):
        return needs_kernel("CPU_ISOLATION", found, evidence)
    try:
        asked = isolation.isolcpus(case.facts)
    except NotCaptured:
        change = set_argument(f"isolcpus=managed_irq,domain,{case.cpus.reserved}")
        return Fail(found, evidence, changes=[change])
    found += f"; {as_booted(case, 'isolcpus')}"
    if asked and "domain" not in asked:
        found += ", which lacks the domain flag"
    return needs_arguments(case, found, _isolcpus_change(case), evidence=evidence)


@rule("boot.managed-irq")
def managed_irq(case: Case) -> Verdict:
    found = as_booted(case, "isolcpus")
    if _lacks(case, "CPU_ISOLATION"):
        return needs_kernel("CPU_ISOLATION", found)
    if not _knows_managed_irq(case):
        return Fail(
            f"{found}; Linux {kernel.release(case.facts).text} has no managed_irq flag",
            manual="install Linux 5.6 or newer",
        )
    by_flag = isolation.accepted(case.facts).by_flag
    shielded = by_flag.get("managed_irq", CpuSet())
    # The flag has no file of its own, but a domain flag without effect gives the argument away.
    if by_flag.get("domain") == shielded and not isolation.domain_isolated(case.facts).cpus:
        shielded = CpuSet()
    if exposed := case.cpus.realtime - shielded:
        found = f"managed interrupts may land on {exposed.named()}; {found}"
        return needs_arguments(case, found, _isolcpus_change(case))
    return Pass(found)


def _tickless_set_up(case: Case, wanted: CpuSet) -> Verdict:
    listed, path = isolation.nohz_full(case.facts)
    tickless = (listed & case.cpus.online) - _BOOT_CPU
    found = f"nohz_full covers {tickless.named()}"
    changes = []
    if kernel.switched_off(case.facts, "nohz"):
        found += f", but the tick never stops when {as_booted(case, 'nohz')}"
        changes.append(remove_argument(cmdline(case.facts), "nohz"))
    if tickless - case.cpus.spare_siblings == wanted:
        return Fail(found, [path, CMDLINE], changes=changes) if changes else Pass(found, [path])
    if not isolation.supports_nohz_full(case.facts):
        return needs_kernel("NO_HZ_FULL", found, [path])
    changes.insert(0, set_argument(f"nohz_full={case.cpus.reserved}"))
    try:
        found += f"; {as_booted(case, 'nohz_full')}"
    except NotCaptured:
        return Fail(found, [path], changes=changes)
    # Of two arguments that name different tickless CPUs, the kernel drops the second.
    if _tickless_lists(case, "isolcpus") - {case.cpus.reserved}:
        changes.append(_isolcpus_change(case))
    return needs_arguments(case, found, *changes, evidence=[path])


@rule("boot.nohz-full")
def nohz_full(case: Case) -> Verdict:
    """Whether the tick may stop. ``kernel.tick`` watches whether it does."""
    wanted = case.cpus.realtime - _BOOT_CPU
    if not wanted:
        return NotApplicable("the only real-time CPU is the boot CPU, whose tick never stops")
    if "nohz=off" in case.profile.boot_extra:
        return NotApplicable("the profile asks for a periodic tick, with nohz=off")
    verdict = _tickless_set_up(case, wanted)
    if not tick.tsc_is_unstable(case.facts):
        return verdict
    miss = verdict if isinstance(verdict, Fail) else Fail(verdict.found, verdict.evidence)
    return replace(
        miss,
        found=f"{miss.found}; the TSC is marked unstable, which keeps every busy CPU ticking",
        evidence=[*miss.evidence, CLOCKSOURCES],
        manual=miss.manual
        or "find out why with 'dmesg | grep -i tsc'; only if the TSCs do run in step, "
        "put tsc=reliable into the profile's boot.extra",
    )


def _has_bad_offload_list(case: Case) -> bool:
    try:
        listed = cmdline(case.facts).last("rcu_nocbs") or ""
        parse_boot_list(listed, topology.last_possible(case.facts))
    except NotCaptured:
        return False
    except ValueError:
        return True
    return False


def _offloaded(case: Case) -> CpuSet:
    tickless = isolation.nohz_full(case.facts).cpus
    if tickless and case.cpus.realtime <= tickless:
        return tickless & case.cpus.online
    # RCU_NOCB_CPU_DEFAULT_ALL gives way to either argument.
    if tickless or cmdline(case.facts).has("rcu_nocbs"):
        return (tickless | isolation.boot_list(case.facts, "rcu_nocbs")) & case.cpus.online
    by_default = kernel.built_with(case.facts, "RCU_NOCB_CPU_DEFAULT_ALL")
    return case.cpus.online if by_default else CpuSet()


def _offload_change(case: Case) -> KernelArguments:
    return set_argument(f"rcu_nocbs={case.cpus.reserved}")


@rule("boot.rcu-nocbs")
def rcu_nocbs(case: Case) -> Verdict:
    if _lacks(case, "RCU_NOCB_CPU"):
        return needs_kernel("RCU_NOCB_CPU", "no CPU is offloaded")
    if _has_bad_offload_list(case):
        found = f"{as_booted(case, 'rcu_nocbs')}, a bad list, so the kernel offloads every CPU"
        return Fail(found, impact="minor", changes=[_offload_change(case)])
    offloaded = _offloaded(case)
    if left := case.cpus.realtime - offloaded:
        found = f"no valid argument offloads {left.named()}; {as_booted(case, 'rcu_nocbs')}"
        return needs_arguments(case, found, _offload_change(case))
    return Pass(f"the callbacks of {offloaded.named()} are offloaded")


@rule("boot.rcu-nocb-poll")
def rcu_nocb_poll(case: Case) -> Verdict:
    found = as_booted(case, "rcu_nocb_poll")
    if _lacks(case, "RCU_NOCB_CPU"):
        return needs_kernel("RCU_NOCB_CPU", found)
    changes = []
    if not cmdline(case.facts).has("rcu_nocb_poll"):
        changes.append(KernelArguments(add=("rcu_nocb_poll",)))
    if not _offloaded(case) and not _has_bad_offload_list(case):
        found += "; no CPU is offloaded"
        changes.append(_offload_change(case))
    return needs_arguments(case, found, *changes) if changes else Pass(found)


def _default_mask_keeps_off(case: Case) -> bool:
    mask = if_known(case.facts.host.parse, DEFAULT_AFFINITY, parse_mask)
    return bool(mask and mask.isdisjoint(case.cpus.realtime))


@rule("boot.irqaffinity")
def irqaffinity(case: Case) -> Verdict:
    found = as_booted(case, "irqaffinity")
    listed = isolation.boot_list(case.facts, "irqaffinity")
    keeps_off = bool(listed) and listed.isdisjoint(case.cpus.realtime)
    manual = None
    if case.cpus.realtime & _BOOT_CPU:
        found += "; the kernel always adds the boot CPU 0, which is a real-time CPU"
        manual = "choose real-time CPUs that leave out CPU 0"
    elif keeps_off:
        return Pass(found, [CMDLINE])
    elif _default_mask_keeps_off(case):
        found += "; the default mask was narrowed later, so only early interrupts start elsewhere"
        change = set_argument(f"irqaffinity={case.cpus.refuge}")
        return Fail(found, [CMDLINE, DEFAULT_AFFINITY], impact="minor", changes=[change])
    changes = [] if keeps_off else [set_argument(f"irqaffinity={case.cpus.refuge}")]
    return needs_arguments(case, found, *changes, manual=manual)
