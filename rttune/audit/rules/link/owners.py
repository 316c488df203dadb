"""Other programs that set the link's card up, and so undo its tuning."""

from rttune.audit.grouping import grouped
from rttune.audit.rule import Case
from rttune.audit.rules.link.card import card_rule
from rttune.audit.rules.link.drivers import Driver, driver_of
from rttune.audit.verdicts import Fail, Pass, Verdict
from rttune.facts.link_owners import Claim, claims
from rttune.facts.nic import Nic
from rttune.text import some


def _is_contrary(claim: Claim, driver: Driver) -> bool:
    if claim.setting == "pause-autoneg" and not driver.intel:
        return False
    if claim.setting.endswith("-usecs") and driver.keeps_timers:
        return False
    if claim.setting.endswith("-frames") and driver.keeps_timers:
        return claim.value != "1"
    return not claim.is_off


@card_rule("link.rival-owners")
def rival_owners(case: Case, card: Nic) -> Verdict:
    made = claims(case.facts, card.name)
    contrary = [claim for claim in made if _is_contrary(claim, driver_of(card))]
    evidence = list(dict.fromkeys(claim.path for claim in contrary or made))
    if not contrary:
        found = f"no .link file or NetworkManager profile works against the tuning of {card.name}"
        return Pass(found, evidence)
    by_file = grouped(contrary, lambda claim: claim.path)
    found = "; ".join(f"{path} sets {some(map(str, own), 4)}" for path, own in by_file.items())
    manual = f"take those lines out of {some(evidence, 3)}"
    if any(claim.by_network_manager for claim in contrary):
        manual += ", then run 'nmcli connection reload'"
    return Fail(found, evidence, manual=manual)
