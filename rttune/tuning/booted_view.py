"""The machine as it would be with another kernel command line, for the rules to judge."""

from contextlib import suppress
from typing import TYPE_CHECKING

from rttune.audit.rule import Case
from rttune.facts import hugepages, isolation, kernel_features, load_balancing, services, topology
from rttune.facts.base import Facts
from rttune.facts.cmdline import CMDLINE, cmdline
from rttune.host.base import NoEvidence
from rttune.host.overlay import Overlay

if TYPE_CHECKING:
    from typing_extensions import Self


class BootedView:
    """Unlike a ``StockView``, it needs no journal, which an audit has no time to load."""

    def __init__(self, real: Facts) -> None:
        self._real, self._host = real, Overlay(real.host)
        self.facts = Facts(self._host)
        if real.knows(services.units):
            with suppress(NoEvidence):
                self.facts.assume(services.units, services.units(real))

    def case(self, real: Case) -> Case:
        return real.with_facts(self.facts)

    def booted_with(self, line: str | None) -> "Self":
        """As if the kernel had been given this line."""
        if line is None:
            return self
        self._host.texts[CMDLINE] = line
        with suppress(NoEvidence):
            self.facts.assume(load_balancing.by_this_boot, load_balancing.by_this_boot(self._real))
        with suppress(NoEvidence):
            running, assumed = cmdline(self._real), cmdline(self.facts)
            if not running.has("kthread_cpus"):
                # Whatever mask kthreadd has, it is not from an argument that was taken away.
                self.facts.assume(kernel_features.obeys_kthread_cpus, False)
            if self._isolates_otherwise():
                by_flag = isolation.accepted(self.facts).by_flag
                self._host.texts[isolation.ISOLATED] = str(by_flag.get("domain", ""))
                if isolation.supports_nohz_full(self._real):
                    self._host.texts[isolation.NOHZ_FULL] = str(by_flag.get("nohz", ""))
            for node in (None, *topology.numa_nodes(self._real)):
                for size, pool in hugepages.pools(self._real, node).items():
                    if hugepages.boot_request(running, size) and not hugepages.boot_request(
                        assumed, size
                    ):
                        self._resize(pool.folder, 0)
        return self

    def _isolates_otherwise(self) -> bool:
        running, assumed = cmdline(self._real), cmdline(self.facts)
        return any(running.shown(name) != assumed.shown(name) for name in ("isolcpus", "nohz_full"))

    def _resize(self, pool: str, total: int) -> None:
        now, free = (int(self._real.host.require(f"{pool}/{n}_hugepages")) for n in ("nr", "free"))
        self._host.texts[f"{pool}/nr_hugepages"] = str(total)
        self._host.texts[f"{pool}/free_hugepages"] = str(max(0, total - (now - free)))
