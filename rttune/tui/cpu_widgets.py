"""The map of cores and the list of tasks. Both draw only the lines in view."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.events import Click
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from rttune.audit.cpu_map import Core, CpuMap
from rttune.audit.cpu_tasks import Tenant
from rttune.facts.cpuset import CpuSet
from rttune.text import printable
from rttune.tui.cpu_layout import TILE_HEIGHT, Layout, Tile, above_or_below, lay_out

_LEFT_EDGES = {"end": "╭│╰", "shared": "┬│┴", "wrapped": "┄┆┄"}
_RIGHT_EDGES = {"end": "╮│╯", "shared": ("", "", ""), "wrapped": "┄┆┄"}


def _fit(text: str, width: int) -> str:
    cell = Text(text)
    cell.truncate(width, overflow="ellipsis", pad=True)
    return cell.plain


class CoreMap(ScrollView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "step(-1)", show=False, id="cpus.left"),
        Binding("right", "step(1)", show=False, id="cpus.right"),
        Binding("up", "climb(-1)", show=False, id="cpus.up"),
        Binding("down", "climb(1)", show=False, id="cpus.down"),
        Binding("pageup", "climb(-3)", show=False, id="cpus.page-up"),
        Binding("pagedown", "climb(3)", show=False, id="cpus.page-down"),
        Binding("home", "jump(0)", show=False, id="cpus.first"),
        Binding("end", "jump(-1)", show=False, id="cpus.last"),
    ]
    COMPONENT_CLASSES: ClassVar[set[str]] = {
        f"core-map--{look}"
        for look in ("package", "cluster", "box", "tag", "realtime", "cursor", "vcpu", "misplaced")
    }
    DEFAULT_CSS = """
    CoreMap {
        overflow-x: hidden;
        & > .core-map--package { color: $text-primary; text-style: bold; }
        & > .core-map--cluster { color: $foreground 70%; }
        & > .core-map--box { color: $foreground 45%; }
        & > .core-map--tag { color: $text-success; text-style: bold; }
        & > .core-map--realtime { color: $text-success; background: $success 20%; }
        & > .core-map--vcpu { color: $text-primary; text-style: bold; }
        & > .core-map--misplaced { color: $text-error; text-style: bold; }
        & > .core-map--cursor {
            color: $block-cursor-foreground; background: $block-cursor-background; text-style: bold;
        }
    }
    """
    ALLOW_SELECT = False

    class Moved(Message):
        """The cursor is on another core."""

    class Pressed(Message):
        """The core under the cursor was clicked."""

    def __init__(self) -> None:
        super().__init__(id="map", classes="pane")
        self._machine: CpuMap | None = None
        self._chosen = CpuSet()
        self._cursor = 0
        self._tags: Mapping[int, str] = {}
        self.placed = Layout([], [], 0)

    @property
    def selected(self) -> Core | None:
        return self.placed.tiles[self._cursor].core if self.placed.tiles else None

    def show(self, machine: CpuMap, chosen: CpuSet, tags: Mapping[int, str]) -> None:
        """The cursor stays on its core, or starts on a real-time one. A tag goes under its CPU."""
        wanted = self.selected.threads if self.selected else chosen
        self._cursor = next((n for n, core in enumerate(machine.cores) if core.threads & wanted), 0)
        self._machine, self._chosen, self._tags = machine, chosen, tags
        self.on_resize()

    def mark(self, chosen: CpuSet) -> None:
        self._chosen = chosen
        self.refresh()

    def on_resize(self) -> None:
        if self._machine:
            # Always leave room for the scrollbar, or its coming would change the layout again.
            width = self.content_region.width - 1
            self.placed = lay_out(
                self._machine, width, max(map(len, self._tags.values()), default=0)
            )
            self.virtual_size = Size(width, self.placed.height)
            self.refresh(layout=True)
            self.call_after_refresh(self._reveal)

    def _reveal(self) -> None:
        if self.placed.tiles:
            top = self.placed.tiles[self._cursor].y
            headings = {label.y for label in self.placed.labels}
            above = next(n for n in range(3) if top - n - 1 not in headings or n == 2)
            region = Region(0, top - above, 1, TILE_HEIGHT + above)
            self.scroll_to_region(region, animate=False, immediate=True)

    def action_jump(self, index: int) -> None:
        if self.placed.tiles:
            self._cursor = index % len(self.placed.tiles)
            self._reveal()
            self.refresh()
            self.post_message(self.Moved())

    def action_step(self, by: int) -> None:
        self.action_jump(max(0, min(len(self.placed.tiles) - 1, self._cursor + by)))

    def action_climb(self, rows: int) -> None:
        if tiles := self.placed.tiles:
            self.action_jump(tiles.index(above_or_below(tiles, tiles[self._cursor], rows)))

    def on_click(self, event: Click) -> None:
        if (offset := event.get_content_offset(self)) is None:
            return
        for index, tile in enumerate(self.placed.tiles):
            if Region(tile.x, tile.y, tile.width, TILE_HEIGHT).contains_point(
                offset + self.scroll_offset
            ):
                if index == self._cursor:
                    self.post_message(self.Pressed())
                else:
                    self.action_jump(index)
                return

    def _look(self, name: str) -> Style:
        return self.get_component_rich_style(f"core-map--{name}")

    def _draw(self, tile: Tile, row: int) -> list[Segment]:
        assert self._machine
        threads, inner, box = tile.core.threads, tile.width - 2, self._look("box")
        realtime, tagged = not threads.isdisjoint(self._chosen), not threads.isdisjoint(self._tags)
        left, right = _LEFT_EDGES[tile.left][row], _RIGHT_EDGES[tile.right][row]
        if row == 2 and tagged:
            return [Segment(left, box), *self._draw_tags(threads, inner), Segment(right, box)]
        if row == 1:
            size = (inner - 2) // len(threads)
            numbers = "".join(
                f"{cpu}{'*' if cpu in self._chosen else ' '}".rjust(size) for cpu in sorted(threads)
            )
            if tile.core is self.selected:
                middle = Segment(f"▸{numbers}◂", self._look("cursor"))
            else:
                look = self._look("realtime") if realtime else self.rich_style
                middle = Segment(f" {numbers} ", look)
        elif row == 0 and realtime:
            middle = Segment("RT".center(inner, "━"), self._look("tag"))
        elif row == (0 if tagged else 2) and min(self._machine.online) in threads:
            middle = Segment("boot".center(inner, "─"), self._look("cluster"))
        else:
            middle = Segment("─" * inner, box)
        return [Segment(left, box), middle, Segment(right, box)]

    def _draw_tags(self, threads: CpuSet, inner: int) -> list[Segment]:
        size, box = inner // len(threads), self._look("box")
        parts = []
        for cpu in sorted(threads):
            tag = self._tags.get(cpu, "")
            spare, look = size - len(tag), self._look("misplaced" if "!" in tag else "vcpu")
            after = spare // 2
            parts += [Segment("─" * (spare - after), box), Segment(tag, look)]
            parts.append(Segment("─" * after, box))
        return [*parts, Segment("─" * (inner % len(threads)), box)]

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        pieces = [
            (label.x, [Segment(label.text, self._look(label.look))])
            for label in self.placed.labels
            if label.y == y
        ]
        pieces += [
            (tile.x, self._draw(tile, y - tile.y))
            for tile in self.placed.tiles
            if 0 <= y - tile.y < TILE_HEIGHT
        ]
        line: list[Segment] = []
        end = 0
        for x, segments in sorted(pieces, key=lambda piece: piece[0]):
            line += [Segment(" " * (x - end), self.rich_style), *segments]
            end = x + Segment.get_line_length(segments)
        return Strip(line).adjust_cell_length(self.size.width, self.rich_style)


class TaskList(ScrollView, can_focus=True):
    """Its first line, the header, stays in place."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {
        f"task-list--{look}" for look in ("header", "workload", "urgent", "kernel")
    }
    DEFAULT_CSS = """
    TaskList {
        overflow-x: hidden; scrollbar-size: 1 1; scrollbar-gutter: stable;
        & > .task-list--header { background: $panel; text-style: bold; }
        & > .task-list--workload { color: $text-success; }
        & > .task-list--urgent { color: $text-warning; }
        & > .task-list--kernel { color: $foreground 70%; }
    }
    """

    def __init__(self) -> None:
        super().__init__(id="tasks")
        self._tenants: Sequence[Tenant] = ()

    def show(self, tenants: Sequence[Tenant]) -> None:
        self._tenants = tenants
        self.virtual_size = Size(0, len(tenants) + 1)
        self.scroll_home(animate=False, immediate=True)
        self.refresh()

    def _row(self, cells: Sequence[str], look: str | None) -> Strip:
        name, number, schedule, kind, allowed = map(printable, cells)
        width = self.scrollable_content_region.width
        spare = max(width - 37, 16)
        name_width = min(spare * 3 // 5, 36)
        text = f"{_fit(name, name_width)} {number:>7}  {schedule:<9}  {kind:<14}  "
        text += _fit(allowed, spare - name_width)
        style = self.get_component_rich_style(f"task-list--{look}") if look else self.rich_style
        return Strip([Segment(text, style)]).adjust_cell_length(width, style)

    def render_line(self, y: int) -> Strip:
        if y == 0:
            return self._row(("Task", "ID", "Policy", "Kind", "Allowed CPUs"), "header")
        index = y - 1 + self.scroll_offset.y
        if index >= len(self._tenants):
            return Strip.blank(self.size.width, self.rich_style)
        tenant = self._tenants[index]
        task, look = tenant.task, None
        if tenant.kind == "workload":
            look = "workload"
        elif task.bound:
            look = "kernel"
        elif task.realtime:
            look = "urgent"
        cells = (tenant.name, str(task.tid), tenant.schedule, tenant.kind, str(task.allowed))
        return self._row(cells, look)
