"""The files that take what the user's program prints. Only their owner can read them."""

import os
import shlex
import shutil
from contextlib import suppress
from datetime import datetime, timezone

from rttune.errors import RttuneError, as_user_error
from rttune.host.invocation import own_command
from rttune.latency.readers import read_log
from rttune.latency.run import Measurement
from rttune.latency.store import ReadOptions, make_folder, new_id, result_folders
from rttune.units import format_duration

# Enough for a line of 25 bytes at 10 kHz.
BASE_LIMIT_BYTES, BYTES_PER_S = 64 << 20, 256 << 10
_TAIL_BYTES, _LAST_LINES, _LINE_CHARS = 4096, 3, 200


def _tail(path: str) -> bytes:
    with suppress(OSError), open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
        return file.read(_TAIL_BYTES)
    return b""


class CommandOutput:
    def __init__(self, reading: ReadOptions, duration_s: float) -> None:
        self._reading, folder = reading, result_folders("outputs")[0]
        stem = folder / new_id(datetime.now(timezone.utc))
        self.path, self.errors_path = f"{stem}.out", f"{stem}.err"
        with as_user_error(
            OSError,
            f"Cannot save the program's output in {folder}",
            "Set RTTUNE_STATE_DIR to a folder that you can write to.",
        ):
            make_folder(folder)
            for path in (self.path, self.errors_path):
                os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
            free_bytes = shutil.disk_usage(folder).free
        self.limit_bytes = min(BASE_LIMIT_BYTES + int(BYTES_PER_S * duration_s), free_bytes // 2)

    @property
    def is_blank(self) -> bool:
        tail = _tail(self.path)
        return len(tail) < _TAIL_BYTES and not tail.strip()

    def drop_cut_line(self) -> None:
        """A signal ends a program between two buffers, and so inside a number."""
        _, newline, cut = _tail(self.path).rpartition(b"\n")
        if newline and cut:
            os.truncate(self.path, os.path.getsize(self.path) - len(cut))

    def read(self) -> Measurement:
        how = self._reading
        with open(self.path, "rb") as file:
            return read_log(file, "its output", how.column, how.unit, how.period_us, how.decimal)

    def discard(self) -> None:
        for path in (self.path, self.errors_path):
            with suppress(OSError):
                os.unlink(path)

    def _score_command(self) -> str:
        how = self._reading
        given = {"column": how.column, "unit": how.unit, "decimal": how.decimal}
        for name, us in (("period", how.period_us), ("budget", how.budget_us)):
            given[name] = format_duration(us) if us else None
        words = [word for name, value in given.items() if value for word in (f"--{name}", value)]
        sudo = "sudo " if "SUDO_UID" in os.environ and os.geteuid() == 0 else ""
        return f"{sudo}{own_command()} score {shlex.join([self.path, *words])}"

    def kept(self, error: RttuneError) -> RttuneError:
        """The error, with the program's last words and where to find the rest."""
        lines = [error.remedy] if error.remedy else []
        if said := _tail(self.errors_path).decode(errors="replace").strip():
            lines.append(f"Its standard error is kept in {self.errors_path}, and ends:")
            last = [line for line in said.splitlines() if line.strip()][-_LAST_LINES:]
            lines += [f"  | {line[:_LINE_CHARS]}" for line in last]
        if not self.is_blank:
            lines += [
                "No run is stored, but its output is kept. To score that file as it is:",
                f"  {self._score_command()}",
            ]
        if self.is_blank and not said:
            self.discard()
        return RttuneError(error.cause, "\n".join(lines))
