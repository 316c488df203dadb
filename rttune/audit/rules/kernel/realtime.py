"""Whether the kernel is a real-time one, and how this distribution provides one."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from rttune.audit.changes import BootRealtimeKernel
from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, Pass, Verdict
from rttune.facts import kernel, kernel_features
from rttune.facts.base import Facts, if_known
from rttune.facts.cpuinfo import processor
from rttune.facts.installed_kernels import newest_realtime
from rttune.host.base import NoEvidence

_GRUB_MENU = "/boot/grub/grub.cfg"
_DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_UBUNTU_WITHOUT_PRO = (25, 10)
_COMMANDS = {
    "rhel": "dnf --enablerepo='*-rt-rpms' install kernel-rt",
    **dict.fromkeys(("centos", "rocky", "almalinux"), "dnf --enablerepo=rt install kernel-rt"),
    "suse": "zypper install kernel-rt",
    "arch": "pacman -S linux-rt",
}


class KernelSource(NamedTuple):
    commands: Sequence[str] = ()  # that install it; none where the distribution is unknown
    package: str = ""  # set where apt alone installs it, which rttune can do too
    headers: str = ""


@rule("kernel.preempt-rt")
def preempt_rt(case: Case) -> Verdict:
    facts = case.facts
    # A vCPU is a thread of Linux, so a co-kernel does nothing for a host's guests.
    if case.profile.role != "kvm-host" and (core := kernel_features.co_kernel(facts)):
        return Pass(f"the {core.text} real-time core runs beside Linux", [core.path])
    realtime = kernel.is_preempt_rt(facts)
    name, version, evidence = "the kernel", "", []
    with suppress(NoEvidence):
        name, path = kernel.release(facts)
        evidence = [path]
    with suppress(NoEvidence):
        version, path = kernel.build_version(facts)
        evidence = [path]
    if realtime:
        return Pass(f"{name} is a PREEMPT_RT kernel", evidence)
    dynamic = "PREEMPT_DYNAMIC" in version
    found = (
        f"{name} is {'PREEMPT_DYNAMIC, not PREEMPT_RT' if dynamic else 'not a PREEMPT_RT kernel'}"
    )
    change = if_known(_automatic_fix, facts)
    if change and "kernel" in case.profile.allow:
        return Fail(found, evidence, changes=[change], consent=("kernel",))
    # A person can cure this without any consent, so it stays a failure, not a warning.
    manual = steps_by_hand(facts)
    if change and "kernel" not in case.profile.decline:
        manual = f"let rttune {change.describe()}, with --allow kernel; or {manual}"
    if dynamic and not kernel.booted_with(facts, "preempt=full"):
        manual += "; until then the boot argument preempt=full helps, but is not real-time"
    return Fail(found, evidence, manual=manual)


def _automatic_fix(facts: Facts) -> BootRealtimeKernel | None:
    """Whether the loader can boot it once takes longer to tell, so the plan finds that out."""
    source = kernel_source(facts)
    if source.package and facts.host.exists(_GRUB_MENU):
        return BootRealtimeKernel(source.package, newest_realtime(facts.host))
    return None


def steps_by_hand(facts: Facts) -> str:
    if release := if_known(newest_realtime, facts.host):
        return f"choose {release}, which is installed, in the boot menu, then make it the default"
    if commands := kernel_source(facts).commands:
        return "run {} and boot that kernel".format(", then ".join(f'"{c}"' for c in commands))
    return (
        "install the distribution's real-time kernel, or build Linux 6.12 or later with "
        "CONFIG_PREEMPT_RT=y, and boot it"
    )


def kernel_source(facts: Facts) -> KernelSource:
    running, cpu = if_known(kernel.release, facts), if_known(processor, facts)
    release = running.text if running else ""
    architecture = _DEBIAN_ARCHITECTURES.get(cpu.architecture) if cpu else None
    ids = kernel_features.distribution_ids(facts)
    for name in ids:
        if name == "ubuntu":
            return _on_ubuntu(facts, release, plain=bool(architecture) and name == ids[0])
        if name == "debian":
            return _on_debian(release, architecture, plain=name == ids[0])
        if name in _COMMANDS:
            return KernelSource([_COMMANDS[name]])
    return KernelSource()


def _on_debian(release: str, architecture: str | None, plain: bool) -> KernelSource:
    if "+rpt-rpi-" in release:
        return KernelSource(["apt install linux-image-rpi-v8-rt"])
    package = f"linux-image-rt-{architecture or '$(dpkg --print-architecture)'}"
    commands = [f"apt install {package}"]
    # Proxmox calls itself Debian, and needs its own kernel.
    if not (plain and architecture) or release.endswith("-pve"):
        return KernelSource(commands)
    return KernelSource(commands, package, f"linux-headers-rt-{architecture}")


def _on_ubuntu(facts: Facts, release: str, plain: bool) -> KernelSource:
    # The generic variant leaves a Raspberry Pi unusable.
    variant = " --variant=raspi" if release.endswith("-raspi") else ""
    if variant or (version := _ubuntu_version(facts)) < _UBUNTU_WITHOUT_PRO:
        return KernelSource(["pro attach", f"pro enable realtime-kernel{variant}"])
    commands = ["add-apt-repository universe"] if version == _UBUNTU_WITHOUT_PRO else []
    commands.append("apt install ubuntu-realtime")
    return KernelSource(commands, "ubuntu-realtime" if plain else "", "linux-headers-realtime")


def _ubuntu_version(facts: Facts) -> tuple[int, int]:
    """(0, 0) where a derived distribution has numbers of its own."""
    text = if_known(facts.host.peek, "/etc/os-release") or ""
    match = re.search(r"""(?m)^VERSION_ID=["']?(\d\d)\.(04|10)\b""", text)
    return (int(match[1]), int(match[2])) if match else (0, 0)
