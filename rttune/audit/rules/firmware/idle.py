"""Keeping the real-time CPUs out of sleep that takes too long to leave."""

from collections.abc import Sequence

from rttune.audit.changes import WriteValue
from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Verdict
from rttune.facts import cpuidle
from rttune.facts.base import if_known
from rttune.facts.cmdline import CMDLINE
from rttune.facts.cpuidle import LATENCY_DEVICE, IdleState
from rttune.facts.cpuset import CpuSet
from rttune.facts.services import service
from rttune.host.base import NoEvidence
from rttune.text import some

# The interrupt, the scheduler and the refilling of cold caches all come after the wake-up.
_BUDGET_DIVISOR = 5


def _named(states: Sequence[IdleState]) -> str:
    return some((f"{state.name} ({state.latency_us:,} us)" for state in states), 3)


def _is_plain_halt(state: IdleState) -> bool:
    """With these disabled a CPU would spin or halt all the same."""
    return state.number == 0 or state.name in ("C1", "C1_ACPI")


def _global_limit_us(case: Case) -> int | None:
    """Where it cannot be read it is taken to be absent, unless tuned runs, which holds one."""
    try:
        return cpuidle.global_limit_us(case.facts)
    except NoEvidence:
        tuned = if_known(service, case.facts, "tuned.service")
        if tuned is None or not tuned.running:
            return None
        remedy = "run as root" if case.facts.host.live else "take 'rttune snapshot' as root"
        raise NoEvidence(
            LATENCY_DEVICE, f"was not read, and tuned may hold a limit there; {remedy}"
        ) from None


def _deepest(case: Case, states: Sequence[IdleState]) -> str:
    if not states:
        return f"every idle state is ruled out on {case.cpus.realtime.named()}"
    deepest = max(states, key=lambda state: (state.latency_us, state.number))
    return f"the deepest state allowed on {case.cpus.realtime.named()} is {_named([deepest])}"


@rule("cpu.idle-states")
def idle_states(case: Case) -> Verdict:
    facts, realtime = case.facts, case.cpus.realtime
    allowed_us = case.profile.budget_us / _BUDGET_DIVISOR
    wanted = (
        f"no idle state that takes over {allowed_us:g} us, a fifth of the budget, "
        f"to leave on {realtime.named()}"
    )
    if argument := cpuidle.polling_argument(facts):
        return Pass(f"{argument}: idle CPUs never sleep", [CMDLINE], wanted)
    if cpuidle.driver(facts) == "none":
        return NotApplicable("no cpuidle driver is loaded", [cpuidle.DRIVER], wanted)
    if not any(cpuidle.idle_states(facts, cpu) for cpu in realtime):
        return NotApplicable("the kernel lists no idle state for the real-time CPUs", (), wanted)
    reachable = [one for cpu in sorted(realtime) for one in cpuidle.reachable_states(facts, cpu)]
    slow = [state for state in reachable if state.latency_us > allowed_us]
    if not slow:
        slowest = sorted(reachable, key=lambda state: (state.latency_us, state.number))[-1:]
        return Pass(_deepest(case, reachable), [state.switch for state in slowest], wanted)
    limit_us = _global_limit_us(case)
    entered = [state for state in slow if limit_us is None or state.latency_us <= limit_us]
    if limit_us is not None and not entered:
        deepest = _deepest(case, [state for state in reachable if state.latency_us <= limit_us])
        found = f"{deepest}, for as long as a program holds {LATENCY_DEVICE} at {limit_us} us"
        return Pass(found, [LATENCY_DEVICE], wanted)
    manual = None
    if kept := [state for state in slow if _is_plain_halt(state)]:
        manual = f"even {_named(kept)} is too slow: enable boot.idle-poll, or raise the budget"
    # The fix also covers the states that only the limit rules out: it ends with its holder.
    return Fail(
        f"{CpuSet(state.cpu for state in entered).named()} may enter {_named(entered)}",
        [state.switch for state in entered[:10]],
        wanted,
        changes=[WriteValue(state.switch, "1") for state in slow if not _is_plain_halt(state)],
        manual=manual,
    )
