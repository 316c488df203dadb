"""Who else writes the settings that a plan changes. rttune names them, and never fights them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from rttune.facts.attributes import same_value
from rttune.facts.base import Facts, if_known
from rttune.facts.owners import isolation_owner
from rttune.facts.services import service
from rttune.facts.sysctl_files import configured_sysctls
from rttune.host.base import NoEvidence
from rttune.tuning.kernel_settings import Attribute, IrqCpus, UnitActivity
from rttune.tuning.steps import Step

_ISOLATION_CHECKS = re.compile(
    r"isol\..*|irq\.(default-)?affinity|boot\.(isolcpus|managed-irq|nohz-full|rcu-nocbs|irqaffinity)"
)


def owner_of(facts: Facts, check_id: str) -> str | None:
    """tuned or kubelet, where one of them manages what this check is about."""
    return if_known(isolation_owner, facts) if _ISOLATION_CHECKS.fullmatch(check_id) else None


def _runs(facts: Facts, unit: str, steps: Sequence[Step]) -> bool:
    with suppress(NoEvidence):
        stopped = any(step.setting == UnitActivity(unit) for step in steps)
        return service(facts, unit).running and not stopped
    return False


def rivals(facts: Facts, steps: Sequence[Step]) -> Iterator[str]:
    attributes = [(s.setting, s.value) for s in steps if isinstance(s.setting, Attribute)]
    configured = configured_sysctls(facts) if attributes else {}
    for setting, wanted in attributes:
        value, path = configured.get(setting.path, (wanted, ""))
        if not same_value(value, wanted):
            yield (
                f"{path} sets {setting.label} = {value}, and undoes this fix whenever sysctl "
                "files are loaded again. Remove that line."
            )
    if attributes and _runs(facts, "tuned.service", steps):
        yield "tuned is running and writes some of the same settings whenever it loads its profile."
    moves_irqs = any(isinstance(step.setting, IrqCpus) for step in steps)
    if moves_irqs and _runs(facts, "irqbalance.service", steps):
        yield "irqbalance keeps running and may move these IRQs again; see svc.irqbalance."
