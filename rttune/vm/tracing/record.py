"""Recording a VM's host and guest together, into a new folder."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from rttune.errors import RttuneError, as_user_error
from rttune.facts.base import Facts
from rttune.text import plural
from rttune.units import format_duration, format_size
from rttune.vm.tracing.agent import Lack, find_agent
from rttune.vm.tracing.exits import vcpu_number
from rttune.vm.tracing.instance import trace_instance
from rttune.vm.tracing.trace_cmd import (
    GUEST_FILE,
    HOST_FILE,
    TICK_S,
    Agent,
    TraceCmd,
    TraceCmdFailed,
    TraceCmdRecorder,
    find_trace_cmd,
    folder_bytes,
    recorder,
)
from rttune.vm.tracing.trace_dat import relabel
from rttune.vm.tracing.traced_vm import Supervisor, TracedVm, require_kvm_tracing

RESERVE_BYTES = 256 << 20
_CLOCK_PROTOCOL = re.compile(r"Negotiated (\w+) time sync protocol")


class TraceRequest(NamedTuple):
    duration_s: float
    folder: str | None  # None names one after the VM and the time
    port: int | None  # the agent's; None leaves the guest alone


class Recording(NamedTuple):
    """What a recording of host and guest has left."""

    vm: str
    duration_s: float
    host_file: Path
    guest_file: Path | None
    clock_protocol: str | None  # by which trace-cmd related the guest's clock to the host's
    lacks: tuple[Lack, ...]  # why the guest is not in it
    shortfalls: tuple[str, ...]

    @property
    def complete(self) -> bool:
        return not self.lacks and not self.shortfalls


def _check_both_sides(
    traced: TracedVm, port: int | None
) -> tuple[TraceCmd, Agent | None, tuple[Lack, ...]]:
    """What the host lacks is an error. What the guest lacks only leaves the guest out."""
    errors = []
    try:
        require_kvm_tracing(traced)
    except RttuneError as error:
        errors.append(error)
    try:
        trace_cmd = find_trace_cmd()
    except RttuneError as error:
        errors.append(error)
    if errors:
        causes, remedies = (e.cause for e in errors), (e.remedy for e in errors)
        raise RttuneError(" ".join(causes), "\n".join(remedies))
    found = [] if port is None else find_agent(Facts(traced.host), traced.vm.pid, port, trace_cmd)
    return (trace_cmd, found, ()) if isinstance(found, Agent) else (trace_cmd, None, tuple(found))


def _has_room(folder: Path) -> bool:
    # At the end trace-cmd copies what it has gathered into one file.
    return shutil.disk_usage(folder).free > RESERVE_BYTES + folder_bytes(folder)


def _hand_to_sudo_user(folder: Path) -> None:
    """KernelShark is not run as root."""
    with suppress(KeyError, ValueError, OverflowError, OSError):
        owner = int(os.environ["SUDO_UID"]), int(os.environ["SUDO_GID"])
        for path in [*folder.iterdir(), folder]:
            os.chown(path, *owner, follow_symlinks=False)


@contextmanager
def _new_folder(name: str | None, label: str) -> Iterator[Path]:
    """Private, since a trace holds the kernel's addresses. It goes again if nothing is in it."""
    if name == "-":
        raise RttuneError("A recording cannot go to standard output.", "Name a new folder with -o.")
    plain = re.sub(r"[^A-Za-z0-9_.]+", "-", label)
    folder = Path(name or f"trace-{plain}-{time.strftime('%Y%m%d-%H%M%S')}")
    with as_user_error(OSError, f"Cannot make the folder {folder}", "Name a new folder with -o."):
        folder.mkdir(0o700)
    try:
        if not _has_room(folder):
            raise RttuneError(
                f"The disk of {folder} has less than {format_size(RESERVE_BYTES)} free.",
                "Make room, or name a folder on another disk with -o.",
            )
        yield folder
    finally:
        for path in folder.iterdir():
            if not path.stat().st_size:
                path.unlink()
        if any(folder.iterdir()):
            _hand_to_sudo_user(folder)
        else:
            folder.rmdir()


