"""Making the link's fixes again whenever its interface appears or comes up.

These transactions follow from the applied profile as the boot unit's do, and are of their kind.
"""

from collections.abc import Callable

from rttune.audit.applied import Intent
from rttune.errors import RttuneError
from rttune.facts.base import Facts, if_known
from rttune.facts.locality import NET
from rttune.host.base import Host, NoEvidence
from rttune.host.writable import WritableHost
from rttune.tuning import journal
from rttune.tuning.convergence import judged, runtime_fixes
from rttune.tuning.executor import Executor
from rttune.tuning.follower_parts import FollowerLog, RivalScan
from rttune.tuning.journal import Entry
from rttune.tuning.kernel_settings import IrqCpus, TaskSetting
from rttune.tuning.link_settings import ifindex_of, resets_link
from rttune.tuning.persistence import FOLLOWER_PATH, link_checks
from rttune.tuning.plan import with_old_values
from rttune.tuning.settings import Gone, Setting
from rttune.tuning.steps import Step
from rttune.tuning.subject import Subject
from rttune.tuning.tuned_values import entries_of_this_boot
from rttune.tuning.workload_guard import WorkloadGuard

# A fix may start threads or renew IRQs, which the next pass places.
_PASSES = 3
# A driver asks for its IRQs when the interface is set up, and may forget values with its carrier.
_SIGNS_OF_LIFE = ("ifindex", "flags", "carrier_up_count")


class LinkFollower:
    def __init__(
        self, host: WritableHost, subject: Callable[[], Subject], say: Callable[[str], None]
    ) -> None:
        self._host, self._subject, self._log = host, subject, FollowerLog(say)
        self._handled: object = None
        self._first_life: tuple[int | None] | None = None
        # A reset bounces the carrier, which is itself a reason to look again.
        self._not_again: set[Setting] = set()
        self._rivals = RivalScan(identity=lambda task: (task.tid, task.priority))

    def poll(self, intent: Intent | None) -> None:
        if intent is None or intent.profile.link is None or not link_checks(intent):
            return
        host, interface = self._host, intent.profile.link.interface
        signs = [if_known(host.value, f"{NET}/{interface}/{name}") for name in _SIGNS_OF_LIFE]
        life = (ifindex_of(host, interface),)
        self._first_life = self._first_life or life
        changed = (intent, signs) != self._handled
        if changed:
            self._rivals.restart()
        elif not (signs[0] and self._rivals.finds_new(Facts(host))):
            return
        try:
            if signs[0]:
                self._settle(life == self._first_life, threads_only=not changed)
        except journal.Busy:
            self._rivals.forget()
            return
        except (RttuneError, NoEvidence, OSError) as error:
            cause = error.cause if isinstance(error, RttuneError) else error
            self._log.say_once(f"{interface} is not tuned: {cause}")
        self._handled = intent, signs

    def _settle(self, first_life: bool, threads_only: bool) -> None:
        host = self._host
        # Most looks find all in place, and must not make somebody's apply meet the lock.
        if not self._wanted(self._subject(), first_life, threads_only):
            return
        with journal.locked(host):
            subject = self._subject()
            intent = subject.applied.intent
            if intent is None or not host.exists(FOLLOWER_PATH):
                return
            _forget_what_is_over(host)
            guard = WorkloadGuard(host, subject.case, cleared=intent.resettable)
            executor = Executor(host, "boot", intent.profile.name, False, guard=guard)
            for _ in range(_PASSES):
                tried = {outcome.step.setting for outcome in executor.outcomes}
                wanted = self._wanted(subject, first_life, threads_only)
                if not (steps := [step for step in wanted if step.setting not in tried]):
                    break
                for step in steps:
                    self._make(step, executor, guard)
            executor.finish()

    def _wanted(self, subject: Subject, first_life: bool, threads_only: bool) -> list[Step]:
        intent, case = subject.applied.intent, subject.case.looked_at_again()
        if intent is None:
            return []
        checks = [check for check in subject.catalogue.values() if check.id in link_checks(intent)]
        steps = sorted(runtime_fixes(judged(case, checks)), key=lambda step: step.stage)
        # What an apply has left to the next boot does not come by surprise when a workload pauses.
        left = {one.setting for one in subject.applied.this_boot.postponed if first_life}
        # Whoever has changed it since rttune did has the last word.
        made = {entry.setting for entry in entries_of_this_boot(case.facts) if not entry.undone}
        once = made | self._not_again
        steps = [
            step
            for step in steps
            if step.setting.label not in left
            if not (resets_link(step.setting) and step.setting in once)
            if isinstance(step.setting, TaskSetting) or not threads_only
        ]
        return with_old_values(self._host, steps)

    def _make(self, step: Step, executor: Executor, guard: WorkloadGuard) -> None:
        label, value = step.setting.label, step.setting.shown(step.value)
        if resets_link(step.setting):
            self._not_again.add(step.setting)
            if reason := guard.reason(step.setting, step.value):
                self._log.say_once(
                    f"{label} is not {value}: {reason}. Apply again once that has ended."
                )
                return
        _, result, why = executor.perform(step)
        if result == "changed":
            self._log.say(f"Set {label} to {value}.")
        elif why:
            self._log.say_once(f"{label} is not {value}: {why}.")


def _is_over(host: Host, entry: Entry) -> bool:
    setting = entry.setting
    try:
        return entry.undone or setting.read(host) == entry.before
    except NoEvidence:
        return False
    except Gone:
        if not isinstance(setting, IrqCpus):
            return True
        # While its link is down, a vector keeps the mask that it will come back with.
        return if_known(host.value, f"/proc/irq/{setting.irq}/smp_affinity_list") != entry.after


def _forget_what_is_over(host: WritableHost) -> None:
    """The records of a device's earlier lives would pile up."""
    for transaction in journal.read_journal(host):
        entries = transaction.entries
        ours = transaction.kind == "boot" and all(e.check.startswith("link.") for e in entries)
        if ours and entries and all(_is_over(host, entry) for entry in entries):
            host.remove(journal.journal_path(transaction.id))
