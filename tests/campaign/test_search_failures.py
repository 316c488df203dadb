"""Trials that fail, and searches that are killed, paused or aborted."""

import os
import signal
from pathlib import Path

import pytest

from rttune.campaign import fault_isolation
from rttune.campaign.model import Experiment
from rttune.campaign.records import record_of
from rttune.campaign.trials import Factor
from rttune.errors import RttuneError
from rttune.tuning import resume_unit
from tests.campaign.test_interruptions import STATE, kill_at, killed
from tests.support.search_rig import BOOT, REBOOT_S, RUN_S, RUNTIME, TIMERS
from tests.support.simulated import Killed
from tests.support.stock import apply, changed_since


def recorded(bench):
    blocks = bench.stored.experiment.blocks
    return [trial for block in blocks for trial in block.trials if trial.observation]


def test_a_setting_whose_boot_fails_is_given_up_and_the_rest_goes_on(bench):
    bench.boots = lambda line: "skew_tick=1" not in line
    bench.latency = lambda runtime, boot: 20 if runtime else 400
    bench.search("--reboot", tried=(RUNTIME, BOOT), time="2h")
    bench.follow()
    assert bench.stored.experiment.excluded == {BOOT: "Its boot did not come up."}
    assert not any(BOOT in trial.on for trial in recorded(bench))
    assert f"on  {RUNTIME}: helps" in bench.box.read(bench.stored.search.profile_written)
    assert changed_since(bench.host, bench.stock) == []


def test_a_starting_point_that_does_not_boot_stops_it_without_a_loop(bench):
    bench.boots = lambda line: "isolcpus" not in line
    bench.search("--reboot")
    bench.follow()
    assert (bench.rig.reboots_asked, bench.runs, bench.stored.experiment.excluded) == (2, [], {})
    assert "The starting point fails too" in bench.stored.problem
    assert changed_since(bench.host, bench.stock) == []


def test_a_setting_that_does_not_take_is_never_measured(bench):
    bench.host.quirks[TIMERS] = lambda value: "1"
    bench.search()
    assert "did not take" in bench.stored.experiment.excluded[RUNTIME]
    assert (recorded(bench), bench.stored.ended) == ([], "finished")


@pytest.mark.parametrize("always", [False, True])
def test_a_failing_run_costs_a_setting_only_if_the_starting_point_passes(bench, always):
    def latency(runtime, boot):
        if runtime or always:
            raise RttuneError("cyclictest died.")
        return 50

    bench.latency = latency
    done = bench.search()
    assert list(bench.stored.experiment.excluded) == ([] if always else [RUNTIME])
    assert (done.exit_code == 2, "cyclictest died" in done.stderr) == (always, True)
    assert changed_since(bench.host, bench.stock) == []


def test_settings_that_fail_only_together_lose_the_boot_setting():
    experiment, factors = Experiment(1), [Factor("a"), Factor("b", boot=True)]
    for _ in range(3):
        assert not experiment.excluded
        fault_isolation.begin(experiment, ["a", "b"], "It hung.")
        for alone in "ab":
            assert experiment.fault_isolation.trial.on == [alone]
            fault_isolation.note_success(experiment, factors)
    assert list(experiment.excluded) == ["b"]


def test_a_trial_boot_that_dies_later_is_noticed_in_the_default_boot(bench):
    def hang(runtime, boot):
        kill_at(bench.host, lambda name, path: True)
        raise Killed

    bench.search("--reboot")
    bench.latency = hang
    assert killed(bench.rig, bench.reboot)
    bench.reboot()
    experiment = bench.stored.experiment
    assert (experiment.blocks, "went down" in experiment.fault_isolation.reason) == ([], True)
    assert "went down" in record_of(bench.stored)["experiment"]["inquiry"]["reason"]
    assert resume_unit.is_armed(bench.host)


STEPS = {
    "staging": lambda name, path: "grubenv" in str(path),
    "arming": lambda name, path: path == resume_unit.LINK_PATH and name == "put_link",
    "switching": lambda name, path: path == TIMERS,
}


@pytest.mark.parametrize("step", STEPS)
def test_an_abort_after_a_kill_leaves_stock(bench, step):
    kill_at(bench.host, STEPS[step])
    assert killed(bench.rig, lambda: (bench.search("--reboot"), bench.follow()))
    in_a_trial_boot = bench.line != bench.stock_line
    assert bench.rig.campaign("abort", "--yes").exit_code == (3 if in_a_trial_boot else 0)
    bench.reboot()
    assert (changed_since(bench.host, bench.stock), bench.stored.ended) == ([], "aborted")


@pytest.mark.parametrize("step", STEPS)
def test_a_resume_after_a_kill_comes_to_the_same_end(bench, step):
    bench.latency = lambda runtime, boot: 20 if runtime else 400
    kill_at(bench.host, STEPS[step])
    assert killed(bench.rig, lambda: (bench.search("--reboot"), bench.follow()))
    bench.rig.campaign("resume")
    bench.follow()
    assert (bench.rig.campaign("status").exit_code, bench.rig.reboots_asked) == (0, 2)
    assert [runtime for runtime, _ in bench.runs] == [RUNTIME in t.on for t in recorded(bench)]
    assert changed_since(bench.host, bench.stock) == []


def test_a_pause_takes_the_trial_back_drops_its_run_and_stops_the_clock(bench):
    def interrupt(runtime, boot):
        if runtime:
            os.kill(os.getpid(), signal.SIGINT)
        return 999

    bench.latency = interrupt
    assert bench.search().exit_code == 3
    assert changed_since(bench.host, bench.stock) == []
    assert not any(RUNTIME in trial.on for trial in recorded(bench))
    bench.now_s += 86400
    apply(bench.host, "--only", "sched.rt-throttling,irq", profile="bare-metal")
    assert "Apply 1 is not the campaign's" in bench.rig.campaign("resume").stderr
    assert bench.stored.experiment.spent_s == len(bench.runs) * RUN_S


@pytest.mark.parametrize(("jump_s", "counted_s"), [(0, REBOOT_S), (-1e9, 130), (1e9, 130)])
def test_a_reboot_is_timed_even_if_the_clock_jumps(bench, jump_s, counted_s):
    bench.search("--reboot")
    bench.jump_s = jump_s
    kill_at(bench.host, lambda name, path: path == STATE, 3)
    assert killed(bench.rig, bench.reboot)
    assert bench.stored.pace.reboot_s == bench.stored.experiment.spent_s == counted_s


def test_a_workload_stops_it_and_costs_no_setting(bench):
    def start_workload(runtime, boot):
        bench.box.add_task(60, "plc", cpus="3", policy="fifo", priority=80)
        return 50

    bench.latency = start_workload
    stopped = bench.search()
    assert (stopped.exit_code, "plc (60)" in stopped.stderr, len(bench.runs)) == (2, True, 1)
    assert bench.stored.experiment.excluded == {}


def test_a_stored_search_opens_and_resumes(bench):
    sample = Path(__file__).parents[1] / "stored/search-2.json"
    bench.box.write(STATE, sample.read_bytes())
    made = len(recorded(bench))
    bench.latency = lambda runtime, boot: 20 if runtime else 400
    assert (bench.rig.campaign("resume").exit_code, made) == (0, 3)
    assert len(recorded(bench)) == made + len(bench.runs)
