"""Starting the user's QEMU paused, with a QMP socket that only rttune holds.

Unlike rttune's other children, this QEMU outlives rttune, but only once it has been released.
"""

import fcntl
import os
import re
import secrets
import signal
import socket
import subprocess
import termios
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple, NoReturn

import psutil

from rttune.errors import RttuneError
from rttune.facts.qemu_cmdline import QemuCommand
from rttune.host.children import find_program
from rttune.host.invocation import same_command_as_root
from rttune.host.signals import ignore_stop_signals
from rttune.vm.launch.invocation import Launch, Wrapper
from rttune.vm.launch.words import SCRIPT_ARGUMENTS
from rttune.vm.qemu import find_qemu
from rttune.vm.qmp import Qmp

# Above the descriptors that scripts name, as in -netdev tap,fd=3 3<>/dev/tap7.
_LOWEST_DESCRIPTOR = 200
_GRACE_S = 2.0
_PLAIN_SUDO_OPTION = re.compile(r"-[EHnb]+|--|--preserve-env.*")


class Paused(NamedTuple):
    process: "subprocess.Popen[bytes]"
    qmp: Qmp
    release: Callable[[], None]  # from then on, nothing that happens to rttune ends QEMU


def _wrapper_words(wrapper: Wrapper) -> Sequence[str]:
    if wrapper.name in ("sudo", "doas"):
        # Both close the socket, so rttune has to be root already and leave them out.
        if not all(map(_PLAIN_SUDO_OPTION.fullmatch, wrapper.words[1:])):
            raise RttuneError(
                f"rttune cannot start QEMU through '{wrapper.text[:60]}'.",
                "Leave that out. For another user, QEMU has -runas, later named -run-with user=.",
            )
        if os.geteuid() != 0:
            raise RttuneError("This command starts QEMU as root.", f"Run: {same_command_as_root()}")
    if wrapper.name in ("sudo", "doas", "exec", "time", "rttune"):
        return ()
    return ("env", *wrapper.words) if wrapper.name == "=" else wrapper.words


def default_monitor(command: QemuCommand) -> list[str]:
    """Any monitor switches QEMU's default one off, so that one has to be asked for by name."""
    own = any(map(command.has, ("nodefaults", "monitor", "mon", "qmp", "qmp-pretty")))
    ports = (value for port in ("serial", "parallel") for value in command.values(port))
    if own or any(value.startswith("mon:") for value in ports):
        return []
    if not command.has("nographic"):
        return [] if command.merged("display").get("type") == "none" else ["-monitor", "vc"]
    drivers = [device.get("driver") for device in command.each("device")]
    has_serial = command.has("serial") or "isa-serial" in drivers
    return ["-monitor", "stdio"] if has_serial else ["-serial", "mon:stdio"]


def _program(launch: Launch) -> str:
    program = launch.invocation.program
    if "/" in program:
        if not os.access(os.path.join(launch.directory or "", program), os.X_OK):
            raise RttuneError(f"There is no program {program}.", "Correct QEMU's path.")
        return program
    if "PATH" in launch.exported:
        return program
    native = program == f"qemu-system-{os.uname().machine}"
    return find_qemu(os.uname().machine) if native else find_program(program)


def command_line(launch: Launch, command: QemuCommand) -> list[str]:
    """What is executed, but for the socket."""
    invocation = launch.invocation
    argv = [word for wrapper in invocation.wrappers for word in _wrapper_words(wrapper)]
    argv += [_program(launch), *(w for w in invocation.words[1:] if w not in SCRIPT_ARGUMENTS)]
    argv += [*default_monitor(command), *([] if command.has("S") else ["-S"])]
    if invocation.redirections:
        return ["/bin/sh", "-c", f'exec "$@" {invocation.redirection_text}', "rttune", *argv]
    return argv


def detach() -> None:
    """For a forked copy of rttune: let go of the terminal, and of pipes that others wait on."""
    os.setsid()
    null = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(null, stream)


def _end_marked(mark: str) -> None:
    """By the mark on its command line, a QEMU is found after -daemonize too."""
    deadline, quiet_rounds = time.monotonic() + _GRACE_S, 0
    # For an instant between two programs, a process has no command line.
    while quiet_rounds < 2 and time.monotonic() < deadline + 10 * _GRACE_S:
        quiet_rounds += 1
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if mark in process.cmdline():
                    quiet_rounds = 0
                    late = time.monotonic() > deadline
                    process.send_signal(signal.SIGKILL if late else signal.SIGTERM)
        time.sleep(0.05)


def _guard(reader: int, mark: str) -> NoReturn:
    try:
        ignore_stop_signals()
        detach()
        if not os.read(reader, 1):
            _end_marked(mark)
    finally:
        os._exit(0)


@contextmanager
def _guarded(mark: str) -> Iterator[Callable[[], None]]:
    """A second process ends QEMU unless it is released, so that kill -9 leaves none paused.

    A parent-death signal would do the same, but could never be called off.
    """
    reader, writer = os.pipe()
    if not (guard := os.fork()):
        os.close(writer)
        _guard(reader, mark)

    def release() -> None:
        os.write(writer, b"!")

    try:
        yield release
    finally:
        os.close(writer)
        os.close(reader)
        os.waitpid(guard, 0)


@contextmanager
def _terminal_restored_on_failure() -> Iterator[None]:
    """A QEMU that had to be killed leaves its console raw."""
    saved = termios.tcgetattr(0) if os.isatty(0) else None
    try:
        yield
    except BaseException:
        with suppress(OSError, termios.error):
            if saved and os.tcgetpgrp(0) == os.getpgrp():
                termios.tcsetattr(0, termios.TCSANOW, saved)
                os.set_blocking(0, True)
        raise


@contextmanager
def started_paused(launch: Launch, argv: Sequence[str], timeout_s: float) -> Iterator[Paused]:
    """QEMU gets rttune's terminal, streams and inherited descriptors, as from a shell."""
    name = f"rttune-{secrets.token_hex(6)}"
    monitor = f"chardev={name},mode=control"
    with ExitStack() as stack:
        stack.enter_context(_terminal_restored_on_failure())
        release = stack.enter_context(_guarded(monitor))
        ours, theirs = socket.socketpair()
        stack.enter_context(ours)
        with theirs:
            descriptor = fcntl.fcntl(theirs, fcntl.F_DUPFD, _LOWEST_DESCRIPTOR)
        try:
            process = subprocess.Popen(
                [*argv, "-chardev", f"socket,id={name},fd={descriptor}", "-mon", monitor],
                cwd=launch.directory,
                env={**os.environ, **launch.exported},
                close_fds=False,
            )
        except OSError as error:
            raise RttuneError(
                f"Cannot start QEMU: {error.filename or argv[0]}: {error.strerror}.",
                "Correct the command.",
            ) from None
        finally:
            os.close(descriptor)
        deadline = time.monotonic() + timeout_s
        yield Paused(process, Qmp(ours, deadline, lambda: bool(process.poll())), release)
