"""The item about the link: a good timer says nothing of the path to the robot."""

from collections.abc import Sequence
from typing import NamedTuple

from rttune.audit.profile import Link, Profile
from rttune.latency.kinds import run_kind
from rttune.latency.proof import what_it_proves
from rttune.latency.run import Run
from rttune.latency.scoring import has_no_reply, judge
from rttune.signoff import run_criteria as criteria
from rttune.signoff.checklist import Item, name_of
from rttune.signoff.run_criteria import Attestation, is_log
from rttune.signoff.same_machine import CurrentMachine

ITEM = "link"
_TITLE = "A run of the link kept its budget, and lost no frame"


class _LinkRun(NamedTuple):
    run: Run  # under the link's budget
    flaws: list[str]
    passed: bool
    refutes: bool
    attested: bool = False


def link_items(
    now: CurrentMachine, runs: Sequence[Run], set_aside: Sequence[Run], word: Attestation | None
) -> list[Item]:
    """Naming other runs with --run does not take a stored run of the link away."""
    if (link := now.audit.case.profile.link) is None:
        return []
    named = _weighed(now, runs, word)
    stored = _weighed(now, set_aside)
    weighed = named or stored
    if not weighed:
        return [Item(ITEM, _TITLE, [f"there is no run of {link.interface}"])]
    against = [entry for entry in weighed if entry.refutes]
    left_out = [entry for entry in stored if entry.refutes and named]
    if any(entry.attested for entry in named):
        against += left_out
    entry = against[0] if against else min(weighed, key=lambda e: (len(e.flaws), not e.passed))
    reasons = entry.flaws if entry.passed else [judge(entry.run).reason, *entry.flaws]
    reasons = [f"{name_of(entry.run)}: {reason}" for reason in reasons]
    note = _note(entry.run, counts=not reasons)
    if left_out and not against:
        names = ", ".join(name_of(failed.run) for failed in left_out)
        note += f"; failed on this configuration, and left out by --run: {names}"
    return [Item(ITEM, _TITLE, reasons, note, entry.refutes, entry.attested)]


def refuting_link(now: CurrentMachine, runs: Sequence[Run]) -> list[Run]:
    return [entry.run for entry in _weighed(now, runs) if entry.refutes]


def _note(run: Run, counts: bool) -> str:
    setup, parts = run.setup, [name_of(run)]
    if setup:
        place = f"the VM {setup.vm_name or 'behind SSH'}" if setup.ssh_target else "this system"
        parts.append(f"from {place} through {setup.interface} to {setup.peer}")
    if not has_no_reply(run.measurement):
        parts.append(f"maximum {run.measurement.max_us:g} us, budget {run.budget_us:g} us")
    return "; ".join(filter(None, (", ".join(parts), what_it_proves(run) if counts else None)))


def _weighed(
    now: CurrentMachine, runs: Sequence[Run], word: Attestation | None = None
) -> list[_LinkRun]:
    profile = now.audit.case.profile
    if (link := profile.link) is None:
        return []
    terms = profile._replace(period_us=link.period_us)
    judged = (run._replace(budget_us=link.budget_us, percentile=None) for run in runs)
    return [
        _on_word(run, terms) if word and is_log(run) else _weigh(run, terms, link, now)
        for run in judged
        if run_kind(run) == "link"
    ]


def _weigh(run: Run, terms: Profile, link: Link, now: CurrentMachine) -> _LinkRun:
    changes, gaps = now.differences(run)
    doubts, elsewhere = criteria.doubts(run), _elsewhere(run, terms, link)
    conditions = (criteria.length(run, terms), criteria.load(run, terms))
    flaws = [*doubts, *elsewhere, *(why for item in conditions for why in item.reasons)]
    passed = judge(run).verdict == "pass"
    # More time or load would not have taken back a late or a lost frame.
    telling = all(doubt.startswith(criteria.ONLY_EASIER) for doubt in doubts)
    same = run.measurement.period_us == link.period_us and not (changes or elsewhere)
    return _LinkRun(run, [*flaws, *changes, *gaps], passed, telling and same and not passed)


def _on_word(run: Run, terms: Profile) -> _LinkRun:
    run, length = criteria.length_on_word(run, terms)
    passed = judge(run).verdict == "pass"
    return _LinkRun(run, [*run.caveats, *length.reasons], passed, not passed, attested=True)


def _elsewhere(run: Run, profile: Profile, link: Link) -> list[str]:
    if (setup := run.setup) is None:
        return []
    reasons = []
    if setup.interface != link.interface:
        reasons.append(f"it went through {setup.interface}, not {link.interface}")
    if link.peer and setup.peer != link.peer:
        reasons.append(f"its peer was {setup.peer}, not {link.peer}")
    is_our_guest = profile.role == "kvm-host" and setup.vm_name is not None
    if setup.ssh_target and not (is_our_guest and profile.vm_name in (None, setup.vm_name)):
        reasons.append("it was made on another system")
    return reasons
