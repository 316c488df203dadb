"""A latency run from start to end: guard, audit, load, probe, store."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from datetime import datetime, timezone
from functools import partial

from rttune.audit.firmware_settings import firmware_configuration, firmware_settings
from rttune.audit.rule import Case
from rttune.audit.views.document import audit_document
from rttune.audit.workload import occupants
from rttune.errors import RttuneError
from rttune.facts import machine
from rttune.facts.base import if_known
from rttune.facts.cpuset import CpuSet
from rttune.facts.cpusets import shares
from rttune.facts.kernel_features import co_kernel
from rttune.facts.qemu import Vm, running_vms
from rttune.facts.tracing import traces
from rttune.host.base import NoEvidence
from rttune.host.children import find_program
from rttune.host.invocation import same_command_as_root
from rttune.host.live import LiveHost
from rttune.latency import (
    claims,
    command_target,
    firmware_target,
    guest_target,
    link_target,
    loads,
    targets,
)
from rttune.latency.probe_output import CUT_SHORT, ProbeMonitor, ProbeReport, RunObserver
from rttune.latency.request import MeasureRequest, ProbeOutcome
from rttune.latency.run import ROUND_TRIPS, Measurement, Run
from rttune.latency.spikes.outliers import OutlierFilter
from rttune.latency.spikes.tracer import TRACED, SpikeTracer, check_tracing, tracing_spikes
from rttune.latency.store import store_run
from rttune.latency.targets import Placement, Started
from rttune.latency.watched import WATCHED, is_watched
from rttune.text import some
from rttune.tuning.subject import Subject
from rttune.units import format_duration

__all__ = ["MeasureRequest", "measure", "refuse_if_occupied"]


def measure(
    subject: Subject,
    request: MeasureRequest,
    observer: RunObserver,
    may_download: Callable[[str], bool] = lambda question: False,
) -> Run:
    """A run that is cut short is stored too. One that cannot be stored is still returned."""
    case = subject.case
    if not case.facts.host.live:
        raise RttuneError("A dump cannot be measured.", "Run rttune on that machine.")
    if request.target == "link":
        request = link_target.with_defaults(request, case.profile)
    elif request.target == "command":
        request = request._replace(load=loads.chosen(request.load, case.profile.load))
    refuse_if_occupied(case, request)
    loads.check_loads(request.load)
    place = Placement(
        _cpus_to_measure(case, request),
        case.cpus.refuge or case.cpus.online,
        request.period_us or case.profile.period_us,
        request.duration_s,
    )
    budget_us = request.budget_us or case.profile.budget_us
    trace = _tracer(case, request, place, budget_us)
    with ExitStack() as session:
        if request.target == "link":
            ping = session.enter_context(link_target.surveyed(case, request, place, observer))
            probe = partial(_own_probe, case, request, place, ping)
        elif request.target == "command":
            program = command_target.check(request)
            command = partial(command_target.probe, case, request, place, observer, program)
            probe = partial(_own_probe, case, request, place, command)
        else:
            start = _starter(case, request, place, budget_us, observer, may_download)
            probe = partial(_timer_probe, case, request, place, observer, trace, start)
        watched = is_watched(case.facts.host)
        audit = audit_document(subject.audit()) if request.stored else None
        time = datetime.now(timezone.utc).isoformat(timespec="seconds")
        outcome = probe()
    if audit:
        audit["configuration"] |= _firmware_after(case, request, outcome)
    caveats = _host_caveats(case, request)
    if outcome.cut_short:
        lasted, asked = outcome.measurement.duration_s, format_duration(place.duration_s * 1e6)
        caveats.append(f"{CUT_SHORT} after {lasted or 0:g} s of {asked}: {outcome.cut_short}.")
    caveats += outcome.caveats
    if outcome.load_lost:
        caveats.append(loads.LOAD_LOST)
    if request.explain_spikes:
        caveats.append(TRACED)
    setup = outcome.setup._replace(load=request.load)
    if request.load:
        setup = setup._replace(load_in=("host", *setup.load_in))
    # A watch may have begun to trace only when it found the probe.
    watched = watched or outcome.watched
    # The firmware is timed with interrupts off, and another machine has its own kernel.
    if watched and request.target != "hw" and (not setup.ssh_target or setup.vm_name):
        caveats.append(WATCHED)
    by_maximum = request.target == "hw" or outcome.measurement.tool == ROUND_TRIPS
    run = Run(
        outcome.measurement,
        budget_us,
        percentile=None if by_maximum else case.profile.percentile,
        label=request.label,
        time=time,
        profile=case.profile.name,
        representative=not caveats,
        caveats=tuple(caveats),
        setup=setup,
        audit=audit,
        spikes=outcome.spikes,
        boot_id=machine.boot_id(case.facts),
    )
    try:
        return store_run(run) if request.stored else run
    except RttuneError as error:
        observer.say(f"The run was not stored: {error}")
        return run


def _firmware_after(case: Case, request: MeasureRequest, outcome: ProbeOutcome) -> dict[str, str]:
    """The profile's VM, once it has been probed under load, has nothing to fear from a read."""
    probed = request.target == "ssh" and outcome.setup.vm_name == case.profile.vm_name
    tolerated = case.profile.vm_name if probed and request.load else None
    return firmware_configuration(firmware_settings(case, tolerated_vm=tolerated))


