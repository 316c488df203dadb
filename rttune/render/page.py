"""Building blocks of terminal output: tables, and wrapped lines behind a label, at any width."""

import io
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

from rttune.text import printable

# An audit and an apply print pages without tables, and do not wait for rich to load.
if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions, RenderableType, RenderResult

MAX_WIDTH = 110
_FILE_WIDTH = 100
# A figure is never cut or folded to fit: a table that is too wide runs past the edge.
_TABLE_WIDTH = 1 << 20
Span = tuple[str, str]  # text and its style
Cells = Sequence[Span | str]


class Page:
    """Lines of plain text. Nothing on it is markup, and control characters are spelled out."""

    def __init__(self) -> None:
        self._rows: list[tuple[tuple[Span, ...], str, str, bool]] = []

    def line(self, *spans: Span | str) -> None:
        """Short parts on one line, never wrapped."""
        self._rows.append((_spans(spans), "", "", False))

    def blank(self) -> None:
        self.line()

    def hanging(self, label: Iterable[Span | str], text: str, style: str = "") -> None:
        """Text that wraps beside its label."""
        self._rows.append((_spans(label), printable(text), style, True))

    def field(
        self, name: str, text: str, style: str = "", width: int = 11, indent: int = 0
    ) -> None:
        self.hanging([(" " * indent + name.ljust(width), "dim")], text, style)

    def paragraph(self, text: str, style: str = "", indent: int = 0) -> None:
        self.hanging([" " * indent], text, style)

    def heading(self, title: str, aside: str = "") -> None:
        self.blank()
        self.line((title, "bold underline"), (aside and f"  {aside}", "dim"))

    def bullets(self, texts: Iterable[str], style: str = "", indent: int = 2) -> None:
        for text in texts:
            self.hanging([(" " * indent + "- ", style or "dim")], text, style)

    def notes(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.blank()
            self.hanging([("Note  ", "bold yellow")], text)

    def command(self, text: str, indent: int = 2) -> None:
        """Commands stay on their lines, so that they can be copied."""
        for line in text.splitlines():
            self.line(" " * indent, (line, "cyan"))

    def table(
        self,
        rows: Sequence[Cells],
        align: str = "",
        *,
        indent: int = 0,
        min_widths: Sequence[int] = (),
        wrap: bool = False,
    ) -> None:
        """Columns as ``aligned`` sets them. With ``wrap``, the last one wraps beside the others."""
        lines = aligned([row[:-1] for row in rows] if wrap else rows, align, min_widths)
        for line, row in zip(lines, rows, strict=True):
            if wrap and (last := _spans(row)[-1])[0]:
                self.hanging([" " * indent, *line], *last)
            else:
                self.line(" " * indent, *_trimmed(line))

    def spans(self, width: int) -> Iterator[Span]:
        """The whole page as it is set at this width, line ends included."""
        for label, text, style, wraps in self._rows:
            yield from label
            if wraps:
                indent = sum(len(part) for part, _ in label)
                yield from _wrapped(text, style, indent, min(width, MAX_WIDTH))
            yield "\n", ""

    def __rich_console__(self, console: "Console", options: "ConsoleOptions") -> "RenderResult":
        from rich.segment import Segment
        from rich.style import Style

        for text, style in self.spans(options.max_width):
            yield Segment(text, Style.parse(style) if style else None)


def styled(cells: Iterable[str], style: str) -> list[Span]:
    return [(cell, style) for cell in cells]


def aligned(
    rows: Iterable[Cells], align: str = "", min_widths: Sequence[int] = ()
) -> list[list[Span]]:
    """A line for each row, all equally wide, with a gap after every column.

    ``align`` has a ``<`` or a ``>`` for each column; further columns follow its last one.
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2, 0, 0), collapse_padding=False, pad_edge=True)
    for row in rows:
        table.add_row(*(Text.assemble(span) for span in _spans(row)))
    for column, side, width in zip_longest(table.columns, align, min_widths):
        if column is not None:
            column.justify = "right" if (side or align[-1:]) == ">" else "left"
            column.min_width = width
    console = Console(file=io.StringIO(), width=_TABLE_WIDTH)
    return [
        [(part.text, str(part.style) if part.style else "") for part in line if part.text]
        for line in console.render_lines(table, pad=False)
        if table.columns
    ]


def _trimmed(line: Sequence[Span]) -> list[Span]:
    """Without the spaces at its end."""
    kept = list(line)
    while kept and not kept[-1][0].strip():
        kept.pop()
    return [*kept[:-1], *((text.rstrip(), style) for text, style in kept[-1:])]


def as_text(renderable: "RenderableType") -> str:
    """For a file: no colour, and a width that does not depend on the terminal."""
    if isinstance(renderable, Page):
        return "".join(text for text, _ in renderable.spans(_FILE_WIDTH))
    from rich.console import Console

    buffer = io.StringIO()
    Console(file=buffer, width=_FILE_WIDTH, color_system=None).print(renderable, crop=False)
    return buffer.getvalue()


def _spans(parts: Iterable[Span | str]) -> tuple[Span, ...]:
    pairs = ((part, "") if isinstance(part, str) else part for part in parts)
    return tuple((printable(text), style) for text, style in pairs)


def _wrapped(text: str, style: str, indent: int, width: int) -> Iterator[Span]:
    room = max(width - indent, 20)
    lines = [text] if len(text) <= room else textwrap.wrap(text, room, break_on_hyphens=False)
    for number, line in enumerate(lines):
        if number:
            yield "\n" + " " * indent, ""
        yield line, style


def describe_time(time: str) -> str:
    return f"{time[:16].replace('T', ' ')} UTC"
