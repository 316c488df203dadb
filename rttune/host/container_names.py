"""The names of the running Docker and podman containers, found without asking their engine.

A client would start Docker's daemon through its socket, and podman writes to its storage even to
list. The files read here also hold command lines and environments, so only ids and names leave.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from rttune.host.base import Host, NoEvidence, Unreadable

# The parent of a container's processes, as the kernel keeps its name.
ENGINE_OF = {"conmon": "podman", "containerd-shim": "docker"}
ID = "[0-9a-f]{64}"
NAME = "[A-Za-z0-9][A-Za-z0-9_.-]*"
_DOCKER_ROOTS = ("/var/lib/docker", "/var/snap/docker/common/var-lib-docker")


def container_names(host: Host) -> str | None:
    """A line for each monitor: its pid, the container's id, and the name or why it is not known."""
    programs: dict[str, str | None] = {}
    for pid in filter(str.isdecimal, host.listdir("/proc")):
        with suppress(NoEvidence):
            programs[pid] = host.value(f"/proc/{pid}/comm")
    daemons = [pid for pid, program in programs.items() if program == "dockerd"]
    roots = [*(root for pid in daemons for root in _data_roots(host, pid)), *_DOCKER_ROOTS]
    rows = []
    for pid, program in programs.items():
        if program not in ENGINE_OF:
            continue
        words = _words(host, pid)
        if program == "conmon":
            identity, name = _option(words, "-c", "--cid"), _option(words, "-n", "--name")
            if re.fullmatch(ID, identity) and re.fullmatch(NAME, name):
                rows.append(f"{pid}\t{identity}\t{name}\t\n")
        elif _option(words, "-namespace") == "moby" and re.fullmatch(ID, _option(words, "-id")):
            identity = _option(words, "-id")
            rows.append("\t".join([pid, identity, *_docker_name(host, roots, identity)]) + "\n")
    return "".join(rows) or None


def _words(host: Host, pid: str) -> list[str]:
    return (host.read(f"/proc/{pid}/cmdline") or "").split("\0")


def _option(words: list[str], *names: str) -> str:
    for word, next_word in zip(words, [*words[1:], ""], strict=True):
        name, joined, value = word.partition("=")
        if name in names:
            return value if joined else next_word
    return ""


def _json_text(host: Host, path: str, key: str) -> str:
    with suppress(ValueError, AttributeError, RecursionError):
        value = json.loads(host.read_bytes(path) or b"{}").get(key)
        return value if isinstance(value, str) else ""
    return ""


def _home(host: Host, pid: str) -> str | None:
    """That of a rootless daemon's user."""
    owner = re.search(r"^Uid:\t([1-9][0-9]*)", host.read(f"/proc/{pid}/status") or "", re.M)
    users = (line.split(":") for line in (host.read("/etc/passwd") or "").splitlines())
    return next((user[5] for user in users if owner and user[2:3] == [owner[1]] and user[5:]), None)


def _data_roots(host: Host, pid: str) -> Iterator[str]:
    with suppress(NoEvidence):
        words, home = _words(host, pid), _home(host, pid)
        yield _option(words, "--data-root")
        yield f"{home}/.local/share/docker" if home else ""
        usual = f"{home}/.config/docker/daemon.json" if home else "/etc/docker/daemon.json"
        yield _json_text(host, _option(words, "--config-file") or usual, "data-root")


def _docker_name(host: Host, roots: list[str], identity: str) -> tuple[str, str]:
    problem = "is not in Docker's data directory"
    for root in (root for root in roots if root.startswith("/") and "\0" not in root):
        try:
            name = _json_text(host, f"{root}/containers/{identity}/config.v2.json", "Name")
        except Unreadable as error:
            problem = f"cannot be read: {error.reason}; run as root"
            continue
        if re.fullmatch(f"/{NAME}", name):
            return name[1:], ""
    return "", problem
