"""What a caller asks of a run, and what a target hands back."""

from typing import NamedTuple

from rttune.latency.run import Measurement, Setup, Target
from rttune.latency.spikes.findings import Spikes
from rttune.latency.store import ReadOptions
from rttune.latency.targets import Accel

DEFAULT_DURATION_S = 60.0
# Above the threads of interrupts, and with room above it for a program's own priorities.
DEFAULT_PRIORITY = 80
DEFAULT_GRACE_S = 10.0


class MeasureRequest(NamedTuple):
    target: Target
    duration_s: float = DEFAULT_DURATION_S
    load: tuple[str, ...] = ()
    label: str = ""
    budget_us: float | None = None  # these two default to the profile's
    period_us: float | None = None
    force: bool = False
    accel: Accel = "auto"
    kernel: str | None = None
    ssh_target: str = ""
    tuned_guest: bool = True  # False: not pinned, no FIFO, ordinary memory
    fifo: bool = True  # False: the probe on the host runs under normal scheduling
    on_realtime: bool = True  # False: the probe on the host runs among the housekeeping CPUs
    every_cpu: bool = True  # False: only the highest real-time CPU
    stored: bool = True  # False: neither audited nor stored, for a caller that keeps its own
    explain_spikes: bool = False
    peer: str = ""  # of a link; the default is the profile's
    argv: tuple[str, ...] = ()  # of a command
    reading: ReadOptions = ReadOptions()  # how to read what a command prints
    priority: int = DEFAULT_PRIORITY  # FIFO, of a command; 0: normal scheduling
    grace_s: float = DEFAULT_GRACE_S  # for a command to stop after SIGINT
    unattended: bool = False  # a command gets nothing of the caller's folder and environment
    may_prompt: bool = True  # False: ssh gets no terminal, and asks for nothing


class ProbeOutcome(NamedTuple):
    """What the probe of a target has found."""

    measurement: Measurement
    setup: Setup  # its ``load`` is filled in, and "host" is added to ``load_in``
    caveats: tuple[str, ...] = ()
    cut_short: str | None = None  # why the run did not last as long as asked
    load_lost: bool = False  # on the host or in the guest
    spikes: Spikes | None = None
    watched: bool = False  # filled in: a watch was tracing when the probe ended
