"""The firmware items: what the machine shows of each, and what is left to a person's word."""

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from rttune.audit.configuration import evidence_of
from rttune.audit.firmware_settings import KEY_PREFIX
from rttune.audit.grouping import grouped
from rttune.audit.profile import Profile
from rttune.audit.results import Audit
from rttune.errors import RttuneError, did_you_mean
from rttune.facts.base import Facts, if_known
from rttune.facts.cpuinfo import processor
from rttune.facts.firmware_attributes import Feature, FirmwareSetting
from rttune.facts.machine import boot_id
from rttune.latency.run import Run
from rttune.signoff.checklist import FirmwareReading, Item
from rttune.signoff.machine import FIRMWARE_ITEMS
from rttune.text import some


class _Aim(NamedTuple):
    item: str
    title: str
    on: bool
    check: str  # the one that sees its effect


# No list of settings covers the sources of SMIs, so that item always takes a word.
_AIMS: Mapping[Feature, _Aim] = {
    "smt": _Aim("smt", "SMT", False, "cpu.smt"),
    "p-states": _Aim("frequency", "SpeedStep", False, "cpu.governor"),
    "hwp": _Aim("frequency", "Speed Shift", False, "cpu.pstate-driver"),
    "turbo": _Aim("frequency", "turbo", False, "cpu.turbo"),
    "c-states": _Aim("c-states", "C-states", False, "cpu.idle-states"),
    "vt": _Aim("virtualisation", "VT-x or AMD-V", True, "kvm.available"),
    "iommu": _Aim("virtualisation", "VT-d or AMD-Vi", True, "kvm.iommu"),
}


def recorded_this_boot(facts: Facts, runs: Iterable[Run]) -> dict[str, str]:
    """The settings as this boot's runs have them: what is in effect changes only at a boot."""
    boot = boot_id(facts)
    recorded: dict[str, str] = {}
    for run in runs:
        values = (run.audit or {}).get("configuration")
        if boot and run.boot_id == boot and isinstance(values, dict):
            recorded |= {k: str(v) for k, v in values.items() if k.startswith(KEY_PREFIX)}
    return recorded


def applicable_items(profile: Profile, confirmed: Collection[str]) -> list[str]:
    for name in set(confirmed).difference(FIRMWARE_ITEMS):
        raise RttuneError(
            f"There is no firmware item '{name}'.", did_you_mean(name, FIRMWARE_ITEMS)
        )
    return [n for n in FIRMWARE_ITEMS if n != "virtualisation" or profile.role != "bare-metal"]


def firmware_readings(
    audit: Audit, settings: Sequence[FirmwareSetting]
) -> dict[str, FirmwareReading]:
    """For each item of which the machine shows at least one setting."""
    readings = {}
    for item in applicable_items(audit.case.profile, ()):
        features = [f for f, aim in _AIMS.items() if aim.item == item and _matters(f, audit)]
        if shown := [one for one in settings if one.attribute.feature in features]:
            lacking = [
                _AIMS[feature].title
                for feature in features
                if all(one.attribute.feature != feature for one in shown)
                if feature != "hwp" or _may_pick_its_clock(audit.case.facts)
            ]
            readings[item] = _reading(shown, lacking, audit)
    return readings


def _matters(feature: Feature, audit: Audit) -> bool:
    profile = audit.case.profile
    return feature != "iommu" or bool(profile.passthrough or profile.enabled("kvm.iommu"))


def _may_pick_its_clock(facts: Facts) -> bool:
    cpu = if_known(processor, facts)
    return cpu is None or not cpu.flags.isdisjoint({"hwp", "cppc"})


