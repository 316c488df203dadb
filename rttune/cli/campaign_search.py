from typing import Any

import click

from rttune.campaign import planning, search_planning
from rttune.campaign.views.search_terminal import search_plan_page
from rttune.cli import campaign_shared as shared
from rttune.cli import options
from rttune.cli.consent import allow_option
from rttune.cli.output import destination
from rttune.errors import RttuneError


@click.command()
@click.option(
    "--try",
    "globs",
    multiple=True,
    metavar="GLOB",
    help="Settings or kernels to try, such as 'kvm.*'. Repeatable. Default: all that is contested.",
)
@options.seconds_option(
    "time", "The most that it may take, with its reboots.", default=search_planning.DEFAULT_TIME
)
@shared.reboot_option
@options.file_option(help="Write the profile to FILE. A copy stays with the search in any case.")
@options.live_host_options
@allow_option
@options.seconds_option("duration", "Of each run.", default=search_planning.DEFAULT_DURATION)
@options.seconds_option(
    "settle", "Quiet time before each run.", default=search_planning.DEFAULT_SETTLE
)
@shared.run_options
@options.dry_run_option
@options.yes_option
@shared.force_option
@options.format_option(*shared.FORMATS)
def search(
    globs: tuple[str, ...],
    output: str | None,
    chosen: options.HostOptions,
    allow: frozenset[str],
    dry_run: bool,
    yes: bool,
    format_name: str | None,
    **terms: Any,
) -> int:
    """Try contested settings, and write a profile with those that help.

    It shows its plan, time and reboots, and asks once. A boot setting is tried for one boot at a
    time, and only with --reboot. At the end the machine is put back as it was. Exits 0 if what
    it keeps meets the budget, 1 if not, and 3 if it is unfinished, unconfirmed or not
    representative.

    \b
    Examples:
      rttune campaign search --profile bare-metal --reboot --dry-run
      sudo rttune campaign search --time 12h --reboot -o tuned.toml
      sudo rttune campaign search --try 'kvm.*' --time 4h --ssh root@plc
    """
    if output in ("-", ""):
        raise RttuneError(
            "The profile is written at the end, when this terminal may be gone.",
            "Give -o a file, or leave it out.",
        )
    target = destination(format_name, None, shared.FORMATS)
    subject = shared.chosen_subject(chosen, dry_run, yes)
    asked = planning.request_for(subject, dry_run, repeat=1, **terms)
    planned, guest_kernel, notes = search_planning.propose(
        subject, search_planning.SearchRequest(asked, globs, allow, output)
    )
    page = search_plan_page(planned, notes)
    if dry_run:
        return shared.show_only(subject, planned, page, target)
    return shared.ask_and_begin(planned, guest_kernel, page, yes, target)
