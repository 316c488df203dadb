"""What a profile asks of the stock machine, and what of earlier applies it does not ask for."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from rttune.audit.applied import Intent
from rttune.audit.catalogue import Check
from rttune.audit.changes import BootRealtimeKernel, Change, KernelArguments, Stage
from rttune.audit.conditions import reason_to_skip
from rttune.audit.results import Audit, Result
from rttune.audit.rule import Case
from rttune.audit.runner import SAMPLED, run_audit
from rttune.facts import hugepages, iommu, topology
from rttune.facts.cmdline import cmdline
from rttune.facts.cpuset import CpuSet, parse_list
from rttune.host.base import NoEvidence
from rttune.tuning.boot.plan import stock_line
from rttune.tuning.device_settings import PciDriver, VfioModule
from rttune.tuning.kept_arguments import kept_arguments
from rttune.tuning.kernel_settings import Attribute, IrqCpus, TaskCpus, TaskPolicy, UnitActivity
from rttune.tuning.libvirt_settings import GuestCgroups
from rttune.tuning.link_settings import LinkOption
from rttune.tuning.partition_setting import Partition, existing_partition
from rttune.tuning.partition_threads import sides
from rttune.tuning.rivals import owner_of
from rttune.tuning.settings import Gone, Setting
from rttune.tuning.steps import Step
from rttune.tuning.stock_view import StockView
from rttune.tuning.translate import held_back_by, runtime_steps
from rttune.tuning.tuned_values import TunedValue, tuned_values

Fixes = list[tuple[str, Change]]
_TOPOLOGY_CHECK = "cpu.smt"
# These decide no setting: they name a profile, judge a run, or only add fixes.
_NO_SETTINGS = ("description", "latency", "allow", "decline")


class Scope(NamedTuple):
    """The checks whose fixes are to stand after an apply; those of any other are taken back."""

    lasting: Sequence[Check]
    this_boot: Sequence[Check]
    earlier: Intent | None  # what the running kernel was tuned for


def fixable(audit: Audit) -> Fixes:
    """The changes of each miss that has its consent."""
    return [
        (result.check.id, change)
        for result in audit.results
        if result.status in ("fail", "warn", "pending") and result.fix
        if not result.fix.missing_consent
        for change in result.fix.changes
    ]


def ours_to_make(audit: Audit) -> Fixes:
    """Without the kernel, which only an apply that a person has asked for adds to its plan."""
    return [
        (check, change)
        for check, change in fixable(audit)
        if not isinstance(change, BootRealtimeKernel) and not owner_of(audit.case.facts, check)
    ]


def kernel_fix(audit: Audit) -> BootRealtimeKernel | None:
    changes = (change for _, change in fixable(audit))
    return next((change for change in changes if isinstance(change, BootRealtimeKernel)), None)


def _is_asked_for(check: Check, case: Case) -> bool:
    if case.profile.waives(check.id):
        return False
    with suppress(NoEvidence):
        if reason_to_skip(check, case):
            return False
    return case.profile.allow.issuperset(check.consent)


def judged(case: Case, checks: Sequence[Check], pending: Collection[str] = ()) -> Audit:
    """Without the checks that count interrupts, which take time and have no fix of their own."""
    return run_audit(case, [check for check in checks if check.id not in SAMPLED], pending)


def stock_case(case: Case) -> Case:
    """The machine as it would boot if rttune had changed nothing."""
    view = StockView(case.facts).with_cpus_online().booted_with(stock_line(case.facts.host))
    return view.with_stock_values().with_stock_domains().without_drop_ins().case(case)


def lasting_fixes(case: Case, checks: Sequence[Check]) -> tuple[Audit, Fixes]:
    """All that a first apply would put into files and onto the kernel command line."""
    stock = stock_case(case)
    audit, fixes = _judged_for_good(stock, checks), []
    for result in audit.results:
        made = ours_to_make(Audit(stock, [result]))
        fixes += made or [(result.check.id, edit) for edit in _kept(result, case, stock)]
    return audit, fixes


def _judged_for_good(stock: Case, checks: Sequence[Check]) -> Audit:
    """A guest starts after the boot unit, so its definition names no CPU that is offline then."""
    audit = judged(stock, checks)
    going = CpuSet(
        cpu
        for step in runtime_fixes(audit)
        for cpu in step.setting.takes_offline(stock.facts, step.value)
    )
    if not going:
        return audit
    cpus = stock.cpus._replace(online=stock.cpus.online - going)
    guests = judged(stock._replace(cpus=cpus), [c for c in checks if c.layer == "vm"])
    again = {result.check.id: result for result in guests.results}
    return audit._replace(results=[again.get(r.check.id, r) for r in audit.results])


def _kept(result: Result, case: Case, stock: Case) -> list[KernelArguments]:
    with suppress(NoEvidence):
        if not result.missed and _is_asked_for(result.check, stock):
            return kept_arguments(result, cmdline(case.facts), cmdline(stock.facts))
    return []


def only_adds(case: Case, scope: Scope) -> bool:
    """Whether every value that rttune has set in this boot was set on the present terms."""
    values = tuned_values(case.facts)
    if not values:
        return True
    earlier = scope.earlier
    if earlier is None or earlier.reserved != case.cpus.reserved:
        return False
    existing = existing_partition(case.facts.host)
    # Its helper changes when that CPU goes offline.
    if existing and parse_list(existing.cpus) != case.cpus.partition:
        return False
    then, now = (
        {key: value for key, value in profile.settings.items() if key not in _NO_SETTINGS}
        for profile in (earlier.profile, case.profile)
    )
    if then != now or not earlier.profile.allow <= case.profile.allow:
        return False
    used = {value.check for value in values}
    if not used <= {check.id for check in scope.this_boot}:
        return False
    # A rule may ask for less consent than its check names, so the doubtful ones are asked again.
    doubtful = [c for c in scope.this_boot if c.id in used and not _is_asked_for(c, case)]
    if not doubtful:
        return True
    stock = judged(StockView(case.facts).with_stock_values().case(case), doubtful)
    return {check for check, _ in fixable(stock)} == {check.id for check in doubtful}


def runtime_afresh(case: Case, scope: Scope, lasting: bool) -> tuple[Audit, list[Step], list[Step]]:
    """What a first apply would set in the running kernel, and the steps that take the rest back."""
    values = tuned_values(case.facts)
    whole = StockView(case.facts).with_cpus_online().with_stock_values().case(case)
    cores = judged(whole, [check for check in scope.this_boot if check.id == _TOPOLOGY_CHECK])
    wanted = runtime_fixes(cores)
    switches = {value.setting for value in values if value.setting.changes_topology}
    wakes = switches - {step.setting for step in wanted}
    stock = whole if wakes else StockView(case.facts).with_stock_values().case(case)
    rest = judged(stock, [check for check in scope.this_boot if check.id != _TOPOLOGY_CHECK])
    wanted += runtime_fixes(rest)
    audit = Audit(stock, [*cores.results, *rest.results])
    unsure = {
        result.check.id
        for result in audit.results
        if result.status == "unknown" and _is_asked_for(result.check, stock)
    }
    settings = {step.setting for step in wanted}
    unwanted = [v for v in values if v.setting not in settings and v.check not in unsure]
    back = [
        Step(value.check, value.setting, value.stock, _stage(value))
        for value in unwanted
        if _can_go_back(value, unwanted, audit, lasting)
        and not _crosses_partition(value, case, settings)
    ]
    return audit, [s for s in wanted if _fits(s, case)], [s for s in back if _fits(s, case)]


def runtime_fixes(audit: Audit) -> list[Step]:
    host = audit.case.facts.host
    return [step for fix in ours_to_make(audit) for step in runtime_steps(host, *fix)]


def _can_go_back(
    value: TunedValue, unwanted: Sequence[TunedValue], audit: Audit, lasting: bool
) -> bool:
    case, setting = audit.case, value.setting
    if isinstance(setting, UnitActivity):
        return lasting or not case.facts.host.exists(held_back_by(setting.unit))
    if not isinstance(setting, PciDriver | VfioModule):
        return True
    # No view puts a device back on its old driver, so the profile decides.
    binds = any(r.check.id == value.check and _is_asked_for(r.check, case) for r in audit.results)
    staying = set(case.profile.passthrough if binds else ())
    if isinstance(setting, PciDriver):
        return setting.address not in staying
    released = {one.setting.address for one in unwanted if isinstance(one.setting, PciDriver)}
    return not staying and released.issuperset(iommu.vfio_functions(case.facts))


def _crosses_partition(value: TunedValue, case: Case, wanted: Collection[Setting]) -> bool:
    """A thread cannot get its old CPUs while a partition that stays has some of them."""
    existing = existing_partition(case.facts.host)
    if existing and existing in wanted and isinstance(value.setting, TaskCpus):
        with suppress(Gone, NoEvidence):
            split = sides(case.facts, parse_list(existing.cpus))
            return not split.allow(value.setting.task(case.facts.host), parse_list(value.stock))
    return False


def _fits(step: Step, case: Case) -> bool:
    """A pool does not shrink below the pages in use; the next boot gets the right size."""
    with suppress(NoEvidence):
        for node in (None, *topology.numa_nodes(case.facts)):
            for pool in hugepages.pools(case.facts, node).values():
                if step.setting == Attribute(f"{pool.folder}/nr_hugepages"):
                    return int(step.value) >= pool.total - pool.free
    return True


def _stage(value: TunedValue) -> Stage:
    match value.setting:
        case Attribute(changes_topology=True):
            return Stage.TOPOLOGY
        case Attribute(syntax="value"):
            return Stage.VALUES
        case Attribute() | IrqCpus():
            return Stage.MASKS
        case TaskCpus():
            return Stage.PINNING
        case TaskPolicy():
            # A kernel thread stays on top until the vCPUs have left its CPU.
            of_guest = value.check.startswith("vm.")
            return Stage.DEMOTIONS if of_guest and value.stock.endswith(" 0") else Stage.PRIORITIES
        case LinkOption():
            return Stage.LINK
        case UnitActivity():
            return Stage.RESTARTS
        case GuestCgroups() | Partition():
            return Stage.SERVICES
    return Stage.DEVICES
