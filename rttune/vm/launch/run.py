"""The user's own VM under plain QEMU: its tuned command, and a start with every thread in place."""

import os
import signal
import subprocess
import syslog
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from typing import NamedTuple, NoReturn

from rttune.audit.catalogue import select_checks
from rttune.audit.rule import Case
from rttune.audit.vcpu_allocation import FIFO_PRIORITY, is_realtime_vcpu
from rttune.errors import RttuneError
from rttune.facts.partition import SLICE, own_partition
from rttune.facts.topology import CPU
from rttune.host.base import NoEvidence
from rttune.host.writable import WritableHost
from rttune.text import printable, some
from rttune.tuning.subject import Subject
from rttune.units import format_duration
from rttune.vm.launch import passthrough_irqs
from rttune.vm.launch.cores import choose_cores
from rttune.vm.launch.devices import passed_through
from rttune.vm.launch.process import Paused, command_line, detach, started_paused
from rttune.vm.launch.source import read_launch
from rttune.vm.launch.threads import Emulator, join_partition, keep_house, pin_vcpu, process_of
from rttune.vm.launch.tuning import Tuned, host_architecture, tune
from rttune.vm.memory import allow_locking
from rttune.vm.qmp import QmpClosed, QmpError, QmpTimeout

Say = Callable[[str], None]

_POLL_S = 0.25
_TURN_WAIT_S = 30
_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_CHECKS_OF_THE_GUEST = "boot."


class _Started(NamedTuple):
    process: "subprocess.Popen[bytes]"
    emulator: Emulator
    summary: list[str]


def tuned_launch(
    subject: Subject, given: Sequence[str], skip: Sequence[str] = (), headless: bool = False
) -> Tuned:
    """Nothing is changed for a check that is skipped, waived or switched off."""
    case, profile = subject.case, subject.case.profile
    chosen = {check.id for check in select_checks(subject.catalogue, skip=skip)}

    def tunes(check: str) -> bool:
        waiver = profile.waivers.get(check)
        excused = profile.enabled(check) is False or (waiver and not waiver.expired(date.today()))
        return check in chosen and (check.startswith(_CHECKS_OF_THE_GUEST) or not excused)

    environment: dict[str, str] = {}
    if case.facts.host.live:
        with suppress(FileNotFoundError):
            environment["PWD"] = os.getcwd()
        environment = dict(os.environ) | environment
    return tune(read_launch(given, host_architecture(case), environment), case, tunes, headless)


def joins_partition(case: Case) -> bool:
    """It refuses a partition that cannot hold a vCPU and QEMU's other threads apart."""
    own, wanted = own_partition(case.facts), case.profile.isolation == "partition"
    if not wanted and not (own and own.valid and own.cpus & case.cpus.realtime):
        return False
    if own and own.valid and own.helper and own[:2] == (case.cpus.partition, case.cpus.helper):
        return True
    if wanted:
        raise RttuneError(
            f"The partition {SLICE} is not as the profile says, so the VM cannot start in it.",
            "'rttune audit --only isol.partition' tells why, and 'rttune apply' makes it.",
        )
    raise RttuneError(
        f"The real-time CPUs belong to the partition {SLICE}, which this profile does not ask for.",
        "Use the profile that is applied, or apply this one first.",
    )


def check_start(subject: Subject, tuned: Tuned, force: bool) -> None:
    """Refuse what is known to fail, before anything has started."""
    notes = (note for note in tuned.notes if note != tuned.cores_note)
    if blocking := [note for note in notes if note["blocks_start"]]:
        raise RttuneError(
            " ".join(note["text"] for note in blocking),
            "\n".join(dict.fromkeys(note["remedy"] or "" for note in blocking)),
        )
    if tuned.command.has("preconfig"):
        raise RttuneError("Under -preconfig there are no vCPUs to pin yet.", "Leave it out.")
    if tuned.realtime:
        joins_partition(subject.case)
        choose_cores(subject.case, tuned.command.vcpu_count, force, tuned.command.name)


@contextmanager
def _in_turn() -> Iterator[None]:
    """Two VMs that start together must not choose the same core."""
    deadline = time.monotonic() + _TURN_WAIT_S
    with ExitStack() as stack:
        # Any user can hold this lock, so it must never keep a VM from starting.
        while time.monotonic() < deadline:
            try:
                stack.enter_context(WritableHost().lock(CPU))
                break
            except BlockingIOError:
                time.sleep(0.05)
            except OSError:
                break
        yield


