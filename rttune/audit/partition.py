"""Isolation by rttune's partition: what stands in its way, and where a thread inside belongs."""

from rttune.audit.rule import Case
from rttune.facts import kernel, owners
from rttune.facts.base import if_known
from rttune.facts.cpuset import CpuSet
from rttune.facts.isolation import CGROUP
from rttune.facts.partition import claims, in_slice
from rttune.facts.tasks import Task

_OR_BOOT = 'or set isolation = "boot" under [cpus] in the profile'


def _is_too_old(case: Case) -> bool:
    """The isolated kind came with Linux 6.1. RHEL 9 may have it, which a write then shows."""
    backported = ".el9" in kernel.release(case.facts).text
    return not backported and not kernel.release_at_least(case.facts, 6, 1)


def obstacle(case: Case) -> tuple[str, str] | None:
    """Why the partition cannot be made here, and what to do about it."""
    facts, host = case.facts, case.facts.host
    if not host.exists("/run/systemd/system"):
        return "systemd does not run here", f"make a partition yourself, {_OR_BOOT}"
    controllers = host.value(f"{CGROUP}/cgroup.controllers")
    if controllers is None:
        remedy = f"boot with systemd.unified_cgroup_hierarchy=1, {_OR_BOOT}"
        return "this machine uses cgroup v1", remedy
    if "cpuset" not in controllers.split():
        remedy = f"boot a kernel with CONFIG_CPUSETS=y and no cgroup_disable=cpuset, {_OR_BOOT}"
        return "cgroup v2 has no cpuset controller here", remedy
    if _is_too_old(case):
        cause = f"Linux {kernel.release(facts).text} has no isolated partitions"
        return cause, f"install Linux 6.1 or newer, {_OR_BOOT}"
    if owner := if_known(owners.isolation_owner, facts):
        return f"{owner} owns CPU isolation here", f"take that from {owner}, {_OR_BOOT}"
    for name, cpus in claims(facts).items():
        if shared := cpus & case.cpus.partition:
            remedy = f"take {shared.named()} out of its cpuset.cpus or AllowedCPUs=, {_OR_BOOT}"
            return f"the cgroup {name} claims {shared.named()}", remedy
    if case.profile.role == "kvm-host" and not case.cpus.helper:
        cause = "QEMU's other threads need a housekeeping CPU inside it, and none can be spared"
        return cause, f"leave two housekeeping CPUs or more, {_OR_BOOT}"
    return None


def refuge_of(case: Case, task: Task) -> CpuSet:
    """Where a thread goes to keep off the real-time CPUs. None can leave its partition."""
    if case.cpus.helper and in_slice(case.facts, task):
        return case.cpus.helper
    return case.cpus.refuge_for(task.allowed)
