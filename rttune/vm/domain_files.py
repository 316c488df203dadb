"""From a file of libvirt XML to its review, and on to the tuned file."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from rttune.audit.catalogue import select_checks
from rttune.audit.libvirt.checks import domain_checks
from rttune.audit.libvirt.review import Review, review_domain
from rttune.errors import RttuneError, as_user_error
from rttune.facts.libvirt.parsing import HOW_TO_DUMP, MAX_BYTES
from rttune.host.files import write_output
from rttune.host.invocation import Selection
from rttune.tuning.subject import Subject

_PRIVATE = 0o600


class DomainFile(NamedTuple):
    name: str  # as typed; - is standard input
    content: bytes
    status: os.stat_result | None

    @property
    def label(self) -> str:
        return "standard input" if self.name == "-" else self.name

    @property
    def tuned_name(self) -> str:
        stem = os.path.splitext(os.path.basename(self.name))[0]
        return "tuned.xml" if self.name == "-" else f"{stem}-tuned.xml"

    def write_tuned(self, review: Review, path: str) -> None:
        """A domain may hold passwords, so its copy is no more readable than it is."""
        write_output(
            path, review.tuned, _PRIVATE | (self.status.st_mode & 0o44 if self.status else 0)
        )


def _read(name: str, stream: BinaryIO) -> DomainFile:
    status = None
    with suppress(OSError):
        status = os.fstat(stream.fileno())
    return DomainFile(name, stream.read(MAX_BYTES + 1), status)


def open_domain(name: str) -> DomainFile:
    with as_user_error(OSError, f"Cannot read {name}", HOW_TO_DUMP):
        if name != "-":
            with open(name, "rb") as stream:
                return _read(name, stream)
        if sys.stdin is None or sys.stdin.isatty():
            raise RttuneError("Nothing is piped in.", HOW_TO_DUMP)
        return _read(name, sys.stdin.buffer)


def review_file(
    file: DomainFile, subject: Subject, only: Sequence[str] = (), skip: Sequence[str] = ()
) -> Review:
    checks = domain_checks()
    chosen = {check.id for check in select_checks(subject.catalogue, only, skip)}
    if chosen.isdisjoint(checks):
        raise RttuneError(
            "--only and --skip leave no check that is about a domain.",
            f"Those are: {', '.join(checks)}.",
        )
    in_order = [check for check in checks.values() if check.id in chosen]
    return review_domain(file.content, file.label, subject.case, in_order)


def after_review(
    review: Review, file: DomainFile, chosen: Selection, only: Sequence[str], skip: Sequence[str]
) -> list[tuple[str, str]]:
    if not review.differences:
        return []
    words = [word for glob in only for word in ("--only", glob)]
    words += [word for glob in skip for word in ("--skip", glob)]
    command = chosen.command("vm", "xml", file.name, *words, "-o", file.tuned_name)
    same_input = ", with the same input piped in" if file.name == "-" else ""
    return [(f"Write the tuned XML{same_input}", command)]
