"""A setting is one piece of a machine's state that can be read, written and compared.

Preview, apply and rollback all work on settings, with every value as text.
"""

import errno
from abc import ABC, abstractmethod
from dataclasses import fields
from typing import Any, ClassVar

from rttune.facts.base import Facts
from rttune.facts.cpuset import CpuSet
from rttune.host.base import Host
from rttune.host.commands import ProgramMissing
from rttune.host.writable import WritableHost


class Gone(Exception):
    """What the setting belonged to, a task, an IRQ or a device, no longer exists."""


class StillNeeded(OSError):
    """What an undo would remove has found another user since, and stays."""


class Setting(ABC):
    """Subclasses are frozen, lazy dataclasses of plain values. The journal stores those fields."""

    type_name: ClassVar[str]
    # Undone after the other files, because it may have to be generated from them again.
    late: ClassVar[bool] = False

    def __init_subclass__(cls, type_name: str = "") -> None:
        cls.type_name = type_name

    @property
    @abstractmethod
    def label(self) -> str: ...

    @property
    def durable(self) -> bool:
        """Whether it outlasts a reboot. If not, it is undone only in the boot that changed it."""
        return False

    @property
    def changes_topology(self) -> bool:
        return False

    def takes_offline(self, facts: Facts, value: str) -> CpuSet:
        return CpuSet()

    @abstractmethod
    def read(self, host: Host) -> str:
        """Raises Gone, or NoEvidence."""

    @abstractmethod
    def write(self, host: WritableHost, value: str) -> None:
        """Raises Gone, or OSError."""

    def same(self, host: Host, one: str, other: str) -> bool:
        return one == other

    def shown(self, value: str) -> str:
        return value

    def back_up(self, host: WritableHost, value: str) -> None:
        """Store whatever else it takes to write ``value`` again."""
        return

    def to_restore(self, before: str, observed: str, current: str) -> str:
        """``before``, with any part that ``same`` overlooks and somebody has changed since."""
        return before

    def outlasts_undo(self, host: Host) -> bool:
        """Whether an undo would leave it as it is, and say so."""
        return False

    def reconcile(self, host: WritableHost, before: str) -> bool:
        """Undo a change although the value is no longer ours, if there is a safe way to.

        A generated file, for one, can be generated again. Raises OSError.
        """
        return False

    def record(self) -> dict[str, Any]:
        compared = (field.name for field in fields(self) if field.compare)  # type: ignore[arg-type]
        return {"type": self.type_name, **{name: getattr(self, name) for name in compared}}


def run_checked(host: WritableHost, *argv: str, label: str = "", timeout_s: float = 300) -> str:
    """What a program prints. Raises OSError, which says ``label`` or else its name."""
    try:
        done = host.run(argv, timeout_s)
    except ProgramMissing:
        raise OSError(errno.ENOENT, f"{argv[0]} is not installed") from None
    if done.status:
        raise OSError(errno.EIO, f"{label or argv[0]} failed: {done.complaint}")
    return done.stdout
