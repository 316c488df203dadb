import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

from rttune.cli import asking, options
from rttune.cli.lazy_group import LazyGroup
from rttune.cli.output import Destination, destination
from rttune.cli.progress import watching
from rttune.errors import RttuneError
from rttune.host.observations import DEFAULT_SAMPLE_S
from rttune.host.signals import handling
from rttune.latency import measuring
from rttune.latency.run import Target
from rttune.latency.run_document import run_document
from rttune.latency.scoring import exit_code
from rttune.latency.targets import Accel
from rttune.latency.views.run_terminal import run_page

FORMATS = ("table", "json")

period_option = options.microseconds_option(
    "period", "Time between wake-ups. Default: the profile's."
)
force_option = click.option(
    "--force", is_flag=True, help="Measure although a workload is on the CPUs."
)
explain_option = click.option(
    "--explain-spikes",
    is_flag=True,
    help="Trace the measured CPU, and say what held it during the worst samples over budget. "
    "Needs root. Tracing adds latency, so the run is not representative.",
)
guest_options = options.together(
    click.option(
        "--accel",
        type=click.Choice(["auto", "kvm", "tcg"], case_sensitive=False),
        default="auto",
        help="auto, the default, falls back on emulation (tcg) where KVM does not work.",
    ),
    click.option(
        "--kernel",
        metavar="FILE",
        callback=options.an_input,
        help="The guest's kernel. Default: one from /boot.",
    ),
)


def _run_options(budget: str, load: str) -> Callable[[options.F], options.F]:
    return options.together(
        options.live_host_options,
        options.seconds_option("duration", "How long to measure.", default="1m"),
        options.microseconds_option("budget", budget),
        options.load_option(
            help="Load for the other CPUs: cpu, memory, io, or a stress-ng stressor. " + load,
        ),
        click.option("--label", default="", help="A name to find and compare the run by."),
        force_option,
        options.yes_option,
        options.format_option(*FORMATS),
        options.output_option,
    )


run_options = _run_options("The worst latency that passes. Default: the profile's.", "Repeatable.")


@click.group(
    cls=LazyGroup,
    lazy={"command": "rttune.cli.measure_command", "sweep": "rttune.cli.measure_sweep"},
    summaries={"sweep": "Measure under growing load, or under one stressor after another."},
)
def measure() -> None:
    """Measure latency, score it against the profile's budget, and store the run.

    Exits 0 within the budget, 1 over it, and 3 for a run that is not representative. Ctrl-C ends
    a run early and keeps it.

    \b
    Example:
      sudo rttune measure guest --duration 10m --load cpu,memory,io --label tuned
    """


@measure.command()
@run_options
@period_option
@explain_option
@guest_options
@click.option("--ssh", metavar="TARGET", help="Measure your own guest instead, over SSH.")
def guest(accel: Accel, kernel: str | None, ssh: str | None, **common: Any) -> int:
    """Measure in a throwaway KVM guest, or with --ssh in your own.

    \b
    Examples:
      sudo rttune measure guest
      sudo rttune measure guest --explain-spikes --load io
      rttune measure guest --ssh root@plc1 --duration 10m
    """
    if ssh is None:
        return _run("guest", accel=accel, kernel=kernel, **common)
    if accel != "auto" or kernel:
        raise RttuneError("--accel and --kernel do not go with --ssh.", "Leave them out.")
    return _run("ssh", ssh_target=ssh, **common)


@measure.command()
@run_options
@period_option
@explain_option
def host(**common: Any) -> int:
    """Measure every real-time CPU of this machine at once.

    \b
    Example:
      sudo rttune measure host --profile bare-metal --load cpu
    """
    return _run("host", **common)


@measure.command()
@run_options
def hw(**common: Any) -> int:
    """Look for firmware stalls with hwlatdetect. It blocks interrupts on each CPU in turn.

    \b
    Example:
      sudo rttune measure hw --duration 10m
    """
    return _run("hw", **common)


@measure.command()
@click.option("--peer", metavar="ADDRESS", help="The device to ping. Default: the profile's.")
@click.option("--ssh", metavar="TARGET", help="Ping from your own guest instead, over SSH.")
@_run_options(
    "The longest round trip that passes. Default: the link's.",
    "Repeatable. Default: the profile's; 'none' for no load.",
)
@options.microseconds_option("period", "Time between frames. Default: the link's.")
def link(peer: str | None, ssh: str | None, **common: Any) -> int:
    """Measure round trips and loss on the profile's link, with ping.

    It sends only to the peer that you name, and only through the interface of the profile's
    [link]. A lost frame fails the run.

    \b
    Examples:
      sudo rttune measure link --profile cell.toml --duration 10m
      sudo rttune measure link --peer 192.0.2.2 --ssh root@plc1
    """
    # An unset variable in a script must not fall back on another peer or machine.
    for option, given in {"--peer": peer, "--ssh": ssh}.items():
        if given == "":
            raise RttuneError(f"{option} is empty.", "Give it a value, or leave it out.")
    return _run("link", peer=peer or "", ssh_target=ssh or "", **common)


def _run(
    target: Target,
    chosen: options.HostOptions,
    yes: bool,
    format_name: str | None,
    output: str | None,
    **request: Any,
) -> int:
    def may_download(question: str) -> bool:
        if yes or not asking.has_terminal():
            return yes
        # At a question, Ctrl-C means no.
        with handling(signal.default_int_handler, signal.SIGINT):
            return asking.confirm(question)

    result = destination(format_name, output, FORMATS)
    return measure_and_show(
        measuring.MeasureRequest(target, **request), chosen, result, may_download
    )


def measure_and_show(
    request: measuring.MeasureRequest,
    chosen: options.HostOptions,
    result: Destination,
    may_download: Callable[[str], bool] = lambda question: False,
) -> int:
    result.check_writable()
    subject = chosen.open(DEFAULT_SAMPLE_S)
    with watching() as observer:
        run = measuring.measure(subject, request, observer, may_download)
    # The terminal may be gone, but the run is stored.
    with suppress(OSError):
        if result.format == "json":
            result.write_json(run_document(run))
        else:
            result.show(run_page(run))
    return exit_code(run)
