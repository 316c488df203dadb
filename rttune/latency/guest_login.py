"""A short login to the user's guest that asks for no password: who is it, and what runs there?"""

import shlex
import subprocess
import time
from collections.abc import Callable

from rttune.errors import RttuneError
from rttune.facts.cpuset import CpuSet
from rttune.host import children
from rttune.host.commands import ssh_argv
from rttune.latency import guest_scripts, link_script, probes, targets
from rttune.latency.link_survey import Survey
from rttune.latency.trusted_command import service_environment

_LIMIT_S = 60.0
_OPTIONS = ("BatchMode=yes", "ConnectTimeout=20", "LogLevel=ERROR")
# A service has no agent, and no connection of the user's to share.
_ALONE = ("IdentityAgent=none", "ControlPath=none")
_QUESTIONS = f"""\
echo "{probes.INFO_MARK} realtime=$(echo $wanted | tr ' ' ,)"
echo "{probes.INFO_MARK} probe=${{tool:-$(command -v cyclictest)}}"
echo "{probes.INFO_MARK} carrier=$(cat "$root/sys/class/net/$interface/carrier" 2>/dev/null)"
"""


class NoLogin(RttuneError):
    def __init__(self, target: str, reason: str, unattended: bool) -> None:
        if unattended:
            super().__init__(
                f"Cannot log in to {target} as an unattended run has to, without a terminal or "
                f"an agent: {reason}.",
                "Start the guest, give root a key without a passphrase, and run once: "
                f"sudo ssh-copy-id {shlex.quote(target)}",
            )
        else:
            super().__init__(
                f"Cannot log in to {target} without a question, as every run has to: {reason}.",
                f"Start the guest, and as this user run once: ssh-copy-id {shlex.quote(target)}",
            )
        self.reason = reason


def ask_guest(
    target: str,
    vcpus: CpuSet | None,
    interface: str,
    unattended: bool,
    cancelled: Callable[[], bool] = lambda: False,
) -> Survey:
    """What ``guest_scripts.look_around`` tells, its probe, its link's carrier, and its workload."""
    targets.check_ssh_target(target)
    script = (
        f"{probes.beginning()}{guest_scripts.look_around(vcpus)}{probes.FIND_TOOL}"
        f"interface={shlex.quote(interface)}\n{_QUESTIONS}{link_script.OCCUPANTS}"
        f"echo {link_script.SURVEYED}\n"
    )
    options = [f"-o{option}" for option in (_OPTIONS + _ALONE if unattended else _OPTIONS)]
    process = children.spawn(
        ssh_argv([children.find_program("ssh"), "-T", *options, target], script),
        env=service_environment() if unattended else None,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    deadline = time.monotonic() + _LIMIT_S
    done = children.collect(process, lambda: time.monotonic() >= deadline or cancelled())
    output = done.stdout if done else ""
    survey = Survey(target)
    said = [line for line in output.splitlines() if not survey.hear(line)]
    if link_script.SURVEYED not in said:
        last = next((line.strip() for line in reversed(said) if line.strip()), "no answer")
        raise NoLogin(target, last[:200].rstrip("."), unattended)
    return survey
