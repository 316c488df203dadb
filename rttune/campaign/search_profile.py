"""The profile of one trial of a search, and the profile that the search ends with."""

from collections.abc import Collection, Iterator
from textwrap import wrap

from rttune.audit import profile_template
from rttune.audit.catalogue import catalogue_with
from rttune.audit.profile import Settings
from rttune.audit.profile_files import merge_settings
from rttune.campaign.model import Campaign, Candidate
from rttune.campaign.replay import search_planner
from rttune.campaign.search_result import VERDICTS
from rttune.latency.evidence import Effect, Ratio
from rttune.text import plural, printable


def settings_for(campaign: Campaign, on: Collection[str]) -> Settings:
    """The search's profile with these candidates on, and every other one off."""
    assert campaign.search
    candidates = campaign.search.candidates
    settings: Settings = campaign.intent["profile"]["settings"]
    # The members of a group may share a key, so each that is on comes after all that are off.
    for layer in (*(c.off for c in candidates), *(c.on for c in candidates if c.name in on)):
        settings = merge_settings(settings, layer)
    return settings


def profile_text(campaign: Campaign, kept: Collection[str]) -> str:
    """It spells out every setting, so it needs none of the files that the search began with."""
    assert campaign.search
    keeping = [one for one in campaign.search.candidates if one.name in kept]
    own = {
        "description": f"{campaign.profile} with what search {campaign.id} found to help",
        "cpus": {"realtime": campaign.rt_cpus},
    }
    settings = merge_settings(settings_for(campaign, kept), own)
    settings["allow"] = _consent_still_needed(campaign, settings, keeping)
    # It tells what becomes of each item, which no longer holds.
    settings.pop("recipe", None)
    lines = [
        line
        for comment in _comments(campaign, keeping)
        for line in wrap(printable(comment), 96, subsequent_indent="    ", break_on_hyphens=False)
        or [""]
    ]
    head = "".join(f"# {line}".rstrip() + "\n" for line in lines)
    return f"{head}\n{profile_template.profile_text(settings)}"


def _consent_still_needed(
    campaign: Campaign, settings: Settings, keeping: Collection[Candidate]
) -> list[str]:
    assert campaign.search
    allowed = set(settings.get("allow", ()))
    needed = {cost for one in keeping for cost in one.consent}
    for candidate in campaign.search.candidates:
        needed |= allowed if candidate.starting_consent is None else {*candidate.starting_consent}
    if any(one.kernel for one in keeping):
        # Another kernel may need a fix that the starting one did not, such as the fair server's.
        for check in catalogue_with(campaign.intent["site_checks"]).values():
            if settings.get("checks", {}).get(check.id, {}).get("enabled", check.roles != []):
                needed.update(check.consent)
    return sorted(allowed & needed)


def _comments(campaign: Campaign, keeping: Collection[Candidate]) -> Iterator[str]:
    search, experiment = campaign.search, campaign.experiment
    assert search and experiment
    planner = search_planner(campaign)
    yield (
        f"Found by rttune's search {campaign.id}, begun at {campaign.started} "
        f"on Linux {search.kernel}."
    )
    yield "Each figure is with the setting over without it: 0.50 is half."
    yield ""
    for one in search.candidates:
        if reason := experiment.excluded.get(one.name):
            finding = f"given up: {reason}"
        else:
            finding = _finding(planner.evidence[one.name].effect())
        yield f"{'on ' if one in keeping else 'off'} {one.name}: {finding}"
    if planner.winner and not keeping:
        yield ""
        yield "What seemed to help was not confirmed against the starting point, so it stays off."
    for one in keeping:
        if one.kernel:
            yield ""
            yield (
                f"Linux {one.kernel} did better than {search.kernel}. A profile cannot choose a "
                "kernel: make it the boot loader's default."
            )


def _finding(effect: Effect) -> str:
    ratios = {"late bursts": effect.late, "latency": effect.worst}
    figures = [f"{name} {_ratio(ratio)}" for name, ratio in ratios.items() if ratio]
    return "; ".join([f"{VERDICTS[effect.direction]} in {plural(effect.pairs, 'pair')}", *figures])


def _ratio(ratio: Ratio) -> str:
    low, high = ("?" if end is None else f"{end:.2f}" for end in (ratio.low, ratio.high))
    return f"{ratio.estimate:.2f} ({low} to {high})"
