"""Carrying out a boot plan, and checking what the loader makes of it."""

from rttune.errors import cause_of
from rttune.facts.cmdline import parse_cmdline, split_words
from rttune.host.base import NoEvidence
from rttune.tuning.boot.arguments import MAX_LINE_BYTES, Manual, kernel_part, missing_from
from rttune.tuning.boot.detect import active_loader
from rttune.tuning.boot.files import BootFile, closes_record
from rttune.tuning.boot.grub import Grub
from rttune.tuning.boot.grub_defaults import present_edit
from rttune.tuning.boot.grub_generator import checked_menu, foreign_changes
from rttune.tuning.boot.journalled import what_is_ours
from rttune.tuning.boot.layers import Layer
from rttune.tuning.boot.loader import CHECK
from rttune.tuning.boot.plan import BootPlan
from rttune.tuning.boot.text_files import encode, read_text
from rttune.tuning.executor import DidNotTake, Executor
from rttune.tuning.file_settings import file_value, ownership_of
from rttune.tuning.steps import Step


def carry_out(plan: BootPlan, executor: Executor) -> None:
    """Raises DidNotTake, after which the caller undoes the entries that this added."""
    if not plan.steps and not plan.regenerate:
        return
    try:
        if plan.regenerate:
            _regenerate_grub(plan, executor)
            return
        executor.perform_all(plan.steps)
        line = active_loader(executor.host).next_boot().line
        if not plan.once:
            _verify(plan, line)
        elif line != plan.before:
            raise DidNotTake("the trial entry would become the default")
    except (Manual, NoEvidence, OSError) as error:
        raise DidNotTake(cause_of(error)) from None


def _regenerate_grub(plan: BootPlan, executor: Executor) -> None:
    host = executor.host
    grub, old_block = Grub(host), present_edit(host)
    approved = plan.approved_menu or read_text(host, grub.config)
    # Until the menu is in place, the record must tell of the old arguments too.
    closing = [step for step in plan.steps if closes_record(step)]
    executor.perform_all(step for step in plan.steps if not closes_record(step))
    content = checked_menu(host, grub.generator, approved)
    text, block = content.decode("utf-8", "surrogateescape"), present_edit(host)
    line = grub.menu(text).image_and_line()[1]
    _verify(plan, line)
    if changes := foreign_changes(grub, what_is_ours(host), block, approved, text):
        raise DidNotTake(f"the new menu is not the one that the plan showed. {' '.join(changes)}")
    if surplus := missing_from(split_words(line), split_words(plan.after or "")):
        raise DidNotTake(
            f"the default entry would have '{' '.join(surplus)}', which the plan did not show; "
            "roll back, then apply again"
        )
    setting = BootFile(grub.config, content=content, change=Layer({}, (old_block, block)).dumped())
    value = file_value(content, ownership_of(host, grub.config))
    executor.perform_all([Step(CHECK, setting, value), *closing])


def _verify(plan: BootPlan, line: str) -> None:
    found, wanted = kernel_part(split_words(line)), kernel_part(split_words(plan.after or ""))
    lacking = [word for word in missing_from(wanted, found) if word in plan.added]
    surplus = missing_from(found, wanted)
    staying = [word for word in plan.removed if not missing_from([word], surplus)]
    hint = "the generator or a later file overrides what rttune wrote"
    if parse_cmdline(plan.before or "").has("root") and not parse_cmdline(line).last("root"):
        raise DidNotTake("the default entry would lose root=")
    if lacking:
        raise DidNotTake(f"the default entry would lack '{' '.join(lacking)}': {hint}")
    if staying:
        raise DidNotTake(f"the default entry would still have '{' '.join(staying)}': {hint}")
    if len(encode(line)) >= MAX_LINE_BYTES:
        raise DidNotTake(f"the default entry's line would pass {MAX_LINE_BYTES} bytes")
