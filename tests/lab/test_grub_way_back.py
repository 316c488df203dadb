"""Rollback after what users do beside rttune. Each test leaves the shared machine stock."""

import subprocess

import pytest

from tests.lab import tuning
from tests.lab.booting import MENUS, install_kernel, kernel_line, menu
from tests.lab.install import CHECKOUT, install_rttune
from tests.lab.tuning import apply, assert_stock, document, roll_back

pytestmark = pytest.mark.lab_full

RELEASE_1_0_0 = "1033e09"
GRUB_CFG = MENUS["grub"]
ONE_ARGUMENT = "--profile kvm-host --only boot.rcu-nocbs"


@pytest.fixture(scope="module")
def machine(module_lab):
    vm = module_lab("6.12-rt")
    return vm, tuning.prepare(vm)


def test_an_edit_that_was_never_generated_goes_live_only_when_accepted(machine):
    vm, stock = machine
    vm.run("""sed -i 's/"quiet"/"quiet maxcpus=2"/' /etc/default/grub""")
    try:
        refused = vm.run("rttune apply --yes --profile kvm-host", check=False)
        assert (refused.returncode, "maxcpus=2" in refused.stdout + refused.stderr) == (2, True)
        changed = tuning.left_over(vm, stock)
        assert [line.partition(":")[0] for line in changed] == ["file /etc/default/grub"]

        apply(vm, f"{ONE_ARGUMENT} --accept-boot-changes")
        assert {"maxcpus=2", "rcu_nocbs=2-3"} <= set(menu(vm).split())
        roll_back(vm)
        assert "rcu_nocbs" not in menu(vm)
        assert b"maxcpus=2" in vm.get("/etc/default/grub")
    finally:
        vm.run("sed -i 's/ maxcpus=2//' /etc/default/grub && update-grub")
    assert_stock(vm, stock)


def test_a_hand_edit_of_the_menu_survives_a_rollback(machine):
    vm, stock = machine
    stock_menu = menu(vm)
    entry = "menuentry 'Memory test' {\n\tlinux16 /boot/memtest\n}\n"
    apply(vm, ONE_ARGUMENT)
    vm.run(f"sed -i 's/ quiet/ quiet loglevel=3/' {GRUB_CFG} && cat >>{GRUB_CFG}", input=entry)
    try:
        roll_back(vm)
        assert menu(vm) == stock_menu.replace(" quiet", " quiet loglevel=3") + entry
    finally:
        vm.run("update-grub")
    assert_stock(vm, stock)


def test_two_partial_applies_are_rolled_back_after_a_new_kernel(machine):
    vm, stock = machine
    apply(vm, "--profile kvm-host --only boot.audit --allow security")
    apply(vm, "--only boot.tsc-watchdog --allow diagnostics")
    assert "tsc=nowatchdog" in menu(vm)
    release = install_kernel(vm)
    try:
        vm.run("update-grub")
        roll_back(vm)
        assert f"vmlinuz-{release}" in menu(vm)
        assert menu(vm) == vm.run("grub-mkconfig").stdout
    finally:
        vm.run(f"dpkg --purge linux-image-{release}")
    assert_stock(vm, stock)


def test_a_machine_tuned_by_1_0_0_is_taken_over_and_rolled_back(machine, tmp_path):
    vm, stock = machine
    old = subprocess.run(["git", "-C", CHECKOUT, "archive", RELEASE_1_0_0], capture_output=True)
    if old.returncode != 0:
        pytest.skip("this checkout lacks the history")
    subprocess.run(["tar", "-xC", tmp_path], input=old.stdout, check=True)
    vm.run("rm -rf /var/lib/rttune")
    install_rttune(vm, source=tmp_path)
    apply(vm, "--profile kvm-host --allow diagnostics")
    vm.reboot()
    assert {"tsc=nowatchdog", "nohz_full=2-3"} <= set(kernel_line(vm))

    install_rttune(vm)
    vm.put("/root/site.toml", 'checks."boot.nohz-full".enabled = false\n')
    apply(vm, "--profile /root/site.toml")
    vm.reboot()
    assert document(vm, "status", exits=(0,))["boot_unit"] == "ran in this boot"
    assert not {"tsc=nowatchdog", "nohz_full=2-3"} & set(kernel_line(vm))
    assert "irqaffinity=0-1" in kernel_line(vm)
    roll_back(vm)
    vm.reboot()
    assert_stock(vm, stock)


def test_a_rollback_needs_no_journal(machine):
    vm, stock = machine
    apply(vm)
    vm.run("rm -r /var/lib/rttune/journal")
    roll_back(vm)
    vm.reboot()
    assert_stock(vm, stock)