def _own_probe(
    case: Case, request: MeasureRequest, place: Placement, run_probe: Callable[[], ProbeOutcome]
) -> ProbeOutcome:
    with loads.under_load(request.load, place.housekeeping, place.duration_s) as loaded:
        outcome = run_probe()
        return outcome._replace(
            watched=is_watched(case.facts.host), load_lost=outcome.load_lost or not loaded()
        )


def _timer_probe(
    case: Case,
    request: MeasureRequest,
    place: Placement,
    observer: RunObserver,
    trace: AbstractContextManager[SpikeTracer | None],
    start: Callable[[], AbstractContextManager[Started]],
) -> ProbeOutcome:
    period_us = None if request.target == "hw" else place.period_us
    with (
        trace as tracer,
        start() as started,
        loads.under_load(request.load, place.housekeeping, place.duration_s) as loaded,
    ):
        if tracer and request.target == "guest":
            tracer.find_vcpus(started.process.pid, pinned=started.setup.cpu is not None)
        report = ProbeMonitor(started.process, place.duration_s, observer, tracer).wait(period_us)
        watched, load_held = is_watched(case.facts.host), loaded()
    started = targets.with_script_info(case, started, report.info)
    started, measurement = _read_back(case, request, place, started, report)
    load_lost = not load_held or report.info.get("load") == "lost"
    spikes = tracer.conclude() if tracer else None
    return ProbeOutcome(
        measurement, started.setup, started.caveats, report.cut_short, load_lost, spikes, watched
    )


def _cpus_to_measure(case: Case, request: MeasureRequest) -> CpuSet:
    cpus = case.cpus.realtime if request.on_realtime else CpuSet()
    # A trace follows one CPU.
    return cpus if request.every_cpu and not request.explain_spikes else CpuSet(sorted(cpus)[-1:])


def _read_back(
    case: Case, request: MeasureRequest, place: Placement, started: Started, report: ProbeReport
) -> tuple[Started, Measurement]:
    """Replace what was asked for by what was seen."""
    if request.target == "hw":
        measurement = firmware_target.with_rows(report.measurement, started)
        return started._replace(caveats=firmware_target.unreached(measurement, place)), measurement
    if request.target == "host":
        shown, core = claims.on_host(report, place.cpus, request.fifo), _co_kernel(case)
    else:
        listed = case.profile.realtime_vcpus if request.target == "ssh" else None
        shown = claims.in_guest(report, started.host_cpus, listed)
        core = report.info.get("core")
    setup = started.setup._replace(cpu=shown.highest_cpu, fifo=started.setup.fifo and shown.fifo)
    caveats = (*started.caveats, *shown.caveats, *claims.co_kernel_caveats(core, shown.measurement))
    return started._replace(setup=setup, caveats=caveats), shown.measurement


def _co_kernel(case: Case) -> str | None:
    if stated := if_known(co_kernel, case.facts):
        return stated.text
    return "EVL" if case.facts.host.peek_dir("/dev/evl") else None


def _on_host(
    case: Case, request: MeasureRequest, place: Placement, outlier_filter: OutlierFilter | None
) -> Callable[[], AbstractContextManager[Started]]:
    cgroup, host = None, case.facts.host
    if place.cpus and isinstance(host, LiveHost):
        # A process is in one cpuset, so CPUs with another owner go unmeasured.
        share = max(shares(case.facts, place.cpus), key=lambda share: len(share.cpus))
        place, cgroup = place._replace(cpus=share.cpus), share.cgroup and host.root + share.cgroup
    # A co-kernel's tool neither times its spikes nor runs under normal scheduling.
    core = _co_kernel(case) if request.fifo and not outlier_filter else None
    return partial(targets.on_host, place, request.fifo, outlier_filter, cgroup, core)


