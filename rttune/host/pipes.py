"""Lines over a pipe. Reading never waits for the rest of one."""

import os
import select
from contextlib import suppress

_CHUNK_BYTES = 1 << 16


def write_line(descriptor: int, line: str) -> bool:
    """False if the other side is gone, or a pipe that does not block is full."""
    try:
        os.write(descriptor, f"{line}\n".encode())
    except OSError:
        return False
    return True


class PipeReader:
    """Of a line that never ends it keeps the last part only, so its memory is bounded."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.ended = False
        self._unfinished = b""

    def read(self, timeout_s: float = 0) -> list[str]:
        """The lines that are complete now, stripped. It waits only while there is no output."""
        if self.ended or not select.select([self.descriptor], [], [], timeout_s)[0]:
            return []
        chunk = os.read(self.descriptor, _CHUNK_BYTES)
        self.ended = not chunk
        return [line.strip() for line in self._split(chunk or b"\n")]

    def drain(self, enough_bytes: int) -> list[str]:
        """The lines that a non-blocking descriptor has now, as they are.

        For trace_pipe, which gives about a page at a time, and polls as readable only once its
        buffer has filled to a watermark.
        """
        text = bytearray()
        with suppress(BlockingIOError):
            while len(text) < enough_bytes and (chunk := os.read(self.descriptor, enough_bytes)):
                text += chunk
        return self._split(bytes(text))

    def _split(self, chunk: bytes) -> list[str]:
        whole, newline, rest = (self._unfinished + chunk).rpartition(b"\n")
        self._unfinished = rest[-_CHUNK_BYTES:]
        return whole.decode(errors="replace").split("\n") if newline else []
