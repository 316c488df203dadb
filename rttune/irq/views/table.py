"""The IRQ matrix on a terminal of any width.

It sets its own columns, since rich.table takes five times as long: too long for 20,000 IRQs.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from rttune.facts.cpuset import CpuSet
from rttune.irq.folding import Column, FoldedRow, FoldedRows, fold_columns, fold_rows
from rttune.irq.matrix import IrqMatrix
from rttune.irq.views.wording import device_marks, idle_rows, machine_wide_notes, starred_cpus
from rttune.text import plural, printable

_NUMBER_WIDTH = 6
_NARROWEST_NAME = 8
_NARROWEST_DEVICE = 14
_HEADINGS = ("IRQ", "", "Name", "Allowed", "Effective")
_NAME = _HEADINGS.index("Name")
_MARKS = {
    "W": "the workload's",
    "M": "managed or otherwise unmovable",
    "m": "managed, inferred from its name",
}


def compact(value: float) -> str:
    """At most five characters. Zero is a dot, so that the rest stands out."""
    if not value:
        return "."
    if value < 1:
        return "<1"
    if value < 99_999.5:
        return f"{value:.0f}"
    units = "kMGTPE"
    value /= 1000
    while value >= 999.5 and len(units) > 1:
        value, units = value / 1000, units[1:]
    unit = units[0]
    return f"{value:.1f}{unit}" if value < 99.95 else f"{value:.0f}{unit}"


def fit_name(text: str, width: int) -> str:
    """Cut in the middle, because names differ at both ends."""
    if cell_len(text) > width:
        tail = set_cell_size(text[::-1], (width - 1) // 2)[::-1]
        text = f"{set_cell_size(text, width - 1 - cell_len(tail))}~{tail}"
    return set_cell_size(text, width)


def _labels(line: FoldedRow, realtime: CpuSet, list_width: int) -> list[str]:
    first, count, name = line.rows[0], len(line.rows), printable(line.name)
    if not first.numbered:
        return [first.id, "", name.removesuffix(" interrupts"), "", ""]
    lists = (starred_cpus(c, realtime, list_width) or "-" for c in (line.allowed, line.effective))
    return [first.id if count == 1 else f"{count}x", device_marks(first), name, *lists]


def _device(line: FoldedRow) -> str:
    names = {row.device for row in line.rows if row.device}
    return plural(len(names), "device") if len(names) > 1 else printable("".join(names))


class _Layout(NamedTuple):
    widths: list[int]
    columns: list[Column]
    device_width: int

    def draw(self, labels: Sequence[str], numbers: Sequence[tuple[str, str]], device: str) -> Text:
        cells = [labels[0].rjust(self.widths[0])]
        cells += [
            fit_name(*cell) for cell in zip(labels[1:], self.widths[1:], strict=True) if cell[1]
        ]
        text = Text(" ".join(cells), no_wrap=True, overflow="crop")
        for number, style in numbers:
            text.append(number.rjust(_NUMBER_WIDTH), style)
        if self.device_width:
            text.append(f"  {fit_name(device, self.device_width)}")
        text.rstrip()
        return text

    def number(self, line: FoldedRow, column: Column) -> tuple[str, str]:
        value = column.total(line)
        style = "dim" if not value else "bold red" if column.realtime and line.foreign else ""
        return compact(value), style


def _lay_out(
    matrix: IrqMatrix, folded: FoldedRows, labels: Sequence[Sequence[str]], width: int
) -> _Layout:
    """CPUs get the room that short names leave; what is over goes to names, then devices."""
    widths = [max(map(cell_len, cells)) for cells in zip(_HEADINGS, *labels, strict=True)]
    longest_name, widths[_NAME] = widths[_NAME], 0
    free = width - sum(cell + 1 for cell in widths if cell)
    room = (free - min(longest_name, max(_NARROWEST_NAME, width // 4))) // _NUMBER_WIDTH
    columns = fold_columns(matrix, folded.devices, room)
    free -= len(columns) * _NUMBER_WIDTH
    widths[_NAME] = max(min(_NARROWEST_NAME, longest_name), min(longest_name, free))
    free -= widths[_NAME] + 2
    with_devices = free >= _NARROWEST_DEVICE and any(map(_device, folded.devices))
    return _Layout(widths, columns, free if with_devices else 0)


def _notes(matrix: IrqMatrix, folded: FoldedRows, columns: Sequence[Column]) -> Iterator[str]:
    lines = folded.devices + folded.kernel
    used = "".join(device_marks(line.rows[0]) for line in lines)
    legend = ["* real-time CPU, or a set with one"] if matrix.realtime else []
    legend += [f"{mark} {meaning}" for mark, meaning in _MARKS.items() if mark in used]
    if legend:
        yield "; ".join(legend) + "."
    sums = [
        f"{column.label} adds up {len(column.positions)} "
        f"{'real-time' if column.realtime else 'housekeeping'} CPUs"
        for column in columns
        if len(column.positions) > 1
    ]
    if sums:
        busiest = " (the busiest are shown)" if sums[0].startswith("*rest") else ""
        yield f"{'; '.join([sums[0] + busiest, *sums[1:]])}. --format csv has every CPU."
    folds = []
    if groups := [line for line in lines if len(line.rows) > 1]:
        queues = sum(len(line.rows) for line in groups)
        folds.append(f"{queues:,} IRQs into {plural(len(groups), 'row')} by device (Nx)")
    if folded.idle:
        folds.append(idle_rows(matrix, folded))
    if folds:
        yield f"Folded: {'; '.join(folds)}. --all shows them."
    yield from machine_wide_notes(matrix)


class IrqTable:
    """With ``fit_height``, device rows give way so that the whole frame stays on the screen."""

    def __init__(self, matrix: IrqMatrix, show_all: bool = False, fit_height: bool = False) -> None:
        self._matrix = matrix
        self._folded = fold_rows(matrix, show_all)
        self._fit_height = fit_height

    def _title(self) -> list[Text]:
        matrix = self._matrix
        unit = "since boot" if matrix.seconds is None else "per second"
        return [
            Text(f"Interrupts {unit} on {printable(matrix.source)}", "bold"),
            Text(f"Real-time: {matrix.realtime.named()} ({printable(matrix.plan.source)})"),
            Text(),
        ]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        matrix, folded, width = self._matrix, self._folded, options.max_width
        lines, realtime = folded.devices + folded.kernel, matrix.realtime
        labels = [_labels(line, realtime, max(8, width // 10)) for line in lines]
        layout = _lay_out(matrix, folded, labels, width)
        headings = [(column.label, "cyan" if column.realtime else "") for column in layout.columns]
        header = layout.draw(_HEADINGS, headings, "Device")
        header.stylize("bold")
        title = self._title()
        notes = [Text(), *(Text(note, "dim") for note in _notes(matrix, folded, layout.columns))]
        shown = list(range(len(lines)))
        if self._fit_height:
            taken = sum(len(text.wrap(console, width)) for text in title + notes) + 1
            if len(lines) > console.height - taken:
                room = max(1, console.height - taken - 1)
                kernel = shown[len(folded.devices) :]
                kernel.sort(key=lambda at: not any(lines[at].values))
                kernel = sorted(kernel[: max(room // 2, room - len(folded.devices))])
                shown = shown[: room - len(kernel)] + kernel
                notes.append(Text(f"No room for {plural(len(lines) - room, 'more row')}.", "dim"))
        yield from title
        yield header
        for at in shown:
            numbers = [layout.number(lines[at], column) for column in layout.columns]
            yield layout.draw(labels[at], numbers, _device(lines[at]))
        yield from notes
