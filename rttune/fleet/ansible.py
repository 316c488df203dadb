"""Reaching hosts with the user's own inventory, ansible.cfg and SSH set-up."""

import json
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rttune.errors import RttuneError
from rttune.fleet.scripts import last_words
from rttune.fleet.transport import Member, Reply
from rttune.host.signals import handling, heeded_stop_signals

_READ_TIMEOUT_S, _CHANGE_TIMEOUT_S = 600, 1800
_RESULTS = ("runner_on_ok", "runner_on_failed", "runner_on_unreachable")
_ENVIRONMENT = {
    "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED": "True",
    "ANSIBLE_NOCOLOR": "True",
    # ansible-runner drops a result of more than 700 kB, which a large machine's snapshot is.
    "MAX_EVENT_RES": str(1 << 30),
}
# Ansible runs on a terminal that nobody sees, where a question would wait for ever.
_DECLINED = {r"\(yes/no[^)]*\)\? *$": "no", r"(?i)pass(word|phrase)[^\n]*: *$": ""}
_VARIABLES = {
    "place": "{{ ansible_play_hosts_all.index(inventory_hostname) }}",
    "profile": "{{ rttune_profile | default(none) }}",
    "rt_cpus": "{{ rttune_rt_cpus | default(none) }}",
}


def _playbook_program() -> str:
    """pipx leaves a dependency's programs beside its Python, off the PATH."""
    folders = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    program = shutil.which("ansible-playbook", path=folders)
    if program is None or find_spec("ansible_runner") is None:
        raise RttuneError(
            "Reaching hosts needs Ansible, which comes with rttune's 'fleet' extra.",
            "Install rttune[fleet], or run: pipx inject rttune ansible-core ansible-runner",
        )
    return program


def _text(value: object) -> str | None:
    """An inventory reads 3 as a number and 2,3 as a list."""
    if isinstance(value, list):
        return ",".join(map(str, value)) or None
    return None if value in (None, "") else str(value)


