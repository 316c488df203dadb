"""Fixes as data. Rules describe them; only ``rttune.tuning`` carries them out."""

from enum import IntEnum
from typing import TYPE_CHECKING, ClassVar, Literal

from rttune.facts.cmdline import Cmdline
from rttune.facts.cpuset import CpuSet
from rttune.facts.tasks import Task
from rttune.lazy_dataclass import lazy_dataclass

if TYPE_CHECKING:
    from rttune.facts.ethtool import Group
    from rttune.facts.libvirt.parts import Part
    from rttune.facts.unit_files import Assignment

FixKind = Literal["runtime", "service", "boot", "manual"]
Syntax = Literal["value", "cpu-list", "cpu-mask"]


class Stage(IntEnum):
    """The order in which changes are made."""

    TOPOLOGY = 1
    SERVICES = 2
    # Undone after the masks, so that the old driver's IRQs start with the old default.
    DEVICES = 3
    # A reset can renew the link's IRQs and threads, so it comes before those are placed.
    LINK = 4
    MASKS = 5
    VALUES = 6
    # A thread that spins at a real-time priority must lose that before it meets other work.
    DEMOTIONS = 7
    PINNING = 8
    # Once all else has left its CPUs, so that the journal knows where each thread came from.
    PARTITION = 9
    PRIORITIES = 10
    BOOT = 11
    # A service starts again only once systemd has seen that its drop-in is gone.
    RESTARTS = 12


@lazy_dataclass(frozen=True)
class WriteValue:
    """A write to one file under /proc/sys, /proc/irq or /sys."""

    path: str
    value: str
    syntax: Syntax = "value"
    stage: Stage = Stage.VALUES
    kind: ClassVar[FixKind] = "runtime"

    def describe(self) -> str:
        return f"write {self.value} to {self.path}"


def write_cpu_list(path: str, cpus: CpuSet) -> WriteValue:
    return WriteValue(path, str(cpus), "cpu-list", Stage.MASKS)


def write_cpu_mask(path: str, cpus: CpuSet) -> WriteValue:
    return WriteValue(path, cpus.mask(), "cpu-mask", Stage.MASKS)


@lazy_dataclass(frozen=True)
class MoveIrq:
    irq: int
    name: str  # its handlers, as /proc/interrupts joins them
    cpus: str
    kind: ClassVar[FixKind] = "runtime"

    def describe(self) -> str:
        return f"allow IRQ {self.irq} ({self.name}) on CPUs {self.cpus}"


@lazy_dataclass(frozen=True)
class TaskChange:
    """The start time tells a thread from a later one that was given the same id."""

    pid: int
    tid: int
    start_time: int | None
    name: str
    kind: ClassVar[FixKind] = "runtime"


@lazy_dataclass(frozen=True)
class MoveTask(TaskChange):
    cpus: str

    def describe(self) -> str:
        return f"allow {self.name} ({self.tid}) on CPUs {self.cpus}"


@lazy_dataclass(frozen=True)
class ScheduleTask(TaskChange):
    policy: str
    priority: int

    @property
    def stage(self) -> Stage:
        return Stage.PRIORITIES if self.priority else Stage.DEMOTIONS

    def describe(self) -> str:
        return f"run {self.name} ({self.tid}) at {self.policy} {self.priority}"


def move_task(task: Task, cpus: CpuSet) -> MoveTask:
    return MoveTask(task.pid, task.tid, task.start_time, task.name, str(cpus))


def run_fifo(task: Task, priority: int) -> ScheduleTask:
    return ScheduleTask(task.pid, task.tid, task.start_time, task.name, "fifo", priority)


def run_normally(task: Task) -> ScheduleTask:
    return ScheduleTask(task.pid, task.tid, task.start_time, task.name, "other", 0)


@lazy_dataclass(frozen=True)
class BindVfio:
    """Take a PCI device from its driver, and keep it ready for a guest."""

    address: str
    kind: ClassVar[FixKind] = "runtime"

    def describe(self) -> str:
        return f"bind {self.address} to vfio-pci"


@lazy_dataclass(frozen=True)
class SetLink:
    """One setting of a network interface, spelt as on ethtool's command line."""

    interface: str
    group: "Group"
    option: str
    value: str
    resets: bool  # the driver takes the link down to make it
    kind: ClassVar[FixKind] = "runtime"

    def describe(self) -> str:
        from rttune.facts.ethtool import SET

        command = f"ethtool {SET[self.group]} {self.interface} {self.option} {self.value}"
        return f"{command}, which resets the link" if self.resets else command


