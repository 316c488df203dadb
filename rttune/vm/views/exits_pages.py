"""A count of KVM exits for the terminal, as Markdown and as CSV."""

from collections.abc import Sequence

from rttune.audit.grouping import grouped
from rttune.render.escaping import csv_table, markdown_cell, markdown_table
from rttune.render.page import Cells, Page, Span, styled
from rttune.text import plural
from rttune.vm.tracing.exits import ExitReasonEntry, ExitsDocument

_VENDORS = {"intel": "Intel", "amd": "AMD", "arm64": "ARM64"}
_REASON_HEADER = ("Reason", "Exits", "Share", "Per second")
_VCPU_HEADER = ("vCPU", "Thread", "Exits", "Per second", "Mostly")
_BAR_WIDTH = 20


def _rate(rate: float | None) -> str:
    if rate is None:
        return "-"
    return "<0.1" if 0 < rate < 0.05 else f"{rate:,.1f}"


def _share(percent: float) -> str:
    return "<0.1%" if percent < 0.05 else f"{percent:.1f}%"


def _title(exits: ExitsDocument) -> str:
    return f"KVM exits {'in' if exits['pid'] is None else 'of'} {exits['source']}"


def _summary(exits: ExitsDocument) -> str:
    summary = plural(exits["total"], "exit")
    if duration_s := exits["duration_s"]:
        seconds = f"{duration_s:,.1f}" if duration_s >= 1 else f"{duration_s:.2g}"
        summary += f" in {seconds} s, {_rate(exits['per_second'])} per second"
    return summary + (f", on {_VENDORS[exits['vendor']]}." if exits["vendor"] else ".")


def _reason_row(entry: ExitReasonEntry) -> list[str]:
    figures = f"{entry['count']:,}", _share(entry["percent"]), _rate(entry["per_second"])
    return [entry["reason"], *figures]


def _checks(entry: ExitReasonEntry) -> str:
    sides = {"": entry["host_checks"], "in the guest ": entry["guest_checks"]}
    return "; ".join(side + ", ".join(checks) for side, checks in sides.items() if checks)


def _vcpu_rows(exits: ExitsDocument) -> list[list[str]]:
    rows = []
    for vcpu in exits["vcpus"]:
        number, total = "?" if vcpu["vcpu"] is None else str(vcpu["vcpu"]), vcpu["total"]
        most = [f"{reason} {count / total:.0%}" for reason, count in vcpu["reasons"].items()]
        figures = str(vcpu["thread"]), f"{total:,}", _rate(vcpu["per_second"])
        rows.append([number, *figures, ", ".join(most[:2])])
    return rows


def _bar(entry: ExitReasonEntry) -> Span:
    return "#" * round(_BAR_WIDTH * entry["percent"] / 100), "cyan"


def _add_meanings(page: Page, entries: Sequence[ExitReasonEntry]) -> None:
    for alike in grouped(entries, lambda entry: entry["kind"]).values():
        page.paragraph(", ".join(entry["reason"] for entry in alike), "bold")
        page.paragraph(alike[0]["meaning"], indent=2)
        if checks := _checks(alike[0]):
            page.field("Checks", checks, "cyan", width=8, indent=2)
    if first := next((check for entry in entries for check in entry["host_checks"]), None):
        page.blank()
        page.paragraph(f"To see what a check does: rttune explain {first}", "dim")


def exits_page(exits: ExitsDocument) -> Page:
    page = Page()
    page.paragraph(_title(exits), "bold")
    page.paragraph(_summary(exits))
    for caveat in exits["caveats"]:
        page.paragraph(caveat, "" if exits["complete"] else "yellow")
    if entries := exits["reasons"]:
        page.blank()
        reasons: list[Cells] = [[*_reason_row(entry), _bar(entry)] for entry in entries]
        page.table([styled(_REASON_HEADER, "dim"), *reasons], "<>>><")
        page.blank()
        page.table([styled(_VCPU_HEADER, "dim"), *_vcpu_rows(exits)], "<>", wrap=True)
        page.blank()
        _add_meanings(page, entries)
    return page


def exits_markdown(exits: ExitsDocument) -> str:
    lead = " ".join([_summary(exits), *exits["caveats"]])
    reasons = ([*_reason_row(e), e["meaning"], _checks(e)] for e in exits["reasons"])
    return (
        f"# {markdown_cell(_title(exits))}\n\n{markdown_cell(lead)}\n\n"
        + markdown_table([*_REASON_HEADER, "Usually means", "Checks"], reasons)
        + "\n"
        + markdown_table(_VCPU_HEADER, _vcpu_rows(exits))
    )


def exits_csv(exits: ExitsDocument) -> str:
    """A row for each reason, with a column for each vCPU."""
    header = ["Reason", "Kind", "Exits", "Percent", "Per second", "Usually means", "Checks"]
    header += [
        f"Thread {vcpu['thread']}" + ("" if vcpu["vcpu"] is None else f" (vCPU {vcpu['vcpu']})")
        for vcpu in exits["vcpus"]
    ]
    rows = (
        [
            *(entry["reason"], entry["kind"], entry["count"], entry["percent"]),
            *(entry["per_second"], entry["meaning"], _checks(entry)),
            *(vcpu["reasons"].get(entry["reason"], 0) for vcpu in exits["vcpus"]),
        ]
        for entry in exits["reasons"]
    )
    return csv_table(header, rows)
