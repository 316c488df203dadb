"""The script's commands for the running kernel. None of them names an IRQ or a task by number."""

import re
from collections import defaultdict

from rttune.audit.changes import Stage
from rttune.audit.guests import judged_vms
from rttune.audit.rule import Case
from rttune.facts.base import if_known
from rttune.tuning.blocking import FILES
from rttune.tuning.kernel_settings import Attribute, TaskCpus, TaskSetting, UnitActivity
from rttune.tuning.libvirt_settings import DomainPart, GuestCgroups
from rttune.tuning.plan import Plan
from rttune.tuning.script.quoting import as_scanned, command, comment, function
from rttune.tuning.steps import Step

# By the time the script runs there are other IRQs and tasks, so it applies these checks' rules.
RULES = {
    "irq.affinity": "place_irqs",
    "isol.systemd-affinity": "evict init_process",
    "isol.tasks": "evict other_programs",
    "isol.kthreads": "evict kernel_threads",
}
_KEPT_NAME_CHARS = 15


def rule_line(case: Case, check: str) -> str:
    patterns = case.profile.irqs_on_realtime if check == "irq.affinity" else ()
    return f"{RULES[check]} {command(*map(as_scanned, patterns))}".rstrip()


def _stable_name(name: str) -> str:
    """As ``scan_tasks`` has it: without the number of an IRQ or of a VM's process."""
    name = re.sub(r"^(vhost-|kvm-pit/).*", r"\1", as_scanned(name))
    return re.sub(r"^irq/[0-9]+-", "irq/", name)


def _vm_thread_ids(case: Case) -> set[int]:
    return {task.tid for vm in if_known(judged_vms, case) or () for task in vm.threads}


def vm_threads_are_ambiguous(plan: Plan) -> bool:
    """Whether names are too little to tell the VM's threads apart."""
    case, values = plan.audit.case, defaultdict(set)
    of_vm = _vm_thread_ids(case)
    for step in plan.steps:
        if isinstance(setting := step.setting, TaskSetting) and setting.tid in of_vm:
            values[type(setting), _stable_name(setting.name)].add(step.value)
    if not values:
        return False
    unnamed = not case.profile.vm_name or any(vm.unnamed for vm in judged_vms(case))
    return unnamed or any(len(wanted) > 1 for wanted in values.values())


def step_lines(plan: Plan, step: Step) -> list[str]:
    case, setting = plan.audit.case, step.setting
    if isinstance(setting, UnitActivity):
        return [command("stop_service", setting.unit)]
    if isinstance(setting, Attribute):
        if setting.changes_topology:
            cpus = str(setting.takes_offline(case.facts, step.value))
            return [command("take_offline", setting.path, step.value, cpus)]
        syntax = () if setting.syntax == "value" else (setting.syntax,)
        return [command("set_value", setting.path, step.value, *syntax)]
    if isinstance(setting, DomainPart | GuestCgroups):
        return comment("Left out: a script does not work with libvirt.")
    if step.stage == Stage.DEVICES:
        return comment("Left out: a script cannot make sure that the host can spare a device.")
    irq_thread = step.check == "irq.affinity" and isinstance(setting, TaskSetting)
    if step.check in RULES and not irq_thread:
        return [rule_line(case, step.check)]
    if not isinstance(setting, TaskSetting):
        raise NotImplementedError(f"a script has no command for {setting.type_name}")
    vm = ""
    if setting.tid in _vm_thread_ids(case):
        if vm_threads_are_ambiguous(plan):
            return comment("The VM's threads cannot be told apart by name: see the end.")
        vm = case.profile.vm_name or ""
    kind = "cpus" if isinstance(setting, TaskCpus) else "policy"
    return [command("set_thread", kind, vm, _stable_name(setting.name), step.value)]


def hazard_function() -> list[str]:
    """The table of blocking writes, without its CPUs: a workload on any CPU counts."""
    cases = [
        f"{' | '.join(globs)})\n"
        f"        DOES={command(hazard.does)} DISTURBS={'yes' if hazard.can_disturb else 'no'} ;;"
        for globs, hazard in FILES.items()
    ]
    return function("hazard_of", ["case $1 in", *cases, "*) return 1 ;;", "esac"])


def workload_function(case: Case) -> list[str]:
    profile, tests, by_name = case.profile, [], "return 1"
    if profile.processes:
        names = [as_scanned(name) for name in profile.processes]
        kept = dict.fromkeys([*names, *(name[:_KEPT_NAME_CHARS] for name in names)])
        by_name = f'matches "$PROCESS" {command(*kept)}'
        tests.append("has_listed_name")
    if profile.units:
        units = (unit if "." in unit else f"{unit}.service" for unit in profile.units)
        tests.append(command("in_cgroup", "unit", *units))
    if profile.cgroups:
        groups = (group.removeprefix("/sys/fs/cgroup").strip("/") for group in profile.cgroups)
        tests.append(command("in_cgroup", "folder", *(f"/{group}/" for group in groups)))
    return [
        *function("has_listed_name", [by_name]),
        *function("is_workload", [*(f"{test} && return" for test in tests), "return 1"]),
    ]
