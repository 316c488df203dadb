"""From what the script has found: whether a link may be measured, with which ping, on which CPU."""

import ipaddress
import math
import re
from typing import NamedTuple

from rttune.errors import RttuneError
from rttune.facts.cpuset import CpuSet
from rttune.host.packages import install_command
from rttune.latency.link_script import IRQ_MARK, TASK_MARK
from rttune.latency.probes import INFO_MARK, told_cpus
from rttune.text import some
from rttune.units import format_duration

PAYLOAD_BYTES = 1200
SHORTEST_PERIOD_US = 100
_IPUTILS_SPINS_BELOW_US = 10_000
_MOST_FRAMES = 2**31 - 1
_RECEIVE_QUEUE = re.compile(r"rx|input", re.I)
_NOT_A_PEER = {
    "local": "is an address of {machine} itself",
    "anycast": "is an address of {machine} itself",
    "broadcast": "is a broadcast address, which every device would answer",
    "multicast": "is a multicast address, which every device would answer",
}
_PACKAGES = {"ip": "iproute2", "taskset": "util-linux", "chrt": "util-linux"}


class Pinger(NamedTuple):
    program: str
    options: str
    spins: bool


class Survey:
    def __init__(self, ssh_target: str) -> None:
        self._ssh_target = ssh_target
        self._machine = ssh_target or "this machine"
        self.info: dict[str, str] = {}
        self._irqs: list[tuple[CpuSet, str]] = []
        self._tasks: list[tuple[CpuSet, str]] = []

    def hear(self, line: str) -> bool:
        mark, _, rest = line.partition(" ")
        if mark == INFO_MARK:
            key, _, value = rest.partition("=")
            self.info[key] = value
        elif mark in (IRQ_MARK, TASK_MARK):
            cpus, _, name = rest.partition(" ")
            (self._irqs if mark == IRQ_MARK else self._tasks).append((told_cpus(cpus), name))
        return mark in (INFO_MARK, IRQ_MARK, TASK_MARK)

    @property
    def realtime(self) -> CpuSet:
        return told_cpus(self.info.get("realtime", ""))

    @property
    def others(self) -> CpuSet:
        return told_cpus(self.info.get("others", ""))

    @property
    def throttles(self) -> bool:
        return self.info.get("throttle") not in ("-1", "1000000")

    def cpu(self) -> int | None:
        """The real-time CPU that takes the link's replies, else the highest."""
        served = [
            (bool(_RECEIVE_QUEUE.search(name)), max(cpus))
            for cpus, name in self._irqs
            if cpus and cpus <= self.realtime
        ]
        return max(served)[1] if served else max(self.realtime, default=None)

    def check_tools(self) -> None:
        if missing := [name for name in _PACKAGES if name in self.info.get("missing", "").split()]:
            raise RttuneError(
                f"A link run needs {some(missing)} on {self._machine}.",
                f"Install {' and '.join(sorted({_PACKAGES[name] for name in missing}))}.",
            )
        if "fifo" not in self.info:
            raise RttuneError(
                f"The probe was refused FIFO scheduling on {self._machine}.",
                "Run it as root, or see 'rttune explain sched.rlimits' and kernel.rt-group-sched.",
            )

    def check_route(self, interface: str, peer: str) -> None:
        """``ping -I`` would take any address to be on that wire, so the kernel's route decides."""
        if "interface" not in self.info:
            raise RttuneError(
                f"There is no interface {interface} on {self._machine}.",
                "Correct link.interface in the profile; 'ip link' lists the names."
                + ("" if self._ssh_target else " For a guest's interface, add --ssh."),
            )
        words = self.info.get("route", "").split()
        if words and (reason := _NOT_A_PEER.get(words[0])):
            raise RttuneError(
                f"{peer} {reason.format(machine=self._machine)}.",
                "Name the device at the other end of the link.",
            )
        through = words[words.index("dev") + 1] if "dev" in words[:-1] else None
        if through != interface:
            found = f"its route leaves by {through}" if through else "there is no route to it"
            raise RttuneError(
                f"{peer} is not reached through {interface}: {found}.",
                f"Check the address, and that {interface} is up with an address in its subnet.",
            )

    def check_unoccupied(self) -> None:
        if names := [name for cpus, name in self._tasks if not cpus.isdisjoint(self.realtime)]:
            raise RttuneError(
                f"The real-time vCPUs of {self._machine} are in use by {some(names)}.",
                "Stop that first. 'rttune measure link --force' measures anyway, on the same "
                "link, and may make it miss its deadlines.",
            )

    def pinger(self, peer: str, period_us: float, duration_s: float) -> Pinger:
        """busybox sleeps between frames as a controller does, and keeps its pace after a loss."""
        family = f"-{ipaddress.ip_address(peer).version}"
        # The count ends a ping that nobody is left to stop.
        frames = min(math.ceil(duration_s * 1e6 / period_us), _MOST_FRAMES)
        interval = f"{period_us / 1e6:.6f}".rstrip("0").rstrip(".")
        options = f"-i {interval} -s {PAYLOAD_BYTES} -c {frames}"
        # busybox needs a raw socket.
        if "busybox" in self.info and (self.info.get("uid") == "0" or "iputils" not in self.info):
            return Pinger(f"busybox ping {family}", options, spins=False)
        if "iputils" not in self.info:
            raise RttuneError(
                f"There is no ping on {self._machine} that takes an interval below a second.",
                "Install busybox or iputils' ping there."
                if self._ssh_target
                else install_command("busybox"),
            )
        # It cuts an interval down to whole milliseconds, and floods the link at none.
        if period_us % 1000:
            raise RttuneError(
                f"iputils' ping cannot keep a period of {format_duration(period_us)}: "
                "it counts in whole milliseconds.",
                f"Install busybox on {self._machine} and run as root, or pass such a --period.",
            )
        # Without -U it stops the clock in the kernel, before it is woken.
        return Pinger(f"ping {family} -n -U", options, period_us < _IPUTILS_SPINS_BELOW_US)
