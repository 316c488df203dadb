"""The shell scripts that run a probe: on the host, in the throwaway guest, or over SSH.

All speak one protocol. A line ``status`` on standard input asks for the figures so far, and hands
the rest of that line to the shell function ``on_status``. Any other line, or the end of input,
stops the probe, so it never outlives whoever started it.
"""

import math

from rttune.facts.cpuset import CpuSet
from rttune.latency.spikes.sieve import Sieve

PRIORITY = 99
INFO_MARK = "rttune-info"
EXIT_MARK = "rttune-exit"
_HISTOGRAM_US = 10_000

# SIGUSR1 must reach the main thread, which is on a housekeeping CPU. Before the measuring thread
# exists, it kills cyclictest. While the main thread blocks it, as it does during the last answer,
# the kernel hands it to the measuring thread, which then ends without a word.
_SUPERVISE = """\
exec 3<&0 4>&1
on_status() { :; }
may_ask() {
    set -- /proc/$probe/task/*
    [ $# -ge 2 ] || return 1
    while read -r key value rest; do
        case $key$value in
            State:[!S]) return 1 ;;
            SigBlk:*[014589cd]??) return 0 ;;
        esac
    done </proc/$probe/status
    return 1
}
supervise() {
    report=$1; shift
    "$@" </dev/null 2>&4 3<&- &
    probe=$!
    (
        while read -r word rest && [ "$word" = status ]; do
            on_status "$rest"
            [ $report = no ] || ! may_ask || kill -USR1 $probe
        done
        kill -TERM $probe
    ) <&3 >/dev/null 2>&1 4>&- &
    listener=$!
    wait $probe
    status=$?
    kill $listener 2>/dev/null
    return $status
}
"""

# --default-system: without it cyclictest hides the idle states that it should expose.
_CYCLICTEST = """\
options=$(cyclictest --help 2>&1)
set -- cyclictest -q -m -t $threads -d 0 {scheduling} -i {period} -D {seconds} -h {buckets} {options}
case $options in
    *--default-system*) set -- "$@" --default-system ;;
    *--laptop*) set -- "$@" --laptop ;;
esac
if [ -n "$cpu" ]; then
    set -- "$@" -a $cpu
    case $options in *--mainaffinity*) set -- "$@" --mainaffinity=$others ;; esac
    command -v taskset >/dev/null && set -- taskset -c $others,$cpu "$@"
fi
echo "{info} command=$*"
"""
_REPORT = """\
result=$(supervise yes "$@")
status=$?
printf '%s\\n' "$result" | grep -v '^[0-9]*[[:space:]]*0*[[:space:]]*$'
"""

# -T does not count the second of warm-up. The last of the -H buckets takes all later samples.
_XENOMAI = """\
# It reports whole seconds only, and a run of one ends just short of its first.
set -- "$latency" -h -s -H {buckets} -p {period} -P {priority} -T $(({seconds} < 2 ? 2 : {seconds}))
[ -z "$cpu" ] || set -- "$@" -c $cpu
echo "{info} command=$*"
supervise no "$@"
status=$?
"""

_LOOK_AROUND = """\
PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin
cpus=/sys/devices/system/cpu
list=$(cat $cpus/isolated 2>/dev/null)
[ -n "$list" ] || list=$(cat $cpus/online)
cpu=${{list##*[,-]}} others=0 threads=1
[ "$cpu" != 0 ] || cpu=
latency=
if [ -d /proc/xenomai ]; then
    for place in /usr/xenomai/bin /usr/lib/xenomai/testsuite /usr/bin /usr/local/bin; do
        [ -n "$latency" ] || [ ! -x $place/latency ] || latency=$place/latency
    done
    [ -n "$latency" ] || latency=$(command -v latency)
fi
virt=$(systemd-detect-virt --vm 2>/dev/null)
[ -n "$virt" ] || ! grep -q 'QEMU TCG' /proc/cpuinfo || virt=qemu
[ -n "$virt" ] || ! grep -qs kvm-clock /sys/devices/system/clocksource/*/available_* || virt=kvm
echo "{info} kernel=$(uname -r)"
echo "{info} virt=$virt"
echo "{info} uuid=$(cat /sys/class/dmi/id/product_uuid 2>/dev/null)"
"""


def _whole(period_us: float) -> int:
    return max(1, round(period_us))


def _filled(
    template: str, period_us: float, duration_s: float, fifo: bool = True, options: str = ""
) -> str:
    period = _whole(period_us)
    return template.format(
        info=INFO_MARK,
        priority=PRIORITY,
        scheduling=f"-p {PRIORITY}" if fifo else "--policy=other",
        options=options,
        period=period,
        seconds=math.ceil(duration_s),
        # At least the period, so that every overflow is known to be an overrun.
        buckets=min(max(_HISTOGRAM_US, period + 1), 1_000_000),
    )


def cyclictest_script(
    period_us: float,
    duration_s: float,
    cpus: CpuSet,
    others: CpuSet,
    fifo: bool = True,
    sieve: Sieve | None = None,
    preamble: str = "",
) -> str:
    """Measure each of ``cpus``, or anywhere if there are none. All else happens on ``others``."""
    place = f"cpu={cpus if cpus else ''} threads={len(cpus) or 1} others={others}\n"
    probe = _filled(_CYCLICTEST, period_us, duration_s, fifo, sieve.options if sieve else "")
    if sieve:
        probe += f'supervise yes "$@" | {sieve.command(_whole(period_us))}\nstatus=$?\n'
    else:
        probe += _REPORT
    return f'{_SUPERVISE}{preamble}{place}{probe}echo "{EXIT_MARK} $status"\n'


def remote_script(period_us: float, duration_s: float) -> str:
    """For a guest we know nothing about: Xenomai's latency if it has one, on its last CPU."""
    look, xenomai, cyclictest = (
        _filled(part, period_us, duration_s) for part in (_LOOK_AROUND, _XENOMAI, _CYCLICTEST)
    )
    return (
        f'{_SUPERVISE}{look}if [ -n "$latency" ]; then\n{xenomai}'
        f"elif command -v cyclictest >/dev/null; then\n{cyclictest}{_REPORT}"
        "else\necho 'it has neither the latency of Xenomai nor cyclictest (package rt-tests)'\n"
        f'status=127\nfi\necho "{EXIT_MARK} $status"\n'
    )
