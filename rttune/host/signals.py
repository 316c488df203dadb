"""Handling signals otherwise, for a while or for good."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

Handler = Callable[[int, FrameType | None], object] | signal.Handlers

STOP_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


def handle(handler: Handler, *numbers: signal.Signals) -> None:
    """For the rest of this process."""
    for number in numbers:
        signal.signal(number, handler)


def ignore_stop_signals() -> None:
    """For a child that cleans up: systemd stops a session by signalling every process in it."""
    handle(signal.SIG_IGN, *STOP_SIGNALS)


@contextmanager
def handling(handler: Handler, *numbers: signal.Signals) -> Iterator[None]:
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)


def heeded_stop_signals() -> tuple[signal.Signals, ...]:
    """Under nohup a dropped terminal is meant to change nothing."""
    nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return (signal.SIGINT, signal.SIGTERM) if nohup else STOP_SIGNALS


@contextmanager
def stop_requests() -> Iterator[Callable[[], bool]]:
    """Gives a function that tells whether Ctrl-C, SIGTERM or a dropped terminal has come."""
    stop = threading.Event()
    with handling(lambda *_: stop.set(), *heeded_stop_signals()):
        yield stop.is_set
