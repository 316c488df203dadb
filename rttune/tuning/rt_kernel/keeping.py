"""Making the newest real-time kernel the default, once its trial has booted."""

from rttune.errors import cause_of
from rttune.facts.installed_kernels import newest_realtime
from rttune.host.base import Host, NoEvidence
from rttune.tuning.boot.arguments import Manual
from rttune.tuning.boot.grub import Grub
from rttune.tuning.boot.grub_generator import checked_menu
from rttune.tuning.boot.plan import next_kernel
from rttune.tuning.boot.settings import GrubVariable
from rttune.tuning.boot.text_files import encode, read_text
from rttune.tuning.boot.trial_traces import end_trial_steps, kernel_trial_path
from rttune.tuning.executor import DidNotTake, Executor
from rttune.tuning.file_settings import ABSENT, File
from rttune.tuning.rt_kernel import CHECK, boot_choice
from rttune.tuning.rt_kernel.boot_choice import CHOICE, MENU, REALTIME, GrubDefault
from rttune.tuning.steps import Step, file_steps
from rttune.tuning.undo import undo_entry


def _choice_steps(host: Host) -> list[Step]:
    """The drop-in, then the line that it gives. Raises NoEvidence."""
    text = boot_choice.choice_text(GrubDefault().read(host))
    drop_in = [] if host.exists(CHOICE) else file_steps(host, CHECK, CHOICE, encode(text))
    return [*drop_in, Step(CHECK, GrubDefault(), REALTIME)]


def _saved_entry_steps(host: Host, entry: str | None) -> list[Step]:
    """With GRUB_SAVEDEFAULT every boot saves its entry. Journalled now, the old one comes back."""
    grub = Grub(host)
    saves = any(one.words == ["savedefault"] for one in grub.menu().default().commands)
    if entry is None or not saves:
        return []
    return [Step(CHECK, GrubVariable(grub.beside("grubenv"), "saved_entry"), f"={entry}")]


def keep_kernel(executor: Executor) -> None:
    """All of it or none. Only one line of grub.cfg changes, so nothing foreign gets into it."""
    host, first = executor.host, len(executor.entries)
    try:
        *drop_in, line = _choice_steps(host)
        executor.perform_all(drop_in)
        release = newest_realtime(host)
        wanted = boot_choice.entry_of(read_text(host, MENU), release)
        generated = checked_menu(host, Grub(host).generator).decode("utf-8", "surrogateescape")
        if wanted and boot_choice.default_in(generated) != wanted:
            raise DidNotTake(f"update-grub would not follow {CHOICE}; see what sets GRUB_DEFAULT")
        executor.perform_all([line, *_saved_entry_steps(host, wanted)])
        if next_kernel(host) != release:
            raise DidNotTake(f"GRUB would not boot {release} by default")
        executor.perform_all(
            [*end_trial_steps(host), Step(CHECK, File(kernel_trial_path()), ABSENT)]
        )
    except (DidNotTake, Manual, NoEvidence, OSError) as error:
        for entry in executor.entries[first:][::-1]:
            undo_entry(host, executor.id or 0, entry)
        executor.problems.append(f"The default kernel stays as it was: {cause_of(error)}.")
