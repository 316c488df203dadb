"""A search for the terminal: its plan, its progress and its result."""

from collections.abc import Sequence

from rttune.audit.grouping import grouped
from rttune.campaign.model import Campaign
from rttune.campaign.search_result import SearchResult, on_in_profile
from rttune.campaign.views import search_wording, wording
from rttune.campaign.views.forest_terminal import add_forest
from rttune.campaign.views.progress import progress_of
from rttune.campaign.views.terminal import add_caveats, add_next_step, add_terms
from rttune.latency.views.run_terminal import plot_width
from rttune.latency.wording import describe_seconds
from rttune.render.page import Page, Span, styled
from rttune.tuning.views.journal_terminal import add_campaign

_VERDICT_STYLES = {"helps": "bold green", "harms": "bold red", "given up": "yellow"}


def _add_not_tried(page: Page, campaign: Campaign) -> None:
    if campaign.search and campaign.search.not_tried:
        page.heading("Not tried")
        reasons = campaign.search.not_tried
        for reason, names in grouped(reasons, lambda name: reasons[name]).items():
            page.paragraph(", ".join(names), indent=2)
            page.paragraph(reason, "dim", 4)


def search_plan_page(campaign: Campaign, notes: Sequence[str]) -> Page:
    search, experiment = campaign.search, campaign.experiment
    assert search and experiment
    page, given = Page(), on_in_profile(campaign)
    page.field("Profile", wording.describe_profile(campaign))
    page.heading("Settings to try", "all are off at the starting point")
    for candidate in search.candidates:
        how = "takes a boot" if candidate.boot else "switched while running"
        now = ", on in your profile" if candidate.name in given else ""
        page.hanging([(f"  {candidate.name}  ", "bold")], how + now, "dim")
        page.paragraph(candidate.title, indent=4)
        page.field("Cost", search_wording.describe_cost(candidate), width=6, indent=4)
    _add_not_tried(page, campaign)
    page.notes(notes)
    page.blank()
    page.field("Runs", wording.describe_runs(campaign))
    reboots = campaign.reboots_left
    how_many = f"up to about {reboots:,}, by rttune, without asking again" if reboots else "none"
    page.field("Reboots", how_many, "bold")
    if {one.boot for one in search.candidates} == {True, False}:
        pace = campaign.pace
        usual = int(experiment.time_s // (pace.reboot_s + 2 * pace.trial_s))
        page.field("", f"about {usual:,} if two runs share each boot, as they do at first")
    page.field("Time", f"{describe_seconds(experiment.time_s)}, or less if all is decided", "bold")
    where = f" to {search.profile_path}" if search.profile_path else ""
    page.field(
        "At the end",
        f"The machine is put back as it is now. A profile is written{where}, which has on only "
        "what was shown to help and then confirmed.",
    )
    return page


def _add_settings(page: Page, result: SearchResult) -> None:
    page.heading("Settings")
    for row in result.rows:
        verdict = (search_wording.describe_verdict(row), _VERDICT_STYLES.get(row.verdict, ""))
        label: list[Span | str] = [(f"  {row.candidate.name}  ", "bold"), verdict, "  "]
        page.hanging(label, search_wording.describe_evidence(row), "dim")
        cost = search_wording.describe_cost(row.candidate)
        page.paragraph(f"{row.candidate.title.removesuffix('.')}. Cost: {cost}.", "dim", 4)
        if note := search_wording.setting_note(result, row):
            page.paragraph(note, indent=4)


def _add_kernels(page: Page, result: SearchResult) -> None:
    page.blank()
    headings = [("Kernels", "bold underline"), *styled(("runs", "avg us", "max us", ""), "dim")]
    rows = [
        [f"  {row.release}", *search_wording.kernel_cells(result, row)] for row in result.kernels
    ]
    page.table([headings, *rows], "<>>><")
    page.paragraph(search_wording.KERNEL_NOTE, "dim")


def search_page(result: SearchResult, width: int | None = None) -> Page:
    page = Page()
    add_campaign(page, progress_of(result.status))
    add_search_table(page, result)
    add_search_findings(page, result, width or plot_width())
    add_next_step(page, result.status)
    return page


def add_search_table(page: Page, result: SearchResult) -> None:
    campaign, experiment = result.status.campaign, result.experiment
    add_terms(page, campaign)
    if reboots := experiment.reboots:
        page.field("Reboots", f"{reboots:,} made")
    add_caveats(page, result.representative, search_wording.NOT_REPRESENTATIVE, experiment.caveats)
    _add_settings(page, result)
    _add_not_tried(page, campaign)
    if any(kernel.figures for kernel in result.kernels):
        _add_kernels(page, result)


def add_search_findings(page: Page, result: SearchResult, width: int) -> None:
    if entries := search_wording.forest_entries(result):
        title = "Effects" if result.status.over else "Effects so far"
        add_forest(page, title, entries, width)
        for note in search_wording.method_notes(result):
            page.paragraph(note, "dim")
    conclusions = list(search_wording.conclusions(result))
    if conclusions:
        page.blank()
    for label, text, command in conclusions:
        page.field(label, text, "bold" if label == "Result" else "")
        page.command(command or "")
