"""``rttune fleet``. Hosts run this module too, from a zip that holds neither Ansible nor jinja2."""

import os
import shlex
from collections.abc import Sequence
from typing import Any, Literal

import click

from rttune.audit.results import EXIT_OK
from rttune.cli import asking, options
from rttune.cli.consent import allow_option
from rttune.cli.output import Destination, print_page
from rttune.errors import RttuneError
from rttune.fleet import auditing, rollout
from rttune.fleet.ansible import Ansible
from rttune.fleet.documents import (
    ChangedHost,
    FleetChangeDocument,
    audit_exit_code,
    change_exit_code,
)
from rttune.fleet.groups import fleet_document
from rttune.fleet.order import Order, decode_order, subject_of
from rttune.fleet.transport import Member
from rttune.fleet.views import terminal as fleet_terminal
from rttune.host.records import as_document
from rttune.text import plural, printable, some
from rttune.tuning import applying
from rttune.tuning.views.documents import apply_document


def _inventories(
    ctx: click.Context, param: click.Parameter, given: tuple[str, ...]
) -> tuple[str, ...]:
    """Ansible also reads the variables beside an inventory."""
    folders = [os.path.dirname(path) for path in given]
    beside = [os.path.join(up, name) for up in folders for name in ("group_vars", "host_vars")]
    options.an_input(ctx, param, (*given, *beside))
    return given


_ansible_options = options.together(
    click.option(
        "-i",
        "--inventory",
        "inventories",
        multiple=True,
        metavar="INVENTORY",
        callback=_inventories,
        help="An Ansible inventory, or host names with commas. Repeatable.",
    ),
    click.option("-l", "--limit", metavar="PATTERN", help="Only these hosts or groups."),
    click.option("-b", "--become", is_flag=True, help="Become root, by default with sudo."),
    click.option(
        "--forks",
        type=click.IntRange(1),
        metavar="N",
        help="Connections at a time. Default: Ansible's.",
    ),
)
_profile_options = options.together(
    click.option(
        "--profile",
        metavar="NAME|FILE",
        help="For every host. Default: its rttune_profile in the inventory, else its applied one.",
    ),
    options.rt_cpus_option,
)


@click.group()
def fleet() -> None:
    """Audit, tune and roll back many machines over SSH, with Ansible.

    The inventory variables rttune_profile and rttune_rt_cpus choose for one host or group.

    \b
    Examples:
      rttune fleet audit -i hosts.ini --become
      rttune fleet apply -i hosts.ini --become --profile kvm-host
    """


@fleet.command()
@_ansible_options
@click.option("--from", "source", metavar="DIR", help="Read a folder of snapshots instead.")
@click.option("--save", metavar="DIR", help="Keep each host's snapshot in this folder.")
@_profile_options
@options.target_options("table", "json", "html")
def audit(
    source: str | None,
    save: str | None,
    profile: str | None,
    rt_cpus: str | None,
    target: Destination,
    **ansible: Any,
) -> int:
    """Group hosts by how their audits differ. They need only a shell.

    Exits 1 if a check fails on any host, else 3 if a host is left out or incomplete.

    \b
    Examples:
      rttune fleet audit -i hosts.ini --become --save snapshots
      rttune fleet audit --from snapshots -o fleet.html
    """
    target.check_writable()
    if profile:
        auditing.refuse_bad_profile(profile)
    if source is not None:
        if save or any(ansible.values()):
            raise RttuneError(
                "--from does not go with -i, --limit, --become, --forks or --save.",
                "Leave one of them out.",
            )
        hosts = auditing.audit_folder(source, profile, rt_cpus)
    else:
        transport = Ansible(**ansible)
        members = [member.overridden(profile, rt_cpus) for member in transport.members()]
        click.echo(f"Reading {plural(len(members), 'host')}.", err=True)
        hosts = auditing.audit_hosts(transport, members, save)
    document = fleet_document(hosts)
    if target.format == "json":
        target.write_json(document)
    elif target.format == "html":
        from rttune.fleet.views.html import fleet_html

        target.write(fleet_html(document))
    else:
        target.show(fleet_terminal.fleet_page(document))
    return audit_exit_code(document["hosts"])


