"""How the kernel was built. Most misses here need another kernel."""

from contextlib import suppress

from rttune.audit.catalogue import shipped_checks
from rttune.audit.changes import KernelArguments, WriteValue
from rttune.audit.conditions import wanted_by_profile
from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, Info, NotApplicable, Pass, Verdict
from rttune.facts import attributes, isolation, kernel, kernel_features, tracing
from rttune.facts.cmdline import CMDLINE, cmdline
from rttune.facts.cpuinfo import processor
from rttune.facts.kernel_features import TIMER_LIST
from rttune.host.base import NoEvidence, NotCaptured
from rttune.host.redaction import public_line
from rttune.text import plural, some

RT_RUNTIME = "/proc/sys/kernel/sched_rt_runtime_us"
_DEBUG_OPTIONS = ("PROVE_LOCKING", "DEBUG_PREEMPT", "IRQSOFF_TRACER", "PREEMPT_TRACER")
# rasdaemon keeps these on for good. They fire only when hardware reports an error.
_ERROR_EVENTS = ("ras:", "mce:", "cxl:", "block:block_rq_error", "devlink:devlink_health_report")
_INSTALL_COMMANDS = {
    "ubuntu": "pro enable realtime-kernel",
    "debian": "apt install linux-image-rt-{debian_architecture}",
    "rhel": "dnf --enablerepo='*-rt-rpms' install kernel-rt",
    **dict.fromkeys(("centos", "rocky", "almalinux"), "dnf --enablerepo=rt install kernel-rt"),
    "suse": "zypper install kernel-rt",
    "arch": "pacman -S linux-rt",
}


def _listed(options: list[str]) -> str:
    return ", ".join(f"CONFIG_{option}" for option in options)


def _switched_off(case: Case, name: str) -> bool:
    """Whether the last boolean boot argument of this name is known to say no."""
    with suppress(NoEvidence):
        return (cmdline(case.facts).last(name) or "").lower().startswith(("of", "0", "n", "f"))
    return False


@rule("kernel.preempt-rt")
def preempt_rt(case: Case) -> Verdict:
    facts = case.facts
    if case.profile.role == "guest" and (core := kernel_features.co_kernel(facts)):
        return Pass(f"the {core.text} real-time core runs beside Linux", [core.path])
    realtime = kernel.is_preempt_rt(facts)
    name, version, evidence = "the kernel", "", []
    with suppress(NoEvidence):
        name, path = kernel.release(facts)
        evidence = [path]
    with suppress(NoEvidence):
        version, path = kernel.build_version(facts)
        evidence = [path]
    if realtime:
        return Pass(f"{name} is a PREEMPT_RT kernel", evidence)
    manual = _how_to_install(case, name)
    if "PREEMPT_DYNAMIC" not in version:
        return Fail(f"{name} is not a PREEMPT_RT kernel", evidence, manual=manual)
    if not kernel.booted_with(facts, "preempt=full"):
        manual += "; until then the boot argument preempt=full helps, but is not real-time"
    return Fail(f"{name} is PREEMPT_DYNAMIC, not PREEMPT_RT", evidence, manual=manual)


def _how_to_install(case: Case, release: str) -> str:
    known = [
        name for name in kernel_features.distribution_ids(case.facts) if name in _INSTALL_COMMANDS
    ]
    if not known:
        return (
            "install the distribution's real-time kernel, or build Linux 6.12 or later with "
            "CONFIG_PREEMPT_RT=y, and boot it"
        )
    architecture = "$(dpkg --print-architecture)"
    with suppress(NoEvidence):
        names = {"x86_64": "amd64", "aarch64": "arm64"}
        architecture = names.get(processor(case.facts).architecture, architecture)
    command = _INSTALL_COMMANDS[known[0]].format(debian_architecture=architecture)
    if "+rpt-rpi-" in release:
        command = "apt install linux-image-rpi-v8-rt"
    elif known[0] == "ubuntu" and release.endswith("-raspi"):
        # The generic variant leaves a Raspberry Pi unusable.
        command += " --variant=raspi"
    return f'run "{command}" and boot that kernel'


@rule("kernel.high-res-timers")
def high_res_timers(case: Case) -> Verdict:
    facts = case.facts
    built = kernel.built_with(facts, "HIGH_RES_TIMERS")
    if built is False:
        return Fail("built without CONFIG_HIGH_RES_TIMERS", [kernel.config(facts).path])
    if _switched_off(case, "highres"):
        edit = KernelArguments(remove=tuple(one.text for one in cmdline(facts).all("highres")))
        found = f"{public_line(cmdline(facts).shown('highres'))} ties timers to the tick"
        return Fail(found, [CMDLINE], changes=[edit])
    resolution_ns = None
    if not built:
        with suppress(NotCaptured):
            resolution_ns = kernel_features.timer_resolution_ns(facts)
    if resolution_ns is None:
        return Pass("CONFIG_HIGH_RES_TIMERS=y", [kernel.config(facts).path])
    found = f"the timer resolution is {resolution_ns:,} ns"
    return Pass(found, [TIMER_LIST]) if resolution_ns == 1 else Fail(found, [TIMER_LIST])


