"""The items about the machine as it stands."""

from collections.abc import Sequence
from datetime import date

from rttune.audit.profile import Profile
from rttune.audit.results import Audit
from rttune.signoff.checklist import Item
from rttune.text import plural

# What the firmware's set-up decides.
FIRMWARE_ITEMS = {
    "smt": "Hyper-Threading or SMT is off, or its being on is intended",
    "frequency": "SpeedStep, Speed Shift and turbo, or their counterparts, hold the clock still",
    "c-states": "Deep core and package C-states are off",
    "smi": "Legacy USB support and other needless sources of SMIs are off",
    "virtualisation": "VT-x or AMD-V is on, and VT-d or AMD-Vi for passthrough",
}


def machine_items(audit: Audit, firmware: Item, boot_reasons: Sequence[str]) -> list[Item]:
    def listed(status: str, impact: str = "") -> list[str]:
        found = (r for r in audit.results if r.status == status and impact in ("", r.impact))
        return [f"{result.check.id}: {result.found}" for result in found]

    profile, counts = audit.case.profile, audit.counts
    pending = [f"{r.check.id} waits for a reboot" for r in audit.results if r.status == "pending"]
    tolerated = plural(counts["warn"], "warning")
    if off := [r.check.id for r in audit.results if profile.enabled(r.check.id) is False]:
        tolerated += f"; switched off: {', '.join(off)}"
    return [
        Item("checks", "No check fails", listed("fail"), tolerated, True),
        _misses(audit),
        Item(
            "unknowns",
            "No critical check is unknown",
            listed("unknown", "critical"),
            f"{counts['unknown']} unknown in all",
        ),
        Item("reboot", "No reboot is pending", [*pending, *boot_reasons]),
        _waivers(profile),
        firmware,
    ]


def declined_findings(audit: Audit) -> dict[str, list[str]]:
    """Each cost that the profile declines, with the findings that stay for want of it."""
    waived = [(r.check.id, r.fix) for r in audit.results if r.status == "waived" and r.fix]
    return {
        cost: [check for check, fix in waived if cost in fix.missing_consent]
        for cost in sorted(audit.case.profile.decline)
    }


def costs_of_major_misses(audit: Audit) -> set[str]:
    """Those that a go needs either allowed or declined."""
    misses = (result for result in audit.results if result.missed and result.impact != "minor")
    return {cost for miss in misses if miss.fix for cost in miss.fix.missing_consent}


def _misses(audit: Audit) -> Item:
    """The audit only warns of a miss whose fix lacks consent, however much it matters."""
    reasons = []
    for result in audit.results:
        if result.status == "warn" and result.impact != "minor" and result.fix:
            costs = ",".join(result.fix.missing_consent)
            reasons.append(
                f"{result.check.id}: {result.found}. Apply with --allow {costs}, "
                f"or in the profile decline {costs} or waive the check"
            )
    title = "No major miss waits for consent: each is fixed, waived or declined"
    return Item("misses", title, reasons, finding=True)


def _waivers(profile: Profile) -> Item:
    waivers, today = profile.waivers, date.today()
    expired = [f"{check}: expired on {w.until}" for check, w in waivers.items() if w.expired(today)]
    note = ", ".join(waivers) or "there is none"
    return Item("waivers", "No waiver has expired", expired, note, finding=True)
