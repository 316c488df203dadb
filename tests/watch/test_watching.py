import json
import time

import pytest

from rttune.host import observations
from rttune.host.records import as_document
from rttune.watch import timing, verdict
from rttune.watch.history import KEPT_LATEST, KEPT_WORST
from tests.support.irqs import Irqs
from tests.support.traces import IDLE, Trace
from tests.support.watch_kernel import PLC, delay_lines

HOG, WORKER = ("hog", 70, 0), ("kworker/u8:1", 71, 120)
IRQS_OFF = ("preempt_schedule_irq", "irqentry_exit", "asm_sysvec_apic_timer_interrupt", "i915_poll")
IN_USER_MODE = ("schedule", "irqentry_exit_to_user_mode", "asm_sysvec_apic_timer_interrupt")


def after_step(watch):
    watch.step()
    return watch.record()


def notes(record, kind):
    return [(note.text, note.total, note.check) for note in record.notes if note.kind == kind]


@pytest.fixture
def watch(kernel, add_thread, start):
    add_thread()
    return start()


def test_quiet_wake_ups_pass_with_their_distribution(watch, kernel):
    kernel.count(9, 3.2, times=980)
    watch.step()
    kernel.count(9, 12.5, times=20)
    record = after_step(watch)
    ((delays,),) = (thread.delays for thread in record.threads)
    assert delays[:4] == ("wake-up", 1000, 12.5, 0)
    assert (delays.percentile_us(50), delays.percentile_us(99)) == (4, 12.5)
    assert (record.result, record.reasons, max(record.timeline_us)) == ("pass", (), 12.5)


def test_a_stall_fails_and_names_its_cause(watch, kernel):
    kernel.stall(HOG, 900)
    record = after_step(watch)
    (event,) = record.worst
    assert (event.thread, event.delay_us, event.cpu, event.stack) == ("plc", 900, 3, ())
    assert [cause[:2] for cause in event.causes] == [("task", "task hog (70, priority 99)")]
    assert (record.result, record.latest) == ("fail", (event,))
    assert record.reasons == ("1 delay over 50 us, the worst 900.0 us.",)


def test_a_section_with_interrupts_off_is_named_with_its_stack(watch, kernel):
    kernel.stall(WORKER, 900, frames=(*IRQS_OFF, "worker_thread"), timer_late=True)
    (event,) = after_step(watch).worst
    assert event.stack == ("i915_poll", "worker_thread")
    assert (event.causes[0].kind, event.causes[0].check) == ("kernel-section", "isol.workqueues")


def test_a_task_in_user_mode_is_not_blamed_for_a_late_timer(watch, kernel):
    kernel.stall(("bash", 71, 120), 900, frames=IN_USER_MODE, timer_late=True)
    (event,) = after_step(watch).worst
    assert (event.causes, event.stack) == ((), ())
    assert event.unexplained == "its timer fired late, for no traced reason"


def test_no_check_objects_to_the_workloads_own_thread(kernel, add_thread, start):
    add_thread()
    add_thread(10, "servo", pid=9, priority=99)
    watch = start()
    kernel.stall(("servo", 10, 0), 900)
    (cause,) = after_step(watch).worst[0].causes
    assert (cause.name, cause.check) == ("the workload's own servo (10, priority 99)", None)


def test_a_stack_that_comes_a_moment_after_its_event_is_waited_for(watch, kernel):
    trace = Trace(PLC, int(time.monotonic() * 1e6) - 900).switch(-20, WORKER)
    kernel.record(trace.timer(896).sample(900).lines)
    event, *stack = delay_lines(
        "wakeup", 9, 900_000, trace.start_us + 900, 71, IRQS_OFF, 3, 896_000
    )
    kernel.report([event])
    watch._timing.take_delays()
    kernel.report(stack)
    assert after_step(watch).worst[0].stack == ("i915_poll",)


def test_a_storm_that_overwrote_its_own_beginning_is_named_for_its_end(watch, kernel):
    trace = Trace(PLC, int(time.monotonic() * 1e6) - 300_000)
    for at_us in range(0, 299_990, 10):
        trace.irq(at_us, at_us + 9)
    kernel.record(["CPU:3 [LOST 9000 EVENTS]", *trace.sample(300_000).lines[9000:]])
    kernel.report(delay_lines("wakeup", 9, 300_000_000, trace.start_us + 300_000))
    (event,) = after_step(watch).worst
    assert [cause.name for cause in event.causes] == ["IRQ 31 (eth0)"]
    unseen_us = int(event.unexplained.split()[2])
    assert event.causes[0].held_us == pytest.approx(0.9 * (300_000 - unseen_us), rel=0.01)


