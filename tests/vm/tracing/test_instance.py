import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rttune.errors import RttuneError
from rttune.facts.tracing import TRACEFS
from rttune.vm.tracing.instance import require_tracefs, trace_instance
from tests.support.tracefs import Tracefs


@pytest.fixture
def tracefs(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Tracefs:
    return Tracefs(tmp_path, monkeypatch)


def test_settings_reach_the_instance_and_nothing_else(tracefs: Tracefs) -> None:
    with trace_instance("test", tracefs.root) as instance:
        assert (instance.path / "tracing_on").read_text() == "0\n"
        instance.set_cpus({2, 3})
        instance.set_clock("mono")
        instance.set_buffer_size(4096, {3})
        assert instance.enable("kvm:kvm_exit", "common_pid == 7")
        assert not instance.enable("kvm:no_such_event")
        instance.start()
    expected = {
        "tracing_cpumask": "c",
        "trace_clock": "mono",
        "buffer_size_kb": "",
        "per_cpu/cpu3/buffer_size_kb": "4096",
        "events/kvm/kvm_exit/filter": "common_pid == 7",
        "events/kvm/kvm_exit/enable": "1",
        "options/raw": "0",
        "tracing_on": "1",
    }
    assert expected.items() <= tracefs.removed[0].items()
    assert [path for path in tracefs.top.rglob("*") if path.is_file()] == []


def test_reading_never_waits_and_keeps_half_a_line(tracefs: Tracefs) -> None:
    tracefs.lost = 17
    with trace_instance("test", tracefs.root) as instance:
        pipe = instance.path / "trace_pipe"
        pipe.unlink()
        os.mkfifo(pipe)
        with open(os.open(pipe, os.O_RDWR), "wb", buffering=0) as kernel:
            assert instance.read_lines() == []
            kernel.write(b"one\ntw")
            assert instance.read_lines() == ["one"]
            kernel.write(b"o \xff\n")
            assert instance.read_lines() == ["two \ufffd"]
        assert instance.lost_events() == 17


def test_an_error_removes_it(tracefs: Tracefs) -> None:
    with pytest.raises(RttuneError, match="refused"), trace_instance("test", tracefs.root) as own:
        own.write("no_such_file", "1")
    assert tracefs.left() == []


def test_only_instances_of_dead_owners_are_swept(tracefs: Tracefs) -> None:
    kept = ["rasdaemon", f"rttune-exits-{os.getppid()}-0"]
    for name in [*kept, "rttune-exits-99999999-0"]:
        (tracefs.instances / name).mkdir()
    with trace_instance("test", tracefs.root):
        pass
    assert tracefs.left() == kept


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
def test_it_goes_when_its_owner_is_killed(tmp_path: Path, number: int) -> None:
    instances = Path(f"{tmp_path}{TRACEFS}/instances")
    instances.mkdir(parents=True)
    script = f"""
import os, signal
from rttune.vm.tracing.instance import TraceInstance, trace_instance
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
TraceInstance.stop = lambda self: None  # A plain folder has no tracing_on.
with trace_instance("test", {str(tmp_path)!r}) as instance:
    assert instance.path.is_dir()
    os.kill(os.getpid(), {int(number)})
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -number
    deadline = time.monotonic() + 30
    while os.listdir(instances) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert os.listdir(instances) == []


def test_without_tracefs(tmp_path: Path) -> None:
    with pytest.raises(RttuneError, match="mount -t tracefs"):
        require_tracefs(str(tmp_path))


def test_without_root(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(RttuneError, match="needs root"):
        require_tracefs()
