"""The interfaces through which this machine is reached: by its default route, or by SSH."""

import ipaddress
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from rttune.facts.base import Facts, fact, if_known
from rttune.facts.locality import NET
from rttune.facts.network import IPV4_ROUTES, IPV6_ROUTES, default_route_interfaces
from rttune.facts.nic import carriers_of
from rttune.facts.topology import numbered
from rttune.host.base import Host, NoEvidence

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

_SSH_PORT = 22
_SSH_SERVERS = ("sshd", "dropbear")
_ESTABLISHED, _LISTENING = "01", "0A"
_DEEPEST_ANCESTRY = 64


class Socket(NamedTuple):
    local: Address
    port: int
    peer: Address
    state: str
    inode: str


def _plain(address: Address) -> Address:
    return getattr(address, "ipv4_mapped", None) or address


def _from_words(digits: str) -> Address:
    """The kernel prints these as 32-bit words in the machine's byte order."""
    words = (int(word, 16).to_bytes(4, sys.byteorder) for word in re.findall(".{8}", digits))
    return _plain(ipaddress.ip_address(b"".join(words)))


def _rows(text: str, columns: int) -> list[list[str]]:
    rows = [line.split() for line in text.splitlines() if line.strip()]
    if any(len(row) < columns for row in rows):
        raise ValueError("a line has too few fields")
    return rows


def parse_sockets(text: str) -> list[Socket]:
    sockets = []
    for row in _rows(text, 10)[1:]:
        (local, port), (peer, _) = row[1].split(":"), row[2].split(":")
        sockets.append(Socket(_from_words(local), int(port, 16), _from_words(peer), row[3], row[9]))
    return sockets


def _parse_ipv4_routes(text: str) -> list[tuple[Network, str]]:
    return [
        (ipaddress.ip_network(f"{_from_words(row[1])}/{_from_words(row[7])}", False), row[0])
        for row in _rows(text, 8)
        if row[0] != "Iface"
    ]


def _parse_ipv6_routes(text: str) -> list[tuple[Network, str]]:
    return [
        (ipaddress.IPv6Network((int(row[0], 16), int(row[1], 16)), False), row[9])
        for row in _rows(text, 9)
        if len(row) > 9
    ]


def _parse_ipv6_addresses(text: str) -> list[tuple[Address, str]]:
    return [(ipaddress.IPv6Address(int(row[0], 16)), row[5]) for row in _rows(text, 6)]


def _parse_neighbours(text: str) -> list[tuple[Address, str]]:
    return [(ipaddress.ip_address(row[0]), row[5]) for row in _rows(text, 6)[1:] if row[2] != "0x0"]


def _held_by_ssh_servers(host: Host) -> set[str]:
    """Only root sees another user's open files."""
    held = set()
    for pid in numbered(host.listdir("/proc"), ""):
        with suppress(NoEvidence):
            if (host.value(f"/proc/{pid}/comm") or "").startswith(_SSH_SERVERS):
                folder = f"/proc/{pid}/fd"
                held |= {host.readlink(f"{folder}/{fd}") or "" for fd in host.listdir(folder)}
    return held


def _own_session(host: Host) -> Iterator[tuple[Address, Address]]:
    """sudo drops SSH_CONNECTION, but the shell above it still has it."""
    pid = "self"
    for _ in range(_DEEPEST_ANCESTRY):
        with suppress(NoEvidence, ValueError):
            variables = host.read(f"/proc/{pid}/environ") or ""
            if found := re.search(r"(?:^|\0)SSH_CONNECTION=([^ %]+)\S* \d+ ([^ %]+)", variables):
                yield _plain(ipaddress.ip_address(found[2])), _plain(ipaddress.ip_address(found[1]))
        status = if_known(host.read, f"/proc/{pid}/status") or ""
        parent = re.search(r"^PPid:\t(\d+)", status, re.M)
        if parent is None:
            return
        pid = parent[1]


def _ssh_connections(host: Host) -> set[tuple[Address, Address]]:
    """The local and the far address of each login, since a unit or tmux descends from none."""
    tables = (host.parse(f"/proc/net/{name}", parse_sockets) or [] for name in ("tcp", "tcp6"))
    sockets = [socket for table in tables for socket in table]
    listening = {socket.port for socket in sockets if socket.state == _LISTENING}
    held = _held_by_ssh_servers(host)
    # The far end of a forwarded port is held by the server too, but nobody listens on its port.
    logins = {
        (socket.local, socket.peer)
        for socket in sockets
        if socket.state == _ESTABLISHED
        if socket.port == _SSH_PORT
        or (socket.port in listening and f"socket:[{socket.inode}]" in held)
    }
    return logins.union(_own_session(host))


def _interfaces_of(host: Host, local: Address, peer: Address) -> Iterator[str]:
    """A packet may come in by the local address's network, and leave by the route to the peer."""
    if local.version == 4:
        routes = host.parse(IPV4_ROUTES, _parse_ipv4_routes) or []
        neighbours = host.parse("/proc/net/arp", _parse_neighbours) or []
        yield from (name for address, name in neighbours if address == peer)
    else:
        own = host.parse("/proc/net/if_inet6", _parse_ipv6_addresses) or []
        yield from (name for address, name in own if address == local)
        # Every interface has the route to fe80::/64.
        routes = [] if peer.is_link_local else host.parse(IPV6_ROUTES, _parse_ipv6_routes) or []
    for address in (local, peer):
        matches = [(net.prefixlen, name) for net, name in routes if address in net]
        yield from (name for length, name in matches if length == max(matches)[0])


@fact
def ssh_interfaces(facts: Facts) -> set[str]:
    if not facts.host.live:
        return set()
    return {
        name
        for local, peer in _ssh_connections(facts.host)
        if not peer.is_loopback and peer != local
        for name in _interfaces_of(facts.host, local, peer)
    }


def _stack(facts: Facts, top: str) -> list[str]:
    """A reset of a physical function takes its virtual ones down too."""
    carriers = carriers_of(facts, top)
    parents = (facts.host.peek_dir(f"{NET}/{name}/device/physfn/net") for name in carriers)
    return [*carriers, *(name for names in parents for name in names)]


def _carried(facts: Facts, interface: str, tops: Iterable[str], use: str) -> str | None:
    for top in sorted(tops, key=lambda name: (name != interface, name)):
        if interface in _stack(facts, top):
            through = "" if top == interface else f" through {top}"
            return f"{interface} carries {use}{through}"
    return None


def carries_default_route(facts: Facts, interface: str) -> str | None:
    """A sentence that says so."""
    return _carried(facts, interface, default_route_interfaces(facts), "the default route")


def carries_ssh(facts: Facts, interface: str) -> str | None:
    """A sentence that says so. It may end up in a snapshot, so it names no address."""
    return _carried(facts, interface, ssh_interfaces(facts), "an SSH connection")
