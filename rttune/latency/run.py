"""A latency run: what was measured, how, and against which budget. None means not known."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from rttune.facts.cpuset import CpuSet
from rttune.host.records import json_object
from rttune.latency.number_types import (
    Count,
    Flag,
    Latency,
    Length,
    Percent,
    Positive,
    PositiveCount,
)
from rttune.latency.spikes.findings import Spikes

Target = Literal["guest", "ssh", "host", "hw", "link", "command"]
ROUND_TRIPS = "ping"  # the tool whose samples are round trips, and not wake-ups


@json_object()
class Histogram(NamedTuple):
    # Ascending, without empty buckets: the lower edge in microseconds, and the count.
    buckets: tuple[tuple[Latency, PositiveCount], ...]
    # Samples past the last bucket, of which only the maximum is known.
    overflow: Count = 0
    # A bucket is as wide as the larger of these two. With both 0, no sample is later than its edge.
    width_us: Length = 1.0
    relative_width: Length = 0.0  # as a share of the lower edge


@json_object()
class CpuRow(NamedTuple):
    """The figures of one measuring thread."""

    cpu: Count | None  # the host CPU, as read back; None where that is not known
    max_us: Latency
    min_us: Latency | None = None
    avg_us: Latency | None = None
    samples: Count | None = None
    overruns: Count | None = None
    vcpu: Count | None = None  # in a guest, the CPU's number there


@json_object(stored_as={"skipped_periods": "skipped_periods_counted"}, not_read=("threads",))
class Measurement(NamedTuple):
    tool: str
    max_us: Latency
    min_us: Latency | None = None
    avg_us: Latency | None = None
    samples: Count | None = None
    overruns: Count | None = None
    period_us: Positive | None = None
    duration_s: Length | None = None
    histogram: Histogram | None = None
    thread_avg_us: tuple[Latency, ...] = ()
    thread_max_us: tuple[Latency, ...] = ()
    # As a reader found them, in the tool's order. They are not stored.
    threads: tuple[CpuRow, ...] = ()
    # What a run of rttune has shown to be measured. Empty for an imported log.
    cpus: tuple[CpuRow, ...] = ()
    # Periods that passed without a sample, over all threads. Each counts as a missed deadline.
    skipped_periods: Count = 0
    runs_in_log: PositiveCount = 1
    column: str | None = None  # of a table of samples
    unit: str | None = None  # that the log's figures were read in
    # Of round trips: the frames without an intact reply, and the replies past a frame's first.
    lost_frames: Count | None = None
    duplicates: Count | None = None
    # The worst of each second, over all threads. Empty where the probe or the log does not tell.
    peaks_us: tuple[Latency, ...] = ()

    @property
    def sampled_s(self) -> float | None:
        """The time that the samples account for, at one a period in each thread."""
        if not (self.samples and self.period_us):
            return None
        return self.samples * self.period_us / 1e6 / (len(self.thread_max_us) or 1)

    def as_row(self, cpu: int | None = None) -> CpuRow:
        return CpuRow(cpu, self.max_us, self.min_us, self.avg_us, self.samples, self.overruns)


@json_object(added_later=("load_in", "interface", "peer", "guest_boot_id"))
class Setup(NamedTuple):
    """How rttune made a run."""

    target: Target
    requested_s: Length
    load: tuple[str, ...] = ()
    cpu: Count | None = None  # the highest host CPU that was measured
    fifo: Flag | None = None
    accel: Literal["kvm", "tcg"] | None = None
    guest_kernel: str | None = None
    ssh_target: str | None = None
    vm_name: str | None = None
    command: str = ""
    load_in: tuple[Literal["host", "guest"], ...] = ()  # where the load ran
    interface: str | None = None  # these two for a link; it was the guest's with an ssh_target
    peer: str | None = None
    guest_boot_id: str | None = None  # of the machine behind ssh_target


@json_object(inline="measurement", stored_as={"percentile": "budget_percentile"})
class Run(NamedTuple):
    measurement: Measurement
    budget_us: Positive
    percentile: Percent | None = None  # judge this one instead of the maximum
    label: str = ""
    id: str | None = None  # given when it is stored
    time: str | None = None  # ISO 8601, UTC
    profile: str | None = None
    representative: Flag | None = None  # None for an imported log
    caveats: tuple[str, ...] = ()
    setup: Setup | None = None
    audit: Mapping[str, Any] | None = None  # the rttune.audit/1 document from just before it
    spikes: Spikes | None = None  # None: they were not looked into
    boot_id: str | None = None  # of the machine on which rttune made it


def measured_cpus(run: Run) -> CpuSet:
    return CpuSet(row.cpu for row in run.measurement.cpus if row.cpu is not None)
