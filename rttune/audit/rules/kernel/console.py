"""Consoles that make a CPU print with its interrupts off."""

from rttune.audit.changes import WriteValue
from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Verdict
from rttune.facts import attributes, kernel
from rttune.facts.base import if_captured
from rttune.facts.consoles import CONSOLES, IGNORE_LOGLEVEL, PRINTK, consoles, log_levels
from rttune.text import some

_ERRORS_ONLY = 4
# These discard a message or copy it to memory.
_INSTANT = ("ttynull", "pstore", "ramoops")


@rule("kernel.console")
def console(case: Case) -> Verdict:
    facts = case.facts
    if kernel.is_preempt_rt(facts):
        return Pass("PREEMPT_RT prints ordinary messages with interrupts on", [kernel.VERSION])
    levels = log_levels(facts)
    if levels is None:
        return NotApplicable("this kernel is built without PRINTK")
    prints_all = if_captured(attributes.boolean, facts, IGNORE_LOGLEVEL)
    if levels[0] <= _ERRORS_ONLY and not prints_all:
        return Pass(f"log level {levels[0]}: nothing milder than an error is printed", [PRINTK])
    early = any(one.boot for one in consoles(facts))
    slow = [
        one.name
        for one in consoles(facts)
        if (early or not one.nbcon) and not one.name.startswith(_INSTANT)
    ]
    if not slow:
        return Pass("no serial or graphical console prints without a thread", [CONSOLES])
    changes = [WriteValue(IGNORE_LOGLEVEL, "N")] if prints_all else []
    if levels[0] > _ERRORS_ONLY:
        changes.append(WriteValue(PRINTK, " ".join(map(str, (_ERRORS_ONLY, *levels[1:])))))
    printed = "every message (ignore_loglevel)" if prints_all else f"at log level {levels[0]}"
    found = f"the kernel prints {printed} to {some(slow, 3)}, with interrupts off"
    return Fail(found, [CONSOLES, *(change.path for change in changes)], changes=changes)
