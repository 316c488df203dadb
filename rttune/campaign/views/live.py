"""A campaign or a search as the app shows it while it lasts, and the plan of going on with it."""

from rttune.campaign.model import Campaign, CampaignStatus
from rttune.campaign.polling import PolledCampaign
from rttune.campaign.search_result import SearchResult
from rttune.campaign.views import search_terminal, search_wording, terminal, wording
from rttune.campaign.views.progress import describe_estimate, progress_of
from rttune.latency.wording import describe_seconds
from rttune.render.page import Page
from rttune.text import plural
from rttune.tuning.resume_unit import UNIT
from rttune.tuning.views.journal_terminal import add_campaign

_BAR_CELLS = 30


def _add_bar(page: Page, campaign: Campaign) -> None:
    if campaign.current or campaign.experiment is None:
        done, whole = sum(stage.over for stage in campaign.stages), len(campaign.stages)
        share, words = done / whole, f"{done} of {plural(whole, 'stage')} done"
    else:
        spent_s, time_s = campaign.experiment.spent_s, campaign.experiment.time_s
        share = min(1, spent_s / time_s)
        words = f"{share:.0%} of {describe_seconds(round(time_s))} used"
    full = round(share * _BAR_CELLS)
    bar = ("━" * full, "cyan"), ("─" * (_BAR_CELLS - full), "dim")
    page.line(("Progress".ljust(11), "dim"), *bar, f"  {words}")


def _trial_in_hand(campaign: Campaign) -> str | None:
    experiment = campaign.experiment
    if experiment is None or experiment.going_back or (trial := experiment.next_trial) is None:
        return None
    what = "looking for the cause of a failure" if experiment.fault_isolation else "a trial"
    return f"{what} with {', '.join(trial.on) or 'nothing on'}"


def _next_step(status: CampaignStatus) -> str | None:
    match status.state:
        case "waiting for a reboot" if status.campaign.terms.reboot:
            return "It resumes by itself after the reboot. If none comes, r goes on."
        case "waiting for a reboot":
            return "Reboot, then r goes on. Or r now, and let it reboot by itself."
        case "waiting for you":
            return "Do what its stage asks for, then r goes on. r can also leave that out."
        case "paused" | "stopped":
            return "r goes on, and x undoes all of it."
        case "aborting":
            return "The abort is not complete. If nothing is at work on it, x finishes it."
    return None


def _outcome(polled: PolledCampaign) -> str | None:
    result = polled.result
    if isinstance(result, SearchResult):
        said = search_wording.conclusions(result)
        return next((one.text for one in said if one.label == "Result"), None)
    outcome = wording.describe_outcome(result)
    return outcome and wording.labelled(outcome, result.representative)


def headline_page(polled: PolledCampaign, offers_keys: bool) -> Page:
    """What stays in view: how far it has come, and what it does, needs or has found."""
    page, status = Page(), polled.status
    add_campaign(page, progress_of(status))
    if not status.over:
        _add_bar(page, status.campaign)
    if polled.pausing:
        page.field("Now", "pausing: a run is cut short, an apply is finished first")
    elif status.state == "running" and (trial := _trial_in_hand(status.campaign)):
        page.field("Now", trial)
    if status.state == "stopped" and status.campaign.problem:
        page.field("Problem", status.campaign.problem, "bold red")
    if offers_keys and (step := _next_step(status)):
        page.field("Next", step, "bold")
    if outcome := _outcome(polled):
        page.field("Result", outcome, "bold")
    return page


def result_pages(polled: PolledCampaign, width: int) -> tuple[Page, Page]:
    """The table and the effects, to stand side by side or one above the other."""
    result, table, effects = polled.result, Page(), Page()
    if isinstance(result, SearchResult):
        search_terminal.add_search_table(table, result)
        search_terminal.add_search_findings(effects, result, width)
    else:
        terminal.add_stage_figures(table, result, width)
        terminal.add_stage_findings(table, result)
        terminal.add_stage_plots(effects, result, width)
    return table, effects


def describe_extent(campaign: Campaign) -> str:
    """In one line, for beside the button that agrees to it."""
    time = describe_estimate(campaign.seconds_left)
    reboots = plural(campaign.reboots_left, "reboot") if campaign.reboots_left else "no reboot"
    if campaign.reboots_left:
        reboots += " by rttune" if campaign.terms.reboot else " by you"
    return f"{'Up to' if campaign.experiment else 'It takes'} {time}, {reboots}"


def add_who_runs_it(page: Page) -> None:
    page.field("Runs in", f"{UNIT}, so it goes on when you quit or the connection is lost")


def add_abort_terms(page: Page, status: CampaignStatus, rolls_back: bool) -> None:
    if rolls_back:
        page.blank()
    else:
        page.paragraph("Nothing of it is in effect just now.")
    if status.state == "running":
        page.paragraph("It stops in good order first. What it applies until then is undone too.")
    page.paragraph("Its results stay, but it cannot be resumed. An abort never reboots.")


def resume_plan_page(campaign: Campaign) -> Page:
    page = Page()
    terminal.add_terms(page, campaign)
    who = wording.who_reboots(campaign)
    reboots = f"up to about {campaign.reboots_left:,}, {who}" if campaign.reboots_left else "none"
    page.field("Reboots", reboots, "bold")
    page.field("Time", describe_estimate(campaign.seconds_left), "bold")
    if campaign.terms.force:
        page.field("Workload", "it goes on although one runs")
    if campaign.terms.skip_manual:
        page.field("By hand", "such steps are left out")
    add_who_runs_it(page)
    return page
