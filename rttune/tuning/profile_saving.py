"""Saving a choice of real-time CPUs as a profile that builds on the one in use."""

import os
from contextlib import suppress
from typing import NamedTuple

from rttune.audit.profile import Settings
from rttune.audit.profile_files import (
    DEFAULT_PROFILE,
    MAX_EXTENDS_DEPTH,
    SHIPPED_PROFILES,
    load_profile,
    merge_settings,
)
from rttune.audit.profile_template import profile_template, profile_text
from rttune.errors import RttuneError, as_user_error
from rttune.facts.cpuset import CpuSet
from rttune.host.files import write_output
from rttune.text import decode
from rttune.toml import MAX_FILE_BYTES, parse_toml, without_pasted_marks
from rttune.tuning.subject import Subject


class ProfileDraft(NamedTuple):
    path: str
    text: str
    # What happens to the file that is there now; empty if there is none.
    warning: str = ""


def draft_profile(subject: Subject, source: str | None, cpus: CpuSet, typed: str) -> ProfileDraft:
    """``source`` is the name or file of the profile in use; None if it is applied or default."""
    path = os.path.abspath(os.path.expanduser(typed))
    if typed.endswith("/") or (os.path.exists(path) and not os.path.isfile(path)):
        raise RttuneError(f"{path} is not a file.", "Give a file name, such as rttune.toml.")
    path += "" if os.path.splitext(path)[1] else ".toml"
    warning = "All that it holds will be lost." if os.path.lexists(path) else ""
    if source is None and subject.applied.intent:
        return ProfileDraft(path, _like_applied(subject, cpus), warning)
    extends = (source or DEFAULT_PROFILE).strip().lower()
    if source and (files := _files_of(source)):
        target = os.path.realpath(path)
        if target == os.path.realpath(files[0]):
            return _edited(path, cpus)
        if target in map(os.path.realpath, files):
            raise RttuneError(f"The profile in use extends {path}.", "Choose another name.")
        folder, name = os.path.split(files[0])
        way = os.path.relpath(os.path.realpath(folder), os.path.realpath(os.path.dirname(path)))
        extends = os.path.join(way, name)
    return ProfileDraft(path, profile_template(extends, cpus), warning)


def write_profile(draft: ProfileDraft) -> None:
    if not draft.warning and os.path.lexists(draft.path):
        raise RttuneError(f"{draft.path} already exists.", "Choose another name.")
    mode = os.stat(draft.path).st_mode & 0o777 if os.path.isfile(draft.path) else 0o644
    write_output(draft.path, draft.text.encode(), mode)


def _read(path: str) -> bytes:
    with (
        as_user_error(OSError, f"Cannot read the profile {path}", "Switch to another profile."),
        open(path, "rb") as file,
    ):
        return file.read(MAX_FILE_BYTES + 1)


def _files_of(name: str) -> list[str]:
    """A profile's file and those that it extends, without the shipped ones."""
    files: list[str] = []
    while name.strip().lower() not in SHIPPED_PROFILES and len(files) <= MAX_EXTENDS_DEPTH:
        path = os.path.join(os.path.dirname(files[-1]) if files else "", name)
        if not os.path.isfile(path) and os.path.isfile(f"{path}.toml"):
            path += ".toml"
        files.append(path)
        name = str(parse_toml(_read(path), path).get("extends", DEFAULT_PROFILE))
    return files


def _edited(path: str, cpus: CpuSet) -> ProfileDraft:
    """A file cannot extend itself, so the profile in use keeps its settings and gets the CPUs."""
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    content = _read(path)
    wanted, text = parse_toml(content, path), decode(content, path)
    _set_cpus(wanted, cpus)
    for source in (text, without_pasted_marks(text)):
        with suppress(TOMLKitError):
            _set_cpus(document := tomlkit.parse(source), cpus)
            if parse_toml(document.as_string().encode(), path) == wanted:
                warning = "It is the profile in use. Only its real-time CPUs will change."
                return ProfileDraft(path, document.as_string(), warning)
    raise RttuneError(
        f"{path} cannot be edited without changing its other settings.",
        f'Write realtime = "{cpus}" under [cpus] yourself, or choose another name.',
    )


def _set_cpus(profile: Settings, cpus: CpuSet) -> None:
    """In plain settings or a tomlkit document, whose keys may be in any case."""
    from tomlkit.items import Table

    table = profile.setdefault(next((key for key in profile if key.lower() == "cpus"), "cpus"), {})
    spelt = {key.lower(): key for key in table}
    # tomlkit would add the key below the comments that introduce the next table.
    body, below = table.value.body if isinstance(table, Table) else [], []
    while body and body[-1][0] is None:
        below.append(body.pop())
    table[spelt.get("realtime", "realtime")] = str(cpus)
    body.extend(reversed(below))
    for rival in spelt.keys() & {"cores", "near"}:
        del table[spelt[rival]]


def _differences(base: Settings, settings: Settings) -> Settings:
    return {
        key: _differences(base[key], value) if isinstance(base.get(key), dict) else value
        for key, value in settings.items()
        if base.get(key) != value
    }


def _like_applied(subject: Subject, cpus: CpuSet) -> str:
    """The applied profile has no file: extend the nearest shipped one, and spell out the rest."""
    chosen = {"cpus": {"realtime": str(cpus)}}
    wanted = merge_settings(subject.case.profile.settings, chosen)
    texts = []
    for name in SHIPPED_PROFILES:
        base = load_profile(name, subject.catalogue).settings
        own = _differences(base, wanted)
        if merge_settings(base, own) == wanted:
            if own == chosen:
                return profile_template(name, cpus)
            texts.append(profile_text({"extends": name} | own))
    if not texts:
        raise RttuneError(
            "The applied profile builds on none of the profiles that this rttune ships.",
            "Switch to a profile by name or file, then save again.",
        )
    return min(texts, key=len)
