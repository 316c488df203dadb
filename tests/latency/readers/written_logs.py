"""A made-up run, as each tool would print it. A run is a list of samples for each thread."""

import json
from collections import Counter

PERIOD = 1000
BUCKETS = 400


def _figures(samples):
    return (min(samples), sum(samples) // len(samples), max(samples)) if samples else (10**6, 0, 0)


def _pooled(run):
    return [sample for samples in run for sample in samples]


def _rows(run):
    counts = [Counter(samples) for samples in run]
    edges = sorted({sample for sample in _pooled(run) if sample < BUCKETS})
    return [(edge, [count[edge] for count in counts]) for edge in edges]


def _overflows(run):
    return [sum(sample >= BUCKETS for sample in samples) for samples in run]


def cyclictest_summary(run):
    row = "T:{:2} ( 41{:02}) P:99 I:{} C:{:7} Min:{:7} Act:{:5} Avg:{:5} Max:{:8}\n"
    return "".join(
        row.format(i, i, PERIOD, len(samples), least, mean, mean, most)
        for i, samples in enumerate(run)
        for least, mean, most in [_figures(samples)]
    )


def cyclictest_histogram(run):
    lines = ["# Histogram"]
    lines += [f"{edge:06} " + "\t".join(f"{n:06}" for n in row) for edge, row in _rows(run)]
    totals = (len(samples) - over for samples, over in zip(run, _overflows(run), strict=True))
    lines.append("# Total: " + " ".join(f"{total:09}" for total in totals))
    columns = [*zip(*map(_figures, run), strict=True), _overflows(run)]
    names = "Min Latencies", "Avg Latencies", "Max Latencies", "Histogram Overflows"
    for name, column in zip(names, columns, strict=True):
        lines.append(f"# {name}: " + " ".join(f"{figure:05}" for figure in column))
    return "\n".join([*lines, ""])


def cyclictest_verbose(run):
    return f"$ cyclictest -v -i {PERIOD} -d 0\n" + "".join(
        f"{i:8}:{cycle:8}:{sample:8}\n"
        for i, samples in enumerate(run)
        for cycle, sample in enumerate(samples)
    )


def cyclictest_json(run):
    threads = {
        str(i): dict(zip(("min", "avg", "max"), _figures(samples), strict=True))
        | {"cycles": len(samples), "histogram": Counter(s for s in samples if s < BUCKETS)}
        for i, samples in enumerate(run)
    }
    command = f"cyclictest -i {PERIOD} -h {BUCKETS}"
    return json.dumps({"file_version": 1, "cmdline:": command, "thread": threads}) + "\n"


def timerlat_hist(run):
    def line(name, row):
        return f"{name:<6}" + "".join(f"{figure:9} " for figure in row)

    lines = ["# RTLA timerlat histogram", "# Time unit is microseconds (us)"]
    lines.append("Index " + "".join(f"  Thr-{i:03} " for i in range(len(run))))
    lines += [line(edge, row) for edge, row in _rows(run)]
    columns = [_overflows(run), map(len, run), *zip(*map(_figures, run), strict=True)]
    lines += map(line, ("over:", "count:", "min:", "avg:", "max:"), columns)
    return "\n".join([*lines, ""])


def timerlat_top(run):
    text = "  0 00:00:02   |   IRQ Timer Latency (us)   |   Thread Timer Latency (us)\n"
    for i, samples in enumerate(run):
        irq, thread = (
            "".join(f" {x:9}" for x in (1, *row)) for row in ((1, 1, 1), _figures(samples))
        )
        text += f"{i:3} #{len(samples):<9} |{irq} |{thread}\n"
    return text


def _xenomai_figures(samples):
    overruns = sum((sample - 1) // PERIOD for sample in samples)
    return "|".join(f"{x:11.3f}" for x in _figures(samples)) + f"|{overruns:8}|     0|"


def xenomai(run):
    samples = _pooled(run)
    figures, (least, _, most) = _xenomai_figures(samples), _figures(samples)
    lines = [f"== Sampling period: {PERIOD} us", f"RTD|{figures}{least:11.3f}|{most:11.3f}"]
    for edge, count in sorted(Counter(min(s, BUCKETS - 1) for s in samples).items()):
        lines.append(f"HSD|    avg| {edge:3} -{edge + 1:3} | {count:8}")
    lines += f"HSS|    avg| {len(samples):9}|", f"RTS|{figures}    00:00:04/00:00:04", ""
    return "\n".join(lines)


def xenomai_plot(run):
    counts = Counter(min(sample, BUCKETS - 1) for sample in _pooled(run))
    edges = range(min(counts), max(counts) + 1)
    return (
        f"# 00:00:04 (periodic user-mode task, {PERIOD} us period, priority 99)\n"
        "# ----lat min|----lat avg|----lat max|-overrun|---msw|\n"
        f"# {_xenomai_figures(_pooled(run))}\n{edges[0]} 1\n"
        + "".join(f"{edge + 0.5} {counts[edge] + 1}\n" for edge in edges)
        + f"{edges[-1] + 1} 1\n"
    )


def oslat(run):
    def line(name, row, end=""):
        return f"{name:>12}:\t {' '.join(map(str, row))}{end}\n"

    text = "oslat V 2.40\n" + line("Core", range(len(run)))
    text += "".join(line(f"{edge:03} (us)", row) for edge, row in _rows(run))
    text += line(f"{BUCKETS} (us)", _overflows(run), " (including overflows)")
    columns = zip(*map(_figures, run), strict=True)
    names = "Minimum", "Average", "Maximum"
    return text + "".join(map(line, names, columns, [" (us)"] * 3))


def hwlatdetect(run):
    return (
        "hwlatdetect:  test duration 4 seconds\nLatency threshold: 1us\n"
        f"Max Latency: {max(_pooled(run))}us\nSamples recorded: {len(_pooled(run))}\n"
    )


def samples_csv(run):
    return "latency_us\n" + "".join(f"{sample}\n" for sample in _pooled(run))


# These count the cycles of each thread.
THREADED = (
    cyclictest_summary,
    cyclictest_histogram,
    cyclictest_verbose,
    cyclictest_json,
    timerlat_hist,
    timerlat_top,
)
TOOLS = (*THREADED, xenomai, xenomai_plot, oslat, hwlatdetect)
