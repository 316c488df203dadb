"""The probes as a form offers them, and the way from its entries to a request and back."""

import os
import re
import shlex
from typing import NamedTuple

from rttune.audit.profile import Profile
from rttune.errors import RttuneError
from rttune.latency import link_target, loads, targets
from rttune.latency.probe_choice import ProbeChoice
from rttune.latency.request import DEFAULT_DURATION_S, MeasureRequest
from rttune.latency.run import Target
from rttune.latency.store import ReadOptions
from rttune.units import format_duration, parse_duration_us

_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*["]""")
_HOST_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")


class ProbePlace(NamedTuple):
    name: str
    target: Target
    title: str
    about: str
    fields: tuple[str, ...] = ()  # the entries that it takes beyond those of every run
    explains_spikes: bool = False


PLACES = (
    ProbePlace(
        "guest",
        "guest",
        "a throwaway guest",
        "cyclictest in a small KVM guest on the real-time CPUs, which must be free.",
        explains_spikes=True,
    ),
    ProbePlace(
        "host",
        "host",
        "the host",
        "cyclictest on every real-time CPU of this machine at once.",
        explains_spikes=True,
    ),
    ProbePlace(
        "link",
        "link",
        "round trips on the link",
        "ping from this machine, to the one peer and through the link's interface alone.",
        ("peer",),
    ),
    ProbePlace(
        "ssh guest",
        "ssh",
        "your own guest, over SSH",
        "cyclictest, or a co-kernel's own tool, on the real-time vCPUs of your running guest.",
        ("login",),
    ),
    ProbePlace(
        "ssh link",
        "link",
        "round trips on your guest's link",
        "ping from your running guest, to the one peer and through the link's interface alone.",
        ("login", "peer"),
    ),
    ProbePlace(
        "firmware",
        "hw",
        "firmware stalls",
        "hwlatdetect, which blocks interrupts on each CPU in turn. It needs root.",
    ),
    ProbePlace(
        "command",
        "command",
        "your own cycle test",
        "Your program, without a shell or an input, at FIFO priority on the highest real-time "
        "CPU. It gets SIGINT when the time is up.",
        ("command", "column", "unit", "decimal", "period"),
    ),
)


class BadEntry(RttuneError):
    def __init__(self, field: str, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.field = field


class RunEntries(NamedTuple):
    """The texts are as typed. An empty ``load`` is none, for every probe."""

    place: ProbePlace
    duration_s: float = DEFAULT_DURATION_S
    load: tuple[str, ...] = ()
    explain_spikes: bool = False
    label: str = ""
    login: str = ""
    peer: str = ""
    command: str = ""
    column: str = ""
    unit: str = ""
    decimal: str = ""
    period: str = ""

    def request(self, profile: Profile) -> MeasureRequest:
        """Raises BadEntry. Entries that belong to another place are left out."""
        target, fields = self.place.target, self.place.fields
        load = self.load or ((loads.NO_LOAD,) if target in ("link", "command") else ())
        request = MeasureRequest(
            target, self.duration_s, load, self.label, explain_spikes=self.explain_spikes
        )
        if "login" in fields:
            request = request._replace(ssh_target=_login(self.login))
        # Without a link no peer would help, and the run says so.
        if "peer" in fields and profile.link:
            request = request._replace(peer=_peer(self.peer))
        if "command" in fields:
            request = request._replace(
                argv=_argv(self.command), reading=self._reading(), period_us=_period(self.period)
            )
        return request

    def _reading(self) -> ReadOptions:
        if self.decimal not in ("", "point", "comma"):
            cause = f"'{self.decimal}' is not a decimal mark."
            raise BadEntry("decimal", cause, "Type point or comma, or leave it empty.")
        return ReadOptions(
            column=self.column or None, unit=self.unit or None, decimal=self.decimal or None
        )


def _login(typed: str) -> str:
    try:
        targets.check_ssh_target(typed)
    except RttuneError as error:
        cause = error.cause if typed else "Which guest is it?"
        raise BadEntry("login", cause, error.remedy) from None
    return typed


def _peer(typed: str) -> str:
    try:
        return link_target.checked_peer(typed)
    except RttuneError as error:
        remedy = "Type the address of the device at the other end, then enter and r."
        raise BadEntry("peer", error.cause, remedy) from None


def _argv(typed: str) -> tuple[str, ...]:
    try:
        words = shlex.split(typed)
    except ValueError:
        cause = "The command ends inside quotes, or in a backslash."
        raise BadEntry("command", cause, "Quote it as for a shell.") from None
    if not words:
        raise BadEntry("command", "No program is named.", "Type its command, then enter and r.")
    if operator := re.search(r"[|&;<>]", _QUOTED.sub("", typed)):
        cause = f"No shell is involved, so the program would get {operator[0]} as an argument."
        raise BadEntry("command", cause, "Quote it, or use sh -c '...'.")
    return os.path.expanduser(words[0]), *words[1:]


def _period(typed: str) -> float | None:
    try:
        period_us = parse_duration_us(typed) if typed else None
    except ValueError:
        period_us = 0
    if period_us == 0:
        cause = f"'{typed}' is not a period."
        raise BadEntry("period", cause, "Type one such as 1ms, or leave it empty.")
    return period_us


def place_of(request: MeasureRequest) -> ProbePlace:
    alike = [place for place in PLACES if place.target == request.target]
    over_ssh = bool(request.ssh_target)
    return next((place for place in alike if ("login" in place.fields) == over_ssh), alike[0])


def proposed_entries(profile: Profile) -> RunEntries:
    """The place that suits the role, with the login and the peer that the profile suggests."""
    target = ProbeChoice.default_for(profile).target
    return entries_of(
        MeasureRequest("ssh" if target == "guest" and profile.vm_name else target), profile
    )


def signoff_load(profile: Profile) -> tuple[str, ...]:
    """As the command line spells it, and the checklist looks for it."""
    return tuple(dict.fromkeys(name.lower() for name in profile.load))


def entries_of(request: MeasureRequest, profile: Profile) -> RunEntries:
    vm_name, link, how = profile.vm_name or "", profile.link, request.reading
    default_load = signoff_load(profile) if request.target in ("link", "command") else ()
    return RunEntries(
        place_of(request),
        request.duration_s,
        loads.chosen(request.load, default_load),
        request.explain_spikes,
        request.label,
        login=request.ssh_target or (f"root@{vm_name}" if _HOST_NAME.fullmatch(vm_name) else ""),
        peer=request.peer or (link.peer if link else None) or "",
        command=shlex.join(request.argv),
        column=how.column or "",
        unit=how.unit or "",
        decimal=how.decimal or "",
        period=format_duration(request.period_us) if request.period_us else "",
    )
