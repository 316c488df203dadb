"""The way back on each boot loader. The tests of one loader share a machine, in order."""

from dataclasses import dataclass

import pytest

from tests.lab import state, tuning
from tests.lab.booting import kernel_line, menu, update, updated_stock
from tests.lab.image import LOADERS
from tests.lab.machine import Machine
from tests.lab.tuning import apply, assert_stock, document, roll_back

pytestmark = pytest.mark.lab_full

FIRST = """\
allow = ["security"]
cpus.realtime = "2-3"
vm = { memory = "512M", hugepage_size = "2M" }
checks."boot.audit".enabled = true
"""
SECOND = """\
vm = { memory = "256M", hugepage_size = "2M" }
checks."boot.nohz-full".enabled = false
"""


@dataclass
class Story:
    vm: Machine
    moved_to: int
    stock: state.State
    stock_with_the_update: state.State


@pytest.fixture(scope="module", params=LOADERS)
def story(request, module_lab):
    loader = request.param
    # The ARM64 machine has no SMT, and each CPU slows it down.
    cpus, moved_to = (4, 3) if loader == "u-boot" else (6, 4)

    def boot():
        return module_lab("6.1-rt", loader=loader, cpus=cpus)

    updated = updated_stock(loader, cpus, boot)
    vm = boot()
    return Story(vm, moved_to, tuning.prepare(vm), updated)


def apply_profile(vm, text):
    # Only on metal does rttune take a sibling offline.
    vm.put("/root/site.toml", f"host.metal = true\n{text}")
    return apply(vm, "--profile /root/site.toml")


def huge_pages(vm):
    return int(vm.get("/proc/sys/vm/nr_hugepages"))


def test_the_stock_machine_is_audited_and_measured(story):
    vm = story.vm
    assert vm.run("systemctl --failed --no-legend").stdout == ""
    audit = document(vm, "audit")
    assert "kernel.preempt-rt" in tuning.with_status(audit, "pass")
    assert "boot.isolcpus" in tuning.still_fixable(audit)
    assert tuning.with_status(audit, "unknown") == {}
    run = document(vm, "measure host --period 10ms --duration 3s", exits=(3,))
    assert (run["tool"], run["samples"] > 50, run["representative"]) == ("cyclictest", True, False)


def test_a_changed_profile_boots_as_if_it_had_been_the_first(story):
    vm, moved_to = story.vm, story.moved_to
    second = f'cpus.realtime = "{moved_to}-{vm.cpus - 1}"\n{SECOND}'
    apply_profile(vm, second)
    fresh_menu, fresh_pages = menu(vm), huge_pages(vm)
    roll_back(vm)
    assert_stock(vm, story.stock)

    apply_profile(vm, FIRST)
    vm.reboot()
    document(vm, "status", exits=(0,))
    assert "audit=0" in kernel_line(vm)
    assert vm.get("/sys/devices/system/cpu/nohz_full").startswith(b"2")
    assert huge_pages(vm) > fresh_pages
    assert vm.get("/sys/devices/system/cpu/offline") == (b"\n" if vm.loader == "u-boot" else b"3\n")

    apply_profile(vm, second)
    assert menu(vm) == fresh_menu
    document(vm, "status", exits=(3,))
    vm.reboot()
    document(vm, "status", exits=(0,))
    line = kernel_line(vm)
    assert f"irqaffinity=0-{moved_to - 1}" in line
    assert not [word for word in line if word.startswith(("audit=", "nohz_full=", "mitigations="))]
    assert vm.get("/sys/devices/system/cpu/isolated").startswith(b"%d" % moved_to)
    assert huge_pages(vm) == fresh_pages
    tuning.assert_plc_untouched(vm)


def test_a_rollback_after_a_kernel_update_leaves_stock_and_that_kernel(story):
    vm = story.vm
    assert any("irqaffinity" in word for word in kernel_line(vm))
    release = update(vm)
    assert roll_back(vm)["reboot"]
    assert "irqaffinity" not in menu(vm)
    vm.reboot()
    assert vm.run("uname -r").stdout.strip() == release
    assert_stock(vm, story.stock_with_the_update)
