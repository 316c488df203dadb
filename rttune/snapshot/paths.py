"""What a snapshot holds: the files behind every audit, plus what each check lists in ``reads``."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from rttune.audit.catalogue import SITE_CHECKS, Catalogue
from rttune.facts.base import Facts, if_known
from rttune.facts.cgroup_cpu import cgroup_files
from rttune.facts.firmware_attributes import HARMLESS_PATHS
from rttune.facts.isolation import CGROUP
from rttune.facts.kernel import release
from rttune.facts.load_balancing import V1_PATHS
from rttune.facts.locality import NET, PCI_DEVICES
from rttune.facts.lockdown import LOCKDOWN
from rttune.facts.machine import CLOCKSOURCES, DMI, PTP
from rttune.facts.module_arguments import module_arguments
from rttune.facts.partition import FOLDER as PARTITION
from rttune.facts.partition import HELPER_SLICE
from rttune.facts.qemu import qemu_pids
from rttune.facts.tasks import tasks
from rttune.facts.topology import CPU, NODE
from rttune.facts.unit_files import (
    FOLDERS,
    service_of,
    services_matching,
    slices_of,
    unit_files,
    unit_patterns,
)
from rttune.host.allowlist import Allowlist
from rttune.host.base import NoEvidence

_SERVICE_GLOB = re.compile(r"[^/]+[.]service")


def _under(folder: str, names: str) -> list[str]:
    return [f"{folder}/{name}" for name in names.split()]


COMMON_PATHS = (
    *_under("/proc", "cmdline cpuinfo meminfo interrupts config.gz device-tree/compatible"),
    *_under("/proc/sys/kernel", "osrelease version hostname random/boot_id"),
    *_under("/proc/[0-9]*", "status cgroup task/*/stat task/*/status"),
    *_under("/proc/irq", "default_smp_affinity [0-9]*/*_affinity_list [0-9]*/node"),
    *_under(CPU, "online present possible isolated nohz_full smt/active smt/control"),
    *_under(f"{CPU}/cpu[0-9]*", "online cpu_capacity cpufreq/base_frequency"),
    *_under(f"{CPU}/cpu[0-9]*/topology", "thread_siblings_list physical_package_id core_id"),
    *_under(f"{CPU}/cpu[0-9]*/cache/index*", "level shared_cpu_list"),
    *_under("/sys/devices", "cpu_core/cpus cpu_atom/cpus"),
    f"{NODE}/node[0-9]*/cpulist",
    *_under(CGROUP, "cgroup.controllers cpuset.cpus.isolated"),
    *_under(PARTITION, f"cpuset.cpus {HELPER_SLICE}/cpuset.cpus"),
    *(
        f"{CGROUP}/{'*/' * depth}cpuset.cpus.{name}"
        for depth in (1, 2, 3)
        for name in ("partition", "effective")
    ),
    *V1_PATHS,
    *_under(DMI, "sys_vendor product_name bios_version"),
    *HARMLESS_PATHS,
    CLOCKSOURCES,
    LOCKDOWN,
    f"{PTP}/*/clock_name",
    f"{NET}/*/",
    *_under(f"{NET}/*/device/driver/module", "version srcversion"),
    f"{NET}/*/device/msi_irqs/*/",
    *_under(f"{PCI_DEVICES}/*", "numa_node class driver/"),
    "/sys/module/ec_*/",
    "/etc/os-release",
    f"{SITE_CHECKS}/*.[tT][oO][mM][lL]",
    "/.dockerenv/",
    *_under("/run", ".containerenv/ systemd/container/ systemd/system/"),
)


def _workload_paths(facts: Facts, units: Sequence[str]) -> Iterator[str]:
    """The cgroups that lie deeper than the checks' patterns go, and the files of likely units."""
    services = set()
    with suppress(NoEvidence):
        for task in tasks(facts):
            with suppress(NoEvidence):
                if task.tid == task.pid and not task.kernel:
                    yield from cgroup_files(facts, task.pid)
                if task.realtime and (service := service_of(facts, task.pid)):
                    services.add(service)
    for pattern in filter(_SERVICE_GLOB.fullmatch, units):
        yield from (f"{folder}/{pattern}" for folder in FOLDERS)
        services.update(if_known(services_matching, facts, pattern) or ())
    for service in services:
        files = if_known(unit_files, facts, service)
        for unit in (service, *(slices_of(files) if files else ())):
            yield from unit_patterns(unit)


def snapshot_allowlist(catalogue: Catalogue, facts: Facts, units: Sequence[str] = ()) -> Allowlist:
    """``units`` are those that the profile names."""
    patterns = [*COMMON_PATHS, *(path for check in catalogue.values() for path in check.reads)]
    with suppress(NoEvidence):
        name = release(facts).text
        patterns += [f"/boot/config-{name}", f"/lib/modules/{name}/config"]
    patterns += if_known(module_arguments, facts) or ()
    # No other command line is captured: people put passwords in them.
    patterns += [f"/proc/{pid}/cmdline" for pid in if_known(qemu_pids, facts) or ()]
    of_cgroups = Allowlist(pattern for pattern in patterns if pattern.startswith(CGROUP))
    more = set(_workload_paths(facts, units))
    return Allowlist([*patterns, *(path for path in more if not of_cgroups.covers_content(path))])
