"""The script's syncs, on the disk model. It stops at each step until the model has seen it."""

import os
import shutil
import threading
from contextlib import contextmanager

import pytest

from rttune.tuning.file_settings import ABSENT, File
from rttune.tuning.script.render import render_script
from rttune.tuning.steps import Step
from tests.support.grub import update_grub
from tests.support.power_cut import Disk
from tests.tuning.script.conftest import Rig

STATE = "/var/lib/rttune-script"
RECORDS = f"{STATE}/files"
WATCHED = r"""
ask() { echo "$*" >"$ROOT/run/ask"; read -r _ <"$ROOT/run/answer"; }
mv() { ask mv "$2" "$3"; command mv "$@"; }
rm() { ask rm "$2"; command rm "$@"; }
mkdir() { [ "$1" != -m ] || ask mkdir "$3"; command mkdir "$@"; }
quirk() { ask tune "$1"; }
run() {
    local program="$1"
    shift
    [ "$program" != sync ] || { ask sync "$@"; return; }
    "$ROOT/bin/${program##*/}" "$@" </dev/null
}
"""


@pytest.fixture
def rig(box):
    if not shutil.which("dash"):
        pytest.skip("dash is not installed")
    rig = Rig(box, "dash")
    for name in ("ask", "answer"):
        os.mkfifo(box.path(f"/run/{name}"))
    return rig


def unsafe(disk):
    """Less the record of this boot's changes, which a power cut undoes, and the rig's own log."""
    return [
        path for path in disk.at_risk() if not path.startswith((f"{STATE}/boot-", "/var/calls"))
    ]


def judge(disk, command, verb, *paths):
    path = paths[-1].removeprefix(disk.root)
    if verb == "sync":
        for each in paths:
            disk.sync(each)
    elif verb == "tune":
        if command == "runtime" and disk.after_cut(f"{STATE}/unfinished") is None:
            disk.faults.append("a boot that hangs would leave no mark")
    elif verb == "rm":
        if path.startswith(RECORDS) and command == "undo":
            risks = [risk for risk in unsafe(disk) if not risk.startswith(STATE)]
            disk.faults += [f"{path} may go before {risk} is undone" for risk in risks]
    else:
        if verb == "mv":
            disk.before_rename(paths[0], path)
        if not path.startswith(STATE) and command == "apply":
            risks = [risk for risk in unsafe(disk) if risk.startswith(RECORDS)]
            disk.faults += [f"{path} is changed before {risk} is safe" for risk in risks]


@contextmanager
def watching(rig, monkeypatch, command):
    disk, heard = Disk(monkeypatch, rig.box.root), []
    # Opened both ways, neither ever sees an end or waits for a partner.
    ask, answer = (os.open(rig.box.path(f"/run/{name}"), os.O_RDWR) for name in ("ask", "answer"))

    def serve():
        while (words := os.read(ask, 4096).decode().split()) != ["end"]:
            heard.append(words[0])
            try:
                judge(disk, command, *words)
            except Exception as error:
                disk.faults.append(repr(error))
            os.write(answer, b"\n")

    (server := threading.Thread(target=serve)).start()
    try:
        yield disk
    finally:
        os.write(ask, b"end")
        server.join()
        for descriptor in (ask, answer):
            os.close(descriptor)
        disk.close()
    assert (disk.faults, "sync" in heard) == ([], True)


@pytest.mark.parametrize("regenerated", [False, True])
def test_apply_and_undo(rig, monkeypatch, regenerated):
    rig.generate()
    with watching(rig, monkeypatch, "apply") as disk:
        rig.run("apply", functions=WATCHED)
        assert unsafe(disk) == []
    if regenerated:
        rig.box.write("/boot/vmlinuz-6.99.0-rt", "kernel")
        update_grub(rig.box)
    with watching(rig, monkeypatch, "undo") as disk:
        rig.run("undo", functions=WATCHED)
        assert unsafe(disk) == []


def test_a_file_that_is_removed(rig, monkeypatch):
    rig.box.write("/etc/example", "text")
    file = File("/etc/example")
    step = Step("mem.thp", file, ABSENT, before=file.read(rig.host))
    rig.text = render_script(rig.plan()._replace(steps=[step]))
    with watching(rig, monkeypatch, "apply") as disk:
        rig.run("apply", functions=WATCHED)
        assert not rig.box.path("/etc/example").exists()
        assert unsafe(disk) == []


def test_a_boot_leaves_its_mark_before_it_tunes(rig, monkeypatch):
    rig.generate()
    rig.box.mkdir(RECORDS)
    with watching(rig, monkeypatch, "runtime"):
        rig.run("runtime", functions=WATCHED)
