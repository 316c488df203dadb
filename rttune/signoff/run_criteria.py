"""Whether one latency run counts for a sign-off, and whether it stands against one."""

from typing import NamedTuple

from rttune.audit.profile import Profile
from rttune.audit.results import Audit
from rttune.facts.cpuset import CpuSet
from rttune.facts.kernel_features import co_kernel
from rttune.host.base import NoEvidence
from rttune.latency.claims import NO_SAMPLE, NOT_SEEN
from rttune.latency.loads import LOAD_LOST
from rttune.latency.probe_output import CUT_SHORT
from rttune.latency.run import Run, measured_cpus
from rttune.latency.scoring import judge
from rttune.signoff.checklist import Item, JudgedRun
from rttune.signoff.same_machine import CurrentMachine
from rttune.units import format_duration

_CO_KERNEL_TOOLS = {"Xenomai": "xenomai-latency", "EVL": "latmus"}
# These spin, and never wait for a timer.
_NOISE_TOOLS = ("oslat", "osnoise")
# A tool that is told to run for ten minutes logs a few periods less.
_LOG_SHORTFALL = 0.001

# More time or load would not have taken back a maximum.
ONLY_EASIER: tuple[str, ...] = (CUT_SHORT, LOAD_LOST)
# How the caveats about one thread begin. They take nothing from what another thread saw.
_OF_ONE_THREAD = (NOT_SEEN, NO_SAMPLE)


class Attestation(NamedTuple):
    """A person vouches for what the named logs cannot show."""

    period_given: bool = False  # by --period, and so not by the log


def is_log(run: Run) -> bool:
    return run.setup is None and run.representative is None


def doubts(run: Run) -> list[str]:
    reasons = run.caveats or ["it was imported, so its set-up is not known"]
    return [] if run.representative else list(reasons)


def weigh(run: Run, now: CurrentMachine, word: Attestation | None = None) -> JudgedRun:
    audit, profile = now.audit, now.audit.case.profile
    run = run._replace(budget_us=profile.budget_us, percentile=profile.percentile)
    if word is not None and is_log(run):
        return _weigh_on_word(run, audit, word)
    changes, gaps = now.differences(run)
    trust, place = _trust(doubts(run)), _place(run, profile)
    lasted, loaded = length(run, profile), load(run, profile)
    tool = _tool(run, audit, in_this_system=run.setup is not None and run.setup.target == "host")
    if profile.percentile is None:
        harmless = ONLY_EASIER
        late = (row.cpu for row in run.measurement.cpus if row.max_us > profile.budget_us)
        if any(cpu in audit.case.cpus.realtime for cpu in late):
            harmless += _OF_ONE_THREAD
        only_easier = all(doubt.startswith(harmless) for doubt in trust.reasons)
        telling = only_easier and run.measurement.period_us == profile.period_us
    else:
        telling = not (trust.reasons or lasted.reasons or loaded.reasons)
    cpus, rows = measured_cpus(run) & audit.case.cpus.realtime, run.measurement.cpus
    elsewhere = bool(rows) and not cpus and all(row.cpu is not None for row in rows)
    passed = judge(run).verdict == "pass"
    failed_here = telling and not (passed or changes or elsewhere or tool.reasons)
    conditions = [trust, lasted, loaded, _same(changes + gaps), place, tool]
    refutes = failed_here and not place.reasons
    return JudgedRun(run, conditions, cpus, passed, failed_here, refutes, vcpus=_vcpus(run, audit))


def required_vcpus(profile: Profile) -> CpuSet:
    return (profile.realtime_vcpus or CpuSet()) if profile.role == "kvm-host" else CpuSet()


def _vcpus(run: Run, audit: Audit) -> CpuSet:
    """The throwaway guest's vCPUs have numbers too, but are not those of the user's VM."""
    rows = run.measurement.cpus if run.setup and run.setup.target == "ssh" else ()
    placed = (row.vcpu for row in rows if row.cpu in audit.case.cpus.realtime)
    return required_vcpus(audit.case.profile) & CpuSet(v for v in placed if v is not None)


