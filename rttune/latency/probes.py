"""The shell scripts that run a probe: on the host, in the throwaway guest, or over SSH.

All speak one protocol. A line ``status`` on standard input asks for the figures so far, and hands
the rest of that line to the shell function ``on_status``. A line ``look`` asks where and how the
probe's threads run. Any other line, or the end of input, stops the probe, so it never outlives
whoever started it.
"""

import math
import shlex
from contextlib import suppress

from rttune.facts.cpuset import CpuSet, parse_list
from rttune.latency.cyclictest_peaks import peak_options
from rttune.latency.spikes.outliers import OutlierFilter

PRIORITY = 99
INFO_MARK = "rttune-info"
SEEN_MARK = "rttune-seen"
PART_MARK = "rttune-part"
EXIT_MARK = "rttune-exit"
ROOT = ""  # of the /proc and /sys in which a script looks around
_HISTOGRAM_US = 10_000

# SIGUSR1 must reach the main thread. Before all measuring threads exist, it kills cyclictest. While
# the main thread blocks it, as it does during the last answer, the kernel hands it to a measuring
# thread, which then ends without a word.
# A message starts a new line, because cyclictest writes a status line and its end separately.
_SUPERVISE = r"""exec 3<&0 4>&1
cgroup= probes=
helper_of() {
    cmp -s "$1/cpuset.cpus" "$1/rttune-helper.slice/cpuset.cpus" ||
        cat "$1/rttune-helper.slice/cpuset.cpus" 2>/dev/null
}
on_status() { :; }
end_probes() { kill -TERM $probes; }
may_ask() {
    set -- /proc/$probe/task/*
    [ $# -gt $threads ] || return 1
    while read -r key value rest; do
        case $key$value in
            State:[!S]) return 1 ;;
            SigBlk:*[014589cd]??) return 0 ;;
        esac
    done </proc/$probe/status
    return 1
}
look() {
    part=0
    for pid in $probes; do
        for task in "$root"/proc/$pid/task/*; do
            read -r stat <"$task/stat" || continue
            locked=0 allowed=
            while read -r key value rest; do
                case $key in
                    VmLck:) locked=$value ;;
                    Cpus_allowed_list:) allowed=$value; break ;;
                esac
            done <"$task/status"
            set -- ${stat##*) }
            printf '\n%s\n' "$seen $part $pid ${task##*/} ${39} ${38} $locked $allowed"
        done
        part=$((part + 1))
    done
    printf '\n%s\n' "$seen all"
}
inside() {
    [ -z "$cgroup" ] || echo 0 >"$cgroup/cgroup.procs" || exit
    exec "$@"
}
attend() {
    (
        trap '' PIPE
        while read -r word rest; do
            case $word in
                look) look >&4 ;;
                status) on_status "$rest"; [ $1 = no ] || ! may_ask || kill -USR1 $probe ;;
                *) break ;;
            esac
        done
        end_probes
    ) <&3 >/dev/null 2>&1 &
    listener=$! status=0
    for pid in $probes; do wait $pid || status=$?; done
    kill $listener 2>/dev/null
    return $status
}
supervise() {
    inside "$@" </dev/null 2>&4 3<&- &
    probe=$! probes=$!
    attend yes
}
"""

# cyclictest would put the thread of a CPU that it may not use on another one, beside its own.
# A cgroup that hands controllers to its children, as a slice does, takes no process itself.
_NARROW = """\
usable= threads=0 leaf= helper=${{cgroup:+$(helper_of "$cgroup")}}
if [ -n "$cgroup" ] && grep -qs . "$cgroup/cgroup.subtree_control"; then
    mkdir -p "$cgroup/rttune-probe" && leaf=$cgroup/rttune-probe cgroup=$cgroup/rttune-probe
fi
for n in $wanted; do
    if ! command -v taskset >/dev/null || (inside taskset -c $n true) 2>/dev/null; then
        usable="$usable $n" threads=$((threads + 1))
    fi
done
[ -n "$usable" ] || threads=1 cgroup=
cpu=$(echo $usable | tr ' ' ,)
echo "{info} wanted=$(echo $wanted | tr ' ' ,)"
echo "{info} cgroup=${{cgroup#"$root"}}"
[ -z "$helper" ] || echo "{info} helper=$helper"
"""

# --default-system: without it cyclictest hides the idle states that it should expose.
# Of all partitions, only rttune's has a housekeeping CPU for the main thread.
_CYCLICTEST = """\
options=$(cyclictest --help 2>&1)
set -- cyclictest -q -m -t $threads -d 0 {scheduling} -i {period} -D {seconds} -h {buckets} \
{options}
case $options in
    *--default-system*) set -- "$@" --default-system ;;
    *--laptop*) set -- "$@" --laptop ;;
esac
if [ -n "$cpu" ]; then
    set -- "$@" -a $cpu
    case $options in *--mainaffinity*)
        [ -n "$cgroup" ] && [ -z "$helper" ] || set -- "$@" --mainaffinity=${{helper:-$others}} ;;
    esac
    command -v taskset >/dev/null && set -- taskset -c ${{helper:-$others}},$cpu "$@"
fi
echo "{info} command=$*"
"""
# grep writes in blocks, which a status line could split. The loop writes whole lines.
_REPORT = """\
supervise "$@" | grep -v '^[0-9]*[0[:space:]]*$' |
    while IFS= read -r line; do printf '\\n%s\\n' "$line"; done
status=$?
"""

