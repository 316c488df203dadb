from rttune.latency.spikes.recorder import FlightRecorder, lines_from
from rttune.latency.spikes.smis import SmiLog
from rttune.vm.tracing.instance import trace_instance
from tests.support.tracefs import Tracefs
from tests.support.traces import Trace


def test_a_capture_reads_no_further_than_needed_and_still_holds_what_was_read(
    tmp_path, monkeypatch
):
    tracefs, trace = Tracefs(tmp_path, monkeypatch), Trace(start_us=1000)
    for at_us in range(0, 2_000_000, 200):
        trace.irq(at_us, at_us + 5)
    tracefs.pipe = "\n".join([*trace.lines, ""])
    with trace_instance("spikes", tracefs.root) as instance:
        recorder = FlightRecorder(instance.read_lines)
        first, second = recorder.capture(500_000), recorder.capture(9e9)
    assert 5000 < len(list(lines_from(first, 0))) < 10_000
    assert list(lines_from(second, 0)) == trace.lines
    late = list(lines_from(second, 1_500_000))
    assert late == trace.lines[-len(late) :]
    assert 7000 <= len(late) < 12_000


def test_an_smi_lies_between_the_start_of_one_look_and_the_end_of_the_next(box, monkeypatch):
    now_us = 0

    def count_in_5_us():
        nonlocal now_us
        now_us += 5
        return next(counts)

    counts, log = iter((0, 2, 2)), SmiLog(box.host(), lambda: now_us)
    monkeypatch.setattr(log, "count", count_in_5_us)
    for at_us in (100, 200, 1000):
        now_us = at_us
        log.poll()
    assert (list(log.windows), log.per_us) == ([(100, 205)], 0.002)
