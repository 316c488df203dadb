"""The options that choose the probe of a campaign, a search or a sweep."""

from typing import Any, get_args

import click

from rttune.cli import options
from rttune.errors import RttuneError
from rttune.latency.probe_choice import ProbeChoice, ProbeTarget
from rttune.latency.request import DEFAULT_GRACE_S, DEFAULT_PRIORITY

PROGRAM = "-- PROGRAM"
_OF_A_COMMAND = ("column", "unit", "decimal", "priority", "grace_s")
# By the field that it fills: an option's name, and the probes that it goes with.
_OPTIONS: dict[str, tuple[str, tuple[ProbeTarget, ...]]] = {
    "argv": (PROGRAM, ("command",)),
    "peer": ("--peer", ("link",)),
    "ssh_target": ("--ssh", ("ssh", "link")),
    **{field: (f"--{field.removesuffix('_s')}", ("command",)) for field in _OF_A_COMMAND},
}
PROBE_OPTIONS = {"--probe", *(name for name, _ in _OPTIONS.values())}


def _choice(probe: ProbeTarget | None, **values: Any) -> ProbeChoice | None:
    given = {field: value for field, value in values.items() if value not in (None, ())}
    if probe is None and not given:
        return None
    first, fitting = _OPTIONS[next(iter(given))] if given else ("", ())
    target, chooser = (probe, f"--probe {probe}") if probe else (fitting[0], first)
    for field, value in given.items():
        option, fitting = _OPTIONS[field]
        # An unset variable in a script must not fall back on another peer or machine.
        if value == "":
            raise RttuneError(f"{option} is empty.", "Give it a value, or leave it out.")
        if target not in fitting:
            raise RttuneError(
                f"{option} does not go with {chooser}.",
                f"It is for --probe {' or '.join(fitting)}. Leave out one of them.",
            )
    if target == "ssh" and "ssh_target" not in given:
        raise RttuneError("--probe ssh needs a guest to log in to.", "Add --ssh USER@HOST.")
    if target == "command" and "argv" not in given:
        raise RttuneError(f"{chooser} needs a program.", f"End the command with {PROGRAM}.")
    return ProbeChoice(target, **given)


class _ProgramArgument(click.Argument):
    """click drops the --, and a stray word must never be taken for a program to run as root."""

    def add_to_parser(self, parser: Any, ctx: click.Context) -> None:
        super().add_to_parser(parser, ctx)
        parse = parser.parse_args

        def parse_strictly(args: list[str]) -> Any:
            marked = args[args.index("--") + 1 :] if "--" in args else []
            parsed = parse(args=args)
            words = parsed[0].get(self.name)
            if isinstance(words, tuple) and list(words) != marked and not ctx.resilient_parsing:
                ctx.fail(f"Got unexpected extra argument ({next(iter(words), '--')})")
            return parsed

        parser.parse_args = parse_strictly


# The command gets ``probe``: a ProbeChoice, or None if no option has chosen one.
probe_options = options.together(
    click.option(
        "--probe",
        type=click.Choice(get_args(ProbeTarget), case_sensitive=False),
        help="What measures: cyclictest in a throwaway guest, in yours or on the host, ping on "
        f"the profile's link, or your program. --ssh, --peer and {PROGRAM} imply theirs.",
    ),
    click.option(
        "--ssh", "ssh_target", metavar="TARGET", help="Measure in your own guest, or ping from it."
    ),
    click.option("--peer", metavar="ADDRESS", help="The device to ping. Default: the profile's."),
    options.sample_options,
    click.option(
        "--priority",
        type=click.IntRange(0, 99),
        metavar="NUMBER",
        help=f"The FIFO priority of PROGRAM; 0 for none. Default: {DEFAULT_PRIORITY}.",
    ),
    options.seconds_option(
        "grace", f"How long PROGRAM has to stop after SIGINT. Default: {DEFAULT_GRACE_S:g}s."
    ),
    click.argument("argv", cls=_ProgramArgument, nargs=-1, metavar=f"[{PROGRAM} [ARGUMENT...]]"),
    options.combining(("probe", *_OPTIONS), _choice, into="probe"),
)
