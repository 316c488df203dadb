"""Which column of a table holds the latencies."""

import re

from rttune.errors import RttuneError, did_you_mean
from rttune.latency.readers import cells
from rttune.latency.readers.quantities import MICROSECONDS_IN
from rttune.text import printable, some

LATENCY_WORDS = {"lat", "latency", "latencies", "latenz", "jitter", "delay", "lateness"}
_COUNT_WORDS = {"count", "counts", "frequency", "hits", "occurrences", "samples"}
_PEAK_WORDS = {"max", "maximum", "worst", "peak", "wake", "wakeup", "response", "late", "wcet"}
_MILD_WORDS = {"avg", "average", "mean", "median", "mittelwert", "min", "minimum", "best"}
# A column with a unit of time and no other word than these tells when, not how late.
_CLOCK_WORDS = {
    *("t", "ts", "time", "timestamp", "stamp", "zeit", "zeitstempel", "elapsed", "uptime", "epoch"),
    *("unix", "monotonic", "start", "now", "period", "budget", "deadline", "limit", "in"),
}


def choose_column(
    header: list[str], width: int, numeric: list[int], column: str | None, place: str
) -> int:
    names = [printable(title[:60]) for title in header]
    if column is not None:
        wanted = column.strip().casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
        return _named(wanted, header, width, place)
    words = {i: set(cells.words_of(header[i])) for i in numeric if header}
    latencies = [i for i in words if words[i] & LATENCY_WORDS]
    if len(numeric) == 1:
        if header and words[numeric[0]] & _MILD_WORDS and _is_name(header[numeric[0]], width):
            raise _not_samples(names, numeric[0], place)
        return numeric[0]
    if len(latencies) == 1:
        (index,) = latencies
        rivals = any(_may_be_latency(header[i]) for i in numeric if i != index)
        # Beside a column of counts, latencies may be a histogram's buckets.
        if not rivals and not any(words[i] & _COUNT_WORDS for i in words if i > index):
            if words[index] & _MILD_WORDS:
                raise _not_samples(names, index, place)
            return index
    listed = some((f"{i + 1} ({names[i]})" if header else str(i + 1) for i in numeric), 10)
    raise RttuneError(
        f"{place}: several columns hold numbers: {listed}.",
        "Pass --column with the name or number of the one that has a latency sample in each row.",
    )


def _is_name(title: str, width: int) -> bool:
    """Above a single column may also stand a title, such as "Latency over 10 min"."""
    return width > 1 or not re.search("[0-9]", title)


def _may_be_latency(title: str) -> bool:
    words = set(cells.words_of(title))
    if words & _PEAK_WORDS:
        return True
    return bool(cells.unit_in(title) and words - _CLOCK_WORDS - MICROSECONDS_IN.keys())


def _not_samples(names: list[str], index: int, place: str) -> RttuneError:
    return RttuneError(
        f"{place}: column {index + 1} ({names[index]}) seems to sum up samples, "
        "which hides the worst.",
        f"Give each sample or the maxima. To score this column, pass --column {index + 1}.",
    )


def _named(wanted: str, header: list[str], width: int, place: str) -> int:
    titles = [title.casefold() for title in header]
    found = [i for i, title in enumerate(titles) if title == wanted]
    if not found and re.fullmatch("[0-9]{1,9}", wanted):
        if 1 <= int(wanted) <= width:
            return int(wanted) - 1
        raise RttuneError(
            f"{place}: there is no column {wanted}.", f"Columns are numbered from 1 to {width}."
        )
    found = found or [
        i
        for i, title in enumerate(titles)
        if _spelling(wanted) in (_spelling(title), _without_unit(title))
    ]
    if len(found) == 1:
        return found[0]
    shown = printable(wanted)
    if found:
        listed = some(str(i + 1) for i in found)
        raise RttuneError(
            f"{place}: columns {listed} are all called '{shown}'.", "Pass --column with a number."
        )
    names = [printable(title[:60]) for title in header[:50] if title]
    by_number = f"It has no header, so pass --column with a number from 1 to {width}."
    raise RttuneError(
        f"{place}: no column is called '{shown}'.",
        did_you_mean(shown, names) if names else by_number,
    )


def _spelling(title: str) -> list[str]:
    return re.findall(r"[^\W_]+", title)


def _without_unit(title: str) -> list[str]:
    return [word for word in _spelling(title) if word not in MICROSECONDS_IN]
