"""A launch, tuned for the profile. Tuning the result again changes nothing."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from rttune.audit.rule import Case
from rttune.errors import RttuneError
from rttune.facts.base import if_known
from rttune.facts.cpuinfo import processor
from rttune.facts.cpuset import CpuSet, parse_list, parse_mask
from rttune.facts.kvm import kvm_access
from rttune.facts.qemu_cmdline import QemuCommand, is_off, is_on
from rttune.host.base import NoEvidence
from rttune.text import some
from rttune.vm.launch import backing, devices
from rttune.vm.launch.cores import lack_of_cores
from rttune.vm.launch.draft import CommandDraft, CommandEdit, Note, Value
from rttune.vm.launch.guest_kernel import add_kernel_arguments
from rttune.vm.launch.invocation import Invocation, Launch, Wrapper
from rttune.vm.launch.words import SCRIPT_ARGUMENTS, is_resolved, unresolved_parts

_MUST_BE_READ = ("accel", "cpu", "m", "machine", "numa", "overcommit", "realtime", "smp")
_WRITE_IT_OUT = "Write the value into the script, or put 'rttune vm run --' in front of QEMU there."
_WRAPPER_FAULTS = {
    "taskset": (
        "vm.vcpu-pinning",
        "taskset gives every thread of QEMU the same CPUs, so the vCPUs compete with each other "
        "and with their own I/O. 'rttune vm run' pins each thread.",
    ),
    "chrt": (
        "vm.vcpu-priority",
        "chrt gives every thread of QEMU one priority. A busy vCPU then starves its own I/O, and "
        "above 50 the interrupt threads too. 'rttune vm run' puts the vCPUs alone at FIFO 1.",
    ),
    "numactl": (
        "vm.emulator-threads",
        "numactl places all of QEMU at once. A memory backend can name its node, and "
        "'rttune vm run' pins each thread.",
    ),
}


class Tuned(NamedTuple):
    launch: Launch
    command: QemuCommand
    realtime: bool  # False: a best-effort guest, beside the real-time tasks of the host
    changes: list[CommandEdit]
    notes: list[Note]
    cores_note: Note | None  # one of the notes: 'vm run' judges that itself, as --force has a say


def host_architecture(case: Case) -> str:
    cpu = if_known(processor, case.facts)
    return "aarch64" if cpu and cpu.architecture == "aarch64" else "x86_64"


def _guest_architecture(invocation: Invocation, case: Case) -> str:
    _, found, target = os.path.basename(invocation.program).partition("qemu-system-")
    return {"i386": "x86_64"}.get(target, target) if found else host_architecture(case)


def _refuse_the_unreadable(draft: CommandDraft) -> None:
    if draft.all("readconfig"):
        raise RttuneError(
            "rttune cannot see the settings behind -readconfig.", "Put them on the command line."
        )
    for argument in draft.arguments:
        if argument.option in (*_MUST_BE_READ, "name", "object", "device") and not argument.value:
            raise RttuneError(f"-{argument.option} has no value.", "Correct the command.")
        parts = [part for word in argument.words for part in unresolved_parts(word)]
        is_backend = argument.option == "object" and "memory-backend" in argument.value
        may_be_the_size = (
            not argument.option and not draft.all("m") and argument.words[0] not in SCRIPT_ARGUMENTS
        )
        if parts and (argument.option in _MUST_BE_READ or is_backend or may_be_the_size):
            where = f"-{argument.option}" if argument.option else "QEMU's arguments"
            raise RttuneError(
                f"Only running the script would tell what {parts[0][:60]} is in {where}.",
                _WRITE_IT_OUT,
            )


def _name_threads(draft: CommandDraft, case: Case) -> None:
    name = case.profile.vm_name if draft.command.name is None else None
    settings: dict[str, Value] = {"guest": name} if name else {}
    if not is_on(draft.command.merged("name").get("debug-threads")):
        settings["debug-threads"] = True
    why = "With named threads, an audit can tell the vCPUs from the rest of QEMU."
    if settings:
        with draft.explaining("vm.vcpu-pinning", why) as reasons:
            reasons.append(f"The profile calls its VM {name}." if name else "")
            draft.set("name", settings)


def _why_emulated(draft: CommandDraft, case: Case) -> str | None:
    command = draft.command
    if command.accelerator == "kvm":
        return None
    if command.has("accel") or "accel" in command.merged("machine"):
        return f"the command asks for {command.accelerator[:20]}"
    if _guest_architecture(draft.invocation, case) != host_architecture(case):
        return "its architecture is not the host's"
    with suppress(NoEvidence):
        if case.facts.host.live and kvm_access(case.facts) is None:
            return "this machine has no /dev/kvm"
    return None


def _use_host_cpu(draft: CommandDraft, case: Case) -> None:
    if reason := _why_emulated(draft, case):
        text = f"The guest is emulated: {reason}. It keeps its CPU model and never gets FIFO."
        draft.note(text, "Real time needs -accel kvm.")
        return
    why = (
        "KVM with the host's CPU model gives the guest cheap timers, and without performance "
        "counters it leaves for the host less often."
    )
    with draft.explaining("vm.cpu-model", why):
        if draft.command.accelerator != "kvm":
            draft.add("-accel", "kvm")
        cpu = draft.command.cpu
        settings: dict[str, Value | None] = {}
        if cpu.get("model") not in ("host", "max"):
            settings["model"] = "host"
        if not is_off(cpu.get("pmu")):
            settings["pmu"] = False
        if is_off(cpu.get("tsc-deadline")):
            settings["tsc-deadline"] = None
        draft.set("cpu", settings)


def _remove_wrappers(draft: CommandDraft) -> None:
    for name, (check, why) in _WRAPPER_FAULTS.items():
        with draft.explaining(check, why):
            draft.wrappers = [wrapper for wrapper in draft.wrappers if wrapper.name != name]


def _taskset_cpus(wrapper: Wrapper) -> CpuSet:
    listed = any(word.startswith("-") and "c" in word for word in wrapper.words[1:-1])
    with suppress(ValueError):
        cpus = wrapper.words[-1]
        return parse_list(cpus) if listed else parse_mask(cpus.removeprefix("0x"))
    return CpuSet()


def _keep_off_realtime_cpus(draft: CommandDraft, case: Case) -> None:
    def harmless(wrapper: Wrapper) -> bool:
        if wrapper.name == "taskset":
            return bool(_taskset_cpus(wrapper)) and _taskset_cpus(wrapper) <= case.cpus.refuge
        return wrapper.name != "chrt" and (
            wrapper.name != "numactl" or not re.search(r" -[CN]|cpu", wrapper.text)
        )

    why = (
        f"Under profile {case.profile.name} a VM is best-effort work: it keeps off "
        f"{case.cpus.realtime.named()}, at normal priority."
    )
    with draft.explaining("vm.best-effort-placement", why):
        draft.wrappers = list(filter(harmless, draft.wrappers))
        confined = any(wrapper.name == "taskset" for wrapper in draft.wrappers)
        if case.cpus.realtime and case.cpus.refuge and not confined:
            draft.wrappers.append(Wrapper(("taskset", "-c", str(case.cpus.refuge))))


def _tune(draft: CommandDraft, case: Case, tunes: Callable[[str], bool], headless: bool) -> None:
    architecture = _guest_architecture(draft.invocation, case)
    realtime = case.profile.role == "kvm-host"
    if realtime:
        _remove_wrappers(draft)
    else:
        _keep_off_realtime_cpus(draft, case)
    _name_threads(draft, case)
    if realtime:
        if tunes("vm.cpu-model"):
            _use_host_cpu(draft, case)
        if tunes(backing.CHECK):
            backing.back_with_huge_pages(draft, case, architecture)
        if tunes("vm.memory-locked"):
            backing.lock_memory(draft)
        if tunes(devices.CHECK):
            devices.remove_balloon(draft)
            devices.trim_usb_and_display(draft, headless)
        add_kernel_arguments(draft, case.profile, architecture, tunes)
        if lack := lack_of_cores(case, draft.command.vcpu_count):
            draft.note(lack.cause, lack.remedy, blocks_start=True)
            draft.cores_note = draft.notes[-1]
    name, named = draft.command.name or "", case.profile.vm_name
    if named and name != named:
        which = "may not be" if not is_resolved(name) else "is not"
        text = f"This {which} {named}, the profile's VM: it gets none of that VM's PCI devices."
        draft.note(text, f"If it is, give it -name {named}.")
    elif tunes("kvm.vfio"):
        devices.add_passthrough(draft, case)
    devices.note_unbound(draft, case)


def _note_script_limits(draft: CommandDraft, launch: Launch) -> None:
    invocation = launch.invocation
    words = [
        *(word for wrapper in invocation.wrappers for word in wrapper.words),
        *(word for word in invocation.words if word not in SCRIPT_ARGUMENTS),
        *(file for _, file in invocation.redirections),
        *(launch.directory or "", *launch.exported.values()),
    ]
    if kept := [part[:60] for word in words for part in unresolved_parts(word)]:
        text = f"Kept as written, because only running the script would tell: {some(kept)}."
        draft.note(text, _WRITE_IT_OUT, blocks_start=True)
    if launch.other_commands:
        others = some(f"{name} (line {line})" for line, name in launch.other_commands)
        text = f"rttune does not run the script's other commands: {others}."
        draft.note(text, "To keep them, put 'rttune vm run --' in front of QEMU there.")


def tune(launch: Launch, case: Case, tunes: Callable[[str], bool], headless: bool) -> Tuned:
    """``tunes`` tells whether the command is to be changed for the sake of a check."""
    draft = CommandDraft(launch.invocation)
    _refuse_the_unreadable(draft)
    try:
        _tune(draft, case, tunes, headless)
    except ValueError as error:
        raise RttuneError(
            f"Cannot read the QEMU command: {str(error)[:120]}.",
            "Correct it; QEMU would refuse it.",
        ) from None
    launch = launch._replace(invocation=draft.result)
    _note_script_limits(draft, launch)
    realtime = case.profile.role == "kvm-host"
    return Tuned(launch, draft.command, realtime, draft.changes, draft.notes, draft.cores_note)
