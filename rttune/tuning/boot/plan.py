"""What it takes to give the next boot other kernel arguments. Nothing here writes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from rttune.audit.changes import KernelArguments
from rttune.errors import RttuneError
from rttune.facts import firmware, kernel
from rttune.facts.base import Facts
from rttune.facts.cmdline import parse_cmdline, split_words
from rttune.host.base import Host, NoEvidence
from rttune.tuning.boot.arguments import (
    MAX_LINE_BYTES,
    TRIAL_MARK,
    Edit,
    Manual,
    combine,
    for_trial,
    missing_from,
)
from rttune.tuning.boot.detect import CONFIG_PATTERNS, active_loader
from rttune.tuning.boot.loader import Loader, NextBoot, Work, no_one_shot
from rttune.tuning.boot.text_files import encode
from rttune.tuning.steps import Step

__all__ = [
    "TRIAL_MARK",
    "BootPlan",
    "boot_config_patterns",
    "next_kernel",
    "next_line",
    "plan_boot",
]


class BootPlan(NamedTuple):
    loader: str | None = None  # None: unknown or unsure
    before: str | None = None  # the default entry's command line, as configured now
    after: str | None = None  # a trial entry has panic=10 and TRIAL_MARK besides
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    steps: tuple[Step, ...] = ()
    regenerate: tuple[str, ...] | None = None  # the command that makes the steps effective
    generated: tuple[str, ...] = ()  # the files that it rewrites
    warnings: tuple[str, ...] = ()
    manual: str | None = None  # why rttune will not edit, and what to do by hand
    once: bool = False
    taken_back: tuple[str, ...] = ()  # the words of earlier applies that go
    foreign: tuple[str, ...] = ()  # what else the next menu changes, one sentence each


def plan_boot(host: Host, edits: Sequence[KernelArguments], once: bool = False) -> BootPlan:
    edit, plan = combine(edits), BootPlan(once=once)
    if edit == Edit():
        return plan
    loader = None
    try:
        loader = active_loader(host)
        plan = plan._replace(loader=loader.name)
        boot = loader.next_boot()
        after = edit.on_line(boot.line)
        old, new = split_words(boot.line), split_words(after)
        plan = plan._replace(
            before=boot.line,
            after=after,
            added=missing_from(new, old),
            removed=missing_from(old, new),
            warnings=(boot.caveat,) if boot.caveat else _kernel_warnings(host, boot),
        )
        _check_efi_variables(host, plan)
        work = Work() if after == boot.line else _work(loader, boot, edit, once)
    except (Manual, NoEvidence) as cause:
        if once:
            raise no_one_shot(str(cause)) from None
        return _by_hand(plan, edit, str(cause), loader)
    return plan._replace(
        steps=work.steps,
        regenerate=work.regenerate,
        generated=work.generated,
        warnings=plan.warnings + work.warnings + _efi_warnings(plan),
    )


def _work(loader: Loader, boot: NextBoot, edit: Edit, once: bool) -> Work:
    edit = for_trial(edit) if once else edit
    line = edit.on_line(boot.line)
    size = len(encode(f"BOOT_IMAGE={boot.image} {line}"))
    if size >= MAX_LINE_BYTES:
        raise Manual(
            f"the line would have {size} bytes and the kernel reads only {MAX_LINE_BYTES}, "
            "so it must be shortened first"
        )
    return loader.try_once(edit) if once else loader.keep(edit)


def _by_hand(plan: BootPlan, edit: Edit, cause: str, loader: Loader | None) -> BootPlan:
    if plan.before is None:
        added = tuple(word for group in edit.groups for word in group)
        plan = plan._replace(added=added, removed=edit.remove)
    groups = [group for group in edit.groups if set(group) & set(plan.added)]
    tasks = (("remove", plan.removed), ("add", [word for group in groups for word in group]))
    todo = ", then ".join(f"{verb} '{' '.join(words)}'" for verb, words in tasks if words)
    where = "in your boot loader's kernel command line"
    with suppress(Manual, NoEvidence):
        where = loader.where() if loader else where
    return plan._replace(manual=f"{cause}. By hand: {todo} {where}")


def _kernel_warnings(host: Host, boot: NextBoot) -> tuple[str, ...]:
    if boot.release is None:
        return ()
    realtime = kernel.named_realtime(boot.release)
    with suppress(NoEvidence):
        if config := host.peek(f"/boot/config-{boot.release}"):
            realtime = "CONFIG_PREEMPT_RT=y" in config.splitlines()
        elif boot.release == kernel.release(Facts(host)).text:
            realtime = kernel.is_preempt_rt(Facts(host))
    return () if realtime else (f"The kernel that boots next, {boot.release}, is not PREEMPT_RT.",)


def _hides_efi_variables(plan: BootPlan) -> bool:
    options = ",".join(parse_cmdline(" ".join(plan.added)).values("efi"))
    return "noruntime" in options.split(",")


def _check_efi_variables(host: Host, plan: BootPlan) -> None:
    facts = Facts(host)
    if not _hides_efi_variables(plan) or not firmware.booted_by_efi(facts):
        return
    # A machine that has booted without them this time does not need them.
    if (use := firmware.use_of_efi_variables(facts)) and firmware.efi_runtime_enabled(facts)[0]:
        raise RttuneError(
            f"efi=noruntime could break the next boot: {use}.",
            "Take it out of the profile's boot.extra.",
        )


def _efi_warnings(plan: BootPlan) -> tuple[str, ...]:
    if plan.loader != "systemd-boot" or not _hides_efi_variables(plan):
        return ()
    return (
        "With efi=noruntime, bootctl can no longer set the default entry or a one-shot, "
        "so --boot-once stops working.",
    )


def next_line(host: Host) -> str | None:
    """The command line that the default entry gives the kernel."""
    try:
        return active_loader(host).next_boot().line
    except (Manual, NoEvidence):
        return None


def next_kernel(host: Host) -> str | None:
    """The release of the kernel that the default entry boots."""
    try:
        return active_loader(host).next_boot().release
    except (Manual, NoEvidence):
        return None


def boot_config_patterns() -> tuple[str, ...]:
    """What a snapshot must hold for ``plan_boot`` to work on it."""
    return CONFIG_PATTERNS