def length_on_word(run: Run, profile: Profile) -> tuple[Run, Item]:
    """The log with the period and the duration that it does not tell, and whether they suffice."""
    told = run.measurement
    period_us, seconds = told.period_us or profile.period_us, told.duration_s
    counted = seconds is None and told.samples is not None
    if seconds is None and told.samples is not None:
        periods = (told.samples + told.skipped_periods) / max(len(told.threads), 1)
        seconds = periods * period_us / 1e6
    elif seconds is None:
        seconds = profile.min_duration_s
    run = run._replace(measurement=told._replace(period_us=period_us, duration_s=seconds))
    lasted = length(run, profile, _LOG_SHORTFALL)
    if counted and seconds < profile.min_duration_s and lasted.reasons:
        why = f"the log holds {told.samples:,} samples, at a period of {format_duration(period_us)}"
        lasted = lasted._replace(reasons=[*lasted.reasons, why])
    return run, lasted


def _weigh_on_word(run: Run, audit: Audit, word: Attestation) -> JudgedRun:
    profile, told = audit.case.profile, run.measurement
    run, lasted = length_on_word(run, profile)
    untold = word.period_given or told.period_us is None or told.duration_s is None
    loaded = load(run, profile)._replace(note=", ".join(profile.load) or "none")
    vouched = [
        item._replace(reasons=[], on_word=True)
        for item in (loaded, _same([]), _place(run, profile))
    ]
    conditions = [
        _trust(list(run.caveats))._replace(on_word=True),
        lasted._replace(on_word=untold),
        *vouched,
        _tool(run, audit, in_this_system=profile.role != "kvm-host"),
    ]
    passed = judge(run).verdict == "pass"
    return JudgedRun(
        run, conditions, audit.case.cpus.realtime, passed, not passed, not passed, True
    )


def _trust(doubts: list[str]) -> Item:
    return Item("run-representative", "The run is representative", doubts)


def _same(differences: list[str]) -> Item:
    return Item("run-configuration", "The run was made on this configuration", differences)


def length(run: Run, profile: Profile, shortfall: float = 0.0) -> Item:
    seconds, reasons = run.measurement.duration_s or 0, []
    lasted = format_duration(int(seconds) * 1e6) if seconds >= 1 else f"{seconds:g}s"
    if run.measurement.duration_s is None:
        reasons.append("it does not tell how long it lasted")
    elif seconds < profile.min_duration_s * (1 - shortfall):
        reasons.append(f"it lasted {lasted}, not {format_duration(profile.min_duration_s * 1e6)}")
    if run.measurement.period_us != profile.period_us:
        reasons.append(f"its period was not {format_duration(profile.period_us)}")
    return Item("run-duration", "The run had the profile's duration and period", reasons, lasted)


def _tool(run: Run, audit: Audit, in_this_system: bool) -> Item:
    tool, reasons = run.measurement.tool, []
    if any(name in tool for name in _NOISE_TOOLS):
        reasons.append(f"{tool} measures noise, and not how late a periodic task wakes")
    elif in_this_system:
        try:
            core = co_kernel(audit.case.facts)
            if core and _CO_KERNEL_TOOLS[core.text] not in tool:
                own = _CO_KERNEL_TOOLS[core.text]
                reasons.append(f"{tool} never enters {core.text}, which takes {own}")
        except NoEvidence as error:
            reasons.append(f"it is not known whether a co-kernel runs here: {error}")
    return Item("run-tool", "The run's tool measures the real-time kernel", reasons, tool)


def load(run: Run, profile: Profile) -> Item:
    had = run.setup.load if run.setup else ()
    missing = [name for name in profile.load if name.lower() not in had]
    reasons = [f"it lacked {', '.join(missing)}"] if missing else []
    return Item("run-load", "The run had the profile's load", reasons, ", ".join(had) or "none")


def _place(run: Run, profile: Profile) -> Item:
    target, vm_name = (run.setup.target, run.setup.vm_name) if run.setup else (None, None)
    if profile.role != "kvm-host":
        title, right = "The run was made in this system", target == "host"
    elif profile.vm_name:
        title, right = f"The run came from the VM {profile.vm_name}", vm_name == profile.vm_name
    else:
        title, right = (
            "The run was made in a guest of this host",
            target == "guest" or bool(vm_name),
        )
    return Item("run-place", title, [] if right else ["it was made somewhere else"])
