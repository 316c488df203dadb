from typing import Any

import click

from rttune.cli import options
from rttune.cli.measure import FORMATS, force_option, measure_and_show
from rttune.cli.output import Destination
from rttune.latency import measuring
from rttune.latency.request import DEFAULT_GRACE_S, DEFAULT_PRIORITY
from rttune.latency.store import ReadOptions


# What follows PROGRAM is its own, even without the --.
@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("argv", nargs=-1, required=True, metavar="-- PROGRAM [ARGUMENT...]")
@options.live_host_options
@options.seconds_option("duration", "When a program that still runs gets SIGINT.", default="1m")
@options.seconds_option(
    "grace", "How long it then has to stop, before it is killed.", default=f"{DEFAULT_GRACE_S:g}s"
)
@click.option(
    "--priority",
    type=click.IntRange(0, 99),
    default=DEFAULT_PRIORITY,
    show_default=True,
    metavar="NUMBER",
    help="The FIFO priority that it starts with. 0 leaves the policy to the program.",
)
@options.microseconds_option("budget", "The worst latency that passes. Default: the profile's.")
@options.microseconds_option("period", "The program's own period, if its output states none.")
@options.sample_options
@options.load_option(
    help="Load for the other CPUs: cpu, memory, io, a stress-ng stressor, or none. Repeatable. "
    "Default: the profile's.",
)
@click.option("--label", default="", help="A name to find and compare the run by.")
@force_option
@options.target_options(*FORMATS)
def command(
    chosen: options.HostOptions,
    column: str | None,
    unit: str | None,
    decimal: str | None,
    target: Destination,
    **given: Any,
) -> int:
    """Run your own cycle test under load, and score what it prints.

    PROGRAM runs as you, without a shell or an input, on the highest real-time CPU. Its standard
    output may be anything that 'rttune score' reads. Its arguments are not stored.

    Exits 2 if it hangs, crashes, exits with an error or prints no result. Its output is then kept
    in a file, and none of its processes is left.

    \b
    Examples:
      sudo rttune measure command --budget 4ms --duration 1h -- ./actuator-test -n 1000
      sudo rttune measure command --period 1ms --unit ns --duration 10m -- ./ecat-cycle enp3s0
    """
    reading = ReadOptions(column=column, unit=unit, decimal=decimal)
    request = measuring.MeasureRequest("command", reading=reading, **given)
    return measure_and_show(request, chosen, target)
