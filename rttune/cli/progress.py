"""Showing a run while it lasts, and letting the user end it without losing it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import click
from rich.filesize import decimal
from rich.progress import BarColumn, TaskID, TextColumn
from rich.progress import Progress as Bar

from rttune.cli.output import terminal
from rttune.host.signals import stop_requests
from rttune.latency.probe_output import Progress, RunObserver
from rttune.text import printable

_LOG_EVERY_S = 60


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(int(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        if minutes >= 60
        else f"{minutes}:{seconds:02}"
    )


class _Display:
    """A bar on a terminal, and a line a minute elsewhere. A terminal that has gone is no error."""

    def __init__(self, heading: Callable[[], str]) -> None:
        self._heading = heading
        columns = (BarColumn(), TextColumn("{task.description}", markup=False))
        self._bar = Bar(*columns, console=terminal(stderr=True), transient=True, auto_refresh=False)
        self._task: TaskID | None = None
        self._logged = 0

    def say(self, message: str) -> None:
        with suppress(OSError):
            if self._task is None:
                click.echo(printable(message), err=True)
            else:
                # Through its console, the bar moves below the message instead of staying above.
                self._bar.console.print(printable(message))

    def show(self, progress: Progress) -> None:
        worst = "no sample yet" if progress.worst_us is None else f"worst {progress.worst_us:g} us"
        if progress.printed_bytes is not None:
            worst = f"{decimal(progress.printed_bytes)} printed"
        text = f"{_clock(progress.elapsed_s)} of {_clock(progress.duration_s)}  {worst}"
        if progress.lost_frames:
            text += f"  {progress.lost_frames:,} lost"
        if heading := self._heading():
            text = f"{printable(heading)}  {text}"
        with suppress(OSError):
            if sys.stderr.isatty():
                if self._task is None:
                    self._task = self._bar.add_task(text, total=progress.duration_s)
                    self._bar.start()
                self._bar.update(
                    self._task, completed=progress.elapsed_s, description=text, refresh=True
                )
            elif progress.elapsed_s // _LOG_EVERY_S > self._logged:
                self._logged += 1
                self.say(text)

    def close(self) -> None:
        with suppress(OSError):
            if self._task is not None:
                self._bar.stop()


@contextmanager
def watching(heading: Callable[[], str] = str) -> Iterator[RunObserver]:
    """Ctrl-C, a dropped terminal and SIGTERM end the run in good order, and so keep it.

    ``heading`` names the part that is running, where there are several.
    """
    with stop_requests() as stopped, closing(_Display(heading)) as display:
        yield RunObserver(display.show, display.say, stopped)
