"""Kernel arguments for the guest. What the user has already chosen stays."""

from collections.abc import Callable
from contextlib import suppress

from rttune.audit.profile import Profile
from rttune.facts.cmdline import Cmdline, housekeeping_setup, parse_argument, parse_cmdline
from rttune.facts.cpuset import CpuSet
from rttune.facts.qemu_cmdline import QemuArgument, QemuCommand
from rttune.tuning.boot.arguments import Edit, Manual
from rttune.vm.launch.draft import CommandDraft

_PURPOSES = {
    "isolcpus": "keep tasks off the real-time CPU",
    "nohz_full": "stop the tick there",
    "rcu_nocbs": "move RCU work away",
    "irqaffinity": "send interrupts to the other CPUs",
    "threadirqs": "let interrupt handlers be preempted",
    "idle": "poll when idle, since each halt is an exit to the host",
    "nohlt": "poll when idle, since each halt is an exit to the host",
}


def _listed(command: QemuCommand, profile: Profile) -> CpuSet:
    """The profile's real-time vCPUs that this VM has."""
    return (profile.realtime_vcpus or CpuSet()) & CpuSet(range(command.vcpu_count))


def _isolated(command: QemuCommand, line: Cmdline, profile: Profile) -> CpuSet:
    """The profile's, else those that the line sets apart, else the last core but not the only."""
    count, listed = command.vcpu_count, _listed(command, profile)
    # A kernel keeps at least one CPU for housekeeping.
    if profile.realtime_vcpus is not None and len(listed) < count:
        return listed
    if line.has("isolcpus") or line.has("nohz_full"):
        chosen = housekeeping_setup(line.arguments, count - 1).by_flag
        return next(iter(chosen.values()), CpuSet())
    first = count - int(command.merged("smp").get("threads", 1))
    return CpuSet(range(first, count) if first > 0 else ())


def _note_disagreement(draft: CommandDraft, line: Cmdline, profile: Profile) -> None:
    count, listed = draft.command.vcpu_count, _listed(draft.command, profile)
    if len(listed) == count > 1:
        text = "vm.realtime_vcpus names every vCPU, and a Linux guest cannot isolate them all."
        draft.note(text, "Leave vCPU 0 out of it, to keep house.")
    if len(listed) in (0, count):
        return
    for argument in line.arguments:
        chosen = housekeeping_setup([argument], count - 1).by_flag.values()
        if argument.name in ("isolcpus", "nohz_full") and set(chosen) != {listed}:
            text = f"The guest's {argument.text[:60]} stays, but vm.realtime_vcpus is {listed}."
            draft.note(text, "Remove it from -append, or correct the profile.")


def _wanted(
    command: QemuCommand, line: Cmdline, profile: Profile, architecture: str
) -> dict[str, str]:
    """Each argument, by the check that asks for it in an audit of the guest."""
    wanted = {}
    isolated = _isolated(command, line, profile)
    if isolated and (others := CpuSet(range(command.vcpu_count)) - isolated):
        wanted = {
            "boot.isolcpus": f"isolcpus=managed_irq,domain,{isolated}",
            "boot.nohz-full": f"nohz_full={isolated}",
            "boot.rcu-nocbs": f"rcu_nocbs={isolated}",
            "boot.irqaffinity": f"irqaffinity={others}",
        }
    wanted["boot.threadirqs"] = "threadirqs"
    if profile.enabled("boot.idle-poll") and "heat" in profile.allow:
        wanted["boot.idle-poll"] = "idle=poll" if architecture == "x86_64" else "nohlt"
    return wanted


def add_kernel_arguments(
    draft: CommandDraft, profile: Profile, architecture: str, tunes: Callable[[str], bool]
) -> None:
    append = draft.all("append")[-1] if draft.all("append") else None
    line = parse_cmdline(append.value if append else "")
    if tunes("boot.isolcpus"):
        _note_disagreement(draft, line, profile)
    missing = {
        check: text
        for check, text in _wanted(draft.command, line, profile, architecture).items()
        if tunes(check) and not line.has(parse_argument(text).name)
    }
    if not missing:
        return
    if append:
        purposes = "; ".join(_PURPOSES[parse_argument(text).name] for text in missing.values())
        why = f"In the guest, they {purposes}."
        with suppress(Manual), draft.explaining("boot.*", why):
            value = Edit(groups=tuple((text,) for text in missing.values())).on_line(append.value)
            draft.replace(append, QemuArgument((append.words[0], value)))
            return
    draft.note(
        "The guest's kernel arguments are not rttune's to edit here. A Linux guest wants: "
        + " ".join(missing.values()),
        "Add them in its boot loader, or run 'rttune apply --profile rt-guest' inside it.",
    )
