"""A fixed scene for each screen, for the snapshot tests and for the pictures in the manual."""

import itertools
import json
import math
import re
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from rttune.guide.answers import Answers
from rttune.guide.guided_profile import write_answers, write_consent
from rttune.host import state
from rttune.host.invocation import Selection
from rttune.irq import monitor
from rttune.latency.run import Histogram, Measurement, Run, Setup
from rttune.latency.run_document import run_document
from rttune.tui import watch_screen
from rttune.tui.session import Session
from rttune.tuning import journal
from rttune.tuning.subject import open_subject
from rttune.watch.store import store_watch
from tests.support.box import CPU, Box
from tests.support.pilot import make_app, until
from tests.support.stock import IRQS, apply, stock_host
from tests.support.watches import LAB_END_S, lab_record
from tests.tui import campaign_scene

TIME = "2026-03-02T09:30:00Z"
# The keys that lead to each scene, and the text that shows it is ready.
SCENES = {
    "guide": (("0",), "In a shell"),
    "answers": (("0",), "Say what this machine is for"),
    "costs": (("0",), "In a shell"),
    "audit": ((), "─ boot.isolcpus ─"),
    "plan": (("a",), "cpu7/online"),
    "irqs": (("2",), "Interrupts per second"),
    "cpus": (("3",), "sshd"),
    "latency": (("4",), "made-up example"),
    "history": (("5",), "isol.workqueues"),
    "watch": (("6",), "isol.kthreads  kernel code"),
    "sign-off": (("7",), "Enter: "),
    "campaign": (campaign_scene.KEYS, campaign_scene.SIGN),
    "help": (("question_mark",), "Everywhere"),
}
# These take the guide's step, and show its dialog.
_DIALOGS = {"answers": "is proposed, since", "costs": "sched.nmi-watchdog"}
_RATES = {30: {3: 4200}, 31: {0: 310, 3: 12}, 32: {1: 125}, 34: {7: 47}}


def _interrupts(seconds):
    def row(label, rates, tail):
        return f"{label}: {' '.join(str(rates.get(cpu, 0) * seconds) for cpu in range(8))} {tail}"

    rows = ["    " + " ".join(f"CPU{cpu}" for cpu in range(8))]
    rows += [
        row(irq, _RATES.get(irq, {}), f"IR-PCI-MSI 1-edge {name}") for irq, name in IRQS.items()
    ]
    rows.append(row("LOC", dict.fromkeys(range(8), 250), "Local timer interrupts"))
    rows.append(row("RES", {0: 31, 1: 18, 3: 9}, "Rescheduling interrupts"))
    return "\n".join(rows).encode()


def _made_up_run():
    counts = {us: max(1, round(3e6 * math.exp(-abs(us - 5) * 1.1))) for us in range(3, 20)}
    samples = 6_000_000
    counts[5] += samples - sum(counts.values())
    buckets = tuple(counts.items())
    measured = Measurement("cyclictest", 19, 3, 5, samples, 0, 100, 600, Histogram(buckets))
    setup = Setup("guest", 600, ("cpu", "memory", "io"), 7, True, "kvm", "6.12.0-rt")
    return Run(measured, 50, None, "made-up example", None, TIME, "kvm-host", True, (), setup)


@contextmanager
def scene(name, folder):
    """Gives the app, and what to do with its pilot."""
    box = Box(folder / "root")
    host = stock_host(box)
    box.set_config(
        PREEMPT_RT="y", NO_HZ_FULL="y", RCU_NOCB_CPU="y", CPU_ISOLATION="y", HIGH_RES_TIMERS="y"
    )
    for cpu in range(8):
        box.write(f"{CPU}/cpu{cpu}/cache/index2/level", 2)
        box.write(f"{CPU}/cpu{cpu}/cache/index2/shared_cpu_list", f"{cpu % 4},{cpu % 4 + 4}")
    for irq, rates in _RATES.items():
        box.write(f"/proc/irq/{irq}/effective_affinity_list", min(rates))
    # A second passes with each reading of the matrix, so that its rates are always the same.
    ticks, now, read_bytes = itertools.count(1), [0], host.read_bytes

    def clock():
        now[0] = next(ticks)
        return now[0]

    host.read_bytes = lambda path: (
        _interrupts(now[0]) if path == "/proc/interrupts" else read_bytes(path)
    )

    async def play(pilot):
        keys, sign = SCENES[name]
        await until(pilot, "Readiness")
        await pilot.press(*keys)
        await until(pilot, sign)
        if name in _DIALOGS:
            await pilot.press("enter")
            await until(pilot, _DIALOGS[name])
        # Reading the screen can cache a dialog without what shines through from behind it.
        pilot.app.screen.refresh()

    with ExitStack() as patches:
        patches.enter_context(patch.object(state, "SYSTEM_RUNS", str(folder / "runs")))
        patches.enter_context(patch.dict("os.environ", XDG_STATE_HOME=str(folder)))
        patches.enter_context(patch.object(monitor.IrqMonitor.__init__, "__defaults__", (clock,)))
        if name == "latency":
            (folder / "runs").mkdir()
            document = json.dumps(run_document(_made_up_run()))
            (folder / "runs" / "20260302-093000-5d41ab.json").write_text(document)
        if name in ("guide", "costs", "sign-off"):
            path = write_answers(open_subject(host), Answers("kvm-host", "3,7"))
            if name != "costs":
                write_consent(open_subject(host, path), ["diagnostics"], ["heat", "lockup"])
            # The picture must not hold the path of a temporary folder.
            shown = property(lambda _: Selection("/var/lib/rttune/guided.toml"))
            patches.enter_context(patch.object(Session, "selection", shown))
            patches.enter_context(patch("rttune.host.invocation.own_command", lambda _: "rttune"))
        if name == "campaign":
            campaign_scene.put_finished_search(host)
        if name == "history":
            at_a_fixed_time = partial(_at_a_fixed_time, journal.Transaction)
            patches.enter_context(patch.object(journal, "Transaction", at_a_fixed_time))
            apply(host, "--only", "irq,sched,mem")
            apply(host, "--only", "sched.timer-migration,isol", "--runtime-only")
        if name == "watch":
            box.mkdir("/sys/kernel/tracing/instances")
            store_watch(lab_record(emulated=True))
            an_hour_later = SimpleNamespace(time=lambda: LAB_END_S + 3600)
            patches.enter_context(patch.object(watch_screen, "time", an_hour_later))
        app = make_app(host)
        app.export_screenshot = partial(_offline, app.export_screenshot)
        yield app, play


def _at_a_fixed_time(transaction, number, **fields):
    return transaction(number, **fields | {"time": TIME})


def _offline(export, **options):
    """Rich links its pictures to a web font."""
    svg = re.sub(r"\s*(@font-face \{.*?\}|<!--.*?-->)", "", export(**options), flags=re.DOTALL)
    return svg.replace("Fira Code, monospace", "DejaVu Sans Mono, Menlo, Consolas, monospace")
