import os

import click

from rttune.audit.advice import spare_ports
from rttune.audit.profile_files import (
    DEFAULT_PROFILE,
    SHIPPED_PROFILES,
    load_profile,
    shipped_profiles,
)
from rttune.audit.profile_template import profile_template
from rttune.audit.site_checks import load_catalogue
from rttune.audit.views.profiles import profile_page, profiles_document, profiles_page
from rttune.cli import options
from rttune.cli.output import Destination
from rttune.errors import RttuneError


@click.group()
def profile() -> None:
    """List, show and create profiles. A profile says what a machine is for.

    \b
    Example:
      rttune profile init --profile bare-metal -o cell7.toml
    """


@profile.command("list")
@options.target_options("table", "json")
def list_profiles(target: Destination) -> None:
    """List the shipped profiles.

    \b
    Example:
      rttune profile list
    """
    shipped = shipped_profiles()
    if target.format == "json":
        target.write_json(profiles_document(shipped))
    else:
        target.show(profiles_page(shipped))


@profile.command()
@click.argument("name", metavar="NAME|FILE")
@options.target_options("table", "json")
def show(name: str, target: Destination) -> None:
    """Show a profile with everything that it extends merged in.

    \b
    Example:
      rttune profile show kvm-host-max
    """
    loaded = load_profile(name, load_catalogue(options.open_host(None)))
    if target.format == "json":
        target.write_json(profiles_document([loaded]))
    else:
        target.show(profile_page(loaded))


@profile.command()
@click.option(
    "--profile",
    "extends",
    metavar="NAME|FILE",
    default=DEFAULT_PROFILE,
    show_default=True,
    help="The profile to extend.",
)
@options.rt_cpus_option
@options.from_option
@options.file_option(
    default="rttune.toml", show_default=True, help="The new profile; - is standard output."
)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def init(extends: str, rt_cpus: str | None, source: str | None, output: str, force: bool) -> None:
    """Write a commented profile with this host's CPU plan.

    \b
    Example:
      rttune profile init --profile bare-metal -o cell7.toml
    """
    if output != "-" and os.path.isfile(output) and not force:
        raise RttuneError(f"{output} already exists.", "Choose another with -o, or add --force.")
    extended = (os.path.realpath(extends + ending) for ending in ("", ".toml"))
    if extends.lower() not in SHIPPED_PROFILES and os.path.realpath(output) in extended:
        raise RttuneError(f"{output} would extend itself.", "Choose another name with -o.")
    case = options.HostOptions(extends, rt_cpus, source).open().case
    if extends.lower() not in SHIPPED_PROFILES:
        extends = os.path.relpath(extends, os.path.dirname(output) or ".")
    text = profile_template(extends, case.cpus.reserved, spare_ports(case.facts))
    Destination("toml", None if output == "-" else output).write(text)
