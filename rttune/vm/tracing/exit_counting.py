"""KVM exits of a running VM, or of a saved trace."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection
from contextlib import suppress
from typing import IO

from rttune.audit.rule import Case
from rttune.errors import RttuneError, reading_file
from rttune.host import children
from rttune.host.commands import Completed
from rttune.host.text_blocks import read_blocks
from rttune.text import plural
from rttune.units import format_duration
from rttune.vm.tracing import trace_dat
from rttune.vm.tracing.exits import KVM_EXIT, ExitsDocument, ExitTally
from rttune.vm.tracing.instance import trace_instance
from rttune.vm.tracing.traced_vm import (
    Supervisor,
    TracedVm,
    listing,
    require_kvm_tracing,
    vms_called,
)

# The reader polls: for one that slept on the pipe, the traced CPU would have to send a wake-up.
_POLL_S = 0.02
_FILTER_LIMIT = 4000  # the kernel takes less than a page
_HOW_TO_RECORD = "Record one with 'rttune vm trace', or with 'trace-cmd record -e kvm:kvm_exit'."


def thread_filter(threads: Collection[int]) -> str:
    """For very many threads it lets some others through, which the tally then leaves out."""
    exact = " || ".join(f"common_pid == {thread}" for thread in sorted(threads))
    if len(exact) <= _FILTER_LIMIT:
        return exact
    return f"common_pid >= {min(threads)} && common_pid <= {max(threads)}"


def count_live(traced: TracedVm, duration_s: float, watch: Supervisor) -> ExitsDocument:
    require_kvm_tracing(traced)
    threads = {task.tid for task in traced.vm.vcpus or traced.vm.threads}
    tally = ExitTally(traced.label, threads)
    planned, cut_short = format_duration(duration_s * 1e6), ""
    with trace_instance("exits", traced.host.root) as instance:
        instance.enable(KVM_EXIT, thread_filter(threads))
        watch.say(f"Counting the exits of {traced.title} for {planned}. Ctrl-C ends it early.")
        instance.start()
        started = time.monotonic()
        while not cut_short and (left_s := started + duration_s - time.monotonic()) > 0:
            lines = instance.read_lines()
            tally.add(lines)
            if watch.cancelled():
                cut_short = f"The count was stopped before its {planned} were over."
            elif not traced.is_running():
                cut_short = f"The VM ended before the {planned} were over."
            elif len(lines) < 1000:
                time.sleep(min(_POLL_S, left_s))
        instance.stop()
        elapsed_s = time.monotonic() - started
        while lines := instance.read_lines():
            tally.add(lines)
        count = tally.result(elapsed_s, instance.lost_events())
    count["pid"] = traced.vm.pid
    if cut_short:
        count["complete"] = False
        count["caveats"].insert(0, cut_short)
    if not count["total"]:
        quiet = "The VM is paused or emulated, or its vCPUs slept or never left the guest."
        count["caveats"].append(quiet)
    return count


def names_a_file(case: Case, target: str) -> bool:
    """A running VM wins over a file of the same name, which may well be its disk."""
    if target == "-":
        return True
    vms = ""
    # In a container no VM can be seen, which is no reason to refuse a file.
    with suppress(RttuneError):
        if vms_called(case.facts, target):
            return False
        vms = listing(case.facts)
    if os.path.lexists(target):
        return True
    raise RttuneError(
        f"There is no running VM or file '{target}'.",
        vms or "Name a saved trace, or '-' for standard input.",
    )


def _add_text(tally: ExitTally, stream: IO[bytes]) -> None:
    for block in read_blocks(stream, tally.source):
        if block.first_line == 1 and block.text.startswith(trace_dat.MAGIC.decode()):
            raise RttuneError(
                f"{tally.source} is a binary trace, which cannot be read from a pipe.",
                "Name its file, or pipe in what 'trace-cmd report' prints.",
            )
        tally.add(block.text.split("\n"))


def _add_recording(tally: ExitTally, path: str) -> None:
    argv = [children.find_program("trace-cmd"), "report", "-i", os.path.abspath(path)]
    with tempfile.TemporaryFile() as complaints:
        with children.spawn(argv, stdout=subprocess.PIPE, stderr=complaints) as process:
            assert process.stdout is not None
            _add_text(tally, process.stdout)
        if process.returncode:
            complaints.seek(0)
            said = complaints.read(1 << 16).decode(errors="replace")
            complaint = Completed(process.returncode, "", said).complaint
            raise RttuneError(
                f"trace-cmd cannot read {path}: {complaint}",
                "The file may be cut short, or come from a newer trace-cmd.",
            )


def _read_saved(name: str) -> ExitTally:
    if name == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise RttuneError("Nothing is piped in.", "Pipe in 'trace-cmd report', or name a file.")
        tally = ExitTally("standard input")
        _add_text(tally, sys.stdin.buffer)
        return tally
    tally = ExitTally(name)
    with reading_file(name), open(name, "rb") as file:
        if file.seekable() and file.peek().startswith(trace_dat.MAGIC):
            _add_recording(tally, name)
        else:
            _add_text(tally, file)
    return tally


def count_saved(name: str) -> ExitsDocument:
    """``name`` is a trace as text, a trace.dat, or - for standard input."""
    tally = _read_saved(name)
    count = tally.result()
    if not count["total"]:
        if tally.unreadable:
            held = f"{plural(tally.unreadable, 'kvm_exit line')}, in no format that rttune knows"
        elif tally.events:
            held = f"{plural(tally.events, 'trace event')}, but no kvm_exit"
        else:
            held = "no trace events"
        raise RttuneError(f"{tally.source} holds {held}.", _HOW_TO_RECORD)
    if count["duration_s"] is None:
        timeless = "There are no rates: the trace covers no time, or its clock has no unit."
        count["caveats"].append(timeless)
    return count
