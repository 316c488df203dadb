"""A reboot that a user asks for."""

from contextlib import suppress

from rttune.audit.applied import read_applied
from rttune.audit.rule import Case
from rttune.audit.rules.workload.presence import SYSTEM_PROGRAMS, likely_workloads
from rttune.audit.workload import is_named_workload
from rttune.errors import RttuneError, as_user_error
from rttune.facts.base import Facts
from rttune.facts.qemu import running_vms, vm_label, vm_name
from rttune.facts.tasks import tasks
from rttune.host.base import Host, NoEvidence
from rttune.text import some
from rttune.tuning import journal
from rttune.tuning.boot.arguments import Manual
from rttune.tuning.boot.detect import active_loader
from rttune.tuning.boot.raspberry_pi import RaspberryPi
from rttune.tuning.kernel_settings import systemctl
from rttune.tuning.preconditions import refuse_during_campaign, require_writable
from rttune.tuning.running_workload import running_workload
from rttune.tuning.trial import read_trial


def refuse_reboot(case: Case) -> None:
    """rttune never ends the running workload. Only its owner knows how to stop it safely."""
    require_writable(case.facts.host)
    refuse_during_campaign(case.facts.host)
    case = case.looked_at_again()
    facts, names = case.facts, []
    with as_user_error(NoEvidence, "It is not known whether a workload runs", "Reboot by hand."):
        for named_by in filter(None, (case, read_applied(facts).tuned_for(facts))):
            names += _named_and_running(named_by)
        # A daemon keeps the CPUs that systemd had when it started, and so can look pinned.
        daemons = {task.tid for task in tasks(facts) if task.process_name in SYSTEM_PROGRAMS}
    # Until the tuning has had its boot, a workload may be pinned to any CPU.
    for tuned_for in (case, None):
        threads = running_workload(facts, tuned_for).threads
        names += [thread.owner for tid, thread in threads.items() if tid not in daemons]
    if names:
        raise RttuneError(
            f"A reboot would end {some(dict.fromkeys(names), 3)}.",
            "Bring the machine to a safe state and stop that first, or reboot by hand.",
        )


def _named_and_running(case: Case) -> list[str]:
    facts, named = case.facts, case.profile.vm_name
    vms = (vm for vm in running_vms(facts) if named and vm_name(facts, vm) == named)
    threads = (task for task in tasks(facts) if is_named_workload(case, task))
    return [
        *(f"the guest {vm_label(facts, vm)}" for vm in vms),
        *(task.process_label for task in threads),
    ]


def also_ended(case: Case) -> list[str]:
    """Guests and real-time programs that stop no reboot. Whoever asks for one should know."""
    case = case.looked_at_again()
    names = [task.process_label for task in likely_workloads(case)]
    with suppress(NoEvidence):
        names += [f"the guest {vm_label(case.facts, vm)}" for vm in running_vms(case.facts)]
    return names


def reboot_options(host: Host) -> list[str]:
    """For systemctl. A Raspberry Pi boots a trial only when it is told to."""
    if (trial := read_trial(Facts(host))) and trial.state == "staged":
        with suppress(Manual, NoEvidence):
            if isinstance(active_loader(host), RaspberryPi):
                return ["--reboot-argument=0 tryboot"]
    return []


def reboot(case: Case) -> None:
    host = require_writable(case.facts.host)
    with journal.locked(host):
        refuse_reboot(case)
        with as_user_error(OSError, remedy="Reboot by hand."):
            systemctl(host, "reboot", *reboot_options(host))
