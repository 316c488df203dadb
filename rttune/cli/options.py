"""Options that mean the same in every command."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rttune.cli.output import destination
from rttune.host import output_guard
from rttune.host.base import Host
from rttune.host.files import refuse_link
from rttune.host.invocation import Selection
from rttune.host.live import LiveHost
from rttune.units import parse_duration_us

if TYPE_CHECKING:
    from rttune.host.writable import WritableHost
    from rttune.tuning.subject import Subject

F = TypeVar("F", bound=Callable[..., Any])


class Duration(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """A duration with a unit, converted to seconds."""

    name = "duration"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            seconds = parse_duration_us(str(value)) / 1e6
        except ValueError as error:
            self.fail(f"{error}.", param, ctx)
        if seconds <= 0:
            self.fail("it must be longer than zero.", param, ctx)
        return seconds


def an_output(ctx: click.Context, param: click.Parameter, path: str | None) -> str | None:
    """The callback of every option that names a file to write."""
    if path and path != "-" and not ctx.resilient_parsing:
        output_guard.claim(path)
        refuse_link(path)
    return path


def an_input(ctx: click.Context, param: click.Parameter, given: Any) -> Any:
    """The callback of what may name a folder, or a file that is read late or by another program."""
    for path in given if isinstance(given, tuple) else (given,):
        if path and path != "-":
            output_guard.protect(path)
    return given


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """Several options as one decorator, in the order of the help."""

    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def combining(fields: Sequence[str], build: Callable[..., Any], into: str) -> Callable[[Any], Any]:
    """The command gets one parameter, built of several. One that has no option is None."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def run(**given: Any) -> Any:
            parts = {field: given.pop(field, None) for field in fields}
            given[into] = build(**parts)
            return command(**given)

        return run

    return decorate


def seconds_option(name: str, help: str, default: str | None = None) -> Callable[[F], F]:
    return click.option(
        f"--{name}", f"{name}_s", type=Duration(), default=default, show_default=True, help=help
    )


def _microseconds(
    ctx: click.Context, param: click.Parameter, seconds: float | None
) -> float | None:
    # Unrounded, a budget could come back from seconds a hair under the maximum that it equals.
    return None if seconds is None else round(seconds * 1e6, 3)


def microseconds_option(name: str, help: str) -> Callable[[F], F]:
    return click.option(
        f"--{name}", f"{name}_us", type=Duration(), callback=_microseconds, help=help
    )


class HostOptions(Selection):
    """What --profile, --rt-cpus and --from have chosen."""

    def open(self, sample_s: float | None = None) -> "Subject":
        host = open_host(self.source, sample_s)
        # Imported while the sample runs, and so for free.
        from rttune.tuning.subject import open_subject

        return open_subject(host, self.profile, self.rt_cpus)


_with_chosen = combining(HostOptions._fields, HostOptions, into="chosen")
profile_option = click.option(
    "--profile",
    metavar="NAME|FILE",
    help="What the machine is for. Default: the applied profile, else kvm-host.",
)
rt_cpus_option = click.option(
    "--rt-cpus", metavar="LIST", help="The real-time CPUs, such as 2-3, in place of the profile's."
)
from_option = click.option(
    "--from",
    "source",
    metavar="SOURCE",
    callback=an_input,
    help="Read a snapshot, a report, a sosreport, or a directory or tar of proc/ and sys/.",
)
# With either of these, the command gets their HostOptions as ``chosen``.
host_options = together(profile_option, rt_cpus_option, from_option, _with_chosen)
live_host_options = together(profile_option, rt_cpus_option, _with_chosen)
# With a help text, it makes -o for a command that writes one file.
file_option = partial(click.option, "-o", "--output", metavar="FILE", callback=an_output)
output_option = file_option(
    help="Write to FILE; - is standard output. Its extension picks the format."
)
only_option = click.option(
    "--only", multiple=True, metavar="GLOB", help="Only these checks, such as 'irq.*'. Repeatable."
)
skip_option = click.option(
    "--skip", multiple=True, metavar="GLOB", help="Leave out these checks. Repeatable."
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Show what would be done, and change nothing."
)
# How a result is read and judged. Their parameters are the fields of ReadOptions.
sample_options = together(
    click.option("--column", metavar="NAME|NUMBER", help="The column of a CSV with the samples."),
    click.option("--unit", metavar="UNIT", help="The unit of bare samples: ns, us, ms or s."),
    click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        help="The decimal mark of samples such as 12.500 or 1,234. The other groups thousands.",
    ),
)
reading_options = together(
    microseconds_option(
        "budget", "The latency allowed, such as 50us. Default: a run's own, else the profile's."
    ),
    microseconds_option("period", "The period of a log that states none, to count overruns."),
    profile_option,
    sample_options,
)


def names(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    """The callback of an option that takes names, repeated or separated by commas."""
    words = (name.strip().lower() for item in given for name in item.split(","))
    return tuple(dict.fromkeys(filter(None, words)))


# With a help text, it makes --load.
load_option = partial(click.option, "--load", multiple=True, metavar="NAME", callback=names)


def format_option(*formats: str) -> Callable[[F], F]:
    return click.option(
        "--format",
        "format_name",
        type=click.Choice(formats, case_sensitive=False),
        help=f"Default: {formats[0]}.",
    )


def target_options(*formats: str, to_file: bool = True) -> Callable[[F], F]:
    """--format and, if ``to_file``, -o. The command gets their Destination as ``target``."""
    build = partial(destination, formats=formats)
    with_target = combining(("format_name", "output"), build, into="target")
    if to_file:
        return together(format_option(*formats), output_option, with_target)
    return together(format_option(*formats), with_target)


def open_writable_host() -> "WritableHost":
    """This machine, for a command that changes it. It is refused without root."""
    from rttune.host.writable import WritableHost
    from rttune.tuning.preconditions import require_writable

    return require_writable(click.get_current_context().obj or WritableHost())


def open_host(source: str | None, sample_s: float | None = None) -> Host:
    """The dump that --from names, else this machine, or the stand-in that a test passes as obj."""
    if source is not None:
        from rttune.host.sources import open_dump

        return open_dump(source)
    host = click.get_current_context().find_object(LiveHost) or LiveHost()
    if sample_s is not None:
        host.start_sample(sample_s)
    return host
