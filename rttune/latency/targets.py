"""Starting a probe on the host or in the user's guest."""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Literal, NamedTuple

from rttune.audit.rule import Case
from rttune.errors import RttuneError
from rttune.facts.base import Facts
from rttune.facts.cpuset import CpuSet
from rttune.facts.cpusets import shares
from rttune.facts.machine import guest_execution
from rttune.host import children
from rttune.host.commands import SYSTEM_PATH, ssh_argv
from rttune.host.live import LiveHost
from rttune.host.signals import handle
from rttune.latency import guest_scripts, loads, probes
from rttune.latency.behind_ssh import pinning_behind_ssh, vm_behind_ssh
from rttune.latency.run import Setup
from rttune.latency.spikes.outliers import OutlierFilter

Accel = Literal["auto", "kvm", "tcg"]
_PIPES: dict[str, Any] = {
    "stdin": subprocess.PIPE,
    "stdout": subprocess.PIPE,
    "stderr": subprocess.STDOUT,
}
EMULATED = "The guest was emulated in software, so these are not the latencies of any hardware."
MAYBE_EMULATED = (
    "Nothing in the guest shows whether it runs on hardware or in an emulator. "
    "Under KVM, kvm-clock or the module ptp_kvm would."
)


class Placement(NamedTuple):
    cpus: CpuSet  # those to measure; none if there is no core to spare
    housekeeping: CpuSet
    period_us: float
    duration_s: float

    @property
    def cpu(self) -> int | None:
        return max(self.cpus, default=None)


class Started(NamedTuple):
    process: "subprocess.Popen[bytes]"
    setup: Setup
    caveats: tuple[str, ...] = ()
    host_cpus: Mapping[int, int] = {}  # of each vCPU that is pinned to one, as read back


@contextmanager
def running(process: "subprocess.Popen[bytes]", setup: Setup) -> Iterator[Started]:
    with process:
        try:
            yield Started(process, setup)
        finally:
            if process.stdin:
                process.stdin.close()
            else:
                # hwlatdetect puts the tracer back only when it is ended this way.
                process.send_signal(signal.SIGINT)
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                children.end(process)


def partition_of(facts: Facts, cpu: int | None) -> str | None:
    """The folder of the partition that a probe has to join to run on ``cpu``."""
    if cpu is None or not isinstance(facts.host, LiveHost):
        return None
    cgroup = shares(facts, CpuSet([cpu]))[0].cgroup
    return cgroup and facts.host.root + cgroup


def on_host(
    place: Placement,
    fifo: bool = True,
    outlier_filter: OutlierFilter | None = None,
    cgroup: str | None = None,
    co_kernel: str | None = None,
) -> AbstractContextManager[Started]:
    """``cgroup`` is the folder of the partition that owns the CPUs to measure."""
    path = os.environ.get("PATH", os.defpath)
    terms = place.period_us, place.duration_s, place.cpus, place.housekeeping
    if co_kernel:
        script, path = probes.co_kernel_script(co_kernel, *terms, cgroup), f"{path}:{SYSTEM_PATH}"
    else:
        script = probes.cyclictest_script(*terms, fifo, outlier_filter, cgroup=cgroup)
        path = f"{os.path.dirname(children.find_program('cyclictest'))}:{path}"
    process = shell(script, path, place.housekeeping)
    return running(process, Setup("host", place.duration_s, fifo=fifo))


def shell(script: str, path: str, cpus: CpuSet) -> "subprocess.Popen[bytes]":
    environment = {"PATH": path, "LC_ALL": "C"}
    return children.spawn(["/bin/sh", "-c", script], cpus, env=environment, **_PIPES)


def over_ssh(
    place: Placement, target: str, load: Sequence[str], vcpus: CpuSet | None, may_prompt: bool
) -> AbstractContextManager[Started]:
    stress = loads.guest_options(load, place.duration_s)
    script = guest_scripts.remote_script(place.period_us, place.duration_s, stress, vcpus)
    process = shell_over_ssh(script, target, place.housekeeping, may_prompt)
    return running(process, Setup("ssh", place.duration_s, fifo=True, ssh_target=target))


def check_ssh_target(target: str) -> None:
    if target.startswith("-") or not target.strip():
        raise RttuneError(
            f"'{target}' is not an SSH target.", "Give USER@HOST or ssh://USER@HOST:PORT."
        )


def shell_over_ssh(
    script: str, target: str, cpus: CpuSet, may_prompt: bool
) -> "subprocess.Popen[bytes]":
    check_ssh_target(target)
    options = ["-T", "-o", "ConnectTimeout=20", "-o", "LogLevel=ERROR"]
    if not may_prompt:
        options += ["-o", "BatchMode=yes"]
    return children.spawn(
        ssh_argv([children.find_program("ssh"), *options, target], script),
        cpus,
        # ssh keeps our terminal, to ask for a password, but must not die of a Ctrl-C on it.
        prepare=lambda: handle(signal.SIG_IGN, signal.SIGINT, signal.SIGHUP),
        # BatchMode does not reach the ssh of a ProxyJump, which would open /dev/tty.
        start_new_session=not may_prompt,
        **_PIPES,
    )


def with_script_info(case: Case, started: Started, info: Mapping[str, str]) -> Started:
    """Add what the probe's script has told."""
    setup = started.setup._replace(
        command=info.get("command", started.setup.command),
        load_in=("guest",) if "load" in info else (),
    )
    started = started._replace(setup=setup)
    return _with_remote_facts(case, started, info) if setup.ssh_target else started


def _with_remote_facts(case: Case, started: Started, info: Mapping[str, str]) -> Started:
    """Add what a guest behind SSH has told about itself."""
    virt, clocks = info.get("virt", ""), info.get("clocks", "")
    cpuinfo = info.get("cpuinfo", "").replace("|", "\n")
    execution = guest_execution(cpuinfo, info.get("board", ""), clocks)
    # systemd-detect-virt says "qemu" of an emulator, and of a KVM that shows no signature.
    if execution == "unknown" and virt not in ("", "qemu", "bochs"):
        execution = "hardware"
    accel: Literal["kvm", "tcg"] | None = None
    if execution == "emulated":
        accel = "tcg"
    elif execution == "hardware" and (virt in ("kvm", "qemu") or "kvm" in clocks.lower()):
        accel = "kvm"
    setup = started.setup._replace(
        accel=accel,
        guest_kernel=info.get("kernel"),
        guest_boot_id=info.get("boot") or None,
        vm_name=vm_behind_ssh(case, info),
    )
    doubts = {"hardware": (), "emulated": (EMULATED,), "unknown": (MAYBE_EMULATED,)}
    return Started(started.process, setup, doubts[execution], pinning_behind_ssh(case, info))
