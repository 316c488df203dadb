"""Round trips and lost frames, as the ping of iputils, busybox or a BSD prints them."""

import re
from collections.abc import Callable, Iterator

from rttune.latency.peaks import SECOND_US, fills_seconds, lost_frame_us
from rttune.latency.readers.ping_seconds import FrameSeconds
from rttune.latency.readers.tally import Tally
from rttune.latency.readers.transcript import LineReader
from rttune.latency.run import ROUND_TRIPS, Measurement

_COUNT = r"([0-9]{1,15})"
_MS = r"([0-9]{1,9}(?:[.,][0-9]{1,6})?)"
_HEADING = re.compile(r"PING6?[ (].{0,400}(bytes of data|data bytes)")
_SEQUENCE = re.compile(r"(icmp_[sr]eq[= ]| seq=)([0-9]{1,5})\b")
_TIME = re.compile(rf" time={_MS} ?ms")
_COUNTS = re.compile(rf"\b{_COUNT} packets transmitted, {_COUNT} (?:packets )?received")
_DUPLICATES = re.compile(rf"\b{_COUNT} duplicates")
_LASTED = re.compile(rf", time {_COUNT}ms")
_FIGURES = re.compile(rf"min/avg/max[/a-z-]{{0,9}} = {_MS}/{_MS}/{_MS}(?:/\S{{1,20}})? ms")
_DAMAGED = ("(BAD CHECKSUM", "(truncated)", "(DIFFERENT ADDRESS")
_NUMBERS = 1 << 16
_LATEST_REPLY = 8192  # in frames


def _microseconds(milliseconds: str) -> float:
    return round(float(milliseconds.replace(",", ".")) * 1e3, 3)


def _rounding_us(milliseconds: str) -> float:
    """From 1 ms on, iputils prints three figures. Older versions truncate to them."""
    decimals = len(milliseconds.replace(",", ".").partition(".")[2])
    return 0.0 if decimals >= 3 else float(10 ** (3 - decimals))


def _numbered(line: str) -> re.Match[str] | None:
    """A reply that ends at its number may have been cut inside it."""
    found = _SEQUENCE.search(line)
    return None if found and found.end() == len(line) and "bytes from" in line else found


class _Frames:
    """Which frames the lines have told of, by a sequence number that wraps."""

    def __init__(self) -> None:
        self._unanswered = bytearray(_NUMBERS)
        self._newest: int | None = None
        self.count = 0
        self.up_to_last_reply = 0

    def begin_at(self, number: int) -> None:
        if self._newest is None:
            self._newest = (number - 1) % _NUMBERS

    def _age(self, number: int) -> int:
        assert self._newest is not None
        return (self._newest - number) % _NUMBERS

    def position(self, number: int) -> int:
        """In the run, from 0."""
        return self.count - 1 - self._age(number)

    def sent(self, number: int) -> None:
        assert self._newest is not None
        if self._age(number) < min(self.count, _LATEST_REPLY):
            return
        new, first = (number - self._newest) % _NUMBERS, self._newest + 1
        before_wrap = min(new, _NUMBERS - first)
        self._unanswered[first : first + before_wrap] = b"\1" * before_wrap
        self._unanswered[: new - before_wrap] = b"\1" * (new - before_wrap)
        self._newest, self.count = number, self.count + new

    def answered(self, number: int) -> bool:
        """Whether it is the first answer to that frame."""
        first, self._unanswered[number] = self._unanswered[number], 0
        self.up_to_last_reply = max(self.up_to_last_reply, self.count - self._age(number))
        return bool(first)

    def starts_over(self, number: int) -> bool:
        wraps = self._newest is not None and self._newest >= _NUMBERS - _LATEST_REPLY
        return number <= 1 < self.count and not wraps and not self._unanswered[number]


