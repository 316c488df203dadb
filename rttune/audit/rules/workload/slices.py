"""What a service needs in order to start in rttune's partition, and what keeps it outside."""

import posixpath

from rttune.audit.rule import Case
from rttune.facts.partition import SLICE
from rttune.facts.systemd_affinity import merge_cpus
from rttune.facts.unit_files import OWN_NAME, Assignment, UnitFiles

_SLICES_INSIDE = SLICE.replace(".slice", "-")


def is_partitioned(case: Case) -> bool:
    return case.profile.isolation == "partition"


def _cannot_start_inside(case: Case, unit: UnitFiles) -> bool:
    """systemd fails a service whose CPUAffinity has no CPU of its cpuset."""
    cpus = merge_cpus(value for value, _ in unit.settings.get("CPUAffinity", ()))
    return bool(cpus) and cpus.isdisjoint(case.cpus.realtime | case.cpus.helper)


def _is_read_later(path: str) -> bool:
    folder, name = posixpath.split(path)
    return folder.endswith(".d") and name > OWN_NAME


def kept_outside(case: Case, unit: UnitFiles) -> str | None:
    """The author's setting that rttune's drop-in must not, or cannot, get past."""
    if not is_partitioned(case):
        return None
    if (own := unit.last("Slice")) and own != SLICE and not own.startswith(_SLICES_INSIDE):
        return unit.origin("Slice")
    lists = unit.settings.get("CPUAffinity", ())
    afresh = any(not value and _is_read_later(path) for value, path in lists)
    return unit.origin("CPUAffinity") if afresh and _cannot_start_inside(case, unit) else None


def slice_settings(case: Case, unit: UnitFiles) -> list[Assignment]:
    """CPUAffinity lists add up, so one that keeps house outside gains the helper CPU."""
    if not is_partitioned(case) or kept_outside(case, unit):
        return []
    settings = [] if unit.last("Slice") else [Assignment("Service", "Slice", SLICE)]
    if _cannot_start_inside(case, unit):
        cpus = case.cpus.helper or case.cpus.reserved
        settings.append(Assignment("Service", "CPUAffinity", str(cpus)))
    return settings
