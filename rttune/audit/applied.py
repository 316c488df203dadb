"""What an earlier apply left for later commands and boots. Any user may read it."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from rttune.audit.catalogue import SiteChecks
from rttune.audit.cpuplan import CpuPlan, plan_for
from rttune.audit.profile import Profile, build_profile
from rttune.audit.rule import Case
from rttune.errors import RttuneError
from rttune.facts import machine, topology
from rttune.facts.base import Facts, if_known
from rttune.facts.cpuset import CpuSet, parse_list
from rttune.host import observations
from rttune.host.base import NoEvidence, NotCaptured
from rttune.host.records import json_object
from rttune.host.stored import StoredFormat

T = TypeVar("T")
_REMEDY = "If a newer rttune wrote it, use that one; else 'rttune rollback --force' replaces it."
_APPLIED = StoredFormat("rttune.applied/1", "record of an apply", _REMEDY, key="format")
_THIS_BOOT = StoredFormat("rttune.this-boot/1", "record of this boot", _REMEDY, key="format")


class Intent(NamedTuple):
    """An applied profile, with its consent, and the CPUs that it was resolved to."""

    profile: Profile
    reserved: CpuSet
    cores: Mapping[int, tuple[int, int]]  # package and core of each real-time CPU
    checks: tuple[str, ...]
    site_checks: SiteChecks
    # The devices that a boot may bind to vfio-pci, each with what it was at the apply.
    devices: Mapping[str, str] = {}
    # The interface that a boot may reset, with its device at the apply.
    resettable: Mapping[str, str] = {}

    def record(self) -> dict[str, Any]:
        return {
            **({"devices": dict(self.devices)} if self.devices else {}),
            **({"resettable": dict(self.resettable)} if self.resettable else {}),
            **({"files": dict(self.profile.files)} if self.profile.files else {}),
            "profile": {"name": self.profile.name, "settings": self.profile.settings},
            "cpus": str(self.reserved),
            "cores": {str(cpu): list(address) for cpu, address in sorted(self.cores.items())},
            "checks": sorted(self.checks),
            "site_checks": self.site_checks,
        }


@json_object()
class Postponement(NamedTuple):
    """A write that was not made in this boot."""

    check: str
    setting: str
    reason: str
    taken_back: bool = False  # it goes back to stock, which a reboot does by itself


class ThisBoot(NamedTuple):
    pending: frozenset[str] = frozenset()  # checks whose fix waits for a reboot
    refused_irqs: frozenset[int] = frozenset()
    runtime_intent: Intent | None = None  # from --runtime-only
    postponed: tuple[Postponement, ...] = ()


class Applied(NamedTuple):
    persistent: Intent | None = None
    this_boot: ThisBoot = ThisBoot()

    @property
    def intent(self) -> Intent | None:
        return self.this_boot.runtime_intent or self.persistent

    def tuned_for(self, facts: Facts) -> Case | None:
        """The applied profile on today's CPUs; None without one, or if its cores are gone."""
        if self.intent and (cpus := resolve_plan(facts, self.intent)):
            return Case(facts, cpus, self.intent.profile)
        return None


def _encode(record: dict[str, Any]) -> bytes:
    return json.dumps(record, indent=1, sort_keys=True).encode() + b"\n"


def encode_intent(intent: Intent) -> bytes:
    return _encode({"format": _APPLIED.name, **intent.record()})


def encode_this_boot(notes: ThisBoot, facts: Facts) -> bytes:
    return _encode(
        {
            "format": _THIS_BOOT.name,
            "boot_id": machine.boot_id(facts),
            "pending": sorted(notes.pending),
            "postponed": [one._asdict() for one in notes.postponed],
            "refused_irqs": sorted(notes.refused_irqs),
            "runtime_intent": notes.runtime_intent.record() if notes.runtime_intent else None,
        }
    )


def _intent(record: dict[str, Any]) -> Intent:
    profile = build_profile(record["profile"]["name"], record["profile"]["settings"])
    return Intent(
        profile._replace(files=dict(record.get("files", {}))),
        parse_list(record["cpus"]),
        {int(cpu): (package, core) for cpu, (package, core) in record["cores"].items()},
        tuple(record["checks"]),
        record["site_checks"],
        dict(record.get("devices", {})),
        dict(record.get("resettable", {})),
    )


def decode_intent(content: bytes) -> Intent:
    origin = "an earlier applied profile"
    with _APPLIED.unpacking(origin):
        return _intent(_APPLIED.parse(content, origin))


def _this_boot(facts: Facts, record: dict[str, Any]) -> ThisBoot | None:
    if record["boot_id"] != machine.boot_id(facts):
        return None
    return ThisBoot(
        frozenset(record["pending"]),
        frozenset(record["refused_irqs"]),
        _intent(record["runtime_intent"]) if record["runtime_intent"] else None,
        tuple(Postponement(**one) for one in record.get("postponed", ())),
    )


def _read(
    facts: Facts, name: str, stored: StoredFormat, unpack: Callable[[dict[str, Any]], T]
) -> T | None:
    origin = f"{name} in rttune's state directory"
    try:
        text = facts.host.observe(name)
        with stored.unpacking(origin):
            return None if text is None else unpack(stored.parse(text, origin))
    except NotCaptured:
        return None
    except NoEvidence as error:
        raise RttuneError(
            f"Cannot read the applied profile in rttune's state directory: {error}.", _REMEDY
        ) from None


def read_applied(facts: Facts) -> Applied:
    persistent = _read(facts, observations.APPLIED, _APPLIED, _intent)
    this_boot = _read(facts, observations.THIS_BOOT, _THIS_BOOT, partial(_this_boot, facts))
    return Applied(persistent, this_boot or ThisBoot())


def _addresses(facts: Facts, cpus: CpuSet) -> dict[int, tuple[int, int]]:
    addresses = {}
    for cpu in cpus:
        with suppress(NoEvidence):
            addresses[cpu] = topology.core_address(facts, cpu)
    return addresses


def locate_cores(facts: Facts, cpus: CpuPlan, earlier: Intent | None) -> dict[int, tuple[int, int]]:
    """An offline sibling has no address to read, so it keeps the one stored for it."""
    if earlier and earlier.reserved == cpus.reserved:
        return {**earlier.cores, **_addresses(facts, cpus.realtime)}
    return _addresses(facts, cpus.realtime)


def resolve_plan(facts: Facts, intent: Intent) -> CpuPlan | None:
    """The applied plan on today's CPU numbers; None if its cores are no longer all there."""
    online = if_known(topology.online, facts)
    if online is None:
        return None
    now = _addresses(facts, online)
    stored_cores = set(intent.cores.values())
    reserved = intent.reserved
    in_place = {intent.cores[cpu] for cpu in intent.cores if now.get(cpu) == intent.cores[cpu]}
    moved = any(now.get(cpu, address) != address for cpu, address in intent.cores.items())
    if moved or in_place != stored_cores:
        chosen: set[int] = set()
        for address in stored_cores:
            threads = sorted(cpu for cpu in now if now[cpu] == address)
            # Core ids repeat between the clusters of some SoCs; then they identify nothing.
            if not threads or topology.core_of(facts, threads[0]) != CpuSet(threads):
                return None
            chosen.update(threads[: list(intent.cores.values()).count(address)])
        reserved = CpuSet(chosen)
    if not online - reserved:
        return None
    return plan_for(facts, reserved, "applied", intent.profile)
