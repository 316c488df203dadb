import errno

import pytest

from rttune.facts.base import Facts
from rttune.facts.tasks import tasks
from tests.support.stock import apply, changed_since, rollback
from tests.support.vms import add_vm


@pytest.fixture
def named(tmp_path):
    (tmp_path / "cell.toml").write_text('extends = "kvm-host"\n[vm]\nname = "plc1"\n')
    return tmp_path / "cell.toml"


def threads(host):
    return {t.tid: (str(t.allowed), t.priority) for t in tasks(Facts(host)) if t.pid >= 500}


def start_under_taskset_and_chrt(host):
    add_vm(host.box, ["3"], main="3", fifo=99)
    host.set_scheduler(500, "fifo", 99)


def forbid_fifo_on_housekeeping(host):
    def check(name, arguments):
        assert all(cpus == "3" or not priority for cpus, priority in threads(host).values())

    host.before_effect = check


@pytest.mark.parametrize("only", ["vm.vcpu-*,vm.emulator-threads", "*"])
def test_the_named_vm_is_fixed_and_restored(host, named, only):
    start_under_taskset_and_chrt(host)
    stock = host.state()
    forbid_fifo_on_housekeeping(host)
    apply(host, "--only", only, "--runtime-only", profile=named)
    assert threads(host) == {500: ("0-2,4-6", 0), 501: ("3", 1)}
    assert rollback(host, "--force").exit_code == 0
    assert changed_since(host, stock) == []


@pytest.mark.parametrize("mode", [["--runtime-only"], []])
def test_a_thread_that_has_to_stay_on_housekeeping_gets_no_priority_back(host, named, mode):
    start_under_taskset_and_chrt(host)
    stock = host.state()
    forbid_fifo_on_housekeeping(host)
    apply(host, "--only", "vm.vcpu-*,vm.emulator-threads", *mode, profile=named)
    tuned = threads(host)
    done = rollback(host)
    assert (done.exit_code, threads(host)) == (3, tuned)
    assert "could starve the CPUs that keep house" in " ".join(done.stdout.split())
    assert rollback(host, "--force").exit_code == 0
    assert changed_since(host, stock) == []


def test_a_vcpu_that_cannot_be_pinned_gets_no_priority(host, named):
    def cpuset(name, arguments):
        if name == "set_affinity" and arguments[0] == 501:
            raise OSError(errno.EINVAL, "Invalid argument")

    add_vm(host.box, ["0-1"], fifo=0)
    host.before_effect = cpuset
    done = apply(host, "--only", "vm", "--runtime-only", profile=named)
    assert (done.exit_code, threads(host)[501]) == (1, ("0-1", 0))
    assert "its cpuset does not allow CPU 3" in done.stdout


def test_mixed_criticality_takes_every_vm_off_the_realtime_cpus(host):
    start_under_taskset_and_chrt(host)
    add_vm(host.box, ["0-7", "7"], pid=600, name="hmi", main="0-7", fifo=0, named=False)
    host.box.add_task(610, "vhost-600", kernel=True)
    stock = host.state()
    forbid_fifo_on_housekeeping(host)
    apply(host, "--runtime-only", profile="mixed-criticality")
    assert set(threads(host).values()) == {("0-2,4-6", 0)}
    assert rollback(host).exit_code == 0
    assert changed_since(host, stock) == []