def _tracer(
    case: Case, request: MeasureRequest, place: Placement, budget_us: float
) -> AbstractContextManager[SpikeTracer | None]:
    """Refuse now, before a kernel is downloaded or anything is started."""
    if not request.explain_spikes:
        return nullcontext()
    if request.target not in ("guest", "host"):
        raise RttuneError(
            "Spikes are explained only for the throwaway guest and the host, not over --ssh.",
            "Run 'rttune measure host --explain-spikes' inside that guest for its own causes,\n"
            "and 'rttune vm trace' on its host for both sides.",
        )
    if place.cpu is None:
        raise RttuneError(
            "Explaining spikes takes a real-time CPU to trace, and there is no core to spare.",
            "Name one with --rt-cpus, or measure without explaining.",
        )
    if machine.in_container(case.facts):
        raise RttuneError(
            "Spikes cannot be explained in a container: a trace has the host's thread ids.",
            "Run rttune on the host.",
        )
    check_tracing(case.facts)
    if request.target == "host":
        find_program("awk")
    in_guest = request.target == "guest"
    return tracing_spikes(case.facts, place.cpu, place.housekeeping, budget_us, in_guest)


def _starter(
    case: Case,
    request: MeasureRequest,
    place: Placement,
    budget_us: float,
    observer: RunObserver,
    may_download: Callable[[str], bool],
) -> Callable[[], AbstractContextManager[Started]]:
    """Ask and refuse now, before any load is running."""
    outlier_filter = OutlierFilter(budget_us) if request.explain_spikes else None
    if request.target == "guest":
        kernel = guest_target.guest_kernel(request.kernel, may_download, observer)
        accel, tuned = request.accel, request.tuned_guest
        return partial(
            guest_target.in_throwaway_guest, place, kernel, accel, observer, tuned, outlier_filter
        )
    if request.target == "ssh":
        vcpus = case.profile.realtime_vcpus
        return partial(
            targets.over_ssh, place, request.ssh_target, request.load, vcpus, request.may_prompt
        )
    if request.target == "host":
        return _on_host(case, request, place, outlier_filter)
    if machine.user_id(case.facts) != 0:
        raise RttuneError("hwlatdetect needs root.", f"Run: {same_command_as_root()}")
    with suppress(NoEvidence):
        tracer = next((trace.tracer for trace in traces(case.facts) if not trace.instance), "nop")
        if tracer != "nop":
            raise RttuneError(
                f"The kernel's tracer is in use ({tracer}), and hwlatdetect would replace it.",
                "End that trace first.",
            )
    return partial(firmware_target.on_firmware, case.facts, place, budget_us)


def refuse_if_occupied(case: Case, request: MeasureRequest, tolerated: Vm | None = None) -> None:
    # Over SSH, the guest that occupies the CPUs is the very thing to measure.
    if request.force or request.target == "ssh":
        return
    # A guest is asked for its own workload. This machine's has only the load to fear.
    from_guest = request.target == "link" and bool(request.ssh_target)
    if from_guest and not request.load:
        return
    try:
        found = occupants(case, everywhere=bool(request.load) or request.target in ("hw", "link"))
        if from_guest:
            guests = {vm.pid for vm in running_vms(case.facts)}
            found = [task for task in found if task.pid not in guests]
    except NoEvidence as error:
        if machine.in_container(case.facts):
            return
        raise RttuneError(
            f"Cannot tell if the CPUs are in use: {error}.", "Or add --force."
        ) from None
    own = {os.getpid(), *(thread.pid for thread in (tolerated.threads if tolerated else ()))}
    names = [task.process_label for task in found if task.pid not in own]
    if names:
        raise RttuneError(
            f"The CPUs that this run would take are in use by {some(names)}.",
            "Stop that first, or choose other CPUs. 'rttune measure --force' measures anyway, "
            "and may make it miss its deadlines.",
        )


def _host_caveats(case: Case, request: MeasureRequest) -> list[str]:
    caveats = []
    here = request.target in ("host", "link", "command") and not request.ssh_target
    if not case.cpus.realtime and here:
        caveats.append("There is no core to spare, so the probe was not pinned.")
    if machine.in_container(case.facts):
        caveats.append("It ran in a container, which hides what else uses these CPUs.")
    with suppress(NoEvidence):
        # Inside the real-time guest, the virtual machine is the system under test.
        is_the_guest = here and case.profile.role == "guest"
        if is_the_guest and (execution := machine.execution(case.facts)) != "hardware":
            caveats.append(targets.EMULATED if execution == "emulated" else targets.MAYBE_EMULATED)
        elif machine.is_virtual(case.facts) and request.target != "guest" and not is_the_guest:
            caveats.append(
                "This host is itself a virtual machine, so its own host shapes the result."
            )
    return caveats
