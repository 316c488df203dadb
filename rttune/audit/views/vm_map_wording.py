"""The VMs of the CPU map in words, and the tags that stand for their vCPUs on it."""

from collections.abc import Sequence

from rttune.audit.grouping import grouped
from rttune.audit.results import Result
from rttune.audit.vm_map import MappedVcpu, MappedVm, VmMap
from rttune.facts.cpuset import CpuSet
from rttune.render.page import Page
from rttune.text import plural, some

LEGEND = "A1: vCPU 1 of VM A; a1: not real-time; !: misplaced; +: and others"
_STATES = {"running": "running", "stopped": "stopped, as defined", "unseen": "as defined"}
_UNNAMED = "its vCPUs cannot be told apart: start QEMU with -name NAME,debug-threads=on"
_LONGEST_LIST = 24


def _tag(vm: MappedVm, vcpu: MappedVcpu) -> str:
    return f"{vm.letter if vcpu.kind == 'real-time' else vm.letter.lower()}{vcpu.number}"


def cpu_tags(found: VmMap) -> dict[int, str]:
    """For each CPU with a pinned vCPU. Of several, a misplaced one is named."""
    guests: dict[int, list[tuple[MappedVm, MappedVcpu]]] = {}
    for vm in found.vms:
        for vcpu in vm.vcpus:
            for cpu in vcpu.cpus if vcpu.pinned else ():
                guests.setdefault(cpu, []).append((vm, vcpu))
    tags = {}
    for cpu, here in guests.items():
        vm, vcpu = min(here, key=lambda pair: not pair[1].fault)
        tags[cpu] = _tag(vm, vcpu) + ("!" if vcpu.fault else "+" if len(here) > 1 else "")
    return tags


def _where(cpus: CpuSet) -> str:
    if not cpus:
        return "no online CPU"
    return cpus.named() if len(str(cpus)) <= _LONGEST_LIST else plural(len(cpus), "CPU")


def _named(vcpus: Sequence[MappedVcpu]) -> str:
    kind = "" if vcpus[0].kind == "plain" else f"{vcpus[0].kind} "
    return f"{kind}vCPU{'s' if len(vcpus) > 1 else ''} {CpuSet(v.number for v in vcpus)}"


def _placements(vm: MappedVm) -> list[str]:
    vcpus = sorted(vm.vcpus, key=lambda vcpu: vcpu.kind != "real-time")
    parts = []
    for (_, pinned), alike in grouped(vcpus, lambda vcpu: (vcpu.kind, vcpu.pinned)).items():
        where = _where(CpuSet(cpu for vcpu in alike for cpu in vcpu.cpus))
        parts.append(f"{_named(alike)} {'on' if pinned else 'unpinned within'} {where}")
    return [*(parts or [_UNNAMED]), f"emulator threads on {_where(vm.emulator)}"]


def _faults(vm: MappedVm) -> list[str]:
    groups: dict[tuple[str, str], list[MappedVcpu]] = {}
    for vcpu in vm.vcpus:
        if vcpu.fault:
            fault = vcpu.fault if vcpu.pinned or vcpu.kind != "real-time" else "is not pinned"
            groups.setdefault((vcpu.kind, fault), []).append(vcpu)
    faults = [
        f"{'each of ' if len(alike) > 1 else ''}{_named(alike)} {fault} "
        f"({_where(CpuSet(cpu for vcpu in alike for cpu in vcpu.cpus))})"
        for (_, fault), alike in groups.items()
    ]
    return [*faults, *vm.faults]


def describe_guests(found: VmMap, cpus: CpuSet) -> str:
    """The vCPUs that are pinned to some CPUs."""
    return some((f"vCPU {vcpu.number} of {vm.name}" for vm, vcpu in found.pinned_to(cpus)), 3)


def summary(found: VmMap, misses: Sequence[Result]) -> tuple[str, str]:
    """A line on the first VM, and one on whatever is wrong with any."""
    faults = [f"{vm.name}: {fault}" for vm in found.vms for fault in _faults(vm)]
    trouble = ""
    if faults:
        trouble = f"(1 of {len(faults)}) {faults[0]}" if len(faults) > 1 else faults[0]
    elif misses:
        trouble = f"The audit finds fault with {some((miss.check.id for miss in misses), 2)}"
    if not found.vms or (found.notes and not found.vms[0].own):
        return " ".join(found.notes), trouble
    vm, count = found.vms[0], len(found.vms)
    state = "as defined" if vm.state == "unseen" else vm.state
    among = f" (1 of {count})" if count > 1 else ""
    return f"VM {vm.letter}{among}, {vm.name}, {state}: {'; '.join(_placements(vm))}", trouble


def vms_page(found: VmMap, misses: Sequence[Result]) -> Page:
    page = Page()
    for vm in found.vms:
        whose = ", the profile's VM" if vm.own else ""
        page.line((f"{vm.letter} {_STATES[vm.state]}{whose}: {vm.name}", "bold"))
        for fault in _faults(vm):
            page.hanging([("  ! ", "bold red")], fault, "red")
        page.paragraph("; ".join(_placements(vm)), indent=2)
    for note in found.notes:
        page.paragraph(note)
    if misses:
        page.paragraph(f"The audit finds fault with {', '.join(m.check.id for m in misses)}.")
    return page
