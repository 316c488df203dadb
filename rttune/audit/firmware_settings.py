"""When the firmware's settings may be read, and what they add to the configuration.

A read may stop every CPU, so no audit makes one. A run, a snapshot, the checklist and drift do,
unless a real-time workload is running.
"""

import os
from collections.abc import Iterable, Mapping
from types import MappingProxyType

from rttune.audit.rule import Case
from rttune.audit.workload import occupants, serves_workload
from rttune.facts.base import Facts, if_known
from rttune.facts.firmware import smi_count
from rttune.facts.firmware_attributes import (
    FirmwareSetting,
    read_setting,
    shown_attributes,
    stalling_paths,
)
from rttune.facts.qemu import running_vms, vm_name
from rttune.facts.tasks import Task, tasks
from rttune.host.base import NoEvidence
from rttune.text import some

KEY_PREFIX = "firmware setting "
_LEFT_ALONE = "that is left to 'rttune checklist'"
# The threads of the kernel's latency tracers, whose run would take the read for a stall.
_TRACERS = ("hwlatd", "timerlat/", "osnoise/")


def key_of(setting: FirmwareSetting) -> str:
    return KEY_PREFIX + setting.attribute.name


def _would_stall(case: Case, tolerated_vm: str | None) -> list[Task]:
    facts, own = case.facts, {os.getpid()}
    for vm in running_vms(facts) if tolerated_vm else ():
        if vm_name(facts, vm) == tolerated_vm:
            own.update(thread.pid for thread in vm.threads)
    anywhere = next(task.allowed for task in tasks(facts) if task.pid == 1)
    # An SMI also stops a pinned real-time thread that the profile's CPUs know nothing of.
    pinned = (t for t in tasks(facts) if t.realtime and not t.kernel and not anywhere <= t.allowed)
    measuring = (t for t in tasks(facts) if t.kernel and t.name.startswith(_TRACERS))
    serving = (t for t in tasks(facts) if _is_fieldbus_master(case, t))
    found = [*occupants(case, everywhere=True), *pinned, *measuring, *serving]
    return [task for task in found if task.pid not in own]


def _is_fieldbus_master(case: Case, task: Task) -> bool:
    """Threads such as ktimers/3 and irq/30-eth0 are there with or without a workload."""
    return "/" not in task.name and serves_workload(case, task)


def reason_not_to_read(case: Case, tolerated_vm: str | None = None) -> str:
    """Why the firmware must not be called now; empty if it may be, or if no read would."""
    host = case.facts.host
    if not host.live or not stalling_paths(case.facts):
        return ""
    # The audit's count of SMIs ends first, or it would count those of the reads.
    if_known(smi_count, case.facts)
    try:
        # The case may be minutes old.
        found = _would_stall(case._replace(facts=Facts(host)), tolerated_vm)
    except NoEvidence as error:
        return f"a read may stall a workload, and {error}"
    names = some((task.process_label for task in found), 2)
    return f"a read may stall {names}" if found else ""


def firmware_settings(
    case: Case,
    recorded: Mapping[str, str] = MappingProxyType({}),
    *,
    may_stall: bool = True,
    tolerated_vm: str | None = None,
) -> list[FirmwareSetting]:
    """``recorded`` is a configuration of this same boot. It stands in for a read that is not made.

    Without ``may_stall``, the firmware is not called even on an idle machine.
    """
    held_back = ""
    if case.facts.host.live:
        held_back = reason_not_to_read(case, tolerated_vm) if may_stall else _LEFT_ALONE
    settings = []
    for attribute in shown_attributes(case.facts):
        setting = read_setting(case.facts, attribute, held_back)
        if setting.value is None and not setting.pending and key_of(setting) in recorded:
            setting = setting._replace(value=recorded[key_of(setting)], problem="")
        settings.append(setting)
    return settings


def firmware_configuration(settings: Iterable[FirmwareSetting]) -> dict[str, str]:
    return {key_of(setting): setting.in_effect for setting in settings if setting.in_effect}
