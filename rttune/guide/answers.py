"""The questions that make a profile, with the answers that the machine itself suggests."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from rttune.audit.advice import better_profile, spare_ports
from rttune.audit.catalogue import shipped_checks
from rttune.audit.profile import Profile, Role, Settings
from rttune.audit.profile_files import DEFAULT_PROFILE, load_profile
from rttune.audit.rule import Case
from rttune.audit.rules.workload.presence import likely_workloads
from rttune.audit.workload import Name, workload_names
from rttune.errors import RttuneError
from rttune.facts.base import Facts, if_known
from rttune.facts.libvirt.defined import definitions
from rttune.facts.qemu import running_vms, vm_name
from rttune.host.base import NoEvidence
from rttune.text import some
from rttune.units import format_duration

PURPOSES: dict[Role, str] = {
    "kvm-host": "kvm-host",
    "bare-metal": "bare-metal",
    "mixed": "mixed-criticality",
    "guest": "rt-guest",
}
_CONTAINER = "container:"


class Answers(NamedTuple):
    """As they are typed. An empty one is left out of the profile."""

    purpose: str  # a shipped profile
    cpus: str
    vm: str = ""
    workload: str = ""
    link: str = ""
    peer: str = ""
    period: str = ""
    budget: str = ""
    duration: str = ""


class ProposedAnswers(NamedTuple):
    answers: Answers
    grounds: Mapping[str, str]  # by answer: what was found


def usual_terms(purpose: str) -> dict[str, str]:
    return _terms(load_profile(purpose, shipped_checks()))


def _terms(profile: Profile) -> dict[str, str]:
    return {
        "period": format_duration(profile.period_us),
        "budget": format_duration(profile.budget_us),
        "duration": format_duration(profile.min_duration_s * 1e6),
    }


def _vms(facts: Facts) -> list[str]:
    """The running ones first."""
    names: list[str] = []
    with suppress(NoEvidence):
        names += filter(None, (vm_name(facts, vm) for vm in running_vms(facts)))
    names += if_known(definitions, facts) or ()
    return list(dict.fromkeys(names))


def _purpose(facts: Facts, vms: list[str], workloads: list[str]) -> tuple[str, str]:
    if not vms and (better := better_profile(facts)):
        return better
    if workloads and vms:
        return "mixed-criticality", f"{workloads[0]} is real-time or pinned, beside VMs"
    if workloads:
        return "bare-metal", f"{workloads[0]} is real-time or pinned, and there is no VM"
    return DEFAULT_PROFILE, f"there is the VM {vms[0]}" if vms else "KVM is there"


def _spelt(name: Name) -> str:
    return _CONTAINER + name.pattern if name.kind == "container" else name.pattern


def _found(names: list[str]) -> str:
    return f"Found: {some(names, 4)}." if names else "None was found."


def answers_of(case: Case) -> Answers:
    profile, link = case.profile, case.profile.link
    return Answers(
        PURPOSES[profile.role],
        str(case.cpus.reserved),
        profile.vm_name or "",
        ", ".join(map(_spelt, workload_names(profile))),
        link.interface if link else "",
        (link and link.peer) or "",
        **_terms(profile),
    )


def propose(case: Case, chosen: bool) -> ProposedAnswers:
    """Where a profile is ``chosen`` already, its own answers stand."""
    facts = case.facts
    vms, ports = _vms(facts), spare_ports(facts)
    workloads = list(dict.fromkeys(map(_spelt, likely_workloads(case).values())))
    purpose, why = _purpose(facts, vms, workloads)
    grounds = {
        "purpose": f"{purpose} is proposed, since {why}.",
        "cpus": f"This machine has {case.cpus.online.named()}. The set shown: {case.cpus.source}.",
        "vm": _found(vms),
        "workload": _found(workloads),
        "link": _found([str(port) for port in ports]),
    }
    if chosen:
        return ProposedAnswers(answers_of(case), grounds)
    # A port without a carrier is more likely unused than the robot's.
    plugged = [port.name for port in ports if facts.host.peek(f"{port.folder}/operstate") == "up"]
    vm, workload, port = (next(iter(found), "") for found in (vms, workloads, plugged))
    return ProposedAnswers(
        Answers(purpose, str(case.cpus.reserved), vm, workload, port, **usual_terms(purpose)),
        grounds,
    )


def _workload(typed: str) -> Settings:
    table: dict[str, list[str]] = {"processes": [], "units": [], "cgroups": [], "containers": []}
    for name in filter(None, (part.strip() for part in typed.split(","))):
        if name.lower().startswith(_CONTAINER):
            table["containers"].append(name[len(_CONTAINER) :].strip())
        elif name.startswith("/"):
            table["cgroups"].append(name)
        else:
            is_unit = name.endswith((".service", ".scope", ".slice"))
            table["units" if is_unit else "processes"].append(name)
    return table


def settings_of(answers: Answers, base: Profile) -> dict[str, Settings]:
    """By table, for a profile that extends ``base``. An empty value is to be taken out."""
    answers = Answers(*(answer.strip() for answer in answers))
    if not answers.cpus:
        raise RttuneError("No real-time CPU is named.", "Give a list such as 2-3.")
    if answers.peer and not answers.link:
        raise RttuneError("A peer needs the port that leads to it.", "Name the port, or no peer.")
    usual = _terms(base)
    terms = {name: getattr(answers, name) for name in usual}
    own = {name: "" if typed == usual[name] else typed for name, typed in terms.items()}
    return {
        "cpus": {"realtime": answers.cpus, "cores": "", "near": ""},
        "vm": {"name": answers.vm if answers.purpose == PURPOSES["kvm-host"] else ""},
        "workload": _workload(answers.workload),
        "link": {"interface": answers.link, "peer": answers.peer},
        "latency": {
            "period": own["period"],
            "budget": own["budget"],
            "min_duration": own["duration"],
        },
    }
