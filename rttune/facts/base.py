"""Facts are read once per audit, and only when a rule asks."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from rttune.host.base import Host, NoEvidence, NotCaptured

P = ParamSpec("P")
T = TypeVar("T")


class Facts:
    """One look at a host. Make a new one to see what has changed since."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.known: dict[object, Any] = {}

    def assume(self, reader: Callable[..., object], value: object, *args: object) -> None:
        """Make a ``fact`` give this value, to judge a machine as it would be."""
        self.known[reader.__wrapped__, args] = value  # type: ignore[attr-defined]

    def knows(self, reader: Callable[..., object], *args: object) -> bool:
        return (reader.__wrapped__, args) in self.known  # type: ignore[attr-defined]


def fact(reader: Callable[Concatenate[Facts, P], T]) -> Callable[Concatenate[Facts, P], T]:
    """Remember a reader's result, or its lack of evidence, for the life of the ``Facts``."""

    @wraps(reader)
    def remembered(facts: Facts, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (reader, args, *kwargs.items())
        if key not in facts.known:
            try:
                facts.known[key] = reader(facts, *args, **kwargs)
            except NoEvidence as error:
                facts.known[key] = error
        result = facts.known[key]
        if isinstance(result, NoEvidence):
            raise result
        return cast(T, result)

    return remembered


def if_known(read: Callable[P, T | None], *args: P.args, **kwargs: P.kwargs) -> T | None:
    """What ``read`` gives, or None without evidence: for a caller that can do without it."""
    try:
        return read(*args, **kwargs)
    except NoEvidence:
        return None


def if_captured(read: Callable[P, T | None], *args: P.args, **kwargs: P.kwargs) -> T | None:
    """Like ``if_known``, but only for a gap in a dump. Unreadable and malformed still raise."""
    try:
        return read(*args, **kwargs)
    except NotCaptured:
        return None
