"""``rttune irq``"""

import json
import time
from collections.abc import Iterator
from contextlib import suppress

import click

from rttune.cli import options, streams
from rttune.cli.output import Destination, terminal
from rttune.errors import RttuneError
from rttune.irq.matrix import IrqMatrix
from rttune.irq.monitor import IrqMonitor

_DEFAULT_INTERVAL_S, _SHORTEST_INTERVAL_S, _LONGEST_INTERVAL_S = 1.0, 0.05, 3600.0


@click.command()
@options.host_options
@click.option("--all", "show_all", is_flag=True, help="List every queue, and idle rows too.")
@click.option("--watch", is_flag=True, help="Show interrupts per second until Ctrl-C.")
@click.option("--interval", type=options.Duration(), help="Time between frames. Default: 1s.")
@options.target_options("table", "json", "markdown", "csv")
def irq(
    chosen: options.HostOptions,
    show_all: bool,
    watch: bool,
    interval: float | None,
    target: Destination,
) -> None:
    """Show which CPU serves which interrupt.

    Each IRQ comes with the CPUs it is allowed on, those it is effective on, and its counts. The
    table folds what does not fit; JSON, Markdown and CSV hold every IRQ and CPU. With --watch,
    JSON is one document a line.

    \b
    Examples:
      rttune irq --rt-cpus 2-3
      rttune irq --watch --interval 500ms
      rttune irq --from plc1.tar.gz -o irqs.csv
    """
    if watch:
        interval = interval or _DEFAULT_INTERVAL_S
        _refuse_unwatchable(chosen.source, target, interval)
    elif interval is not None:
        raise RttuneError("--interval is the time between the frames of a watch.", "Add --watch.")
    monitor = IrqMonitor(chosen.open().case)
    matrix = monitor.read()
    if interval is None:
        _report(matrix, target, show_all)
        return
    with suppress(KeyboardInterrupt):
        _watch(matrix, _frames(monitor, interval), target, show_all)


def _refuse_unwatchable(source: str | None, target: Destination, interval_s: float) -> None:
    if source is not None:
        raise RttuneError(
            "--watch needs a running machine, and the counters of a dump stand still.",
            "Leave out --watch or --from.",
        )
    if target.path is not None or target.format not in ("table", "json"):
        raise RttuneError(
            "--watch writes a table or JSON to standard output.",
            "To keep the frames, use: rttune irq --watch --format json > FILE",
        )
    if not _SHORTEST_INTERVAL_S <= interval_s <= _LONGEST_INTERVAL_S:
        raise RttuneError("--interval is out of range.", "Choose from 50ms to 1h.")


def _report(matrix: IrqMatrix, target: Destination, show_all: bool) -> None:
    if target.format == "table":
        from rttune.irq.views.table import IrqTable

        target.show(IrqTable(matrix, show_all))
    elif target.format == "json":
        from rttune.irq.views.document import irq_document

        target.write_json(irq_document(matrix))
    else:
        from rttune.irq.views.sheets import irq_csv, irq_markdown

        target.write(irq_csv(matrix) if target.format == "csv" else irq_markdown(matrix))


def _frames(monitor: IrqMonitor, interval_s: float) -> Iterator[IrqMatrix]:
    while streams.has_reader():
        time.sleep(interval_s)
        yield monitor.read()


def _watch(
    first: IrqMatrix, frames: Iterator[IrqMatrix], target: Destination, show_all: bool
) -> None:
    from rich.live import Live

    from rttune.irq.views.document import irq_document
    from rttune.irq.views.table import IrqTable

    console = terminal()
    if target.format == "json":
        for matrix in frames:
            target.write(json.dumps(irq_document(matrix)) + "\n")
    elif console.is_interactive:
        since_boot = IrqTable(first, show_all, fit_height=True)
        with Live(since_boot, console=console, auto_refresh=False) as live:
            for matrix in frames:
                live.update(IrqTable(matrix, show_all, fit_height=True), refresh=True)
    else:
        for matrix in frames:
            console.print(IrqTable(matrix, show_all))
            console.print()