@fleet.command()
@_ansible_options
@_profile_options
@options.only_option
@options.skip_option
@allow_option
@click.option("--runtime-only", is_flag=True, help="Change nothing that outlasts a reboot.")
@click.option("--canary", metavar="HOST", help="The host to try first. Default: the first one.")
@click.option(
    "--batch",
    type=click.IntRange(1),
    default=5,
    metavar="N",
    help="Hosts in each stage after the canary. Default: 5.",
)
@options.dry_run_option
@options.yes_option
@options.target_options("table", "json", to_file=False)
def apply(
    profile: str | None,
    rt_cpus: str | None,
    only: tuple[str, ...],
    skip: tuple[str, ...],
    allow: frozenset[str],
    runtime_only: bool,
    canary: str | None,
    batch: int,
    dry_run: bool,
    yes: bool,
    target: Destination,
    **ansible: Any,
) -> int:
    """Tune one canary, then the rest in batches, until a host fails.

    Hosts need Python 3.10 or newer. Each keeps its own journal, and none is rebooted. Exits 1 if
    a host or a check fails, else 3 if a host was left out or needs a reboot.

    \b
    Examples:
      rttune fleet apply -i hosts.ini -b --profile kvm-host --dry-run
      rttune fleet apply -i hosts.ini -b --profile kvm-host --canary cell7
    """
    transport = Ansible(**ansible)
    asking.require_answer(yes or dry_run, "change these hosts")
    members = [member.overridden(profile, rt_cpus) for member in transport.members()]
    members = rollout.canary_first(members, canary)
    request = applying.ApplyRequest(only, skip, "runtime-only" if runtime_only else "persistent")
    order = Order(allow=allow, request=request, dry_run=dry_run)
    words = rollout.apply_words(members, order)
    if dry_run:
        hosts = rollout.preview_apply(transport, words)
    else:
        _confirm_stages(members, order, batch, yes)
        hosts = rollout.apply_in_stages(transport, words, batch, _announce)
    _show(target, "apply", dry_run, hosts)
    if changed := [host.name for host in hosts if host.ids]:
        undo = ["rttune", "fleet", "rollback"]
        for inventory in ansible["inventories"]:
            undo += ["-i", inventory]
        if ansible["become"]:
            undo.append("--become")
        undo += ["--limit", ",".join(changed)]
        click.echo(f"To undo this: {printable(shlex.join(undo))}", err=True)
    return change_exit_code(hosts)


@fleet.command()
@_ansible_options
@click.option("--all", "everything", is_flag=True, help="Undo every apply that is in effect.")
@options.dry_run_option
@options.yes_option
@options.target_options("table", "json", to_file=False)
def rollback(
    everything: bool, dry_run: bool, yes: bool, target: Destination, **ansible: Any
) -> int:
    """Undo the last apply on each host, going on past failures.

    Exits 1 if something is left over, else 3 if a host is unreachable or needs a reboot.

    \b
    Examples:
      rttune fleet rollback -i hosts.ini --become --limit cell7
      rttune fleet rollback -i hosts.ini --become --all --yes
    """
    transport = Ansible(**ansible)
    asking.require_answer(yes or dry_run, "roll back these hosts")
    members = transport.members()
    if not dry_run:
        page = fleet_terminal.rollback_page([member.name for member in members], everything)
        print_page(page, stderr=True)
        if not yes:
            asking.ask("Roll these hosts back?")
    hosts = rollout.roll_back(transport, members, everything, dry_run)
    _show(target, "rollback", dry_run, hosts)
    return change_exit_code(hosts)


@fleet.command("target", hidden=True)
@click.argument("word")
def on_target(word: str) -> int:
    """Carry out an order on this machine. 'rttune fleet apply' runs this on each host."""
    order, target = decode_order(word), Destination("json", None)
    if order.dry_run:
        subject = subject_of(options.open_host(None), order)
        target.write_json(apply_document(applying.dry_run(subject, order.request)))
        return EXIT_OK
    subject = subject_of(options.open_writable_host(), order)
    with asking.uninterrupted():
        done = applying.carry_out(subject, order.request)
    target.write_json(apply_document(done))
    return done.exit_code


def _confirm_stages(members: Sequence[Member], order: Order, batch: int, yes: bool) -> None:
    given = [*order.request.options(), *(f"--allow={cost}" for cost in sorted(order.allow))]
    heading = f"Apply to {plural(len(members), 'host')} {shlex.join(given)}".strip()
    page = fleet_terminal.stages_page(heading, [_describe(one) for one in members], batch)
    print_page(page, stderr=True)
    if not yes:
        asking.ask("Apply to these hosts?")


def _describe(member: Member) -> str:
    cpus = f" on CPUs {member.rt_cpus}" if member.rt_cpus else ""
    return f"{member.name} ({member.profile or 'its applied profile'}{cpus})"


def _announce(hosts: Sequence[str], canary: bool) -> None:
    click.echo(printable(f"Applying to {'the canary ' if canary else ''}{some(hosts)}."), err=True)


def _show(
    target: Destination,
    command: Literal["apply", "rollback"],
    dry_run: bool,
    hosts: list[ChangedHost],
) -> None:
    if target.format == "json":
        rows = [as_document(host) for host in hosts]
        document = FleetChangeDocument(
            schema="rttune.fleet-change/1", command=command, dry_run=dry_run, hosts=rows
        )
        target.write_json(document)
    else:
        target.show(fleet_terminal.changes_page(hosts))
    if dry_run:
        click.echo("Nothing was changed.", err=True)
