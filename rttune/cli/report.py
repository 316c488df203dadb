import os
import shlex

import click

from rttune.cli import options
from rttune.errors import RttuneError
from rttune.host.observations import DEFAULT_SAMPLE_S
from rttune.text import plural, printable
from rttune.ticket import reporting


@click.command()
@click.option(
    "-o", "--output", "folder", metavar="DIR", required=True, help="A new or empty folder."
)
@options.host_options
@click.option(
    "--run",
    "run_names",
    multiple=True,
    metavar="NAME",
    help="A stored run or a latency log. Repeatable. "
    f"Default: the last {reporting.RECENT_RUNS} stored runs; none with --from.",
)
@click.option(
    "--redact", is_flag=True, help="Take out host names, addresses, serials, UUIDs and secrets."
)
def report(
    folder: str,
    chosen: options.HostOptions,
    run_names: tuple[str, ...],
    redact: bool,
) -> None:
    """Write the evidence for a ticket: audit, snapshot, runs, watch and changes, with a page.

    Whoever gets the folder gets the same verdicts from 'rttune audit --from DIR'.

    \b
    Examples:
      sudo rttune report -o cell7
      sudo rttune report -o for-vendor --redact --run before --run after
    """
    if folder in ("", "-"):
        raise RttuneError("A report is a folder.", "Name a new one with -o DIR.")
    if chosen.source == "-" and "-" in run_names:
        raise RttuneError("Standard input can be read only once.", "Name the run by file.")
    reporting.check_folder(folder)
    subject = chosen.open(DEFAULT_SAMPLE_S)
    runs = reporting.named_runs(run_names, subject) if run_names else None
    made = reporting.make_report(subject, runs, redact)
    reporting.write_report(made, folder)
    contents = f"{plural(len(made.files), 'file')}, {plural(len(made.evidence.runs), 'run')}"
    lines = [
        f"Wrote {folder} ({contents}, {'' if made.evidence.redacted else 'not '}redacted)",
        *made.gaps,
        f"Read {os.path.join(folder, 'report.html')}, or paste summary.md into the ticket.",
        f"To check it: rttune audit --from {shlex.quote(folder)}",
    ]
    for line in lines:
        click.echo(printable(line), err=True)
