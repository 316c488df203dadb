"""The numbered IRQs: where each may run, where it does, and whether it can be moved."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal, NamedTuple

from rttune.facts.base import Facts, fact, if_captured
from rttune.facts.cpuset import CpuSet, parse_list, parse_mask
from rttune.facts.interrupts import InterruptRow, Interrupts, interrupts
from rttune.facts.tasks import Task, tasks
from rttune.host.base import Host, Malformed, NoEvidence, NotCaptured

IRQ_THREAD_PRIORITY = 50  # the SCHED_FIFO priority that the kernel starts them with
DEFAULT_AFFINITY = "/proc/irq/default_smp_affinity"

Unmovable = Literal["per-cpu", "timer", "read-only", "refused", "inferred"]
HOW_KNOWN: dict[Unmovable, str] = {
    "per-cpu": "each CPU has its own",
    "timer": "the legacy timer is never moved",
    "read-only": "its affinity file is read-only",
    "refused": "the kernel refused or ignored an earlier move",
    "inferred": "inferred: a per-CPU storage queue",
}

_PER_CPU_NAME = re.compile(r"arch_timer|arm-pmu|riscv-timer|hpet[0-9]+")
_PER_CPU_CHIP = re.compile(r"xen-percpu.*|bcm2836-(timer|pmu)")
_GIC = re.compile(r"GIC(v[0-9]|-[0-9]+)?")
_BLOCK_QUEUE = re.compile(r"nvme[0-9]+q[1-9][0-9]*|virtio[0-9]+-(req\.[0-9]+|request)")
_SCSI_QUEUE = re.compile(r"(megasas|mpt[23]sas|mpi3mr|smartpqi)([0-9]*-msix[0-9]+)?")
# The x86 chips without interrupt remapping, whose names would start with "IR-".
_DEFERRING_CHIP = re.compile(r"IO-APIC|PCI-MSI|(DMAR|HPET|IOMMU)[-_]MSI")
_DEVICE_NAMES = [
    (re.compile(pattern, re.IGNORECASE), device)
    for pattern, device in (
        (r"(nvme[0-9]+)q[0-9]+", r"\1"),
        (r"(virtio[0-9]+)-[^,]+", r"\1"),
        (r"(mlx[0-9])[^@]*@(?:pci:)?(.+)", r"\1@\2"),
        # The virtual functions of one port count as one device.
        (r"(iavf-.+v)[0-9]+-TxRx-[0-9]+", r"\1*"),
        (r"iavf-[0-9a-f:.]+:mbx", "iavf-*:mbx"),
        (r"([^,]+?)[-_](?:tx-?rx|rx-?tx|rx|tx|fp|msix|queue|q)[-_.]?[0-9]+", r"\1"),
        (r"([^,:]+)[-:][0-9]+", r"\1"),
        (r"(dmar|hpet)[0-9]+", r"\1"),
    )
]


class Irq(NamedTuple):
    number: int
    row: InterruptRow
    allowed: CpuSet | None = None
    effective: CpuSet | None = None  # None too where the kernel leaves the file empty
    unmovable: Unmovable | None = None
    problem: NoEvidence | None = None  # why the affinity is not known

    @property
    def name(self) -> str:
        return self.row.name

    @property
    def device(self) -> str:
        return device_of(self.row.name)

    @property
    def served_by(self) -> CpuSet | None:
        return self.effective or self.allowed

    @property
    def moves_on_next_interrupt(self) -> bool:
        """Whether a new affinity has to wait until the IRQ fires (kernel/irq/migration.c)."""
        return bool(_DEFERRING_CHIP.match(self.row.chip))

    @property
    def allowed_path(self) -> str:
        return f"/proc/irq/{self.number}/smp_affinity_list"

    @property
    def effective_path(self) -> str:
        return f"/proc/irq/{self.number}/effective_affinity_list"

    def matches(self, globs: Collection[str]) -> bool:
        return any(handler_matches(handler, globs) for handler in self.name.split(", "))


def handler_matches(handler: str, globs: Iterable[str]) -> bool:
    # Equality first: a name like ahci[0000:00:1f.2] does not match itself as a glob.
    return any(handler == glob or fnmatchcase(handler, glob) for glob in globs)


@lru_cache(maxsize=8192)
def device_of(name: str) -> str:
    """A handler's name without its queue: ``nvme0`` for ``nvme0q3``."""
    for pattern, device in _DEVICE_NAMES:
        if match := pattern.fullmatch(name):
            return match.expand(device)
    return name


