"""Programs that manage CPU isolation themselves: tuned and kubelet."""

import re
from typing import NamedTuple

from rttune.facts.base import Facts, fact
from rttune.facts.cpuset import parse_list
from rttune.facts.isolation import Isolated
from rttune.facts.services import service
from rttune.host.base import NoEvidence

TUNED_PROFILE = "/etc/tuned/active_profile"
KUBELET_STATE = "/var/lib/kubelet/cpu_manager_state"
_ISOLATING_PROFILE = re.compile(r"realtime|cpu-partitioning")
_ISOLATED_CORES = re.compile(r"^[ \t]*isolated_cores[ \t]*=([^#\n]*)", re.MULTILINE)
_INCLUDE = re.compile(r"^[ \t]*include[ \t]*=([^#\n]*)", re.MULTILINE)
# Only these are read, because a snapshot holds no others.
_VARIABLES_FILE = re.compile(r"/etc/tuned/[\w.+-]+-variables\.conf")
# Newer versions of tuned keep profiles in a folder of their own.
_SITE_PROFILES = ("/etc/tuned/profiles", "/etc/tuned")
_MAX_SITE_PROFILES = 50


class _Loaded(NamedTuple):
    name: str
    path: str | None = None  # None for a packaged profile
    variables: str = ""


def _parse_profiles(text: str) -> tuple[str, ...]:
    names = tuple(text.split())
    if not all(re.fullmatch(r"[\w.+-]+", name) for name in names):
        raise ValueError("it is not a list of profile names")
    return names


def _parse_policy(text: str) -> str:
    match = re.search(r'"policyName"\s*:\s*"(\w+)"', text)
    if match is None:
        raise ValueError("it names no policy")
    return match[1]


@fact
def tuned_profiles(facts: Facts) -> tuple[str, ...]:
    """The profiles that tuned merges; none after ``tuned-adm off``."""
    return facts.host.parse(TUNED_PROFILE, _parse_profiles) or ()


def _section(text: str, name: str) -> str:
    found = re.findall(rf"^\[{name}\](.*?)(?=^\[|\Z)", text, re.MULTILINE | re.DOTALL)
    return "\n".join(found)


@fact
def _loaded_profiles(facts: Facts) -> tuple[_Loaded, ...]:
    """The active profiles and all that the site's own include. A later one overrides."""
    loaded: list[_Loaded] = []
    seen: set[str] = set()

    def load(name: str) -> None:
        # A profile that includes its own name gets the packaged one.
        if name not in seen and len(seen) < _MAX_SITE_PROFILES:
            for folder in _SITE_PROFILES:
                path = f"{folder}/{name}/tuned.conf"
                if (text := facts.host.peek(path)) is not None:
                    seen.add(name)
                    for value in _INCLUDE.findall(_section(text, "main"))[-1:]:
                        for parent in re.split("[,;]", value):
                            # A leading dash makes the profile optional.
                            if match := re.fullmatch(r"-?(\w[\w.+-]*)", parent.strip()):
                                load(match[1])
                    loaded.append(_Loaded(name, path, _section(text, "variables")))
                    return
        loaded.append(_Loaded(name))

    for name in tuned_profiles(facts):
        load(name)
    return tuple(loaded)


def isolating_profile(facts: Facts) -> str | None:
    """The last of tuned's profiles that sets CPUs aside; a packaged one before the site's own."""
    found = [one for one in _loaded_profiles(facts) if _ISOLATING_PROFILE.search(one.name)]
    found = [one for one in found if one.path is None] or found
    return found[-1].name if found else None


def tuned_cores_file(facts: Facts, profile: str) -> str:
    """Where ``isolated_cores`` is set: a profile of the site's may override the packaged file."""
    for one in reversed(_loaded_profiles(facts)):
        if one.path is None and one.name == profile:
            break
        if one.path and _ISOLATED_CORES.search(one.variables):
            return one.path
        if included := _INCLUDE.findall(one.variables):
            return str(included[-1]).strip()
    return f"/etc/tuned/{profile}-variables.conf"


def tuned_cores(facts: Facts, profile: str) -> Isolated | None:
    """A profile's ``isolated_cores``; None where it is unset, or left for tuned to compute."""
    path = tuned_cores_file(facts, profile)
    text = next((one.variables for one in _loaded_profiles(facts) if one.path == path), None)
    if text is None and _VARIABLES_FILE.fullmatch(path):
        text = facts.host.peek(path)
    values = _ISOLATED_CORES.findall(text or "")
    try:
        cpus = parse_list(values[-1].strip().strip("\"'")) if values else None
    except ValueError:
        return None
    return Isolated(cpus, path) if cpus else None


def _tuned_isolates(facts: Facts) -> bool:
    return isolating_profile(facts) is not None


def _kubelet_isolates(facts: Facts) -> bool:
    return facts.host.parse(KUBELET_STATE, _parse_policy) == "static"


@fact
def isolation_owner(facts: Facts) -> str | None:
    """``tuned``, ``kubelet`` or None. NoEvidence only where one of them may really be it."""
    for name, isolates in (("tuned", _tuned_isolates), ("kubelet", _kubelet_isolates)):
        try:
            configured = isolates(facts)
        except NoEvidence:
            if service(facts, f"{name}.service").running:
                raise
            continue
        if configured and service(facts, f"{name}.service").running:
            return name
    return None
