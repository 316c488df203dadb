"""Report, checklist and drift on a real kernel. The tests share a machine, in order."""

import pytest

from tests.lab.install import install_rttune
from tests.lab.tuning import apply, document

pytestmark = [pytest.mark.lab, pytest.mark.lab_full]
PROFILE = """
[vm]
name = "plc1"
[waivers."svc.desktop"]
reason = "it has run out"
until = 2020-01-01
"""


@pytest.fixture(scope="module")
def vm(module_lab):
    machine = module_lab("6.12-rt")
    install_rttune(machine)
    machine.put("/root/cell.toml", PROFILE)
    return machine


def reasons(vm, options=""):
    checklist = document(vm, f"checklist {options}")
    assert not checklist["go"]
    return {item["id"] for item in checklist["items"] if not item["met"]}


def suspects(vm):
    return {
        change["subject"]: change["suspect"]
        for change in document(vm, "drift /root/report")["changes"]
    }


def test_the_checklist_says_no_go_for_each_reason(vm):
    assert reasons(vm) == {"checks", "misses", "firmware", "run"}
    document(vm, "measure host --period 10ms --duration 2s --budget 1us", exits=(3,))
    apply(vm, "--profile /root/cell.toml")
    of_the_machine = {"misses", "reboot", "waivers", "firmware"}
    of_the_run = ("verdict", "representative", "duration", "load", "configuration", "place", "cpus")
    assert reasons(vm) == of_the_machine | {f"run-{name}" for name in of_the_run}
    unreadable = "/sys/devices/system/clocksource/clocksource0/current_clocksource"
    vm.run(f"mount --bind /dev/null {unreadable}")
    assert "unknowns" in reasons(vm)
    vm.run(f"umount {unreadable}")


def test_drift_is_empty_across_a_reboot_and_names_who_changed_what(vm, tmp_path):
    vm.reboot()
    vm.run("rttune report -o /root/report; rttune checklist -o /root/checklist.html; true")
    for page in ("report/report.html", "checklist.html"):
        (tmp_path / page.rpartition("/")[2]).write_bytes(vm.get(f"/root/{page}"))
    print("The pages are in", tmp_path)
    vm.reboot()
    assert suspects(vm) == {}
    planted = "/etc/sysctl.d/90-vendor.conf"
    vm.put(planted, "kernel.timer_migration = 1\n")
    vm.run("sysctl --system; rm /etc/systemd/system/irqbalance.service.d/rttune.conf")
    vm.run("systemctl daemon-reload; systemctl restart irqbalance")
    found = suspects(vm)
    assert found["kernel.timer_migration"] == found["sched.timer-migration"] == planted
    assert found["irqbalance"] == "irqbalance, which was started"
