"""Latency figures in words, the same in every output."""


def figure(microseconds: float) -> str:
    """To the nanosecond, without trailing zeros."""
    return f"{microseconds:.3f}".rstrip("0").rstrip(".")


def describe_share(share: float) -> str:
    """A share that is not zero never looks like zero."""
    percent = 100 * share
    if 0 < percent < 1e-4:
        return "<0.0001%"
    return f"{percent:.3g}%"


def describe_headroom(headroom: float) -> str:
    # Just over the budget must not read as 1x.
    return f"{min(headroom, 0.999):.3g}x" if headroom < 1 else f"{headroom:,.2f}x"


def describe_seconds(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.3g}s"
    minutes, rest = divmod(round(seconds), 60)
    parts = ((minutes // 60, "h"), (minutes % 60, "m"), (rest, "s"))
    return " ".join(f"{count}{unit}" for count, unit in parts if count)


def sentence(words: str) -> str:
    return words and f"{words[0].upper()}{words[1:]}."
