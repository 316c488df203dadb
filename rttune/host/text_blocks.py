"""A byte stream as runs of whole lines, however it was saved."""

import io
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

import webencodings

from rttune.errors import RttuneError, as_user_error
from rttune.text import SAVE_AS_UTF8, refuse_unmarked_utf16

LINE_LIMIT = 1 << 20
_CHUNK_BYTES = 1 << 18
_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-9;?]{0,20}[ -/]?[@-~]|c|\(B)")
_PACKED = (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_PLAIN_FORMS = {
    "^C": "",
    "\0": "",
    "\N{ZERO WIDTH NO-BREAK SPACE}": "",
    "\N{ZERO WIDTH SPACE}": "",
    "\N{NO-BREAK SPACE}": " ",
    "\N{NARROW NO-BREAK SPACE}": " ",
    "\N{MINUS SIGN}": "-",
    "\N{MICRO SIGN}": "u",
    "\N{GREEK SMALL LETTER MU}": "u",
    "\N{GREEK CAPITAL LETTER MU}": "U",  # what a heading in capitals makes of a micro sign
}
# An undecodable byte beside a digit may be a sign or a separator, and before an s a micro sign.
_LOST_IN_A_FIGURE = re.compile(r"\ufffd(?:[ \t]*\d|s(?:e[ck]\w*)?(?![a-z]))|\d\ufffd", re.I)


class Block(NamedTuple):
    first_line: int
    text: str  # without the last line's end


def read_blocks(stream: IO[bytes], name: str) -> Iterator[Block]:
    chunk = _read(stream, name)
    if chunk.startswith(_PACKED):
        raise RttuneError(
            f"{name} is an archive or a workbook, not text.", "Unpack it, or save it as CSV."
        )
    decoder = webencodings.IncrementalDecoder(webencodings.UTF8, "replace")
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    number, pending = 1, ""
    while True:
        pending += newlines.decode(decoder.decode(chunk, not chunk), not chunk)
        if number == 1:
            refuse_unmarked_utf16(pending, name)
        # A chunk is shorter than the limit, so only the first line can be over it.
        if len(pending) > LINE_LIMIT and pending.find("\n", 0, LINE_LIMIT + 1) < 0:
            raise RttuneError(
                f"{name}, line {number}: the line is longer than the limit of 1 MiB.",
                "Give a text log, or samples with one on each line.",
            )
        if not chunk:
            break
        whole, newline, pending = pending.rpartition("\n")
        if newline:
            yield Block(number, _plain(whole))
            number += whole.count("\n") + 1
        chunk = _read(stream, name)
    if pending:
        yield Block(number, _plain(pending.removesuffix("\n")))


def with_whole_figures(blocks: Iterator[Block], name: str) -> Iterator[Block]:
    """Let a stray byte pass, but none that would change a figure or its unit."""
    for block in blocks:
        if "\ufffd" in block.text and (lost := _LOST_IN_A_FIGURE.search(block.text)):
            line = block.first_line + block.text.count("\n", 0, lost.start())
            raise RttuneError(f"{name} is not UTF-8 text: see line {line}.", SAVE_AS_UTF8)
        yield block


def _read(stream: IO[bytes], name: str) -> bytes:
    """A full chunk unless the stream ends: a pipe may hand over a byte at a time."""
    chunk = bytearray()
    with as_user_error(OSError, f"Cannot read {name}"):
        while len(chunk) < _CHUNK_BYTES and (part := stream.read(_CHUNK_BYTES - len(chunk))):
            chunk += part
    return bytes(chunk)


def _plain(text: str) -> str:
    if not text.isascii():
        text = text.translate(_FULL_WIDTH)
    for form, plain in _PLAIN_FORMS.items():
        text = text.replace(form, plain)
    return _TERMINAL_CODE.sub("", text) if "\x1b" in text else text
