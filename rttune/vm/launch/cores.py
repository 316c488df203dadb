"""The real-time CPU of each vCPU of a VM that is about to start."""

import os
from typing import NamedTuple

from rttune.audit.rule import Case
from rttune.audit.vcpu_allocation import (
    absent_realtime_vcpus,
    allocate_vcpus,
    is_realtime_vcpu,
    other_users,
    remedy_for_shortage,
)
from rttune.audit.workload import occupants
from rttune.errors import RttuneError
from rttune.facts.cpuset import CpuSet
from rttune.facts.machine import in_container
from rttune.facts.topology import core_of, whole_cores
from rttune.host.base import NoEvidence
from rttune.text import plural, some


class VmCores(NamedTuple):
    cpus: list[int | None]  # by vCPU; None keeps house
    shared_with: list[str]  # the occupants that --force passed over


def _occupants(case: Case, own_pids: list[int], force: bool) -> list[tuple[str, CpuSet]]:
    try:
        found = occupants(case, everywhere=False)
    except NoEvidence as error:
        if force or in_container(case.facts):
            return []
        raise RttuneError(
            f"Cannot tell if the real-time CPUs are in use: {error}.", "Or add --force."
        ) from None
    return [(t.process_label, t.allowed) for t in found if t.pid not in own_pids]


def lack_of_cores(case: Case, count: int) -> RttuneError | None:
    """Why a VM with that many vCPUs does not fit the plan, whoever else uses the cores."""
    if absent := absent_realtime_vcpus(case.profile, range(count)):
        return RttuneError(
            f"The VM has {plural(count, 'vCPU')}, and vm.realtime_vcpus names vCPU {absent}.",
            "They count from 0. Correct the profile, or raise -smp.",
        )
    wanted = [index for index in range(count) if is_realtime_vcpu(case.profile, index)]
    realtime = case.cpus.realtime if case.cpus.housekeeping else CpuSet()
    cores = len({core_of(case.facts, cpu) for cpu in realtime})
    if cores >= len(wanted):
        return None
    vcpus = plural(len(wanted), "vCPU" if len(wanted) == count else "real-time vCPU")
    remedy = remedy_for_shortage(len(wanted) - cores, wanted[len(wanted) - cores :])
    return RttuneError(
        f"The VM has {vcpus}, and this host {plural(cores, 'real-time core')} "
        f"({realtime.named()}). Each needs a core.",
        f"Lower -smp, {remedy}. With --force, the first vCPUs run on the housekeeping CPUs at "
        "normal priority.",
    )


def choose_cores(
    case: Case, count: int, force: bool, name: str | None = None, own_pid: int | None = None
) -> VmCores:
    if not force and (lack := lack_of_cores(case, count)):
        raise lack
    own_pids = [os.getpid(), own_pid or 0]
    present = _occupants(case, own_pids, force)
    others = other_users(case, name, own_pids=own_pids)
    wanted = [index for index in range(count) if is_realtime_vcpu(case.profile, index)]
    pins = dict.fromkeys(wanted if case.cpus.housekeeping else ())
    cpus = allocate_vcpus(case, pins, {}, others.domains | others.tasks | others.vms).cpus
    chosen = whole_cores(case.facts, CpuSet(cpus.values()))
    shared_with = [label for label, allowed in present if allowed & chosen]
    if name is None or name != case.profile.vm_name:
        shared_with += [label for core, label in others.domains.items() if core & chosen]
    if shared_with and not force:
        raise RttuneError(
            f"The real-time CPUs that this VM needs are in use by {some(shared_with)}.",
            "Stop or unpin that first, or choose others with --rt-cpus. --force starts the VM "
            "anyway, and one of the two may then starve.",
        )
    return VmCores([cpus.get(index) for index in range(count)], list(dict.fromkeys(shared_with)))
