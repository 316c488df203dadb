import click

from rttune.cli import options
from rttune.cli.output import Destination
from rttune.host.observations import DEFAULT_SAMPLE_S
from rttune.host.sources import open_dump
from rttune.signoff.drift.baseline import drift_since
from rttune.signoff.signed import signed_baseline
from rttune.signoff.views.drift_document import drift_document
from rttune.signoff.views.drift_terminal import drift_page


@click.command()
@click.argument("baseline", required=False, callback=options.an_input)
@options.host_options
@options.target_options("table", "json")
def drift(baseline: str | None, chosen: options.HostOptions, target: Destination) -> int:
    """Show what has changed since BASELINE, a snapshot or a report, and who probably changed it.

    The default is the latest sign-off. Both are judged by the baseline's profile and CPUs.
    Exits 1 if the machine has drifted.

    \b
    Examples:
      sudo rttune drift
      rttune drift march.tar.gz --from june.tar.gz
    """
    now = options.open_host(chosen.source, DEFAULT_SAMPLE_S)
    before = open_dump(signed_baseline() if baseline is None else baseline)
    found = drift_since(before, now, chosen.profile, chosen.rt_cpus)
    if target.format == "json":
        target.write_json(drift_document(found))
    else:
        target.show(drift_page(found))
    return found.exit_code
