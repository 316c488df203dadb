"""When the firmware interrupted the machine, as closely as polling its counter tells."""

from collections import deque
from collections.abc import Callable

from rttune.host.base import Host
from rttune.host.smi import SmiCounter
from rttune.latency.spikes.attribution import SmiWindow

_KEPT_WINDOWS = 1000


class SmiLog(SmiCounter):
    """Its times are those of the clock ``now_us``."""

    def __init__(self, host: Host, now_us: Callable[[], float]) -> None:
        super().__init__(host)
        self.windows: deque[SmiWindow] = deque(maxlen=_KEPT_WINDOWS)
        self.total: int | None = None  # as of the last poll
        self._now_us = now_us
        self._start_us = self._last_us = now_us()

    def poll(self) -> int:
        """How many there were since the last call."""
        before_us = self._now_us()
        if (count := self.count()) is None:
            return 0
        if rise := count - (self.total or 0):
            self.windows.append(SmiWindow(self._last_us, self._now_us()))
        self.total, self._last_us = count, before_us
        return rise

    @property
    def per_us(self) -> float:
        return (self.total or 0) / max(self._last_us - self._start_us, 1)
