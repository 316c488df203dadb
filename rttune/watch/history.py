"""What a watch remembers. Nothing here grows with time."""

import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from itertools import count

from rttune.watch.record import (
    DelayBucket,
    DelayEvent,
    DelayKind,
    Delays,
    NoteKind,
    ThreadCounts,
    WatchedThread,
    WatchNote,
)
from rttune.watch.threads import MOST_THREADS, FollowedThread
from rttune.watch.triggers import WORDS, DelayTally

KEPT_WORST, KEPT_LATEST, KEPT_NOTES, MOST_SLOTS = 10, 20, 50, 720
_FIRST_SLOT_S = 2
_ONE_NOTE_S = 60
_ENDED = "earlier threads"


def wall_time(monotonic_s: float) -> str:
    moment = datetime.fromtimestamp(time.time() - time.monotonic() + monotonic_s, timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class ThreadHistory:
    def __init__(self, label: str, thread: FollowedThread) -> None:
        self.label, self.thread = label, thread
        self.running, self.restarts = True, 0
        self.counts = ThreadCounts()
        self.worst: list[DelayEvent] = []
        self._tallies: dict[DelayKind, DelayTally] = {}

    def count(self, rise: Iterable[int]) -> None:
        self.counts = ThreadCounts(*map(sum, zip(self.counts, rise, strict=True)))

    def add(self, kind: DelayKind, rise: DelayTally) -> None:
        old = self._tallies.get(kind, DelayTally({}))
        buckets = Counter(old.buckets) + Counter(rise.buckets)
        self._tallies[kind] = DelayTally(
            buckets, max(old.max_ns, rise.max_ns), old.over + rise.over
        )

    def rank(self, delay_us: float) -> int:
        """How many of the events kept are at least as bad."""
        return sum(event.delay_us >= delay_us for event in self.worst)

    def keep(self, event: DelayEvent) -> None:
        self.worst.insert(self.rank(event.delay_us), event)
        del self.worst[KEPT_WORST:]

    def absorb(self, other: "ThreadHistory") -> None:
        self.count(other.counts)
        for kind, tally in other._tallies.items():
            self.add(kind, tally)
        for event in other.worst:
            self.keep(event)

    def record(self) -> WatchedThread:
        task = self.thread.task
        delays = tuple(
            _delays(kind, self._tallies[kind]) for kind in WORDS if kind in self._tallies
        )
        place = (self.label, task.tid, str(task.allowed), task.schedule)
        return WatchedThread(
            *place, self.running, self.restarts, self.counts, delays, tuple(self.worst)
        )


def _delays(kind: DelayKind, tally: DelayTally) -> Delays:
    buckets = tuple(DelayBucket(ns / 1e3, samples) for ns, samples in sorted(tally.buckets.items()))
    return Delays(kind, sum(tally.buckets.values()), tally.max_ns / 1e3, tally.over, buckets)


class Roster:
    """A thread that starts carries on the history of one of its name that has ended."""

    def __init__(self) -> None:
        self.histories: list[ThreadHistory] = []
        self.running: dict[int, ThreadHistory] = {}

    def end(self, tid: int) -> ThreadHistory:
        history = self.running.pop(tid)
        history.running = False
        return history

    def start(self, thread: FollowedThread) -> ThreadHistory:
        ended = [old for old in self.histories if not old.running and old.label != _ENDED]
        if namesakes := [old for old in ended if old.thread.name == thread.name]:
            history = max(namesakes, key=lambda old: old.thread.task.allowed == thread.task.allowed)
            history.thread, history.running = thread, True
            history.restarts += 1
        else:
            if len(ended) >= MOST_THREADS:
                self._fold(ended[0])
            self.histories.append(history := ThreadHistory(self._free_label(thread.name), thread))
        self.running[thread.task.tid] = history
        return history

    def _free_label(self, name: str) -> str:
        taken = {_ENDED, *(history.label for history in self.histories)}
        labels = (name if number == 1 else f"{name} #{number}" for number in count(1))
        return next(label for label in labels if label not in taken)

    def _fold(self, history: ThreadHistory) -> None:
        """For a program that gives every thread a new name."""
        if earlier := next((old for old in self.histories if old.label == _ENDED), None):
            earlier.absorb(history)
            self.histories.remove(history)
        else:
            history.label = _ENDED


class WorstOverTime:
    """The worst delay of each slot. The slots double in length as the watch goes on."""

    def __init__(self) -> None:
        self.slot_s: float = _FIRST_SLOT_S
        self.slots_us: list[float | None] = []

    def reach(self, at_s: float) -> None:
        while at_s >= self.slot_s * MOST_SLOTS:
            pairs = (self.slots_us[at : at + 2] for at in range(0, len(self.slots_us), 2))
            self.slots_us, self.slot_s = list(map(_worst, pairs)), 2 * self.slot_s
        self.slots_us += [None] * (math.ceil(at_s / self.slot_s) - len(self.slots_us))

    def mark(self, from_s: float, to_s: float, delay_us: float) -> None:
        """A delay that ended somewhere between these times, counted from the start."""
        self.reach(to_s)
        end = math.ceil(to_s / self.slot_s)
        for slot in range(max(min(int(from_s / self.slot_s), end - 1), 0), end):
            self.slots_us[slot] = _worst((self.slots_us[slot], delay_us))


def _worst(delays_us: Iterable[float | None]) -> float | None:
    return max((us for us in delays_us if us is not None), default=None)


class Notebook:
    """The latest notes of each kind, so that a flood of one does not push out the others."""

    def __init__(self) -> None:
        self.totals: Counter[NoteKind] = Counter()
        self._notes: dict[NoteKind, deque[tuple[float, WatchNote]]] = defaultdict(deque)

    def note(self, kind: NoteKind, text: str, total: int, check: str | None) -> WatchNote | None:
        """The new note; None if it only continues one."""
        now_s, notes = time.monotonic(), self._notes[kind]
        now = wall_time(now_s)
        self.totals[kind] += total
        for at_s, old in notes:
            if old.text == text and now_s - at_s < _ONE_NOTE_S:
                notes.remove((at_s, old))
                notes.append((now_s, old._replace(until=now, total=old.total + total)))
                return None
        notes.append((now_s, note := WatchNote(now, now, kind, text, total, check)))
        if len(notes) > KEPT_NOTES:
            notes.popleft()
        return note

    def __iter__(self) -> Iterator[WatchNote]:
        notes = (note for of_a_kind in self._notes.values() for _, note in of_a_kind)
        return iter(sorted(notes, key=lambda note: note.time))
