import click

from rttune.audit.catalogue import find_check
from rttune.cli import options
from rttune.cli.output import Destination


@click.command()
@click.argument("check_id", metavar="CHECK")
@options.host_options
@options.target_options("table", "json")
def explain(check_id: str, chosen: options.HostOptions, target: Destination) -> None:
    """Show why a check matters, this host's state, the fix by hand, its cost and the source.

    \b
    Example:
      rttune explain cpu.idle-states
    """
    subject = chosen.open()
    audit = subject.audit(only=[find_check(subject.catalogue, check_id).id])
    if target.format == "json":
        from rttune.audit.views.document import audit_document

        target.write_json(audit_document(audit))
    else:
        from rttune.audit.views.explain import explain_page

        target.show(explain_page(audit.results[0], audit.case))
