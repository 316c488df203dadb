"""The one error that users see."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager


class RttuneError(Exception):
    """Something stops a command from running. It ends in exit code 2, without a traceback."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}".strip())
        self.cause = cause
        self.remedy = remedy


def cause_of(error: Exception) -> str:
    """Its text, but without the number that an OSError puts in front."""
    return (isinstance(error, OSError) and error.strerror) or str(error)


@contextmanager
def as_user_error(kind: type[Exception], failure: str = "", remedy: str = "") -> Iterator[None]:
    """An error of this kind in the block stops the command with "FAILURE: its cause. REMEDY"."""
    try:
        yield
    except kind as error:
        cause = f"{failure}: {cause_of(error)}" if failure else cause_of(error)
        raise RttuneError(f"{cause}.", remedy) from None


def did_you_mean(typed: str, valid: Iterable[str], otherwise: str = "") -> str:
    """Name the valid word nearest to a typo; with none near, say ``otherwise`` or list them."""
    from difflib import get_close_matches

    words = sorted(valid)
    near = get_close_matches(typed.lower(), words, n=1, cutoff=0.6) or [
        word for word in words if typed and typed.lower() in word
    ]
    if near:
        return f"Did you mean '{near[0]}'?"
    return otherwise or f"Choose from: {', '.join(words)}."


def reading_file(name: object) -> AbstractContextManager[None]:
    return as_user_error(OSError, f"Cannot read {name}", "Name a file that you can read.")
