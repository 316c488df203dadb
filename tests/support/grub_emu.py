"""The real GRUB, as a program. Its kernels are never started, and it has no blscfg."""

import re
import subprocess

from tests.support.grub import environment_block
from tests.support.packages import packaged, with_libraries

# The emulator's own search and video commands would look at this machine.
_PRELUDE = """function linux { echo "<<BOOTS $*>>"; halt; }
function search { true; }
function insmod { true; }
function loadfont { false; }
function save_env { true; }
"""


def run_grub(folder, script, environment=None, custom="", login=()):
    """What GRUB prints, up to the first kernel or refusal. ``login``: a user and a password."""
    folder.mkdir(exist_ok=True)
    (folder / "grub.cfg").write_text(f"{_PRELUDE}{script}\nset timeout=0\n")
    (folder / "grubenv").write_bytes(environment_block(**environment or {}))
    (folder / "custom.cfg").write_text(custom)
    (folder / "device.map").touch()
    command = [
        packaged("/usr/bin/grub-emu"),
        "-r",
        "host",
        "-d",
        folder,
        "-m",
        folder / "device.map",
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["timeout", "20", *command], env=with_libraries(), **pipes) as grub:
        output, asked = b"", 0
        while not re.search(b">>|access denied", output) and (more := grub.stdout.read1()):
            output += more
            if len(re.findall(b"Enter (?:username|password):", output)) > asked:
                if not login:
                    break
                grub.stdin.write(f"{login[asked % 2]}\n".encode())
                grub.stdin.flush()
                asked += 1
        grub.terminate()
    return re.sub(r"\x1b\[[\d;?]*\w|\r", "", output.decode(errors="replace"))


def boots(*arguments, **more):
    """The image and its line, or None if GRUB asks for a user or refuses one."""
    output = run_grub(*arguments, **more)
    match = re.search(r"(?s)<<BOOTS\s+(.*?)>>", output)
    assert match or re.search(r"access denied|Enter username:\s*$", output), output
    return match and " ".join(match[1].split())
