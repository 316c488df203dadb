"""The parts of an SVG that needs no font, script or style from elsewhere."""

import math
import textwrap
from collections.abc import Iterable, Iterator
from html import escape
from typing import NamedTuple

from rttune.latency.views.log_axes import LogAxis, latency_label, share_label
from rttune.text import printable

WIDTH, PLOT_WIDTH, LEFT, _LINE = 900, 780, 80, 19
_LINE_CHARACTERS = 100
# Okabe and Ito's colours, which stay apart for colour-blind readers; dashes do so in print.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
INK, FAINT, GRID, ALERT = "#222222", "#666666", "#e4e4e4", "#b00020"
MIDDLE, END = 'text-anchor="middle"', 'text-anchor="end"'


def text(x: float, y: float, words: str, fill: str = INK, more: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" fill="{fill}" {more}>{escape(printable(words))}</text>'


def path(outline: str, stroke: str) -> str:
    return f'<path d="{outline}" fill="none" {stroke}/>'


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def level(y: float, label: str) -> list[str]:
    """A grid line across the plot, with its label on the left."""
    line = path(f"M{LEFT} {y:.1f}h{PLOT_WIDTH}", f'stroke="{GRID}"')
    return [line, text(LEFT - 8, y + 4, label, FAINT, END)]


class SharePlot(NamedTuple):
    """The area in which a share of samples is drawn over a latency, both on log axes."""

    top: int
    height: int
    latency: LogAxis
    share: LogAxis

    @property
    def bottom(self) -> int:
        return self.top + self.height

    def x(self, microseconds: float) -> float:
        return LEFT + self.latency.position(microseconds) * PLOT_WIDTH

    def y(self, share: float) -> float:
        return self.top + (1 - self.share.position(share)) * self.height

    def ticks(self, most: int) -> Iterator[str]:
        """Grid lines down the plot, with their labels below."""
        for tick in self.latency.fitting_ticks(most):
            yield path(f"M{self.x(tick):.1f} {self.top}V{self.bottom}", f'stroke="{GRID}"')
            yield text(self.x(tick), self.bottom + 18, latency_label(tick), FAINT, MIDDLE)

    def levels(self) -> Iterator[str]:
        for power in range(round(-math.log10(self.share.low)) + 1):
            yield from level(self.y(10**-power), share_label(power))

    def limit(self, microseconds: float, label: str, stroke: str) -> Iterator[str]:
        x = self.x(microseconds)
        yield path(f"M{x:.1f} {self.top - 4}V{self.bottom}", stroke)
        yield text(x, self.top - 8, label, ALERT, MIDDLE)


class TextColumn:
    """Lines of text, one below the other."""

    def __init__(self, top: int) -> None:
        self.y = top
        self.parts: list[str] = []

    def add(self, words: str, fill: str = INK, indent: int = 0, bold: bool = False) -> None:
        weight = 'font-weight="bold"' if bold else ""
        for line in textwrap.wrap(printable(words), _LINE_CHARACTERS - 15 * bold):
            self.parts.append(text(LEFT + indent, self.y, line, fill, weight))
            self.y += _LINE


def element(title: str, width: int, height: int, parts: Iterable[str]) -> str:
    """Transparent, for the inside of a page."""
    lines = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" role="img">',
        f"<title>{escape(title)}</title>",
        *parts,
        "</svg>",
    )
    return "\n".join(lines)


def document(title: str, width: int, height: int, parts: Iterable[str]) -> str:
    paper = f'<rect width="{width}" height="{height}" fill="#ffffff"/>'
    return element(title, width, height, [paper, *parts]) + "\n"