def _place(paused: Paused, case: Case, tuned: Tuned, force: bool) -> _Started:
    vcpus = sorted(paused.qmp.execute("query-cpus-fast"), key=lambda vcpu: vcpu["cpu-index"])
    # Single-threaded emulation runs all vCPUs in one thread.
    tids = list(dict.fromkeys(vcpu["thread-id"] for vcpu in vcpus))
    if not tids:
        raise QmpError("the machine has no CPU")
    fifo = bool(paused.qmp.execute("query-kvm")["enabled"])
    qemu, pinned, lines = process_of(tids[0]), [], []
    with _in_turn():
        case = case.looked_at_again()
        if tuned.realtime:
            cores = choose_cores(case, len(tids), force, tuned.command.name, qemu.pid)
            if joins_partition(case):
                join_partition(qemu.pid)
            priority = f"FIFO {FIFO_PRIORITY}" if fifo else "normal priority, as it is emulated"
            for index, (tid, cpu) in enumerate(zip(tids, cores.cpus, strict=True)):
                if not is_realtime_vcpu(case.profile, index):
                    lines.append(f"vCPU {index}: keeps house")
                elif cpu is None:
                    lines.append(f"vCPU {index}: not real-time, since no core is left for it")
                else:
                    pin_vcpu(tid, index, cpu, fifo)
                    pinned.append(tid)
                    lines.append(f"vCPU {index}: CPU {cpu}, {priority}")
            if cores.shared_with:
                lines.append(f"The real-time CPUs are shared with {some(cores.shared_with)}")
    emulator = Emulator(qemu, pinned, case.cpus)
    emulator.place_new_threads()
    emulator.place_kernel_threads(case.facts)
    where = (case.cpus.refuge or case.cpus.online).named()
    if tuned.realtime and case.cpus.helper:
        where = f"{case.cpus.helper.named()} in {SLICE}"
    lines.append(f"{'Other' if pinned else 'All'} threads: {where}, normal priority")
    state = "waits for 'cont', as -S asks" if tuned.command.has("S") else "runs"
    head = f"{(tuned.command.name or 'The VM')[:40]} {state} (pid {qemu.pid})."
    return _Started(paused.process, emulator, [head, *(f"  {line}" for line in lines)])


def _failure(error: QmpError, timeout_s: float) -> RttuneError:
    if isinstance(error, QmpTimeout):
        return RttuneError(
            f"QEMU was not ready within {format_duration(timeout_s * 1e6)}, and has been ended.",
            "A socket with server=on holds it up until a client connects, unless it has wait=off. "
            "For a large VM, raise --timeout.",
        )
    if isinstance(error, QmpClosed):
        return RttuneError(
            "QEMU ended before the guest started.",
            "Its own message is above, or in the file that the script sends it to.",
        )
    return RttuneError(f"QEMU has been ended, as it cannot be started: {error}.")


def _forward_signals(process: "subprocess.Popen[bytes]") -> None:
    for number in _FORWARDED:
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda received, frame: process.send_signal(received))


def _start(case: Case, tuned: Tuned, force: bool, timeout_s: float) -> _Started:
    argv = command_line(tuned.launch, tuned.command)
    # QEMU inherits both, so it allocates its memory without touching the real-time CPUs.
    keep_house(0, case.cpus)
    if tuned.command.locks_memory:
        allow_locking(tuned.command.ram_bytes + tuned.command.module_bytes)
    try:
        with started_paused(tuned.launch, argv, timeout_s) as paused:
            paused.qmp.greet()
            started = _place(paused, case, tuned, force)
            if not tuned.command.has("S"):
                paused.qmp.execute("cont")
            if not tuned.command.has("daemonize"):
                _forward_signals(paused.process)
            paused.release()
    except QmpError as error:
        raise _failure(error, timeout_s) from None
    return started


def _supervise(subject: Subject, tuned: Tuned, emulator: Emulator, say: Say) -> None:
    """Until the VM ends. No trouble of rttune's is a reason to stop it."""

    def say_if_possible(text: str) -> None:
        with suppress(OSError):
            say(text)

    addresses = passed_through(tuned.command)
    follower = threading.Thread(
        target=passthrough_irqs.follow,
        args=(subject, emulator.running, say_if_possible, addresses),
        daemon=True,
    )
    if addresses:
        follower.start()
    while emulator.running():
        try:
            emulator.place_new_threads()
        except (RttuneError, NoEvidence) as error:
            say_if_possible(printable(str(error)))
        time.sleep(_POLL_S)
    if addresses:
        follower.join()


def _supervise_daemon(subject: Subject, tuned: Tuned, emulator: Emulator) -> NoReturn:
    try:
        detach()
        syslog.openlog("rttune")
        _supervise(subject, tuned, emulator, syslog.syslog)
    finally:
        os._exit(0)


def run_vm(subject: Subject, tuned: Tuned, force: bool, timeout_s: float, say: Say) -> int:
    """QEMU's exit status, as a shell reports it. Under -daemonize it returns once the VM runs."""
    started = _start(subject.case, tuned, force, timeout_s)
    with suppress(OSError):
        say("\n".join(map(printable, started.summary)))
    if not tuned.command.has("daemonize"):
        _supervise(subject, tuned, started.emulator, say)
    elif not os.fork():
        _supervise_daemon(subject, tuned, started.emulator)
    status = started.process.wait()
    return status if status >= 0 else 128 - status
