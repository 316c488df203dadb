"""The parts of a probe's script for the user's guest, which chooses its CPUs and loads itself."""

from rttune.facts.cpuset import CpuSet
from rttune.latency.probes import INFO_MARK, best_probe, script_around

_LOOK_AROUND = """\
PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin
each() {{
    for range in $(cat "$@" 2>/dev/null | tr , ' '); do seq ${{range%-*}} ${{range#*-}}; done
}}
cpus=$root/sys/devices/system/cpu
among() {{ case " $(echo $2) " in *" $1 "*) ;; *) return 1 ;; esac; }}
online=$(each "$cpus/online")
wanted=$(each "$cpus/isolated")
for folder in "$root"/sys/fs/cgroup/*/; do
    if grep -qsx isolated "${{folder}}cpuset.cpus.partition"; then
        for n in $(each "${{folder}}cpuset.cpus.effective"); do
            [ "$n" != "$(helper_of "$folder")" ] || continue
            if [ -z "$listed" ] || among $n "$listed"; then
                cgroup=${{folder%/}} wanted="$wanted $n"
            fi
        done
    fi
done
if [ -n "$listed" ]; then
    wanted=$(for n in $listed; do among $n "${{online:-$listed}}" && echo $n; done)
else
    [ -n "$wanted" ] || wanted=$(echo "$online" | grep -vx 0)
    wanted=$(printf '%s\\n' ${{wanted:-0}} | sort -nu)
fi
spare=$(for n in $online; do among $n "$wanted" || echo $n; done)
others=$(echo ${{spare:-0}} | tr ' ' ,)
core=
[ ! -e "$root/sys/devices/virtual/evl" ] && [ ! -e "$root/dev/evl" ] || core=EVL
[ ! -d "$root/proc/xenomai" ] || core=Xenomai
tell() {{ echo "{info} $1=$(sort -u | tr '\\n' '|')"; }}
dmi=$root/sys/class/dmi/id
echo "{info} kernel=$(uname -r)"
echo "{info} boot=$(cat "$root/proc/sys/kernel/random/boot_id" 2>/dev/null)"
echo "{info} virt=$(systemd-detect-virt --vm 2>/dev/null)"
grep -sE '^(model name|flags|BogoMIPS|CPU implementer)' "$root/proc/cpuinfo" | tell cpuinfo
cat "$root"/sys/devices/system/clocksource/*/available_clocksource \\
    "$root"/sys/class/ptp/*/clock_name 2>/dev/null | tell clocks
echo "{info} board=$(cat "$dmi/sys_vendor" "$dmi/product_name" 2>/dev/null | tr '\\n' ' ')"
echo "{info} core=$core"
echo "{info} uuid=$(cat "$dmi/product_uuid" 2>/dev/null)"
"""

# The load is ended however the script ends, and by its own timeout after kill -9.
_START_LOAD = """\
load=
if [ -n "$spare" ] && command -v stress-ng >/dev/null; then
    workers=$(echo "$spare" | wc -l) scratch=$(mktemp -d /var/tmp/rttune-load-XXXXXX || mktemp -d)
    (cd "$scratch" && exec stress-ng {options}) </dev/null >/dev/null 2>&1 3<&- 4>&- &
    load=$!
    end_load() {{ kill $load; wait $load; rm -rf "$scratch"; load=; }} 2>/dev/null
    trap '[ -z "$load" ] || end_load' EXIT
    trap exit HUP INT PIPE TERM
    echo "{info} load=started"
fi
"""
_END_LOAD = f"""\
if [ -n "$load" ]; then
    grep -qs '^State:.[^ZX]' /proc/$load/status || echo "{INFO_MARK} load=lost"
    end_load
fi
"""


def look_around(vcpus: CpuSet | None) -> str:
    """A guest tells of itself, and sets ``$wanted``, ``$others`` and ``$cgroup``."""
    listed = " ".join(map(str, sorted(vcpus or ())))
    return f"listed='{listed}'\n{_LOOK_AROUND.format(info=INFO_MARK)}"


def under_load(probe: str, load: str) -> str:
    """``load`` is the options of stress-ng, if any. It may use ``$workers`` and ``$others``."""
    if not load:
        return probe
    return _START_LOAD.format(info=INFO_MARK, options=load) + probe + _END_LOAD


def remote_script(period_us: float, duration_s: float, load: str, vcpus: CpuSet | None) -> str:
    """Without ``vcpus`` the guest chooses."""
    return script_around(look_around(vcpus), under_load(best_probe(period_us, duration_s), load))
