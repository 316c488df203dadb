"""Numbers, clock times and units as logs write them."""

import re

from rttune.errors import RttuneError
from rttune.text import printable

COUNT = r"[0-9]{1,19}"
# The tools never group thousands, so a comma in their output is a locale's decimal mark.
NUMBER = r"-?[0-9]{1,19}(?:[.,][0-9]{1,12})?"
CLOCK = r"[0-9]{1,6}:[0-9]{2}:[0-9]{2}"

_SECONDS = ("s", "sec", "secs", "second", "seconds")
MICROSECONDS_IN = {
    **{
        prefix + second: scale
        for scale, prefixes in ((1e-3, "n nano"), (1.0, "u micro"), (1e3, "m milli"))
        for prefix in prefixes.split()
        for second in _SECONDS
    },
    **dict.fromkeys(_SECONDS, 1e6),
}
_NUMBER = re.compile(NUMBER)


def number(text: str) -> float:
    return float(text.replace(",", "."))


def numbers(text: str) -> list[float] | None:
    """A row of numbers, or None when it is empty or holds anything else."""
    words = text.split()
    return (
        [number(word) for word in words] if words and all(map(_NUMBER.fullmatch, words)) else None
    )


def clock_seconds(text: str, days: str = "0") -> float:
    hours, minutes, seconds = map(float, text.split(":"))
    return int(days) * 86400 + hours * 3600 + minutes * 60 + seconds


def unit_named(word: str) -> float:
    """How many microseconds the unit is that the user has named."""
    micro = word.strip().casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    if micro not in MICROSECONDS_IN:
        raise RttuneError(
            f"'{printable(word)}' is not a unit of time.", "Pass --unit ns, us, ms or s."
        )
    return MICROSECONDS_IN[micro]


def unit_name(scale: float) -> str:
    return next(name for name in ("ns", "us", "ms", "s") if MICROSECONDS_IN[name] == scale)


def scaled(value: float, scale: float) -> float:
    """In microseconds, without the noise of binary fractions."""
    return round(value * scale, 6)
