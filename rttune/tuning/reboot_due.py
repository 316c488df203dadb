"""What this boot still has of changes that have been taken back since it began."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from rttune.audit.applied import read_applied
from rttune.errors import RttuneError
from rttune.facts import kernel, machine
from rttune.facts.base import Facts
from rttune.facts.cmdline import CMDLINE, split_words
from rttune.host.base import Host, NoEvidence
from rttune.host.redaction import public_line
from rttune.host.state import state_directory
from rttune.host.stored import StoredFormat
from rttune.host.writable import Ownership, WritableHost
from rttune.text import some
from rttune.tuning import journal, own_files
from rttune.tuning.boot.arguments import missing_from
from rttune.tuning.boot.one_boot import booted_label
from rttune.tuning.boot.plan import next_kernel, stock_line
from rttune.tuning.file_settings import ABSENT
from rttune.tuning.pending import intended_line
from rttune.tuning.rt_kernel.boot_choice import CHOICE
from rttune.tuning.settings import Gone
from rttune.tuning.trial import read_kernel_trial
from rttune.tuning.tuned_values import entries_of_this_boot, history
from rttune.tuning.workload_units import outliving_drop_in, started_with_drop_in

_FORMAT = StoredFormat("rttune.booted/1", "record of a boot", "Remove it.", key="format")


class Booted(NamedTuple):
    """What of rttune's this boot started with."""

    added: list[str]
    removed: list[str]
    files: list[str]
    lost_records: bool = False
    # As found after the last change, for a user who may not read the boot files.
    about_arguments: Sequence[str] = ()
    # The workload's services that were started with a drop-in: a pid and its start time for each.
    services: Mapping[str, Sequence[int]] = {}
    kernel: str = ""  # the real-time kernel that a trial or a confirm has started


def _path() -> str:
    return f"{state_directory()}/booted.json"


def _read(host: Host) -> Booted | None:
    with suppress(NoEvidence, RttuneError), _FORMAT.unpacking(_path()):
        record = _FORMAT.parse(host.read(_path()) or "", _path())
        if record["boot_id"] == machine.boot_id(Facts(host)):
            record = {"services": {}, "kernel": ""} | record
            return Booted(*(record[name] for name in Booted._fields))
    return None


def _write(host: WritableHost, booted: Booted) -> None:
    record = {"format": _FORMAT.name, "boot_id": machine.boot_id(Facts(host)), **booted._asdict()}
    host.put_file(_path(), json.dumps(record, indent=1).encode(), Ownership(0o644))


def _drop_ins(host: Host) -> list[str]:
    steps = own_files.drop_in_removals(Facts(host))
    steps = [step for step in steps if step.check != own_files.WORKLOAD_CHECK]
    return [step.setting.label for step in steps if step.setting.label != own_files.STOCK_TARGET]


def _chosen_kernel(host: Host) -> str:
    """The running kernel, if it is rttune that asks for it."""
    with suppress(NoEvidence, RttuneError):
        running, tried = kernel.release(Facts(host)).text, read_kernel_trial(Facts(host))
        chosen = host.exists(CHOICE) and kernel.named_realtime(running)
        return running if chosen or (tried and tried.state == "running") else ""
    return ""


def note_how_it_booted(host: WritableHost) -> None:
    """Call it before a change. Raises OSError."""
    services = started_with_drop_in(Facts(host))
    if booted := _read(host):
        if services.items() - {(unit, tuple(ids)) for unit, ids in booted.services.items()}:
            _write(host, booted._replace(services={**booted.services, **services}))
        return
    facts, added, removed = Facts(host), [], []
    with suppress(NoEvidence, RttuneError):
        lines = host.require(CMDLINE), stock_line(host) or "", intended_line(facts) or ""
        running, stock, tuned = map(split_words, lines)
        added = [word for word in missing_from(tuned, stock) if word in running]
        removed = [word for word in missing_from(stock, tuned) if word not in running]
    written_now = {one.setting.label for one in entries_of_this_boot(facts) if one.before == ABSENT}
    files = [path for path in _drop_ins(host) if path not in written_now]
    _write(host, Booted(added, removed, files, services=services, kernel=_chosen_kernel(host)))


def note_lost_records(host: WritableHost) -> None:
    """Only a reboot resets a value of the running kernel whose old value is not known."""
    # A full disk must not stop a rollback.
    with suppress(OSError):
        _write(host, (_read(host) or Booted([], [], []))._replace(lost_records=True))


def _about_arguments(host: Host, booted: Booted) -> list[str]:
    due = []
    with suppress(NoEvidence, RttuneError):
        if (booted.added or booted.removed) and (line := intended_line(Facts(host))) is not None:
            coming = split_words(line)
            gone = " ".join(word for word in booted.added if word not in coming)
            back = " ".join(word for word in booted.removed if word in coming)
            due += [f"the kernel runs with {public_line(gone)}"] if gone else []
            due += [f"the kernel runs without {public_line(back)}"] if back else []
    return due


def note_what_is_due(host: WritableHost) -> list[str]:
    """Call it after a change. It returns ``reboot_due``."""
    booted = _read(host)
    if booted and (due := _about_arguments(host, booted)) != list(booted.about_arguments):
        with suppress(OSError):
            _write(host, booted._replace(about_arguments=due))
    return reboot_due(host)


def _values_that_stay(host: Host) -> list[str]:
    """Those that an apply or a rollback could not take back, since a workload was in the way."""
    facts, labels = Facts(host), []
    with suppress(RttuneError):
        labels += [one.setting for one in read_applied(facts).this_boot.postponed if one.taken_back]
    with suppress(RttuneError):
        staying = [one for one in history(facts) if not one.rolled_back]
        left = journal.postponed_entries(history(facts), machine.boot_id(facts), staying)
        oldest = {entry.setting: entry.before for _, entry in left[::-1]}
        for setting, stock in sorted(oldest.items(), key=lambda pair: pair[0].type_name):
            with suppress(Gone, NoEvidence):
                if not setting.same(host, setting.read(host), stock):
                    labels.append(setting.label)
    return [f"rttune's value stays in {some(labels, 4)}"] if labels else []


def reboot_due(host: Host) -> list[str]:
    """A short phrase for each thing that only a reboot ends."""
    if not host.live:
        return []
    booted = _read(host) or Booted([], [], [])
    due = _about_arguments(host, booted) or list(booted.about_arguments)
    if booted.kernel and not _chosen_kernel(host) and next_kernel(host) != booted.kernel:
        due.append(f"the real-time kernel {booted.kernel} runs")
    if booted_label(Facts(host)):
        due.append("the kernel was started for a campaign's trial")
    present = _drop_ins(host) if booted.files else []
    due += [f"systemd started with {path}" for path in booted.files if path not in present]
    due += [
        f"{unit} keeps what rttune's drop-in gave it, unless you restart it"
        for unit in outliving_drop_in(Facts(host), booted.services)
    ]
    if booted.lost_records:
        due.append("the running kernel may hold values that the journal has lost")
    return due + _values_that_stay(host)
