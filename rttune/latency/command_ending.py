"""Whether the way in which the user's program ended lets its figures count."""

import errno
import os
import signal
from contextlib import suppress

from rttune.errors import RttuneError
from rttune.latency.command_supervisor import Ending, Orders
from rttune.latency.run import Measurement
from rttune.latency.wording import describe_seconds
from rttune.units import format_duration

# A shell, Python and many handlers end in one of these ways after SIGINT.
_OBEYED = (0, -signal.SIGINT, 128 + signal.SIGINT)
# A bus takes some seconds to come up, and clocks differ.
_START_UP_S, _CLOCK_SHARE = 10.0, 0.01
# Silence is suspect once it is longer than this, and than so many of the longest earlier pause.
_SHORTEST_SILENCE_S, _PAUSES = 2.0, 3


def _refusal(ending: Ending, orders: Orders, name: str) -> RttuneError:
    why = os.strerror(ending.errno)
    if ending.refused == "cgroup":
        return RttuneError(
            f"Cannot put {name} into the partition that owns CPU {orders.cpu}: {why}.",
            "Run rttune as root.",
        )
    if ending.refused == "cpu":
        return RttuneError(
            f"Cannot put {name} on CPU {orders.cpu}: {why}.",
            "A cpuset may keep it out, as AllowedCPUs= does. Choose another CPU with --rt-cpus.",
        )
    if ending.refused == "policy":
        return RttuneError(
            f"{name} was refused FIFO {orders.priority}: {why}.",
            "Run rttune as root, or see 'rttune explain sched.rlimits' and kernel.rt-group-sched.\n"
            "--priority 0 leaves the policy to the program.",
        )
    remedies = {
        errno.ENOENT: "Its interpreter or its loader is missing: see its first line, or 'ldd'.",
        errno.ENOEXEC: "A script needs a first line such as #!/bin/sh. A binary may be foreign.",
    }
    return RttuneError(f"Cannot start {name}: {why}.", remedies.get(ending.errno, ""))


def _signal_name(number: int) -> str:
    with suppress(ValueError):
        return signal.Signals(number).name
    return f"signal {number}"


def check_ending(ending: Ending, orders: Orders, name: str) -> None:
    lasted, status = describe_seconds(round(ending.lasted_s, 1)), ending.status
    if ending.refused:
        raise _refusal(ending, orders, name)
    if ending.interrupted == "flood":
        raise RttuneError(
            f"{name} printed more than {orders.limit_bytes / 2**20:,.0f} MiB, and was stopped.",
            "Have it print less. The limit grows with --duration, up to half of the free disk.",
        )
    if ending.interrupted == "disk":
        raise RttuneError(
            f"What {name} printed could not be saved, so it was stopped: "
            f"{os.strerror(ending.errno)}.",
            "Make room, or set RTTUNE_STATE_DIR to a folder that has some.",
        )
    if status is None or (ending.forced and ending.interrupted):
        grace = format_duration(orders.grace_s * 1e6)
        raise RttuneError(
            f"{name} hung: it was interrupted after {lasted}, had not ended {grace} later, "
            "and was killed.",
            "If it only needs longer to stop, raise --grace.",
        )
    if status in (_OBEYED if ending.interrupted else (0,)):
        return
    how = f"exited with status {status}" if status > 0 else f"was killed by {_signal_name(-status)}"
    when = f"when it was interrupted after {lasted}" if ending.interrupted else f"after {lasted}"
    raise RttuneError(f"{name} {how} {when}.")


def covered_s(measured: Measurement) -> float | None:
    """The time for which the figures account, if they show it."""
    return measured.duration_s or measured.sampled_s


def check_not_hung(ending: Ending, measured: Measurement, name: str) -> None:
    """SIGINT ends most programs that hang too, so one that got it must show that it had not."""
    lasted_s, covered = ending.lasted_s, covered_s(measured)
    lasted = describe_seconds(round(lasted_s, 1))
    slack_s = min(_START_UP_S, lasted_s / 2) + lasted_s * _CLOCK_SHARE
    if ending.interrupted != "duration":
        return
    if covered is not None and covered < lasted_s - slack_s:
        raise RttuneError(
            f"{name} may have hung: it ran for {lasted}, "
            f"and its samples account for {describe_seconds(covered)}.",
            "If it was only slow to start, let it end by itself within a longer --duration.",
        )
    usual_s = max(min(_SHORTEST_SILENCE_S, lasted_s / 2), _PAUSES * ending.longest_pause_s)
    if ending.silent_s > usual_s and (covered is None or not ending.answered):
        raise RttuneError(
            f"{name} may have hung: it printed nothing in the last "
            f"{describe_seconds(round(ending.silent_s, 1))} of {lasted}.",
            "If it prints only when it is interrupted, give its --period to have the samples "
            "counted.\nIf it had not finished, raise --duration.",
        )


def overclaim(ending: Ending, measured: Measurement) -> str | None:
    covered = covered_s(measured)
    if covered is None or covered <= ending.lasted_s * (1 + _CLOCK_SHARE) + 1:
        return None
    return (
        f"Its figures account for {describe_seconds(covered)}, but the program ran for "
        f"{describe_seconds(round(ending.lasted_s, 1))}: they are not all of this run, "
        "or the period is another."
    )
