"""The lines, cells and values of a table that a person or a spreadsheet saved."""

import csv
import re
from collections.abc import Iterable
from typing import Literal

from rttune.latency.readers.quantities import MICROSECONDS_IN

# A space stands for any run of blanks, and the empty string for a single column.
Delimiter = str
DecimalMark = Literal[".", ","] | None

LARGEST_US = 1e15

_UNIT = "|".join(sorted(MICROSECONDS_IN, key=len, reverse=True))
_VALUE = re.compile(
    rf"'?([-+]?[.,]?[0-9][0-9.,' ]{{0,60}}?(?:e[-+]?[0-9]{{1,3}})?) *({_UNIT})?", re.I
)
_MISSING = re.compile(r"[-+]?(?:nan|inf|infinity)|n/?a|null|none|-+|#(?:n/a|[a-z/0]+[!?])", re.I)
_OFF_SCALE = re.compile(
    rf"[<>~\u2264\u2265]=? ?[0-9][0-9.,]{{0,30}} ?(?:{_UNIT})?|[0-9][0-9.,]{{0,30}}\+", re.I
)
_FAILURE = re.compile(
    r"timed?[ _-]?out|over(?:flow|run|range|load)?|ovf|ovl|miss(?:ed|ing)?|lost|late|drop(?:ped)?"
    r"|err(?:or)?|fail(?:ed|ure)?|invalid|stall(?:ed)?|skip(?:ped)?|\?+",
    re.I,
)
_SUMMARY = re.compile(
    r"(?:grand |sub)?(?:totals?|sum(?:me)?|gesamt|mean|average|avg|mittelwert|median|min(?:imum)?"
    r"|max(?:imum)?|count|std\.? ?(?:dev)?|stdev|p[59][0-9.]{1,5}|[0-9.]{2,7}%)[:=]?",
    re.I,
)
_SPACED_UNIT = re.compile(rf"(?<=[0-9]) (?=(?:{_UNIT})(?!\S))", re.I)
_SPACED_BRACKET = re.compile(r" (?=[\[(])")
_RULE = re.compile(r"[\s,;|\"]*|[\s|:+]*[-=][-=\s|:+]{2,}")
_ASIDE = re.compile(
    r"#|//|```|~~~|sep=.$|[$%] |\$$|(?:\(\S+\) )?\[?[\w.-]+@[\w.-]+[: ]\S*[$#%](?: |$)", re.I
)
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+)?")
_EITHER_WAY = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_BRACKETED = re.compile(r"[\[(]\s*(?:in )?([a-z]{1,12})\s*[\])]", re.I)


def is_filler(line: str) -> bool:
    """A blank row, or one that only draws a line."""
    return len(line) < 1000 and bool(_RULE.fullmatch(line))


def is_aside(line: str) -> bool:
    """A comment, a shell prompt or a Markdown fence. A spreadsheet's #N/A is none of them."""
    line = line.strip()
    return bool(_ASIDE.match(line)) and not _MISSING.match(line)


def split(line: str, delimiter: Delimiter) -> list[str]:
    line = line.strip(" ")
    if not delimiter:
        return [line.strip().strip('"').strip()]
    if delimiter == " ":
        joined = _SPACED_BRACKET.sub("", _SPACED_UNIT.sub("", " ".join(line.split())))
        return joined.split()
    if delimiter == "|":
        line = line.strip("|")
    cells = line.split(delimiter)
    if '"' in line and len(line) < csv.field_size_limit():
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def quantity(cell: str) -> tuple[str, float | None] | None:
    """The digits of a value, and the microseconds in the unit after them."""
    match = _VALUE.fullmatch(cell)
    if match is None or (" " in match[1] and not _GROUPED.fullmatch(match[1])):
        return None
    return match[1], MICROSECONDS_IN.get((match[2] or "").casefold())


def is_value(cell: str) -> bool:
    """A number, or what programs write in place of one."""
    if found := quantity(cell):
        return found[0].count(".") + found[0].count(",") < 2 or bool(_GROUPED.fullmatch(found[0]))
    return bool(_MISSING.fullmatch(cell) or _OFF_SCALE.fullmatch(cell))


def is_failure(cell: str) -> bool:
    """A word that programs write for a sample that they did not get."""
    return bool(_FAILURE.fullmatch(cell))


def is_summary(label: str) -> bool:
    """The label of a row that sums up the others."""
    return bool(_SUMMARY.fullmatch(label.strip()))


def proven_mark(cells: Iterable[str]) -> DecimalMark:
    """The mark that a column's values prove, if any does."""
    for text in (found[0] for cell in cells if (found := quantity(cell))):
        if _EITHER_WAY.fullmatch(text):
            continue
        grouped = _GROUPED.fullmatch(text)
        if grouped and grouped[1] in ".,":
            return "." if grouped[1] == "," else ","
        if "," in text or "." in text:
            return "," if "," in text else "."
    return None


def to_number(digits: str, mark: DecimalMark, usual: DecimalMark) -> float:
    """Raises ValueError with the end of a sentence about the value.

    Without a known ``mark``, only the ``usual`` one is taken for decimal before three digits.
    """
    if _EITHER_WAY.fullmatch(digits):
        if mark is None and digits[-4] != usual:
            kind = "comma" if "," in digits else "point"
            raise ValueError(f"may have a decimal {kind} or a thousands separator")
        if mark and mark not in digits:
            digits = digits.replace(",", "").replace(".", "")
    elif grouped := _GROUPED.fullmatch(digits):
        digits = digits.replace(grouped[1], "")
    try:
        return float(digits.replace(",", "."))
    except ValueError:
        raise ValueError("is not a number") from None


def words_of(heading: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(heading)]


def unit_in(heading: str) -> float | None:
    """The unit of ``latency_us``, ``latencyNs`` or ``Latency [ms]``."""
    for word in _BRACKETED.findall(heading):
        if word.lower() in MICROSECONDS_IN:
            return MICROSECONDS_IN[word.lower()]
    for words in (re.findall(r"[a-z]+", heading.lower()), words_of(heading)):
        # After a figure, a unit belongs to that figure: "period 1 ms".
        if words and words[-1] in MICROSECONDS_IN:
            after_figure = re.search(rf"[0-9] ?{words[-1]}\W*$", heading[-40:], re.I)
            return None if after_figure else MICROSECONDS_IN[words[-1]]
    return None