def test_nothing_is_blamed_for_the_time_that_the_recorder_stood_still(watch, kernel):
    stats = kernel.ring.with_name("stats")
    # The ring must not reach back to before the stall, however late this test gets to that.
    stats.write_text(f"entries: 40000\noldest event ts: {time.monotonic() + 600:.6f}\n")
    before_us = int(time.monotonic() * 1e6)
    kernel.stall(HOG, 60)
    watch.step()
    stats.write_text("")
    trace = Trace(PLC, before_us).switch(-20, HOG).timer(0)
    length_us = int(time.monotonic() * 1e6) - before_us + 1000
    kernel.record(trace.switch(length_us - 5, IDLE).sample(length_us).lines)
    kernel.report(delay_lines("wakeup", 9, length_us * 1000, before_us + length_us))
    assert after_step(watch).worst[0].unexplained == "trace events of that moment were lost"


def test_one_stall_that_was_timed_twice_is_one_event(kernel, add_thread, start):
    add_thread(8, "qemu-system-x86", cpus="0", policy="other", cmdline=["qemu", "-name", "cell"])
    add_thread(9, "CPU 1/KVM", pid=8)
    watch, now_us = start("kvm-host"), time.monotonic() * 1e6
    kernel.report(delay_lines("preemption", 9, 880_000, now_us - 10))
    kernel.report(delay_lines("exit", 9, 900_000, now_us))
    record = after_step(watch)
    assert [(event.thread, event.kind) for event in record.worst] == [("cell/vCPU 1", "exit")]
    assert "What happens inside a guest." in record.blind_spots


def test_a_flood_keeps_the_worst_and_raises_the_kernels_floor(watch, kernel, monkeypatch):
    monkeypatch.setattr(timing.Allowance, "left", -1)
    now_us = time.monotonic() * 1e6
    for number in range(200):
        kernel.report(delay_lines("wakeup", 9, (100 + number) * 1000, now_us - 400 * number))
    record = after_step(watch)
    assert [event.delay_us for event in record.worst] == list(range(299, 299 - KEPT_WORST, -1))
    assert "too many" not in record.worst[0].unexplained
    assert "too many" in record.worst[1].unexplained and len(record.latest) <= KEPT_LATEST
    assert "(pid == 9 && ns > 290000)" in kernel.file("wakeup", "filter").read_text()
    monkeypatch.setattr(timing.Allowance, "left", 1)
    watch.step()
    assert "(pid == 9 && ns > 50000)" in kernel.file("wakeup", "filter").read_text()


def test_a_restart_carries_the_history_on(watch, kernel, box, add_thread):
    kernel.count(9, 40, times=5)
    box.remove("/proc/9")
    assert [thread.running for thread in after_step(watch).threads] == [False]
    assert kernel.left() == []
    add_thread(500)
    watch.step()
    kernel.count(500, 4, times=7)
    (thread,) = after_step(watch).threads
    assert (thread.tid, thread.restarts, thread.delays[0][1:3]) == (500, 1, (12, 40))
    assert len(kernel.left()) == 2
    watch.finish()
    assert kernel.left() == []


def test_a_thread_that_stays_is_not_counted_twice_when_another_starts(watch, kernel, add_thread):
    kernel.count(9, 4, times=5)
    add_thread(10)
    watch.step()
    kernel.count(9, 4, times=2)
    first, second = after_step(watch).threads
    assert (first.label, second.label, first.delays[0].samples) == ("plc", "plc #2", 7)


def test_a_named_workload_is_followed_wherever_it_runs_and_nothing_else(kernel, add_thread, start):
    add_thread(9, "stranger")
    add_thread(20, "plc", cpus="0", cgroup="/system.slice/plc.service", policy="other")
    add_thread(21, "loop", pid=20, cpus="0")
    record = start(workload={"units": ["plc"]}).record()
    assert [thread.label for thread in record.threads] == ["plc/loop"]


def test_a_named_workload_that_was_never_seen_rules_out_a_pass(kernel, add_thread, start):
    add_thread()
    watch = start(workload={"processes": ["plc", "safety"]})
    kernel.count(9, 4)
    assert after_step(watch).reasons == ("No real-time thread was seen of process safety.",)
    add_thread(10, "safety")
    assert after_step(watch).result == "pass"


