"""Measurements under real KVM, nested in the lab. The latencies themselves mean nothing there."""

import json

import pytest

from tests.lab.install import install_rttune
from tests.lab.tuning import document

pytestmark = [pytest.mark.lab, pytest.mark.lab_full]
QEMU = "$(pgrep -f '^[^ ]*qemu-system')"
LEFT_OVER = "pgrep -l 'qemu|stress-ng|cyclictest|hwlatdetect'; ls /var/tmp | grep rttune"


@pytest.fixture(scope="module")
def vm(module_lab):
    machine = module_lab("6.12-rt")
    install_rttune(machine)
    return machine


def threads(vm):
    """Name, policy, and allowed CPUs of each thread of QEMU, from /proc."""
    script = f"for t in /proc/{QEMU}/task/*; do cat $t/stat; grep Cpus_allowed_list $t/status; done"
    lines = vm.run(script).stdout.splitlines()
    stats = (line.partition("(")[2].rpartition(") ") for line in lines[::2])
    return [
        (name, rest.split()[38], allowed.split()[1])
        for (name, _, rest), allowed in zip(stats, lines[1::2], strict=True)
    ]


def test_under_kvm_the_vcpu_is_pinned_under_fifo_and_the_rest_keeps_house(vm):
    vm.run(
        "systemd-run -u measuring --collect -E HOME=/root /root/.local/bin/rttune measure guest "
        "--accel kvm --rt-cpus 3 --period 10ms --duration 20s -o /root/run.json"
    )
    vm.wait_until(
        f"[ $(ps -Lo cls= -p {QEMU} | grep -c FF) = 2 ] || ! systemctl -q is-active measuring",
        timeout=400,
    )
    assert vm.run("pgrep qemu", check=False).stdout, vm.run("journalctl -u measuring").stdout
    seen = threads(vm)
    placed = [thread for thread in seen if thread[1:] != ("0", "0-1")]
    assert placed == [("CPU 0/KVM", "1", "1"), ("CPU 1/KVM", "1", "3")]
    assert int(vm.run(f"grep VmLck /proc/{QEMU}/status").stdout.split()[1]) > 200_000
    vm.wait_until("! systemctl -q is-active measuring", timeout=400)
    run = json.loads(vm.get("/root/run.json"))
    assert (run["setup"]["accel"], run["representative"]) == ("kvm", False)
    print({key: run[key] for key in ("samples", "min_us", "avg_us", "max_us", "caveats")})
    assert (run["samples"] > 0, len(run["caveats"])) == (True, 1)
    assert vm.run(LEFT_OVER, check=False).stdout == ""


def test_a_host_run_under_load_cleans_up(vm):
    run = document(vm, "measure host --period 10ms --duration 5s --load cpu,memory,io", exits=(3,))
    assert (run["samples"] > 100, len(run["caveats"])) == (True, 1), run["caveats"]
    assert vm.run(LEFT_OVER, check=False).stdout == ""


def test_hwlatdetect_runs_and_gives_the_tracer_back(vm):
    assert document(vm, "measure hw --duration 3s", exits=(3,))["tool"] == "hwlatdetect"
    assert vm.run("cat /sys/kernel/tracing/current_tracer").stdout.strip() == "nop"


def test_a_guest_is_measured_over_real_ssh(vm):
    vm.run(
        "ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519; "
        "cat /root/.ssh/id_ed25519.pub >> /root/.ssh/authorized_keys; "
        "ssh-keyscan 127.0.0.1 > /root/.ssh/known_hosts"
    )
    run = document(vm, "measure guest --ssh root@127.0.0.1 --period 10ms --duration 3s", exits=(3,))
    assert (run["tool"], run["setup"]["target"], run["samples"] > 50) == ("cyclictest", "ssh", True)
    assert vm.run(LEFT_OVER, check=False).stdout == ""
