"""Running external programs, through plumbum."""

import os
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from rttune.errors import RttuneError, cause_of

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class ProgramMissing(RttuneError):
    def __init__(self, program: str, remedy: str = "") -> None:
        super().__init__(f"{program} is not on PATH.", remedy or "Install it and try again.")


class Completed(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def complaint(self) -> str:
        lines = (self.stderr.strip() or self.stdout.strip()).splitlines()
        return " ".join(lines[-3:]) or f"exit status {self.status}"


@cache
def load_plumbum() -> Any:
    """Its class of commands. The import takes 100 ms, so it waits for the first program."""
    from plumbum.machines.local import LocalCommand, local

    # plumbum lays a command's variables over its own copy of the caller's environment.
    local.env.clear()
    return LocalCommand


def _finish(
    argv: Sequence[str], timeout_s: float, path: str | None, feed: bytes | None, quick: bool
) -> tuple[int, bytes, bytes]:
    from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired

    options: dict[str, Any] = {
        "env": {"PATH": path or os.environ.get("PATH", SYSTEM_PATH), "LC_ALL": "C"},
        # plumbum enters the working directory anew, and it may be deleted or another user's.
        "cwd": "." if os.access(".", os.X_OK) else "/",
        "stdin": DEVNULL if feed is None else PIPE,
        "stdout": PIPE,
        "stderr": PIPE,
    }
    start = Popen if quick else load_plumbum()(argv[0]).popen
    try:
        # Not plumbum's own run(): it drops undecodable bytes, times out by the wall clock, and
        # then still waits for any grandchild that holds the pipes.
        with start(argv if quick else argv[1:], **options) as process:
            try:
                stdout, stderr = process.communicate(feed, timeout_s)
            except BaseException:
                process.kill()
                raise
    except FileNotFoundError:
        raise ProgramMissing(argv[0]) from None
    except TimeoutExpired:
        return 124, b"", f"no answer within {timeout_s:g} s".encode()
    except OSError as error:
        return 126, b"", cause_of(error).encode()
    return process.returncode, stdout, stderr


def run(
    argv: Sequence[str], *, timeout_s: float, path: str | None = None, quick: bool = False
) -> Completed:
    """Run a program to its end, in the C locale and without the caller's environment.

    ``quick`` does without plumbum, since an audit or an apply cannot spare the time to load it.
    """
    status, *output = _finish(argv, timeout_s, path, None, quick)
    texts = (part.decode(errors="backslashreplace") for part in output)
    return Completed(status, *(text.replace("\r\n", "\n").replace("\r", "\n") for text in texts))


def piped(argv: Sequence[str], content: bytes, *, timeout_s: float) -> bytes | None:
    """What a filter makes of ``content``; None if it fails."""
    status, stdout, _ = _finish(argv, timeout_s, None, content, quick=False)
    return None if status else stdout


def ssh_argv(ssh: Sequence[str], script: str) -> list[str]:
    """``ssh`` is the client with its options and target; the script is quoted for the far shell.

    plumbum's SshMachine would first log in for a session of its own, and ask for a password twice.
    """
    command = load_plumbum()
    return list(command(ssh[0]).formulate(0, [*ssh[1:], str(command("sh")["-c", script])]))
