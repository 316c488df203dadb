"""The same guest under real KVM: started the published way, and through ``rttune vm run``."""

import pytest

from tests.lab.install import install_rttune
from tests.lab.tuning import document, with_status

pytestmark = [pytest.mark.lab, pytest.mark.lab_full]
POOL = "/proc/sys/vm/nr_hugepages"
LOG = "/root/plc.log"
# Without a root file system the kernel waits, which is all that an audit needs.
SCRIPT = f"""#!/bin/sh
KERNEL=/boot/vmlinuz-{{release}}
exec taskset -c 3 chrt -f 99 qemu-system-x86_64 -M pc,accel=kvm -cpu host,-xsave -m 256 -smp 2 \\
  -name plc,debug-threads=on -pidfile /run/plc.pid -nic none \\
  -kernel "$KERNEL" -append "console=ttyS0 earlyprintk=ttyS0 root=/dev/absent rootwait" \\
  -object memory-backend-ram,id=ram0,size=256M,prealloc=on \\
  -device virtio-balloon -nographic "$@" </dev/null >{LOG} 2>&1
"""
CHECKS = {
    *("vm.vcpu-pinning", "vm.vcpu-priority", "vm.emulator-threads"),
    *("vm.memory-locked", "vm.memory-backing", "vm.cpu-model", "vm.devices"),
}
# The lab has two cores, and each vCPU needs one.
PLAN = "--profile kvm-host --rt-cpus 1,3"
AUDIT = f"audit {PLAN} --only 'vm.*'"
RUN = f"/root/.local/bin/rttune vm run {PLAN} --headless /root/plc.sh"
AFTER = "touch /run/plc.ended; sleep infinity"
PID = "$(cat /run/plc.pid)"


@pytest.fixture(scope="module")
def machine(module_lab):
    machine = module_lab("6.12-rt")
    install_rttune(machine)
    machine.put("/root/plc.sh", SCRIPT.format(release=machine.run("uname -r").stdout.strip()))
    return machine


@pytest.fixture
def vm(machine):
    yield machine
    machine.run("systemctl kill -s KILL plc-vm; systemctl stop plc-vm", check=False)
    machine.wait_until("! pgrep qemu-system")
    machine.run(f"echo 0 > {POOL}; rm -f {LOG} /run/plc.pid /run/plc.ended")


def start(vm, command):
    # The unit outlives its main process, so that a test can kill that one alone.
    vm.run(f"systemd-run -u plc-vm --collect -E HOME=/root sh -c '{command}; {AFTER}'")


def missed(audit):
    return with_status(audit, "fail") | with_status(audit, "warn")


def test_the_published_way_fails_the_checks(vm):
    start(vm, "sh /root/plc.sh")
    vm.wait_until(f"grep -qs 'CPU 1/KVM' /proc/{PID}/task/*/comm")
    audit = document(vm, AUDIT)
    print(missed(audit))
    # The emulated CPU has no counters, so KVM gives no guest a PMU, with or without pmu=off.
    assert vm.run("cat /sys/module/kvm/parameters/enable_pmu").stdout == "N\n"
    assert set(missed(audit)) == CHECKS - {"vm.cpu-model"}
    assert "ram0 is not attached" in missed(audit)["vm.memory-backing"]


def test_the_same_guest_passes_through_vm_run_and_outlives_it(vm):
    refused = vm.run(RUN, check=False)
    assert (refused.returncode, "needs 128 huge pages" in refused.stderr) == (2, True)
    vm.run(f"echo 128 > {POOL}")
    start(vm, RUN)
    # A guest stops its PIT while it boots, and vm.devices warns until then.
    vm.wait_until(f"grep -qs 'Waiting for root' {LOG} || test -e /run/plc.ended", timeout=300)
    vm.run(f"grep -q 'Command line:.*threadirqs' {LOG}")
    audit = document(vm, AUDIT)
    print(with_status(audit, "pass"), vm.run("journalctl -o cat -u plc-vm -n 8").stdout)
    assert set(with_status(audit, "pass")) == CHECKS, missed(audit)
    second = vm.run(f"{RUN} --skip vm.memory-backing", check=False)
    assert (second.returncode, "in use by qemu-system" in second.stderr) == (2, True)
    vm.run(f"kill -9 $(ps -o ppid= -p {PID})")
    assert set(with_status(document(vm, AUDIT), "pass")) == CHECKS


def test_a_daemons_device_gets_its_irq_placed(vm):
    address = vm.run("lspci -Dn -d 1234:11e8").stdout.split()[0]
    device = f"/sys/bus/pci/devices/{address}"
    run = (
        "/root/.local/bin/rttune vm run --profile kvm-host --skip vm.memory-backing -- "
        "-m 64 -cpu host,-xsave -nodefaults -display none -daemonize -pidfile /run/plc.pid "
        f"-device vfio-pci,host={address}"
    )
    assert "not to vfio-pci" in vm.run(run, check=False).stderr
    vm.run(
        f"modprobe vfio-pci; echo vfio-pci > {device}/driver_override; "
        f"echo {address} > /sys/bus/pci/drivers_probe"
    )
    mask = f"/proc/irq/$(cat {device}/irq)/smp_affinity_list"
    stock = vm.run(f"cat {mask} || echo 0-3").stdout.strip()
    try:
        assert "vCPU 0: CPU 2, FIFO 1" in vm.run(run).stderr
        vm.wait_until(f"grep -qxE '2|3|2-3' {mask}")
    finally:
        vm.run(f"kill {PID}", check=False)
        vm.wait_until("! pgrep qemu-system && ! pgrep -f '[v]m run'")
        vm.run(
            f"echo {stock} > {mask}; echo > {device}/driver_override; "
            f"echo {address} > {device}/driver/unbind"
        )
