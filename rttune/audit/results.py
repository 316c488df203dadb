"""The outcome of an audit."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from rttune.audit.catalogue import Check
from rttune.audit.changes import Change, FixKind
from rttune.audit.profile import Waiver
from rttune.audit.rule import Case
from rttune.audit.verdicts import Impact

Status = Literal["fail", "warn", "pending", "unknown", "waived", "info", "pass", "not-applicable"]
WORST_FIRST: tuple[Status, ...] = get_args(Status)
WEIGHTS: dict[Impact, int] = {"critical": 5, "major": 3, "minor": 1}
UNSETTLED: tuple[Status, ...] = ("fail", "warn", "pending", "unknown")
_JUDGED = ("pass", "warn", "fail", "pending")

EXIT_OK, EXIT_FINDINGS, EXIT_ERROR, EXIT_INCOMPLETE = 0, 1, 2, 3


class Fix(NamedTuple):
    summary: str
    changes: Sequence[Change]
    manual: str | None
    consent: tuple[str, ...]
    missing_consent: tuple[str, ...]
    next_start: bool = False  # all is in place, and the workload has yet to be restarted

    @property
    def kind(self) -> FixKind:
        kinds = {change.kind for change in self.changes}
        order: tuple[FixKind, ...] = ("boot", "service", "runtime")
        return next((kind for kind in order if kind in kinds), "manual")

    @property
    def reboot(self) -> bool:
        return self.kind == "boot"


class Result(NamedTuple):
    check: Check
    status: Status
    impact: Impact
    found: str
    wanted: str
    evidence: Sequence[str]
    fix: Fix | None = None
    waiver: Waiver | None = None  # on a fail or a warn, it has expired

    @property
    def missed(self) -> bool:
        return self.status in ("fail", "warn")

    @property
    def rank(self) -> tuple[int, int]:
        return WORST_FIRST.index(self.status), -WEIGHTS[self.impact]


class Audit(NamedTuple):
    case: Case
    results: Sequence[Result]
    left_out: int = 0  # how many checks --only and --skip kept from running

    def result(self, check_id: str) -> Result:
        return next(result for result in self.results if result.check.id == check_id)

    @property
    def counts(self) -> Counter[Status]:
        return Counter(result.status for result in self.results)

    @property
    def readiness(self) -> int | None:
        """The weighted share of judged checks that pass. It reads 100 only when all of them do.

        It speaks of the whole machine, so a choice of checks has none.
        """
        judged = [result for result in self.results if result.status in _JUDGED]
        total = sum(WEIGHTS[result.impact] for result in judged)
        passed = sum(WEIGHTS[result.impact] for result in judged if result.status == "pass")
        if self.left_out or not total:
            return None
        return 100 if passed == total else min(99, round(100 * passed / total))

    def exit_code(self, fail_on: Impact = "major") -> int:
        for result in self.results:
            # A miss that lacks consent is only a warning, and counts as a minor one.
            weight = WEIGHTS[result.impact if result.status == "fail" else "minor"]
            if result.missed and weight >= WEIGHTS[fail_on]:
                return EXIT_FINDINGS
        incomplete = any(
            result.status == "pending" or (result.status, result.impact) == ("unknown", "critical")
            for result in self.results
        )
        return EXIT_INCOMPLETE if incomplete else EXIT_OK
