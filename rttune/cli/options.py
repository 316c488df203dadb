"""Options that mean the same in every command."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rttune.host import output_guard
from rttune.host.base import Host
from rttune.host.files import refuse_link
from rttune.host.live import LiveHost
from rttune.units import parse_duration_us

if TYPE_CHECKING:
    from rttune.host.writable import WritableHost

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
output_option = click.option(
    "-o",
    "--output",
    metavar="FILE",
    callback=an_output,
    help="Write to FILE; - is standard output. Its extension picks the format.",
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


def names(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    """The callback of an option that takes names, repeated or separated by commas."""
    words = (name.strip().lower() for item in given for name in item.split(","))
    return tuple(dict.fromkeys(filter(None, words)))


def host_options(command: F) -> F:
    return profile_option(rt_cpus_option(from_option(command)))


def format_option(*formats: str) -> Callable[[F], F]:
    return click.option(
        "--format",
        "format_name",
        type=click.Choice(formats, case_sensitive=False),
        help=f"Default: {formats[0]}.",
    )


def open_writable_host() -> "WritableHost":
    """This machine, for a command that changes it. It is refused without root."""
    from rttune.host.writable import WritableHost
    from rttune.tuning.preconditions import require_writable

    host = click.get_current_context().obj or WritableHost()
    assert isinstance(host, WritableHost)
    require_writable(host)
    return host


def open_host(source: str | None, sample_s: float | None = None) -> Host:
    """The dump that --from names, else this machine, or the stand-in that a test passes as obj."""
    if source is not None:
        from rttune.host.sources import open_dump

        return open_dump(source)
    host = click.get_current_context().find_object(LiveHost) or LiveHost()
    if sample_s is not None:
        host.start_sample(sample_s)
    return host
