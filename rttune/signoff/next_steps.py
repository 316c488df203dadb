"""The commands that lead from a no-go to a go."""

from rttune.host.invocation import Selection
from rttune.signoff.checklist import Checklist
from rttune.signoff.machine import costs_of_major_misses
from rttune.signoff.wanted_runs import link_run, measure_words, timer_run


def after_checklist(checklist: Checklist, chosen: Selection) -> list[tuple[str, str]]:
    unmet = {item.id for item in checklist.items if item.reasons}
    profile, steps = checklist.audit.case.profile, []
    live = chosen._replace(source=None)
    if "checks" in unmet:
        steps.append(("See the findings", chosen.command("audit")))
    if "misses" in unmet:
        costs = costs_of_major_misses(checklist.audit) | profile.allow
        allow = ("--allow", ",".join(sorted(costs)))
        command = live.command("apply", *allow, as_root=True)
        steps.append(("Accept the costs, unless your profile is to decline them", command))
    if "hardware" in unmet:
        command = live.command("measure", "hw", as_root=True)
        purpose = "Cure the stalls in the firmware, measure as long again, and name it with --run"
        steps.append((purpose, command))
    attested = any(witness.attested for witness in checklist.shown.witnesses)
    if not attested and any(name.startswith("run") for name in unmet):
        command = live.command(*measure_words(timer_run(profile), profile), as_root=True)
        steps.append(("Make a run that counts", command))
    if "link" in unmet:
        command = live.command(*measure_words(link_run(profile), profile), as_root=True)
        steps.append(("Measure the link; add --ssh if its card is the guest's", command))
    return steps + _firmware_steps(checklist, chosen)


def _firmware_steps(checklist: Checklist, chosen: Selection) -> list[tuple[str, str]]:
    read = checklist.firmware_read
    steps = [
        (f"Change the firmware's setting for {name}, then reboot", command)
        for name, reading in read.items()
        if reading.right is False
        for command in reading.commands
    ]
    on_word = checklist.needs_word
    if not all(checklist.firmware[name] for name in on_word):
        command = chosen.command("checklist", "--confirm", ",".join(on_word))
        steps.append(("Look at the firmware set-up, then confirm what you saw", command))
    return steps
