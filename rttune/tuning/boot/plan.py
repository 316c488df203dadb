"""What it takes to give the next boot other kernel arguments. Nothing here writes."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from rttune.audit.changes import KernelArguments
from rttune.errors import RttuneError, cause_of
from rttune.facts import firmware, kernel
from rttune.facts.base import Facts
from rttune.facts.cmdline import parse_cmdline, split_words
from rttune.host.base import Host, NoEvidence
from rttune.tuning.boot.arguments import (
    MAX_LINE_BYTES,
    Edit,
    Manual,
    combine,
    for_trial,
    missing_from,
)
from rttune.tuning.boot.converge import converging_steps, has_files
from rttune.tuning.boot.detect import active_loader
from rttune.tuning.boot.detect import next_line as next_line
from rttune.tuning.boot.grub import Grub
from rttune.tuning.boot.grub_defaults import DROP_IN, present_edit
from rttune.tuning.boot.grub_generator import coming_menu, foreign_changes, rehearsed_menu
from rttune.tuning.boot.journalled import what_is_ours
from rttune.tuning.boot.loader import Loader, NextBoot, Work, no_one_shot
from rttune.tuning.boot.record import Record, StockHost
from rttune.tuning.boot.text_files import encode, read_text
from rttune.tuning.boot.trial_traces import end_trial_steps, has_trial
from rttune.tuning.steps import Step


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
    approved_menu: str | None = None  # what the generator printed for this plan


def plan_boot(host: Host, edits: Sequence[KernelArguments], once: bool = False) -> BootPlan:
    """``edits`` is all that rttune wants on the stock line. What else it put there goes."""
    edit, plan = combine(edits), BootPlan(once=once)
    loader, has_traces = None, False
    try:
        ours = what_is_ours(host)
        has_traces = ours.dumped() != Record().dumped() or has_trial(host) or has_files(host)
        if edit == Edit() and not has_traces:
            return plan
        loader = active_loader(host)
        plan = plan._replace(loader=loader.name)
        stock = type(loader)(StockHost(host, ours), host)
        boot = loader.next_boot()
        plan = with_lines(plan, boot.line, stock.next_boot().line, edit)
        plan = plan._replace(warnings=(boot.caveat,) if boot.caveat else ())
        check_efi_variables(host, plan)
        plan = (_trial if once else _lasting)(plan, stock, ours, edit)
    except (Manual, NoEvidence) as cause:
        if edit == Edit() and not has_traces:
            return plan
        if once:
            raise no_one_shot(str(cause)) from None
        return _by_hand(plan, edit, str(cause), loader)
    about_kernel = () if edit == Edit() else _kernel_warnings(host, boot)
    return plan._replace(warnings=about_kernel + plan.warnings + _efi_warnings(plan))


def with_lines(plan: BootPlan, present: str, stock: str, edit: Edit) -> BootPlan:
    after = edit.on_line(stock)
    old, new = split_words(present), split_words(after)
    added, removed = missing_from(new, old), missing_from(old, new)
    return plan._replace(
        before=present,
        after=after if added or removed else present,
        added=added,
        removed=removed,
        taken_back=missing_from(removed, missing_from(split_words(stock), new)),
    )


def check_length(boot: NextBoot, edit: Edit) -> None:
    size = len(encode(f"BOOT_IMAGE={boot.image} {edit.on_line(boot.line)}"))
    if size >= MAX_LINE_BYTES:
        raise Manual(
            f"the line would have {size} bytes and the kernel reads only {MAX_LINE_BYTES}, "
            "so it must be shortened first"
        )


def _trial(plan: BootPlan, stock: Loader, ours: Record, edit: Edit) -> BootPlan:
    if not plan.added and not plan.removed:
        return plan
    check_length(stock.next_boot(), for_trial(edit))
    work = stock.try_once(for_trial(edit))
    first = converging_steps(stock.actual, ours, work) if work.files and not ours.layers else []
    return plan._replace(steps=(*first, *work.steps), warnings=plan.warnings + work.warnings)


def _lasting(plan: BootPlan, stock: Loader, ours: Record, edit: Edit) -> BootPlan:
    host, boot, work = stock.actual, stock.next_boot(), Work()
    if edit.on_line(boot.line) != boot.line:
        check_length(boot, edit)
        work = stock.keep(edit)
    plan = plan._replace(steps=(*end_trial_steps(host), *converging_steps(host, ours, work)))
    new_block = work.grub_block != present_edit(host)
    if not work.regenerate or not (new_block or plan.added or plan.removed or ours.unfinished):
        return plan
    grub = Grub(host)
    plan = plan._replace(regenerate=work.regenerate, generated=work.generated)
    if menu := _menu_with_only_our_changes(grub, ours, edit, work):
        return plan._replace(approved_menu=menu)
    try:
        present, coming = read_text(host, grub.config), coming_menu(host, grub.generator)
    except (OSError, NoEvidence) as error:
        warning = (
            f"What else a new {grub.config} would change is not known: {cause_of(error)}. "
            "An apply installs no change that it has not shown."
        )
        return plan._replace(warnings=(*plan.warnings, warning))
    foreign = foreign_changes(grub, ours, edit, present, coming)
    if foreign:
        line = grub.menu(ours.stripped(host, grub.config, coming)).image_and_line()[1]
        plan = plan._replace(after=edit.on_line(line))
    return plan._replace(foreign=foreign, approved_menu=coming)


def _menu_with_only_our_changes(grub: Grub, ours: Record, edit: Edit, work: Work) -> str | None:
    """It spares the generator's second run. Any other change takes both, to tell whose it is."""
    with suppress(Manual, NoEvidence):
        if DROP_IN in work.files:
            menu = rehearsed_menu(grub.actual, grub.generator, work.files[DROP_IN][1])
            present = read_text(grub.actual, grub.config)
            if menu and not foreign_changes(grub, ours, edit, present, menu):
                return menu
    return None


def _by_hand(plan: BootPlan, edit: Edit, cause: str, loader: Loader | None) -> BootPlan:
    if plan.before is None:
        added = tuple(word for group in edit.groups for word in group)
        plan = plan._replace(added=added, removed=edit.remove)
    groups = [group for group in edit.groups if set(group) & set(plan.added)]
    tasks = (("remove", plan.removed), ("add", [word for group in groups for word in group]))
    todo = ", then ".join(f"{verb} '{' '.join(words)}'" for verb, words in tasks if words)
    todo = todo or "take out what rttune added"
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


def check_efi_variables(host: Host, plan: BootPlan) -> None:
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


def stock_line(host: Host) -> str | None:
    """The default entry's line without anything of rttune's."""
    try:
        return type(active_loader(host))(StockHost(host, what_is_ours(host))).next_boot().line
    except (Manual, NoEvidence):
        return None


def next_kernel(host: Host) -> str | None:
    """The release of the kernel that the default entry boots."""
    try:
        return active_loader(host).next_boot().release
    except (Manual, NoEvidence):
        return None