class PingLog:
    """One run of ping, in bounded memory. Without a ``clock``, the period times its frames."""

    def __init__(self, period_us: float | None, clock: Callable[[], float] | None = None) -> None:
        self._period_us, self._clock = period_us, clock
        self._seconds, self._last_frame = FrameSeconds(), 0
        self._frames, self._tally = _Frames(), Tally(period_us)
        self._headed = False
        self._replies = self._duplicates = self._wrong_data = self._untimed = 0
        self._damaged_but_received = 0  # as the summary has it
        self._least_us, self._sum_us, self._at_least_us = float("inf"), 0.0, 0.0
        self._figures_us: list[float] | None = None
        self._lasted_s: float | None = None
        self._received = 0
        self.transmitted: int | None = None  # by the summary
        self.worst_us: float | None = None
        self.broken_off = False  # inside a row of figures

    def belongs_to_next(self, line: str) -> bool:
        if _HEADING.search(line):
            return True
        if "packets transmitted" in line:
            return self.transmitted is not None
        if "bytes from" in line and (numbered := _numbered(line)):
            again = "DUP!" not in line and self._frames.starts_over(int(numbered[2]) % _NUMBERS)
            return again or self.transmitted is not None
        return False

    def feed(self, line: str) -> bool:
        """Whether the line told of frames."""
        if numbered := _numbered(line):
            self._take_frame(line, int(numbered[2]) % _NUMBERS, numbered[1])
        elif counts := _COUNTS.search(line):
            self.transmitted, self._received = int(counts[1]), int(counts[2])
            if duplicates := _DUPLICATES.search(line):
                self._duplicates = int(duplicates[1])
            if lasted := _LASTED.search(line):
                self._lasted_s = int(lasted[1]) / 1e3
        elif figures := _FIGURES.search(line):
            self._figures_us = [_microseconds(figure) for figure in figures.groups()]
            self.broken_off = False
        elif "packets transmitted" in line or "min/avg/max" in line:
            self.broken_off = True
        elif line.startswith("wrong data byte"):
            self._wrong_data += 1
            self._seconds.spoilt(self._last_frame)
        elif _HEADING.search(line):
            self._headed = True
        else:
            return False
        return True

    def _take_frame(self, line: str, number: int, key: str) -> None:
        # iputils counts from 1, the others from 0.
        self._frames.begin_at(min(number, int("icmp" in key)) if self._headed else number)
        self._frames.sent(number)
        self._last_frame = frame = self._frames.position(number)
        self._sent(frame)
        if "bytes from" not in line or any(mark in line for mark in _DAMAGED):
            uncounted = "bytes from" not in line or "CHECKSUM" in line or "DUP!" in line
            self._damaged_but_received += not uncounted
            return
        if not (time := _TIME.search(line)):
            self.broken_off |= " time=" in line
            if self._frames.answered(number):
                self._untimed += 1
                self._seconds.answered(frame, None)
            return
        stated_us, rounding_us = _microseconds(time[1]), _rounding_us(time[1])
        self.worst_us = max(stated_us, self.worst_us or 0.0)
        self._at_least_us = max(self._at_least_us, stated_us - rounding_us)
        if not self._frames.answered(number) or "DUP!" in line:
            self._duplicates += 1
            return
        self._replies += 1
        self._seconds.answered(frame, stated_us)
        self._least_us, self._sum_us = min(self._least_us, stated_us), self._sum_us + stated_us
        self._tally.add_one(stated_us + rounding_us)

    def _sent(self, frame: int) -> None:
        at_s = self._clock() if self._clock else frame * (self._period_us or 0) / SECOND_US
        self._seconds.sent(frame, at_s)

    def with_peaks(self, measured: Measurement) -> Measurement:
        """``measured`` is the result, whose count of lost frames is final."""
        # Without a histogram, replies were not printed or are cut out.
        if not fills_seconds(self._period_us) or (measured.samples and not measured.histogram):
            return measured
        lost = measured.lost_frames or 0
        frames = self._replies + self._untimed - self._wrong_data + lost
        self._sent(frames - 1)
        lost_us = lost_frame_us(measured.max_us) if lost else None
        return measured._replace(peaks_us=self._seconds.result(frames, lost_us, measured.max_us))

    @property
    def lacks_times(self) -> bool:
        answered = self._received > self._damaged_but_received or self._untimed > 0
        return answered and self.worst_us is None and self._figures_us is None

    @property
    def unanswered_at_the_end(self) -> int:
        return max(0, (self.transmitted or self._frames.count) - self._frames.up_to_last_reply)

    @property
    def lost_before_the_last_reply(self) -> int:
        return self._frames.up_to_last_reply - self._replies - self._untimed + self._wrong_data

    def result(self) -> Measurement | None:
        """None without a frame. Without a reply, the maximum is 0."""
        sent, received = self._frames.count, self._replies + self._untimed
        if self.transmitted is not None:
            sent, received = self.transmitted, self._received - self._damaged_but_received
        if not sent:
            return None
        intact = max(0, min(sent, received - self._wrong_data))
        counted = Measurement(
            ROUND_TRIPS,
            max_us=0.0,
            samples=intact,
            period_us=self._period_us,
            duration_s=self._lasted_s,
            lost_frames=sent - intact,
            duplicates=self._duplicates,
        )
        return self._with_histogram(self._with_figures(counted))

    def _with_figures(self, counted: Measurement) -> Measurement:
        if self._figures_us:
            least, mean, most = self._figures_us
            # The summary is exact where the lines are rounded.
            most = most if most >= self._at_least_us else self.worst_us or most
            return counted._replace(min_us=min(least, most), avg_us=mean, max_us=most)
        if self._replies and self.worst_us is not None:
            mean = round(self._sum_us / self._replies, 3)
            return counted._replace(min_us=self._least_us, avg_us=mean, max_us=self.worst_us)
        return counted

    def _with_histogram(self, measured: Measurement) -> Measurement:
        # A signal can end busybox inside its last line. With more missing, lines were cut out.
        unseen = self._received - self._damaged_but_received - self._replies
        if not self._replies or unseen > 1:
            return measured
        histogram = self._tally.measurement(ROUND_TRIPS).histogram
        assert histogram is not None
        buckets = _up_to(histogram.buckets, measured.max_us)
        histogram = histogram._replace(buckets=tuple(buckets), overflow=max(0, unseen))
        return measured._replace(histogram=histogram)


def _up_to(buckets: tuple[tuple[float, int], ...], max_us: float) -> Iterator[tuple[float, int]]:
    yield from (bucket for bucket in buckets if bucket[0] < max_us)
    if at_the_maximum := sum(count for edge, count in buckets if edge >= max_us):
        yield max_us, at_the_maximum


class Ping(LineReader):
    MARK = re.compile(
        rf"{_HEADING.pattern}|bytes from .{{1,300}}seq=[0-9]|[0-9] packets transmitted"
    )

    def reset(self) -> None:
        self._log = PingLog(self.transcript.period_us)

    def feed(self, line: str) -> None:
        if self._log.belongs_to_next(line):
            self.finish()
        self._log.feed(line)

    def result(self) -> Measurement | None:
        if self._log.broken_off:
            raise self.transcript.fault("ping's output ends inside a row of figures")
        if self._log.lacks_times:
            raise self.transcript.fault(
                "ping got replies, but the log has no round-trip time",
                "Give ping's complete output. With -s below 16 it takes no times.",
            )
        measured = self._log.result()
        return measured and self._log.with_peaks(measured)
