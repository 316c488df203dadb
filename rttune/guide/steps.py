"""The steps that the guide and the checklist send a user on, each with its command."""

import os
import shlex
from collections.abc import Sequence
from typing import Literal, NamedTuple

from rttune.audit.profile import Profile
from rttune.audit.results import Result
from rttune.audit.rules.kernel.realtime import steps_by_hand
from rttune.guide.cost_offers import COST, kernel_awaits_consent
from rttune.guide.profile_edits import consent_at_stake, top_file
from rttune.guide.situation import Situation
from rttune.host.invocation import Selection
from rttune.latency.request import MeasureRequest
from rttune.signoff.machine import costs_of_major_misses
from rttune.signoff.wanted_runs import measure_words
from rttune.text import plural, some
from rttune.tuning.rebooting import reboot_options
from rttune.tuning.rt_kernel import CHECK as KERNEL_CHECK

Leg = Literal["profile", "kernel", "fixes", "reboot", "measurement", "sign-off"]
Action = Literal[
    "answer",
    "follow-campaign",
    "roll-back",
    "install-kernel",
    "confirm",
    "decide-costs",
    "apply",
    "apply-edit",
    "reboot",
    "fix-by-hand",
    "measure",
    "see-checklist",
    "sign",
    "watch-drift",
    "advice",
]


class NextStep(NamedTuple):
    leg: Leg
    action: Action
    title: str
    why: str
    words: Sequence[str] = ()  # of the rttune command that does the same
    about: str = ""  # the check, the checklist's item, or the edited file
    run: MeasureRequest | None = None

    def command(self, chosen: Selection) -> str | None:
        """``chosen`` is what it takes to name the profile and the CPUs."""
        if self.action == "reboot":
            return shlex.join(["sudo", *self.words] if os.geteuid() else self.words)
        if self.action == "advice" and not self.words:
            return None
        takes_a_profile = self.action not in _WITHOUT_PROFILE
        selection = chosen if takes_a_profile else Selection()
        return selection.command(*self.words, as_root=True).rstrip()


_WITHOUT_PROFILE: tuple[Action, ...] = (
    *("answer", "follow-campaign", "roll-back", "confirm", "watch-drift", "apply-edit"),
)


def _ids(results: Sequence[Result]) -> str:
    return some((result.check.id for result in sorted(results, key=lambda r: r.rank)), 3)


def _allowing(now: Situation, *costs: str) -> tuple[str, ...]:
    """With --profile, an apply takes back the consent that the file does not hold."""
    allowed = {*now.subject.case.profile.allow, *consent_at_stake(now.subject), *costs}
    return ("--allow", ",".join(sorted(allowed))) if allowed else ()


def _or_waive(now: Situation) -> str:
    where = top_file(now.subject.case.profile) or "a profile of your own"
    return f"To go on without, waive it in {where}."


def _about_consent(costs: Sequence[str]) -> str:
    return (
        f"The last apply allowed {', '.join(costs)}, which the file does not. "
        "The command keeps that; without it, those fixes are taken back."
    )


def for_the_kernel(now: Situation) -> NextStep:
    kernel = now.kernel
    if not (kernel in now.fixable or kernel_awaits_consent(now.audit)):
        return by_hand(now, kernel)._replace(leg="kernel")
    if now.mode == "runtime-only":
        manual = steps_by_hand(now.subject.case.facts)
        return by_hand(now, kernel, f"without systemd, {manual}")._replace(leg="kernel")
    why = (
        f"Found: {kernel.found}. The next boot tries the real-time kernel once, and the present "
        "one stays the default until you confirm."
    )
    intent = now.subject.applied.persistent
    if now.status and now.status.trial == "lapsed" and now.status.trial_kernel:
        why += f" Its last trial did not boot, or was not kept. {_or_waive(now)}"
    elif intent and COST in intent.profile.allow and KERNEL_CHECK in intent.checks:
        why = (
            f"Found: {kernel.found}. The last apply did not get one; the plan says what is in the "
            f"way. {_or_waive(now)}"
        )
    words = ("apply", "--only", KERNEL_CHECK, *_allowing(now, COST))
    return NextStep("kernel", "install-kernel", "Get the real-time kernel", why, words)


def by_hand(now: Situation, result: Result, obstacle: str | None = None) -> NextStep:
    check, fix = result.check.id, result.fix
    remedy = f"Only a person can do this: {fix.summary if fix else 'mend it'}"
    remedy = f"An apply cannot fix it: {obstacle}" if obstacle else remedy
    why = f"{check}: {result.found}. {remedy.rstrip('.')}."
    title = f"Fix {check} by hand"
    if check == "workload.running":
        title = "Start the workload"
    elif fix and fix.next_start:
        title = "Restart the workload"
    else:
        why += f" {_or_waive(now)}"
    return NextStep("fixes", "fix-by-hand", title, why, ("explain", check), check)


def deciding_costs(now: Situation) -> NextStep:
    major = costs_of_major_misses(now.audit)
    why = (
        f"Some fixes have a price: {', '.join(now.open_costs)}. A go needs each cost of a major "
        "finding either allowed, or declined in the profile."
    )
    if at_stake := consent_at_stake(now.subject):
        why = f"{why} {_about_consent(at_stake)}" if major else _about_consent(at_stake)
    return NextStep("fixes", "decide-costs", "Decide on the costs", why, _apply(now, *major))


def _apply(now: Situation, *costs: str) -> tuple[str, ...]:
    mode = () if now.mode == "persistent" else (f"--{now.mode}",)
    return "apply", *mode, *_allowing(now, *costs)


def applying(now: Situation) -> NextStep:
    fixable = now.fixable
    why = "This profile does not last on the machine yet."
    if fixable:
        why = f"rttune can fix {plural(len(fixable), 'finding')}: {_ids(fixable)}."
    why += " You see the plan first, and History undoes it."
    if now.applied and (left_out := now.left_out(fixable)):
        why += f" This includes what the last apply left out: {_ids(left_out)}. {_or_waive(now)}"
    if now.mode == "boot-once":
        why += " The last trial did not boot, or was not kept, so the next boot is a trial again."
    elif now.mode == "runtime-only":
        why += " Without systemd, it ends with this boot."
    title = "Apply the fixes again" if now.applied else "Apply the fixes"
    return NextStep("fixes", "apply", title, why, _apply(now))


def applying_the_edit(now: Situation, edited: Profile) -> NextStep:
    path = top_file(edited) or ""
    why = f"What {path} says now counts once it is applied."
    words = ["apply", "--profile", path, *([] if now.mode == "persistent" else [f"--{now.mode}"])]
    if at_stake := consent_at_stake(now.subject, edited):
        why += f" {_about_consent(at_stake)}"
        words += ["--allow", ",".join(at_stake)]
    return NextStep("profile", "apply-edit", "Apply the edited profile", why, words, path)


def rebooting(now: Situation, why: str, leg: Leg = "reboot") -> NextStep:
    why += " Stop any control program first, and start rttune again afterwards."
    words = ("systemctl", "reboot", *reboot_options(now.subject.case.facts.host))
    return NextStep(leg, "reboot", "Reboot", why, words)


def measuring(now: Situation, run: MeasureRequest, title: str, why: str) -> NextStep:
    profile = now.subject.case.profile
    if run.target == "ssh":
        why += f" The VM {profile.vm_name} has to run, with an SSH login by key."
        why += " If that is not its name on the network, give its address."
    why += " Stop the control program first."
    return NextStep("measurement", "measure", title, why, measure_words(run, profile), run=run)
