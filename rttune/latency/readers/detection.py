"""Tell a log's format from its beginning, and hand it to the readers of that format."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, NamedTuple

from rttune.errors import RttuneError
from rttune.host.text_blocks import Block, read_blocks, with_whole_figures
from rttune.latency.readers import rt_tests_json
from rttune.latency.readers.cells import DecimalMark
from rttune.latency.readers.cyclictest import Histograms, Summaries
from rttune.latency.readers.cyclictest_verbose import VerboseSamples
from rttune.latency.readers.hwlatdetect import Hwlatdetect
from rttune.latency.readers.latmus import LatencyOrLatmus, LatmusPlot
from rttune.latency.readers.oslat import Oslat
from rttune.latency.readers.osnoise import OsnoiseHist, OsnoiseTop
from rttune.latency.readers.ping import Ping
from rttune.latency.readers.quantities import unit_named
from rttune.latency.readers.rteval import Rteval
from rttune.latency.readers.samples import read_samples
from rttune.latency.readers.timerlat import TimerlatHist, TimerlatTop
from rttune.latency.readers.transcript import LineReader, Transcript
from rttune.latency.readers.xenomai import Gnuplot
from rttune.latency.run import Measurement
from rttune.text import printable

_MARKS: dict[str | None, DecimalMark] = {None: None, "point": ".", "comma": ","}
_HEAD_CHARS = 2 << 20
_READERS: tuple[type[LineReader], ...] = (
    LatencyOrLatmus,
    LatmusPlot,
    Gnuplot,
    Summaries,
    VerboseSamples,
    Histograms,
    TimerlatTop,
    TimerlatHist,
    OsnoiseHist,
    OsnoiseTop,
    Rteval,
    Oslat,
    Hwlatdetect,
)
_WAKE_UPS = "Measure wake-up latency with 'rttune measure' or cyclictest."
_NOISE = "Measure the CPUs' noise with oslat or rtla osnoise."
_THREAD = r"T: ?[0-9]{1,4} \( *[0-9]{1,9}\) "


class _Tool(NamedTuple):
    """Its output is not read, and could be mistaken for a log or a table that is."""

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
# These would otherwise be taken for samples.
_OTHERS = (
    _Tool("Windows' ping", r"Reply from \S{1,80} bytes=", "Ping from the real-time machine."),
    _Tool("ping in another language", r"icmp_[sr]eq=[0-9]|rtt min/", "Run ping with LC_ALL=C."),
    _Tool("sockperf", r"sockperf: "),
    _Tool("hackbench", r"Each sender will pass [0-9]"),
    _Tool("stress-ng", r"stress-ng: (?:info|metrc):"),
    _Tool("perf sched latency", r"\| +Runtime ms +\| +Switches"),
    _Tool("the kernel's tracer", r"^# tracer: \w", "Give the output of rtla or hwlatdetect."),
)


def read_log(
    stream: IO[bytes],
    name: str,
    column: str | None = None,
    unit: str | None = None,
    period_us: float | None = None,
    decimal: str | None = None,
) -> Measurement:
    """Read a log once, in bounded memory. Of several results it gives the worst.

    ``unit``, ``period_us`` and ``decimal`` (point or comma) supply what the log does not state.
    """
    name = printable(name)
    scale = None if unit is None else unit_named(unit)
    rest = with_whole_figures(read_blocks(stream, name), name)
    head = _head(rest)
    text = "\n".join(block.text for block in head)
    _refuse(_LATENCY_TOOLS, text, name)
    transcript = Transcript(name, scale, period_us)
    blocks: Iterable[Block] = chain(head, rest)
    if rt_tests_json.MARK.search(text):
        blocks = [rt_tests_json.take_documents(blocks, transcript)]
    elif not any(reader.MARK.search(text) for reader in _READERS):
        # Beside another tool's log, a ping is that run's load or a stray line.
        if Ping.MARK.search(text):
            return _read_ping(blocks, transcript)
        _refuse(_OTHERS, text, name)
        return read_samples(text, blocks, name, column, scale, period_us, _MARKS[decimal])
    _read_lines(text, blocks, transcript)
    return transcript.worst()


def _refuse(tools: tuple[_Tool, ...], text: str, name: str) -> None:
    for tool in tools:
        if re.search(tool.mark, text, re.M):
            raise RttuneError(
                f"{name} holds the output of {tool.name}, which rttune does not read.", tool.remedy
            )


def _head(blocks: Iterator[Block]) -> list[Block]:
    head: list[Block] = []
    size = 0
    while size < _HEAD_CHARS and (block := next(blocks, None)):
        head.append(block)
        size += len(block.text) + 1
    return head


def _read_ping(blocks: Iterable[Block], transcript: Transcript) -> Measurement:
    reader = Ping(transcript)
    for block in blocks:
        _refuse(_LATENCY_TOOLS, block.text, transcript.name)
        if any(kind.MARK.search(block.text) for kind in _READERS):
            raise RttuneError(
                f"{transcript.name} holds another tool's result after ping's.",
                "Score each from a file of its own.",
            )
        for transcript.line_number, line in enumerate(block.text.split("\n"), block.first_line):
            reader.feed(line.strip().lstrip("> "))
    reader.finish()
    return transcript.worst()


def _read_lines(head: str, blocks: Iterable[Block], transcript: Transcript) -> None:
    readers = {kind: kind(transcript) for kind in _READERS if kind.MARK.search(head)}
    for block in blocks:
        _refuse(_LATENCY_TOOLS, block.text, transcript.name)
        for kind in _READERS:
            if kind not in readers and kind.MARK.search(block.text):
                readers[kind] = kind(transcript)
        lines = block.text.split("\n")
        for transcript.line_number, raw in enumerate(lines, block.first_line):
            if line := raw.strip().lstrip("> "):
                for reader in readers.values():
                    reader.feed(line)
    for reader in readers.values():
        reader.finish()
