"""The loop of a watch: what is done how often, and the record that comes of it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timezone

from rttune.errors import RttuneError, as_user_error
from rttune.facts import kernel, machine
from rttune.facts.base import if_known
from rttune.host.base import NoEvidence
from rttune.host.children import leave_realtime
from rttune.host.live import LiveHost
from rttune.latency.spikes import remedies
from rttune.latency.spikes.smis import SmiLog
from rttune.latency.store import new_id
from rttune.text import some
from rttune.tuning.subject import Subject
from rttune.watch import verdict
from rttune.watch.counters import InterruptCounter, thread_counts
from rttune.watch.drift import DriftWatch
from rttune.watch.history import Notebook, Roster, wall_time
from rttune.watch.pacing import Chore
from rttune.watch.record import DelayEvent, NoteKind, ThreadCounts, WatchNote, WatchRecord
from rttune.watch.store import store_watch
from rttune.watch.threads import MOST_THREADS, FollowedThread, ThreadScan
from rttune.watch.timing import DelayTiming

News = DelayEvent | WatchNote
_POLL_S = 0.1
# A record is stored this often, and sooner after news. Controllers tend to run from flash.
_STORE_S, _STORE_NEWS_S = 600, 60
_FAULTS_CHECK = "workload.page-faults"


class Watch:
    def __init__(
        self, subject: Subject, threshold_us: float, announce: Callable[[News], None]
    ) -> None:
        case, host = subject.case, subject.case.facts.host
        assert isinstance(host, LiveHost)
        self.has_news = False
        self._case, self._host, self._listener = case, host, announce
        self._threshold_us = threshold_us
        self._scan, self._roster, self._notes = ThreadScan(case), Roster(), Notebook()
        full_scan = Chore(30, 120)
        with (
            as_user_error(NoEvidence, remedy="Run it on the host itself, as root."),
            full_scan.doing(),
        ):
            self._scan.everything()
        self._id, self._start_s = new_id(datetime.now(timezone.utc)), time.monotonic()
        self._end_s: float | None = None
        self._started = wall_time(self._start_s)
        self._smis = SmiLog(host, lambda: time.monotonic() * 1e6)
        self._timing = DelayTiming(host, threshold_us, self._smis, self._announce)
        self._interrupts = InterruptCounter(case)
        self._counts: dict[int, ThreadCounts] = {}
        self._gaps: dict[str, str] = {}  # what could not be seen, and why
        self._drifts = 0
        self._drift = DriftWatch(subject)
        self._chores: Sequence[tuple[Chore, Callable[[], None]]] = (
            (Chore(1, 5), lambda: self._follow(self._scan.glance())),
            (full_scan, lambda: self._follow(self._scan.everything())),
            (Chore(1, 10), self._count_for_threads),
            (Chore(1, 10), self._count_interrupts),
            (Chore(2, 10), self._tally),
        )

    def step(self) -> None:
        if smis := self._smis.poll():
            self._note("smi", "system management interrupts", smis, remedies.SMI)
        with self._tracing():
            self._timing.take_delays()
        for chore, work in self._chores:
            if chore.due():
                with chore.doing(), suppress(NoEvidence):
                    work()
        self._note_drift()

    def finish(self) -> None:
        for work in (self._tally, self._count_for_threads, self._count_interrupts):
            with suppress(NoEvidence):
                work()
        self._end_s = time.monotonic()
        self._timing.close()
        self._drift.finish()
        self._note_drift()

    def close(self) -> None:
        self._timing.close()
        self._smis.close()
        self._drift.finish()

    def _announce(self, news: News) -> None:
        self.has_news = True
        self._listener(news)

    def _note(self, kind: NoteKind, text: str, total: int = 1, check: str | None = None) -> None:
        if note := self._notes.note(kind, text, total, check):
            self._announce(note)

    @contextmanager
    def _tracing(self) -> Iterator[None]:
        """Without a trace the watch goes on counting, and tries again when a thread starts."""
        try:
            yield
        except (RttuneError, OSError) as error:
            self._timing.close()
            cause = error.cause if isinstance(error, RttuneError) else f"{error}."
            if verdict.UNTIMED not in self._gaps:
                self._note("thread", f"no delay is timed: {cause}")
            self._gaps[verdict.UNTIMED] = cause

    def _tally(self) -> None:
        with self._tracing():
            self._timing.tally()

    def _follow(self, threads: Sequence[FollowedThread]) -> None:
        running = self._roster.running
        if len(threads) > MOST_THREADS:
            self._gaps[verdict.LEFT_OUT] = f"Only {MOST_THREADS} threads are followed at once."
        now = {thread.task.tid: thread for thread in threads[:MOST_THREADS]}
        before = {tid: history.thread for tid, history in running.items()}
        if now == before:
            return
        for tid, old in before.items():
            if tid in now and now[tid].task.start_time == old.task.start_time:
                running[tid].thread = now[tid]
            else:
                self._counts.pop(tid, None)
                self._note("thread", f"{self._roster.end(tid).label} is gone")
        for tid, thread in now.items():
            if tid not in running:
                label, task = self._roster.start(thread).label, thread.task
                self._note(
                    "thread", f"following {label}, {task.schedule} on {task.allowed.named()}"
                )
        self._count_for_threads()
        with self._tracing():
            self._timing.follow(running)

    def _count_for_threads(self) -> None:
        for tid, history in self._roster.running.items():
            if now := if_known(thread_counts, self._host, history.thread.task):
                before, self._counts[tid] = self._counts.get(tid, now), now
                rise = ThreadCounts(*(new - old for new, old in zip(now, before, strict=True)))
                history.count(rise)
                if faults := rise.minor_faults + rise.major_faults:
                    check = "vm.memory-locked" if history.thread.kvm_vcpu else _FAULTS_CHECK
                    self._note("faults", f"page faults in {history.label}", faults, check)

    def _count_interrupts(self) -> None:
        try:
            for foreign in self._interrupts.foreign():
                self._note("interrupts", *foreign)
        except NoEvidence as error:
            self._gaps[verdict.UNCOUNTED] = f"{error}."

    def _note_drift(self) -> None:
        for drift in self._drift.take():
            self._drifts += not drift.harmless
            self._note("drift", drift.text, check=drift.check)
        if self._drift.problem:
            self._gaps[verdict.UNAUDITED] = self._drift.problem

    def record(self, finished: bool = False) -> WatchRecord:
        facts, timing = self._case.facts, self._timing
        release = if_known(kernel.release, facts)
        threads = tuple(history.record() for history in self._roster.histories)
        gaps = dict(self._gaps)
        if self._scan.unseen:
            gaps[verdict.ABSENT] = f"{some(sorted(self._scan.unseen))}."
        if (execution := if_known(machine.execution, facts)) == "unknown":
            gaps[verdict.MAYBE_EMULATED] = "Under KVM, kvm-clock or the module ptp_kvm would."
        if timing.timers == []:
            gaps[verdict.TIMERS] = "/proc/kallsyms hides its addresses (kptr_restrict=2)."
        record = WatchRecord(
            "rttune.watch/1",
            self._id,
            result="incomplete",
            reasons=(),
            host=machine.hostname(facts),
            boot_id=machine.boot_id(facts),
            kernel=release.text if release else None,
            profile=self._case.profile.name,
            realtime_cpus=str(self._case.cpus.realtime),
            started=self._started,
            seconds=round((self._end_s or time.monotonic()) - self._start_s, 3),
            finished=finished,
            threshold_us=self._threshold_us,
            traced=verdict.UNTIMED not in self._gaps or any(thread.delays for thread in threads),
            emulated=execution == "emulated",
            threads=threads,
            latest=tuple(timing.latest),
            slot_s=timing.timeline.slot_s,
            timeline_us=tuple(timing.timeline.slots_us),
            notes=tuple(self._notes),
            foreign_interrupts=self._notes.totals["interrupts"],
            smis=self._smis.total,
            drifts=self._drifts,
            blind_spots=(),
        )
        has_vcpu = any(history.thread.kvm_vcpu for history in self._roster.histories)
        return verdict.judged(record, gaps, has_vcpu)


def watch(
    subject: Subject,
    threshold_us: float,
    go_on: Callable[[], bool],
    announce: Callable[[News], None] = lambda news: None,
    publish: Callable[[WatchRecord], None] = lambda record: None,
) -> WatchRecord:
    """Watch while ``go_on``, storing the record on the way. The caller stores the one returned.

    ``publish`` gets the record so far, every few seconds.
    """
    leave_realtime()
    publishing, stored_s = Chore(2, 15), time.monotonic()
    with closing(Watch(subject, threshold_us, announce)) as running:
        running.step()
        while go_on():
            time.sleep(_POLL_S)
            running.step()
            if not publishing.due():
                continue
            # A full disk must not end a watch of weeks. It is reported if it lasts to the end.
            with publishing.doing(), suppress(RttuneError):
                record = running.record()
                if time.monotonic() - stored_s > (_STORE_NEWS_S if running.has_news else _STORE_S):
                    stored_s, running.has_news = time.monotonic(), False
                    with suppress(RttuneError):
                        store_watch(record)
                publish(record)
        running.finish()
        return running.record(finished=True)
