"""Real devices go to a real QEMU and come back. Each test leaves the machine as it found it."""

import json

import pytest

from tests.lab import state
from tests.lab.install import install_rttune
from tests.lab.tuning import document, roll_back

pytestmark = [pytest.mark.lab, pytest.mark.lab_full]
PCI = "/sys/bus/pci/devices"
NVME, NIC, EDU, ROOT_DISK = (f"0000:00:0{slot}.0" for slot in (2, 3, 4, 5))
QEMU = (
    "qemu-system-x86_64 -name plc1,debug-threads=on -accel kvm -cpu host,-xsave -m 32 -S "
    "-nodefaults -display none"
)
EDU_MASK = f"cat /proc/irq/$(cat {PCI}/{EDU}/irq)/smp_affinity_list"


@pytest.fixture(scope="module")
def machine(module_lab):
    vm = module_lab("6.12-rt")
    install_rttune(vm)
    return vm


@pytest.fixture
def vm(machine):
    yield machine
    machine.run("systemctl stop guest holder", check=False)
    if machine.run("grep -Lr rolled-back /var/lib/rttune/journal", check=False).stdout:
        roll_back(machine)


def apply(vm, options, devices=()):
    profile = f'extends = "kvm-host"\n[vm]\nname = "plc1"\npassthrough = {json.dumps(devices)}\n'
    vm.put("/root/cell.toml", profile)
    return document(vm, f"apply --yes --profile /root/cell.toml {options}")


def reasons(done):
    return " ".join(change["reason"] or "" for change in done["changes"])


def drivers(vm, *addresses):
    script = f'for a in {" ".join(addresses)}; do echo "$(readlink {PCI}/$a/driver)"; done'
    return [link.rpartition("/")[2] for link in vm.run(script).stdout.splitlines()]


def start_guest(vm, command):
    vm.run(f"systemd-run -u guest --collect {command}")
    vm.wait_until("grep -q KVM /proc/$(systemctl show -P MainPID guest)/task/*/comm")


def threads(vm):
    script = (
        "cd /proc/$(systemctl show -P MainPID guest)/task; for t in *; do echo $(cat $t/comm):"
        "$(taskset -cp $t | cut -d: -f2):$(chrt -p $t | tail -1 | cut -d: -f2); done"
    )
    rows = (line.split(":") for line in vm.run(script).stdout.splitlines())
    return {name: (cpus.strip(), int(priority)) for name, cpus, priority in rows}


def test_edu_goes_to_a_guest_and_back_and_the_hosts_own_devices_are_refused(vm):
    stock = state.dump(vm)
    done = apply(vm, "--only kvm.vfio,irq.affinity,svc.irqbalance", [EDU, NIC, ROOT_DISK])
    found = next(check["found"] for check in done["audit"]["checks"] if check["id"] == "kvm.vfio")
    assert f"{NIC} carries the default route" in found
    assert f"{ROOT_DISK} carries the filesystem /" in found
    assert drivers(vm, EDU, NIC, ROOT_DISK) == ["vfio-pci", "virtio-pci", "virtio-pci"]

    for _ in range(2):
        vm.run("systemctl stop guest", check=False)
        vm.wait_until("! grep -qr 'guest IRQs' /var/lib/rttune/journal")
        start_guest(vm, f"{QEMU} -device vfio-pci,host={EDU}")
        vm.wait_until(f"{EDU_MASK} | grep -qx 2-3")
    print(vm.run("journalctl -b -o cat -u rttune-irqs; systemctl status rttune-irqs").stdout)
    audit = document(vm, "audit --only irq.affinity")
    assert f"there on purpose: vfio-intx({EDU})" in audit["checks"][0]["found"]

    assert "a running guest uses it" in reasons(document(vm, "rollback --yes --force", exits=(1,)))
    vm.run("systemctl stop guest")
    roll_back(vm)
    vm.wait_until("! systemctl -q is-active rttune-irqs")
    assert state.differences(stock, state.dump(vm)) == []


def test_a_spare_disk_is_refused_while_it_is_held_and_returns_to_its_driver(vm):
    hold = "import os, signal; os.open('/dev/nvme0n1', os.O_EXCL); signal.pause()"
    vm.run(f'systemd-run -u holder --collect python3 -c "{hold}"')
    vm.wait_until("ls -l /proc/$(systemctl show -P MainPID holder)/fd | grep -q nvme")
    options = "--only kvm.vfio --runtime-only"
    assert "the host is using /dev/nvme0n1" in reasons(apply(vm, options, [NVME]))
    vm.run("systemctl stop holder")
    apply(vm, options, [NVME])
    assert drivers(vm, NVME) == ["vfio-pci"]
    roll_back(vm)
    vm.wait_until("test -b /dev/nvme0n1")
    assert vm.run(f"cat {PCI}/{NVME}/driver_override").stdout == "(null)\n"


def test_a_badly_pinned_guest_is_fixed_and_restored(vm):
    start_guest(vm, f"taskset -c 3 chrt -f 99 {QEMU}")
    before = threads(vm)
    assert set(before.values()) == {("3", 99)}
    done = apply(vm, "--only 'vm.vcpu-*,vm.emulator-threads' --runtime-only")
    assert {check["status"] for check in done["audit"]["checks"]} == {"pass"}
    after = threads(vm)
    assert (after.pop("CPU 0/KVM"), set(after.values())) == (("3", 1), {("0,1", 0)})
    tuned = threads(vm)
    document(vm, "rollback --yes", exits=(3,))
    assert threads(vm) == tuned
    roll_back(vm, options="--force")
    assert threads(vm) == before


def test_the_next_boot_binds_edu_again_and_never_the_management_nic(vm):
    apply(vm, "--only kvm.vfio,irq.affinity", [EDU, NIC])
    vm.reboot()
    vm.wait_until("systemctl -q is-active rttune-irqs")
    assert drivers(vm, EDU, NIC) == ["vfio-pci", "virtio-pci"]
    assert f"PCI device {NIC}: failed" in vm.run("journalctl -b -u rttune").stdout
    roll_back(vm)
    vm.wait_until("! systemctl -q is-active rttune-irqs")
    assert drivers(vm, EDU) == [""]
    assert "vfio" not in vm.run("systemctl reset-failed; cat /proc/modules").stdout