class Ansible:
    def __init__(
        self,
        inventories: Sequence[str],
        limit: str | None = None,
        become: bool = False,
        forks: int | None = None,
    ) -> None:
        if not inventories:
            raise RttuneError("No hosts were named.", "Give an Ansible inventory with -i.")
        self._program = _playbook_program()
        for inventory in inventories:
            if "," not in inventory and not os.path.exists(inventory):
                raise RttuneError(
                    f"There is no inventory {inventory}.",
                    "Give its path, or host names with a comma, such as 'cell1,cell2' or 'cell1,'.",
                )
        if limit is not None and not limit.strip(" ,"):
            raise RttuneError("--limit is empty.", "Name hosts or groups, or leave it out.")
        self._options = [f"--inventory={inventory}" for inventory in inventories]
        self._options += ["--become"] if become else []
        self._options += [f"--forks={forks}"] if forks else []
        self._limit = limit
        self.interrupted = False

    def members(self) -> list[Member]:
        """The hosts in the inventory's order. None of them is contacted."""
        task = {"ansible.builtin.debug": {"msg": _VARIABLES}}
        placed = []
        with tempfile.TemporaryDirectory(prefix="rttune-fleet-") as folder:
            limit = [f"--limit={self._limit}"] if self._limit else []
            for event in self._play(Path(folder), [task], limit, changes=False):
                host, found = event["event_data"]["host"], event["event_data"]["res"].get("msg")
                if event["event"] != "runner_on_ok" or not isinstance(found, dict):
                    raise RttuneError(
                        f"Cannot read the variables of {host}: {last_words(str(found))}",
                        "Correct the inventory.",
                    )
                member = Member(host, _text(found["profile"]), _text(found["rt_cpus"]))
                placed.append((int(found["place"]), member))
        if not placed:
            raise RttuneError("The inventory names no host.", "Check -i and --limit.")
        return [member for _, member in sorted(placed)]

    def run(
        self, script: str, arguments: Mapping[str, Sequence[str]], changes: bool
    ) -> Iterator[Reply]:
        waiting = dict.fromkeys(arguments)
        with tempfile.TemporaryDirectory(prefix="rttune-fleet-") as name:
            folder = Path(name)
            words = {host: shlex.join(given) for host, given in arguments.items()}
            (folder / "job.sh").write_bytes(script.encode())
            (folder / "words.json").write_text(json.dumps({"rttune_arguments": words}))
            (folder / "limit").write_bytes("\n".join(f"~{re.escape(h)}$" for h in words).encode())
            options = [f"--limit=@{folder}/limit", f"--extra-vars=@{folder}/words.json"]
            silence = "Ansible gave no result for this host."
            try:
                for event in self._play(folder, _job_tasks(changes), options, changes):
                    reply = _reply(event, changes)
                    if reply and reply.host in waiting:
                        del waiting[reply.host]
                        yield reply
            except RttuneError as error:
                silence = error.cause
        yield from (Reply(host, True, trouble=silence) for host in waiting)

    def _config(self, folder: Path, tasks: Sequence[object], options: Sequence[str]) -> Any:
        from ansible_runner import RunnerConfig

        play = {"hosts": "all", "gather_facts": False, "any_errors_fatal": False}
        (folder / "play.json").write_text(json.dumps([play | {"tags": "always", "tasks": tasks}]))
        config = RunnerConfig(
            private_data_dir=str(folder),
            project_dir=os.getcwd(),  # where Ansible looks for ansible.cfg
            binary=self._program,
            cmdline=shlex.join([*self._options, *options, str(folder / "play.json")]),
            envvars=_ENVIRONMENT,
            passwords=dict(_DECLINED),
            settings={"pexpect_timeout": 0.2, "suppress_output_file": True},
            fact_cache_type=None,
            quiet=True,
        )
        config.prepare()
        # ansible-runner switches host key checking off, over the head of ansible.cfg.
        if "ANSIBLE_HOST_KEY_CHECKING" not in os.environ:
            config.env.pop("ANSIBLE_HOST_KEY_CHECKING", None)
        return config

    def _play(
        self, folder: Path, tasks: Sequence[object], options: Sequence[str], changes: bool
    ) -> Iterator[dict[str, Any]]:
        """Results wait in ``folder`` until the play is over, and are read one at a time."""
        from ansible_runner import Runner

        config = self._config(folder, tasks, options)
        said: list[str] = []

        def keep(event: dict[str, Any]) -> bool:
            if event.get("event") in ("verbose", "error"):
                said.append(event.get("stdout", ""))
            return event.get("event") in _RESULTS

        runner = Runner(
            config, event_handler=keep, cancel_callback=lambda: self.interrupted and not changes
        )
        with handling(self._note_signal, *heeded_stop_signals()):
            runner.run()
        if self.interrupted and not changes:
            raise KeyboardInterrupt
        answered = False
        for event in runner.events:
            answered = True
            yield event
        if runner.rc and not answered:
            cause = re.split(r"\[ERROR\]:|ERROR!", " ".join(said))[-1]
            raise RttuneError(
                f"Ansible could not start: {last_words(cause)}",
                "Check -i, --limit and ansible.cfg; 'ansible-inventory --graph' shows the hosts.",
            )

    def _note_signal(self, number: int, frame: object) -> None:
        self.interrupted = True


def _job_tasks(changes: bool) -> list[dict[str, object]]:
    # The login tells a host that was never there from one that went away under the change.
    login: dict[str, object] = {"name": "login", "ansible.builtin.raw": "exit 0"}
    job: dict[str, object] = {
        "name": "job",
        "ansible.builtin.script": {
            "cmd": "job.sh {{ rttune_arguments[inventory_hostname] }}",
            "executable": "/bin/sh",
        },
    }
    # A limit also matches a group that has a host's name.
    common = {
        "when": "inventory_hostname in rttune_arguments",
        "timeout": _CHANGE_TIMEOUT_S if changes else _READ_TIMEOUT_S,
    }
    return [task | common for task in ([login, job] if changes else [job])]


def _reply(event: Mapping[str, Any], changes: bool) -> Reply | None:
    data = event["event_data"]
    host, result, in_job = data["host"], data.get("res", {}), data["task"] == "job"
    if event["event"] == "runner_on_ok" and not in_job:
        return None
    parts = [result.get(key) or "" for key in ("msg", "stderr")]
    trouble = last_words(" ".join(map(str, parts)).replace("Task failed: ", ""))
    if event["event"] != "runner_on_unreachable":
        failed = event["event"] == "runner_on_failed"
        return Reply(host, True, str(result.get("stdout", "")), trouble if failed else "")
    if changes and in_job:
        lost = "The connection was lost after the login, so the host may have been changed."
        return Reply(host, True, trouble=f"{lost} {trouble}")
    return Reply(host, False, trouble=trouble)
