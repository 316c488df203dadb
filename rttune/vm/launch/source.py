"""From what the user typed to a launch: QEMU's arguments, a whole command or a script."""

import os
import sys
from collections.abc import Mapping, Sequence

from rttune.errors import RttuneError, as_user_error
from rttune.facts.qemu_cmdline import split_arguments
from rttune.text import decode
from rttune.vm.launch.invocation import Invocation, Launch, invocation_of, is_qemu
from rttune.vm.launch.script import read_script

MAX_SCRIPT_BYTES = 1 << 20
_GIVE_THE_COMMAND = "Or give the QEMU command itself, after --."


def _script_text(path: str) -> str:
    with as_user_error(
        OSError, f"Cannot read {path}", f"Name a launch script. {_GIVE_THE_COMMAND}"
    ):
        if path == "-":
            content = sys.stdin.buffer.read(MAX_SCRIPT_BYTES + 1)
        else:
            with open(path, "rb") as file:
                content = file.read(MAX_SCRIPT_BYTES + 1)
    if len(content) > MAX_SCRIPT_BYTES:
        raise ValueError(f"it is larger than {MAX_SCRIPT_BYTES >> 20} MiB, the limit for a script")
    # A shell passes on any byte, as in a file name that is not UTF-8.
    text = decode(content, "standard input" if path == "-" else path, "surrogateescape")
    if "\0" in text:
        raise ValueError("it is not text")
    if text.lstrip().startswith("<"):
        raise RttuneError(f"{path} is XML.", "For a libvirt domain, use: rttune vm xml")
    return text


def read_launch(given: Sequence[str], architecture: str, environment: Mapping[str, str]) -> Launch:
    """``architecture`` names the program for arguments that come without one."""
    if not given:
        raise RttuneError("There is no VM.", f"Name its launch script. {_GIVE_THE_COMMAND}")
    first = given[0]
    if first.startswith("-") and first != "-":
        return Launch(Invocation((), f"qemu-system-{architecture}", tuple(split_arguments(given))))
    if invocation := invocation_of(given):
        return Launch(invocation)
    if any(map(is_qemu, given[1:])) and not os.path.isfile(first):
        raise RttuneError(
            f"rttune cannot see through {first[:40]} to QEMU.", "Put it in front of rttune instead."
        )
    is_command = len(given) == 1 and any(map(is_qemu, first.split()[:-1]))
    try:
        if is_command:
            return read_script(first, None, (), environment)
        path = None if first == "-" else first
        return read_script(_script_text(first), path, given[1:], environment)
    except ValueError as error:
        name = "the command" if is_command else "standard input" if first == "-" else first
        raise RttuneError(
            f"Cannot use {name}: {error}.",
            "Give the QEMU command itself after --, or in the script put 'rttune vm run --' "
            "in front of it.",
        ) from None
