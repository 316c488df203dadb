"""Finding and removing what is rttune's in any loader's files, whatever the journal says."""

import errno
from contextlib import suppress

from rttune.facts.cmdline import split_words
from rttune.host.base import Host, NoEvidence
from rttune.host.writable import WritableHost
from rttune.tuning import journal
from rttune.tuning.boot.arguments import Manual, missing_from
from rttune.tuning.boot.converge import converging_steps
from rttune.tuning.boot.journalled import what_is_ours
from rttune.tuning.boot.kernel_lines import lines_in
from rttune.tuning.boot.loader import Work
from rttune.tuning.boot.record import RECORD, Record
from rttune.tuning.boot.text_files import own_block, read_text
from rttune.tuning.boot.trial_traces import trial_steps_to_clear
from rttune.tuning.file_settings import File


def _trace_in(host: Host, ours: Record, path: str) -> str | None:
    text = read_text(host, path)
    stock = ours.stripped(host, path, text)
    if ours.made(path, stock):
        return path
    if stock == text:
        return None
    if own_block(text):
        return f"rttune's block in {path}"
    now, then = (
        [word for line in lines_in(path, one) for word in split_words(line.text)]
        for one in (text, stock)
    )
    words = " ".join(dict.fromkeys(missing_from(now, then)))
    return f"'{words}' in {path}" if words else f"arguments taken out of {path}"


def boot_leftovers(host: Host) -> list[str]:
    """A phrase for each trace. What cannot be read shows none."""
    found = [f"the trial's {step.setting.label}" for step in trial_steps_to_clear(host)]
    with suppress(NoEvidence):
        ours = what_is_ours(host)
        for path in ours.paths(host):
            with suppress(Manual, NoEvidence):
                if host.exists(path) and (trace := _trace_in(host, ours, path)):
                    found.append(trace)
        found += [RECORD] if host.exists(RECORD) else []
    return found


def remove_boot_leftovers(host: WritableHost) -> None:
    """It runs no generator, and can be repeated after a kill. Raises OSError."""
    try:
        steps = [*trial_steps_to_clear(host), *converging_steps(host, what_is_ours(host), Work())]
        if steps:
            journal.prepare_storage(host)
        for _, setting, value, *_ in steps:
            if isinstance(setting, File):
                setting.tidy(host)
            setting.back_up(host, setting.read(host))
            setting.write(host, value)
    except (Manual, NoEvidence) as error:
        raise OSError(errno.EIO, str(error)) from None
