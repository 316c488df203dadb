"""The record of a signed checklist, and whether it still holds for the machine."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from rttune.audit.configuration import changed_values
from rttune.audit.profile import profile_hash
from rttune.errors import RttuneError
from rttune.host.stored import StoredFormat
from rttune.latency.store import result_folders, stored_files, stored_runs
from rttune.signoff.checklist import Checklist, name_of
from rttune.signoff.runs import refuting
from rttune.signoff.same_machine import identity

FOLDER = "sign-offs"
_FORMAT = StoredFormat("rttune.sign-off/1", "sign-off", "Move it away, and sign again.", "format")
_STAMP = re.compile("[0-9]{8}-[0-9]{6}")
# The items that need neither a run nor a word, and so can be judged again at any time.
_OF_THE_MACHINE = ("checks", "misses", "unknowns", "waivers", "reboot")


class SignOff(NamedTuple):
    record: Path
    time: str
    by: str
    go: bool
    confirmed: tuple[str, ...]  # the firmware items that rest on the word
    profile_hash: str
    configuration: Mapping[str, str]

    @property
    def page(self) -> Path:
        return self.record.with_suffix(".html")

    @property
    def report(self) -> Path:
        """The baseline for drift."""
        return self.record.with_suffix("")


def sign_off_of(checklist: Checklist, record: Path) -> SignOff:
    audit = checklist.audit
    return SignOff(
        record,
        checklist.time,
        checklist.by or "",
        checklist.go,
        tuple(name for name in checklist.needs_word if checklist.firmware[name]),
        profile_hash(audit.case.profile),
        identity(audit),
    )


def encode_sign_off(signed: SignOff) -> bytes:
    fields = {name: value for name, value in signed._asdict().items() if name != "record"}
    return json.dumps({"format": _FORMAT.name, **fields}, indent=1).encode() + b"\n"


def read_sign_off(path: Path) -> SignOff:
    record = _FORMAT.read(str(path))
    with _FORMAT.unpacking(str(path)):
        return SignOff(
            path,
            str(record["time"]),
            str(record["by"]),
            record["go"] is True,
            tuple(map(str, record["confirmed"])),
            str(record["profile_hash"]),
            {key: str(value) for key, value in record["configuration"].items()},
        )


def latest_sign_off() -> SignOff | None:
    """By the time in its name: a restored backup has other file times."""
    records = stored_files(result_folders(FOLDER))
    dated = {path: stamp[0] for path in records if (stamp := _STAMP.match(path.name))}
    latest = max(records, key=lambda path: dated.get(path, ""), default=None)
    return read_sign_off(latest) if latest else None


def signed_baseline() -> str:
    if (signed := latest_sign_off()) is None:
        raise RttuneError(
            "No baseline is named, and no sign-off is stored.",
            "Name a snapshot or a report, or sign with 'rttune checklist --sign'.",
        )
    return str(signed.report)


def why_stale(signed: SignOff, now: Checklist) -> list[str]:
    """Why a go that was signed says nothing of the machine as it is now."""
    audit = now.audit
    reasons = [str(change) for change in changed_values(signed.configuration, identity(audit))]
    if signed.profile_hash != profile_hash(audit.case.profile):
        reasons.append("the profile has changed")
    reasons += [why for item in now.items if item.id in _OF_THE_MACHINE for why in item.reasons]
    reasons += [reading.text for reading in now.firmware_read.values() if reading.right is False]
    # Runs write their time with a Z, and checklists with an offset; both are UTC.
    since = [run for run in stored_runs() if (run.time or "")[:19] >= signed.time[:19]]
    return reasons + [f"the run {name_of(run)} has failed" for run in refuting(audit, since)]
