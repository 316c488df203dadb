"""Starting hwlatdetect, which finds the stalls of hardware and firmware."""

import math
import os
import shlex
import signal
import subprocess
from contextlib import AbstractContextManager

from rttune.host import children
from rttune.latency.run import Setup
from rttune.latency.targets import Placement, Started, on_signals, running

_HWLAT_THRESHOLD_US = 10


def on_firmware(place: Placement, budget_us: float) -> AbstractContextManager[Started]:
    threshold = max(1, min(_HWLAT_THRESHOLD_US, int(budget_us)))
    options = [f"--duration={math.ceil(place.duration_s)}", f"--threshold={threshold}", "--watch"]
    process = children.spawn(
        [children.find_program("hwlatdetect"), *options],
        place.housekeeping,
        prepare=lambda: on_signals(signal.SIG_DFL),
        last_signal=signal.SIGINT,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    command = shlex.join(["hwlatdetect", *options])
    return running(process, Setup("hw", place.duration_s, command=command))
