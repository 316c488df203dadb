"""Booting, with a shell script that stands in for QEMU."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from rttune.errors import RttuneError
from rttune.facts.cpuset import CpuSet
from rttune.vm import console, guest, placement, privileges
from rttune.vm.guest import GuestSpec, boot_guest
from rttune.vm.initramfs import READY_MARK
from tests.support.processes import ends_soon
from tests.vm.fakes import NATIVE_IMAGE, write_program

CPUS = sorted(os.sched_getaffinity(0))
BOOTS = (
    'printf "CPU 1/KVM" > /proc/$$/comm; echo Linux version; '
    f'echo "{READY_MARK} 6.1-rt #1 SMP PREEMPT_RT"; read go; echo first line; read more'
)
SILENT = "read never"


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Takes what QEMU does under each accelerator, and gives the spec that boots it."""
    monkeypatch.setattr(guest, "kvm_obstacle", lambda: None)
    monkeypatch.setattr(privileges, "KVM_DEVICE", os.devnull)
    monkeypatch.setattr(guest, "build_initramfs", lambda script, programs: b"")
    (tmp_path / "kernel").write_bytes(NATIVE_IMAGE)
    # Outside tmp_path, which the user nobody cannot enter.
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        monkeypatch.setenv("PATH", folder, prepend=":")

        def install(kvm=BOOTS, tcg=BOOTS, accel="auto"):
            script = f'case "$*" in *"-accel kvm"*) {kvm};; *) {tcg};; esac'
            write_program(Path(folder, f"qemu-system-{os.uname().machine}"), script)
            if kvm == SILENT:
                monkeypatch.setitem(guest.DEADLINES, "kvm", console.Deadlines(0.01, 0.01))
            return GuestSpec(tmp_path / "kernel", "", (), accel, CpuSet(), CpuSet(CPUS))

        yield install


def boot_and_leave(spec, said=None, **more):
    with boot_guest(spec, pytest.fail if said is None else said.append, **more) as running:
        return running


def test_the_script_starts_after_the_mark_and_qemu_ends_with_the_block(stand_in):
    with boot_guest(stand_in(), pytest.fail) as running:
        assert running.process.stdout.readline() == b"first line\n"
        assert 0 not in psutil.Process(running.process.pid).uids()
    assert (running.accel, running.kernel_release) == ("kvm", "6.1-rt")
    assert not any("PREEMPT_RT" in caveat for caveat in running.caveats)
    assert running.process.returncode is not None


def test_memory_counts_as_locked_only_if_the_process_shows_it(stand_in):
    running = boot_and_leave(stand_in())
    assert not running.locked and any("not locked" in caveat for caveat in running.caveats)


def test_a_silent_kvm_leads_to_emulation_and_is_remembered(stand_in):
    said, before = [], psutil.Process().children()
    running = boot_and_leave(stand_in(kvm=SILENT), said)
    assert running.accel == "tcg" and "emulated" in running.caveats[0]
    assert "stayed silent for" in said[0] and "emulation" in said[0]
    assert psutil.Process().children() == before
    assert boot_and_leave(stand_in(), said).accel == "tcg"
    assert "earlier" in said[1]


def test_the_memory_of_silence_ends_with_a_reboot_or_a_success(stand_in, monkeypatch):
    patient = guest.DEADLINES["kvm"]
    boot_and_leave(stand_in(kvm=SILENT), [])
    monkeypatch.setitem(guest.DEADLINES, "kvm", patient)
    assert boot_and_leave(stand_in(accel="kvm")).accel == "kvm"
    assert boot_and_leave(stand_in()).accel == "kvm"
    boot_and_leave(stand_in(kvm=SILENT), [])
    monkeypatch.setitem(guest.DEADLINES, "kvm", patient)
    monkeypatch.setattr(guest, "boot_id", lambda facts: "next boot")
    assert boot_and_leave(stand_in()).accel == "kvm"


