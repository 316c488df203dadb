"""What has changed on a machine since a baseline, and who probably changed it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rttune.audit import configuration as config
from rttune.audit.changes import KernelArguments
from rttune.audit.configuration import NEXT_ARGUMENTS, Difference
from rttune.audit.firmware_settings import KEY_PREFIX, key_of
from rttune.audit.results import EXIT_FINDINGS, EXIT_INCOMPLETE, EXIT_OK, Audit
from rttune.facts.attributes import same_value
from rttune.facts.cmdline import parse_argument
from rttune.facts.cpuset import parse_list
from rttune.facts.firmware_attributes import FirmwareSetting
from rttune.facts.kernel import named_realtime
from rttune.facts.sysctl_files import configured_sysctls
from rttune.host.records import json_object
from rttune.signoff.drift.own_changes import Act, OwnChanges, act_on_argument

NEXT_KERNEL = "default boot entry"
_KERNEL_LINES = (config.ARGUMENTS, NEXT_ARGUMENTS)
_SET_UP = "a change in the firmware set-up"
_NOT_THERE = "(not there)"
# These have a fix in the running kernel, which they no longer need once the CPUs are isolated.
_MET_BY_ISOLATION = ("isol.kthreads", "mem.stat-interval")


class MachineState(NamedTuple):
    audit: Audit
    values: Mapping[str, str]  # its configuration, with NEXT_KERNEL and NEXT_ARGUMENTS
    firmware: Sequence[FirmwareSetting] = ()

    @property
    def statuses(self) -> dict[str, str]:
        return config.statuses(self.audit)


@json_object()
class Drifted(NamedTuple):
    subject: str
    old: str
    new: str
    suspect: str | None
    detail: str | None = None
    by_rttune: Act | None = None  # then the suspect is no guess


class Drift(NamedTuple):
    baseline: MachineState
    now: MachineState
    changes: list[Drifted]
    # Checks and values that only one side tells, so that drift in them would not show.
    unseen: list[str]

    @property
    def stale_sign_off(self) -> bool:
        in_effect = (c.subject for c in self.changes if c.subject in self.now.values)
        return any(name in config.PLATFORM or name.startswith(KEY_PREFIX) for name in in_effect)

    @property
    def why_firmware_is_unread(self) -> str | None:
        """For the settings that the baseline has, and that cannot be compared now."""
        unread = (one for one in self.now.firmware if key_of(one) in self.baseline.values)
        return next((setting.problem for setting in unread if setting.problem), None)

    @property
    def exit_code(self) -> int:
        if self.changes:
            return EXIT_FINDINGS
        now = self.now.statuses
        blind = any(
            result.impact == "critical" and (result.missed or now[result.check.id] == "unknown")
            for result in self.now.audit.results
            if result.check.id in self.unseen
        )
        return EXIT_INCOMPLETE if blind else EXIT_OK


def find_drift(baseline: MachineState, now: MachineState, own: OwnChanges) -> Drift:
    values = config.changed_values(baseline.values, now.values)
    subjects = {change.subject for change in values}
    if config.KERNEL in subjects:
        values = [change for change in values if change.subject != config.BUILD]
    changes = [
        part
        for change in values
        for part in _attributed(_value_drift(change, subjects, now), now, own)
    ]
    changes += _planted_sysctls(baseline, now, subjects)
    changes += _waiting_firmware(baseline, now)
    checks = _unseen_checks(baseline.statuses, now.statuses)
    changes += [
        _by(_check_drift(change, changes, now), _act_on_check(change, changes, baseline, now, own))
        for change in config.changed_verdicts(baseline.statuses, now.statuses, checks)
    ]
    one_sided = baseline.values.keys() ^ now.values.keys()
    unseen = [name for name in (*config.ESSENTIALS, NEXT_KERNEL) if name in one_sided]
    told = {change.subject for change in changes}
    unseen += sorted(name for name in one_sided - told if name.startswith(KEY_PREFIX))
    return Drift(baseline, now, changes, [*checks, *unseen])


def _waiting_firmware(baseline: MachineState, now: MachineState) -> Iterator[Drifted]:
    for setting in now.firmware:
        old = baseline.values.get(key_of(setting))
        if setting.pending and old and setting.value and setting.value != old:
            detail = "not in effect yet; it will be after a reboot"
            yield Drifted(key_of(setting), old, setting.value, _SET_UP, detail)


def _unseen_checks(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    return [
        check
        for check, old, new in config.changed_values(then, now)
        if check not in config.MOMENTARY_CHECKS
        # A VM or a workload that is stopped has neither kept nor lost its settings.
        if "unknown" in (old, new)
        or (check.startswith(("vm.", "workload.")) and new == "not-applicable")
    ]


def _value_drift(change: Difference, subjects: set[str], now: MachineState) -> Drifted:
    subject, old, new = change
    # Where only the order of the arguments differs, which decides between repeats, all are shown.
    if subject in _KERNEL_LINES and set(old.split()) != set(new.split()):
        old, new = _only_in(old, new), _only_in(new, old)
    return Drifted(subject, old, new, _suspect(change, subjects, now))


def _suspect(change: Difference, subjects: set[str], now: MachineState) -> str | None:
    subject, old, new = change
    if subject in _KERNEL_LINES:
        return "the boot loader's configuration"
    if subject == NEXT_KERNEL and named_realtime(old) and not named_realtime(new):
        return "a default boot entry that is no longer RT"
    if subject.startswith(KEY_PREFIX):
        return "a firmware update" if "BIOS" in subjects else _SET_UP
    if subject in config.SERVICES:
        return f"{subject}, which was {'started' if new == 'running' else 'stopped'}"
    suspects = {
        config.KERNEL: "a new kernel",
        NEXT_KERNEL: "a new kernel",
        config.BUILD: "a new kernel",
        "BIOS": "a firmware update",
        "microcode": "a firmware or microcode update",
        config.DRIVERS: "a new kernel"
        if config.KERNEL in subjects
        else "a driver update, or another card",
        "tuned profile": "tuned",
    }
    path = config.setting_paths(now.audit).get(subject)
    return _writer_of(path, new, subjects, now) if path else suspects.get(subject)


def _by(change: Drifted, act: Act | None) -> Drifted:
    return change._replace(suspect=str(act), by_rttune=act) if act else change


def _attributed(change: Drifted, now: MachineState, own: OwnChanges) -> Iterator[Drifted]:
    """A kernel line comes apart into the words of each act, and those of others."""
    subject = change.subject
    if subject in _KERNEL_LINES:
        acts = own.running_arguments if subject == config.ARGUMENTS else own.next_arguments
        parts: dict[Act | None, tuple[list[str], list[str]]] = {}
        reordered = set(change.old.split()) == set(change.new.split())
        for side, line in enumerate((change.old, change.new)):
            for word in line.split():
                act = None if reordered else act_on_argument(acts, word, gone=side == 0)
                parts.setdefault(act, ([], []))[side].append(word)
        for act, sides in parts.items():
            gone, come = (" ".join(words) or _NOT_THERE for words in sides)
            yield _by(change._replace(old=gone, new=come), act)
    elif subject in ("online CPUs", "real-time CPUs"):
        cpus = sorted(parse_list(change.old) ^ parse_list(change.new))
        switched = [own.offline_or_online.get(cpu) for cpu in cpus]
        yield _by(change, switched[-1] if switched and all(switched) else None)
    else:
        yield _by(change, own.settings.get(config.setting_paths(now.audit).get(subject, subject)))


def _act_on_check(
    change: Difference,
    values: list[Drifted],
    baseline: MachineState,
    now: MachineState,
    own: OwnChanges,
) -> Act | None:
    result, paths = now.audit.result(change.subject), config.setting_paths(now.audit)
    if settings := [value for value in values if paths.get(value.subject) in result.check.reads]:
        return settings[0].by_rttune
    fix = (result if result.missed else baseline.audit.result(change.subject)).fix
    names = {
        parse_argument(word).name
        for edit in (fix.changes if fix else ())
        if isinstance(edit, KernelArguments)
        for word in (*edit.add, *edit.remove)
    }
    if change.subject in _MET_BY_ISOLATION and change.subject not in own.fixed:
        names |= {"isolcpus", "nohz_full"}
    for value in values:
        words = f"{value.old} {value.new}".split() if value.subject == config.ARGUMENTS else ()
        if any(parse_argument(word).name in names for word in words):
            return value.by_rttune
    return (own.given_up if result.missed else own.fixed).get(change.subject)


def _only_in(line: str, other: str) -> str:
    return " ".join(word for word in line.split() if word not in other.split())


def _writer_of(path: str, value: str, subjects: set[str], now: MachineState) -> str | None:
    configured, file = configured_sysctls(now.audit.case.facts).get(path, ("", ""))
    return file if file and same_value(configured, value) else _usual_suspect(subjects, now)


def _usual_suspect(subjects: set[str], now: MachineState) -> str | None:
    if now.values.get("tuned") == "running":
        return "tuned"
    return "a new kernel" if config.KERNEL in subjects else None


def _planted_sysctls(
    baseline: MachineState, now: MachineState, subjects: set[str]
) -> Iterator[Drifted]:
    """A file that has not taken effect yet, or that the boot unit overrides for now."""
    before = configured_sysctls(baseline.audit.case.facts)
    after = configured_sysctls(now.audit.case.facts)
    for name, path in config.setting_paths(now.audit).items():
        current = now.values.get(name)
        if name not in subjects and current is not None and path in after:
            value, file = after[path]
            if before.get(path, ("", ""))[0] != value and not same_value(value, current):
                detail = "not in effect yet; it will be when sysctl files are next loaded"
                yield Drifted(name, current, value, file, detail)


def _check_drift(change: Difference, values: list[Drifted], now: MachineState) -> Drifted:
    result = now.audit.result(change.subject)
    subjects = {value.subject for value in values}
    paths = config.setting_paths(now.audit)
    own = (value for value in values if paths.get(value.subject) in result.check.reads)
    layer, name = result.check.layer, change.subject.partition(".")[2]
    if value := next(own, None):
        suspect = value.suspect
    elif layer == "services":
        suspect = next((v.suspect for v in values if v.subject == name and not v.by_rttune), None)
    elif layer == "interrupts" and now.values.get("irqbalance") == "running":
        suspect = "irqbalance"
    elif layer == "boot" and any(v.subject == config.ARGUMENTS and not v.by_rttune for v in values):
        suspect = "the boot loader's configuration"
    elif layer == "workload":
        suspect = None
    elif layer in ("kernel", "boot"):
        suspect = "a new kernel" if config.KERNEL in subjects else None
    else:
        suspect = _usual_suspect(subjects, now)
    return Drifted(*change, suspect, result.found or None)
