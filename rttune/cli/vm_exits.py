import click

from rttune.cli import options
from rttune.cli.output import Destination

_DEFAULT_DURATION_S = 10


@click.command()
@click.argument("name", metavar="[NAME|PID|FILE]", required=False)
@click.option("--duration", type=options.Duration(), help="How long to count. Default: 10s.")
@options.live_host_options
@options.target_options("table", "json", "markdown", "csv")
def exits(
    name: str | None,
    duration: float | None,
    chosen: options.HostOptions,
    target: Destination,
) -> int:
    """Count why a VM leaves its guest, and name the checks that help.

    A running VM is given by name or pid; without one, it is the profile's VM or the only one.
    That needs root, and leaves every other trace alone. Ctrl-C keeps what has been counted.

    FILE is a trace.dat, the text of 'trace-cmd report' or of tracefs, or - for standard input.

    Exits 3 when the count is incomplete: events were lost, or it was cut short.

    \b
    Examples:
      sudo rttune vm exits
      sudo rttune vm exits plc1 --duration 1m -o exits.json
      trace-cmd report | rttune vm exits -
    """
    from rttune.audit.results import EXIT_INCOMPLETE, EXIT_OK
    from rttune.cli.progress import watching
    from rttune.vm.tracing.exit_counting import count_live, count_saved, names_a_file
    from rttune.vm.tracing.traced_vm import choose_vm
    from rttune.vm.views.exits_pages import exits_csv, exits_markdown, exits_page

    target.check_writable()
    case = chosen.open().case
    if name is not None and names_a_file(case, name):
        if duration is not None:
            raise click.UsageError(
                "--duration is for a running VM. A saved trace is counted whole."
            )
        count = count_saved(name)
    else:
        traced = choose_vm(case, name)
        with watching() as watch:
            count = count_live(traced, duration or _DEFAULT_DURATION_S, watch)
    if target.format == "json":
        target.write_json(count)
    elif target.format == "table":
        target.show(exits_page(count))
    elif target.format == "markdown":
        target.write(exits_markdown(count))
    else:
        target.write(exits_csv(count))
        for caveat in count["caveats"]:
            click.echo(caveat, err=True)
    return EXIT_OK if count["complete"] else EXIT_INCOMPLETE
