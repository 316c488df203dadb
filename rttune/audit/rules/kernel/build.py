"""How the kernel was built. Most misses here need another kernel."""

from contextlib import suppress
from functools import partial

from rttune.audit.catalogue import shipped_checks
from rttune.audit.changes import WriteValue, remove_argument
from rttune.audit.conditions import wanted_by_profile
from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, Impact, Pass, Verdict
from rttune.facts import attributes, isolation, kernel, kernel_features
from rttune.facts.base import if_captured, if_known
from rttune.facts.cmdline import CMDLINE, cmdline
from rttune.facts.kernel_features import TIMER_LIST
from rttune.host.base import NoEvidence, NotCaptured
from rttune.host.redaction import public_line

RT_RUNTIME = "/proc/sys/kernel/sched_rt_runtime_us"
_SUBTREE_CONTROL = f"{isolation.CGROUP}/cgroup.subtree_control"
_ALWAYS_COSTLY = (
    *("PROVE_LOCKING", "LOCK_STAT", "DEBUG_LOCK_ALLOC", "DEBUG_PREEMPT"),
    *("IRQSOFF_TRACER", "PREEMPT_TRACER", "KCSAN", "KMSAN"),
)


def _listed(options: list[str]) -> str:
    return ", ".join(f"CONFIG_{option}" for option in options)


@rule("kernel.high-res-timers")
def high_res_timers(case: Case) -> Verdict:
    facts = case.facts
    built = kernel.built_with(facts, "HIGH_RES_TIMERS")
    if built is False:
        return Fail("built without CONFIG_HIGH_RES_TIMERS", [kernel.config(facts).path])
    if kernel.switched_off(facts, "highres"):
        edit = remove_argument(cmdline(facts), "highres")
        found = f"{public_line(cmdline(facts).shown('highres'))} ties timers to the tick"
        return Fail(found, [CMDLINE], changes=[edit])
    # Even a kernel that has them does without, where it finds no fit clock or timer device.
    resolution_ns = None
    with suppress(NoEvidence if built else NotCaptured):
        resolution_ns = kernel_features.timer_resolution_ns(facts)
    if resolution_ns is None:
        return Pass("CONFIG_HIGH_RES_TIMERS=y", [kernel.config(facts).path])
    found = f"the timer resolution is {resolution_ns:,} ns"
    if resolution_ns == 1:
        return Pass(found, [TIMER_LIST])
    manual = "find out which clock or timer is unfit with 'dmesg | grep -i clock'"
    return Fail(found, [TIMER_LIST], manual=manual if built else None)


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


def _switchable_debugging(case: Case, config: kernel.Config) -> dict[str, bool]:
    """The options that cost only while they are switched on, and whether they are."""

    def booted(*arguments: str) -> bool:
        return any(kernel.booted_with(case.facts, argument) for argument in arguments)

    slab = "" if config.enabled("SLUB_DEBUG_ON") else "-"
    with suppress(NoEvidence):
        line = cmdline(case.facts)
        slab = [slab, *line.values("slub_debug"), *line.values("slab_debug")][-1]
    return {
        # Tag checks in ARM64 hardware are meant for production.
        "KASAN": not config.enabled("KASAN_HW_TAGS"),
        "DEBUG_KMEMLEAK": booted("kmemleak=on")
        or not (config.enabled("DEBUG_KMEMLEAK_DEFAULT_OFF") or booted("kmemleak=off")),
        "DEBUG_OBJECTS": booted("debug_objects")
        or not (
            config.options.get("DEBUG_OBJECTS_ENABLE_DEFAULT") == "0" or booted("no_debug_objects")
        ),
        "DEBUG_PAGEALLOC": not kernel.switched_off(case.facts, "debug_pagealloc")
        and (
            config.enabled("DEBUG_PAGEALLOC_ENABLE_DEFAULT")
            or booted("debug_pagealloc=on", "debug_pagealloc=1")
        ),
        "SLUB_DEBUG": slab != "-",
    }


@rule("kernel.debug-options")
def debug_options(case: Case) -> Verdict:
    config = kernel.config(case.facts)
    active = [option for option, on in _switchable_debugging(case, config).items() if on]
    costly = [option for option in (*_ALWAYS_COSTLY, *active) if config.enabled(option)]
    if not costly:
        return Pass("no costly debug option is at work", [config.path])
    if costly == ["SLUB_DEBUG"] and not config.enabled("SLUB_DEBUG_ON"):
        manual = "take slub_debug or slab_debug off the kernel command line"
        return Fail("booted with slab debugging", [CMDLINE], manual=manual)
    manual = f"boot the distribution's non-debug kernel, or build one without {_listed(costly)}"
    return Fail(f"built with {_listed(costly)}", [config.path], manual=manual)


def _has_no_cpu_groups(case: Case) -> bool:
    controllers = if_known(case.facts.host.value, _SUBTREE_CONTROL)
    return controllers is not None and "cpu" not in controllers.split()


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
    runtime_us = if_captured(attributes.integer, facts, RT_RUNTIME)
    if runtime_us == -1:
        return Pass("sched_rt_runtime_us = -1, so no cgroup needs a budget", [RT_RUNTIME])
    config = kernel.config(facts)
    if _group_scheduling_is_off(case, config):
        return Pass("real-time group scheduling is built in, but off", [config.path, CMDLINE])
    found = "CONFIG_RT_GROUP_SCHED=y: a cgroup without real-time budget is refused FIFO"
    evidence = [config.path, RT_RUNTIME]
    impact: Impact | None = None
    if _has_no_cpu_groups(case):
        found += ", but only once the cpu controller is enabled, which it is not"
        evidence, impact = [*evidence, _SUBTREE_CONTROL], "minor"
    miss = partial(Fail, found, evidence, impact=impact)
    if runtime_us is None:
        return miss(manual="use a kernel without CONFIG_RT_GROUP_SCHED")
    consent = () if kernel.is_preempt_rt(facts) else ("lockup",)
    if not case.profile.allow.issuperset(consent):
        # Another kernel cures this without any consent, so it stays a failure, not a warning.
        manual = (
            "use a kernel without CONFIG_RT_GROUP_SCHED, or let rttune switch real-time "
            "throttling off with --allow lockup"
        )
        return miss(manual=manual)
    return miss(changes=[WriteValue(RT_RUNTIME, "-1")], consent=consent)
