"""Making, converging and removing the partition. tests/lab/test_partition.py has real kernels."""

import errno
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rttune.facts.base import Facts
from rttune.facts.cpuset import CpuSet
from rttune.facts.partition import FOLDER, STATE, own_partition
from rttune.facts.tasks import Task, tasks
from rttune.facts.topology import CPU
from rttune.host.state import state_directory
from rttune.tuning.partition_setting import Partition
from rttune.tuning.partition_threads import read_notes, read_offline, write_notes
from tests.support import stock
from tests.support.cgroups import Cgroups
from tests.support.cli import run
from tests.support.grub import next_boot_line
from tests.support.simulated import Killed
from tests.support.stock import changed_since, rollback

INSIDE = "/rttune.slice/plc.service"
ALONE = ("--only", "isol.partition", "--runtime-only")
INVALID = "isolated invalid (Cpu list in cpuset.cpus not exclusive)"


@pytest.fixture(autouse=True)
def cgroups(host, monkeypatch):
    monkeypatch.setattr("rttune.tuning.boot_code.boot_code", lambda installed: b"code")
    return Cgroups(host)


@pytest.fixture
def apply(host, tmp_path):
    def applying(*options, cpus="3,7", isolation="partition"):
        text = f'extends = "bare-metal"\n[cpus]\nrealtime = "{cpus}"\nisolation = "{isolation}"\n'
        (tmp_path / "cell.toml").write_text(text)
        return stock.apply(host, *options, profile=tmp_path / "cell.toml")

    return applying


def masks(host):
    return {task.name: str(task.allowed) for task in tasks(Facts(host))}


def standing(host):
    own = own_partition(Facts(host))
    return own and (str(own.cpus), str(own.helper), own.state)


def words(result):
    return " ".join(result.output.split())


def failures(result):
    return [one for one in json.loads(result.stdout)["changes"] if one["result"] == "failed"]


def test_it_stands_at_once_and_after_a_reboot_without_the_domain_flag(host, cgroups, apply):
    assert failures(apply("--format", "json")) == []
    assert standing(host) == ("2-3,7", "2", "isolated")
    assert "isolcpus=managed_irq,3,7" in next_boot_line(host.box).split()
    assert "Nothing to change" in apply().output
    cgroups.reboot()
    assert stock.reboot(host).exit_code == 0
    assert standing(host) == ("2-3,7", "2", "isolated")


@pytest.mark.parametrize("options", [(), ALONE])
def test_a_rollback_gives_every_thread_its_cpus_back(host, apply, options):
    host.box.add_task(60, "pinned", cpus="1")
    host.box.add_task(61, "on-helper", cpus="2")
    host.box.add_task(62, "straddling", cpus="1-3")
    host.box.add_task(63, "irq/40-queue", kernel=True, cpus="3", policy="fifo", priority=50)
    before = host.state()
    apply(*options)
    assert (masks(host)["pinned"], masks(host)["straddling"]) == ("1", "1")
    assert masks(host)["irq/40-queue"] == "3"
    assert rollback(host).exit_code == 0
    assert changed_since(host, before) == []


def test_a_later_child_gets_what_was_taken_from_its_parent(host, apply):
    host.box.add_task(62, "straddling", cpus="1-3")
    apply(*ALONE)
    host.box.add_task(70, "child", cpus="1", parent=62, start_time=20_000)
    host.box.add_task(71, "own-choice", cpus="0", parent=62, start_time=20_000)
    rollback(host)
    assert (masks(host)["child"], masks(host)["own-choice"]) == ("1-3", "0")


@pytest.mark.parametrize(
    ("first", "second"),
    [({}, {"isolation": "boot"}), ({"isolation": "boot"}, {}), ({}, {"cpus": "2,6"})],
)
def test_another_profile_gives_the_stock_machine_plus_that_profile(host, apply, first, second):
    before = host.state()
    apply(**second)
    expected = standing(host), masks(host), next_boot_line(host.box)
    rollback(host)
    apply(**first)
    earlier = standing(host), masks(host)
    assert failures(apply("--format", "json", **second)) == []
    assert (standing(host), masks(host), next_boot_line(host.box)) == expected
    rollback(host)
    assert (standing(host), masks(host)) == earlier
    rollback(host)
    assert changed_since(host, before) == []


def test_a_skipped_check_takes_nothing_across_the_border(host, apply):
    apply()
    assert failures(apply("--format", "json", "--skip", "isol.tasks")) == []
    assert standing(host)[2] == "isolated"


