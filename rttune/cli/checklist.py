from typing import Any

import click

from rttune.cli import options
from rttune.cli.output import Destination
from rttune.host.observations import DEFAULT_SAMPLE_S
from rttune.latency.store import ReadOptions
from rttune.signoff.gather import make_checklist
from rttune.signoff.machine import FIRMWARE_ITEMS
from rttune.signoff.next_steps import after_checklist
from rttune.signoff.views import checklist_pages
from rttune.signoff.views.checklist_document import checklist_document
from rttune.text import printable


@click.command()
@options.host_options
@click.option(
    "--confirm",
    multiple=True,
    metavar="ITEM",
    callback=options.names,
    help="A firmware item that the machine does not show, and that you have looked at: "
    f"{', '.join(FIRMWARE_ITEMS)}. Repeatable.",
)
@click.option("--by", metavar="NAME", help="Who confirms; printed in the signature block.")
@click.option(
    "--run",
    "runs",
    multiple=True,
    metavar="RUN",
    help="A log, or a run's file, id or label. Default: every stored run, or those of a report.",
)
@click.option(
    "--attest",
    is_flag=True,
    help="Take the word of --by for what the log of --run cannot show: where and how it was made.",
)
@click.option(
    "--sign",
    is_flag=True,
    help="Keep the page under the name of --by, with a report as the baseline for drift.",
)
@options.sample_options
@options.microseconds_option("period", "The period of a log that states none.")
@options.target_options("table", "json", "markdown", "html")
def checklist(
    chosen: options.HostOptions,
    confirm: tuple[str, ...],
    by: str | None,
    runs: tuple[str, ...],
    attest: bool,
    sign: bool,
    target: Destination,
    **how: Any,
) -> int:
    """Say go or no-go for deployment, with every reason.

    Exits 0 for go, 1 when something is wrong, and 3 when only evidence is missing.

    \b
    Examples:
      sudo rttune checklist
      sudo rttune checklist --confirm smt,frequency,c-states,smi --sign --by "A. Name"
      sudo rttune checklist --run vxworks.csv --attest --by "A. Name"
    """
    subject = chosen.open(DEFAULT_SAMPLE_S)
    if sign:
        from rttune.ticket import signing

        signing.refuse_to_sign(subject, by)
    result = make_checklist(subject, confirm, by, runs, ReadOptions(**how), attest)
    if sign:
        signed = signing.sign(subject, result)
        click.echo(f"Signed. The page is {printable(str(signed.page))}", err=True)
    if target.format == "json":
        target.write_json(checklist_document(result))
    elif target.format == "markdown":
        target.write(checklist_pages.checklist_markdown(result))
    elif target.format == "html":
        target.write(checklist_pages.checklist_html(result))
    else:
        steps = after_checklist(result, chosen)
        target.show(checklist_pages.checklist_page(result, steps))
    if target.path:
        click.echo(checklist_pages.verdict(result), err=True)
    return result.exit_code
