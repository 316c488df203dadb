"""rttune-watch.service: its unit, and keeping it out of the way of an apply or a rollback.

Only its files are journalled. Whether it runs follows from them.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from rttune.audit.applied import read_applied
from rttune.audit.rule import Case
from rttune.errors import RttuneError, cause_of
from rttune.facts.base import Facts
from rttune.facts.cpuset import parse_list
from rttune.host.base import Host, NoEvidence
from rttune.host.observations import WATCH_UNIT
from rttune.host.state import state_directory
from rttune.host.writable import WritableHost
from rttune.tuning.file_settings import ABSENT, File
from rttune.tuning.kernel_settings import UnitActivity, systemctl
from rttune.tuning.persistence import PERSISTENCE, UNIT, own_command, service_text
from rttune.tuning.steps import Step, file_steps
from rttune.tuning.stock_view import StockView
from rttune.tuning.translate import HEADER, WATCH_LINK, WATCH_PATH

_FOLDER = "rttune-watch"
METRICS = f"/run/{_FOLDER}/rttune-watch.prom"


def unit_steps(host: WritableHost, case: Case) -> list[Step]:
    # An offline sibling stays in the list, so that an apply which ends SMT needs no second one.
    cpus = StockView(case.facts).with_cpus_online().case(case).cpus.refuge
    state = state_directory()
    body = f"""\
Wants=sys-kernel-tracing.mount
After=sys-kernel-tracing.mount {UNIT}
# Each start stores a record, and pushes out an older one.
StartLimitIntervalSec=1h
StartLimitBurst=5

[Service]
Environment=RTTUNE_STATE_DIR={state}
ExecStart={own_command(host)} watch --quiet --format prometheus -o {METRICS}
# It has started once there are metrics.
ExecStartPost=/bin/sh -c 'until [ -s {METRICS} ]; do kill -0 $$MAINPID || exit 2; sleep 1; done'
CPUAffinity={cpus}
RuntimeDirectory={_FOLDER}
UMask=0022
# 1 and 3 are verdicts on the workload.
SuccessExitStatus=1 3
Restart=always
RestartSec=10
# After kill -9 a child removes the trace instances. "mixed" would kill that one first.
KillMode=control-group
"""
    text = service_text(HEADER, "Watch the real-time workload's delays", state, body)
    return file_steps(host, PERSISTENCE, WATCH_PATH, text.encode())


def is_enabled(host: Host, after: Sequence[Step] = ()) -> bool:
    planned = [step.value != ABSENT for step in after if step.setting == File(WATCH_LINK)]
    return planned[-1] if planned else host.readlink(WATCH_LINK) == WATCH_PATH


def _stop(host: WritableHost) -> bool:
    """Whether it ran. Its unit file may have been deleted since it started."""
    if not host.exists(WATCH_PATH) and not host.exists(f"/run/{_FOLDER}"):
        return False
    ran = UnitActivity(WATCH_UNIT).read(host) == "running"
    if ran:
        systemctl(host, "stop", WATCH_UNIT)
    # A failed unit would stay listed without its file, and our starts would count to its limit.
    with suppress(OSError):
        systemctl(host, "reset-failed", WATCH_UNIT)
    return ran


def _keeps_off_realtime(host: Host) -> bool:
    """--runtime-only can move the real-time CPUs, and leaves the unit as it is."""
    with suppress(RttuneError, NoEvidence, ValueError):
        facts = Facts(host)
        case = read_applied(facts).tuned_for(facts)
        given = re.search(r"^CPUAffinity=(.*)", host.require(WATCH_PATH), re.MULTILINE)
        if case and given:
            return not parse_list(given[1]) & case.cpus.realtime
    return True


@contextmanager
def paused(host: WritableHost, problems: list[str], start: bool = True) -> Iterator[None]:
    """A running watch would take the changes for drift, and import from code that is replaced.

    Without ``start``, one that was stopped stays so.
    """
    try:
        start |= _stop(host)
    except (OSError, NoEvidence) as error:
        problems.append(f"{WATCH_UNIT} has not stopped: {cause_of(error)}")
    try:
        yield
    except RttuneError:
        _resume(host, problems, start)
        raise
    _resume(host, problems, start)


def _resume(host: WritableHost, problems: list[str], start: bool) -> None:
    if start and is_enabled(host) and host.exists(WATCH_PATH) and _keeps_off_realtime(host):
        try:
            systemctl(host, "start", WATCH_UNIT)
        except OSError as error:
            problems.append(f"{WATCH_UNIT} has not started: {error.strerror}")
