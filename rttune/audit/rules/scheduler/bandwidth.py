"""The ways in which the kernel takes CPU time away from real-time tasks."""

from rttune.audit.changes import WriteValue
from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Unknown, Verdict
from rttune.facts import attributes, kernel
from rttune.facts.base import Facts, if_known
from rttune.facts.cpuset import CpuSet
from rttune.host.base import Malformed, NoEvidence, NotCaptured
from rttune.text import some

RT_RUNTIME = "/proc/sys/kernel/sched_rt_runtime_us"
RT_PERIOD = "/proc/sys/kernel/sched_rt_period_us"
SCHED_DEBUG = "/sys/kernel/debug/sched"
EXT_STATE = "/sys/kernel/sched_ext/state"
# The units of the scx project. They may load their scheduler after the boot unit has run.
_EXT_LOADERS = tuple(
    f"/etc/systemd/system/{target}.target.wants/{unit}.service"
    for target in ("multi-user", "graphical")
    for unit in ("scx", "scx_loader")
)


def _has_fair_server_instead(facts: Facts) -> bool:
    """From 6.12 on, the code that throttles is built only with RT_GROUP_SCHED."""
    if if_known(kernel.release_at_least, facts, 6, 12):
        return kernel.built_with(facts, "RT_GROUP_SCHED") is False
    return False


@rule("sched.rt-throttling")
def rt_throttling(case: Case) -> Verdict:
    facts = case.facts
    runtime_us = attributes.integer(facts, RT_RUNTIME)
    if runtime_us is None:
        return NotApplicable(f"this kernel has no {RT_RUNTIME}")
    if runtime_us == -1:
        return Pass("kernel.sched_rt_runtime_us = -1", [RT_RUNTIME])
    period_us = attributes.integer(facts, RT_PERIOD)
    if period_us is None:
        raise NoEvidence(RT_PERIOD, "does not exist")
    if not 0 <= runtime_us <= period_us or not period_us:
        raise Malformed(RT_RUNTIME, f"{runtime_us} does not fit a period of {period_us}")
    changes = [WriteValue(RT_RUNTIME, "-1")]
    consent = () if if_known(kernel.is_preempt_rt, facts) else ("lockup",)
    if runtime_us < period_us and _has_fair_server_instead(facts):
        found = (
            f"this kernel throttles no FIFO task, but a runtime of {runtime_us} us still limits "
            "which deadline tasks it admits"
        )
        return Fail(found, impact="minor", changes=changes, consent=consent)
    found = f"real-time tasks may run {runtime_us} us of every {period_us} us"
    if runtime_us == period_us:
        grouped = kernel.built_with(facts, "RT_GROUP_SCHED")
        if grouped is False:
            return Pass(found)
        if grouped is None:
            return Unknown(
                f"{found}, which ends throttling only without RT_GROUP_SCHED, and the kernel's "
                "configuration is not at hand; a runtime of -1 ends it on every kernel"
            )
        found += ", but with RT_GROUP_SCHED each cgroup keeps its own limit, 95% for the root"
    return Fail(found, changes=changes, consent=consent)


def _runtime_files(server: str, cpus: CpuSet) -> dict[int, str]:
    return {cpu: f"{SCHED_DEBUG}/{server}/cpu{cpu}/runtime" for cpu in sorted(cpus)}


def _runtimes_ns(case: Case, server: str) -> dict[int, int]:
    paths = _runtime_files(server, case.cpus.realtime)
    read = {cpu: attributes.integer(case.facts, path) for cpu, path in paths.items()}
    return {cpu: runtime for cpu, runtime in read.items() if runtime is not None}


def _judge_server(case: Case, server: str, clients: str) -> Verdict:
    realtime, runtimes_ns = case.cpus.realtime, _runtimes_ns(case, server)
    paths = _runtime_files(server, realtime)
    if not runtimes_ns:
        if case.facts.host.exists(SCHED_DEBUG):
            return NotApplicable(f"this kernel has no {SCHED_DEBUG}/{server}")
        return Unknown(f"{SCHED_DEBUG} is not there; mount debugfs", [SCHED_DEBUG])
    served = sorted(cpu for cpu, runtime in runtimes_ns.items() if runtime)
    if served:
        shares = some((f"{runtimes_ns[cpu] / 1e6:g} ms" for cpu in served), 2)
        return Fail(
            f"starved {clients} tasks get {shares} per period on {CpuSet(served).named()}",
            [paths[cpu] for cpu in served[:10]],
            changes=[WriteValue(paths[cpu], "0") for cpu in served],
        )
    if missing := realtime - set(runtimes_ns):
        raise NoEvidence(paths[min(missing)], "does not exist")
    found = f"the {server.replace('_', ' ')} is off on {realtime.named()}"
    return Pass(found, list(paths.values())[:10])


@rule("sched.fair-server")
def fair_server(case: Case) -> Verdict:
    # The files go before the version, because distributions backport the server.
    try:
        has_files = bool(_runtimes_ns(case, "fair_server"))
    except Malformed:
        raise
    except NoEvidence:
        has_files = False
    if not has_files and not kernel.release_at_least(case.facts, 6, 12):
        return NotApplicable("the fair server came with Linux 6.12")
    return _judge_server(case, "fair_server", "ordinary")


@rule("sched.ext-server")
def ext_server(case: Case) -> Verdict:
    facts = case.facts
    try:
        state = attributes.word(facts, EXT_STATE)
    except NotCaptured:
        if kernel.release_at_least(facts, 7, 0):
            raise
        return NotApplicable("sched_ext has no server before Linux 7")
    if state is None:
        return NotApplicable("this kernel has no sched_ext")
    if state == "disabled" and not any(map(facts.host.readlink, _EXT_LOADERS)):
        return NotApplicable("no sched_ext scheduler is loaded", [EXT_STATE])
    return _judge_server(case, "ext_server", "sched_ext")
