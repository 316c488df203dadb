import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from rttune.host.signals import handling
from rttune.latency.store import result_folders
from rttune.watch import store, watching
from tests.support.cli import run
from tests.support.schemas import assert_valid

EVIL = '\x1b[2J"[/x]\\'
WATCH = ("watch", "--profile", "bare-metal", "--rt-cpus", "3,7")


@pytest.fixture
def stalled(kernel, add_thread, monkeypatch):
    """After its first step, a watch meets one stall and then Ctrl-C."""
    add_thread(name=EVIL)
    step, steps = watching.Watch.step, []

    def step_and_stall(watch):
        step(watch)
        steps.append(watch)
        if len(steps) == 1:
            kernel.stall((EVIL, 70, 0), 900, thread=("plc", 9, 19))
        else:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(watching.Watch, "step", step_and_stall)


def test_ctrl_c_ends_it_with_the_verdict_and_the_record_opens_again(stalled, box, kernel):
    done = run(*WATCH, host=box.host())
    assert (done.exit_code, kernel.left()) == (1, [])
    assert "900 us wake-up" in done.stderr and "[sched.foreign-rt-tasks]" in done.stdout
    assert "\x1b" not in done.output and "\\x1b[2J" in done.stdout
    again = run("watch", "--show", "last")
    assert (again.exit_code, again.stdout) == (1, done.stdout)


@pytest.mark.parametrize(("inherited", "ends"), [(signal.SIG_DFL, True), (signal.SIG_IGN, False)])
def test_a_hang_up_ends_it_but_not_under_nohup(inherited, ends, box, monkeypatch):
    step, steps = watching.Watch.step, []

    def step_and_signal(watch):
        step(watch)
        steps.append(watch)
        os.kill(os.getpid(), signal.SIGHUP if len(steps) == 1 else signal.SIGINT)

    monkeypatch.setattr(watching.Watch, "step", step_and_signal)
    with handling(inherited, signal.SIGHUP):
        run(*WATCH, host=box.host())
    assert len(steps) == (1 if ends else 2)


def test_json_follows_its_schema(stalled, box, tmp_path):
    run(*WATCH, "-o", tmp_path / "night.json", host=box.host())
    document = json.loads((tmp_path / "night.json").read_text())
    assert_valid(document)
    shown = run("watch", "--show", tmp_path / "night.json", "--format", "json")
    assert json.loads(shown.stdout) == document and document["finished"]


def test_prometheus_reads_the_text(stalled, box):
    text = run(*WATCH, "--format", "prometheus", host=box.host()).stdout
    samples = [one for family in text_string_to_metric_families(text) for one in family.samples]
    values = {(one.name, one.labels.get("le")): one.value for one in samples}
    assert values["rttune_watch_delay_max_seconds", None] == 0.0009
    assert values["rttune_watch_exit_code", None] == 1
    buckets = [values["rttune_watch_delay_seconds_bucket", le] for le in ("0.0005", "0.001")]
    assert buckets == [0, 1]


def test_the_record_is_shown_even_if_it_cannot_be_stored(stalled, box, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RTTUNE_STATE_DIR", str(tmp_path / "file"))
    done = run(*WATCH, host=box.host())
    assert done.exit_code == 2 and "Cannot store" in done.stderr and "900" in done.stdout


def test_only_the_latest_records_are_kept(box):
    run(*WATCH, "--duration", "1ms", host=box.host())
    record = store.open_watch("last")
    for number in range(30):
        store.store_watch(record._replace(id=f"id{number}"))
    assert len(os.listdir(result_folders("watches")[0])) == store.KEPT_RECORDS
    assert store.open_watch("id29").result == "incomplete"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--show", "last"), "No watch is stored yet"),
        (("--show", "nothing"), "no file or stored record 'nothing'"),
        (("--show", __file__), "is not JSON"),
        (("--show", "last", "--duration", "1s"), "Leave out --duration"),
        (("--threshold", "50"), "with a unit"),
        (("-o", "/nowhere/night.json"), "Cannot write"),
    ],
)
def test_bad_input_gets_one_error(arguments, message, box):
    done = run("watch", *arguments, host=box.host())
    assert done.exit_code == 2 and message in done.stderr


def test_the_stored_sample_opens_whole():
    sample = Path(__file__).parents[1] / "stored/watch-1.json"
    shown = run("watch", "--show", sample, "--format", "json")
    assert json.loads(shown.stdout) == json.loads(sample.read_text())
    assert "kthread_fn" in run("watch", "--show", sample).stdout


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it takes a second CPU")
def test_a_process_that_was_started_on_a_real_time_cpu_leaves_it():
    cpu = max(os.sched_getaffinity(0))
    script = (
        f"import os; os.sched_setaffinity(0, [{cpu}]); from rttune.host.live import LiveHost; "
        f"LiveHost().keep_off(frozenset([{cpu}])); print({cpu} in os.sched_getaffinity(0))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
