"""Which running VM a trace is about, and whether this host can trace its exits."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from rttune.audit.rule import Case
from rttune.errors import RttuneError, as_user_error
from rttune.facts.base import Facts
from rttune.facts.qemu import Vm, running_vms, vm_label, vm_name
from rttune.facts.tracing import TRACEFS
from rttune.host.base import NoEvidence
from rttune.host.live import LiveHost
from rttune.vm.tracing.exits import KVM_EXIT
from rttune.vm.tracing.instance import require_tracefs


class Supervisor(Protocol):
    """Whoever waits for a trace: is told how it goes, and may end it early."""

    @property
    def say(self) -> Callable[[str], None]: ...

    @property
    def cancelled(self) -> Callable[[], bool]: ...


class TracedVm(NamedTuple):
    host: LiveHost
    vm: Vm
    label: str

    @property
    def title(self) -> str:
        pid = str(self.vm.pid)
        return self.label if self.label == f"QEMU {pid}" else f"{self.label} (pid {pid})"

    def is_running(self) -> bool:
        # A process that has ended keeps its folder until it is reaped, but not its arguments.
        return bool(self.host.peek(f"/proc/{self.vm.pid}/cmdline"))


def _running(facts: Facts) -> tuple[Vm, ...]:
    with as_user_error(NoEvidence, "Cannot look for VMs", "Run this on the host."):
        return running_vms(facts)


def vms_called(facts: Facts, wanted: str) -> list[Vm]:
    vms = _running(facts)
    by_pid = [vm for vm in vms if str(vm.pid) == wanted]
    return by_pid or [vm for vm in vms if vm_name(facts, vm) == wanted]


def listing(facts: Facts, vms: Sequence[Vm] = ()) -> str:
    """A remedy that lists ``vms``, or else all that run."""
    lines = [f"  {vm.pid:>7}  {vm_name(facts, vm) or '(no name)'}" for vm in vms or _running(facts)]
    return "\n".join(["Give the pid or the name of one:", *lines]) if lines else ""


def choose_vm(case: Case, wanted: str | None) -> TracedVm:
    """The VM with that name or pid, else the profile's, else the only one."""
    facts = case.facts
    assert isinstance(facts.host, LiveHost)
    name = case.profile.vm_name if wanted is None else wanted
    vms = _running(facts) if name is None else vms_called(facts, name)
    if len(vms) > 1:
        called = "" if name is None else f" called '{name}'"
        raise RttuneError(f"{len(vms)} VMs{called} are running.", listing(facts, vms))
    if not vms:
        if name is None:
            cause = "No VM is running."
        elif wanted is None:
            cause = f"The profile's VM, '{name}', is not running."
        else:
            cause = f"There is no running VM '{name}'."
        raise RttuneError(cause, listing(facts) or "Start the VM first.")
    return TracedVm(facts.host, vms[0], vm_label(facts, vms[0]))


def require_kvm_tracing(traced: TracedVm) -> None:
    if any(task.name.endswith("/TCG") for task in traced.vm.vcpus):
        raise RttuneError(
            f"{traced.title} is emulated, so it has no KVM exits.", "Start it with -accel kvm."
        )
    require_tracefs(traced.host.root)
    if not traced.host.exists(f"{TRACEFS}/events/{KVM_EXIT}"):
        raise RttuneError(
            "This kernel has no kvm_exit trace event.",
            "It comes with KVM: load kvm_intel or kvm_amd, on a kernel with CONFIG_EVENT_TRACING.",
        )
