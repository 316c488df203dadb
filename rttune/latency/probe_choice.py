"""Which probe a campaign, a search or a sweep measures with, as plain values that can be stored."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from rttune.audit.profile import Profile
from rttune.audit.rule import Case
from rttune.errors import RttuneError
from rttune.facts.base import if_known
from rttune.host import children
from rttune.latency import behind_ssh, command_target, link_target, loads, measuring
from rttune.latency.guest_login import NoLogin, ask_guest
from rttune.latency.link_survey import Survey
from rttune.latency.probe_output import RunObserver
from rttune.latency.request import DEFAULT_GRACE_S, DEFAULT_PRIORITY, MeasureRequest
from rttune.latency.store import ReadOptions
from rttune.latency.targets import Placement
from rttune.latency.trusted_command import absolute_command, refuse_unless_roots_alone
from rttune.units import format_duration

ProbeTarget = Literal["guest", "ssh", "host", "link", "command"]
READY_LIMIT_S = 600.0
RETRY_S = 2.0
# Guesses, for estimates alone.
_START_UP_S = {"guest": 10, "ssh": 3, "host": 1, "link": 3, "command": 2}


@dataclass(frozen=True)
class ProbeChoice:
    target: ProbeTarget
    ssh_target: str = ""  # of "ssh", and of a link that is the guest's
    peer: str = ""  # of a link; the default is the profile's
    # The next six are a command's. Any of its arguments may be a secret.
    argv: tuple[str, ...] = ()
    column: str | None = None
    unit: str | None = None
    decimal: str | None = None
    priority: int = DEFAULT_PRIORITY
    grace_s: float = DEFAULT_GRACE_S
    # ``check`` fills in the rest.
    unattended: bool = False
    guest_uuid: str = ""
    guest_virt: str = ""  # as systemd-detect-virt has it

    @classmethod
    def default_for(cls, profile: Profile) -> "ProbeChoice":
        return cls("guest" if profile.role == "kvm-host" else "host")

    @classmethod
    def restore(cls, stored: Mapping[str, Any]) -> "ProbeChoice":
        """From ``dataclasses.asdict``. Raises TypeError or ValueError for anything else."""
        known = {field.name: stored[field.name] for field in fields(cls) if field.name in stored}
        choice = cls(**known)
        if choice.target not in _START_UP_S or (choice.target == "command" and not choice.argv):
            raise ValueError("it names no probe")
        for field in fields(cls)[1:]:
            kinds = {type(None): (str, type(None)), float: (int, float), tuple: (list, tuple)}
            kind: Any = type(field.default)
            if not isinstance(getattr(choice, field.name), kinds.get(kind, kind)):
                raise ValueError(f"the probe's {field.name} is of the wrong type")
        if not all(isinstance(word, str) for word in choice.argv):
            raise ValueError("the probe's argv is of the wrong type")
        return replace(choice, argv=tuple(choice.argv))

    def describe(self) -> str:
        """It goes after "measured with", and holds no argument of a command."""
        if self.target == "link":
            to = self.peer or "the link's peer"
            return f"ping to {to}" + (f" from {self.ssh_target}" if self.ssh_target else "")
        if self.target == "command":
            return f"the command {command_target.public_command(self.argv[0], len(self.argv) - 1)}"
        places = {"guest": "in a throwaway guest", "host": "on the host"}
        return f"cyclictest {places.get(self.target) or f'in {self.ssh_target}, over SSH'}"

    def budget_us(self, profile: Profile) -> float:
        return (profile.link if self.target == "link" and profile.link else profile).budget_us

    def period_us(self, profile: Profile) -> float | None:
        """None for a command, which has its own: the profile's would misread its samples."""
        if self.target == "command":
            return None
        return (profile.link if self.target == "link" and profile.link else profile).period_us

    @property
    def start_up_s(self) -> float:
        return _START_UP_S[self.target]

    def request(self, duration_s: float, load: Sequence[str] = (), **terms: Any) -> MeasureRequest:
        """Make one for each run: it checks an unattended command again.

        ``terms`` are further fields of the request. No ``load`` means none, for every probe.
        """
        if self.unattended and self.target == "command":
            refuse_unless_roots_alone(self.argv)
        takes_profiles_load = self.target in ("link", "command")
        return MeasureRequest(
            self.target,
            duration_s,
            tuple(load) or ((loads.NO_LOAD,) if takes_profiles_load else ()),
            ssh_target=self.ssh_target,
            peer=self.peer,
            argv=self.argv,
            reading=ReadOptions(column=self.column, unit=self.unit, decimal=self.decimal),
            priority=self.priority,
            grace_s=self.grace_s,
            unattended=self.unattended,
            **terms,
        )

    def check(
        self, case: Case, *, unattended: bool, period_us: float | None = None
    ) -> "ProbeChoice":
        """Refuse what would fail later, and give the choice to store. The peer is sent nothing.

        The throwaway guest's kernel is left to ``guest_target.guest_kernel``.
        """
        choice = replace(self, unattended=unattended)
        if self.target == "command":
            command_target.check(replace(self, unattended=False).request(1))
            if unattended:
                choice = replace(choice, argv=absolute_command(self.argv))
                refuse_unless_roots_alone(choice.argv)
        elif self.target == "link":
            request = link_target.with_defaults(self.request(1, period_us=period_us), case.profile)
            choice = replace(choice, peer=request.peer)
        elif self.target != "ssh":
            children.find_program("cyclictest")
        if self.target == "guest":
            from rttune.vm.qemu import find_qemu, host_architecture

            children.find_program("busybox")
            find_qemu(host_architecture())
        if self.ssh_target or self.target == "ssh":
            told = choice._ask(case).info
            if self.target == "ssh" and not told.get("probe"):
                raise RttuneError(f"{self.ssh_target} lacks cyclictest.", "Install rt-tests there.")
            choice = replace(
                choice, guest_uuid=told.get("uuid", ""), guest_virt=told.get("virt", "")
            )
        if self.target == "link":
            choice._survey_link(case, period_us)
        return choice

    def wait_until_ready(
        self, case: Case, observer: RunObserver, limit_s: float = READY_LIMIT_S
    ) -> bool:
        """After a reboot, for the guest's login and the link's carrier. False if cancelled."""
        deadline, announced = time.monotonic() + limit_s, False
        limit = format_duration(limit_s * 1e6)
        while obstacle := self._obstacle(case, observer):
            if observer.cancelled():
                return False
            if time.monotonic() >= deadline:
                raise RttuneError(
                    f"The probe was not ready within {limit}: {obstacle}.",
                    "Start the guest or bring the link up, which rttune never does, then go on.",
                )
            if not announced:
                observer.say(f"Waiting up to {limit} for the probe: {obstacle}.")
                announced = True
            time.sleep(RETRY_S)
        return True

    def refuse_if_occupied(self, case: Case, force: bool) -> None:
        """For work that loads or retunes the whole machine, and so guards every CPU.

        The guest behind the probe may run, as long as no real-time workload runs inside it.
        """
        if force:
            return
        own = behind_ssh.proven_vm(case, self._told) if self.ssh_target else None
        try:
            measuring.refuse_if_occupied(case, MeasureRequest("hw"), own)
        except RttuneError as error:
            if own or not self.ssh_target:
                raise
            raise RttuneError(
                f"{error.cause} None of it is known to be the guest behind {self.ssh_target}: "
                "that takes a root login and QEMU's -uuid, or vm.name in the profile.",
                error.remedy,
            ) from None
        if self.ssh_target:
            # A guest that is still booting runs no workload, and no run gets past its login.
            with suppress(NoLogin):
                inside = self._ask(case)
                try:
                    inside.check_unoccupied()
                except RttuneError as error:
                    raise RttuneError(error.cause, "Stop that first, or add --force.") from None

    def reboot_note(self, case: Case) -> str | None:
        """For a plan with reboots, if the guest is not known to come back by itself."""
        if not self.ssh_target or behind_ssh.vm_behind_ssh(case, self._told) is None:
            return None
        own = behind_ssh.proven_vm(case, self._told)
        if own and behind_ssh.starts_at_boot(case, own):
            return None
        return (
            f"Nothing shows that the guest behind {self.ssh_target} starts at boot, as after "
            "'virsh autostart', and rttune never starts a guest. After each reboot it waits "
            f"{format_duration(READY_LIMIT_S * 1e6)} for the login, then stops."
        )

    @property
    def _told(self) -> dict[str, str]:
        return {"uuid": self.guest_uuid, "virt": self.guest_virt}

    def _ask(self, case: Case, observer: RunObserver | None = None) -> Survey:
        link, cancelled = case.profile.link, (observer or RunObserver()).cancelled
        vcpus, interface = case.profile.realtime_vcpus, link.interface if link else ""
        return ask_guest(self.ssh_target, vcpus, interface, self.unattended, cancelled)

    def _survey_link(self, case: Case, period_us: float | None) -> None:
        asked = self.request(1, period_us=period_us, force=True)
        request, cpus = link_target.with_defaults(asked, case.profile), case.cpus
        place = Placement(cpus.realtime, cpus.refuge or cpus.online, request.period_us or 0, 1)
        with link_target.surveyed(case, request, place, RunObserver()):
            pass

    def _obstacle(self, case: Case, observer: RunObserver) -> str | None:
        try:
            told = self._ask(case, observer).info if self.ssh_target else None
        except NoLogin as error:
            return f"{self.ssh_target} takes no login ({error.reason})"
        if self.target != "link" or case.profile.link is None:
            return None
        interface = case.profile.link.interface
        if told is None:
            # Reading it fails while the interface is down.
            carrier = if_known(case.facts.host.value, f"/sys/class/net/{interface}/carrier")
        else:
            carrier = told.get("carrier")
        if carrier != "1":
            return f"{interface} has no carrier"
        try:
            # Its address and route may come later still. Any ping keeps this period.
            self._survey_link(case, 1_000_000)
        except RttuneError as error:
            return error.cause.rstrip(".")
        return None
