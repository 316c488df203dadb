"""An audit in Prometheus's text format, for node_exporter's textfile collector."""

from datetime import datetime

from rttune import __version__
from rttune.audit.results import WEIGHTS, WORST_FIRST, Audit
from rttune.audit.verdicts import Impact
from rttune.facts.summary import summarise_host
from rttune.render.prometheus import metric, scalar


def audit_prometheus(audit: Audit, time: datetime, fail_on: Impact = "major") -> str:
    """No label holds a finding, so a check that starts to fail changes values and adds no series.

    The time is a value, because the collector refuses a file whose samples carry timestamps.
    """
    case, counts = audit.case, audit.counts
    info = {
        "version": __version__,
        "profile": case.profile.name,
        "kernel": summarise_host(case.facts).kernel or "",
        "rt_cpus": str(case.cpus.realtime),
    }
    checks = [({"check": r.check.id, "layer": r.check.layer}, r) for r in audit.results]
    gauges = (
        metric("audit_info", "What was audited, and by which rttune. Always 1.", [(info, 1)]),
        scalar(
            "audit_timestamp_seconds", "When the audit ran, in Unix time.", int(time.timestamp())
        ),
        scalar(
            "audit_exit_code",
            "0 when nothing fails, 1 on findings, 3 when the evidence is incomplete.",
            audit.exit_code(fail_on),
        ),
        scalar(
            "audit_readiness",
            "The weighted share of judged checks that pass, 0 to 100. Absent when none was judged.",
            audit.readiness,
        ),
        metric(
            "audit_checks",
            "How many checks have each status.",
            [({"status": status}, counts[status]) for status in WORST_FIRST],
        ),
        metric(
            "check_status",
            "1 for the status that a check has, 0 for the others.",
            [
                (labels | {"status": status}, int(result.status == status))
                for labels, result in checks
                for status in WORST_FIRST
            ],
        ),
        metric(
            "check_weight",
            "A check's impact: 5 is critical, 3 major and 1 minor.",
            [(labels, WEIGHTS[result.impact]) for labels, result in checks],
        ),
    )
    return "".join(gauges)
