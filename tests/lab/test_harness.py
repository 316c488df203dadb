"""The lab's own tests: a comparison is worth only as much as it notices."""

import pytest

from tests.lab.image import kernel_release
from tests.lab.overlay import menu_entry
from tests.lab.state import differences, dump

pytestmark = pytest.mark.lab_full

# What to plant, how to take it back, and how its difference starts.
LEFTOVERS = {
    "sysctl": (
        "sysctl vm.stat_interval=10",
        "sysctl vm.stat_interval=1",
        "/proc/sys/vm/stat_interval: '1' -> '10'",
    ),
    "sysfs": (
        "echo 3 >/sys/devices/virtual/workqueue/cpumask",
        "echo f >/sys/devices/virtual/workqueue/cpumask",
        "/sys/devices/virtual/workqueue/cpumask: 'f' -> '3'",
    ),
    "new file": ("touch /etc/leftover", "rm /etc/leftover", "file /etc/leftover: absent ->"),
    "file content": (
        "sed -i s/lab/bal/ /etc/hosts",
        "sed -i s/bal/lab/ /etc/hosts",
        "file /etc/hosts:",
    ),
    "file mode": ("chmod 600 /etc/fstab", "chmod 644 /etc/fstab", "file /etc/fstab:"),
    "affinity": (
        "taskset -pc 0-1 $(pgrep kauditd)",
        "taskset -pc 0-3 $(pgrep kauditd)",
        "thread kauditd:",
    ),
    "priority": (
        "chrt -fp 5 $(pgrep -x ksoftirqd/1)",
        "chrt -op 0 $(pgrep -x ksoftirqd/1)",
        "thread ksoftirqd/1:",
    ),
    "disabled unit": (
        "systemctl disable irqbalance",
        "systemctl enable irqbalance",
        "file /etc/systemd/system/multi-user.target.wants/irqbalance.service:",
    ),
    "started unit": (
        "systemd-run --unit leftover sleep infinity",
        "systemctl stop leftover",
        "unit leftover.service: absent -> 'active running'",
    ),
}


@pytest.fixture(scope="module", params=["6.12-rt", "6.1-rt"])
def vm(request, module_lab):
    return module_lab(request.param)


@pytest.fixture(scope="module")
def stock(vm):
    return dump(vm)


def test_boots_the_chosen_kernel_on_the_promised_hardware(vm):
    assert vm.run("uname -r").stdout.strip() == kernel_release(vm.image, vm.kernel)
    assert vm.run("systemctl --failed --no-legend").stdout == ""
    assert vm.get("/sys/kernel/realtime") == b"1\n"
    assert vm.get("/sys/devices/system/cpu/smt/active") == b"1\n"
    vm.run("test -c /dev/kvm && test -d /sys/kernel/iommu_groups/0 && test -b /dev/nvme0n1")
    assert vm.run("id -un", user="operator1").stdout == "operator1\n"


def test_untouched_boots_compare_equal(vm, stock):
    vm.reboot()
    assert differences(stock, dump(vm)) == []


def test_grub_is_already_as_its_tools_would_leave_it(vm, stock):
    entry = menu_entry(kernel_release(vm.image, vm.kernel))
    vm.run(f"update-grub && grub-set-default '{entry}'")
    assert differences(stock, dump(vm)) == []


@pytest.mark.parametrize("leftover", LEFTOVERS)
def test_a_leftover_is_caught(vm, stock, leftover):
    plant, remove, expected = LEFTOVERS[leftover]
    vm.run(plant)
    try:
        found = differences(stock, dump(vm))
    finally:
        vm.run(remove)
    assert any(line.startswith(expected) for line in found), found


def test_an_irq_mask_is_caught_unless_irqbalance_owns_it(vm, stock):
    mask = "/proc/irq/4/smp_affinity_list"  # The serial port.
    vm.run(f"systemctl stop irqbalance && echo 0-3 >{mask}")
    before = dump(vm)
    vm.run(f"echo 1 >{mask}")
    found = differences(before, dump(vm))
    vm.run("systemctl start irqbalance")
    # The IRQ's thread may be listed too: it moves only with the next interrupt.
    assert "irq ttyS0: '0-3' -> '1'" in found
    assert differences(stock, dump(vm)) == []
