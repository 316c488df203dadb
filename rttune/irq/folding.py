"""Folding the rows and CPUs of a large IRQ matrix until a person can take it in."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rttune.facts.cpuset import CpuSet
from rttune.facts.irqs import device_of
from rttune.irq.matrix import IrqMatrix, MatrixRow

_SMALLEST_GROUP = 3


class FoldedRow(NamedTuple):
    """One row, or the queues of one device added up."""

    rows: Sequence[MatrixRow]
    name: str
    values: Sequence[float]
    allowed: CpuSet
    effective: CpuSet

    @property
    def foreign(self) -> bool:
        return self.rows[0].foreign


class Column(NamedTuple):
    label: str
    positions: Sequence[int]  # in IrqMatrix.cpus
    realtime: bool

    def total(self, line: FoldedRow) -> float:
        return sum(map(line.values.__getitem__, self.positions))


class FoldedRows(NamedTuple):
    devices: list[FoldedRow]
    kernel: list[FoldedRow]  # the timer, IPIs and other rows that every CPU has
    idle: list[MatrixRow]


def _union(sets: Iterable[CpuSet | None]) -> CpuSet:
    return CpuSet(frozenset[int]().union(*filter(None, sets)))


def add_up(matrix: IrqMatrix, rows: Sequence[MatrixRow]) -> FoldedRow:
    active = [matrix.values(row) for row in rows if row.active] or [matrix.values(rows[0])]
    return FoldedRow(
        rows,
        device_of(rows[0].name) if len(rows) > 1 else rows[0].name,
        [sum(column) for column in zip(*active, strict=True)],
        _union(row.allowed for row in rows),
        _union(row.effective for row in rows),
    )


def _grouped(rows: Iterable[MatrixRow]) -> list[list[MatrixRow]]:
    groups: dict[object, list[MatrixRow]] = {}
    for row in rows:
        key = (device_of(row.name), row.unmovable, row.workload) if row.numbered else row.id
        groups.setdefault(key, []).append(row)
    return [
        part
        for group in groups.values()
        for part in ([group] if len(group) >= _SMALLEST_GROUP else [[row] for row in group])
    ]


def fold_rows(matrix: IrqMatrix, show_all: bool) -> FoldedRows:
    """Unless all is shown, devices that have reached a real-time CPU come first."""
    folded = FoldedRows([], [], [])
    for rows in [[row] for row in matrix.rows] if show_all else _grouped(matrix.rows):
        if not show_all and not any(row.active or row.workload for row in rows):
            folded.idle.extend(rows)
        elif rows[0].numbered and rows[0].unmovable != "per-cpu":
            folded.devices.append(add_up(matrix, rows))
        else:
            folded.kernel.append(add_up(matrix, rows))
    if not show_all:
        # Counts since boot decide in a watch too, so that rows do not jump with every frame.
        realtime = matrix.realtime_first()[: len(matrix.realtime)]
        folded.devices.sort(
            key=lambda line: (
                -sum(sum(map(row.counts.__getitem__, realtime)) for row in line.rows),
                int(line.rows[0].id),
            )
        )
    return folded


def fold_columns(matrix: IrqMatrix, devices: Sequence[FoldedRow], room: int) -> list[Column]:
    """At most ``room`` columns, or two. Housekeeping CPUs fold first, then quiet real-time ones."""
    order, count = matrix.realtime_first(), len(matrix.realtime)
    realtime = [Column(f"*{matrix.cpus[at]}", [at], True) for at in order[:count]]
    others = [Column(str(matrix.cpus[at]), [at], False) for at in order[count:]]
    if len(order) > room and len(others) > 1:
        others = [Column("HK", order[count:], False)]
    if len(realtime) + len(others) <= room or len(realtime) < 2:
        return realtime + others
    rows = [row for line in devices for row in line.rows if row.active]
    by_load = sorted(order[:count], key=lambda at: -sum(row.counts[at] for row in rows))
    kept = max(0, room - len(others) - 1)
    busiest = [column for column in realtime if column.positions[0] in by_load[:kept]]
    return [*busiest, Column("*rest" if busiest else "*RT", by_load[kept:], True), *others]
