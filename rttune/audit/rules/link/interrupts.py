"""Where the link's frames are handled, and at what priority.

The link's IRQs are the workload's, so these rules ask for the very changes that ``irq.*`` does.
"""

from rttune.audit.changes import Change, WriteValue, move_task, run_fifo, write_cpu_mask
from rttune.audit.irq_affinity import realtime_cpus_for
from rttune.audit.rule import Case
from rttune.audit.rules.interrupts import affinity, threads
from rttune.audit.rules.link.card import card_rule
from rttune.audit.verdicts import Fail, Info, NotApplicable, Pass, Unknown, Verdict
from rttune.audit.workload import is_pinned_inside
from rttune.facts import attributes
from rttune.facts.cpuset import CpuSet
from rttune.facts.interrupts import INTERRUPTS
from rttune.facts.irqs import IRQ_THREAD_PRIORITY, Irq, irq_threads, irqs
from rttune.facts.locality import network_interfaces
from rttune.facts.network import packet_steering
from rttune.facts.nic import Nic, may_be_napi_thread, own_handlers, sharers
from rttune.facts.tasks import Task, polls, scheduled_tasks
from rttune.text import plural, some

_BUSY_POLLING_THREADS = 2  # in an interface's "threaded"


def card_irqs(case: Case, card: Nic) -> list[Irq]:
    everything = irqs(case.facts, case.refused_irqs)
    return [irq for irq in everything if own_handlers(case.facts, card, irq)]


def _without_irqs(card: Nic) -> Verdict:
    if card.bus == "usb":
        return NotApplicable(f"{card} has no IRQ but that of its USB controller")
    found = f"no IRQ of {card} is to be seen; most drivers have none while the interface is down"
    return Unknown(found, [INTERRUPTS])


def _own_irqs(case: Case, card: Nic) -> list[Irq] | Verdict:
    if not (found := card_irqs(case, card)):
        return _without_irqs(card)
    own = [irq for irq in found if realtime_cpus_for(case, irq)]
    return own or NotApplicable(f"{card} shares its IRQ, which stays on the housekeeping CPUs")


@card_rule("link.shared-irq")
def shared_irq(case: Case, card: Nic) -> Verdict:
    if not (found := card_irqs(case, card)):
        return _without_irqs(card)
    shared = [
        f"IRQ {irq.number} with {some(others, 3)}"
        for irq in found
        if (others := sharers(case.facts, card, irq))
    ]
    if shared:
        return Fail(f"{card} shares {some(shared, 2)}", [INTERRUPTS])
    return Pass(f"{card} has {plural(len(found), 'IRQ')} to itself", [INTERRUPTS])


@card_rule("link.irq-affinity")
def irq_affinity(case: Case, card: Nic) -> Verdict:
    own = _own_irqs(case, card)
    if isinstance(own, Verdict):
        return own
    if miss := affinity.misplacement(case, own):
        return miss
    for irq in own:
        if irq.problem:
            raise irq.problem
    cpus = CpuSet(cpu for irq in own for cpu in irq.allowed or ()) & case.cpus.online
    found = f"{plural(len(own), 'IRQ')} of {card} on {cpus.named()}"
    return Pass(found, [irq.allowed_path for irq in own[:10]])


@card_rule("link.irq-priority")
def irq_priority(case: Case, card: Nic) -> Verdict:
    own = _own_irqs(case, card)
    if isinstance(own, Verdict):
        return own
    by_irq = irq_threads(case.facts)
    if handlers := [(thread, irq) for irq in own for thread in by_irq.get(irq.number, ())]:
        return threads.judge_priorities(case, handlers)
    return NotApplicable(f"the IRQs of {card} are not threaded")


def _napi_changes(case: Case, thread: Task, home: CpuSet) -> list[Change]:
    changes: list[Change] = []
    if is_pinned_inside(case, thread):
        home = case.runs_on(thread)
    else:
        changes.append(move_task(thread, home))
    least = threads.priority_above_users(case, home)
    if thread.policy != "deadline" and (thread.priority or 0) < least:
        changes.append(run_fifo(thread, max(least, IRQ_THREAD_PRIORITY)))
    return changes


@card_rule("link.napi-threads")
def napi_threads(case: Case, card: Nic) -> Verdict:
    switch = f"{card.folder}/threaded"
    mode = attributes.integer(case.facts, switch)
    if mode:
        return _placed_napi_threads(case, card, switch, mode)
    found = f"{card} has no NAPI threads: frames are handled where its IRQ is"
    if mode is None or case.profile.want("link.napi-threads") != "threaded":
        return NotApplicable(found)
    if case.profile.isolation == "partition":
        return NotApplicable(f"{found}, and no such thread can be pinned into the partition")
    # Threads that the write starts are placed by the sweep that follows every fix of the link.
    existing = _placed_napi_threads(case, card, switch, mode)
    placing = existing.changes if isinstance(existing, Fail) else ()
    return Fail(found, [switch], changes=[WriteValue(switch, "1"), *placing])


def _placed_napi_threads(case: Case, card: Nic, switch: str, mode: int) -> Verdict:
    found = [task for task in scheduled_tasks(case.facts) if may_be_napi_thread(task, card.name)]
    others = [name for name in network_interfaces(case.facts) if name != card.name]
    if not found or any(may_be_napi_thread(task, name) for task in found for name in others):
        return Unknown(f"the NAPI threads of {card} cannot be told by their names", [switch])
    names = some((f"{t.name} at {t.schedule} on {t.allowed.named()}" for t in found), 2)
    evidence = [switch, *(f"{task.folder}/stat" for task in found[:9])]
    if mode == _BUSY_POLLING_THREADS or any(polls(case.facts, task) for task in found):
        return Info(f"{names}: a thread that polls needs a CPU of its own, so it stays", evidence)
    homes = (threads.home_of(case, i) for i in card_irqs(case, card) if realtime_cpus_for(case, i))
    home = CpuSet(cpu for cpus in homes for cpu in cpus) & case.cpus.realtime or case.cpus.realtime
    changes = [change for task in found for change in _napi_changes(case, task, home)]
    if not changes:
        return Pass(names, evidence)
    if case.profile.isolation == "partition":
        found_text = f"{names}; they cannot be pinned into the partition, so they have to go"
        return Fail(found_text, evidence, changes=[WriteValue(switch, "0")])
    return Fail(names, evidence, changes=changes)


@card_rule("link.packet-steering")
def steering(case: Case, card: Nic) -> Verdict:
    queues = [queue for queue in packet_steering(case.facts) if queue.interface == card.name]
    if not queues:
        return NotApplicable(f"{card} has no receive packet steering")
    steered = [queue for queue in queues if queue.cpus]
    evidence = [queue.path for queue in (steered or queues)[:10]]
    if not steered:
        return Pass(f"frames of {card} stay on the CPU of their IRQ", evidence)
    reached = CpuSet(cpu for queue in steered for cpu in queue.cpus)
    return Fail(
        f"frames of {card} are handed on to {reached.named()}",
        evidence,
        changes=[write_cpu_mask(queue.path, CpuSet()) for queue in steered],
    )
