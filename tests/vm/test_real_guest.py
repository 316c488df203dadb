import os
import subprocess

import psutil
import pytest

from rttune.facts.cpuset import CpuSet
from rttune.vm.guest import GuestSpec, bare_command, boot_guest
from rttune.vm.initramfs import GO
from rttune.vm.kernels import find_kernel
from rttune.vm.placement import vcpu_threads

pytestmark = pytest.mark.guest
CPUS = sorted(os.sched_getaffinity(0))
SCRIPT = """
read word; echo "got $word" >&2
cat /sys/devices/system/cpu/isolated /proc/irq/default_smp_affinity
awk '{print $2}' /proc/mounts | sort | xargs
ls /sys/class/net
cyclictest -q -a 1 -t 1 -p 90 -l 50 | grep -o 'C: *50' | xargs
seq 3000 | tail -n 2000
"""


@pytest.fixture
def spec():
    kernel = find_kernel(None, lambda question: True, print)
    housekeeping = CpuSet(CPUS[:-1] or CPUS)
    return GuestSpec(kernel, SCRIPT, ("cyclictest",), "auto", CpuSet(CPUS[-1:]), housekeeping)


def test_the_console_carries_exactly_what_the_script_prints(spec):
    with boot_guest(spec, print) as guest:
        qemu = psutil.Process(guest.process.pid)
        measured = vcpu_threads(qemu.pid)[1]
        assert 0 not in qemu.uids()
        assert os.sched_getaffinity(measured) == spec.realtime_cpus
        assert (os.sched_getscheduler(measured) == os.SCHED_FIFO) == guest.fifo
        assert guest.accel == "kvm" or not guest.fifo
        assert os.sched_getaffinity(qemu.pid) == spec.housekeeping
        assert os.sched_getaffinity(vcpu_threads(qemu.pid)[0]) <= spec.housekeeping
        guest.process.stdin.write(b"hello\n")
        lines = guest.process.stdout.read().decode().split("\n")
        assert guest.process.wait() == 0
    assert lines[:6] == ["got hello", "1", "1", "/ /dev /dev/shm /proc /sys /tmp", "lo", "C: 50"]
    assert lines[6:] == [*map(str, range(1001, 3001)), ""]


def test_qemu_alone_boots_the_same_guest(spec, tmp_path):
    argv = bare_command(spec._replace(script="echo done", tuned=False), "tcg", tmp_path)
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as qemu:
        try:
            assert any(b"guest-ready" in line for line in qemu.stdout)
            qemu.stdin.write(GO)
            assert qemu.stdout.read() == b"done\n"
        finally:
            qemu.kill()
