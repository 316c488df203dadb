"""The ways in which a boot argument can be missing."""

from collections.abc import Sequence

from rttune.audit.changes import KernelArguments
from rttune.audit.rule import Case
from rttune.audit.verdicts import Fail
from rttune.facts.cmdline import CMDLINE, Cmdline, cmdline
from rttune.host.redaction import public_line

_SHOWN_CHARS = 60


def brief(text: str) -> str:
    text = public_line(text)
    return text if len(text) <= _SHOWN_CHARS else f"{text[: _SHOWN_CHARS - 3]}..."


def as_booted(case: Case, name: str) -> str:
    shown = cmdline(case.facts).shown(name)
    return f"booted with {brief(shown)}" if shown else f"booted without {name}"


def _alters(change: KernelArguments, line: Cmdline) -> bool:
    removed = (
        argument.text
        for argument in line.arguments
        if argument.text in change.remove or f"{argument.name}=*" in change.remove
    )
    return not all(map(line.contains, change.add)) or not set(removed) <= set(change.add)


def needs_arguments(
    case: Case,
    found: str,
    *changes: KernelArguments,
    evidence: Sequence[str] = (CMDLINE,),
    manual: str | None = None,
) -> Fail:
    """A miss that these edits cure, unless the machine was already booted with them."""
    line = cmdline(case.facts)
    useful = [change for change in changes if _alters(change, line)]
    if not useful and manual is None:
        manual = (
            f"the kernel ignored {' '.join(changes[0].add)}; look for the reason in dmesg, "
            "or install a kernel that supports it"
        )
    return Fail(found, evidence, changes=useful, manual=manual)


def needs_kernel(option: str, found: str, evidence: Sequence[str] = (CMDLINE,)) -> Fail:
    return Fail(
        f"{found}; this kernel is built without {option}",
        evidence,
        manual=f"install a kernel built with CONFIG_{option}=y",
    )
