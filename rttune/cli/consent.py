"""The option that accepts costs."""

import click

from rttune.audit.catalogue import COSTS
from rttune.cli import options
from rttune.errors import did_you_mean


def _costs(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> frozenset[str]:
    costs = frozenset(options.names(ctx, param, given))
    for cost in costs.difference(COSTS):
        raise click.BadParameter(f"there is no cost '{cost}'. {did_you_mean(cost, COSTS)}")
    return costs


allow_option = click.option(
    "--allow",
    multiple=True,
    metavar="COST",
    callback=_costs,
    help=f"Accept a cost: {', '.join(COSTS)}. Repeatable.",
)

accept_boot_changes_option = click.option(
    "--accept-boot-changes",
    is_flag=True,
    help="Accept changes of the boot menu that are not rttune's; --yes does not.",
)