def test_a_container_is_followed_when_it_restarts_under_an_old_monitor(
    kernel, box, add_thread, start
):
    box.add_task(30, "conmon")
    box.observed[observations.CONTAINERS] = f"30\t{'a' * 64}\tros\t"
    watch = start(workload={"containers": ["ros"]})
    add_thread(parent=30)
    assert [thread.label for thread in after_step(watch).threads] == ["plc"]


def test_with_nothing_named_a_daemon_on_the_housekeeping_cpus_is_left_out(
    kernel, add_thread, start
):
    add_thread(9, "multipathd", cpus="0-2")
    record = start().record()
    assert (record.threads, record.result, kernel.left()) == ((), "incomplete", [])


def test_faults_and_foreign_interrupts_are_noted_as_they_come(kernel, box, add_thread, start):
    def fire(count):
        irqs = Irqs(box)
        for number, name, cpu in ((31, "eth0", 3), (32, "fieldbus", 3), (33, "disk", 0)):
            irqs.place(number, "0-7", str(cpu))
            irqs.rows[number] = (f"IR-PCI-MSI {number}-edge  {name}", {cpu: count}, {})
        box.write("/proc/interrupts", irqs.text())

    add_thread(faults=100)
    fire(1000)
    watch = start(irq={"on_realtime": ["fieldbus"]})
    for more in (2, 5):
        add_thread(faults=100 + more, waited_ns=8000, turns=2)
        fire(1000 + more)
        record = after_step(watch)
    assert notes(record, "interrupts") == [("IRQ 31 (eth0) on CPU 3", 5, "irq.affinity")]
    assert notes(record, "faults") == [("page faults in plc", 5, "workload.page-faults")]
    assert (record.foreign_interrupts, record.threads[0].counts) == (5, (5, 0, 0, 2, 8000))


def test_smis_are_noted_where_the_cpu_counts_them(watch, monkeypatch):
    assert watch.record().smis is None
    monkeypatch.setattr(watch._smis, "count", lambda: 3)
    watch.step()
    record = after_step(watch)
    assert (record.smis, notes(record, "smi")[0][1:]) == (3, (3, "fw.smi"))


def test_drift_fails_the_watch(kernel, box, add_thread, start):
    add_thread()
    box.write("/proc/sys/kernel/timer_migration", 1)
    watch = start()
    kernel.count(9, 4)
    while watch._drift._known is None:
        time.sleep(0.01)
    box.write("/proc/sys/kernel/timer_migration", 0)
    watch.finish()
    record = watch.record()
    assert ("kernel.timer_migration went from '1' to '0'", 1, None) in notes(record, "drift")
    assert record.result == "fail"


@pytest.mark.parametrize("lack", ["tracefs", "triggers"])
def test_without_a_trace_it_gives_the_counters_and_no_pass(lack, kernel, box, add_thread, start):
    add_thread()
    if lack == "tracefs":
        box.remove("/sys/kernel/tracing")
    else:
        kernel.events = ["sched/sched_switch"]
    watch = start()
    add_thread(waited_ns=9000, turns=3)
    record = after_step(watch)
    assert (record.result, record.traced, record.threads[0].counts.turns) == (
        "incomplete",
        False,
        3,
    )
    assert record.reasons[0].startswith(verdict.UNTIMED)
    assert lack == "tracefs" or kernel.left() == []


def test_hidden_timers_rule_out_a_pass(kernel, box, add_thread, start):
    box.write("/proc/kallsyms", "0000000000000000 t hrtimer_wakeup")
    add_thread()
    watch = start()
    kernel.count(9, 4)
    record = after_step(watch)
    assert (record.result, record.reasons[0][:20]) == ("incomplete", verdict.TIMERS[:20])


def test_a_machine_that_may_be_emulated_gets_no_pass(kernel, box, add_thread, start):
    box.set_processor(flags="fpu tsc hypervisor")
    add_thread()
    watch = start()
    kernel.count(9, 4)
    record = after_step(watch)
    assert record.result == "incomplete" and record.reasons[0].startswith(verdict.MAYBE_EMULATED)


def test_ever_new_names_do_not_grow_the_record_or_lose_a_delay(watch, kernel, box, add_thread):
    sizes = []
    for tid in range(100, 240):
        box.remove(f"/proc/{tid - 1}")
        add_thread(tid, f"job{tid}")
        watch.step()
        kernel.count(tid, 4)
        sizes.append(len(json.dumps(as_document(after_step(watch)))))
    threads = watch.record().threads
    assert sum(delays.samples for thread in threads for delays in thread.delays) == 140
    assert sizes[-1] < 1.02 * sizes[80]
