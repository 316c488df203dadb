"""Whether a run was made on the machine as it is now."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from rttune.audit import configuration as config
from rttune.audit.results import Audit
from rttune.facts import machine
from rttune.facts.cpuset import MAX_CPUS, parse_list
from rttune.latency.run import Run

# The workload is stopped for a run, and these follow it.
_WORKLOAD_CHECKS = (
    "isol.tasks",
    "sched.foreign-rt-tasks",
    "sched.kthread-priority",
    "mem.hugepages",
    "mem.swap",
    "irq.thread-priority",
    "link.irq-priority",
    "link.napi-threads",
)
_PLAN = "real-time CPUs"


class _Recorded(NamedTuple):
    """The machine as a run's audit has it."""

    values: dict[str, str]
    statuses: dict[str, str]


def identity(audit: Audit) -> dict[str, str]:
    """The configuration with the host's name, since a record goes wherever its disk is cloned."""
    host = machine.hostname(audit.case.facts)
    return config.configuration(audit) | ({"host": host} if host else {})


class CurrentMachine:
    """The machine as its audit has it now, to hold runs against."""

    def __init__(self, audit: Audit, firmware: Mapping[str, str] | None = None) -> None:
        """A setting of the ``firmware`` that one side lacks is no gap: it is often not read."""
        self.audit = audit
        self._now = _Recorded(identity(audit), config.statuses(audit))
        self._now.values.update(firmware or {})

    def differences(self, run: Run) -> tuple[list[str], list[str]]:
        """What has changed since the run, and what cannot be compared."""
        if (then := _recorded(run)) is None:
            return ["it does not record the configuration that it was made on"], []
        with suppress(KeyError, ValueError):
            # A run on some of the real-time CPUs is one of several that add up.
            if parse_list(then.values[_PLAN], MAX_CPUS - 1) <= self.audit.case.cpus.realtime:
                then.values[_PLAN] = self._now.values[_PLAN]
        return _changes(then, self._now), _gaps(then, self._now, self.audit)


def _recorded(run: Run) -> _Recorded | None:
    """A run's file may have been edited, and its audit is only partly validated on reading."""
    audit = run.audit or {}
    try:
        values = {key: str(value) for key, value in audit["configuration"].items()}
        if host := audit["host"]["name"]:
            values["host"] = str(host)
        statuses = {
            check["id"]: config.evidence_of(check["status"], bool(check.get("fix")))
            for check in audit["checks"]
        }
    except (KeyError, TypeError, AttributeError):
        return None
    return _Recorded(values, statuses) if values else None


def _follows_workload(check: str) -> bool:
    return check in _WORKLOAD_CHECKS or check.startswith(("vm.", "workload."))


def _changes(then: _Recorded, now: _Recorded) -> list[str]:
    ignored = list(filter(_follows_workload, now.statuses))
    changes = [
        *config.changed_values(then.values, now.values),
        *config.changed_verdicts(then.statuses, now.statuses, ignored),
    ]
    return [str(change) for change in changes]


def _gaps(then: _Recorded, now: _Recorded, audit: Audit) -> list[str]:
    """What only one side tells, so that a change in it would not show."""
    essentials = ("host", *config.ESSENTIALS)
    not_now = [name for name in essentials if name in then.values and name not in now.values]
    not_then = [name for name in essentials if name in now.values and name not in then.values]
    critical = (result.check.id for result in audit.results if result.impact == "critical")
    not_then += [
        check
        for check in critical
        if then.statuses.get(check) == "unknown" and now.statuses[check] != "unknown"
        if not _follows_workload(check) and check not in config.MOMENTARY_CHECKS
    ]
    sides = (("when it was made", not_then), ("now", not_now))
    return [f"unknown {when}: {', '.join(names)}" for when, names in sides if names]
