"""No output replaces an input.

A command claims its outputs before it reads anything. Python's ``open`` audit event then shows
every file that it reads, so that no reader has to remember to ask. Only folders, and files that
another program reads, have to be named with ``protect``.
"""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from rttune.errors import RttuneError


@dataclass
class _Command:
    outputs: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    # A reader may pass over a file that it cannot use, so a refusal is kept for the writer.
    refused: dict[str, RttuneError] = field(default_factory=dict)


_running: list[_Command] = []


@contextmanager
def guarded() -> Iterator[None]:
    """The span of one command. Outside it, nothing is claimed or protected."""
    _running.append(_Command())
    try:
        yield
    finally:
        _running.pop()


def claim(output: str) -> None:
    """From now on, reading this file is refused."""
    check(output)
    for command in _running:
        command.outputs.append(output)
        if os.path.isfile(output):
            _watch_reads()
    with suppress(OSError, ValueError):
        if sys.stdin and os.path.isfile(output) and _same(sys.stdin.fileno(), output):
            raise _refusal(f"{output} is the input, given as standard input")


def protect(source: str) -> None:
    """No output may replace this file, or a file that is in this folder."""
    for command in _running:
        command.inputs.append(source)
        for output in command.outputs:
            check(output)


def keep_apart(path: str) -> None:
    """For a file that a command writes and then reads: it is neither an input nor an output."""
    check(path)
    for command in _running:
        if os.path.realpath(path) in map(os.path.realpath, command.outputs):
            raise _refusal(f"{path} would be written twice")


def check(output: str) -> None:
    for command in _running:
        if output in command.refused:
            raise command.refused[output]
        for source in command.inputs:
            if _same(source, output):
                raise _is_input(output, source)
            if os.path.isfile(output) and any(_same(source, up) for up in _folders_above(output)):
                raise _refusal(f"{output} is part of the input {source}")


def _folders_above(path: str) -> Iterator[str]:
    path = os.path.realpath(path)
    while path != "/":
        yield (path := os.path.dirname(path))


def _same(source: str | bytes | int, output: str) -> bool:
    """A terminal, a pipe or /dev/null loses nothing by being written to."""
    try:
        status = os.stat(output)
        stored = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
        return stored and os.path.samestat(status, os.stat(source))
    except (OSError, ValueError):
        return False


@cache
def _watch_reads() -> None:
    # A hook cannot be removed, so only a command that would replace a file pays for one.
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or arguments[2] & os.O_WRONLY:
        return
    source = arguments[0]
    for command in _running:
        for output in command.outputs:
            if _same(source, output):
                name = output if isinstance(source, int) else os.fsdecode(source)
                raise command.refused.setdefault(output, _is_input(output, name))


def _is_input(output: str, source: str) -> RttuneError:
    return _refusal(f"{output} is the input" + ("" if source == output else f" {source}"))


def _refusal(cause: str) -> RttuneError:
    return RttuneError(f"{cause}, and would be lost.", "Write to another file.")
