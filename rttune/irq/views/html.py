"""The IRQ matrix, folded to a size that does not grow with the machine's."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rttune.irq.folding import Column, FoldedRow, FoldedRows, add_up, fold_columns, fold_rows
from rttune.irq.matrix import IrqMatrix
from rttune.irq.views.table import compact
from rttune.irq.views.wording import idle_rows, machine_wide_notes, starred_cpus
from rttune.text import plural

# What fits the width of a printed page, and about its height.
_COLUMNS, _ROWS = 12, 30
_LONGEST_LIST = 14
_SHADES = 4
_UNMOVABLE = {"inferred": "probably managed", "per-cpu": "per-CPU"}


class MatrixCell(NamedTuple):
    text: str
    shade: int
    intrudes: bool = False  # a device that is not the workload's, on a real-time CPU


class MatrixLine(NamedTuple):
    id: str
    name: str
    note: str
    allowed: str
    effective: str
    cells: Sequence[MatrixCell]


class IrqSection(NamedTuple):
    unit: str
    summary: str
    columns: Sequence[Column]
    groups: Sequence[tuple[str, Sequence[MatrixLine]]]
    by_cpu: Sequence[tuple[str, MatrixCell]]  # empty where every CPU has a column
    notes: Sequence[str]


def _cell(
    value: float, highest: float, intrudes: bool, scale: Callable[[float], float] = math.log1p
) -> MatrixCell:
    if not value:
        return MatrixCell("·", 0)
    shade = math.ceil(_SHADES * scale(value) / scale(highest))
    return MatrixCell(compact(value), min(shade, _SHADES), intrudes)


def _row(
    line: FoldedRow, matrix: IrqMatrix, columns: Sequence[Column], highest: float
) -> MatrixLine:
    first = line.rows[0]
    unmovable = first.unmovable and _UNMOVABLE.get(first.unmovable, "unmovable")
    return MatrixLine(
        first.id if len(line.rows) == 1 else plural(len(line.rows), "IRQ"),
        line.name,
        ", ".join(filter(None, ("workload" * first.workload, unmovable, first.device))),
        starred_cpus(line.allowed, matrix.realtime, _LONGEST_LIST),
        starred_cpus(line.effective, matrix.realtime, _LONGEST_LIST),
        [_cell(c.total(line), highest, c.realtime and line.foreign) for c in columns],
    )


def _by_cpu(lines: Sequence[FoldedRow], matrix: IrqMatrix) -> list[float]:
    return [sum(line.values[at] for line in lines) for at in range(len(matrix.cpus))]


def _cut(lines: Sequence[FoldedRow], matrix: IrqMatrix) -> list[FoldedRow]:
    """Lines past the limit are added up, the workload's apart, so that no count is lost."""
    kept, rest = list(lines[:_ROWS]), lines[_ROWS:]
    for foreign in (True, False):
        alike = [line for line in rest if line.foreign == foreign]
        if len(alike) < 2:
            kept += alike
            continue
        rows = [row for line in alike for row in line.rows]
        rows[0] = rows[0]._replace(device=None, unmovable=None if foreign else rows[0].unmovable)
        name = f"{len(alike):,} more rows, added up"
        kept.append(add_up(matrix, rows)._replace(name=name))
    return kept


def _summary(matrix: IrqMatrix, folded: FoldedRows) -> str:
    size = f"{plural(sum(row.numbered for row in matrix.rows), 'IRQ')} on "
    size += plural(len(matrix.cpus), "CPU")
    if not matrix.realtime:
        return f"{size}. None of the CPUs is real-time."
    realtime = matrix.realtime_first()[: len(matrix.realtime)]
    reached = sum(
        any(map(matrix.values(row).__getitem__, realtime))
        for line in folded.devices
        if line.foreign
        for row in line.rows
    )
    subject = plural(reached, "device IRQ") if reached else "No device IRQ"
    period = "since boot" if matrix.seconds is None else "in the last interval"
    return f"{size}. {subject} outside the workload fired on a real-time CPU {period}."


def _notes(matrix: IrqMatrix, folded: FoldedRows, columns: Sequence[Column]) -> Iterator[str]:
    if matrix.seconds is None and any(line.foreign for line in folded.devices):
        yield "The counts include what fired before an IRQ was moved."
    for column in columns:
        if len(column.positions) > 1:
            kind = "real-time" if column.realtime else "housekeeping"
            yield f"{column.label} adds up {len(column.positions):,} {kind} CPUs."
    if folded.idle:
        yield f"Left out: {idle_rows(matrix, folded)}."
    yield from machine_wide_notes(matrix)


def irq_section(matrix: IrqMatrix) -> IrqSection:
    folded = fold_rows(matrix, show_all=False)
    columns = fold_columns(matrix, folded.devices, _COLUMNS)
    groups = []
    for title, lines in (("Devices", folded.devices), ("Per-CPU interrupts", folded.kernel)):
        if shown := _cut(lines, matrix):
            highest = max((column.total(line) for line in shown for column in columns), default=0)
            groups.append((title, [_row(line, matrix, columns, highest) for line in shown]))
    by_cpu = []
    if len(columns) < len(matrix.cpus) and folded.devices:
        totals = _by_cpu(folded.devices, matrix)
        foreign = _by_cpu([line for line in folded.devices if line.foreign], matrix)
        realtime, highest = matrix.realtime, max(totals)
        for cpu, total, intruding in zip(matrix.cpus, totals, foreign, strict=True):
            cell = _cell(total, highest, cpu in realtime and intruding > 0, scale=float)
            by_cpu.append((f"*{cpu}" if cpu in realtime else str(cpu), cell))
    unit = "Counts since boot" if matrix.seconds is None else "Interrupts per second"
    notes = list(_notes(matrix, folded, columns))
    return IrqSection(unit, _summary(matrix, folded), columns, groups, by_cpu, notes)
