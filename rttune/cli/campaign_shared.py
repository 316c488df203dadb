"""What the commands of a campaign and of a search have in common."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from rttune.audit.results import EXIT_OK
from rttune.campaign import running, store
from rttune.campaign.model import Campaign, CampaignStatus
from rttune.campaign.results import result_for
from rttune.campaign.search_result import SearchResult
from rttune.campaign.shared_steps import CampaignHooks
from rttune.campaign.stage_table import StageTable
from rttune.campaign.views.document import campaign_document
from rttune.campaign.views.progress import describe_progress
from rttune.campaign.views.search_document import search_document
from rttune.campaign.views.search_terminal import search_page
from rttune.campaign.views.terminal import campaign_page
from rttune.campaign.views.wording import reference_studies
from rttune.cli import asking, options
from rttune.cli.measure import guest_options, period_option
from rttune.cli.output import Destination, print_page
from rttune.cli.probe_options import probe_options
from rttune.cli.progress import watching
from rttune.host.base import Host
from rttune.host.signals import handling
from rttune.render.page import Page
from rttune.tuning.subject import Subject, open_subject

FORMATS = ("table", "json", "html")

run_options = options.together(
    options.load_option(
        help="cpu, memory, io, a stress-ng stressor, or none. Repeatable. Default: the profile's.",
    ),
    period_option,
    probe_options,
    guest_options,
)
reboot_option = click.option(
    "--reboot", is_flag=True, help="Restart the machine and resume unattended."
)
force_option = click.option("--force", is_flag=True, help="Go on although a workload is running.")


def chosen_subject(chosen: options.HostOptions, dry_run: bool, yes: bool) -> Subject:
    host = options.open_host(None) if dry_run else options.open_writable_host()
    asking.require_answer(yes or dry_run, "change this machine")
    return open_subject(host, chosen.profile, chosen.rt_cpus)


def show_only(subject: Subject, planned: Campaign, page: Page, target: Destination) -> int:
    if target.format == "table":
        target.show(page)
    else:
        write(result_for(subject.case.facts.host, CampaignStatus(planned, "planned")), target)
    click.echo("\nNothing was changed.", err=True)
    return EXIT_OK


def ask_and_begin(
    planned: Campaign, guest_kernel: Path | None, page: Page, yes: bool, target: Destination
) -> int:
    print_page(page, stderr=True)
    if yes:
        click.echo(err=True)
    else:
        asking.ask(f"Start this {planned.kind}?")
    host = options.open_writable_host()
    with campaign_hooks() as hooks:
        running.start(host, planned, guest_kernel, hooks)
    return conclude(host, planned, target)


@contextmanager
def campaign_hooks() -> Iterator[CampaignHooks]:
    """A lost connection changes nothing. Ctrl-C and SIGTERM pause the campaign."""
    with handling(signal.SIG_IGN, signal.SIGHUP), watching() as observer:
        yield CampaignHooks(observer, watching, asking.uninterrupted)


def one_line(found: CampaignStatus) -> str:
    return f"Campaign {found.campaign.id}: {describe_progress(found)}"


def conclude(host: Host, worked_on: Campaign, target: Destination) -> int:
    result = result_for(host, store.status_of(host, worked_on))
    on_screen = target.path is None and target.format == "table"
    # The terminal may be gone. The campaign is stored, and a file is written all the same.
    with suppress(OSError):
        click.echo("" if on_screen else one_line(result.status), err=True)
    with suppress(OSError):
        write(result, target)
    return result.exit_code


def write(result: SearchResult | StageTable, target: Destination, reference: bool = False) -> None:
    if isinstance(result, SearchResult):
        _write_search(result, target)
        return
    studies = reference_studies(result.status.campaign) if reference else ()
    if target.format == "json":
        target.write_json(campaign_document(result, studies))
    elif target.format == "html":
        from rttune.campaign.views.html import campaign_html

        target.write(campaign_html(result, studies))
    else:
        target.show(campaign_page(result, studies))


def _write_search(result: SearchResult, target: Destination) -> None:
    if target.format == "json":
        target.write_json(search_document(result))
    elif target.format == "html":
        from rttune.campaign.views.search_html import search_html

        target.write(search_html(result))
    else:
        target.show(search_page(result))
