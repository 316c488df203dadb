"""Where an IRQ belongs: on the real-time CPUs with the workload, or on the others."""

import re
from contextlib import suppress

from rttune.audit.changes import MoveIrq
from rttune.audit.rule import Case
from rttune.facts.base import if_known
from rttune.facts.cpuset import CpuSet
from rttune.facts.irqs import Irq
from rttune.facts.nic import nic, own_handlers, sharers
from rttune.facts.qemu import Vm, command, passed_devices, running_vms
from rttune.facts.topology import whole_cores
from rttune.host.base import NoEvidence

_VFIO_HANDLER = re.compile(r"vfio-(?:intx|msix?\[[0-9]+\])\(([0-9a-f:.]+)\)")


def guest_device(irq_name: str) -> str | None:
    """The PCI address in a handler's name such as ``vfio-msix[2](0000:03:00.0)``."""
    match = _VFIO_HANDLER.search(irq_name)
    return match[1] if match else None


def _pinned_cpus(case: Case, vm: Vm) -> CpuSet:
    masks = (case.runs_on(task) for task in vm.vcpus or vm.unnamed)
    return CpuSet(cpu for mask in masks if mask <= case.cpus.realtime for cpu in mask)


def _guest_of(case: Case, irq: Irq) -> Vm | None:
    """The running VM that was started with the IRQ's device, where VMs are the workload."""
    if case.profile.role == "kvm-host" and (address := guest_device(irq.name)):
        with suppress(NoEvidence):
            vms = running_vms(case.facts)
            return next((vm for vm in vms if address in passed_devices(case.facts, vm.pid)), None)
    return None


def is_listed(case: Case, irq: Irq) -> bool:
    """Whether the profile wants an IRQ on the real-time CPUs, by its name or as the link's."""
    facts, profile = case.facts, case.profile
    card = if_known(nic, facts, profile.link.interface) if profile.link else None
    if card is None or not own_handlers(facts, card, irq):
        return irq.matches(profile.irqs_on_realtime)
    # A shared line would bring another device's interrupts along, unless that is asked for.
    if sharers(facts, card, irq) or card.device in profile.passthrough:
        return irq.matches(profile.settings.get("irq", {}).get("on_realtime", ()))
    return True


def realtime_cpus_for(case: Case, irq: Irq) -> CpuSet | None:
    """The real-time CPUs that one of the workload's IRQs may use; None for anybody else's."""
    listed, guest = is_listed(case, irq), _guest_of(case, irq)
    if guest is None:
        return case.cpus.realtime if listed else None
    pinned = _pinned_cpus(case, guest)
    if not listed and not (pinned and _is_judged(case, guest)):
        return None
    # An interrupt for one real-time guest must not land on the core of another.
    others = (vm for vm in running_vms(case.facts) if vm != guest)
    taken = whole_cores(case.facts, CpuSet(cpu for vm in others for cpu in _pinned_cpus(case, vm)))
    return (case.cpus.realtime - taken) | pinned or case.cpus.realtime


def _is_judged(case: Case, vm: Vm) -> bool:
    return case.profile.vm_name in (None, command(case.facts, vm.pid).name)


def irq_move(case: Case, irq: Irq) -> MoveIrq | None:
    """The move that puts an IRQ on its side, keeping what is left of its own choice of CPUs."""
    cpus, allowed = case.cpus, irq.allowed or CpuSet()
    if side := realtime_cpus_for(case, irq):
        placed = bool(allowed & side) and allowed & cpus.online <= side
        if guest := _guest_of(case, irq):
            side = _pinned_cpus(case, guest) or side
    else:
        placed, side = allowed.isdisjoint(cpus.realtime), cpus.refuge
    return None if placed else MoveIrq(irq.number, irq.name, str(allowed & side or side))
