"""An untuned machine with something to fix in every layer, on a simulated host."""

import os

from rttune.host.commands import Completed
from tests.support.box import CPU
from tests.support.cli import run
from tests.support.loaders import LOADERS, DebianGrub
from tests.support.simulated import SimulatedHost

IRQS = {30: "eth0", 31: "ahci[0000:00:1f.2]", 32: "xhci_hcd", 33: "i801_smbus", 34: "snd_hda"}
RUNTIME_FILES = {
    "/proc/sys/kernel/timer_migration": "1",
    "/proc/sys/kernel/sched_rt_runtime_us": "950000",
    "/proc/sys/kernel/sched_rt_period_us": "1000000",
    "/proc/sys/kernel/nmi_watchdog": "1",
    "/proc/sys/vm/stat_interval": "1",
    "/sys/kernel/mm/transparent_hugepage/enabled": "always [madvise] never",
    "/sys/devices/virtual/workqueue/cpumask": "ff",
    "/proc/irq/default_smp_affinity": "ff",
}


def refuse(code):
    def quirk(value):
        raise OSError(code, os.strerror(code))

    return quirk


def _start(box, host, irqs):
    box.set_cpus(["0,4", "1,5", "2,6", "3,7"])
    for path, value in RUNTIME_FILES.items():
        box.write(path, value)
    for name in os.listdir(box.path("/proc")):
        if name.isdigit():
            box.remove(f"/proc/{name}")
    box.add_task(1, "systemd", parent=0)
    box.add_task(2, "kthreadd", kernel=True, parent=0)
    box.add_task(20, "ksoftirqd/3", kernel=True, bound=True, cpus="3")
    box.add_task(50, "sshd")
    rows = ["    " + " ".join(f"CPU{cpu}" for cpu in range(8))]
    for number in IRQS:
        box.remove(f"/proc/irq/{number}")
    for number, name in irqs.items():
        rows.append(f"{number}: {'0 ' * 8} IR-PCI-MSI 1-edge {name}")
        box.write(f"/proc/irq/{number}/smp_affinity_list", "0-7")
        box.write(f"/proc/irq/{number}/effective_affinity_list", "3")
        box.mkdir(f"/proc/irq/{number}/{name}")
    box.write("/proc/interrupts", "\n".join(rows))
    held_back = box.path("/etc/systemd/system/irqbalance.service.d/rttune.conf").exists()
    host.running_units = set() if held_back else {"irqbalance.service"}


def stock_host(box, loader="grub"):
    """``host.loader`` is the boot loader, one of LOADERS."""
    host = SimulatedHost(box)
    box.make_realtime()
    box.set_config(PREEMPT_RT="y", NO_HZ_FULL="y", RCU_NOCB_CPU="y", CPU_ISOLATION="y", AUDIT="y")
    box.mkdir("/run/systemd/system")
    box.mkdir("/etc/systemd/system/multi-user.target.wants")
    box.write("/usr/bin/python3", "", 0o755)
    host.programs["/usr/bin/python3"] = lambda host, arguments: Completed(0, "", "")
    box.write("/proc/mounts", "/dev/sda1 / ext4 rw 0 0\ntmpfs /run tmpfs rw 0 0")
    host.loader = LOADERS[loader](box, host)
    host.loader.install()
    box.write("/proc/cmdline", host.loader.boot())
    _start(box, host, IRQS)
    return host


def reboot(host, irqs=IRQS, extra=""):
    """Start again with what the boot loader gives, and run the boot unit if it is enabled."""
    start_kernel(host, irqs, extra)
    return run_boot_unit(host)


def start_kernel(host, irqs=IRQS, extra=""):
    box = host.box
    _start(box, host, irqs)
    box.write("/proc/sys/kernel/random/boot_id", box.read("/proc/sys/kernel/random/boot_id") + "+")
    line = getattr(host, "loader", DebianGrub(box, host)).boot()
    box.write("/proc/cmdline", f"{line} {extra}".strip())
    for word in line.split():
        if word.startswith("isolcpus="):
            box.write(f"{CPU}/isolated", word.partition("domain,")[2])
        elif word.startswith("nohz_full="):
            box.write(f"{CPU}/nohz_full", word.partition("=")[2])


def run_boot_unit(host):
    if host.box.path("/etc/systemd/system/multi-user.target.wants/rttune.service").is_symlink():
        return run("boot", host=host)
    return None


def changed_since(host, earlier):
    now = host.state()
    paths = (now.keys() | earlier.keys()) - {"/proc/sys/kernel/random/boot_id"}
    return sorted(path for path in paths if now.get(path) != earlier.get(path))


def apply(host, *options, profile="kvm-host", **more):
    return run("apply", "--profile", profile, "--yes", *options, host=host, **more)


def rollback(host, *options):
    return run("rollback", "--yes", *options, host=host)
