"""A command that root runs with nobody watching must be one that only root can change."""

import os
import pwd
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress

from rttune.errors import RttuneError
from rttune.host.commands import SYSTEM_PATH

_MOST_LINKS, _MOST_INTERPRETERS, _FIRST_LINE_BYTES = 40, 5, 256
_OPTION = re.compile(r"(-[^=\s]+=|[A-Za-z_]\w*=)?(.*)", re.DOTALL)
# What parts the paths in --config=A,B, in -I/A, in A:B and in a line for sh -c.
_BETWEEN_PATHS = re.compile(r"""(?:^|\s)-[A-Za-z](?=[/.~])|[\s=,:;'"`|&<>()]+""")


def service_environment() -> dict[str, str]:
    """The same before and after a reboot, so that what would fail then fails at the first run."""
    return {"PATH": SYSTEM_PATH, "HOME": pwd.getpwuid(0).pw_dir}


def absolute_command(argv: Sequence[str]) -> tuple[str, ...]:
    """As it has to be for a service, which has neither this folder nor this PATH."""
    program = shutil.which(argv[0], path=SYSTEM_PATH)
    if program is None:
        raise RttuneError(
            f"An unattended run would not find '{argv[0]}': its PATH is {SYSTEM_PATH}.",
            "Give the program's path.",
        )
    return (_absolute(program), *map(_with_absolute_path, argv[1:]))


def _absolute(path: str) -> str:
    """Not abspath, which takes LINK/.. for the folder that holds the link."""
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path.removeprefix("./"))


def _with_absolute_path(argument: str) -> str:
    parts = _OPTION.fullmatch(argument)
    assert parts is not None
    option, value = parts[1] or "", parts[2]
    is_path = value.startswith(("./", "../")) and not _BETWEEN_PATHS.search(value)
    if os.path.lexists(argument):
        return _absolute(argument)
    return option + _absolute(value) if is_path or os.path.lexists(value) else argument


def refuse_unless_roots_alone(argv: Sequence[str]) -> None:
    """``argv`` is an absolute command. What its files go on to open cannot be seen here."""
    if not (os.path.isfile(argv[0]) and os.access(argv[0], os.X_OK)):
        raise RttuneError(f"There is no program '{argv[0]}' any more.", "Put it back.")
    for path in _files_of(argv):
        if loose := _changeable(path):
            through = "" if loose == path else f", and so {path}"
            raise RttuneError(
                f"Others than root can change {loose}{through}, which root would use unattended.",
                "Put the program and its files where only root can write, as with: "
                "sudo install -m 755 PROGRAM /usr/local/bin/",
            )


def _files_of(words: Sequence[str], depth: int = 0) -> Iterator[str]:
    """Each path in a command, followed by those in the #! line of that file."""
    for path in _paths_in(words):
        yield path
        if depth < _MOST_INTERPRETERS:
            yield from _files_of(_interpreter_command(path), depth + 1)


def _paths_in(words: Sequence[str]) -> Iterator[str]:
    """A path that is not there yet counts, as anybody may plant it. So does a program's name."""
    for word in words:
        value = word.partition("=")[2]
        yield from (whole for whole in (word, value) if whole.startswith("/"))
        for part in filter(None, _BETWEEN_PATHS.split(word)):
            if part.startswith(("./", "../", "~/")):
                raise RttuneError(
                    f"An unattended run starts in /, and would not find {part}.",
                    "Give its whole path.",
                )
            if part.startswith("/"):
                yield part
            elif "/" not in part and (program := shutil.which(part, path=SYSTEM_PATH)):
                yield program


def _interpreter_command(path: str) -> list[str]:
    line = b""
    if os.path.isfile(path):
        with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            # Reading a file of /proc or /sys, which has no size, may use up what it holds.
            line = file.readline(min(_FIRST_LINE_BYTES, os.fstat(file.fileno()).st_size))
    return os.fsdecode(line[2:].partition(b"\0")[0]).split() if line.startswith(b"#!") else []


def _changeable(path: str) -> str | None:
    """The first place that others can change, on the way that the kernel takes to ``path``."""
    here, ahead, links = "/", [".", *path.split("/")], 0
    while ahead:
        step = os.path.normpath(os.path.join(here, ahead.pop(0)))
        try:
            status = os.lstat(step)
        except PermissionError:
            return None  # a dry run without root; the real one looks again
        except OSError:
            continue  # only root can make it, and .. may lead back
        if not stat.S_ISLNK(status.st_mode):
            if _others_can_write(step, status):
                return step
            here = step
        elif (links := links + 1) > _MOST_LINKS:
            return None
        else:
            target = os.readlink(step)
            here, ahead = "/" if target.startswith("/") else here, target.split("/") + ahead
    return None


def _others_can_write(path: str, status: os.stat_result) -> bool:
    # A device, such as /dev/null or a serial port, holds nothing to replace.
    if stat.S_ISCHR(status.st_mode):
        return False
    if status.st_uid != 0 or status.st_mode & stat.S_IWOTH:
        return True
    # With an access control list, the group's bits are the most that anyone on it may do.
    return bool(status.st_mode & stat.S_IWGRP) and (status.st_gid != 0 or _has_acl(path))


def _has_acl(path: str) -> bool:
    with suppress(OSError):
        return "system.posix_acl_access" in os.listxattr(path)
    return False
