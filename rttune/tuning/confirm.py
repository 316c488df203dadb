"""Keeping the kernel and the arguments of a trial boot."""

from typing import NamedTuple

from rttune.audit.applied import read_applied
from rttune.errors import RttuneError
from rttune.facts import kernel
from rttune.facts.base import Facts
from rttune.facts.installed_kernels import newest_realtime
from rttune.host.base import Host
from rttune.host.writable import WritableHost
from rttune.tuning import execution, journal, trial
from rttune.tuning.applying import refuse_foreign_changes
from rttune.tuning.boot.plan import BootPlan, next_kernel, next_line, plan_boot
from rttune.tuning.executor import Executor
from rttune.tuning.preconditions import refuse_during_campaign, require_writable
from rttune.tuning.rt_kernel.keeping import keep_kernel


class ConfirmPreview(NamedTuple):
    """What a confirm would make last."""

    boot: BootPlan  # of the arguments; it has no steps where only a kernel is on trial
    kernel: str | None = None  # the real-time kernel that becomes the default
    former_kernel: str | None = None
    tried_kernel: str | None = None  # older than ``kernel`` if an update has come since

    @property
    def foreign(self) -> tuple[str, ...]:
        return self.boot.foreign


def _running_trial(facts: Facts) -> trial.Trial:
    tried = trial.read_trial(facts)
    if tried is None:
        raise RttuneError(
            "There is no trial to confirm.",
            "'rttune apply --boot-once' starts one, and so does 'rttune apply --allow kernel'.",
        )
    if tried.state == "staged":
        raise RttuneError("The trial has not been booted yet.", "Reboot, then confirm.")
    if tried.state == "lapsed" and tried.kernel:
        raise RttuneError(
            f"This boot is not the trial of {tried.kernel}: that is over, or it never started.",
            "Try again with 'rttune apply --allow kernel'.",
        )
    if tried.state == "lapsed":
        raise RttuneError(
            "This boot does not have the trial's arguments: it is over, or it never started.",
            "Try again with 'rttune apply --boot-once'.",
        )
    if tried.kernel and not kernel.is_preempt_rt(facts):
        raise RttuneError(
            f"{tried.kernel} is not a PREEMPT_RT kernel, despite its name.",
            "Remove that kernel, then apply again.",
        )
    return tried


def preview_confirm(host: Host) -> ConfirmPreview:
    """It changes nothing, and refuses what a confirm would."""
    refuse_during_campaign(host)
    tried = _running_trial(Facts(host))
    if tried.edits is None:
        boot = BootPlan("GRUB", line := next_line(host), line)
    elif (boot := plan_boot(host, tried.edits)).manual:
        raise RttuneError("rttune cannot make the arguments last.", boot.manual)
    if tried.kernel is None:
        return ConfirmPreview(boot)
    if (newest := newest_realtime(host)) is None:
        raise RttuneError(
            f"{tried.kernel} is no longer installed.", "Apply again with --allow kernel."
        )
    warnings = tuple(text for text in boot.warnings if not text.endswith("is not PREEMPT_RT."))
    return ConfirmPreview(boot._replace(warnings=warnings), newest, next_kernel(host), tried.kernel)


def confirm_trial(
    host: WritableHost, accept_boot_changes: bool = False, shown: tuple[str, ...] = ()
) -> tuple[BootPlan, list[str]]:
    """The new boot configuration, and what went wrong with it.

    ``shown`` are the foreign changes of a preview, which the user has accepted.
    """
    require_writable(host)
    with journal.locked(host):
        preview = preview_confirm(host)
        if not accept_boot_changes and preview.foreign != shown:
            refuse_foreign_changes(preview.foreign)
        intent = read_applied(Facts(host)).persistent
        executor = Executor(host, "confirm", intent.profile.name if intent else "", True)
        if execution.change_boot_line(preview.boot, executor) and preview.kernel:
            keep_kernel(executor)
        executor.finish()
    return preview.boot, executor.problems
