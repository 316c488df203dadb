"""``rttune watch``"""

import json
import math
import os
import time

import click

from rttune.cli import options
from rttune.cli.output import Destination, print_page
from rttune.errors import RttuneError
from rttune.host.files import write_output
from rttune.host.records import as_document
from rttune.host.signals import stop_requests
from rttune.watch import watching
from rttune.watch.record import EXIT_CODES, WatchRecord
from rttune.watch.store import open_watch, store_watch


@click.command()
@options.seconds_option("duration", "How long to watch, such as 8h. Default: until Ctrl-C.")
@options.microseconds_option(
    "threshold", "Explain the delays above this, such as 50us. Default: the profile's budget."
)
@options.live_host_options
@click.option(
    "--show",
    metavar="FILE|ID|last",
    callback=options.an_input,
    help="Show a record, and watch nothing.",
)
@click.option("--quiet", "-q", is_flag=True, help="Do not print events as they happen.")
@options.target_options("table", "json", "prometheus")
def watch(
    duration_s: float | None,
    threshold_us: float | None,
    chosen: options.HostOptions,
    show: str | None,
    quiet: bool,
    target: Destination,
) -> int:
    """Record the running workload's delays, and what caused the worst.

    It starts no probe, and keeps off the real-time CPUs. Without root it gives the counters alone.
    The record is stored, and the file of -o is rewritten every few seconds. Exits 1 after a delay
    over the threshold or drift, and 3 if it could not see enough for a pass.

    \b
    Examples:
      sudo rttune watch --duration 8h --threshold 50us -o night.json
      rttune watch --show last
    """
    if show is not None:
        if duration_s or threshold_us or chosen.profile or chosen.rt_cpus:
            raise RttuneError(
                "--show prints a record as it was made.",
                "Leave out --duration, --threshold, --profile and --rt-cpus.",
            )
        return _conclude(open_watch(show), target)
    target.check_writable()
    subject = chosen.open()
    end_s = time.monotonic() + (duration_s or math.inf)
    if not quiet:
        click.echo("Watching. Ctrl-C ends it and shows the record.", err=True)
    with stop_requests() as stopped:
        record = watching.watch(
            subject,
            threshold_us or subject.case.profile.budget_us,
            go_on=lambda: not stopped() and time.monotonic() < end_s,
            announce=lambda news: None if quiet else _announce(news),
            publish=lambda so_far: _publish(so_far, target),
        )
        try:
            store_watch(record)
        finally:
            exit_code = _conclude(record, target)
    return exit_code


def _announce(news: watching.News) -> None:
    from rttune.watch.views.terminal import news_page

    print_page(news_page(news), stderr=True)


def _text(record: WatchRecord, format_name: str) -> str:
    if format_name == "json":
        return json.dumps(as_document(record), indent=2) + "\n"
    if format_name == "prometheus":
        from rttune.watch.views.prometheus import watch_prometheus

        return watch_prometheus(record)
    from rttune.render.page import as_text
    from rttune.watch.views.terminal import watch_page

    return as_text(watch_page(record))


def _publish(record: WatchRecord, target: Destination) -> None:
    """A pipe or a device gets only the final record."""
    if target.path and (os.path.isfile(target.path) or not os.path.exists(target.path)):
        write_output(target.path, _text(record, target.format).encode(errors="surrogateescape"))


def _conclude(record: WatchRecord, target: Destination) -> int:
    if target.format == "table":
        from rttune.watch.views.terminal import watch_page

        target.show(watch_page(record))
    else:
        target.write(_text(record, target.format))
    return EXIT_CODES[record.result]
