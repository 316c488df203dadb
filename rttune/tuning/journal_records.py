"""The journal's lines: a checksum, a space and a JSON object. Reading saves every whole one."""

import json
import re
import zlib
from contextlib import suppress
from typing import Any

Record = dict[str, Any]

_START = re.compile(rb"([0-9a-f]{8}) (?=\{)")


def encode(record: Record) -> bytes:
    text = json.dumps(record).encode()
    # The newline in front parts this record from one that a crash cut short.
    return b"\n%08x %s" % (zlib.crc32(text), text)


def decode(content: bytes) -> list[Record | bytes]:
    """The good records in order, and between them the bytes that belong to none.

    A record is found by its checksum and not by the newlines around it, which may be damaged.
    """
    pieces: list[Record | bytes] = []
    text, decoder, position = content.decode("latin-1"), json.JSONDecoder(), 0
    for start in _START.finditer(content):
        if start.start() < position:
            continue
        with suppress(ValueError, RecursionError):
            record, end = decoder.raw_decode(text, start.end())
            if zlib.crc32(content[start.end() : end]) == int(start[1], 16):
                pieces += [*_lines(content[position : start.start()]), record]
                position = end
    return [*pieces, *_lines(content[position:])]


def _lines(content: bytes) -> list[bytes]:
    return [line for line in content.split(b"\n") if line]


def looks_torn(remains: bytes) -> bool:
    """Whether a crash could have left this: a record's beginning, or blocks never written."""
    closed = remains.endswith(b"}") and remains.count(b"{") <= remains.count(b"}")
    return b"\0" in remains or not closed
