"""Applying and measuring a campaign's stages. Every step is stored, and may be done again."""

from collections.abc import Callable
from contextlib import suppress

from rttune.campaign import applies, conditions, stages
from rttune.campaign.model import CampaignStage, Phase
from rttune.campaign.shared_steps import MustWait, SharedSteps, describe_run
from rttune.errors import RttuneError
from rttune.facts import kernel
from rttune.host.base import NoEvidence
from rttune.latency.request import MeasureRequest
from rttune.latency.wording import describe_seconds
from rttune.tuning import applying
from rttune.tuning.plan import Plan
from rttune.tuning.rollback import plan_rollback
from rttune.tuning.rollback_run import carry_out_rollback
from rttune.tuning.status import read_status
from rttune.tuning.subject import Subject


class StageRunner:
    def __init__(self, steps: SharedSteps) -> None:
        self._steps = steps
        self._host, self._campaign, self._hooks = steps.host, steps.campaign, steps.hooks

    def work(self) -> None:
        phases: dict[Phase, Callable[[CampaignStage], None]] = {
            "ahead": self._look_ahead,
            "by hand": self._look_ahead,
            "applying": self._apply,
            "reboot": self._reboot,
            "measuring": self._measure,
        }
        while stage := self._campaign.current:
            phases[stage.phase](stage)

    def _say(self, stage: CampaignStage, message: str) -> None:
        self._hooks.watch.say(f"{stage.title}: {message}")

    def _enter(self, stage: CampaignStage, phase: Phase) -> None:
        stage.phase = phase
        self._steps.save()

    def _checked_subject(self) -> Subject:
        self._steps.look()
        subject = self._steps.subject()
        if problems := read_status(self._host).problems:
            raise RttuneError(problems[0], "Resume once 'rttune status' names no problem.")
        return subject

    def _guarded_subject(self) -> Subject:
        subject = self._checked_subject()
        self._steps.refuse_if_occupied(subject)
        return subject

    @staticmethod
    def _request(subject: Subject, stage: CampaignStage) -> applying.ApplyRequest | None:
        checks = [check for check in stage.checks if check in subject.catalogue]
        return applying.ApplyRequest(only=checks, kernel=False) if checks else None

    def _plan(self, subject: Subject, stage: CampaignStage) -> Plan | None:
        request = self._request(subject, stage)
        return applying.dry_run(subject, request).plan if request else None

    def _look_ahead(self, stage: CampaignStage) -> None:
        """The user's part comes first, since another kernel changes what is left to do."""
        subject = self._checked_subject()
        plan = self._plan(subject, stage)
        by_hand = stages.steps_by_hand(plan, stage.name, stage.checks) if plan else {}
        if stage.phase == "by hand":
            # Much of a firmware set-up cannot be seen from Linux, so any reboot counts.
            rebooted = stage.has_rebooted(self._steps.boot_id)
            stage.changed_by_hand |= by_hand != stage.by_hand or rebooted
        stage.by_hand = by_hand
        if by_hand and not self._campaign.terms.skip_manual:
            stage.boot_id = self._steps.boot_id
            self._enter(stage, "by hand")
            raise MustWait
        if plan and stages.changed_checks(plan):
            self._enter(stage, "applying")
        else:
            self._without_an_apply(stage, plan)

    def _without_an_apply(self, stage: CampaignStage, plan: Plan | None) -> None:
        if stage.always_measured or stage.changed_by_hand:
            self._enter(stage, "measuring")
            return
        stage.left = stages.findings_left(plan) if plan else {}
        self._enter(stage, "nothing to change")
        self._say(stage, "nothing to change")

    def _apply(self, stage: CampaignStage) -> None:
        host, campaign = self._host, self._campaign
        made = applies.unrecorded_apply(host, campaign)
        if made and not made.finished:
            self._take_back(stage, made.id)
            made = None
        if made is None:
            subject = self._guarded_subject()
            request = self._request(subject, stage)
            if request:
                self._say(stage, "applying")
                with self._hooks.uninterrupted():
                    stage.problems = list(
                        applying.carry_out(subject, request, by_campaign=True).problems
                    )
            made = applies.unrecorded_apply(host, campaign)
        if made is None:
            self._without_an_apply(stage, self._plan(self._checked_subject(), stage))
            return
        stage.apply_id, stage.boot_id = made.id, made.boot_id
        pending = conditions.subject_of(host, campaign).applied.this_boot.pending
        stage.pending = sorted(pending.intersection(stage.checks))
        self._enter(stage, "reboot" if stage.pending else "measuring")
        self._say(stage, f"this is apply {made.id}")

    def _take_back(self, stage: CampaignStage, apply_id: int) -> None:
        applies.refuse_if_changed_by_others(self._host, self._campaign)
        self._say(stage, f"apply {apply_id} was interrupted, and is rolled back first")
        with self._hooks.uninterrupted():
            done = carry_out_rollback(
                self._host, plan_rollback(self._host, apply_id), by_campaign=True
            )
        if not done.complete:
            raise RttuneError(
                f"Apply {apply_id} could not be rolled back in full.",
                "'rttune rollback' tells why.",
            )

    def _reboot(self, stage: CampaignStage) -> None:
        """Any other boot ends the wait, whether the arguments took or not: there is no loop."""
        if stage.has_rebooted(self._steps.boot_id):
            self._enter(stage, "measuring")
            return
        if not self._campaign.terms.reboot:
            raise MustWait
        self._guarded_subject()
        self._steps.reboot(lambda: self._say(stage, "rebooting"))

    def _measure(self, stage: CampaignStage) -> None:
        terms = self._campaign.terms
        if len(stage.run_ids) < terms.repeat:
            self._say(stage, f"letting the machine settle for {describe_seconds(terms.settle_s)}")
            self._steps.wait_for_probe()
            self._steps.settle()
        while len(stage.run_ids) < terms.repeat:
            subject = self._guarded_subject()
            if not stage.run_ids:
                self._take_stock(subject, stage)
            self._say(stage, f"run {len(stage.run_ids) + 1} of {terms.repeat}")
            run = self._steps.run(subject, self._run_request(stage))
            if run.id is None:
                raise RttuneError("The run could not be stored.", "Make room, then resume.")
            stage.run_ids.append(run.id)
            self._steps.save()
            self._say(stage, describe_run(run))
        self._enter(stage, "done")

    def _run_request(self, stage: CampaignStage) -> MeasureRequest:
        campaign = self._campaign
        return conditions.run_request(
            self._host,
            campaign,
            label=f"campaign-{campaign.id}-{stage.name}-{len(stage.run_ids) + 1}",
            tuned_guest=stages.tunes_the_guest(campaign.stages, [stage.name]),
        )

    def _take_stock(self, subject: Subject, stage: CampaignStage) -> None:
        """What the stage has left undone, as the machine is while it is measured."""
        with suppress(NoEvidence):
            stage.kernel = kernel.release(subject.case.facts).text
        if (plan := self._plan(subject, stage)) is None:
            return
        tried = stages.changed_checks(plan).union(stage.pending)
        failed = {
            r.check.id: r.found for r in plan.audit.results if r.missed and r.check.id in tried
        }
        problems = (f"{check} did not take: {found}." for check, found in failed.items())
        stage.problems = list(dict.fromkeys([*stage.problems, *problems]))
        stage.not_taken = sorted(failed)
        left = stages.findings_left(plan)
        stage.left = {check: text for check, text in left.items() if check not in failed}
