"""The KVM device and the parameters of its modules. The live value decides, never the request."""

from rttune.audit.changes import WriteValue, set_argument
from rttune.audit.guests import judged_vms
from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Unknown, Verdict
from rttune.facts import attributes, kernel, kvm, machine
from rttune.facts.base import if_captured, if_known
from rttune.facts.cmdline import cmdline
from rttune.facts.cpuinfo import CPUINFO, processor
from rttune.facts.kvm import parameter_path
from rttune.facts.qemu import command
from rttune.facts.qemu_cmdline import is_on
from rttune.facts.topology import CPU
from rttune.host.base import Malformed, NotCaptured

_DEVICE = "/dev/kvm"
_MULTIHIT = f"{CPU}/vulnerabilities/itlb_multihit"
_ADAPTIVE = -1
_HARMLESS_PERIOD_US = 40
_OWN_CPUS = "every guest runs with cpu-pm=on"
# Polling through a longer period would keep the CPUs of ordinary guests busy too.
_LONGEST_POLLED_PERIOD_NS = 1_000_000


def _absent(name: str) -> Verdict:
    return NotApplicable(f"there is no {name}: the module is not loaded, or has no such parameter")


def _set_at_boot(case: Case, name: str, value: str, found: str) -> Verdict:
    argument, evidence = f"{name}={value}", [parameter_path(name)]
    line = if_captured(cmdline, case.facts)
    given = line.last(name) if line else None
    if given is not None and attributes.same_value(given, value):
        manual = f"the boot already asks for {argument}; see why it is refused: dmesg | grep -i kvm"
        return Fail(found, evidence, manual=manual)
    return Fail(found, evidence, changes=[set_argument(argument)])


def _hardware_obstacle(case: Case) -> Verdict | None:
    cpu = processor(case.facts)
    if cpu.architecture != "x86_64":
        return None
    if cpu.flags.isdisjoint({"vmx", "svm"}):
        manual = "switch on VT-x or AMD-V (SVM) in the firmware set-up"
        if machine.is_virtual(case.facts):
            manual = "use a physical machine, or the profile rt-guest inside a real-time guest"
        return Fail("the CPU offers neither VT-x nor AMD-V", [CPUINFO], manual=manual)
    if "constant_tsc" not in cpu.flags and kernel.is_preempt_rt(case.facts):
        found = "a PREEMPT_RT kernel refuses KVM on a CPU without constant_tsc"
        return Fail(found, [CPUINFO], manual="use a CPU with a constant TSC")
    return None


@rule("kvm.available")
def available(case: Case) -> Verdict:
    facts = case.facts
    try:
        access = kvm.kvm_access(facts)
    except NotCaptured:
        if kvm.vendor_module_loaded(facts):
            module = kvm.vendor_module(facts)
            return Pass(f"{module} is loaded", [f"{kvm.MODULES}/{module}"])
        return _hardware_obstacle(case) or Unknown(f"{_DEVICE} is not in this dump", [_DEVICE])
    if access == "ok":
        return Pass(f"{_DEVICE} opens for reading and writing", [_DEVICE])
    if access == "Permission denied":
        manual = 'run as root, or join the group with usermod -aG kvm "$USER" and log in again'
        return Fail(f"{_DEVICE} does not open: {access}", [_DEVICE], manual=manual)
    if machine.in_container(facts):
        return Unknown(f"this container has no usable {_DEVICE}", [_DEVICE])
    found = f"{_DEVICE} does not open: {access}" if access else f"there is no {_DEVICE}"
    return _hardware_obstacle(case) or Fail(found, [_DEVICE])


