"""How to spell rttune itself in a hint, so that the hint works when it is pasted."""

import os
import shlex
import sys
from typing import NamedTuple

from rttune.host.commands import SYSTEM_PATH


def _found_on(path: str, script: str) -> bool:
    candidates = (os.path.join(folder, "rttune") for folder in path.split(os.pathsep))
    first = next((file for file in candidates if os.access(file, os.X_OK)), None)
    return first is not None and os.path.realpath(first) == os.path.realpath(script)


def own_command(as_root: bool = False) -> str:
    """sudo resets PATH, so a pipx or virtualenv install needs its full path there."""
    sudo = as_root and os.geteuid() != 0
    script = sys.argv[0]
    if os.path.basename(script) == "__main__.py":
        command = f"{shlex.quote(sys.executable)} -m rttune"
    elif script.endswith(".pyz"):
        command = shlex.join([sys.executable, script])
    elif os.path.basename(script) != "rttune" or _found_on(
        SYSTEM_PATH if sudo else os.environ.get("PATH", ""), script
    ):
        command = "rttune"
    else:
        relative = os.path.relpath(script)
        below = "/" in relative and not relative.startswith("..")
        command = shlex.quote(relative if below else os.path.abspath(script))
    if sudo and (state := os.environ.get("RTTUNE_STATE_DIR")):
        command = f"env RTTUNE_STATE_DIR={shlex.quote(state)} {command}"
    return f"sudo {command}" if sudo else command


def same_command_as_root() -> str:
    return f"{own_command(as_root=True)} {shlex.join(sys.argv[1:])}".strip()


class Selection(NamedTuple):
    """The options that chose the host, the profile and the CPUs, to repeat in a hint."""

    profile: str | None = None
    rt_cpus: str | None = None
    source: str | None = None

    def command(self, *words: str, as_root: bool = False) -> str:
        options = zip(("--profile", "--rt-cpus", "--from"), self, strict=True)
        given = [word for option in options if option[1] is not None for word in option]
        return f"{own_command(as_root)} {shlex.join([*words, *map(str, given)])}"
