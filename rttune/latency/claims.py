"""What a run may claim: only that which was read back from its probe."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from rttune.facts.cpuset import CpuSet
from rttune.latency import probes
from rttune.latency.probe_lines import DISOWNED
from rttune.latency.probe_output import ProbeReport
from rttune.latency.probe_threads import Seen
from rttune.latency.run import Measurement

# cyclictest starts its threads in turn, and ends them all when the first has had its time.
_START_UP_US = 500_000
NOT_SEEN = "The probe was not seen measuring"
NO_SAMPLE = "A thread of the probe took no sample"
_OWN_TOOLS = {"Xenomai": "latency", "EVL": "latmus"}


class Claims(NamedTuple):
    measurement: Measurement  # with a row for each thread that took samples
    fifo: bool
    caveats: tuple[str, ...]

    @property
    def highest_cpu(self) -> int | None:
        return max((row.cpu for row in self.measurement.cpus if row.cpu is not None), default=None)


def on_host(report: ProbeReport, wanted: CpuSet, needs_fifo: bool) -> Claims:
    return _claims(report, wanted, needs_fifo, None)


def in_guest(
    report: ProbeReport, host_cpus: Mapping[int, int], listed: CpuSet | None = None
) -> Claims:
    """``listed`` holds the vCPUs that the profile wants measured."""
    wanted = probes.told_cpus(report.info.get("wanted", ""))
    claims = _claims(report, wanted, True, host_cpus)
    if absent := (listed or CpuSet()) - wanted:
        caveat = f"{NOT_SEEN} vCPU {absent} of vm.realtime_vcpus: not online in the guest."
        return claims._replace(caveats=(caveat, *claims.caveats))
    return claims


def _claims(
    report: ProbeReport, wanted: CpuSet, needs_fifo: bool, host_cpus: Mapping[int, int] | None
) -> Claims:
    measurement, seen = report.measurement, report.seen
    # Unless every thread was seen, nobody knows which figures are whose.
    if not seen or len(seen) != len(measurement.threads):
        seen = (Seen(),) * max(1, len(measurement.threads))
    rows, shown = [], set()
    for row, thread in zip(measurement.threads, seen, strict=False):
        if row.samples == 0:
            continue
        cpu = thread.cpu if thread.cpu in wanted else None
        shown.add(cpu)
        if host_cpus is None or cpu is None:
            rows.append(row._replace(cpu=cpu))
        else:
            rows.append(row._replace(cpu=host_cpus.get(cpu), vcpu=cpu))
    fifo = all(thread.fifo_priority == probes.PRIORITY for thread in seen)
    caveats = []
    if missing := wanted - shown:
        caveats.append(not_seen_on(missing, in_guest=host_cpus is not None))
    if needs_fifo and not fifo:
        caveats.append(f"The probe was not seen to run at FIFO {probes.PRIORITY} throughout.")
    if not all(thread.locked for thread in seen):
        caveats.append("The probe's memory was not seen to be locked.")
    if DISOWNED in report.info:
        caveats.append("latmus dropped out of the co-kernel, and calls its figures not reliable.")
    skipped, absent_s = _time_without_sample(report)
    if absent_s:
        caveats.append(f"{NO_SAMPLE} for {absent_s:g} s of the run.")
    skipped = max(skipped, measurement.skipped_periods)
    measurement = measurement._replace(cpus=tuple(rows), skipped_periods=skipped)
    return Claims(measurement, fifo, tuple(caveats))


def not_seen_on(cpus: CpuSet, in_guest: bool) -> str:
    return (
        f"{NOT_SEEN} {'vCPU' if in_guest else 'CPU'} {cpus}. "
        "A cpuset may keep it out, as AllowedCPUs= or another partition does."
    )


def _time_without_sample(report: ProbeReport) -> tuple[int, float]:
    """The periods that were skipped, and the longest absence that no late sample explains."""
    measurement = report.measurement
    # Only a whole run of cyclictest has a length that is known to the period.
    if report.cut_short or measurement.tool != "cyclictest":
        return 0, 0
    period_us = probes.whole_period(measurement.period_us or 0)
    due = math.ceil(measurement.duration_s or 0) * 1_000_000 // period_us
    skipped, absent_us = 0, 0
    for row in measurement.threads:
        lacking = 0 if row.samples is None else max(0, due - row.samples)
        if row.max_us >= period_us:
            skipped += lacking
        elif lacking * period_us > max(_START_UP_US, period_us):
            absent_us = max(absent_us, lacking * period_us)
    return skipped, round(absent_us / 1e6, 1)


def co_kernel_caveats(core: str | None, measurement: Measurement) -> list[str]:
    if core not in _OWN_TOOLS or measurement.tool != "cyclictest":
        return []
    return [
        f"This kernel runs {core}, which cyclictest never enters. "
        f"Only a plain run with its own tool counts, which needs '{_OWN_TOOLS[core]}' installed."
    ]