def test_kvm_by_name_never_falls_back(stand_in):
    with pytest.raises(RttuneError, match="stayed silent"):
        boot_and_leave(stand_in(kvm=SILENT, accel="kvm"))


def test_failures_quote_the_last_words(stand_in):
    panic = r"printf 'no init\033[2J\nKernel panic - bad\n1\n2\n3\n4\n'"
    said = []
    with pytest.raises(RttuneError, match=r"no init\\x1b\[2J \| Kernel panic - bad\)"):
        boot_and_leave(stand_in(kvm="echo KVM is busy >&2", tcg=panic), said)
    assert "KVM is busy" in said[0]


def test_cancelling_ends_the_boot_without_a_fallback(stand_in):
    before = psutil.Process().children()
    with pytest.raises(RttuneError, match="Stopped before the guest was up"):
        boot_and_leave(stand_in(), cancelled=lambda: True)
    assert psutil.Process().children() == before


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
@pytest.mark.parametrize(
    ("accel", "change", "pinned", "fifo"),
    [
        ("kvm", {}, True, True),
        ("tcg", {}, True, False),
        ("kvm", {"housekeeping": CpuSet(CPUS)}, True, False),
        ("kvm", {"realtime_cpus": CpuSet()}, False, False),
        ("kvm", {"realtime_cpus": CpuSet({8191})}, False, False),
        ("kvm", {"tuned": False}, False, False),
    ],
)
def test_fifo_goes_only_to_a_pinned_kvm_thread(stand_in, monkeypatch, accel, change, pinned, fifo):
    pinned_when_raised = []

    def raise_priority(thread, policy, parameters):
        assert (policy, parameters.sched_priority) == (os.SCHED_FIFO, 1)
        pinned_when_raised.append(os.sched_getaffinity(thread))

    monkeypatch.setattr(placement.os, "sched_setscheduler", raise_priority)
    policy = lambda thread: os.SCHED_FIFO if pinned_when_raised else os.SCHED_OTHER  # noqa: E731
    monkeypatch.setattr(placement.os, "sched_getscheduler", policy)
    spec = stand_in(accel=accel)._replace(
        realtime_cpus=CpuSet(CPUS[-1:]), housekeeping=CpuSet(CPUS[:-1])
    )
    with boot_guest(spec._replace(**change), pytest.fail) as running:
        assert (os.sched_getaffinity(running.process.pid) == {CPUS[-1]}) == pinned
    assert (running.host_cpus, running.fifo) == ({1: CPUS[-1]} if pinned else {}, fifo)
    assert pinned_when_raised == [{CPUS[-1]}] * fifo
    assert any("FIFO" in caveat for caveat in running.caveats) == (accel == "kvm" and not fifo)


@pytest.mark.parametrize(
    ("mode", "group", "kept"),
    [(0o666, 36, []), (0o660, 36, [36]), (0o660, 0, None), (0o600, 36, None)],
)
def test_only_the_kvm_group_is_kept(mode, group, kept):
    assert privileges.kvm_groups(SimpleNamespace(st_mode=mode, st_gid=group)) == kept


PARENT = """
import pathlib, sys
from rttune.vm import guest
guest.build_initramfs = lambda script, programs: b""
spec = guest.GuestSpec(pathlib.Path(sys.argv[1]), "", (), "tcg", guest.CpuSet(), guest.CpuSet())
with guest.boot_guest(spec, print) as running:
    running.process.stdout.readline()
    print(running.process.pid, flush=True)
    input()
"""


def test_qemu_dies_when_rttune_is_killed(stand_in):
    # Like QEMU, and unlike a shell's read, sleep outlasts the closing of its pipes.
    spec = stand_in(tcg=BOOTS.replace("read more", "exec sleep 120"))
    argv = [sys.executable, "-c", PARENT, spec.kernel]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        qemu = int(parent.stdout.readline())
        parent.kill()
    assert ends_soon(qemu)