def _affinity(host: Host, list_path: str) -> CpuSet | None:
    try:
        return host.parse(list_path, parse_list)
    except NotCaptured:
        cpus = host.parse_peeked(list_path.removesuffix("_list"), parse_mask)
        if cpus is None:
            raise
        return cpus


def _with_affinity(host: Host, irq: Irq) -> Irq:
    allowed = effective = None
    try:
        effective = if_captured(_affinity, host, irq.effective_path) or None
        allowed = _affinity(host, irq.allowed_path)
        if allowed is not None and not allowed:
            raise Malformed(irq.allowed_path, "it names no CPU")
    except NoEvidence as error:
        return Irq(irq.number, irq.row, None, effective, problem=error)
    return Irq(irq.number, irq.row, allowed, effective)


def _read_only(host: Host, found: list[Irq]) -> set[int]:
    """Newer kernels give an unmovable IRQ's file mode 0444, but some dumps do so to every file."""
    writable = {}
    for irq in found:
        with suppress(NoEvidence):
            mode = host.mode(irq.allowed_path) or host.mode(irq.allowed_path.removesuffix("_list"))
            if mode is not None:
                writable[irq.number] = bool(mode & 0o200)
    if not any(writable.values()):
        return set()
    return {number for number, can_write in writable.items() if not can_write}


def _storage_queues(found: list[Irq]) -> Iterator[int]:
    adapters = defaultdict(list)
    for irq in found:
        if _BLOCK_QUEUE.fullmatch(irq.name):
            yield irq.number
        elif _SCSI_QUEUE.fullmatch(irq.name):
            adapters[irq.device, irq.row.chip].append(irq)
    # An adapter's first vector is an ordinary one, as is any that spans other queues' CPUs.
    for _, *queues in adapters.values():
        masks = {irq.allowed for irq in queues if irq.allowed}
        for irq in queues:
            if not irq.allowed or not any(mask < irq.allowed for mask in masks):
                yield irq.number


def _is_per_cpu(row: InterruptRow) -> bool:
    if _GIC.fullmatch(row.chip) and row.hwirq is not None:
        private = row.hwirq < 32 or 1056 <= row.hwirq < 1120
        if private:
            return True
    return bool(_PER_CPU_NAME.fullmatch(row.name) or _PER_CPU_CHIP.fullmatch(row.chip))


def read_irqs(host: Host, table: Interrupts, refused: Collection[int] = ()) -> tuple[Irq, ...]:
    """``refused`` holds the IRQs that an apply could not move during this boot."""
    found = [
        _with_affinity(host, Irq(row.number, row)) for row in table.rows if row.number is not None
    ]
    read_only = _read_only(host, found)
    # Where modes tell, a writable file outweighs a guess from the name.
    inferred = set() if read_only else set(_storage_queues(found))

    def unmovable(irq: Irq) -> Unmovable | None:
        if _is_per_cpu(irq.row):
            return "per-cpu"
        if irq.number == 0 and irq.name == "timer":
            return "timer"
        if irq.number in read_only:
            return "read-only"
        if irq.number in refused:
            return "refused"
        return "inferred" if irq.number in inferred else None

    return tuple(irq._replace(unmovable=unmovable(irq)) for irq in found)


@fact
def irqs(facts: Facts, refused: frozenset[int] = frozenset()) -> tuple[Irq, ...]:
    """The IRQs that have a handler."""
    table = interrupts(facts)
    found = () if table is None else read_irqs(facts.host, table, refused)
    return tuple(irq for irq in found if irq.name)


def irq_of_thread(name: str) -> int | None:
    """The IRQ that a kernel thread such as ``irq/30-eth0`` serves."""
    match = re.match(r"irq/([0-9]{1,9})-", name)
    return int(match[1]) if match else None


@fact
def irq_threads(facts: Facts) -> dict[int, list[Task]]:
    threads = defaultdict(list)
    for task in tasks(facts):
        if task.kernel and (number := irq_of_thread(task.name)) is not None:
            threads[number].append(task)
    return dict(threads)
