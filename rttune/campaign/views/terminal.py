"""A campaign for the terminal: its plan, its progress and its stage table."""

from collections.abc import Sequence

from rttune.campaign.model import Campaign, CampaignStage, CampaignStatus
from rttune.campaign.stage_table import StageRow, StageTable
from rttune.campaign.views import wording
from rttune.campaign.views.forest_terminal import DIRECTION_STYLES, add_forest
from rttune.campaign.views.progress import describe_estimate, describe_phase, progress_of
from rttune.latency.published import Study
from rttune.latency.views import compare_terminal
from rttune.latency.views.compare_terminal import cell
from rttune.latency.views.histogram_terminal import series_mark
from rttune.latency.views.run_terminal import not_representative, plot_width
from rttune.latency.wording import figure
from rttune.render.page import Page, Span, styled
from rttune.text import plural
from rttune.tuning.outcomes import Preview
from rttune.tuning.views.journal_terminal import add_campaign
from rttune.tuning.views.plan_terminal import plan_page

_ADVICE_STYLES = {"keep": "bold green", "roll back": "bold red", "rolled back": "dim"}
_TITLE_WIDTH = 21


def _add_steps_by_hand(page: Page, stage: CampaignStage, indent: int) -> None:
    for check, instruction in stage.by_hand.items():
        page.paragraph(check, "bold", indent)
        page.paragraph(instruction, indent=indent + 2)


def _describe_stage(campaign: Campaign, stage: CampaignStage) -> str:
    waits = stage.by_hand and not campaign.terms.skip_manual
    parts = (
        "waits for you" if waits else None,
        f"fixes {', '.join(stage.planned)}" if stage.planned else None,
        "reboots" if stage.plans_reboot else None,
        "pins the guest, under FIFO and in locked memory" if stage.name == "qemu" else None,
        "measures" if stage.always_measured or stage.planned or waits else "nothing to change",
        "leaves out what has to be done by hand" if stage.by_hand and not waits else None,
    )
    return "; ".join(filter(None, parts))


def add_terms(page: Page, campaign: Campaign) -> None:
    page.field("Profile", wording.describe_profile(campaign))
    page.field("Runs", wording.describe_runs(campaign))


def campaign_plan_page(
    campaign: Campaign, preview: Preview, notes: Sequence[str], scrolls: bool = False
) -> Page:
    """The plan of the whole apply, and in which order that is carried out."""
    page = plan_page(preview, scrolls=scrolls)
    page.heading("Stages", "each keeps the ones before it")
    for stage in campaign.stages:
        title = (f"  {stage.title:<{_TITLE_WIDTH}}", "bold")
        page.hanging([title], _describe_stage(campaign, stage))
        if not campaign.terms.skip_manual:
            _add_steps_by_hand(page, stage, 4)
    page.notes(notes)
    page.blank()
    page.field("Runs", wording.describe_runs(campaign))
    who = wording.who_reboots(campaign)
    reboots = f"{campaign.reboots_left or 'none'} foreseen (at most one a stage), {who}"
    if campaign.reboots_for_trials:
        reboots = f"up to about {campaign.reboots_left:,} (one for each stage and trial), {who}"
    page.field("Reboots", reboots, "bold")
    waits = not campaign.terms.skip_manual and any(stage.by_hand for stage in campaign.stages)
    yours = ", plus the steps by hand" if waits else ""
    page.field("Time", describe_estimate(campaign.seconds_left) + yours, "bold")
    return page


def _cells(row: StageRow) -> list[Span]:
    assert row.figures is not None
    figures, change = row.figures, row.change
    return [
        cell(figures.min_us, figure),
        cell(figures.avg_us, lambda us: figure(round(us, 1))),
        cell(figures.max_us, figure, "bold"),
        cell(figures.overruns, "{:,}".format),
        cell(figures.spread, wording.describe_spread),
        cell(change, wording.describe_share),
        cell(
            change and change.direction, wording.describe_direction, DIRECTION_STYLES[row.direction]
        ),
    ]