@rule("kvm.lapic-timer-advance")
def lapic_timer_advance(case: Case) -> Verdict:
    want = int(case.profile.want("kvm.lapic-timer-advance") or _ADAPTIVE)
    path = parameter_path("kvm.lapic_timer_advance_ns")
    if case.facts.host.exists(path):
        advance_ns = attributes.integer(case.facts, path)
        found = f"lapic_timer_advance_ns = {advance_ns}"
        wanted = f"lapic_timer_advance_ns = {want}"
        if advance_ns == want:
            return Pass(found + (" (adaptive)" if want == _ADAPTIVE else ""), [path], wanted)
        return Fail(found, [path], wanted, changes=[WriteValue(path, str(want))])
    name = "kvm.lapic_timer_advance"
    adaptive = attributes.boolean(case.facts, parameter_path(name))
    if adaptive is None:
        return _absent(name)
    if not adaptive:
        return _set_at_boot(case, name, "Y", "lapic_timer_advance = N")
    note = "" if want == _ADAPTIVE else f"; this kernel cannot fix it at {want} ns"
    return Pass(f"lapic_timer_advance = Y (adaptive){note}", [parameter_path(name)])


@rule("kvm.periodic-timers")
def periodic_timers(case: Case) -> Verdict:
    name, period_us = "kvm.min_timer_period_us", case.profile.period_us
    path = parameter_path(name)
    shortest_us = attributes.integer(case.facts, path)
    if shortest_us is None:
        return _absent(name)
    found, wanted = f"min_timer_period_us = {shortest_us}", f"min_timer_period_us <= {period_us:g}"
    if shortest_us <= period_us:
        return Pass(found, wanted=wanted)
    # A guest rounds its period to ticks of its timer, and may end up just below it.
    limit_us = int(period_us * 0.9)
    return Fail(
        f"{found}, which stretches a periodic timer of {period_us:g} us",
        wanted=wanted,
        changes=[WriteValue(path, str(limit_us))],
        consent=None if limit_us < _HARMLESS_PERIOD_US else (),
    )


@rule("kvm.nx-huge-pages")
def nx_huge_pages(case: Case) -> Verdict:
    facts, path = case.facts, parameter_path("kvm.nx_huge_pages")
    immune = (
        facts.host.exists(_MULTIHIT) and attributes.attribute(facts, _MULTIHIT) == "Not affected"
    )
    value = attributes.word(facts, path) if facts.host.exists(path) or not immune else None
    if value not in ("Y", "N", "never", None):
        raise Malformed(path, f"'{value}' is not Y, N or never")
    if value == "Y":
        ratio = parameter_path("kvm.nx_huge_pages_recovery_ratio")
        if facts.host.exists(ratio):
            recovers = attributes.integer(facts, ratio) != 0
        else:
            recovers = not kernel.is_preempt_rt(facts)
        return Fail(
            "nx_huge_pages = Y" + ("" if recovers else "; with recovery off, a page is split once"),
            [path],
            impact="minor" if immune or not recovers else None,
            changes=[WriteValue(path, "N")],
        )
    if immune:
        return NotApplicable("this CPU is not affected by iTLB multihit")
    return Pass(f"nx_huge_pages = {value}") if value else _absent("kvm.nx_huge_pages")


def _guests_keep_their_cpus(case: Case) -> bool:
    """With ``-overcommit cpu-pm=on`` neither HLT nor PAUSE leaves the guest."""
    lines = [command(case.facts, vm.pid) for vm in judged_vms(case)]
    on_x86 = processor(case.facts).architecture == "x86_64"
    # QEMU takes the last -overcommit alone.
    options = ((line.each("overcommit") or [{}])[-1] for line in lines)
    return on_x86 and bool(lines) and all(is_on(last.get("cpu-pm")) for last in options)


@rule("kvm.pause-exits")
def pause_exits(case: Case) -> Verdict:
    module = kvm.vendor_module(case.facts)
    name = f"{module}.{'ple_gap' if module == 'kvm_intel' else 'pause_filter_count'}"
    value = attributes.integer(case.facts, parameter_path(name))
    if value is None:
        return _absent(name)
    if not value:
        return Pass(f"{name} = 0", [parameter_path(name)])
    if if_known(_guests_keep_their_cpus, case):
        return Pass(f"{name} = {value}, but {_OWN_CPUS}", [parameter_path(name)])
    return _set_at_boot(case, name, "0", f"{name} = {value}")


