"""Runs on two real-time cores. The latencies mean nothing; which CPU shows a planted stall does."""

import json

import pytest

from tests.lab.install import install_rttune
from tests.lab.tuning import document

pytestmark = pytest.mark.lab_full

CPUS = "--rt-cpus 2,4"
RUN = f"{CPUS} --period 10ms --force"
STALL_S = 2
PARTITION = "/sys/fs/cgroup/realtime"
# A FIFO task that has its CPU keeps it from the probe's, which has the same priority. A deadline
# task would outrank that, but cannot be pinned.
STALLER = f"""\
import os, time
os.sched_setaffinity(0, {{2}})
os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(99))
end = time.monotonic() + {STALL_S}
while time.monotonic() < end:
    pass
"""
FIFO_THREADS = "ps -eLo cls=,psr=,comm= | awk '$1 == \"FF\" && /{}/ {{ print $2 }}' | sort"


@pytest.fixture(scope="module")
def vm(module_lab):
    machine = module_lab("6.12-rt", cpus=6)
    install_rttune(machine)
    machine.put("/root/stall.py", STALLER)
    return machine


def start(vm, command, *properties):
    settings = "".join(f" -p {one}" for one in properties)
    vm.run(
        f"rm -f /root/run.json; systemd-run -u measuring --collect -E HOME=/root{settings} "
        f"/root/.local/bin/rttune measure {command} -o /root/run.json"
    )


def wait_for_threads(vm, name):
    on_both = f'[ "$({FIFO_THREADS.format(name)} | xargs)" = "2 4" ]'
    vm.wait_until(f"{on_both} || ! systemctl -q is-active measuring", timeout=400)
    assert vm.run(on_both, check=False).returncode == 0, log(vm)


def log(vm):
    return vm.run("journalctl -u measuring -n 30; cat /root/run.json", check=False).stdout[:6000]


def result(vm):
    vm.wait_until("! systemctl -q is-active measuring", timeout=400)
    assert vm.run("test -s /root/run.json", check=False).returncode == 0, log(vm)
    run = json.loads(vm.get("/root/run.json"))
    print(run["cpus"], run["caveats"])
    return run


def claimed(run):
    return [row["cpu"] for row in run["cpus"] if row["cpu"] is not None]


@pytest.mark.parametrize(
    ("target", "thread"), [("host", "cyclictest"), ("guest --accel kvm", "CPU [12].KVM")]
)
def test_a_stall_of_the_lower_cpu_shows_in_its_row_alone(vm, target, thread):
    start(vm, f"{target} {RUN} --duration 20s")
    wait_for_threads(vm, thread)
    vm.run("sleep 6; python3 -IS /root/stall.py")
    run = result(vm)
    worst_s = {row["cpu"]: row["max_us"] / 1e6 for row in run["cpus"]}
    # Throttling may let the probe's vCPU in once a second.
    assert worst_s.keys() == {2, 4} and worst_s[2] > 0.9 > worst_s[4]
    assert (run["verdict"], run["max_us"] / 1e6) == ("fail", worst_s[2])


def test_a_cpu_outside_the_cpuset_is_claimed_by_no_run(vm):
    start(vm, f"host {RUN} --duration 3s", "AllowedCPUs=0-2")
    run = result(vm)
    assert claimed(run) == [2]
    assert any("4" in caveat for caveat in run["caveats"])


def test_the_probe_is_found_inside_an_isolated_partition(vm):
    vm.run(
        f"echo +cpuset >/sys/fs/cgroup/cgroup.subtree_control; mkdir {PARTITION}; "
        f"echo 2,4 >{PARTITION}/cpuset.cpus; echo isolated >{PARTITION}/cpuset.cpus.partition"
    )
    try:
        assert vm.get(f"{PARTITION}/cpuset.cpus.partition") == b"isolated\n"
        start(vm, f"host {RUN} --duration 8s")
        wait_for_threads(vm, "cyclictest")
        assert vm.run("cat /proc/$(pgrep -x cyclictest)/cgroup").stdout == "0::/realtime\n"
        assert claimed(result(vm)) == [2, 4]
    finally:
        vm.run(
            f"systemctl stop measuring; echo member >{PARTITION}/cpuset.cpus.partition", check=False
        )
        vm.run(f"rmdir {PARTITION}")


def test_the_firmware_run_reaches_each_cpu_and_gives_the_mask_back(vm):
    mask = "cat /sys/kernel/tracing/tracing_cpumask"
    before = vm.run(mask).stdout
    start(vm, f"hw {CPUS} --force --duration 8s")
    watching = "ps -eo psr=,comm= | awk '/hwlatd$/ { print $1 }'"
    seen = vm.run(f"while systemctl -q is-active measuring; do {watching}; sleep .1; done").stdout
    assert {"2", "4"} <= set(seen.split())
    assert claimed(result(vm)) == [2, 4]
    assert vm.run(mask).stdout == before


def test_over_ssh_the_load_runs_in_the_guest_too(vm):
    vm.run(
        "ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519; "
        "cat /root/.ssh/id_ed25519.pub >> /root/.ssh/authorized_keys; "
        "ssh-keyscan 127.0.0.1 > /root/.ssh/known_hosts"
    )
    command = f"measure guest --ssh root@127.0.0.1 {RUN} --duration 3s --load cpu"
    run = document(vm, command, exits=(3,))
    assert sorted(run["setup"]["load_in"]) == ["guest", "host"]
    assert ([row["vcpu"] for row in run["cpus"]], claimed(run)) == ([1, 2, 3, 4, 5], [])
    vm.wait_until("! pgrep 'stress-ng|cyclictest'", timeout=30)
