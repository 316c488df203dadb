from typing import TYPE_CHECKING

import click

from rttune.cli import options
from rttune.cli.output import Destination

if TYPE_CHECKING:
    from rttune.audit.verdicts import Impact

FORMATS = ("table", "json", "markdown", "html", "junit", "prometheus")


@click.command()
@options.host_options
@options.only_option
@options.skip_option
@click.option(
    "--fail-on",
    type=click.Choice(["critical", "major", "minor"], case_sensitive=False),
    default="major",
    show_default=True,
    help="The lowest impact whose miss gives exit code 1.",
)
@click.option("--all", "show_all", is_flag=True, help="Also list what passes or does not apply.")
@options.seconds_option("sample", "How long to watch the interrupt counters.", default="200ms")
@options.target_options(*FORMATS)
def audit(
    chosen: options.HostOptions,
    only: tuple[str, ...],
    skip: tuple[str, ...],
    fail_on: "Impact",
    show_all: bool,
    sample_s: float,
    target: Destination,
) -> int:
    """Judge this machine, or a dump of one, for real-time work. It changes nothing.

    Exits 0 when nothing fails, 1 on findings, 2 when it cannot run, and 3 when a critical check
    is unknown or a reboot is pending. In JUnit, what gives 1 is a failure and what gives 3 is an
    error; whatever else did not pass is skipped.

    \b
    Examples:
      rttune audit
      rttune audit --profile bare-metal --rt-cpus 2-3 --only 'irq.*'
      rttune audit --from cell7.tar.gz -o cell7.html
      rttune audit --fail-on critical -o junit.xml
      rttune audit -o /var/lib/prometheus/node-exporter/rttune.prom
    """
    subject = chosen.open(sample_s)
    if target.format == "json":
        from rttune.audit.views.document import audit_document

        result = subject.audit(only, skip)
        target.write_json(audit_document(result))
    elif target.format == "table":
        from rttune.audit.views.terminal import audit_page
        from rttune.tuning.next_steps import after_audit

        result = subject.audit(only, skip)
        steps = after_audit(result, subject, chosen)
        target.show(audit_page(result, show_all, steps))
    else:
        from rttune.ticket.audit_formats import renderers

        result = subject.audit(only, skip)
        target.write(renderers(fail_on, show_all)[target.format](result))
    return result.exit_code(fail_on)