def test_one_that_the_kernel_rejects_is_taken_back_with_its_reason(host, cgroups, apply):
    before, cgroups.verdict = host.state(), INVALID
    done = apply(*ALONE)
    assert (done.exit_code, INVALID in words(done)) == (1, True)
    assert changed_since(host, before) == []


@pytest.mark.parametrize("way_out", ["apply", "rollback", "boot"])
def test_one_that_has_become_invalid_is_reported_and_still_ours(host, apply, way_out):
    apply()
    host.box.write(STATE, INVALID)
    status = run("status", host=host)
    assert (status.exit_code, "isol.partition" in status.output) == (1, True)
    if way_out == "rollback":
        assert rollback(host).exit_code == 0
    else:
        apply(isolation="boot" if way_out == "boot" else "partition")
    assert standing(host) == (("2-3,7", "2", "isolated") if way_out == "apply" else None)


@pytest.mark.parametrize("policy", ["fifo", "other"])
@pytest.mark.parametrize("force", [(), ("--force",)])
def test_it_is_not_made_over_a_pinned_thread(host, apply, policy, force):
    host.box.add_task(60, "plc", cpus="3", policy=policy, priority=80 * (policy == "fifo"))
    done = apply(*force)
    assert "plc (60) runs on CPU 3, and making the partition would throw it off" in words(done)
    assert (standing(host), masks(host)["plc"]) == (None, "3")


@pytest.mark.parametrize(("release", "made"), [("6.1.0-rt", False), ("6.12.0-rt", True)])
def test_an_old_kernel_would_unpin_a_thread_on_any_cpu(host, apply, release, made):
    host.box.make_realtime(release)
    host.box.add_task(60, "logger", cpus="0", policy="fifo", priority=10)
    apply(*ALONE)
    assert (standing(host) is not None, masks(host)["logger"]) == (made, "0")


@pytest.mark.parametrize("change", [{"isolation": "boot"}, {"cpus": "2,6"}, None])
def test_it_stays_while_a_workload_is_inside(host, apply, change):
    before = host.state()
    apply()
    host.box.add_task(60, "plc", cpus="3", policy="fifo", priority=80, cgroup=INSIDE)
    done = apply("--format", "json", **change) if change else rollback(host, "--format", "json")
    assert ("plc (60) runs in the partition" in done.stdout, failures(done)) == (True, [])
    assert (standing(host), masks(host)["plc"]) == (("2-3,7", "2", "isolated"), "3")
    host.box.remove("/proc/60")
    assert rollback(host, "--all").exit_code == 0
    assert changed_since(host, before) == []


def test_force_removes_it_and_keeps_the_workload_pinned(host, apply):
    apply()
    host.box.add_task(60, "plc", cpus="3", policy="fifo", priority=80, cgroup=INSIDE)
    rollback(host, "--force")
    assert (standing(host), masks(host)["plc"]) == (None, "3")


def test_the_search_finds_it_without_a_journal(host, apply):
    before = masks(host)
    apply(*ALONE)
    host.box.remove(state_directory())
    assert "partition rttune.slice on CPUs 2-3,7" in words(run("status", host=host))
    rollback(host, "--all")
    assert (host.exists(FOLDER), masks(host)) == (False, before)


def test_a_kill_at_any_effect_leaves_a_way_back(host, apply):
    host.box.add_task(60, "pinned", cpus="1")
    before = host.state()
    for last in range(100):
        allowed = iter(range(last))

        def kill(name, arguments, allowed=allowed):
            if next(allowed, None) is None:
                raise Killed

        host.before_effect = kill
        try:
            apply(*ALONE)
            break
        except Killed:
            host.before_effect = lambda name, arguments: None
            rollback(host, "--all")
            assert changed_since(host, before) == [], last
    assert (last > 10, standing(host)[2]) == (True, "isolated")


def test_a_script_refuses_by_name(apply, tmp_path):
    done = apply("--script", tmp_path / "tune.sh")
    assert (done.exit_code, 'isolation = "partition"' in words(done)) == (2, True)


@pytest.mark.parametrize("cpus", ["", "3\nExecStart=x", "2"])
def test_a_journal_cannot_name_other_text_for_the_unit_file(cpus):
    with pytest.raises(ValueError, match=r"."):
        Partition(cpus, "2")


