"""What the guide knows of a machine. Each part is read when a step first depends on it."""

from functools import cached_property

from rttune.audit.results import Audit, Result
from rttune.errors import RttuneError
from rttune.guide.profile_edits import consent_at_stake
from rttune.latency.run import Run
from rttune.signoff.checklist import Checklist, Item
from rttune.signoff.gather import make_checklist, own_runs
from rttune.signoff.signed import SignOff, latest_sign_off, why_stale
from rttune.tuning.campaign_progress import CampaignProgress
from rttune.tuning.outcomes import TuningStatus
from rttune.tuning.plan import Mode
from rttune.tuning.rt_kernel import CHECK as KERNEL_CHECK
from rttune.tuning.subject import Subject


class Situation:
    def __init__(
        self,
        subject: Subject,
        status: TuningStatus | None,
        campaign: CampaignProgress | None = None,
        audit: Audit | None = None,
        read_firmware: bool = False,
    ) -> None:
        """A dump has no ``status``. ``audit`` is the subject's, if the caller has one."""
        self.subject, self.status, self.campaign = subject, status, campaign
        self._audit, self._read_firmware = audit, read_firmware

    @cached_property
    def audit(self) -> Audit:
        return self._audit or self.subject.audit()

    @property
    def kernel(self) -> Result:
        return self.audit.result(KERNEL_CHECK)

    @cached_property
    def checklist(self) -> Checklist:
        """Without anybody's word."""
        return make_checklist(self.subject, audit=self.audit, read_firmware=self._read_firmware)

    @property
    def unmet(self) -> dict[str, Item]:
        return {item.id: item for item in self.checklist.items if item.reasons}

    @property
    def refuted(self) -> bool:
        """Whether a timer run has failed on this configuration."""
        return any(witness.refutes for witness in self.checklist.shown.witnesses)

    @cached_property
    def runs(self) -> list[Run]:
        """Newest first."""
        return own_runs(self.subject)

    @cached_property
    def sign_off_record(self) -> SignOff | RttuneError | None:
        """One that cannot be read proves nothing, and must not stand in the way of a new one."""
        try:
            return latest_sign_off() if self.subject.case.facts.host.live else None
        except RttuneError as error:
            return error

    @property
    def signed(self) -> SignOff | None:
        return self.sign_off_record if isinstance(self.sign_off_record, SignOff) else None

    @cached_property
    def stale_because(self) -> list[str]:
        return why_stale(self.signed, self.checklist) if self.signed else []

    @property
    def signed_off(self) -> bool:
        return self.signed is not None and self.signed.go and not self.stale_because

    @property
    def fixable(self) -> list[Result]:
        """The misses that an apply would fix as the profile stands."""
        return [
            result
            for result in self.audit.results
            if result.missed and result.fix and result.fix.changes
            if not result.fix.missing_consent
        ]

    @property
    def open_costs(self) -> dict[str, list[Result]]:
        """Each cost that is neither allowed nor declined, with the checks whose fix has it."""
        costs = {
            cost: [result for result in self.audit.results if cost in result.check.consent]
            for cost in consent_at_stake(self.subject)
        }
        for result in self.audit.results:
            if result.missed and result.fix:
                for cost in result.fix.missing_consent:
                    if result not in costs.setdefault(cost, []):
                        costs[cost].append(result)
        return dict(sorted(costs.items()))

    @property
    def mode(self) -> Mode:
        """That of the next apply."""
        host = self.subject.case.facts.host
        if host.live and not host.exists("/run/systemd/system"):
            return "runtime-only"
        # Arguments that may have failed to boot must not become the default.
        lapsed = self.status and self.status.trial == "lapsed" and not self.status.trial_kernel
        return "boot-once" if lapsed else "persistent"

    @property
    def applied(self) -> bool:
        """Whether this profile lasts as far as the machine lets it, for more than its kernel."""
        applied, case = self.subject.applied, self.subject.case
        intent = applied.intent if self.mode == "runtime-only" else applied.persistent
        return (
            intent is not None
            and intent.profile.settings == case.profile.settings
            and intent.reserved == case.cpus.reserved
            and bool(set(intent.checks) - {KERNEL_CHECK})
            and set(intent.checks) >= set((applied.intent or intent).checks)
        )

    def left_out(self, results: list[Result]) -> list[Result]:
        """Those that --only or --skip kept out of the applied profile."""
        intent = self.subject.applied.intent
        return [result for result in results if intent and result.check.id not in intent.checks]

    @property
    def waits_for_reboot(self) -> list[str]:
        pending = [r.check.id for r in self.audit.results if r.status == "pending"]
        taken_back = self.status and self.status.reboot_due
        return [*pending, *(["what was taken back"] if taken_back else [])]
