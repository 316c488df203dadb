"""The user's own cycle test as the probe of a run."""

import os
import shutil
import time

from rttune.audit.rule import Case
from rttune.errors import RttuneError
from rttune.host import output_guard
from rttune.latency import command_ending
from rttune.latency.claims import NOT_SEEN
from rttune.latency.command_output import CommandOutput
from rttune.latency.command_process import run_program
from rttune.latency.command_supervisor import Ending, Orders
from rttune.latency.command_threads import Cycle
from rttune.latency.probe_output import RunObserver
from rttune.latency.readers.quantities import unit_named
from rttune.latency.request import MeasureRequest, ProbeOutcome
from rttune.latency.run import Measurement, Setup
from rttune.latency.targets import Placement, partition_of
from rttune.latency.wording import describe_seconds
from rttune.text import plural
from rttune.units import format_duration

# For the workers of the load to start: a short test would be over before them.
LOAD_SETTLE_S = 1.0


def check(request: MeasureRequest) -> str:
    """The program's path."""
    if not request.argv:
        raise RttuneError("No program is named.", "Run: rttune measure command -- PROGRAM")
    if request.reading.unit is not None:
        unit_named(request.reading.unit)  # refuses a wrong one before the program runs
    return _find(request.argv[0])


def _find(name: str) -> str:
    if found := shutil.which(name):
        output_guard.protect(found)
        return os.path.abspath(found)
    if os.path.isdir(name):
        raise RttuneError(f"'{name}' is a folder.", "Name the program in it.")
    if os.path.exists(name) and not os.access(name, os.X_OK):
        raise RttuneError(
            f"'{name}' is not executable.", "Use chmod +x, or put its interpreter before it."
        )
    remedy = "Give its path. sudo has a PATH of its own."
    if os.path.exists(name):
        remedy = f"Write ./{name} for the one in this folder."
    elif any(mark in name for mark in " |>"):
        remedy = "No shell is involved: give each word by itself, or use sh -c '...'."
    raise RttuneError(f"There is no program '{name}'.", remedy)


def probe(
    case: Case, request: MeasureRequest, place: Placement, observer: RunObserver, program: str
) -> ProbeOutcome:
    """``program`` is what ``check`` gave."""
    name = os.path.basename(program)
    if request.load:
        time.sleep(LOAD_SETTLE_S)
    if observer.cancelled():
        raise RttuneError(f"The run was stopped before {name} started.")
    reading = request.reading._replace(period_us=request.period_us, budget_us=request.budget_us)
    output = CommandOutput(reading, place.duration_s)
    orders = Orders(
        program,
        place.cpu,
        partition_of(case.facts, place.cpu),
        # On a housekeeping CPU, a program that spins at FIFO would starve the machine.
        0 if place.cpu is None else request.priority,
        place.duration_s,
        request.grace_s,
        output.path,
        output.errors_path,
        output.limit_bytes,
    )
    observer.say(_announcement(orders, name))
    try:
        ending, cycle = run_program(
            orders, request.argv, place.housekeeping, observer, request.unattended
        )
        if ending.left_behind:
            left = plural(ending.left_behind, "process", "processes")
            observer.say(f"{name} left {left} behind, which rttune has ended.")
        measured = _measurement(ending, orders, output, name)
    except RttuneError as error:
        raise output.kept(error) from None
    output.discard()
    if cycle and not cycle.locked:
        observer.say(f"{name} was not seen to lock its memory, which only it can do (mlockall).")
    return _outcome(case, request, orders, ending, cycle, measured)


def _announcement(orders: Orders, name: str) -> str:
    where = "unpinned" if orders.cpu is None else f"on CPU {orders.cpu}"
    policy = f"at FIFO {orders.priority}" if orders.priority else "under normal scheduling"
    limit = format_duration(orders.duration_s * 1e6)
    return f"Starting {name} {where}, {policy}. If it still runs after {limit}, it gets SIGINT."


def _measurement(ending: Ending, orders: Orders, output: CommandOutput, name: str) -> Measurement:
    command_ending.check_ending(ending, orders, name)
    if output.is_blank:
        lasted = describe_seconds(round(ending.lasted_s, 1))
        how = "was interrupted" if ending.interrupted else "ended"
        raise RttuneError(
            f"{name} printed nothing, and {how} after {lasted}.",
            "Its figures must go to standard output, and be flushed before a signal ends it.",
        )
    if ending.status:
        output.drop_cut_line()
    try:
        measured = output.read()
    except RttuneError as error:
        raise RttuneError(f"{name} cannot be scored: {error.cause}", error.remedy) from None
    command_ending.check_not_hung(ending, measured, name)
    return measured


def _outcome(
    case: Case,
    request: MeasureRequest,
    orders: Orders,
    ending: Ending,
    cycle: Cycle | None,
    measured: Measurement,
) -> ProbeOutcome:
    caveats, cpu = [], None
    if cycle is None:
        caveats.append("The program ended before rttune could see where and how it ran.")
    elif orders.cpu is not None:
        if not cycle.cpus <= case.cpus.realtime:
            caveats.append(
                f"{NOT_SEEN} CPU {orders.cpu}: the program moved its busiest thread "
                f"to {cycle.cpus.named()}."
            )
        elif len(cycle.cpus) == 1:
            cpu = min(cycle.cpus)
        if orders.priority and not cycle.realtime:
            caveats.append("The program's busiest thread did not keep a real-time policy.")
    if overclaim := command_ending.overclaim(ending, measured):
        caveats.append(overclaim)
    covered_s = command_ending.covered_s(measured) or ending.lasted_s
    measured = measured._replace(duration_s=round(min(covered_s, ending.lasted_s), 3))
    # Several samples to a period, as from several threads, do not tell their seconds.
    if len(measured.peaks_us) > ending.lasted_s + 2:
        measured = measured._replace(peaks_us=())
    # Nothing shows which thread took which of several series of samples.
    if cpu is not None and len(measured.thread_max_us) <= 1:
        measured = measured._replace(cpus=(measured.as_row(cpu),))
    setup = Setup(
        "command",
        orders.duration_s,
        cpu=cpu,
        fifo=cycle.realtime if cycle else None,
        command=public_command(orders.program, len(request.argv) - 1),
    )
    cut_short = "it was stopped" if ending.interrupted == "request" else None
    return ProbeOutcome(measured, setup, tuple(caveats), cut_short)


def public_command(program: str, arguments: int) -> str:
    """Everybody can read a stored run, and any argument or folder may be a secret."""
    name = os.fsencode(os.path.basename(program)).decode(errors="replace")
    return f"{name} ({plural(arguments, 'argument')}, not recorded)" if arguments else name
