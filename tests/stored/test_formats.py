"""What was once stored on a machine must keep working. Never edit a sample: add a folder.

Each folder holds one 'apply --boot-once' of cell.toml on the simulated host: the state directory,
what changed on the machine, a snapshot taken afterwards, and some verdicts of its audit.
From 2 on, a lasting apply of one kernel argument comes before it.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.cli import run, run_json, statuses
from tests.support.stock import apply, reboot, rollback

pytestmark = pytest.mark.parametrize(
    "sample", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda folder: folder.name
)


def recorded(sample, name):
    return json.loads((sample / name).read_text())


def verdicts(sample, *options, host=None):
    found = statuses(run_json("audit", *options, host=host))
    return {check: found[check] for check in recorded(sample, "audit.json")}


@pytest.fixture
def tuned(host, sample):
    for path, value in recorded(sample, "machine.json")["tuned"].items():
        if path == "running units":
            host.running_units = set(value)
        elif value == "directory":
            host.box.mkdir(path)
        elif isinstance(value, str):
            host.box.link(path, value)
        elif path.endswith("/smp_affinity_list"):
            host.write_attribute(path, value["text"].strip())
        else:
            host.box.write(path, value["text"].encode(), value["mode"])
    shutil.copytree(sample / "state", host.box.path("/var/lib/rttune"))
    return host


def test_the_state_directory_opens(tuned, sample):
    status = run_json("status", host=tuned)
    assert (status["profile"], status["rt_cpus"]) == ("cell", "3,7")
    assert (status["trial"], status["problems"]) == ("staged", [])
    assert status["ids"] == sorted(int(file.stem) for file in sample.glob("state/journal/*"))
    assert verdicts(sample, host=tuned) == recorded(sample, "audit.json")


def test_the_journal_rolls_back(tuned, sample):
    assert rollback(tuned, "--all").exit_code == 0
    now = tuned.state()
    for path, value in recorded(sample, "machine.json")["stock"].items():
        if isinstance(value, dict):
            assert (now[path][0] & 0o7777, now[path][1].decode()) == (value["mode"], value["text"])
        else:
            assert now.get(path) == value


def test_another_profile_takes_over_and_rolls_back(tuned, sample):
    reboot(tuned)
    run("confirm", host=tuned)
    apply(tuned, "--rt-cpus", "2,6", profile="bare-metal")
    assert tuned.box.read("/proc/sys/vm/stat_interval") != "30"
    assert "=3,7" not in (line := tuned.loader.boot()) and "rcu_nocbs=2,6" in line
    assert rollback(tuned, "--all").exit_code == 3
    stock = recorded(sample, "machine.json")["stock"]
    assert [path for path in tuned.state() if "rttune" in path and stock.get(path) is None] == []
    assert tuned.loader.boot() == "root=/dev/sda1 ro quiet"


def test_the_profile_is_applied_at_boot_and_the_trial_is_confirmed(tuned):
    assert reboot(tuned).exit_code == 0
    assert tuned.box.read("/proc/sys/vm/stat_interval") == "30"
    assert run("confirm", host=tuned).exit_code == 0


def test_the_snapshot_audits_with_its_own_profile_and_with_the_file(sample):
    source = ("--from", sample / "snapshot.tar.gz")
    assert verdicts(sample, *source) == recorded(sample, "audit.json")
    assert verdicts(sample, *source, "--profile", sample / "cell.toml") == recorded(
        sample, "audit.json"
    )
