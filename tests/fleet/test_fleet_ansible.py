"""Real Ansible, on this machine and a closed loopback port. Nothing here changes either."""

import json
import os
import signal
import socket
import tempfile

import pytest

from rttune.fleet import ansible
from rttune.fleet.scripts import framed, read_reply
from rttune.fleet.transport import Member
from rttune.host.signals import handling
from tests.support.cli import run, run_json

pytest.importorskip("ansible_runner")


@pytest.fixture(autouse=True)
def inventory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.setenv("ANSIBLE_HOME", str(tmp_path / "home"))
    for name in ("ANSIBLE_CONFIG", "ANSIBLE_HOST_KEY_CHECKING"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    (tmp_path / "ansible.cfg").write_text(
        f"[defaults]\nremote_tmp = {tmp_path}/remote\n[ssh_connection]\nssh_args = -F none\n"
    )
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        (tmp_path / "hosts.ini").write_text(
            "here ansible_connection=local rttune_profile=bare-metal\n"
            f"gone ansible_host=127.0.0.1 ansible_port={closed.getsockname()[1]} "
            "rttune_rt_cpus=2,3\n"
        )
        yield


def test_an_audit_with_one_host_down(tmp_path):
    result = run("fleet", "audit", "-i", "hosts.ini", "--save", "kept", "--format", "json")
    document = json.loads(result.stdout)
    gone, here = document["hosts"]
    assert (gone["state"], here["state"]) == ("unreachable", "audited"), document["hosts"]
    assert "refused" in gone["reason"] and result.exit_code in (1, 3)
    assert document["groups"][0]["kernel"] == os.uname().release
    again = run_json("fleet", "audit", "--from", "kept", "--profile", "bare-metal")
    assert again["groups"] == document["groups"]
    assert (tmp_path / "kept/here.tar.gz").stat().st_mode & 0o777 == 0o600
    assert [*(tmp_path / "tmp").iterdir(), *(tmp_path / "remote").iterdir()] == []


def test_members_come_in_order_with_their_variables():
    members = ansible.Ansible(["hosts.ini"]).members()
    assert members == [Member("here", "bare-metal"), Member("gone", None, "2,3")]


def test_a_script_gets_its_words_and_a_large_answer_comes_back():
    script = framed(
        'echo "$1" "${ANSIBLE_HOST_KEY_CHECKING-as configured}"; head -c 999999 /dev/zero'
    )
    words = {"here": ["a+b/c=="], "gone": []}
    replies = {r.host: r for r in ansible.Ansible(["hosts.ini"]).run(script, words, changes=True)}
    assert read_reply(replies["here"]).stdout == b"a+b/c== as configured\n" + bytes(999999)
    assert not replies["gone"].reached


@pytest.mark.parametrize(("inherited", "ends"), [(signal.SIG_DFL, True), (signal.SIG_IGN, False)])
def test_a_hang_up_ends_a_rollout_but_not_under_nohup(inherited, ends):
    transport, script = ansible.Ansible(["hosts.ini"]), framed(f"kill -HUP {os.getpid()}")
    with handling(inherited, signal.SIGHUP):
        (reply,) = transport.run(script, {"here": []}, changes=True)
    assert (reply.reached, transport.interrupted) == (True, ends)


def test_a_host_that_goes_away_under_a_change_is_not_merely_unreachable():
    event = {"event": "runner_on_unreachable", "event_data": {"host": "cell", "task": "job"}}
    assert ansible._reply(event, changes=True).reached
    assert not ansible._reply(event, changes=False).reached


@pytest.mark.parametrize(
    ("words", "message"),
    [(["-i", "none.ini"], "no inventory"), (["-i", "hosts.ini", "-l", "nobody"], "no hosts")],
)
def test_bad_input_gets_one_error(words, message):
    result = run("fleet", "audit", *words)
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


def test_without_ansible_the_extra_is_named(monkeypatch):
    monkeypatch.setattr(ansible, "find_spec", lambda name: None)
    result = run("fleet", "audit", "-i", "hosts.ini")
    assert (result.exit_code, "rttune[fleet]" in result.stderr) == (2, True)
