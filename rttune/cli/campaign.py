from typing import Any

import click

from rttune.audit.results import EXIT_OK
from rttune.campaign import aborting, planning, running, store
from rttune.campaign.model import Campaign
from rttune.campaign.results import result_for
from rttune.campaign.resuming import ResumeRequest
from rttune.campaign.views.terminal import campaign_plan_page
from rttune.cli import asking, options
from rttune.cli import campaign_shared as shared
from rttune.cli.campaign_search import search
from rttune.cli.consent import allow_option
from rttune.cli.output import Destination, terminal
from rttune.cli.rollback import conclude_rollback
from rttune.tuning.campaign_lock import is_running
from rttune.tuning.rollback import RollbackPlan, RolledBack
from rttune.tuning.views import journal_terminal

_going_on_options = options.together(
    shared.reboot_option,
    click.option("--skip-manual", is_flag=True, help="Leave out what has to be done by hand."),
    shared.force_option,
    options.target_options(*shared.FORMATS),
)


@click.group()
def campaign() -> None:
    """Measure a baseline, then tune one stage at a time and measure after each.

    The stages are firmware and kernel, boot arguments, host, and QEMU and KVM. Exits 0 if the
    last one keeps the budget, 1 if not, and 3 while the campaign is unfinished or when its runs
    are not representative. 'search' tries single settings instead.

    \b
    Examples:
      sudo rttune campaign start --profile kvm-host --reboot
      sudo rttune campaign search --time 12h --reboot -o tuned.toml
    """


campaign.add_command(search)


@campaign.command()
@options.live_host_options
@allow_option
@options.skip_option
@options.seconds_option("duration", "Of each run. Default: what the profile asks for a sign-off.")
@click.option(
    "--repeat",
    type=click.IntRange(1, planning.MOST_RUNS),
    metavar="N",
    default=planning.DEFAULT_REPEAT,
    show_default=True,
    help="Runs of each stage, for its figures.",
)
@options.seconds_option(
    "time", "For paired trials after the stages, which tell change from chance."
)
@options.seconds_option(
    "settle", "Quiet time before a stage's runs, and a trial's.", default=planning.DEFAULT_SETTLE
)
@shared.run_options
@click.option("--on-top", is_flag=True, help="Start from the tuning that is applied already.")
@options.dry_run_option
@options.yes_option
@_going_on_options
def start(
    chosen: options.HostOptions,
    allow: frozenset[str],
    skip: tuple[str, ...],
    on_top: bool,
    dry_run: bool,
    yes: bool,
    target: Destination,
    **terms: Any,
) -> int:
    """Show the plan and the time it takes, ask once, and begin.

    It outlives a lost connection. Ctrl-C pauses it. Without --reboot it stops before each reboot,
    and says how to go on.

    \b
    Examples:
      rttune campaign start --profile kvm-host --dry-run
      sudo rttune campaign start --profile kvm-host --allow diagnostics --reboot
      sudo rttune campaign start --profile bare-metal --duration 2m --time 4h --reboot
    """
    target.check_writable()
    subject = shared.chosen_subject(chosen, dry_run, yes).allowing(allow)
    request = planning.request_for(subject, dry_run, **terms)._replace(skip=skip, on_top=on_top)
    planned, preview, guest_kernel, notes = planning.propose(subject, request)
    page = campaign_plan_page(planned, preview, notes)
    if dry_run:
        return shared.show_only(subject, planned, page, target)
    return shared.ask_and_begin(planned, guest_kernel, page, yes, target)


@campaign.command()
@options.seconds_option("time", "That much more time for trials, also for a finished one.")
@_going_on_options
@click.option("--unattended", is_flag=True, hidden=True)
def resume(target: Destination, unattended: bool, time_s: float | None, **terms: bool) -> int:
    """Go on after a reboot, a step by hand, a pause or a crash.

    --reboot, --skip-manual and --force hold for the rest of the campaign.

    \b
    Examples:
      sudo rttune campaign resume
      sudo rttune campaign resume --time 4h --reboot
    """
    target.check_writable()
    host = options.open_writable_host()
    with shared.campaign_hooks() as hooks:
        resumed = running.resume(host, hooks, ResumeRequest(time_s, **terms), unattended)
    if unattended:
        # The copy of rttune that the unit runs cannot read runs back.
        click.echo(shared.one_line(store.status_of(host, resumed)))
        return EXIT_OK
    return shared.conclude(host, resumed, target)


@campaign.command()
def pause() -> int:
    """Pause the running one, as Ctrl-C does, wherever it was started.

    The run that is cut short is made again by 'resume'. An apply is finished first.

    \b
    Example:
      sudo rttune campaign pause
    """
    paused = running.pause(options.open_writable_host())
    click.echo(f"Campaign {paused.id} pauses. 'rttune campaign resume' goes on.", err=True)
    return EXIT_OK


@campaign.command()
@click.argument("campaign_id", metavar="[ID]", type=int, required=False)
@click.option("--reference", is_flag=True, help="Add figures published for other hardware.")
@options.target_options(*shared.FORMATS)
def status(campaign_id: int | None, reference: bool, target: Destination) -> int:
    """Show the progress and result of the latest one, or ID.

    \b
    Examples:
      rttune campaign status
      rttune campaign status --reference -o campaign.html
    """
    host = options.open_host(None)
    result = result_for(host, store.status_of(host, store.require(host, campaign_id)))
    shared.write(result, target, reference)
    return result.exit_code


@campaign.command()
@click.option("--keep", is_flag=True, help="End the campaign, but leave its stages applied.")
@click.option("--force", is_flag=True, help="Restore a file even if it was edited; a copy is kept.")
@options.dry_run_option
@options.yes_option
@options.target_options("table", "json", to_file=False)
def abort(keep: bool, force: bool, dry_run: bool, yes: bool, target: Destination) -> int:
    """Stop the latest one, and roll back only what it applied.

    It never reboots. Exits 1 if something is left over, in which case it can be run again, and 3
    if the rest takes a reboot.

    \b
    Example:
      sudo rttune campaign abort
    """
    host = options.open_host(None) if dry_run else options.open_writable_host()
    chosen, done = store.require(host), None
    undoing = aborting.plan_abort(host, chosen, keep)
    if not aborting.is_abortable(host, chosen, undoing):
        click.echo(f"Campaign {chosen.id} is {chosen.ended}: nothing to abort.", err=True)
    else:
        if not dry_run:
            asking.require_answer(yes, "abort the campaign")
        if undoing:
            page = journal_terminal.undoing_page(undoing)
            terminal(stderr=target.format == "json").print(page, crop=False)
        if not dry_run:
            done = _abort(chosen, keep, force, yes)
    undoing = done.undoing if done else undoing or RollbackPlan((), (), False)
    return conclude_rollback(target, undoing, done, dry_run)


def _abort(chosen: Campaign, keep: bool, force: bool, yes: bool) -> RolledBack | None:
    host = options.open_writable_host()
    if not yes:
        fate = "keep its stages" if keep and not chosen.search else "roll it back"
        asking.ask(f"Abort campaign {chosen.id} and {fate}?")
    if is_running(host):
        click.echo("Waiting for the campaign to stop in good order ...", err=True)
    done = aborting.abort(host, chosen, asking.uninterrupted, keep, force)
    if done is None:
        fate = "What it applied stays" if keep else "It had nothing applied"
        click.echo(f"Campaign {chosen.id} is aborted. {fate}.", err=True)
    return done
