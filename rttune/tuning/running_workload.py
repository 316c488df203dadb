"""What a change would do to the real-time guest or workload that is running now."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from rttune.audit.rule import Case
from rttune.audit.workload import may_be_named_workload
from rttune.facts.base import Facts
from rttune.facts.cpuset import CpuSet, parse_list
from rttune.facts.qemu import running_vms, vm_label
from rttune.facts.tasks import tasks
from rttune.facts.topology import whole_cores
from rttune.host.base import Host, NoEvidence
from rttune.tuning.blocking import lifts_throttle
from rttune.tuning.device_settings import PciDriver, VfioModule
from rttune.tuning.kernel_settings import (
    Attribute,
    IrqCpus,
    TaskCpus,
    TaskPolicy,
    TaskSetting,
    UnitActivity,
)
from rttune.tuning.libvirt_settings import GuestCgroups
from rttune.tuning.link_settings import LinkOption
from rttune.tuning.partition_guard import keeps_partition
from rttune.tuning.settings import Gone, Setting

_ONE_CPU = re.compile(r"/cpu([0-9]+)/")


class WorkloadThread(NamedTuple):
    owner: str
    cpus: CpuSet


class RunningWorkload(NamedTuple):
    """The threads, by id, that rely on the tuning of their CPUs."""

    facts: Facts
    threads: Mapping[int, WorkloadThread]

    def moved(self, places: Iterable[tuple[int, CpuSet]]) -> "RunningWorkload":
        new = {
            tid: self.threads[tid]._replace(cpus=to) for tid, to in places if tid in self.threads
        }
        return self._replace(threads={**self.threads, **new})

    def danger(self, setting: Setting, value: str, goes_back: bool) -> str | None:
        """``goes_back``: the value is the stock one, as against one that a check asks for."""
        if setting.durable:
            return None
        with suppress(Gone, NoEvidence):
            if reason := keeps_partition(self.facts, setting, value):
                return reason
            own = setting.tid if isinstance(setting, TaskSetting) else None
            for tid, (owner, cpus) in self.threads.items():
                if own in self.threads and tid != own:
                    continue
                cores = whole_cores(self.facts, cpus)
                if harm := _harm(self.facts.host, setting, value, goes_back, tid, cores):
                    return f"{owner} runs on {cpus.named()}, and {harm}"
        return None


def running_workload(facts: Facts, case: Case | None) -> RunningWorkload:
    """``case`` is what the machine was tuned for. Without it, any pinned FIFO thread counts."""
    threads: dict[int, WorkloadThread] = {}
    guests: dict[int, str] = {}
    with suppress(NoEvidence):
        guests = {
            task.tid: f"the guest {vm_label(facts, vm)}"
            for vm in running_vms(facts)
            for task in vm.vcpus + vm.unnamed
        }
        anywhere = next(task.allowed for task in tasks(facts) if task.pid == 1)
        for task in tasks(facts):
            if case:
                cpus = case.runs_on(task)
                placed = bool(cpus) and cpus <= case.cpus.reserved
                named = placed and may_be_named_workload(case, task)
            else:
                cpus, placed, named = task.allowed, not anywhere <= task.allowed, False
            counts = task.realtime or named or task.tid in guests
            if placed and counts and not task.kernel and task.pid != os.getpid():
                owner = guests.get(task.tid, task.process_label)
                threads[task.tid] = WorkloadThread(owner, cpus)
    # A guest is named before the helpers that it has left on its CPUs.
    ordered = sorted(threads.items(), key=lambda pair: pair[0] not in guests)
    return RunningWorkload(facts, dict(ordered))


def _harm(
    host: Host, setting: Setting, value: str, goes_back: bool, tid: int, cores: CpuSet
) -> str | None:
    match setting:
        case TaskCpus() if setting.tid == tid:
            return None if parse_list(value) <= cores else "it would lose its CPU"
        case TaskPolicy() if setting.tid == tid:
            lowered = goes_back or value.endswith(" 0")
            return "it would lose its priority" if lowered else None
        case TaskPolicy() if goes_back and _gains_realtime(host, setting, value):
            # Its move back may have to wait, and it would then be real-time among ordinary work.
            return "a real-time thread could starve the CPUs that keep house for it"
        case TaskCpus() | Attribute(syntax="cpu-list" | "cpu-mask") | IrqCpus():
            read = setting.cpus if isinstance(setting, Attribute) else parse_list
            old, new = read(setting.read(host)), read(value)
            if goes_back and old and old <= cores and not new <= cores:
                return "what serves it would be moved away from there"
            what = "interrupts" if isinstance(setting, IrqCpus) else "other work"
            return f"{what} would reach it" if (new - old) & cores else None
    return _harm_of_going_back(host, setting, cores) if goes_back else None


def _gains_realtime(host: Host, setting: TaskPolicy, value: str) -> bool:
    return not value.endswith(" 0") and not setting.task(host).realtime


def _harm_of_going_back(host: Host, setting: Setting, cores: CpuSet) -> str | None:
    match setting:
        case TaskPolicy():
            task = setting.task(host)
            serves = task.allowed & cores or task.name.startswith("rcub/")
            return "it could starve the kernel threads that serve it" if serves else None
        case Attribute(path):
            if (cpu := _ONE_CPU.search(path)) and int(cpu[1]) not in cores:
                return None
            if lifts_throttle(setting):
                return "the kernel would throttle it"
            if fnmatchcase(path, "*/nr_hugepages"):
                return "a guest could not start again without its huge pages"
            return "its latency would be that of the untuned machine"
        case LinkOption():
            return "its link's latency would be that of the untuned machine"
        case UnitActivity():
            return "that service would disturb it again"
        case PciDriver() | VfioModule():
            return "a guest would lose its device"
        case GuestCgroups():
            return "the next start or stop of a guest would unpin it"
    return None