@given(
    st.dictionaries(st.integers(1, 1 << 22), st.frozensets(st.integers(0, 511), min_size=1)),
    st.text(),
)
def test_the_notes_come_back_as_written_and_no_other_text_stops_them(threads, noise):
    noted = [
        Task(tid, tid, "", "", 1, False, False, CpuSet(cpus), 7, "other", 0)
        for tid, cpus in threads.items()
    ]
    text = f"# thread 0 0 9-1\n#{noise}\n{write_notes(noted)}"
    assert read_notes(text) == {(tid, 7): cpus for tid, cpus in threads.items()}


@pytest.mark.parametrize(
    ("release", "thread"),
    [("6.1.0-rt", {"cpus": "0"}), ("6.12.0-rt", {"cpus": "3", "kernel": True})],
)
def test_it_stays_where_its_removal_would_unpin_a_thread_outside(host, apply, release, thread):
    host.box.make_realtime(release)
    apply(*ALONE)
    host.box.add_task(60, "fieldbus", policy="fifo", priority=10, **thread)
    done = rollback(host)
    assert (done.exit_code, "would unpin it for a moment" in words(done)) == (3, True)
    assert standing(host)[2] == "isolated"


def test_another_helper_is_chosen_when_one_goes_offline(host, apply):
    apply(*ALONE)
    host.box.set_cpus(["0,4", "1,5", "3,7"], offline="2,6")
    assert failures(apply(*ALONE, "--format", "json")) == []
    assert standing(host) == ("1,3,7", "1", "isolated")


def test_undoing_a_repair_does_not_break_it_under_the_workload(host, apply):
    before = host.state()
    apply()
    host.box.write(STATE, INVALID)
    apply()
    host.box.add_task(60, "plc", cpus="3", policy="fifo", priority=80, cgroup=INSIDE)
    assert (rollback(host, "--all").exit_code, standing(host)[2]) == (3, "isolated")
    host.box.remove("/proc/60")
    assert (rollback(host, "--all").exit_code, changed_since(host, before)) == (0, [])


@pytest.mark.parametrize("steps", [[("--all",)], [(), ()]], ids=["at once", "one by one"])
def test_cpus_that_only_a_broken_partition_allowed_stop_no_rollback(host, apply, steps):
    host.box.add_task(60, "daemon", cpus="0-7")
    host.box.add_task(61, "strayed", cpus="0-7")
    before = host.state()
    apply()
    host.box.write(STATE, INVALID)
    host.set_affinity(60, CpuSet(range(8)))
    host.set_affinity(61, CpuSet([2, 3]))
    apply()
    first, *later = [rollback(host, *options) for options in steps]
    assert "daemon (60): the partition allows it only CPUs 0-1,4-6" in words(first)
    assert "strayed (61): the partition allows it only CPUs 0-1,4-6" in words(first)
    assert {done.exit_code for done in (first, *later)} == {0}
    assert changed_since(host, before) == []


def test_a_partition_that_cannot_be_removed_loses_no_thread_its_old_cpus(host, apply):
    def refuse(word):
        raise OSError(errno.EBUSY, "Device or resource busy")

    host.box.add_task(60, "daemon", cpus="0-7")
    before = host.state()
    apply()
    obey, host.quirks[STATE] = host.quirks[STATE], refuse
    assert rollback(host).exit_code == 1
    host.quirks[STATE] = obey
    assert (rollback(host).exit_code, changed_since(host, before)) == (0, [])


@pytest.mark.parametrize(("cpu", "online"), [(5, "0-4,6-7"), (7, "0-6")], ids=["outside", "inside"])
def test_a_cpu_that_was_offline_at_the_making_leaves_no_thread_confined(host, apply, cpu, online):
    host.box.add_task(60, "rcub/0", kernel=True, cpus=online)
    host.box.add_task(61, "daemon", cpus="0-7")
    host.box.add_task(62, "pinned", cpus=online)
    host.write_attribute(f"{CPU}/cpu{cpu}/online", "0")
    apply(*ALONE)
    assert standing(host)
    host.write_attribute(f"{CPU}/cpu{cpu}/online", "1")
    assert rollback(host).exit_code == 0
    assert [masks(host)[name] for name in ("rcub/0", "daemon", "pinned")] == ["0-7", "0-7", online]


@given(st.frozensets(st.integers(0, 511)))
def test_the_offline_cpus_come_back_as_written(cpus):
    assert read_offline(f"# helper=2\n# offline={CpuSet(cpus)}\n# thread 1 7 0-3\n") == cpus


@pytest.mark.parametrize("text", ["# helper=2\n# thread 1 7 0-3\n", "# offline=9-1\n"])
def test_notes_that_name_no_offline_cpus_have_none(text):
    assert read_offline(text) == CpuSet()
