"""Where a domain's threads run, and at which priority."""

from collections.abc import Iterable, Iterator, Sequence

from rttune.audit.grouping import grouped
from rttune.audit.libvirt.cores import DomainCores, domain_cores, is_realtime, runs_on
from rttune.audit.libvirt.edits import Add, Alter, Drop, Edit, PutText, Unschedule
from rttune.audit.libvirt.flaws import DomainRule, Flaw
from rttune.audit.rule import Case
from rttune.audit.vcpu_allocation import (
    FIFO_PRIORITY,
    Allocation,
    absent_realtime_vcpus,
    remedy_for_shortage,
)
from rttune.facts.cpuset import CpuSet
from rttune.facts.irqs import IRQ_THREAD_PRIORITY
from rttune.facts.isolation import CGROUP
from rttune.facts.libvirt.domain import Domain, DomainThread
from rttune.facts.partition import LIBVIRT_PARTITION, SLICE
from rttune.facts.topology import present
from rttune.text import plural, some

_PARTITION = "resource/partition"
_NOUNS = {"vcpu": "vCPU", "iothread": "I/O thread"}


def _ids(threads: Iterable[DomainThread]) -> CpuSet:
    return CpuSet(thread.id for thread in threads if thread.id is not None)


def _by_kind(threads: Iterable[DomainThread]) -> dict[str, list[DomainThread]]:
    return grouped(threads, lambda thread: thread.kind)


def named(threads: Iterable[DomainThread]) -> str:
    """For a sentence: ``vCPUs 0-3 and the emulator``."""
    return " and ".join(
        f"{_NOUNS[kind]}{'s' if len(same) > 1 else ''} {_ids(same)}"
        if kind in _NOUNS
        else "the emulator"
        for kind, same in _by_kind(threads).items()
    )


def _pin(thread: DomainThread, cpus: CpuSet) -> Edit:
    if thread.pin:
        return Alter(thread.pin, {"cpuset": str(cpus)})
    which = {} if thread.id is None else {thread.kind: str(thread.id)}
    return Add(f"cputune/{thread.kind}pin", which | {"cpuset": str(cpus)})


def _helper_cpu(case: Case) -> CpuSet:
    """The one housekeeping CPU that a guest in the partition has; none for any other guest."""
    return case.cpus.helper if case.profile.role == "kvm-host" else CpuSet()


def _evictions(case: Case, threads: Iterable[DomainThread]) -> list[Edit]:
    """Each keeps the housekeeping CPUs that it has."""
    inside = _helper_cpu(case)
    targets = ((each, inside or case.cpus.refuge_for(runs_on(case, each))) for each in threads)
    return [_pin(thread, cpus) for thread, cpus in targets if cpus != thread.cpus]


def _demotions(threads: Iterable[DomainThread]) -> Iterator[Edit]:
    for kind, same in _by_kind(each for each in threads if each.priority is not None).items():
        if kind in _NOUNS:
            yield Unschedule(kind, _ids(same))
        elif same[0].sched:
            yield Drop(same[0].sched)


def _missing(case: Case, cpus: CpuSet | None) -> str | None:
    if not cpus or cpus <= case.cpus.online:
        return None
    if absent := cpus - present(case.facts):
        return f"this host has no {absent.named()}"
    offline = cpus - case.cpus.online
    return f"{offline.named()} {'are' if len(offline) > 1 else 'is'} offline"


def _misplaced(
    case: Case, threads: Sequence[DomainThread]
) -> Iterator[tuple[str, list[DomainThread]]]:
    """What is wrong with these threads' CPUs, said once for all that have the same trouble."""

    def trouble(thread: DomainThread) -> str:
        if thread.cpus is None:
            return "unpinned"
        return "missing" if not thread.cpus <= case.cpus.online else "elsewhere"

    for kind, same in grouped(threads, trouble).items():
        masks = {thread.cpus for thread in same if thread.cpus}
        cpus, who = CpuSet(cpu for mask in masks for cpu in mask), named(same)
        are = "are" if len(same) > 1 else "is"
        if kind == "unpinned":
            yield f"{who} {are} not pinned", same
        elif kind == "missing":
            yield f"{who} cannot be pinned, as {_missing(case, cpus)}", same
        elif cpus.isdisjoint(case.cpus.realtime):
            yield f"{who} {are} on housekeeping {cpus.named()}", same
        else:
            yield f"{who} may run on {cpus.named()}", same


