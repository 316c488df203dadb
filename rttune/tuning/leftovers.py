"""What rttune has left on a machine, found without the journal, and its removal."""

from collections.abc import Collection
from contextlib import suppress

from rttune.errors import cause_of
from rttune.facts.base import Facts
from rttune.host.base import Host, NoEvidence
from rttune.host.writable import WritableHost
from rttune.tuning import journal, own_files, persistence
from rttune.tuning.boot.leftovers import boot_leftovers, remove_boot_leftovers
from rttune.tuning.boot.trial_traces import kernel_trial_path, trial_path
from rttune.tuning.file_settings import ABSENT, File
from rttune.tuning.kernel_settings import systemctl
from rttune.tuning.partition_setting import NO_PARTITION, existing_partition
from rttune.tuning.rt_kernel.boot_choice import choice_removal
from rttune.tuning.settings import Setting
from rttune.tuning.steps import Step
from rttune.tuning.translate import SYSTEMD
from rttune.tuning.workload_guard import WorkloadGuard


def _removals(host: Host) -> list[Step]:
    facts = Facts(host)
    steps = own_files.unit_removals(facts)
    steps += own_files.with_emptied_folders(facts, own_files.drop_in_removals(facts))
    steps += choice_removal(host)
    stored = (persistence.applied_path(), trial_path(), kernel_trial_path())
    return steps + [Step("", File(path), ABSENT) for path in stored if host.exists(path)]


def _in_boot_files(host: Host) -> list[str]:
    with suppress(NoEvidence):
        # A generated script writes the same boot files, and has its own undo for them.
        return [] if host.exists(persistence.SCRIPT_UNIT_PATH) else boot_leftovers(host)
    return []


def find_leftovers(host: Host, in_boot_files: bool = True) -> list[str]:
    """All that outlasts a reboot, but for rttune's own code and journal."""
    found = [step.setting.label for step in _removals(host)]
    return found + _in_boot_files(host) if in_boot_files else found


def remove_stray_partition(host: WritableHost, guard: WorkloadGuard) -> str | None:
    """One whose record is lost. Returns why it is still there."""
    if (partition := existing_partition(host)) is None:
        return None
    reason = guard.reason(partition, NO_PARTITION)
    if reason is None:
        try:
            partition.write(host, NO_PARTITION)
            return None
        except OSError as error:
            reason = error.strerror
    return f"Still there: {partition.label}: {reason}"


def remove_leftovers(host: WritableHost, spared: Collection[Setting]) -> list[str]:
    """Each file is backed up first. Returns what went wrong."""
    problems = []
    steps = [step for step in _removals(host) if step.setting not in spared]
    spares_boot = any(not setting.label.startswith(SYSTEMD) for setting in spared)
    in_boot_files = bool(_in_boot_files(host)) and not spares_boot
    if steps or in_boot_files:
        with suppress(OSError):
            journal.prepare_storage(host)
            journal.release_reserve(host)
    for step in steps:
        if any(setting.label.startswith(f"{step.setting.label}/") for setting in spared):
            continue
        try:
            step.setting.back_up(host, step.setting.read(host))
            step.setting.write(host, step.value)
        except (OSError, NoEvidence) as error:
            problems.append(f"{step.setting.label}: {cause_of(error)}")
    try:
        if in_boot_files:
            remove_boot_leftovers(host)
        if any(step.setting.label.startswith(SYSTEMD) for step in steps):
            systemctl(host, "daemon-reload")
    except (OSError, NoEvidence) as error:
        problems.append(cause_of(error))
    return problems
