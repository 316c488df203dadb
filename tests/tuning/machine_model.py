"""A simulated machine that shows what rttune's earlier changes hide from its rules.

Offline CPUs lose their topology, and a boot gives effect to kernel arguments and drop-ins.
"""

import copy
import re
import shutil

from rttune.facts.cpuset import CpuSet, parse_list
from tests.support.box import CPU, Box
from tests.support.loaders import LOADERS
from tests.support.simulated import SimulatedHost
from tests.support.stock import run_boot_unit, start_kernel, stock_host

ALL_CPUS = CpuSet(range(8))
POOLS = {
    size: f"/sys/kernel/mm/hugepages/hugepages-{kib}kB"
    for size, kib in (("2M", 2048), ("1G", 1 << 20))
}
PAUSE_EXITS = "/sys/module/kvm_intel/parameters/ple_gap"
AFFINITY = "/etc/systemd/system.conf.d/zz-rttune.conf"


class Machine(SimulatedHost):
    def read_bytes(self, path):
        found = re.match(rf"{CPU}/cpu(\d+)/topology/", path)
        if found and int(found[1]) not in parse_list(self.box.read(f"{CPU}/online")):
            return None
        return super().read_bytes(path)

    def write_attribute(self, path, value):
        super().write_attribute(path, value)
        if path.endswith("/nr_hugepages"):
            self.box.write(path.replace("/nr_", "/free_"), value)

    def reboot(self):
        start_kernel(self)
        self._take_effect()
        return run_boot_unit(self)

    def _take_effect(self):
        box = self.box
        line = box.read("/proc/cmdline")
        words = dict(word.partition("=")[::2] for word in line.split())
        gigapages = re.search(r"hugepagesz=1G hugepages=(\d+)", line)
        for size, folder in POOLS.items():
            count = gigapages[1] if gigapages and size == "1G" else 0
            for name in ("nr_hugepages", "free_hugepages"):
                box.write(f"{folder}/{name}", count)
        box.write(PAUSE_EXITS, words.get("kvm_intel.ple_gap", 128), 0o444)
        if "irqaffinity" in words:
            box.write("/proc/irq/default_smp_affinity", parse_list(words["irqaffinity"]).mask())
        cpus = ALL_CPUS - parse_list(box.read(f"{CPU}/isolated"))
        if box.path(AFFINITY).exists():
            cpus = parse_list(box.read(AFFINITY).rpartition("=")[2])
        for pid in (1, 50):
            self.set_affinity(pid, cpus)

    def clone(self, folder):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.box.root, folder, symlinks=True)
        box = copy.copy(self.box)
        box.root = folder
        return _machine_like(self, box)

    def files(self):
        """What outlasts a reboot, the applied profile included."""
        found = {k: v for k, v in self.state().items() if k.startswith(("/etc", "/boot", "/usr"))}
        applied = self.box.path("/var/lib/rttune/applied.json")
        return found | ({"applied": applied.read_text()} if applied.exists() else {})

    def running(self):
        """The kernel's values and systemd's units. A mask means the online CPUs in it."""
        online, values = parse_list(self.box.read(f"{CPU}/online")), {}
        for path, value in self.state().items():
            if path == "running units":
                values[path] = value
            elif path.startswith(("/proc", "/sys")) and value != "directory":
                text = value[1].decode("latin-1")
                if path.endswith(("/cpumask", "default_smp_affinity")):
                    text = str(CpuSet(cpu for cpu in online if int(text, 16) >> cpu & 1))
                elif path.endswith(("/status", "smp_affinity_list")):
                    head, _, cpus = text.rpartition("\t")
                    text = f"{head} {parse_list(cpus) & online}"
                values[path] = sorted(text.split())
        del values["/proc/sys/kernel/random/boot_id"]
        return values


def _machine_like(model, box):
    host = Machine(box)
    host.programs["/usr/bin/python3"] = model.programs["/usr/bin/python3"]
    host.running_units = set(model.running_units)
    host.loader = copy.copy(model.loader)
    host.loader.box, host.loader.host = box, host
    host.loader.attach(host)
    return host


def stock_machine(folder, loader="grub"):
    assert loader in LOADERS
    box = Box(folder)
    host = _machine_like(stock_host(box, loader), box)
    box.write("/proc/meminfo", "MemTotal: 16777216 kB\nHugepagesize: 2048 kB")
    host.reboot()
    return host
