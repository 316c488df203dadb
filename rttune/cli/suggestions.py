"""What the shell offers for the value of an option or an argument."""

import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple

import click
from click.shell_completion import CompletionItem

from rttune.errors import RttuneError
from rttune.host.base import Host
from rttune.host.live import LiveHost
from rttune.text import printable

if TYPE_CHECKING:
    from rttune.tuning.journal import Transaction

Words = Mapping[str, str]  # each word, and what the shell may show beside it


def _profiles(host: Host) -> Words:
    from rttune.audit.profile_files import shipped_profiles

    return {profile.name: profile.description for profile in shipped_profiles()}


def _checks(host: Host) -> Words:
    from rttune.audit.catalogue import shipped_checks
    from rttune.audit.site_checks import load_catalogue

    catalogue = shipped_checks()
    with suppress(RttuneError):
        catalogue = load_catalogue(host)
    return {check.id: check.title for check in catalogue.values()}


def _costs(host: Host) -> Words:
    from rttune.audit.catalogue import COSTS

    return dict.fromkeys(COSTS, "")


def _loads(host: Host) -> Words:
    return dict.fromkeys(("cpu", "memory", "io"), "")


def _firmware_items(host: Host) -> Words:
    from rttune.signoff.machine import FIRMWARE_ITEMS

    return dict.fromkeys(FIRMWARE_ITEMS, "")


def _units(host: Host) -> Words:
    return dict.fromkeys(("ns", "us", "ms", "s"), "")


def _described(transactions: "list[Transaction]") -> Words:
    return {
        str(each.id): f"{each.time} {each.kind} {each.profile}, {each.state}"
        for each in reversed(transactions)
    }


def _applies(host: Host) -> Words:
    from rttune.tuning.journal import read_journal

    return _described(read_journal(host))


def _applies_in_effect(host: Host) -> Words:
    from rttune.tuning.journal import read_journal
    from rttune.tuning.rollback import open_transactions

    return _described(open_transactions(read_journal(host)))


def _runs(host: Host) -> Words:
    from rttune.latency.store import LAST, stored_runs

    runs = stored_runs()
    words = {LAST: "the newest run"} if runs else {}
    for run in runs:
        if run.label:
            words.setdefault(run.label, f"run {run.id}")
    return words | {run.id: run.label or run.measurement.tool for run in runs if run.id}


def _watches(host: Host) -> Words:
    from rttune.latency.store import LAST, result_folders, stored_files

    ids = {path.stem: "a watch" for path in stored_files(result_folders("watches"))}
    return ids and {LAST: "the newest record"} | ids


class Offer(NamedTuple):
    words: Callable[[Host], Words] | None = None
    paths: Literal["file", "dir"] | None = None
    is_list: bool = False  # several words may be joined by commas


_FILE, _FOLDER, _RUN = Offer(paths="file"), Offer(paths="dir"), Offer(_runs, "file")
# A placeholder in the help means the same in every command.
BY_METAVAR = {
    "FILE": _FILE,
    "SOURCE": _FILE,
    "INVENTORY": _FILE,
    "[NAME|PID|FILE]": _FILE,
    "DIR": _FOLDER,
    "FOLDER": _FOLDER,
    "NAME|FILE": Offer(_profiles, "file"),
    "CHECK": Offer(_checks),
    "GLOB": Offer(_checks, is_list=True),
    "COST": Offer(_costs, is_list=True),
    "ITEM": Offer(_firmware_items, is_list=True),
    "UNIT": Offer(_units),
    "RUN": _RUN,
    "FILE|ID|last": Offer(_watches, "file"),
}
# For those whose placeholder does not tell: by command and parameter.
BY_PARAMETER = {
    ("history", "transaction_id"): Offer(_applies),
    ("rollback", "transaction_id"): Offer(_applies_in_effect),
    ("score", "file"): _RUN,
    ("compare", "files"): _RUN,
    ("report", "run_names"): _RUN,
    ("drift", "baseline"): _FILE,
    ("vm xml", "file"): _FILE,
    ("vm command", "words"): _FILE,
    ("vm run", "words"): _FILE,
    **{
        (command, "load"): Offer(_loads, is_list=True)
        for command in ("measure guest", "measure host", "measure hw", "campaign start")
    },
}


def suggest(
    command: str, param: click.Parameter, ctx: click.Context, incomplete: str
) -> list[CompletionItem]:  # type: ignore[type-arg,unused-ignore]
    offer = BY_PARAMETER.get((command, param.name or "")) or BY_METAVAR.get(param.metavar or "")
    if offer is None:
        return []
    # First, because click's bash script forgets the words that come before a path.
    items = [CompletionItem(incomplete, offer.paths)] if offer.paths else []
    head = incomplete[: incomplete.rfind(",") + 1] if offer.is_list else ""
    words: Words = {}
    with suppress(RttuneError):
        words = offer.words(ctx.find_object(LiveHost) or LiveHost()) if offer.words else {}
    return items + [
        CompletionItem(head + word, help=printable(meaning))
        for word, meaning in words.items()
        # bash puts a word on the line unquoted. A run with another label still has its id.
        if shlex.quote(word) == word
        and (head + word).startswith(incomplete)
        and word not in head.split(",")
    ]