def _let_it_run(
    running: TraceCmdRecorder, traced: TracedVm, duration_s: float, watch: Supervisor
) -> str | None:
    """Gives the reason if the recording has to end early."""
    deadline = time.monotonic() + duration_s
    while (left_s := deadline - time.monotonic()) > 0:
        if running.process.poll() is not None:
            raise running.failure()
        if watch.cancelled():
            return "it was stopped"
        if not traced.is_running():
            return "the VM ended"
        if not _has_room(running.folder):
            return "the disk was nearly full"
        time.sleep(min(TICK_S, left_s))
    return None


def _record(
    running: TraceCmdRecorder,
    traced: TracedVm,
    agent: Agent | None,
    duration_s: float,
    watch: Supervisor,
) -> Recording:
    if agent:
        watch.say(f"Setting up the guest's trace over vsock {agent}.")
    running.wait_until_recording(watch.cancelled)
    started, planned = time.monotonic(), format_duration(duration_s * 1e6)
    sides = "host and guest" if agent else "the host"
    watch.say(f"Recording {sides} for {planned}. Ctrl-C ends it early.")
    shortfalls = []
    if reason := _let_it_run(running, traced, duration_s, watch):
        shortfalls.append(f"The recording is shorter than {planned}: {reason}.")
    # trace-cmd would go on with the host for as long as the guest takes to stop.
    running.instance.stop()
    elapsed_s = time.monotonic() - started
    # trace-cmd clears these counters as it ends.
    if lost := running.instance.lost_events():
        shortfalls.append(f"The host's trace lost at least {plural(lost, 'event')}.")
    watch.say("Writing the files.")
    running.finish()
    host_file, guest_file = running.folder / HOST_FILE, running.folder / GUEST_FILE
    for path in (host_file, guest_file) if agent else (host_file,):
        if not path.is_file() or not path.stat().st_size:
            raise TraceCmdFailed(f"ended without writing {path.name}")
    vcpus = ((vcpu_number(task.name), task.tid) for task in traced.vm.vcpus)
    threads = {number: thread for number, thread in vcpus if number is not None}
    if not relabel(host_file, running.instance.path.name, traced.label, threads) and agent:
        watch.say("KernelShark opens these files, but cannot draw its KVM combo plots of them.")
    protocol = _CLOCK_PROTOCOL.search(running.output())
    if agent and not protocol:
        shortfalls.append("The guest's clock was not related to the host's: times do not line up.")
    return Recording(
        traced.title,
        elapsed_s,
        host_file,
        guest_file if agent else None,
        protocol[1] if protocol else None,
        (),
        tuple(shortfalls),
    )


def record_vm(traced: TracedVm, request: TraceRequest, watch: Supervisor) -> Recording:
    trace_cmd, agent, lacks = _check_both_sides(traced, request.port)
    with (
        _new_folder(request.folder, traced.label) as folder,
        trace_instance("trace", traced.host.root) as instance,
        recorder(trace_cmd, instance, agent, folder) as running,
    ):
        if lacks:
            watch.say(f"The guest is left out. {lacks[-1].cause}")
        try:
            recording = _record(running, traced, agent, request.duration_s, watch)
        except OSError as error:
            raise RttuneError(
                f"Cannot finish the recording in {folder}: {error.strerror}.",
                "Check that its disk has room, and that nothing removes trace instances.",
            ) from None
        except TraceCmdFailed as failure:
            remedy = (
                "See what the agent printed in the guest, or leave the guest out with --host-only."
                if agent
                else "dmesg may say more. 'rttune vm exits' works without trace-cmd."
            )
            kept = f"\nWhat it wrote is in {folder}." if folder_bytes(folder) else ""
            raise RttuneError(f"trace-cmd {str(failure).rstrip('.')}.", remedy + kept) from None
    return recording._replace(lacks=lacks)
