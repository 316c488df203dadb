"""The samples of ``cyclictest -v``."""

import math
import re

from rttune.latency.peaks import Peaks, fills_seconds
from rttune.latency.readers.cyclictest import TOOL, Output
from rttune.latency.readers.periodic_threads import of_periodic_threads
from rttune.latency.readers.quantities import COUNT
from rttune.latency.readers.tally import Tally, ThreadFigures
from rttune.latency.run import Measurement

# With --smi, a count of SMIs follows the latency.
_SAMPLE = re.compile(rf"([0-9]{{1,4}}):\s*({COUNT}):\s*(-?{COUNT})(?: +{COUNT})?")
_SAMPLE_START = re.compile(r"[0-9]{1,4}:[ 0-9]{8,19}:")


class VerboseSamples(Output):
    # The padding tells a row from a time of day.
    MARK = re.compile(r"[0-9]: +[0-9]{1,7}: *-?[0-9]+(?: {1,7}[0-9]{1,7})? *$", re.M)

    def reset(self) -> None:
        self._tally = Tally(None)  # overruns are counted here, for each thread
        self._threads: dict[int, list[int]] = {}  # count, sum, extremes, overruns, last cycle
        self._peaks = Peaks()
        self._skipped_us: dict[int, float] = {}

    def feed(self, line: str) -> None:
        sample = _SAMPLE.fullmatch(line)
        if sample is None and _SAMPLE_START.fullmatch(line):
            raise self.transcript.fault("the sample ends before its latency")
        if sample is None or (" " not in line and len(sample[2]) < 8):
            self.follow_command(line)
            return
        _, cycle_field, value_field = line.split(":")
        if len(cycle_field) >= 8 > len(value_field):
            raise self.transcript.fault("the sample ends inside its number")
        index, cycle, value = map(int, sample.groups())
        if index in self._threads and cycle < self._threads[index][-1]:
            self.end_run()
        count, total, least, most, late, _ = self._threads.get(index) or (0, 0, value, value, 0, 0)
        interval_us = (self.period_us() or math.inf) + index * (self.options.distance_us or 0)
        value_us = value * self.scale()
        late += value_us > interval_us
        if interval_us < math.inf:
            skipped_us = self._skipped_us.get(index, 0.0)
            self._peaks.add(cycle * interval_us + skipped_us, value_us)
            if value_us > interval_us:
                self._skipped_us[index] = skipped_us + value_us - value_us % interval_us
        least, most = min(least, value), max(most, value)
        self._threads[index] = [count + 1, total + value, least, most, late, cycle]
        self._tally.add_one(value_us)

    def result(self) -> Measurement | None:
        if not self._threads:
            return None
        # A thread that never ran prints nothing.
        rows = [self._threads.get(index, [0] * 6) for index in range(max(self._threads) + 1)]
        period_us = self.period_us()
        threads = [
            ThreadFigures(least, total / (count or 1), most, count, late if period_us else None)
            for count, total, least, most, late, _ in rows
        ]
        intervals = self.options.intervals_us(period_us, len(threads))
        each = of_periodic_threads(TOOL, threads, self.checked_scale(threads), intervals)
        result = self._tally.measurement(TOOL, truncated_to_us=self.scale())
        return result._replace(
            period_us=period_us,
            thread_avg_us=each.thread_avg_us,
            thread_max_us=each.thread_max_us,
            threads=each.threads,
            overruns=sum(row[4] for row in rows) if period_us else None,
            skipped_periods=each.skipped_periods,
            unit=each.unit,
            peaks_us=self._peaks.result() if intervals and fills_seconds(max(intervals)) else (),
            duration_s=max(row[0] for row in rows) * period_us / 1e6 if period_us else None,
        )
