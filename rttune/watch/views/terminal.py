"""A watch for the terminal: each piece of news as it comes, and the whole record."""

import math
from collections.abc import Sequence

from rttune.latency.views.histogram_terminal import EIGHTHS
from rttune.latency.views.log_axes import LogAxis
from rttune.latency.views.run_terminal import plot_width
from rttune.latency.wording import describe_seconds
from rttune.render.page import Page, Span, styled
from rttune.watch.record import DelayEvent, WatchNote, WatchRecord
from rttune.watch.views import wording
from rttune.watch.views.timeline import worst_by_column

RESULT_STYLES = {"pass": "bold green", "fail": "bold red", "incomplete": "bold yellow"}
_SHOWN_EVENTS, _SHOWN_NOTES, _SHOWN_FRAMES = 10, 15, 8
_AXIS_WIDTH = 13


def add_event(page: Page, event: DelayEvent) -> None:
    when = (f"{wording.describe_moment(event.time)}  ", "dim")
    page.hanging([when], wording.describe_event(event), "bold")
    for finding in wording.event_findings(event):
        page.paragraph(_with_check(*finding), "" if event.causes else "yellow", indent=4)
    if event.stack:
        stack = wording.describe_stack(event.stack[:_SHOWN_FRAMES])
        page.field("stack", stack, "dim", width=6, indent=4)


def add_note(page: Page, note: WatchNote) -> None:
    when = (f"{wording.describe_moment(note.time)}  ", "dim")
    page.hanging([when], _with_check(wording.describe_note(note), note.check))


def _with_check(text: str, check: str | None) -> str:
    return f"{text} [{check}]" if check else text


def news_page(news: DelayEvent | WatchNote) -> Page:
    page = Page()
    if isinstance(news, DelayEvent):
        add_event(page, news)
    else:
        add_note(page, news)
    return page


def add_timeline(page: Page, record: WatchRecord, width: int, height: int = 6) -> None:
    """The worst delay over time, on a log scale. At least one must have been timed."""
    known_us = [max(us, 0.1) for us in record.timeline_us if us is not None]
    scale = LogAxis(min(*known_us, record.threshold_us) / 2, max(*known_us, record.threshold_us))
    columns = worst_by_column(record.timeline_us, max(width - _AXIS_WIDTH, 10))
    threshold_row = math.ceil(scale.position(record.threshold_us) * height) - 1
    for row in reversed(range(height)):
        bars: list[Span] = []
        for us in columns:
            level = 0 if us is None else scale.position(max(us, 0.1))
            eighths = min(max(math.ceil(level * height * 8) - row * 8, 0), 8)
            if row == threshold_row and not eighths:
                bars.append(("╌", "dim"))
            else:
                over = us is not None and us > record.threshold_us
                bars.append((EIGHTHS[eighths], "red" if over else "green"))
        top_us = scale.value((row + 1) / height)
        labelled = (height - row) % 2 and (row == height - 1 or abs(row - threshold_row) > 1)
        label = wording.describe_delay(top_us) if labelled else ""
        axis = (f"{label:>{_AXIS_WIDTH - 2}} │", "dim")
        if row == threshold_row:
            axis = (f"{wording.describe_delay(record.threshold_us):>{_AXIS_WIDTH - 2}} ┤", "bold")
        page.line(axis, *bars)
    end = describe_seconds(round(record.seconds))
    page.line((f"{'us':>{_AXIS_WIDTH - 2}} └0{end:─>{len(columns) - 1}}", "dim"))


def add_verdict(page: Page, record: WatchRecord, caveats: Sequence[str] = ()) -> None:
    page.field("Result", record.result.upper(), RESULT_STYLES[record.result])
    for reason in wording.remarks(record, caveats):
        page.field("", reason)


def add_threads(page: Page, record: WatchRecord) -> None:
    if rows := list(wording.delay_rows(record)):
        page.table([styled(wording.DELAY_HEADINGS, "dim"), *rows], "<<>")
        page.blank()
    if record.threads:
        counts = wording.count_rows(record)
        page.table([styled(wording.COUNT_HEADINGS, "dim"), *counts], "<<<>")
        page.blank()


def watch_page(record: WatchRecord, caveats: Sequence[str] = (), width: int | None = None) -> Page:
    page = Page()
    for name, text in wording.watch_facts(record):
        page.field(name, text)
    add_verdict(page, record, caveats)
    page.blank()
    add_threads(page, record)
    if any(us is not None for us in record.timeline_us):
        page.line((wording.TIMELINE_TITLE, "bold"))
        add_timeline(page, record, width or plot_width())
        page.blank()
    if record.worst:
        page.line((wording.EVENTS_TITLE, "bold"))
        for event in record.worst[:_SHOWN_EVENTS]:
            add_event(page, event)
        page.blank()
    if record.notes:
        cut = len(record.notes) > _SHOWN_NOTES
        page.line(("The latest notes (UTC)" if cut else wording.NOTES_TITLE, "bold"))
        for note in record.notes[-_SHOWN_NOTES:]:
            add_note(page, note)
        page.blank()
    page.line((wording.BLIND_SPOTS_TITLE, "bold"))
    for spot in record.blind_spots:
        page.hanging(["  - "], spot)
    return page