def add_caveats(
    page: Page, representative: bool | None, warning: str, caveats: Sequence[str]
) -> None:
    if representative is False:
        page.blank()
        page.line(not_representative())
        page.paragraph(warning, "bold")
    page.bullets(caveats, "yellow")


def _add_figures(page: Page, table: StageTable, width: int) -> None:
    add_caveats(page, table.representative, wording.NOT_REPRESENTATIVE, table.caveats)
    headings = styled(("min", "avg", "max", "overruns", "spread", "change", "verdict"), "dim")
    rows = [
        (f"{series_mark(at)[0]} {row.stage.title}", _cells(row))
        for at, row in enumerate(table.measured)
    ]
    compare_terminal.add_table(page, [("Latency in us", headings), *rows], width)
    page.blank()
    for note in wording.method_notes(table):
        page.paragraph(note, "dim")


def _add_stage(page: Page, table: StageTable, row: StageRow) -> None:
    stage, advice = row.stage, row.advice
    applied = f" (apply {stage.apply_id})" if stage.apply_id is not None else ""
    word = (advice.action, _ADVICE_STYLES[advice.action]) if advice else None
    phase = (describe_phase(table.status, stage), "")
    page.line((f"  {stage.title:<{_TITLE_WIDTH}}", "bold"), word or phase, (applied, "dim"))
    if advice:
        page.paragraph(advice.reason, indent=4)
    if evidence := wording.describe_evidence(table, row):
        page.paragraph(evidence, indent=4)
    for problem in stage.problems:
        page.paragraph(problem, "bold red", 4)
    for note in wording.stage_notes(table, row):
        page.paragraph(note, "dim", 4)
    if advice and (command := wording.rollback_command(row)):
        page.line(("    To undo it and all after it: ", "dim"), (command, "cyan"))
    if stage.phase == "by hand" and not table.status.over:
        _add_steps_by_hand(page, stage, 4)


def _add_conclusion(page: Page, table: StageTable) -> None:
    if outcome := wording.describe_outcome(table):
        page.blank()
        page.field("Result", wording.labelled(outcome, table.representative), "bold")
    if advice := wording.describe_advice(table):
        page.field("Advice", advice[0], "bold")
        page.command(advice[1] or "", 11)
    if trials := wording.describe_trials_to_make(table):
        page.field("Undecided", trials[0])
        page.command(trials[1], 11)


def add_next_step(page: Page, status: CampaignStatus) -> None:
    if status.state == "stopped" and status.campaign.problem:
        page.blank()
        page.field("Problem", status.campaign.problem, "bold red")
    if step := wording.next_step(status):
        page.blank()
        page.paragraph(step[0], "bold")
        page.command("\n".join(step[1]))


def campaign_page(
    table: StageTable, studies: Sequence[Study] = (), width: int | None = None
) -> Page:
    page, width = Page(), width or plot_width()
    add_campaign(page, progress_of(table.status))
    add_stage_figures(page, table, width)
    add_stage_plots(page, table, width)
    if studies:
        compare_terminal.add_published(page, studies, width)
    add_stage_findings(page, table)
    add_next_step(page, table.status)
    return page


def add_stage_figures(page: Page, table: StageTable, width: int) -> None:
    add_terms(page, table.status.campaign)
    if table.measured:
        _add_figures(page, table, width)


def add_stage_plots(page: Page, table: StageTable, width: int) -> None:
    campaign = table.status.campaign
    if len(table.measured) > 1 and table.status.over:
        compare_terminal.add_plot(page, table.comparison.runs, width)
        if campaign.terms.repeat > 1:
            repeats = plural(campaign.terms.repeat, "run")
            page.paragraph(f"Each curve is the worst of its stage's {repeats}.", "dim")
    if entries := wording.forest_entries(table):
        add_forest(page, "Paired trials", entries, width)


def add_stage_findings(page: Page, table: StageTable) -> None:
    page.heading("Stages")
    for row in table.rows:
        _add_stage(page, table, row)
    _add_conclusion(page, table)
