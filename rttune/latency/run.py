"""A latency run: what was measured, how, and against which budget. None means not known."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from rttune.facts.cpuset import CpuSet
from rttune.latency.spikes.findings import Spikes

Target = Literal["guest", "ssh", "host", "hw"]


class Histogram(NamedTuple):
    # Ascending, without empty buckets: the lower edge in microseconds, and the count.
    buckets: tuple[tuple[float, int], ...]
    # Samples past the last bucket, of which only the maximum is known.
    overflow: int = 0
    # A bucket is as wide as the larger of these two. With both 0, no sample is later than its edge.
    width_us: float = 1.0
    relative_width: float = 0.0  # as a share of the lower edge


class CpuRow(NamedTuple):
    """The figures of one measuring thread."""

    cpu: int | None  # the host CPU, as read back; None where that is not known
    max_us: float
    min_us: float | None = None
    avg_us: float | None = None
    samples: int | None = None
    overruns: int | None = None
    vcpu: int | None = None  # in a guest, the CPU's number there


class Measurement(NamedTuple):
    tool: str
    max_us: float
    min_us: float | None = None
    avg_us: float | None = None
    samples: int | None = None
    overruns: int | None = None
    period_us: float | None = None
    duration_s: float | None = None
    histogram: Histogram | None = None
    thread_avg_us: tuple[float, ...] = ()
    thread_max_us: tuple[float, ...] = ()
    # As a reader found them, in the tool's order. They are not stored.
    threads: tuple[CpuRow, ...] = ()
    # What a run of rttune has shown to be measured. Empty for an imported log.
    cpus: tuple[CpuRow, ...] = ()
    # Periods that passed without a sample, over all threads. Each counts as a missed deadline.
    skipped_periods: int = 0
    runs_in_log: int = 1
    column: str | None = None  # of a table of samples
    unit: str | None = None  # that the log's figures were read in


class Setup(NamedTuple):
    """How rttune made a run."""

    target: Target
    requested_s: float
    load: tuple[str, ...] = ()
    cpu: int | None = None  # the highest host CPU that was measured
    fifo: bool | None = None
    accel: Literal["kvm", "tcg"] | None = None
    guest_kernel: str | None = None
    ssh_target: str | None = None
    vm_name: str | None = None
    command: str = ""
    load_in: tuple[Literal["host", "guest"], ...] = ()  # where the load ran


class Run(NamedTuple):
    measurement: Measurement
    budget_us: float
    percentile: float | None = None  # judge this one instead of the maximum
    label: str = ""
    id: str | None = None  # given when it is stored
    time: str | None = None  # ISO 8601, UTC
    profile: str | None = None
    representative: bool | None = None  # None for an imported log
    caveats: tuple[str, ...] = ()
    setup: Setup | None = None
    audit: Mapping[str, Any] | None = None  # the rttune.audit/1 document from just before it
    spikes: Spikes | None = None  # None: they were not looked into


def measured_cpus(run: Run) -> CpuSet:
    return CpuSet(row.cpu for row in run.measurement.cpus if row.cpu is not None)
