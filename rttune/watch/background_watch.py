"""A watch in one thread that another thread looks at and stops, and what to know before one."""

import os
import threading
from contextlib import suppress

from rttune.errors import RttuneError
from rttune.facts.tracing import OWN_INSTANCE, TRACEFS
from rttune.host.base import NoEvidence
from rttune.host.live import LiveHost
from rttune.tuning.subject import Subject
from rttune.vm.tracing import instance
from rttune.watch import watching
from rttune.watch.record import WatchRecord
from rttune.watch.store import store_watch


class BackgroundWatch:
    """It never calls the other thread, so one that is busy or gone cannot hold the watch up."""

    def __init__(self, subject: Subject, threshold_us: float, closing: threading.Event) -> None:
        self.record: WatchRecord | None = None
        self.stored = False
        self._subject, self._threshold_us = subject, threshold_us
        self._closing, self._stopped = closing, threading.Event()

    def watch(self) -> WatchRecord:
        """After an error, what it had seen by then is stored, as a watch that did not end."""
        try:
            self.record = watching.watch(
                self._subject.looked_at_again(),
                self._threshold_us,
                go_on=lambda: not self.stopping,
                publish=self._publish,
            )
            return self.record
        finally:
            if self.record:
                store_watch(self.record)
                self.stored = True

    def stop(self) -> None:
        self._stopped.set()

    @property
    def stopping(self) -> bool:
        return self._stopped.is_set() or self._closing.is_set()

    def _publish(self, record: WatchRecord) -> None:
        self.record = record


def why_untimed(host: LiveHost) -> str | None:
    """Why a watch would give the counters alone, as far as that shows before it starts."""
    try:
        instance.require_tracefs(host.root)
    except RttuneError as error:
        return error.cause
    return None


def other_watcher(host: LiveHost) -> int | None:
    """A process that is timing delays. Its trace instances tell, to those who may list them."""
    with suppress(NoEvidence):
        for own in map(OWN_INSTANCE.fullmatch, host.peek_dir(f"{TRACEFS}/instances")):
            pid = int(own["pid"]) if own and own["purpose"] == "watch" else None
            if pid and pid != os.getpid() and host.value(f"/proc/{pid}/task/{pid}/stat"):
                return pid
    return None