# Each of these tools measures one CPU, so each CPU gets a process, whose lines are numbered.
# -T does not count the second of warm-up. The last of the -H buckets takes all later samples.
# They report whole seconds only, and a run of one ends just short of its first.
_CO_KERNEL = """\
pipes=$(mktemp -d) part=0 relays=
for n in ${{usable:-any}}; do
    set -- "$tool"
    [ $core = EVL ] || set -- "$@" -h -s -H {buckets}
    set -- "$@" -p {period} -P {priority} -T $(({seconds} < 2 ? 2 : {seconds}))
    if [ $n != any ]; then
        set -- "$@" -c $n
        command -v taskset >/dev/null && set -- taskset -c $others,$n "$@"
    fi
    mkfifo "$pipes/$part"
    while IFS= read -r line; do printf '%s\\n' "{part} $part $line"; done <"$pipes/$part" &
    relays="$relays $!"
    exec 5>"$pipes/$part"
    inside "$@" </dev/null >&5 2>&5 3<&- &
    probes="$probes $!" part=$((part + 1)) commands="${{commands:+$commands & }}$*"
    exec 5>&-
done
rm -r "$pipes"
echo "{info} parts=$part"
echo "{info} command=$commands"
attend no
status=$?
wait $relays
"""

FIND_TOOL = """\
tool= commands=
case $core in Xenomai) name=latency ;; EVL) name=latmus ;; *) name= ;; esac
if [ -n "$name" ]; then
    for place in /usr/xenomai/bin /usr/lib/xenomai/testsuite /usr/evl/bin /usr/local/bin; do
        [ -n "$tool" ] || [ ! -x "$root$place/$name" ] || tool=$root$place/$name
    done
    [ -n "$tool" ] || tool=$(command -v $name)
fi
"""

_END = f'[ -z "$leaf" ] || rmdir "$leaf" 2>/dev/null\necho "{EXIT_MARK} $status"\n'


def told_cpus(text: str) -> CpuSet:
    """A list that a script has printed. One that is garbled names no CPU."""
    with suppress(ValueError):
        return parse_list(text)
    return CpuSet()


def whole_period(period_us: float) -> int:
    return max(1, round(period_us))


def _filled(
    template: str, period_us: float, duration_s: float, fifo: bool = True, options: str = ""
) -> str:
    period = whole_period(period_us)
    return template.format(
        info=INFO_MARK,
        part=PART_MARK,
        priority=PRIORITY,
        scheduling=f"-p {PRIORITY}" if fifo else "--policy=other",
        options=options or peak_options(period),
        period=period,
        seconds=math.ceil(duration_s),
        # At least the period, so that every overflow is known to be an overrun.
        buckets=min(max(_HISTOGRAM_US, period + 1), 1_000_000),
    )


def beginning() -> str:
    return f"root={shlex.quote(ROOT)} seen={SEEN_MARK}\n{_SUPERVISE}"


def _placed(cpus: CpuSet, others: CpuSet, cgroup: str | None) -> str:
    wanted = " ".join(map(str, sorted(cpus)))
    return f"wanted='{wanted}' others={others} cgroup={shlex.quote(cgroup or '')}\n"


def best_probe(period_us: float, duration_s: float) -> str:
    """The tool of the co-kernel ``$core`` if there is one, else cyclictest."""
    co_kernel, cyclictest = (
        _filled(part, period_us, duration_s) for part in (_CO_KERNEL, _CYCLICTEST)
    )
    return (
        f'{FIND_TOOL}if [ -n "$tool" ]; then\n{co_kernel}'
        f"elif command -v cyclictest >/dev/null; then\n{cyclictest}{_REPORT}"
        'else\necho "it lacks ${name:-cyclictest}, of the package ${core:-rt-tests}"\n'
        "status=127\nfi\n"
    )


def cyclictest_script(
    period_us: float,
    duration_s: float,
    cpus: CpuSet,
    others: CpuSet,
    fifo: bool = True,
    outlier_filter: OutlierFilter | None = None,
    preamble: str = "",
    cgroup: str | None = None,
) -> str:
    """Measure each of ``cpus``, or anywhere if there are none. All else happens on ``others``.

    The probe alone joins ``cgroup``, the folder of the partition that owns ``cpus``.
    """
    probe = _filled(
        _CYCLICTEST, period_us, duration_s, fifo, outlier_filter.options if outlier_filter else ""
    )
    if outlier_filter:
        probe += f'supervise "$@" | {outlier_filter.command(whole_period(period_us))}\nstatus=$?\n'
    else:
        probe += _REPORT
    return script_around(preamble + _placed(cpus, others, cgroup), probe)


def co_kernel_script(
    core: str, period_us: float, duration_s: float, cpus: CpuSet, others: CpuSet, cgroup: str | None
) -> str:
    probe = best_probe(period_us, duration_s)
    return script_around(f"core={core}\n{_placed(cpus, others, cgroup)}", probe)


def script_around(placing: str, probe: str) -> str:
    """``probe`` finds in ``$cpu`` those of the CPUs from ``placing`` that it can get."""
    return f"{beginning()}{placing}{_NARROW.format(info=INFO_MARK)}{probe}{_END}"
