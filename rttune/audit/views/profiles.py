"""Profiles for the terminal and as documents."""

from collections.abc import Sequence
from typing import Any, Literal

from typing_extensions import TypedDict

from rttune.audit.profile import Profile
from rttune.render.page import Cells, Page
from rttune.units import format_duration

_STATE_STYLES = {"applied": "green", "equivalent": "cyan", "manual": "yellow", "omitted": "magenta"}


class ProfileEntry(TypedDict):
    name: str
    settings: dict[str, Any]


class ProfilesDocument(TypedDict):
    schema: Literal["rttune.profiles/1"]
    profiles: list[ProfileEntry]


def profiles_document(profiles: Sequence[Profile]) -> ProfilesDocument:
    entries = [ProfileEntry(name=profile.name, settings=profile.settings) for profile in profiles]
    return ProfilesDocument(schema="rttune.profiles/1", profiles=entries)


def describe_budget(profile: Profile) -> str:
    share = f"for {profile.percentile:.12g}% of samples" if profile.percentile else "and no overrun"
    period, budget = format_duration(profile.period_us), format_duration(profile.budget_us)
    return f"period {period}, budget {budget} {share}"


def profiles_page(profiles: Sequence[Profile]) -> Page:
    page = Page()
    rows: list[Cells] = []
    for profile in profiles:
        rows.append([(profile.name, "bold"), profile.description])
        rows.append(["", (describe_budget(profile), "dim")])
    page.table(rows, wrap=True)
    return page


def profile_page(profile: Profile) -> Page:
    import tomlkit

    page = Page()
    page.hanging([(profile.name, "bold"), "  "], profile.description)
    page.paragraph(describe_budget(profile), "dim")
    page.blank()
    settings = {k: v for k, v in profile.settings.items() if k not in ("recipe", "description")}
    page.command(tomlkit.dumps(settings), indent=0)
    for stage, items in profile.settings.get("recipe", {}).items():
        page.heading(f"Recipe: {stage}")
        for item in items:
            state = (f"  {item['state']:<12}", _STATE_STYLES[item["state"]])
            page.hanging([state], item["item"], "bold")
            check = f" [{item['check']}]" if "check" in item else ""
            page.paragraph(item["reason"] + check, indent=14)
    return page
