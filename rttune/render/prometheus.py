"""Prometheus's text format."""

from collections.abc import Mapping, Sequence

from rttune.render.escaping import prometheus_label

Sample = tuple[Mapping[str, str], float]


def heading(name: str, meaning: str, kind: str) -> str:
    return f"# HELP rttune_{name} {meaning}\n# TYPE rttune_{name} {kind}\n"


def sample(name: str, labels: Mapping[str, str], value: float) -> str:
    pairs = ",".join(f"{label}={prometheus_label(text)}" for label, text in labels.items())
    return f"rttune_{name}{{{pairs}}} {value}\n" if pairs else f"rttune_{name} {value}\n"


def metric(name: str, meaning: str, samples: Sequence[Sample], kind: str = "gauge") -> str:
    """Nothing where there are no samples."""
    lines = "".join(sample(name, labels, value) for labels, value in samples)
    return lines and heading(name, meaning, kind) + lines


def scalar(name: str, meaning: str, value: float | None, kind: str = "gauge") -> str:
    """A metric without labels. Nothing where the value is not known."""
    return metric(name, meaning, [] if value is None else [({}, value)], kind)
