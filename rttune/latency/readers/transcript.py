"""What the readers of one log share: the place in it, the user's hints and the worst result."""

import re
from abc import ABC, abstractmethod
from functools import reduce
from typing import ClassVar

from rttune.errors import RttuneError
from rttune.latency.readers.several_runs import joined, same_run, worst_of
from rttune.latency.run import Measurement

_RECENT_RUNS = 8


class Transcript:
    def __init__(self, name: str, scale: float | None, period_us: float | None) -> None:
        self.name = name
        self.scale = scale
        self.period_us = period_us
        self.line_number = 0
        # The latest runs, each with the forms of output that told of it.
        self._recent: list[tuple[Measurement, set[object]]] = []
        self._earlier: Measurement | None = None

    def report(self, result: Measurement, form: object = None) -> None:
        if not result.period_us:
            result = result._replace(period_us=self.period_us)
        for index, (run, forms) in enumerate(self._recent):
            if form not in forms and same_run(run, result):
                self._recent[index] = joined(run, result), forms | {form}
                return
        self._recent.append((result, {form}))
        if len(self._recent) > _RECENT_RUNS:
            oldest, _ = self._recent.pop(0)
            self._earlier = worst_of(self._earlier, oldest) if self._earlier else oldest

    def fault(self, cause: str, remedy: str = "Give the tool's complete output.") -> RttuneError:
        return RttuneError(f"{self.name}, line {self.line_number}: {cause}.", remedy)

    def worst(self) -> Measurement:
        if not self._recent:
            raise RttuneError(
                f"{self.name} holds no result: the run ends before its first figures.",
                "Let the tool run longer, and save all of its output.",
            )
        runs = [self._earlier, *(run for run, _ in self._recent)]
        return reduce(worst_of, filter(None, runs))


class LineReader(ABC):
    """Reads one form of output among other lines, and reports each run that it finds."""

    # Shows that a text holds this form.
    MARK: ClassVar[re.Pattern[str]]

    def __init__(self, transcript: Transcript) -> None:
        self.transcript = transcript
        self.reset()

    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def feed(self, line: str) -> None: ...

    @abstractmethod
    def result(self) -> Measurement | None: ...

    def finish(self) -> None:
        """End the current run, if there is one."""
        if result := self.result():
            self.transcript.report(result, type(self))
        self.reset()