@lazy_dataclass(frozen=True)
class EditDomain:
    """Replace one part of a domain that libvirt has defined. It counts from the next start."""

    domain: str
    part: "Part"
    xml: str
    needs: str | None = None  # a check without whose fix the guest would no longer start
    kind: ClassVar[FixKind] = "service"

    def describe(self) -> str:
        return f"define {self.domain} with {self.xml or f'no {self.part}'}"


@lazy_dataclass(frozen=True)
class WithholdCpuset:
    """Keep systemd from handing the cpuset controller to the guests that start from now on."""

    kind: ClassVar[FixKind] = "runtime"

    def describe(self) -> str:
        return "start guests without a cpuset"


@lazy_dataclass(frozen=True)
class MakePartition:
    """``helper`` is the housekeeping CPU among its ``cpus``, or empty."""

    cpus: str
    helper: str
    kind: ClassVar[FixKind] = "runtime"

    def describe(self) -> str:
        return f"make an isolated partition of CPUs {self.cpus}"


@lazy_dataclass(frozen=True)
class StopService:
    """Stop a unit, and keep it from starting again."""

    unit: str
    kind: ClassVar[FixKind] = "service"

    def describe(self) -> str:
        return f"stop {self.unit}"


@lazy_dataclass(frozen=True)
class SetDefaultTarget:
    target: str
    kind: ClassVar[FixKind] = "boot"

    def describe(self) -> str:
        return f"boot into {self.target}"


@lazy_dataclass(frozen=True)
class SetSystemdAffinity:
    """The CPUs that systemd, and so everything it starts, gets from the next boot on."""

    cpus: str
    kind: ClassVar[FixKind] = "service"

    def describe(self) -> str:
        return f"set systemd's CPUAffinity to {self.cpus}"


@lazy_dataclass(frozen=True)
class ConfigureUnit:
    """rttune's drop-in for a service of the workload. It counts from that service's next start."""

    unit: str
    settings: tuple["Assignment", ...]
    kind: ClassVar[FixKind] = "service"

    def describe(self) -> str:
        lines = " ".join(f"{key}={value}" for _, key, value in self.settings)
        return f"start {self.unit} with {lines}"


@lazy_dataclass(frozen=True)
class RunWatch:
    """Have systemd run ``rttune watch``, at once and in every boot."""

    kind: ClassVar[FixKind] = "service"

    def describe(self) -> str:
        return "enable and start rttune-watch.service"


@lazy_dataclass(frozen=True)
class KernelArguments:
    """An edit of the kernel command line. Module options go there too, as ``module.option=``.

    ``add`` stays together and in order. ``remove`` holds exact arguments, or ``name=*`` for
    every argument of that name; it is done first.
    """

    add: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    kind: ClassVar[FixKind] = "boot"

    def describe(self) -> str:
        dropped = " ".join(text for text in self.remove if not text.endswith("=*"))
        parts = (("boot with ", " ".join(self.add)), ("boot without ", dropped))
        return "; ".join(verb + words for verb, words in parts if words)


@lazy_dataclass(frozen=True)
class BootRealtimeKernel:
    """Boot the distribution's real-time kernel once, after installing it if none is there."""

    package: str
    installed: str | None  # the newest real-time kernel in /boot
    kind: ClassVar[FixKind] = "boot"

    def describe(self) -> str:
        if self.installed:
            return f"boot {self.installed} once on trial"
        return f"install {self.package} and boot it once on trial"


def set_argument(text: str) -> KernelArguments:
    """Add an argument in place of any other of the same name."""
    return KernelArguments(add=(text,), remove=(f"{text.partition('=')[0]}=*",))


def remove_argument(line: Cmdline, name: str) -> KernelArguments:
    """Take out each argument of this name that the line has."""
    return KernelArguments(remove=tuple(argument.text for argument in line.all(name)))


Change = (
    WriteValue
    | MoveIrq
    | MoveTask
    | ScheduleTask
    | BindVfio
    | SetLink
    | EditDomain
    | WithholdCpuset
    | MakePartition
    | StopService
    | SetDefaultTarget
    | SetSystemdAffinity
    | ConfigureUnit
    | RunWatch
    | KernelArguments
    | BootRealtimeKernel
)