@rule("kvm.halt-poll")
def halt_poll(case: Case) -> Verdict:
    facts, want = case.facts, case.profile.want("kvm.halt-poll")
    path, growth = parameter_path("kvm.halt_poll_ns"), parameter_path("kvm.halt_poll_ns_grow")
    poll_ns = attributes.integer(facts, path)
    if poll_ns is None:
        return _absent("kvm.halt_poll_ns")
    found, wanted = f"halt_poll_ns = {poll_ns}", want and f"halt_poll_ns = {want}"
    period_ns = round(case.profile.period_us * 1000)
    needed_ns = period_ns if period_ns <= _LONGEST_POLLED_PERIOD_NS else 1
    changes = []
    if poll_ns != int(want) if want else poll_ns < needed_ns:
        default_ns = 500_000 if processor(facts).architecture == "aarch64" else 200_000
        changes.append(WriteValue(path, want or str(max(default_ns, 2 * needed_ns))))
    if not want and 0 < poll_ns < period_ns:
        found += f", which ends before a period of {case.profile.period_us:g} us does"
    # Each vCPU starts with no polling, and gets some only by growth.
    polls = want is None or int(want) > 0
    if polls and facts.host.exists(growth) and attributes.integer(facts, growth) == 0:
        found += "; halt_poll_ns_grow = 0, so no vCPU starts to poll"
        changes.append(WriteValue(growth, "2"))
    if not changes:
        return Pass(found, [path], wanted)
    if not want and if_known(_guests_keep_their_cpus, case):
        return Pass(f"halt_poll_ns = {poll_ns}, but {_OWN_CPUS}", [path])
    return Fail(found, [change.path for change in changes], wanted, changes=changes)


@rule("kvm.l1d-flush")
def l1d_flush(case: Case) -> Verdict:
    name = "kvm_intel.vmentry_l1d_flush"
    path = parameter_path(name)
    mode = attributes.attribute(case.facts, path)
    if mode is None:
        return _absent(name)
    if mode in ("not required", "EPT disabled"):
        return NotApplicable(f"KVM never flushes here: {mode}")
    if mode not in ("never", "cond", "always"):
        raise Malformed(path, f"'{mode[:40]}' is not never, cond or always")
    found = f"vmentry_l1d_flush = {mode}"
    return Pass(found) if mode == "never" else Fail(found, changes=[WriteValue(path, "never")])


@rule("kvm.apicv")
def apicv(case: Case) -> Verdict:
    facts = case.facts
    module = kvm.vendor_module(facts)
    name = f"{module}.{'enable_apicv' if module == 'kvm_intel' else 'avic'}"
    evidence = [parameter_path(name)]
    enabled = attributes.boolean(facts, parameter_path(name))
    if enabled is None:
        return _absent(name)
    if enabled and module == "kvm_amd" and kvm.avic_loses_wake_ups(facts):
        found = f"{name} = Y, but on Zen 1 and 2 a halted vCPU can miss its wake-up (erratum 1235)"
        return Fail(found, evidence, f"{name} = N", "major", changes=[set_argument(f"{name}=N")])
    if enabled:
        return Pass(f"{name} = Y", evidence)
    offered = kvm.offers_virtual_apic(facts)
    if offered is None:
        manual = f"if the CPU has APICv, boot with {name}=Y; otherwise waive this check"
        return Fail(f"{name} = N", evidence, manual=manual)
    if offered:
        return _set_at_boot(case, name, "Y", f"{name} = N")
    if "avic" in processor(facts).flags:
        return NotApplicable("AVIC is dependable only on a CPU with x2AVIC, from Zen 4 on")
    return NotApplicable("this CPU has no APIC virtualisation")
