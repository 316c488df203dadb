"""Round trips to the peer of the profile's link, from this machine or from the user's guest."""

import fcntl
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from rttune.audit.link_peer import check_peer
from rttune.audit.profile import Profile
from rttune.audit.rule import Case
from rttune.errors import RttuneError, as_user_error
from rttune.facts.cpuset import CpuSet
from rttune.latency import link_script, loads, targets
from rttune.latency.claims import not_seen_on
from rttune.latency.link_monitor import LinkMonitor
from rttune.latency.link_script import PRIORITY, PingOrders
from rttune.latency.link_survey import SHORTEST_PERIOD_US, Survey
from rttune.latency.probe_output import ProbeReport, RunObserver
from rttune.latency.request import MeasureRequest, ProbeOutcome
from rttune.latency.run import Measurement, Setup
from rttune.latency.targets import Placement, Started
from rttune.units import format_duration

# busybox sets its timer anew at each frame, so every period is longer by a wake-up.
_SLOWEST_PACE = 1.2
_START_UP_S = 0.1
_PIPE_BYTES = 1 << 20
_SPINS = (
    "iputils' ping spins between frames, so RT throttling may stop it and spoil a round trip. "
    "With busybox installed, rttune uses that one, which sleeps."
)


def with_defaults(request: MeasureRequest, profile: Profile) -> MeasureRequest:
    """The peer, period and budget of the profile's link, and the profile's load."""
    if profile.link is None:
        raise RttuneError(
            f"The profile {profile.name} names no link.",
            'Add [link] with interface = "NAME" to a profile of your own, and pass --profile.',
        )
    period_us = request.period_us or profile.link.period_us
    if period_us < SHORTEST_PERIOD_US:
        raise RttuneError(
            f"A period of {format_duration(period_us)} is too short for ping.",
            f"Pass --period {SHORTEST_PERIOD_US}us or more, or use 'rttune measure command'.",
        )
    return request._replace(
        peer=checked_peer(request.peer or profile.link.peer),
        period_us=period_us,
        budget_us=request.budget_us or profile.link.budget_us,
        load=loads.chosen(request.load, profile.load),
    )


def checked_peer(named: str | None) -> str:
    remedy = "Pass --peer ADDRESS, or set link.peer in the profile."
    if not named:
        raise RttuneError("No peer is named, and rttune never looks for one.", remedy)
    with as_user_error(ValueError, remedy=remedy):
        return check_peer(named)


def _start(
    case: Case, request: MeasureRequest, place: Placement, interface: str
) -> "subprocess.Popen[bytes]":
    if request.ssh_target:
        load = loads.guest_options(request.load, place.duration_s)
        script = link_script.in_guest(interface, request.peer, case.profile.realtime_vcpus, load)
        process = targets.shell_over_ssh(
            script, request.ssh_target, place.housekeeping, request.may_prompt
        )
    else:
        script = link_script.on_host(interface, request.peer, place.cpus, place.housekeeping)
        process = targets.shell(script, os.environ.get("PATH", os.defpath), place.housekeeping)
    # A ping that waits to print also keeps its replies waiting, and the load delays this reader.
    with suppress(OSError):
        assert process.stdout is not None
        fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return process


@contextmanager
def surveyed(
    case: Case, request: MeasureRequest, place: Placement, observer: RunObserver
) -> Iterator[Callable[[], ProbeOutcome]]:
    """Refuse, or give the function that pings. Until that is called, the peer is sent nothing."""
    assert case.profile.link is not None
    interface, survey = case.profile.link.interface, Survey(request.ssh_target)
    setup = Setup(
        "link",
        place.duration_s,
        ssh_target=request.ssh_target or None,
        interface=interface,
        peer=request.peer,
    )
    with targets.running(_start(case, request, place, interface), setup) as started:
        monitor = LinkMonitor(started.process, survey, observer)
        monitor.await_survey()
        survey.check_tools()
        survey.check_route(interface, request.peer)
        if not request.force:
            survey.check_unoccupied()
        pinger, cpu = survey.pinger(request.peer, place.period_us, place.duration_s), survey.cpu()
        # A spinner under FIFO would lock out whatever keeps house on that CPU.
        fifo = not (pinger.spins and cpu in survey.others)
        if pinger.spins and fifo and survey.throttles:
            observer.say(_SPINS)
        cgroup = None if request.ssh_target else targets.partition_of(case.facts, cpu)
        orders = PingOrders(pinger.program, pinger.options, cpu, fifo, cgroup)
        ping = partial(monitor.ping, orders, place.period_us, place.duration_s)
        yield lambda: _outcome(case, started, cpu, ping())


def _outcome(case: Case, started: Started, wanted: int | None, report: ProbeReport) -> ProbeOutcome:
    """Only what was read back is claimed."""
    started = targets.with_script_info(case, started, report.info)
    measured, seen, in_guest = report.measurement, report.seen[0], bool(started.setup.ssh_target)
    cpu = wanted if seen.cpu == wanted else None
    row = measured.as_row(cpu)
    if in_guest and cpu is not None:
        row = row._replace(cpu=started.host_cpus.get(cpu), vcpu=cpu)
    setup = started.setup._replace(cpu=row.cpu, fifo=seen.fifo_priority == PRIORITY)
    caveats = list(started.caveats)
    if wanted is not None and cpu is None:
        caveats.append(not_seen_on(CpuSet([wanted]), in_guest))
    elif in_guest and wanted is None:
        caveats.append("No vCPU of vm.realtime_vcpus is online, so the probe was not pinned.")
    if not setup.fifo:
        caveats.append(f"The probe was not seen to run at FIFO {PRIORITY} throughout.")
    if not report.cut_short and (pace := _slow_pace(measured)):
        caveats.append(pace)
    measured, load_lost = measured._replace(cpus=(row,)), report.info.get("load") == "lost"
    return ProbeOutcome(measured, setup, tuple(caveats), report.cut_short, load_lost)


def _slow_pace(measured: Measurement) -> str | None:
    """iputils waits 10 ms after a loss. That is no doubt about a run which the loss fails."""
    if measured.lost_frames or not (measured.samples and measured.period_us):
        return None
    lasted_us = (measured.duration_s or 0) * 1e6
    if measured.samples * measured.period_us * _SLOWEST_PACE >= lasted_us - _START_UP_S * 1e6:
        return None
    kept, asked = float(f"{lasted_us / measured.samples:.3g}"), measured.period_us
    return f"ping sent a frame every {format_duration(kept)}, not every {format_duration(asked)}."
