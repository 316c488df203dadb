"""Placing vCPUs, against a model of the scheduler's calls."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from rttune.facts.cpuset import CpuSet, parse_list
from rttune.facts.cpusets import Share
from rttune.vm import placement

QEMU = 1 << 23  # past the highest process id
THREADS = {0: QEMU + 1, 1: QEMU + 2, 2: QEMU + 3}


class Scheduler:
    def __init__(self, box, monkeypatch):
        self.host, self.allowed = box.host(), parse_list("0-7")
        self.afterwards = ExitStack()
        self.cpus, self.policies, self.nice = {}, {}, {}
        monkeypatch.setattr(placement, "vcpu_threads", lambda pid: THREADS)
        for name, call in {
            "sched_setaffinity": self.set_cpus,
            "sched_getaffinity": lambda thread: self.cpus[thread],
            "sched_setscheduler": lambda thread, policy, _: self.policies.update({thread: policy}),
            "sched_getscheduler": self.policies.get,
            "setpriority": lambda _, thread, nice: self.nice.update({thread: nice}),
            "getpriority": lambda _, thread: self.nice[thread],
        }.items():
            monkeypatch.setattr(os, name, call)

    def set_cpus(self, thread, cpus):
        if not self.allowed & set(cpus):
            raise OSError
        self.cpus[thread] = self.allowed & set(cpus)

    def place(self, housekeeping="0-1", accel="kvm"):
        cpus = CpuSet({4, 6})
        return placement.place_vcpus(
            self.host, QEMU, accel, cpus, parse_list(housekeeping), self.afterwards
        )


@pytest.fixture
def scheduler(box, monkeypatch):
    return Scheduler(box, monkeypatch)


def test_each_vcpu_gets_its_own_cpu_and_the_timekeeper_one_of_several(scheduler):
    assert scheduler.place() == ({1: 4, 2: 6}, True, ())
    assert [scheduler.cpus[thread] for thread in THREADS.values()] == [{1}, {4}, {6}]
    assert scheduler.policies == dict.fromkeys(THREADS.values(), os.SCHED_FIFO)


def test_on_the_only_housekeeping_cpu_the_timekeeper_gets_weight_instead(scheduler):
    assert scheduler.place("0").caveats == ()
    assert (THREADS[0] in scheduler.policies, scheduler.nice) == (False, {THREADS[0]: -20})


def test_an_emulated_guest_gets_no_priority(scheduler):
    assert scheduler.place(accel="tcg") == ({1: 4, 2: 6}, False, ())
    assert not scheduler.policies and not scheduler.nice


def test_a_cpu_outside_the_cpuset_is_not_claimed(scheduler):
    scheduler.allowed = parse_list("0-5")
    placed = scheduler.place()
    assert (placed.host_cpus, "CPU 6" in placed.caveats[0]) == ({1: 4}, True)
    assert THREADS[2] not in scheduler.policies


def test_a_policy_that_did_not_take_is_not_claimed(scheduler, monkeypatch):
    monkeypatch.setattr(os, "sched_getscheduler", lambda thread: os.SCHED_OTHER)
    placed = scheduler.place()
    assert (placed.fifo, "FIFO on CPUs 4,6" in placed.caveats[0]) == (False, True)


def test_a_slice_is_joined_through_a_leaf_that_goes_afterwards(scheduler, box, monkeypatch):
    box.write("/sys/fs/cgroup/rt/cgroup.subtree_control", "memory pids")
    owner = Share(CpuSet({4, 6}), "/sys/fs/cgroup/rt")
    monkeypatch.setattr(placement, "shares", lambda facts, cpus: [owner])
    members = box.path("/sys/fs/cgroup/rt/rttune-guest/cgroup.procs")
    with scheduler.afterwards:
        scheduler.place()
        assert members.read_text() == str(QEMU)
        members.unlink()
    assert not members.parent.exists()


@pytest.mark.parametrize("kind", ["domain", "threaded"])
def test_a_partition_is_joined(scheduler, box, monkeypatch, kind):
    box.write("/sys/fs/cgroup/rt/cgroup.type", kind)
    owner = Share(CpuSet({4, 6}), "/sys/fs/cgroup/rt")
    monkeypatch.setattr(placement, "shares", lambda facts, cpus: [owner])
    placed = scheduler.place()
    folder = Path(scheduler.host.root + owner.cgroup)
    assert placed.host_cpus == {1: 4, 2: 6}
    if kind == "threaded":
        assert (folder.parent / "cgroup.procs").read_text() == str(QEMU)
        assert int((folder / "cgroup.threads").read_text()) in (THREADS[1], THREADS[2])
        assert (placed.fifo, placed.caveats) == (True, ())
    else:
        assert (folder / "cgroup.procs").read_text() == str(QEMU)
        assert (placed.fifo, "shared CPU 4" in placed.caveats[0]) == (False, True)
        assert list(scheduler.policies) == [THREADS[2]]
