from contextlib import suppress
from typing import Any

import click
from click.core import ParameterSource

from rttune.audit.results import EXIT_OK
from rttune.cli import asking, options
from rttune.cli.measure import force_option, guest_options, period_option
from rttune.cli.output import Destination, destination, print_page
from rttune.cli.probe_options import PROBE_OPTIONS, PROGRAM, probe_options
from rttune.cli.progress import watching
from rttune.errors import RttuneError
from rttune.latency.guest_target import guest_kernel
from rttune.latency.probe_choice import ProbeChoice
from rttune.latency.probe_output import RunObserver
from rttune.sweep.document import sweep_csv, sweep_document
from rttune.sweep.model import Sweep, exit_code
from rttune.sweep.planning import DEFAULT_PROBE, SweepRequest, plan_sweep
from rttune.sweep.ranking import contrast, require_comparable
from rttune.sweep.running import Sweeper
from rttune.sweep.store import only_sweep, open_sweep, stored_sweeps
from rttune.sweep.views.svg import sweep_svg
from rttune.sweep.views.terminal import list_page, plan_page, sweep_page
from rttune.text import printable

FORMATS = ("table", "json", "csv", "svg")
_SHOWING = {"--against", "--format", "--output", "--yes"}
_MEASURING = _SHOWING | {"--profile", "--rt-cpus", "--duration", "--budget", "--period", "--label"}
_GUEST = {"--accel", "--kernel"}
_MEASURING |= {"--force", "--restart", "--dry-run", *_GUEST, *PROBE_OPTIONS}
# What to do, with the options that go with it.
_MODES = {
    "--loads": _MEASURING,
    "--stressors": _MEASURING | {"--in", "--no-bus-cycles"},
    "--show": _SHOWING,
    "--list": set(),
}


@click.command()
@click.option("--loads", metavar="LIST", help="Numbers of fork-and-copy processes, such as 0-8.")
@click.option(
    "--stressors",
    multiple=True,
    metavar="LIST|all",
    callback=options.names,
    help="Stressors of stress-ng. 'all' leaves out those that can damage a host.",
)
@click.option(
    "--in",
    "place",
    type=click.Choice(["host", "guest"], case_sensitive=False),
    default="host",
    show_default=True,
    help="Where the stressors run.",
)
@options.seconds_option("duration", "How long to measure each point.", default="1m")
@options.live_host_options
@options.microseconds_option("budget", "The deadline of a wake-up. Default: the profile's.")
@period_option
@probe_options
@guest_options
@click.option("--no-bus-cycles", is_flag=True, help="Do not attach perf to the host's probe.")
@click.option("--label", default="", help="A name to find the sweep by.")
@click.option("--restart", is_flag=True, help="Start over instead of resuming.")
@force_option
@options.dry_run_option
@options.yes_option
@click.option(
    "--show", metavar="SWEEP", help="Measure nothing: show an id, a label, 'last' or a JSON export."
)
@click.option("--against", metavar="SWEEP", help="Add maxima and throughput against another sweep.")
@click.option("--list", "listing", is_flag=True, help="List the stored sweeps.")
@options.format_option(*FORMATS)
@options.output_option
def sweep(
    show: str | None,
    against: str | None,
    listing: bool,
    probe: ProbeChoice | None,
    format_name: str | None,
    output: str | None,
    **measuring: Any,
) -> int:
    """Measure under growing load, or under one stressor after another.

    The probe is the host's, unless you choose another. Each point is stored as it is done. After
    any interruption, the same command goes on where it stopped. Exits 1 if a run on the real-time
    CPU misses the budget, and 3 if the sweep is incomplete or not representative.

    \b
    Examples:
      sudo rttune measure sweep --loads 0-8 --profile bare-metal
      sudo rttune measure sweep --stressors all --in guest --label tuned
      sudo rttune measure sweep --stressors cpu,vm,hdd --ssh root@plc1
      rttune measure sweep --show tuned --against stock -o tuned.svg
    """
    probe = probe or DEFAULT_PROBE
    _check_options(click.get_current_context(), probe)
    result = destination(format_name, output, FORMATS)
    if listing:
        result.show(list_page(list(stored_sweeps())))
        return EXIT_OK
    result.check_writable()
    before = None if against is None else open_sweep(against)
    found = _measure(before, probe=probe, **measuring) if show is None else open_sweep(show)
    if found:
        # The terminal may be gone, but the sweep is stored.
        with suppress(OSError):
            _write(result, found, before)
    return exit_code(found) if found else EXIT_OK


def _check_options(context: click.Context, probe: ProbeChoice) -> None:
    given = {
        max(option.opts, key=len)
        for option in context.command.params
        if isinstance(option, click.Option)
        and context.get_parameter_source(option.name or "") == ParameterSource.COMMANDLINE
    }
    if probe.argv:
        given.add(PROGRAM)
    mode = next((name for name in _MODES if name in given), None)
    if mode is None or (mode == "--stressors" and not context.params["stressors"]):
        raise RttuneError(
            "There is nothing to sweep.",
            "Give --loads 0-8 or --stressors all, or --show last for an earlier sweep.",
        )
    if strays := given - _MODES[mode] - {mode}:
        raise RttuneError(f"{min(strays)} does not go with {mode}.", "Leave out one of them.")
    if (strays := given & _GUEST) and "guest" not in (context.params["place"], probe.target):
        either = "--in guest or " if mode == "--stressors" else ""
        raise RttuneError(
            f"{min(strays)} is for a guest.", f"Add {either}--probe guest, or leave it out."
        )
    if "--no-bus-cycles" in given and probe.target != "host":
        raise RttuneError(
            f"--no-bus-cycles does not go with --probe {probe.target}.",
            "Leave it out: bus cycles are counted for the host's probe alone.",
        )


def _measure(
    before: Sweep | None,
    chosen: options.HostOptions,
    no_bus_cycles: bool,
    force: bool,
    dry_run: bool,
    yes: bool,
    **asked: Any,
) -> Sweep | None:
    subject = chosen.open()
    request = SweepRequest(bus_cycles=not no_bus_cycles, **asked)
    if dry_run:
        plan = plan_sweep(subject, request)
        print_page(plan_page(plan.sweep, plan.passed_over))
        return None
    with only_sweep():
        plan = plan_sweep(subject, request)
        if before:
            require_comparable(plan.sweep, before)
        plan.probe.refuse_if_occupied(subject.case, force)
        print_page(plan_page(plan.sweep, plan.passed_over), stderr=True)
        asking.require_answer(yes, "start the sweep")
        if not yes:
            asking.ask("Go on?" if plan.sweep.points else "Start?")
        kernel = None
        if "guest" in (request.place, plan.probe.target):
            observer = RunObserver(say=lambda message: click.echo(printable(message), err=True))
            kernel = guest_kernel(request.kernel, lambda ask: yes or asking.confirm(ask), observer)
        sweeper = Sweeper(subject, plan, kernel, force)
        click.echo(err=True)
        with watching(sweeper.heading) as observer:
            done = sweeper.run(observer)
            observer.say("")
    return done


def _write(result: Destination, shown: Sweep, before: Sweep | None) -> None:
    against = contrast(shown, before) if before else None
    if result.format == "json":
        result.write_json(sweep_document(shown, against))
    elif result.format == "csv":
        result.write(sweep_csv(shown, against))
    elif result.format == "svg":
        result.write(sweep_svg(shown, against))
    else:
        result.show(sweep_page(shown, against))
