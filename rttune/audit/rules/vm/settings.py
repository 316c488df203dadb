"""How a VM was started. Changing any of it takes a restart of the VM."""

import re
from collections.abc import Callable, Iterator, Sequence

from rttune.audit.rule import Case
from rttune.audit.rules.vm.scope import labels, vm_rule
from rttune.audit.verdicts import Fail, Pass, Verdict
from rttune.facts import hugepages, tick, topology
from rttune.facts.cpuset import CpuSet, parse_list
from rttune.facts.kvm import parameter_path
from rttune.facts.qemu import Vm, command, vm_label, vm_memory
from rttune.facts.qemu_cmdline import Options, QemuCommand, is_off, is_on
from rttune.host.base import NoEvidence, parsed
from rttune.text import some
from rttune.units import format_size

Flaws = Callable[[Case, Vm], Iterator[str]]

_NEEDLESS_DEVICE = re.compile(r"balloon|usb|[eoux]hci$|vga|qxl|virtio-gpu|-display|ramfb", re.I)
# QEMU's named models that have the TSC-deadline timer. No AMD model does.
_DEADLINE_TIMER_MODEL = re.compile(
    r"SandyBridge|IvyBridge|Haswell|Broadwell|(Sky|Cascade|Cooper|Ice)lake|Denverton|Snowridge"
    r"|(Sapphire|Granite)Rapids|SierraForest"
)


def _without_flaws(check_id: str, good: str) -> Callable[[Flaws], Flaws]:
    def register(flaws: Flaws) -> Flaws:
        @vm_rule(check_id)
        def judge(case: Case, vms: Sequence[Vm]) -> Verdict:
            evidence = [f"/proc/{vm.pid}/{file}" for vm in vms for file in ("cmdline", "status")]
            faults = [
                f"{vm_label(case.facts, vm)}: {found}"
                for vm in vms
                if (found := some(flaws(case, vm), 4))
            ]
            if faults:
                return Fail(some(faults, 2), evidence)
            return Pass(f"{labels(case, vms)}: {good}", evidence)

        return flaws

    return register


@_without_flaws("vm.memory-locked", "memory is locked")
def memory_locked(case: Case, vm: Vm) -> Iterator[str]:
    # Pages that VFIO pins count as VmLck too, while the rest of QEMU stays unlocked.
    if not command(case.facts, vm.pid).locks_memory:
        yield "started without mem-lock=on"
    if not vm_memory(case.facts, vm.pid).locked_bytes:
        yield "no memory is locked"


def _keeps_to_realtime_nodes(case: Case, vm: Vm, backends: Sequence[Options]) -> bool:
    near = set(topology.nodes_of(case.facts, case.cpus.realtime))
    if not near or len(topology.numa_nodes(case.facts)) < 2:
        return True

    def nodes(backend: Options) -> CpuSet:
        listed = backend.get("host-nodes", "") if backend.get("policy") == "bind" else ""
        bound = parsed(f"/proc/{vm.pid}/cmdline", listed, parse_list)
        allowed = bound or vm_memory(case.facts, vm.pid).nodes
        return CpuSet(topology.real_node(case.facts, node) for node in allowed)

    return all(nodes(backend) and nodes(backend) <= near for backend in backends or [{}])


def _far_huge_pages_are_free(case: Case) -> bool:
    """Then a guest that has all its huge pages has them nearby, however it was bound."""
    near = topology.nodes_of(case.facts, case.cpus.realtime)
    far = [node for node in topology.numa_nodes(case.facts) if node not in near]
    try:
        by_node = [hugepages.pools(case.facts, node).values() for node in far]
    except NoEvidence:
        return False
    return all(pools and all(pool.free == pool.total for pool in pools) for pools in by_node)


@_without_flaws("vm.memory-backing", "all RAM is in huge pages")
def memory_backing(case: Case, vm: Vm) -> Iterator[str]:
    line = command(case.facts, vm.pid)
    attached, huge = line.attached_backends, vm_memory(case.facts, vm.pid).hugetlb_bytes
    ram_bytes = line.ram_bytes + line.module_bytes
    all_huge = huge >= ram_bytes
    if not all_huge:
        share = format_size(huge) if huge else "none"
        yield f"{share} of {format_size(ram_bytes)} is in huge pages"
        if not line.has("mem-prealloc") and not all(is_on(b.get("prealloc")) for b in attached):
            yield "RAM is not preallocated"
    for backend in line.memory_backends:
        if backend not in attached:
            yield f"backend {backend.get('id', '')[:40]} is not attached"
    if not _keeps_to_realtime_nodes(case, vm, attached) and not (
        all_huge and _far_huge_pages_are_free(case)
    ):
        yield "RAM is not bound to the real-time CPUs' node"
    # KSM never merges huge pages.
    merge = line.merged("machine").get("mem-merge")
    if not all_huge and not all(is_off(b.get("merge", merge)) for b in attached or [{}]):
        yield "mem-merge is on"


def _has_pmu(case: Case, line: QemuCommand) -> bool:
    if case.facts.host.peek(parameter_path("kvm.enable_pmu")) == "N":
        return False
    pmu = line.cpu.get("pmu")
    return not is_off(pmu) if line.cpu.get("model") in ("host", "max") else is_on(pmu)


@_without_flaws("vm.cpu-model", "KVM with fast timers and no PMU")
def cpu_model(case: Case, vm: Vm) -> Iterator[str]:
    line = command(case.facts, vm.pid)
    # A thread's name shows which accelerator won, where the command line lists several.
    if not (vm.vcpus[0].name.endswith("/KVM") if vm.vcpus else line.accelerator == "kvm"):
        yield "not accelerated by KVM"
    if is_off((line.merged("machine") | line.merged("accel")).get("kernel-irqchip")):
        yield "kernel-irqchip=off sends every interrupt through QEMU"
    model, timer = line.cpu.get("model", ""), line.cpu.get("tsc-deadline")
    if is_off(timer):
        yield "the TSC-deadline timer is off"
    elif not (model in ("host", "max") or is_on(timer) or _DEADLINE_TIMER_MODEL.match(model)):
        yield f"CPU model {model[:40]}" if model else "QEMU's default CPU model"
    if _has_pmu(case, line):
        yield "no pmu=off"


@_without_flaws("vm.devices", "no balloon, USB controller or display")
def devices(case: Case, vm: Vm) -> Iterator[str]:
    line = command(case.facts, vm.pid)
    drivers = (device.get("driver", "")[:40] for device in line.each("device"))
    needless = list(filter(_NEEDLESS_DEVICE.search, drivers))
    yield from needless
    if line.gets_default_vga:
        yield "QEMU's default VGA card"
    # Nearly every PC guest has a PIT, but most stop it once they have booted.
    where = case.cpus.realtime & vm.vcpus[0].allowed if vm.vcpus else CpuSet()
    if ticking := where & tick.cpus_with_guest_pit(case.facts):
        yield f"the guest's PIT interrupts {ticking.named()}"
    if is_on(line.merged("machine").get("usb")):
        yield "usb=on"
    for option in ("balloon", "usb", "usbdevice", "vga", "display", "vnc", "spice"):
        if any(value.partition(",")[0] != "none" for value in line.values(option)):
            yield f"-{option}"
