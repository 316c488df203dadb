"""Settings of the running kernel and its services. A reboot resets all of them."""

import errno
import re

from rttune.audit.changes import Syntax
from rttune.audit.knobs import setting_name
from rttune.errors import cause_of
from rttune.facts import topology
from rttune.facts.attributes import same_value, selected
from rttune.facts.base import Facts
from rttune.facts.cpuset import CpuSet, parse_list, parse_mask
from rttune.facts.libvirt.scopes import thread_group
from rttune.facts.lockdown import lockdown_reason
from rttune.facts.services import service
from rttune.facts.tasks import Task, read_task
from rttune.host.base import DENIED, Host, NoEvidence
from rttune.host.commands import Completed, ProgramMissing
from rttune.host.virsh import virsh
from rttune.host.writable import WritableHost
from rttune.lazy_dataclass import lazy_dataclass
from rttune.tuning.partition_threads import move_kernel_thread
from rttune.tuning.settings import Gone, Setting

_KERNEL_FILE = re.compile(r"/(proc/sys|proc/irq|sys)(/(?!\.\.?(/|$))[^/\s]+)+")
_TOPOLOGY_FILE = re.compile(rf"{topology.CPU}/(smt/control|cpu[0-9]+/online)")


def _same_cpus(host: Host, one: CpuSet, other: CpuSet) -> bool:
    """The kernel may or may not keep offline CPUs in a mask."""
    return one == other or not (one ^ other) & topology.online(Facts(host))


@lazy_dataclass(frozen=True)
class Attribute(Setting, type_name="attribute"):
    path: str
    syntax: Syntax = "value"

    def __post_init__(self) -> None:
        if not _KERNEL_FILE.fullmatch(self.path):
            raise ValueError(f"{self.path} is not a kernel setting")

    @property
    def label(self) -> str:
        if self.path.startswith("/proc/sys/"):
            return setting_name(self.path)
        return re.sub(
            r"^/(sys/devices/(system|virtual)(/cpu)?|sys/module|sys|proc)/", "", self.path
        )

    @property
    def changes_topology(self) -> bool:
        return bool(_TOPOLOGY_FILE.fullmatch(self.path))

    def takes_offline(self, facts: Facts, value: str) -> CpuSet:
        if not self.changes_topology or value not in ("0", "off"):
            return CpuSet()
        if match := re.search(r"/cpu([0-9]+)/online", self.path):
            return CpuSet({int(match[1])})
        return CpuSet(cpu for core in topology.cores(facts) for cpu in core - {min(core)})

    def read(self, host: Host) -> str:
        # The workqueue mask reads without isolated partitions; undo needs what was asked for.
        requested = f"{self.path}_requested"
        path = requested if self.syntax == "cpu-mask" and host.exists(requested) else self.path
        return host.parse_required(path, self._restorable)

    def _restorable(self, text: str) -> str:
        if self.syntax != "value":
            self.cpus(text)
        # Undo needs the selected word, too: the kernel rejects a whole menu.
        value = selected(text)
        if "\n" in text or re.search(r"\[.*\]", value):
            raise ValueError("it holds no single value that could be restored")
        return value

    def cpus(self, value: str) -> CpuSet:
        return parse_list(value) if self.syntax == "cpu-list" else parse_mask(value)

    def write(self, host: WritableHost, value: str) -> None:
        host.write_attribute(self.path, value)

    def same(self, host: Host, one: str, other: str) -> bool:
        if self.syntax == "value":
            return same_value(one, other)
        return _same_cpus(host, self.cpus(one), self.cpus(other))

    def shown(self, value: str) -> str:
        return value if self.syntax == "value" else self.cpus(value).named()


def explain_refusal(host: Host, setting: Setting, error: OSError | NoEvidence) -> str:
    text = cause_of(error)
    if not isinstance(setting, Attribute) or not text.endswith(DENIED):
        return text
    lockdown = lockdown_reason(Facts(host), setting.path)
    return f"{text}; {lockdown}" if lockdown else text


class _Affinity(Setting):
    """Its value is a list of CPUs."""

    def same(self, host: Host, one: str, other: str) -> bool:
        return _same_cpus(host, parse_list(one), parse_list(other))

    def shown(self, value: str) -> str:
        return parse_list(value).named()


