"""Daemons that undo the tuning or compete with the real-time work."""

from collections.abc import Sequence

from rttune.audit.changes import SetDefaultTarget, StopService
from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, Pass, Unknown, Verdict
from rttune.facts import irqbalance, isolation, owners
from rttune.facts.base import Facts
from rttune.facts.locality import network_interfaces
from rttune.facts.network import IPV4_ROUTES, wireless_interfaces, wireless_uplinks
from rttune.facts.owners import TUNED_PROFILE
from rttune.facts.services import DISPLAY_MANAGER, Service, default_target, service
from rttune.host.base import NoEvidence
from rttune.text import some

TEXT_TARGET = "multi-user.target"
_POWER_DAEMONS = ("power-profiles-daemon.service", "tlp.service", "thermald.service")
_SUPPLICANTS = ("wpa_supplicant.service", "iwd.service")


def _stop(found: str, daemons: Sequence[Service], more_evidence: Sequence[str] = ()) -> Fail:
    manual = None
    if strays := [daemon.name for daemon in daemons if not daemon.managed]:
        manual = f"stop {some(strays)} where it is started: no systemd unit of that name runs it"
    return Fail(
        found,
        [*(daemon.evidence for daemon in daemons), *more_evidence],
        changes=[StopService(daemon.unit) for daemon in daemons if daemon.managed],
        manual=manual,
    )


@rule("svc.irqbalance")
def irq_balancer(case: Case) -> Verdict:
    daemon = service(case.facts, "irqbalance.service")
    if daemon.running:
        state = "irqbalance runs"
    elif daemon.enabled and irqbalance.runs_once(case.facts):
        state = "irqbalance runs once at each boot"
    else:
        return Pass("irqbalance is not running", [daemon.evidence])
    ban = irqbalance.ban(case.facts)
    exposed = case.cpus.realtime - ban.cpus
    if not exposed:
        how = f"by {ban.variable}" if ban.variable else "as isolated at boot"
        found = f"{state} and leaves out {case.cpus.realtime.named()}, banned {how}"
        if case.profile.irqs_on_realtime and not irqbalance.exempts_irqs(case.facts):
            found += ", so it also moves the workload's own IRQs away from there"
            return _stop(found, [daemon], ban.paths)
        return Pass(found, [daemon.evidence, *ban.paths])
    found = f"{state} and may move interrupts to {exposed.named()}"
    if ban.variable:
        found += f": {ban.variable} bans {ban.cpus.named()} in place of the isolated CPUs"
    return _stop(found, [daemon], ban.paths)


def _isolated_at_boot(facts: Facts) -> isolation.Isolated | None:
    """tuned's profiles put the cores that they computed on the kernel command line."""
    isolated, tickless = isolation.domain_isolated(facts), isolation.nohz_full(facts)
    source = isolated if isolated.cpus else tickless
    return source if source.cpus else None


@rule("svc.tuned")
def tuned(case: Case) -> Verdict:
    facts = case.facts
    daemon = service(facts, "tuned.service")
    if not daemon.running:
        return Pass("tuned is not running", [daemon.evidence])
    evidence = [daemon.evidence, TUNED_PROFILE]
    if not owners.tuned_profiles(facts):
        return Pass("tuned runs with no profile", evidence)
    profile = owners.isolating_profile(facts)
    if profile is None:
        found = f"tuned runs {some(owners.tuned_profiles(facts))}, which is not for real time"
        return Fail(found, evidence)
    cores = owners.tuned_cores(facts, profile) or _isolated_at_boot(facts)
    if cores is None:
        return Unknown(f"tuned runs {profile}, but nothing shows which CPUs it isolates", evidence)
    evidence.append(cores.path)
    found = f"tuned runs {profile} and isolates {cores.cpus.named()}"
    if (cores.cpus & case.cpus.online) - case.cpus.spare_siblings == case.cpus.realtime:
        return Pass(found, evidence)
    manual = (
        f"set isolated_cores={case.cpus.reserved} in {owners.tuned_cores_file(facts, profile)}, "
        f"run 'tuned-adm profile {' '.join(owners.tuned_profiles(facts))}' and reboot; "
        f"or give rttune --rt-cpus {cores.cpus}"
    )
    return Fail(f"{found}, not {case.cpus.realtime}", evidence, manual=manual)


@rule("svc.power-daemons")
def power_daemons(case: Case) -> Verdict:
    daemons = [service(case.facts, unit) for unit in _POWER_DAEMONS]
    if running := [daemon for daemon in daemons if daemon.running]:
        return _stop(f"running: {some(daemon.name for daemon in running)}", running)
    evidence = list(dict.fromkeys(daemon.evidence for daemon in daemons))
    return Pass("no power management daemon is running", evidence)


@rule("svc.desktop")
def desktop(case: Case) -> Verdict:
    manager = service(case.facts, DISPLAY_MANAGER)
    evidence = [manager.evidence]
    if not manager.running:
        return Pass("no display manager is running", evidence)
    found = "a display manager is running"
    if manager.unit != DISPLAY_MANAGER:
        found = f"the display manager {manager.name} is running"
    if not manager.managed:
        manual = "remove the display manager from whatever starts it, then reboot"
        return Fail(found, evidence, manual=manual)
    if default_target(case.facts) == TEXT_TARGET:
        manual = f"reboot, or end every graphical login with 'systemctl stop {manager.unit}'"
        return Fail(f"{found}, though the next boot is into {TEXT_TARGET}", evidence, manual=manual)
    return Fail(found, evidence, changes=[SetDefaultTarget(TEXT_TARGET)])


def _routed_wireless(facts: Facts) -> list[str]:
    """A plant network often has no gateway, and the machine is still reached through it."""
    routed = {line.partition("\t")[0] for line in (facts.host.peek(IPV4_ROUTES) or "").splitlines()}
    return wireless_uplinks(facts) or [one for one in wireless_interfaces(facts) if one in routed]


@rule("svc.wireless")
def wireless(case: Case) -> Verdict:
    facts = case.facts
    daemons = [service(facts, unit) for unit in _SUPPLICANTS]
    running = [daemon for daemon in daemons if daemon.running]
    if not running:
        return Pass("neither wpa_supplicant nor iwd is running", [daemons[0].evidence])
    found = f"{running[0].name} is running"
    evidence = [*(daemon.evidence for daemon in running), IPV4_ROUTES]
    stop = f"run 'systemctl mask --now {' '.join(daemon.unit for daemon in running)}'"
    try:
        # It then scans nothing, and may well be doing 802.1X for the wired uplink.
        if network_interfaces(facts) and not wireless_interfaces(facts):
            return Pass(f"{found}, but there is no wireless interface", evidence)
        in_use = _routed_wireless(facts)
    except NoEvidence as error:
        manual = f"make sure that the machine is reached by cable ({error}), then {stop}"
        return Fail(found, evidence, manual=manual)
    if in_use:
        manual = f"connect the machine by cable and take {some(in_use)} down, then {stop}"
        return Fail(f"{found}, and a route uses {some(in_use)}", evidence, manual=manual)
    return _stop(found, running, [IPV4_ROUTES])