def _reading(shown: Sequence[FirmwareSetting], lacking: list[str], audit: Audit) -> FirmwareReading:
    parts = [_judged(setting, audit) for setting in shown if setting.value is not None]
    unread = [setting for setting in shown if setting.value is None]
    for problem, alike in grouped(unread, lambda setting: setting.problem).items():
        names = ", ".join(setting.attribute.name for setting in alike)
        parts.append(FirmwareReading(None, f"{names} not read: {problem}"))
    if lacking:
        parts.append(FirmwareReading(None, f"no setting shown for {', '.join(lacking)}"))
    verdicts = {part.right for part in parts}
    return FirmwareReading(
        False if False in verdicts else None if None in verdicts else True,
        "; ".join(part.text for part in parts),
        [command for part in parts for command in part.commands],
    )


def _judged(setting: FirmwareSetting, audit: Audit) -> FirmwareReading:
    """By its effect: the kernel can undo a wrong setting, and can also ignore a right one."""
    attribute, aim = setting.attribute, _AIMS[setting.attribute.feature]
    text, on = f"{attribute.name} is {setting.value}", attribute.is_on(setting.value or "")
    if on is None:
        return FirmwareReading(None, f"{text}, which rttune cannot judge")
    if setting.pending:
        text = f"{attribute.name} will be {setting.value} after a reboot"
    elif setting.pending is None:
        text += ", perhaps only after a reboot"
    result = audit.result(aim.check)
    status, in_effect = evidence_of(result.status, result.fix is not None), bool(setting.in_effect)
    if on == aim.on:
        if not in_effect or status in ("pass", "not-applicable"):
            return FirmwareReading(True if in_effect else None, text)
        return FirmwareReading(None, f"{text}, but {aim.check} does not bear it out")
    if status == "pass" and not aim.on:
        return FirmwareReading(True if in_effect else None, f"{text}, but {aim.check} passes")
    commands = _commands(setting, aim.on)
    if excuse := _excuse(aim, result.status, audit.case.profile):
        return FirmwareReading(None, f"{text}, and {excuse}", commands)
    wanted = "on" if aim.on else f"off, unless {aim.check} is fixed or waived"
    return FirmwareReading(False, f"{text}, and should be {wanted}", commands)


def _excuse(aim: _Aim, status: str, profile: Profile) -> str | None:
    """Why a setting that is not as wanted may still be in order, on somebody's word."""
    if status == "waived" or profile.enabled(aim.check) is False:
        return f"the profile does without {aim.check}"
    if aim.item == "smt" and profile.smt != "off":
        return "that may be intended"
    if status == "pending":
        return f"the fix for {aim.check} waits for a reboot"
    if status == "not-applicable" and not aim.on:
        return "the kernel is not seen to use it"
    return None


def _commands(setting: FirmwareSetting, on: bool) -> list[str]:
    attribute = setting.attribute
    values = [value for value in setting.choices if attribute.is_on(value) == on][:1]
    return [shlex.join(("fwupdmgr", "set-bios-setting", attribute.name, v)) for v in values]


def settled_items(
    profile: Profile, confirmed: Collection[str], read: Mapping[str, FirmwareReading]
) -> dict[str, bool]:
    """A word counts only where the machine gives no answer."""
    answers = {name: reading.right for name, reading in read.items() if reading.right is not None}
    names = applicable_items(profile, confirmed)
    return {name: answers.get(name, name in confirmed) for name in names}


def firmware_item(settled: Mapping[str, bool], read: Mapping[str, FirmwareReading]) -> Item:
    reasons = [
        f"{name}: {FIRMWARE_ITEMS[name]}" + (f" ({read[name].text})" if name in read else "")
        for name, done in settled.items()
        if not done
    ]
    shown = [name for name, reading in read.items() if reading.right]
    note = some(name for name, done in settled.items() if done and name not in shown)
    title = "The firmware items are confirmed"
    if shown:
        title = "The firmware items are read or confirmed"
        note = f"read: {some(shown)}" + (f"; confirmed: {note}" if note else "")
    wrong = any(reading.right is False for reading in read.values())
    return Item("firmware", title, reasons, note, wrong, on_word=len(shown) < len(settled))
