"""Hosts sorted into groups that audit alike, and how each group differs from the largest."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from rttune import __version__
from rttune.audit.profile import profile_hash
from rttune.audit.results import UNSETTLED, Audit
from rttune.facts.summary import summarise_host
from rttune.fleet.documents import (
    FleetDifference,
    FleetDocument,
    FleetFinding,
    FleetGroup,
    FleetHost,
)


class HostAudit(NamedTuple):
    """All that is kept of a host's audit. It holds no facts, and so no archive."""

    row: FleetHost
    kernel: str | None = None
    profile: str = ""
    profile_hash: str = ""
    checks: Mapping[str, FleetFinding] = {}  # the worst first

    @property
    def name(self) -> str:
        return self.row["name"]


def audited(name: str, audit: Audit) -> HostAudit:
    profile, cpus = audit.case.profile, audit.case.cpus
    row = FleetHost(
        name=name,
        state="audited",
        group=None,
        rt_cpus=str(cpus.realtime) if cpus.online else None,
        readiness=audit.readiness,
        exit_code=audit.exit_code(),
        reason=None,
    )
    checks = {
        r.check.id: FleetFinding(id=r.check.id, title=r.check.title, status=r.status, found=r.found)
        for r in sorted(audit.results, key=lambda result: result.rank)
    }
    kernel = summarise_host(audit.case.facts).kernel
    return HostAudit(row, kernel, profile.name, profile_hash(profile), checks)


def not_audited(name: str, state: Literal["unreachable", "error"], reason: str) -> HostAudit:
    row = FleetHost(
        name=name,
        state=state,
        group=None,
        rt_cpus=None,
        readiness=None,
        exit_code=None,
        reason=reason,
    )
    return HostAudit(row)


def fleet_document(audits: Iterable[HostAudit]) -> FleetDocument:
    """Only a group's first host keeps its checks. Among groups of one size, the readier leads."""
    rows: list[FleetHost] = []
    members: dict[object, list[FleetHost]] = defaultdict(list)
    first: dict[object, HostAudit] = {}
    for host in audits:
        rows.append(host.row)
        if host.row["state"] == "audited":
            statuses = frozenset((check, found["status"]) for check, found in host.checks.items())
            key = (host.kernel, host.profile, host.profile_hash, statuses)
            members[key].append(host.row)
            # Hosts answer in any order, and the result must not depend on it.
            first[key] = min(first.get(key, host), host, key=lambda one: one.name)
    keys = sorted(
        first, key=lambda k: (-len(members[k]), -(first[k].row["readiness"] or 0), first[k].name)
    )
    groups = []
    for number, group in enumerate(keys, 1):
        for row in members[group]:
            row["group"] = number
        groups.append(_group(number, members[group], first[group], norm=first[keys[0]]))
    rows.sort(key=lambda row: row["name"])
    return FleetDocument(schema="rttune.fleet/1", rttune=__version__, groups=groups, hosts=rows)


def _group(number: int, rows: list[FleetHost], first: HostAudit, norm: HostAudit) -> FleetGroup:
    return FleetGroup(
        number=number,
        hosts=sorted(row["name"] for row in rows),
        kernel=first.kernel,
        profile=first.profile,
        profile_hash=first.profile_hash,
        readiness=first.row["readiness"],
        findings=[found for found in first.checks.values() if found["status"] in UNSETTLED],
        differences=_differences(norm, first),
    )


def _differences(norm: HostAudit, host: HostAudit) -> list[FleetDifference]:
    pairs = {"kernel": (norm.kernel, host.kernel), "profile": (norm.profile, host.profile)}
    if norm.profile == host.profile:
        ours, theirs = (f"{one.profile} ({one.profile_hash[:12]})" for one in (norm, host))
        pairs["profile"] = (ours, theirs)
    for check in {**host.checks, **norm.checks}:
        usual, own = norm.checks.get(check), host.checks.get(check)
        pairs[check] = (usual["status"] if usual else None, own["status"] if own else None)
    found = {check: finding["found"] for check, finding in host.checks.items()}
    return [
        FleetDifference(what=what, norm=there, here=here, found=found.get(what) or None)
        for what, (there, here) in pairs.items()
        if there != here
    ]
