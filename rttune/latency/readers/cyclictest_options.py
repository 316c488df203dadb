"""What a cyclictest command line says that its output does not."""

import re
from typing import NamedTuple

_COMMAND = re.compile(r"\bcyclictest((?:[ \t]+-[^|;&>]{0,1000}))")
# Only letters that take no argument can stand before another in one word.
_FLAGS = r"(?<!\S)-[mMnNqrRsSuvx]{0,12}"
_NANOSECONDS = re.compile(rf"{_FLAGS}N|--nsecs\b")
_INTERVAL = re.compile(rf"(?:{_FLAGS}i|--interval=?) *([0-9]{{1,10}})")
_DISTANCE = re.compile(rf"(?:{_FLAGS}d|--distance=?) *([0-9]{{1,10}})")
_HISTOGRAM = re.compile(rf"{_FLAGS}[hH]|--hist(?:ogram|ofall)")
# A variable or a further line may hold more options.
_UNSEEN = re.compile(r"[$`\\]")
_DEFAULT_DISTANCE_US = 500.0


class Options(NamedTuple):
    nanoseconds: bool = False
    interval_us: float | None = None
    distance_us: float | None = None  # each thread's interval is this much longer than the last
    complete: bool = False  # what is not given has its default

    def intervals_us(self, first_us: float | None, threads: int) -> list[float] | None:
        if not first_us or (self.distance_us is None and threads > 1):
            return None
        return [first_us + index * (self.distance_us or 0) for index in range(threads)]


def options_in(line: str) -> Options | None:
    command = _COMMAND.search(line) if "cyclictest" in line else None
    if command is None:
        return None
    words, complete = command[1], not _UNSEEN.search(command[1])
    interval, distance = _INTERVAL.search(words), _DISTANCE.search(words)
    distance_us = float(distance[1]) if distance else _DEFAULT_DISTANCE_US if complete else None
    return Options(
        bool(_NANOSECONDS.search(words)),
        float(interval[1]) if interval else None,
        0.0 if _HISTOGRAM.search(words) else distance_us,
        complete,
    )
