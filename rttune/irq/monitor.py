"""Reading a host's interrupts into a matrix, once or again and again."""

import time
from collections.abc import Callable

from rttune.audit.irq_affinity import is_listed
from rttune.audit.rule import Case
from rttune.errors import RttuneError, as_user_error
from rttune.facts.interrupts import INTERRUPTS, InterruptRow, Interrupts, InterruptsParser, increase
from rttune.facts.irqs import Irq, read_irqs
from rttune.host.base import NoEvidence
from rttune.host.udev import irq_devices
from rttune.irq.matrix import IrqMatrix, MatrixRow


class IrqMonitor:
    """The first ``read`` gives counts since boot; each later one adds the rise since the last."""

    def __init__(self, case: Case, clock: Callable[[], float] = time.monotonic) -> None:
        self._case = case
        self._clock = clock
        self._parser = InterruptsParser()
        self._devices = irq_devices(case.facts.host)
        self._last: tuple[Interrupts, float] | None = None
        self._fired: set[str] = set()

    def follow(self, case: Case) -> None:
        """Go on with another profile or CPU plan for the same host."""
        self._case = case

    def read(self) -> IrqMatrix:
        case, now = self._case, self._clock()
        table = self._read_counters()
        gains, seconds = {}, None
        if self._last is not None:
            gains, seconds = increase(self._last[0], table), now - self._last[1]
            self._fired.update(gains)
        # The counters of a dump stand still, so it has no rates however often it is read.
        self._last = (table, now) if case.facts.host.live else None
        irqs = {irq.row.id: irq for irq in read_irqs(case.facts.host, table, case.refused_irqs)}

        def matrix_row(row: InterruptRow, irq: Irq | None) -> MatrixRow:
            active = any(row.counts) if seconds is None else row.id in self._fired
            counters = (row.id, row.name, row.counts, active, gains.get(row.id))
            if irq is None:
                return MatrixRow(*counters)
            return MatrixRow(
                *counters,
                allowed=irq.allowed,
                effective=irq.effective,
                unmovable=irq.unmovable,
                workload=is_listed(case, irq),
                device=self._devices.get(irq.number),
            )

        rows = tuple(matrix_row(row, irqs.get(row.id)) for row in table.rows)
        label = case.facts.host.label
        return IrqMatrix(table.cpus, rows, table.machine_wide, case.cpus, label, seconds)

    def _read_counters(self) -> Interrupts:
        host = self._case.facts.host
        remedy = (
            "Run rttune on the host itself, with /proc mounted and readable."
            if host.live
            else "Take a dump that holds it with 'rttune snapshot -o FILE'."
        )
        with as_user_error(NoEvidence, remedy=remedy):
            table = self._parser.read(host)
        if table is None:
            raise RttuneError(f"{INTERRUPTS} does not exist.", remedy)
        return table


def matrix_if_any(case: Case) -> IrqMatrix | None:
    try:
        return IrqMonitor(case).read()
    except RttuneError:
        return None
