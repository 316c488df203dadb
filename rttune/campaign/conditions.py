"""What stays the same through a campaign: the profile, the cores, and how a run is made."""

import shutil
from collections.abc import Sequence
from typing import Any

from rttune.audit.applied import Intent, read_applied, resolve_plan
from rttune.audit.cpuplan import plan_for
from rttune.audit.profile import Settings, build_profile
from rttune.audit.rule import Case
from rttune.campaign import store
from rttune.campaign.model import Campaign
from rttune.errors import RttuneError
from rttune.facts import kernel, topology
from rttune.facts.base import Facts
from rttune.facts.cpuset import parse_list
from rttune.host.base import Host
from rttune.host.commands import SYSTEM_PATH
from rttune.host.writable import WritableHost
from rttune.latency.probe_choice import ProbeChoice
from rttune.latency.request import MeasureRequest
from rttune.tuning import resume_unit
from rttune.tuning.subject import Subject
from rttune.tuning.translate import OFF_SWITCH
from rttune.vm.qemu import host_architecture

IN_A_TERMINAL = "'rttune campaign' runs it in a terminal instead."


def subject_of(host: WritableHost, campaign: Campaign, settings: Settings | None = None) -> Subject:
    """The machine as it is now, on the campaign's terms. No file of the user's is read again."""
    record = campaign.intent
    profile = build_profile(campaign.profile, settings or record["profile"]["settings"])
    cores = {int(cpu): (package, core) for cpu, (package, core) in record["cores"].items()}
    intent = Intent(profile, parse_list(campaign.rt_cpus), cores, (), record["site_checks"])
    host.start_sample()
    facts = Facts(host)
    resolved = resolve_plan(facts, intent)
    if resolved is None:
        raise RttuneError(
            f"The cores that were CPUs {campaign.rt_cpus} are not all here any more.",
            "Bring them back and resume, or end the campaign with 'rttune campaign abort'.",
        )
    # Siblings that the firmware has switched off must not be named in kernel arguments.
    cpus = plan_for(facts, resolved.reserved & topology.present(facts), "campaign", profile)
    host.keep_off(cpus.realtime)
    applied = read_applied(facts)
    case = Case(facts, cpus, profile, applied.this_boot.refused_irqs)
    return Subject(case, intent.site_checks, applied)


def subject_to_tune(host: WritableHost, campaign: Campaign) -> Subject:
    subject = subject_of(host, campaign)
    if kernel.booted_with(subject.case.facts, OFF_SWITCH):
        raise RttuneError(f"This boot has {OFF_SWITCH}.", "Reboot without it, then resume.")
    return subject


def run_request(host: WritableHost, campaign: Campaign, **of_this_run: Any) -> MeasureRequest:
    terms, in_guest = campaign.terms, campaign.probe.target == "guest"
    return store.whole_probe(host, campaign).request(
        terms.duration_s,
        terms.load,
        period_us=terms.period_us,
        force=terms.force,
        accel=terms.accel,
        kernel=host.root + store.kernel_path(campaign) if in_guest else None,
        **of_this_run,
    )


def refuse_if_occupied(case: Case, probe: ProbeChoice, force: bool) -> None:
    """A campaign loads, retunes and reboots the whole machine, so it guards every CPU."""
    try:
        probe.refuse_if_occupied(case, force)
    except RttuneError as refusal:
        raise RttuneError(
            refusal.cause.replace("this run", "the campaign"),
            "Stop the workload first. With --force the campaign goes on anyway: that may make it "
            "miss its deadlines, and a reboot ends it.",
        ) from None


def refuse_without_unit(host: Host) -> None:
    if not host.exists("/run/systemd/system"):
        raise RttuneError("Without systemd, a campaign could not outlive the app.", IN_A_TERMINAL)
    if kernel.booted_with(Facts(host), OFF_SWITCH):
        raise RttuneError(f"This boot has {OFF_SWITCH}.", "Reboot without it.")


def refuse_programs_out_of_reach(probe: ProbeChoice, load: Sequence[str]) -> None:
    """The unit, which runs it after a reboot or for the app, lacks the caller's PATH."""
    needed = {
        "guest": ["cyclictest", "busybox", f"qemu-system-{host_architecture()}"],
        "host": ["cyclictest"],
    }.get(probe.target, [])
    needed += ["ssh"] if probe.ssh_target else ["ping"] if probe.target == "link" else []
    for name in [*needed, *(["stress-ng"] if load else [])]:
        if (found := shutil.which(name)) and not shutil.which(name, path=SYSTEM_PATH):
            raise RttuneError(
                f"{found} is only on your PATH, so {resume_unit.UNIT} would not find it.",
                "Install it in /usr/local/bin, or use the command line and leave out --reboot.",
            )
