import click

from rttune.audit.profile_files import DEFAULT_PROFILE, SHIPPED_PROFILES, shipped_profiles
from rttune.audit.results import EXIT_OK
from rttune.audit.views.terminal import add_next_steps
from rttune.cli import asking, options
from rttune.cli.consent import accept_boot_changes_option, allow_option
from rttune.cli.output import Destination, print_page
from rttune.errors import RttuneError
from rttune.host.files import write_output
from rttune.host.writable import WritableHost
from rttune.text import printable
from rttune.tuning import applying
from rttune.tuning.next_steps import after_apply
from rttune.tuning.outcomes import Preview
from rttune.tuning.plan import Mode
from rttune.tuning.preconditions import require_writable
from rttune.tuning.subject import Subject, open_subject
from rttune.tuning.views import plan_terminal


@click.command()
@options.host_options
@options.only_option
@options.skip_option
@allow_option
@options.dry_run_option
@click.option(
    "--script",
    metavar="FILE",
    callback=options.an_output,
    help="Write a POSIX script with its own undo, and change nothing; - is standard output.",
)
@click.option("--runtime-only", is_flag=True, help="Change nothing that outlasts a reboot.")
@click.option(
    "--boot-once",
    is_flag=True,
    help="Try the kernel arguments for one boot; 'rttune confirm' then keeps them.",
)
@click.option(
    "--force", is_flag=True, help="Take back at once what a running real-time workload relies on."
)
@options.yes_option
@accept_boot_changes_option
@options.target_options("table", "json", to_file=False)
def apply(
    chosen: options.HostOptions,
    only: tuple[str, ...],
    skip: tuple[str, ...],
    allow: frozenset[str],
    dry_run: bool,
    script: str | None,
    runtime_only: bool,
    boot_once: bool,
    force: bool,
    yes: bool,
    accept_boot_changes: bool,
    target: Destination,
) -> int:
    """Fix what the audit finds. It shows its plan, asks, and never reboots.

    The machine ends as the stock one plus this profile: what earlier applies did beyond that is
    taken back. Every change is journalled first, so that 'rttune rollback' can undo it.
    Exits 1 if a change did not take or a check still fails, and 3 while a reboot is pending.

    \b
    Examples:
      rttune apply --profile kvm-host --dry-run
      sudo rttune apply --profile kvm-host --allow heat,diagnostics
      rttune apply --profile bare-metal --from cell7.tar.gz --script tune.sh
    """
    if boot_once and (runtime_only or script):
        other = "--runtime-only" if runtime_only else "--script"
        raise RttuneError(f"--boot-once does not go with {other}.", "Leave one of them out.")
    mode: Mode = "runtime-only" if runtime_only else "boot-once" if boot_once else "persistent"
    request = applying.ApplyRequest(
        only, skip, mode, accept_boot_changes=accept_boot_changes, force=force
    )
    if dry_run or script or chosen.source:
        host = options.open_host(chosen.source)
        if not (dry_run or script):
            require_writable(host)
    else:
        host = options.open_writable_host()
        asking.require_answer(yes, "change this machine")
        _finish_interrupted(host, yes)
    subject = open_subject(host, chosen.profile, chosen.rt_cpus)
    if subject.by_default:
        chosen = chosen._replace(profile=_choose_profile())
        subject = open_subject(host, chosen.profile, chosen.rt_cpus)
    subject = subject.allowing(allow)
    if dry_run or script:
        planned = applying.for_script if script else applying.dry_run
        _show_only(planned(subject, request), target, script)
        return EXIT_OK
    return _change(subject, request, target, chosen, yes)


def _choose_profile() -> str:
    if not asking.has_terminal():
        raise RttuneError(
            "No profile is applied yet, and apply never guesses one.",
            f"Give --profile: {', '.join(SHIPPED_PROFILES)}, or a file.",
        )
    from rttune.audit.views.profiles import profiles_page

    print_page(profiles_page(shipped_profiles()), stderr=True)
    choice = click.Choice(SHIPPED_PROFILES, case_sensitive=False)
    return str(
        click.prompt("\nProfile", DEFAULT_PROFILE, type=choice, show_choices=False, err=True)
    )


def _finish_interrupted(host: WritableHost, yes: bool) -> None:
    if (undoing := applying.rollback_needed_first(host)) is None:
        return
    click.echo(f"Apply {undoing.apply_ids[0]} was interrupted, and is rolled back first.", err=True)
    if not yes:
        from rttune.tuning.views.journal_terminal import undoing_page

        print_page(undoing_page(undoing), stderr=True)
        asking.ask("Roll it back?")
    with asking.uninterrupted():
        applying.roll_back_interrupted(host, undoing)


def _show_only(preview: Preview, target: Destination, script: str | None) -> None:
    if script:
        from rttune.tuning.script.render import render_script

        text = render_script(preview.plan)
        if script == "-":
            target.write(text)
            return
        write_output(script, text.encode("utf-8", "surrogateescape"), 0o700)
    if target.format == "json":
        from rttune.tuning.views.documents import apply_document

        target.write_json(apply_document(preview))
    else:
        page = plan_terminal.plan_page(preview)
        plan_terminal.add_remaining(page, plan_terminal.unplanned(preview.plan), preview.plan)
        target.show(page)
    wrote = f" Wrote {printable(script)}; run it as root with 'apply' or 'undo'." if script else ""
    click.echo(f"\nNothing was changed.{wrote}", err=True)


def _change(
    subject: Subject,
    request: applying.ApplyRequest,
    target: Destination,
    chosen: options.HostOptions,
    yes: bool,
) -> int:
    def show(preview: Preview) -> None:
        if target.format == "table" or not yes:
            print_page(plan_terminal.plan_page(preview), stderr=target.format != "table")

    approved = None
    if not yes:
        approved = applying.preview(subject, request)
        show(approved)
        if approved.plan.foreign and not request.accept_boot_changes:
            asking.ask("Accept the changes of the boot menu that are not rttune's?")
        if approved.changes_anything:
            asking.ask("Apply this plan?")
    with asking.uninterrupted():
        done = applying.carry_out(subject, request, approved, show)
    if target.format == "json":
        from rttune.tuning.views.documents import apply_document

        target.write_json(apply_document(done))
    else:
        page = plan_terminal.result_page(done)
        add_next_steps(page, after_apply(done, chosen, request.options()))
        target.show(page)
    return done.exit_code
