"""Tools whose output is not read, and could be mistaken for a log or a table that is."""

import re
from typing import NamedTuple

from rttune.errors import RttuneError

_WAKE_UPS = "Measure wake-up latency with 'rttune measure' or cyclictest."
_NOISE = "Measure the CPUs' noise with oslat or rtla osnoise."
_THREAD = r"T: ?[0-9]{1,4} \( *[0-9]{1,9}\) "


class _Tool(NamedTuple):
    name: str
    mark: str
    remedy: str = _WAKE_UPS


# Beside a log that is read, one of these would be a result that nobody judges.
_LATENCY_TOOLS = (
    _Tool(
        "RTAI's latency test",
        # Xenomai's rows have decimals.
        r"RTAI Testsuite|RTH\| *lat min\| *ovl min|RTD\|(?: *-?[0-9]{1,19}\|){5}",
        "Save its 'lat max' column, and score that with --unit ns.",
    ),
    _Tool(
        "jitterdebugger",
        rf"{_THREAD}A: ?[0-9]",
        "Export its samples as CSV with jittersamples and score those, or use cyclictest.",
    ),
    _Tool("signaltest", rf"{_THREAD}P: ?[0-9]{{1,2}} C:"),
    _Tool("cyclicdeadline", rf"{_THREAD}I:[0-9]{{1,19}} C:"),
    _Tool("pmqtest, ptsematest, svsematest or sigwaittest", r" -> #[0-9]{1,4}, Min "),
    _Tool(
        "rtla hwnoise",
        r"Hardware-related Noise|Max Single +HW +NMI *$",
        "Measure the hardware's noise with 'rttune measure hw' or hwlatdetect.",
    ),
    _Tool("sysjitter", r"int_(?:n_per_sec|median\(ns\)|max\(ns\)):", _NOISE),
    _Tool("hiccups", r"cpu +threshold_ns +hiccups\b", _NOISE),
    _Tool("LinuxCNC's latency-test", r"Max Interval \(ns\)|(?:Servo|Base) thread \([0-9.]+ ?[mu]s"),
)
_OTHERS = (
    _Tool("ping", r"icmp_[sr]eq=[0-9]|bytes from \S{1,80} seq=[0-9]|Reply from \S{1,80} bytes="),
    _Tool("sockperf", r"sockperf: "),
    _Tool("hackbench", r"Each sender will pass [0-9]"),
    _Tool("stress-ng", r"stress-ng: (?:info|metrc):"),
    _Tool("perf sched latency", r"\| +Runtime ms +\| +Switches"),
    _Tool("the kernel's tracer", r"^# tracer: \w", "Give the output of rtla or hwlatdetect."),
)


def refuse_latency_tools(text: str, name: str) -> None:
    _refuse(_LATENCY_TOOLS, text, name)


def refuse_other_output(text: str, name: str) -> None:
    """For a text that would otherwise be taken for samples."""
    _refuse(_OTHERS, text, name)


def _refuse(tools: tuple[_Tool, ...], text: str, name: str) -> None:
    for tool in tools:
        if re.search(tool.mark, text, re.M):
            raise RttuneError(
                f"{name} holds the output of {tool.name}, which rttune does not read.", tool.remedy
            )