@lazy_dataclass(frozen=True)
class IrqCpus(_Affinity, type_name="irq-cpus"):
    irq: int
    name: str

    @property
    def label(self) -> str:
        return f"IRQ {self.irq} {self.name}"

    def _path(self, host: Host) -> str:
        """A driver that is reloaded, or a link that comes up again, renumbers its IRQs."""
        # A legacy line keeps its number, and its mask for the next driver, when the guest ends.
        if not host.live or "vfio-intx(" in self.name or self.has_handler(host, self.irq):
            return f"/proc/irq/{self.irq}/smp_affinity_list"
        numbers = topology.numbered(host.listdir("/proc/irq"), "")
        matches = [irq for irq in numbers if self.has_handler(host, irq)]
        if len(matches) != 1:
            raise Gone
        return f"/proc/irq/{matches[0]}/smp_affinity_list"

    def has_handler(self, host: Host, irq: int) -> bool:
        actions = host.value(f"/sys/kernel/irq/{irq}/actions")
        if actions is not None:
            return bool(set(actions.split(",")) & set(self.name.replace(", ", ",").split(",")))
        return any(host.exists(f"/proc/irq/{irq}/{name}") for name in self.name.split(", "))

    def read(self, host: Host) -> str:
        return str(host.parse_required(self._path(host), parse_list))

    def write(self, host: WritableHost, value: str) -> None:
        host.write_attribute(self._path(host), value)


@lazy_dataclass(frozen=True)
class TaskSetting(Setting):
    pid: int
    tid: int
    start_time: int | None
    name: str

    @property
    def label(self) -> str:
        return f"{self.name} ({self.tid})"

    def task(self, host: Host) -> Task:
        folder = f"/proc/{self.pid}" if self.start_time is None else ""
        task = read_task(host, self.pid, self.tid, folder)
        if task is None or task.start_time != self.start_time:
            raise Gone
        return task


@lazy_dataclass(frozen=True)
class TaskCpus(TaskSetting, _Affinity, type_name="task-cpus"):
    def read(self, host: Host) -> str:
        return str(self.task(host).allowed)

    def write(self, host: WritableHost, value: str) -> None:
        task, cpus = self.task(host), parse_list(value)
        refusal = _pin_through_libvirt(host, task, cpus)
        try:
            move_kernel_thread(host, task, cpus)
            host.set_affinity(task.tid, cpus)
        except ProcessLookupError:
            raise Gone from None
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            reason = f"its cpuset does not allow {self.shown(value)}, or they are offline"
            raise refusal or OSError(errno.EINVAL, reason) from None


def _pin_through_libvirt(host: WritableHost, task: Task, cpus: CpuSet) -> OSError | None:
    """Only libvirt may change a guest's cpusets, and it gives later threads the same CPUs."""
    match thread_group(host, task):
        case (domain, "vcpu", number) if task.name.startswith(f"CPU {number}/"):
            command = ["vcpupin", domain, number]
        case (domain, "iothread", number) if task.name.startswith("IO "):
            command = ["iothreadpin", domain, number]
        case (domain, "emulator", _) if task.tid == task.pid or not cpus <= task.allowed:
            command = ["emulatorpin", domain]
        case _:
            return None
    try:
        virsh(host, *command, str(cpus), "--live")
    except OSError as error:
        return error
    return None


@lazy_dataclass(frozen=True)
class TaskPolicy(TaskSetting, type_name="task-policy"):
    """Its value is a policy and a priority: ``fifo 2``."""

    def read(self, host: Host) -> str:
        task = self.task(host)
        if task.policy in (None, "deadline"):
            raise NoEvidence(f"{task.folder}/stat", "holds no policy that could be restored")
        return f"{task.policy} {task.priority}"

    def write(self, host: WritableHost, value: str) -> None:
        policy, priority = value.split()
        try:
            host.set_scheduler(self.task(host).tid, policy, int(priority))
        except ProcessLookupError:
            raise Gone from None


@lazy_dataclass(frozen=True)
class UnitActivity(Setting, type_name="unit-activity"):
    """Whether a unit runs. Whether it is enabled or masked is never touched."""

    unit: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w@.-]*\.service", self.unit):
            raise ValueError(f"{self.unit} is not a service")

    @property
    def label(self) -> str:
        return self.unit

    def read(self, host: Host) -> str:
        if not isinstance(host, WritableHost):
            return "running" if service(Facts(host), self.unit).running else "stopped"
        state = _ask_systemd(host, "is-active", self.unit).stdout.strip()
        if not state:
            raise NoEvidence(self.unit, "has no state: systemctl does not answer")
        return "stopped" if state in ("inactive", "failed", "unknown") else "running"

    def write(self, host: WritableHost, value: str) -> None:
        systemctl(host, "start" if value == "running" else "stop", self.unit)


def _ask_systemd(host: WritableHost, *arguments: str) -> Completed:
    try:
        return host.run(["systemctl", *arguments])
    except ProgramMissing as error:
        return Completed(127, "", error.cause)


def systemctl(host: WritableHost, *arguments: str) -> None:
    done = _ask_systemd(host, *arguments)
    if done.status:
        raise OSError(errno.EIO, f"systemctl {arguments[0]} failed: {done.complaint}")