def _clashes(vcpus: Sequence[DomainThread], allocation: Allocation[DomainThread]) -> Iterator[Flaw]:
    """Two vCPUs on one CPU come first, wherever that CPU is: it is most often a typing slip."""
    alone = (vcpu for vcpu in vcpus if vcpu.cpus and len(vcpu.cpus) == 1)
    for cpus, same in grouped(alone, lambda vcpu: vcpu.cpus).items():
        if cpus and len(same) > 1:
            who = f"vCPUs {same[0].id} and {same[1].id}" if len(same) == 2 else named(same)
            yield Flaw(f"{who} share {cpus.named()}", [vcpu.pin for vcpu in same])
    for vcpu, rival in allocation.rivals.items():
        if isinstance(rival, str):
            yield Flaw(f"vCPU {vcpu.id} shares a core with {rival}", [vcpu.pin])
        elif rival.cpus != vcpu.cpus:
            found = f"vCPUs {rival.id} and {vcpu.id} share a core"
            yield Flaw(f"{found} (CPUs {rival.cpus} and {vcpu.cpus})", [rival.pin, vcpu.pin])


def _shortage(domain: Domain, cores: DomainCores) -> Flaw:
    served, unplaced = cores.allocation.cpus, cores.allocation.unplaced
    beside = f", the rest being held by {some(cores.taken_by, 2)}" if cores.taken_by else ""
    wanted = plural(len(served) + len(unplaced), "vCPU")
    return Flaw(
        f"{plural(len(served), 'free real-time core')} for {wanted}{beside}",
        [domain.root.find("vcpu")],
        manual=remedy_for_shortage(len(unplaced), _ids(served)),
    )


def _pinning(case: Case, domain: Domain) -> Iterator[Flaw]:
    partition = domain.root.find(_PARTITION)
    if _helper_cpu(case) and (partition.text.strip() if partition else "") != LIBVIRT_PARTITION:
        yield Flaw(
            f"it starts outside {SLICE}", [partition], [PutText(_PARTITION, LIBVIRT_PARTITION)]
        )
    if absent := absent_realtime_vcpus(case.profile, _ids(domain.vcpus)):
        manual = "correct vm.realtime_vcpus in the profile; vCPUs count from 0"
        yield Flaw(f"there is no vCPU {absent}", [domain.root.find("vcpu")], manual=manual)
    cores = domain_cores(case, domain)
    allocation = cores.allocation
    unplaced, given = allocation.unplaced, allocation.given
    yield from _clashes([v for v in domain.enabled_vcpus if is_realtime(case, v)], allocation)
    strays = [each for each in (*unplaced, *given) if each not in allocation.rivals]
    for found, same in _misplaced(case, strays):
        yield Flaw(found, [vcpu.pin for vcpu in same])
    keeping_house = [vcpu for vcpu in domain.enabled_vcpus if not is_realtime(case, vcpu)]
    for found, same in _misplaced(case, off_housekeeping(case, keeping_house)):
        edits = [*_evictions(case, same), *_demotions(same)]
        yield Flaw(f"housekeeping {found}", [vcpu.pin for vcpu in same], edits)
    if unplaced:
        edits = [*_evictions(case, unplaced), *_demotions(unplaced)]
        yield _shortage(domain, cores)._replace(edits=edits)
    if given:
        yield Flaw(edits=[_pin(vcpu, CpuSet({cpu})) for vcpu, cpu in given.items()])
    if cores.shared_with:
        others = some(cores.shared_with, 2)
        manual = f"take {others} off these cores: 'rttune vm xml' writes the XML for that"
        yield Flaw(f"the stopped {others} is pinned to the same core", manual=manual)


def off_housekeeping(case: Case, threads: Iterable[DomainThread]) -> list[DomainThread]:
    allowed = case.cpus.housekeeping
    housekeeping = _helper_cpu(case) or allowed - case.cpus.helper
    # A cpuset of cgroup v2 may name offline CPUs, as after a move that waits for its reboot.
    if case.facts.host.exists(f"{CGROUP}/cgroup.controllers"):
        allowed = present(case.facts) - case.cpus.reserved
    return [
        each
        for each in threads
        if each.cpus is None or not (each.cpus <= allowed and each.cpus & housekeeping)
    ]


def emulator_cpus(case: Case, domain: Domain) -> CpuSet:
    return CpuSet(cpu for thread in domain.helpers for cpu in runs_on(case, thread))


def _emulator_threads(case: Case, domain: Domain) -> Iterator[Flaw]:
    for found, same in _misplaced(case, off_housekeeping(case, domain.helpers)):
        yield Flaw(found, [thread.pin for thread in same], _evictions(case, same))
    if greedy := [thread for thread in domain.helpers if thread.priority is not None]:
        found = f"real-time priority lets {named(greedy)} starve the housekeeping CPUs"
        yield Flaw(found, [thread.sched for thread in greedy], list(_demotions(greedy)))
    shared = emulator_cpus(case, domain) & case.cpus.housekeeping
    fifo = [vcpu for vcpu in domain.enabled_vcpus if vcpu.priority is not None]
    if greedy := [vcpu for vcpu in fifo if runs_on(case, vcpu) & shared]:
        cpus = shared & CpuSet(cpu for vcpu in greedy for cpu in runs_on(case, vcpu))
        found = f"real-time {named(greedy)} may starve QEMU on {cpus.named()}"
        yield Flaw(found, [vcpu.sched for vcpu in greedy], list(_demotions(greedy)))


