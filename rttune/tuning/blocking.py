"""The writes that wait for other CPUs or stop them, as read in the source of Linux 6.1 and 6.12.

No signal ends such a wait. A write that only sends an IPI, as any static key does, is not here.
"""

from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from rttune.facts import attributes, isolation, kernel, topology
from rttune.facts.base import Facts, if_known
from rttune.facts.cpuset import CpuSet, parse_list
from rttune.facts.topology import CPU
from rttune.host.base import NoEvidence
from rttune.tuning.device_settings import PciDriver, VfioModule
from rttune.tuning.kernel_settings import Attribute, UnitActivity
from rttune.tuning.link_settings import LinkOption
from rttune.tuning.partition_setting import Partition
from rttune.tuning.settings import Setting

RT_RUNTIME = "/proc/sys/kernel/sched_rt_runtime_us"
_RT_PERIOD = "/proc/sys/kernel/sched_rt_period_us"
_FAIR_SERVER = "/sys/kernel/debug/sched/fair_server/cpu{}/runtime"
_WATCHDOG_CPUS = "/proc/sys/kernel/watchdog_cpumask"
# Together, all that keeps a spinning real-time thread from starving its CPU.
THROTTLES = (RT_RUNTIME, "/sys/kernel/debug/sched/*_server/cpu*/runtime")

Cpus = Callable[[Facts, Setting, str], CpuSet]  # for a setting and its new value


def _none(facts: Facts, setting: Setting, value: str) -> CpuSet:
    return CpuSet()


def _all(facts: Facts, setting: Setting, value: str) -> CpuSet:
    return topology.online(facts)


def _watched(facts: Facts, setting: Setting, value: str) -> CpuSet:
    watched = attributes.cpu_list(facts, _WATCHDOG_CPUS)
    if watched is None:
        return topology.online(facts)
    return (
        watched | parse_list(value) if setting == Attribute(_WATCHDOG_CPUS, "cpu-list") else watched
    )


def _all_if_it_grows(facts: Facts, setting: Setting, value: str) -> CpuSet:
    return topology.online(facts) if int(value) > int(setting.read(facts.host)) else CpuSet()


def _ticking(facts: Facts, setting: Setting, value: str) -> CpuSet:
    """nohz_full takes RCU's work and a driver's probe off a CPU."""
    tickless = if_known(attributes.cpu_list, facts, isolation.NOHZ_FULL) or CpuSet()
    return topology.online(facts) - tickless


class Hazard(NamedTuple):
    does: str
    # A workload on one of these could block the write, or be hurt by it.
    disturbs: Cpus = _none
    # The write needs these only now and then, so just a thread that starves one is in its way.
    needs: Cpus = _ticking
    guests_only: bool = False

    @property
    def can_disturb(self) -> bool:
        return self.disturbs is not _none


_GRACE_PERIOD = Hazard("waits for an RCU grace period")
_DRIVER = Hazard("waits for RCU and for work on the device's CPUs")
_EVERY_CPU = Hazard("waits for work on every CPU", _all, _all)

# The first pattern that matches counts. They are shell patterns too, for the generated script.
FILES: dict[tuple[str, ...], Hazard] = {
    # takedown_cpu() uses stop_machine(). Either way cpuhp/N must run, and cpusets are rebuilt.
    (f"{CPU}/smt/control", f"{CPU}/cpu[0-9]*/online"): Hazard(
        "is CPU hotplug, which stalls every CPU", _all, _all
    ),
    # timekeeping_notify() uses stop_machine().
    ("/sys/devices/system/clocksource/*/current_clocksource",): Hazard("stops every CPU", _all),
    # softlockup_stop_all() and softlockup_start_all() use smp_call_on_cpu().
    (
        "/proc/sys/kernel/watchdog*",
        "/proc/sys/kernel/nmi_watchdog",
        "/proc/sys/kernel/soft_watchdog",
    ): Hazard("waits for work on every watched CPU", _watched),
    # ftrace_shutdown() and vm's three use schedule_on_each_cpu() or lru_add_drain_all().
    (
        "/proc/sys/kernel/stack_tracer_enabled",
        "/proc/sys/kernel/ftrace_enabled",
        "/sys/kernel/*tracing/current_tracer",
        "/proc/sys/vm/overcommit_memory",
        "/proc/sys/vm/stat_refresh",
        "/proc/sys/vm/compact_memory",
    ): _EVERY_CPU,
    # intel_powerclamp has a thread on each CPU, and ACPI's throttling uses work_on_cpu().
    ("/sys/*/cooling_device[0-9]*/cur_state",): _EVERY_CPU,
    # The page allocator drains other CPUs without them, but freeing struct pages waits for RCU.
    ("/sys/*/hugepages-2048kB/nr_hugepages", "/sys/*/hugepages-64kB/nr_hugepages"): _GRACE_PERIOD,
    # Larger pages come from alloc_contig_range(), which calls lru_cache_disable().
    ("/sys/*/nr_hugepages", "/proc/sys/vm/nr_hugepages"): Hazard(
        "waits for work on every CPU", _all_if_it_grows
    ),
    # set_nx_huge_pages() calls kvm_mmu_zap_all_fast() for each VM.
    ("/sys/module/kvm/parameters/nx_huge_pages",): Hazard(
        "drops every guest's page tables", _all, guests_only=True
    ),
    # They wait for khugepaged, ksmd or kdamond. The first two call lru_add_drain_all().
    (
        "/sys/kernel/mm/transparent_hugepage/*enabled",
        "/sys/kernel/mm/ksm/run",
        "/sys/module/damon_*/parameters/enabled",
    ): Hazard("waits for a kernel thread that may need any CPU", needs=_all),
    # Stopping a governor calls synchronize_rcu(), and ondemand has work on the policy's CPUs.
    (f"{CPU}/*/scaling_governor", f"{CPU}/*/energy_performance_preference"): _GRACE_PERIOD,
}


def hazard_of(setting: Setting, value: str) -> Hazard | None:
    match setting:
        case Attribute(path):
            found = (h for globs, h in FILES.items() if any(fnmatchcase(path, g) for g in globs))
            return next(found, None)
        case PciDriver() | VfioModule():
            # pci_call_probe() uses work_on_cpu(); unbinding a NIC, and rmmod, wait for RCU.
            return _DRIVER
        case LinkOption(resets=True):
            # Taking a device down waits for RCU, and for its IRQ and NAPI threads.
            return _DRIVER
        case Partition():
            # Switching the cpuset controller takes cgroup_threadgroup_rwsem.
            return _GRACE_PERIOD
        case UnitActivity() if value == "running":
            # Moving a process into its cgroup takes cgroup_threadgroup_rwsem.
            return _GRACE_PERIOD
    return None


def lifts_throttle(setting: Setting) -> bool:
    return isinstance(setting, Attribute) and any(fnmatchcase(setting.path, g) for g in THROTTLES)


def is_throttled(facts: Facts, cpu: int) -> bool:
    """Whether the kernel's own work gets its turn there, whatever a real-time thread does."""
    with suppress(NoEvidence):
        if not kernel.release_at_least(facts, 6, 12):
            runtime_us, period_us = (attributes.integer(facts, p) for p in (RT_RUNTIME, _RT_PERIOD))
            return 0 <= (runtime_us or 0) < (period_us or 0)
        # Where debugfs is out of reach the fair server is taken to be on, as it is at boot.
        with suppress(NoEvidence):
            return attributes.integer(facts, _FAIR_SERVER.format(cpu)) != 0
        return True
    return False