@rule("kernel.isolation-support")
def isolation_support(case: Case) -> Verdict:
    needed = ["CPU_ISOLATION", "RCU_NOCB_CPU"]
    if wanted_by_profile(shipped_checks()["boot.nohz-full"], case):
        needed.append("NO_HZ_FULL")
    wanted = _listed(needed)
    try:
        config = kernel.config(case.facts)
    except NoEvidence:
        if not kernel_features.shows_nohz_full(case.facts):
            raise
        found = "built with CONFIG_NO_HZ_FULL, which selects the other options"
        return Pass(found, [isolation.NOHZ_FULL], wanted)
    if missing := _listed([option for option in needed if not config.enabled(option)]):
        manual = f"install or build a kernel with {missing}"
        return Fail(f"built without {missing}", [config.path], wanted, manual=manual)
    return Pass(f"built with {wanted}", [config.path], wanted)


@rule("kernel.debug-options")
def debug_options(case: Case) -> Verdict:
    config = kernel.config(case.facts)
    if costly := _listed([option for option in _DEBUG_OPTIONS if config.enabled(option)]):
        manual = f"boot the distribution's non-debug kernel, or build one without {costly}"
        return Fail(f"built with {costly}", [config.path], manual=manual)
    return Pass("no costly debug option is built in", [config.path])


def _group_scheduling_is_off(case: Case, config: kernel.Config) -> bool:
    if config.enabled("RT_GROUP_SCHED_DEFAULT_DISABLED"):
        return cmdline(case.facts).last("rt_group_sched") != "1"
    with suppress(NoEvidence):
        asked = cmdline(case.facts).last("rt_group_sched") == "0"
        return asked and kernel.release_at_least(case.facts, 6, 16)
    return False


@rule("kernel.rt-group-sched")
def rt_group_sched(case: Case) -> Verdict:
    facts = case.facts
    if kernel.built_with(facts, "RT_GROUP_SCHED") is False:
        return Pass("built without CONFIG_RT_GROUP_SCHED", [kernel.config(facts).path])
    runtime_us = None
    with suppress(NotCaptured):
        runtime_us = attributes.integer(facts, RT_RUNTIME)
    if runtime_us == -1:
        return Pass("sched_rt_runtime_us = -1, so no cgroup needs a budget", [RT_RUNTIME])
    config = kernel.config(facts)
    if _group_scheduling_is_off(case, config):
        return Pass("real-time group scheduling is built in, but off", [config.path, CMDLINE])
    found = "CONFIG_RT_GROUP_SCHED=y: a cgroup without real-time budget is refused FIFO"
    evidence = [config.path, RT_RUNTIME]
    if runtime_us is None:
        return Fail(found, evidence, manual="use a kernel without CONFIG_RT_GROUP_SCHED")
    consent = () if kernel.is_preempt_rt(facts) else ("lockup",)
    if not case.profile.allow.issuperset(consent):
        # Another kernel cures this without any consent, so it stays a failure, not a warning.
        manual = (
            "use a kernel without CONFIG_RT_GROUP_SCHED, or let rttune switch real-time "
            "throttling off with --allow lockup"
        )
        return Fail(found, evidence, manual=manual)
    return Fail(found, evidence, changes=[WriteValue(RT_RUNTIME, "-1")], consent=consent)


@rule("kernel.tracing")
def active_tracing(case: Case) -> Verdict:
    traces = tracing.traces(case.facts)
    if not traces:
        return NotApplicable(f"tracefs is not mounted on {tracing.TRACEFS}")
    active, evidence = [], []
    for trace in traces:
        where = f" in instance {trace.instance}" if trace.instance else ""
        if trace.tracer != "nop":
            active.append(f"the {trace.tracer} tracer{where}")
            evidence.append(f"{trace.folder}/current_tracer")
        if events := [event for event in trace.events if not event.startswith(_ERROR_EVENTS)]:
            active.append(f"{plural(len(events), 'event')}{where} ({some(events, 2)})")
            evidence.append(f"{trace.folder}/set_event")
    if active:
        return Fail(f"switched on: {some(active, 3)}", evidence[:10])
    return Pass("nothing is being traced")


@rule("kernel.tick")
def tick(case: Case) -> Verdict:
    facts = case.facts
    tickless = (
        isolation.nohz_full(facts) if kernel.built_with(facts, "NO_HZ_FULL") is not False else None
    )
    if tickless and (cpus := tickless.cpus & case.cpus.realtime):
        mode, evidence = f"no tick on {cpus.named()} while one task runs", [tickless.path]
        if case.profile.role != "kvm-host":
            mode += "; periodic tasks are usually steadier with a tick"
    else:
        config = kernel.config(facts)
        periodic = not config.enabled("NO_HZ_COMMON") or _switched_off(case, "nohz")
        mode = "a periodic tick" if periodic else "the tick stops on idle CPUs only"
        evidence = [config.path]
    with suppress(NoEvidence):
        if (rate := kernel.config(facts).options.get("HZ", "")).isdecimal():
            mode = f"{rate} Hz, {mode}"
    return Info(mode, evidence)