def _policy(vcpu: DomainThread) -> str:
    if vcpu.sched is None:
        return "normal priority"
    policy = vcpu.sched.get("scheduler")[:20]
    return f"policy {policy}" if vcpu.priority is None else f"{policy} {vcpu.priority}"


def _priority(case: Case, domain: Domain) -> Iterator[Flaw]:
    if absent := domain.absent_vcpus:
        where = domain.root.find_all("cputune/vcpusched")
        yield Flaw(f"there is no vCPU {absent} to schedule", where, [Unschedule("vcpu", absent)])
    cores, shared = domain_cores(case, domain), emulator_cpus(case, domain)
    # A FIFO vCPU starves whatever shares its CPU, and an emulated one hardly ever sleeps.
    alone = {} if domain.emulated else cores.allocation.kept | cores.spare
    fit = {vcpu for vcpu, cpu in alone.items() if cpu not in shared}
    if greedy := [each for each in domain.vcpus if each.priority is not None and each not in fit]:
        why = "under emulation" if domain.emulated else "without an exclusive real-time core"
        found = f"{some(map(_policy, greedy), 2)} for {named(greedy)} {why}"
        yield Flaw(found, [vcpu.sched for vcpu in greedy], list(_demotions(greedy)))
    if domain.emulated:
        return
    wrong = [
        vcpu
        for vcpu in domain.enabled_vcpus
        if is_realtime(case, vcpu)
        if vcpu.priority is None or (vcpu in fit and not 0 < vcpu.priority < IRQ_THREAD_PRIORITY)
    ]
    for policy, same in grouped(wrong, _policy).items():
        verb = "have" if len(same) > 1 else "has"
        yield Flaw(f"{named(same)} {verb} {policy}", [vcpu.sched for vcpu in same])
    if ready := _ids(vcpu for vcpu in wrong if vcpu in fit):
        fifo = {"vcpus": str(ready), "scheduler": "fifo", "priority": str(FIFO_PRIORITY)}
        yield Flaw(edits=[Unschedule("vcpu", ready), Add("cputune/vcpusched", fifo)])
    if any(vcpu not in fit for vcpu in wrong):
        yield Flaw(manual="a vCPU gets FIFO only once it has a real-time core to itself")


def _best_effort(case: Case, domain: Domain) -> Iterator[Flaw]:
    threads, vcpu = (*domain.vcpus, *domain.helpers), domain.root.find("vcpu")
    strays = off_housekeeping(case, threads)
    for found, same in _misplaced(case, strays):
        yield Flaw(found, [thread.pin or vcpu for thread in same])
    # One <vcpu cpuset=> holds every thread that has no pin, those plugged in later too.
    unpinned = [thread for thread in strays if thread.pin is None]
    if unpinned and vcpu and vcpu.get("placement") != "auto":
        cpus = case.cpus.refuge_for(runs_on(case, unpinned[0]))
        yield Flaw(edits=[Alter(vcpu, {"cpuset": str(cpus)})])
        strays = [thread for thread in strays if thread.pin]
    if strays:
        yield Flaw(edits=_evictions(case, strays))
    if greedy := [thread for thread in threads if thread.priority is not None]:
        found = f"real-time priority for {named(greedy)}"
        yield Flaw(found, [thread.sched for thread in greedy], list(_demotions(greedy)))


PINNING = DomainRule(
    _pinning,
    "each real-time vCPU is pinned to a real-time core of its own",
    "pin each vCPU to a real-time core of its own, and any left over to housekeeping CPUs",
)
EMULATOR_THREADS = DomainRule(
    _emulator_threads,
    "the emulator and the I/O threads keep to the housekeeping CPUs",
    "keep QEMU's other threads on CPUs {hk}, at normal priority and away from FIFO vCPUs",
)
PRIORITY = DomainRule(
    _priority,
    "each real-time vCPU has a low real-time priority",
    "give FIFO 1 to the KVM vCPUs that are alone on a real-time core, and to no other",
)
BEST_EFFORT = DomainRule(
    _best_effort,
    "every thread keeps to the housekeeping CPUs, at normal priority",
    "keep every thread on CPUs {hk}, at normal priority",
)
