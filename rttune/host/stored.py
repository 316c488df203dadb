"""Reading a JSON file that names its own format, such as ``rttune.run/1``.

Only ``validate`` needs pydantic. The rest is pure Python, for the boot unit and for ``audit``.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar

from rttune.errors import RttuneError, reading_file

T = TypeVar("T")


class StoredFormat(NamedTuple):
    """Each method raises RttuneError, and calls the file ``origin`` there."""

    name: str  # kind/version
    noun: str  # what a user calls such a file; it follows "a"
    remedy: str  # for a file that is damaged
    key: str = "schema"  # the member that holds the name
    older: tuple[str, ...] = ()  # names of earlier versions that are still read
    max_bytes: int = 16 << 20
    wrong_file_remedy: str = ""  # where it is the user who names the file

    def read(self, path: str) -> dict[str, Any]:
        with reading_file(path), open(path, "rb") as file:
            return self.parse(file.read(self.max_bytes + 1), path)

    def parse(self, content: bytes | str, origin: str) -> dict[str, Any]:
        """The document. Bytes may be UTF-8 or UTF-16, with a byte order mark or without."""
        if len(content) > self.max_bytes:
            raise RttuneError(
                f"{origin} is larger than {self.max_bytes >> 20} MiB, the limit for a {self.noun}.",
                self.wrong_file_remedy or self.remedy,
            )
        try:
            document = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise RttuneError(
                f"{origin} is not JSON, or is cut short: {error}.", self.remedy
            ) from None
        return self.check(document, origin)

    def check(self, document: object, origin: str) -> dict[str, Any]:
        """A document that is already parsed, if it is of this kind and of a known version."""
        if not isinstance(document, dict) or not isinstance(found := document.get(self.key), str):
            raise RttuneError(
                f"{origin} is not a {self.noun}.", self.wrong_file_remedy or self.remedy
            )
        if found == self.name or found in self.older:
            return document
        if found.startswith(f"{self.name.partition('/')[0]}/"):
            raise RttuneError(
                f"{origin} has the format {found[:40]}, and this rttune reads {self.name}.",
                "Upgrade rttune.",
            )
        raise RttuneError(
            f"{origin} is a document of the kind {found[:40]}, not a {self.noun}.",
            self.wrong_file_remedy or self.remedy,
        )

    def damaged(self, origin: str, problem: str) -> RttuneError:
        return RttuneError(f"{origin} is a damaged {self.noun}: {problem}.", self.remedy)

    @contextmanager
    def unpacking(self, origin: str) -> Iterator[None]:
        """Around code that takes a document apart without pydantic."""
        try:
            yield
        except KeyError as error:
            raise self.damaged(origin, f"it lacks {error}") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self.damaged(origin, str(error)) from None

    def validate(self, model: type[T], document: object, origin: str) -> T:
        """A document as ``model``, which is any type that pydantic can validate."""
        from pydantic import ValidationError

        try:
            value: T = _adapter(model).validate_python(document)  # type: ignore[arg-type]
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(str(part) for part in first["loc"] if part != "")
            problem = first["msg"].removeprefix("Value error, ")
            problem = problem[:1].lower() + problem[1:]
            raise self.damaged(origin, f"{place}: {problem}" if place else problem) from None
        return value


@cache
def _adapter(model: type) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(model)
