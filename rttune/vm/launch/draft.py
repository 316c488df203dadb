"""A QEMU command while it is being tuned: every edit is explained, and the rest stays as it is."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from typing_extensions import TypedDict

from rttune.facts.qemu_cmdline import QemuArgument, QemuCommand, command_of, is_json, split_items
from rttune.units import format_size
from rttune.vm.launch.invocation import Invocation
from rttune.vm.launch.words import join


class Bytes(int):
    """A size: a number in JSON, and with a unit in a key=value list."""


Value = str | bool | Bytes | list[int]
Settings = Mapping[str, Value | None]  # None removes the key


class CommandEdit(TypedDict):
    check: str
    removed: list[str]
    added: list[str]
    why: str


class Note(TypedDict):
    text: str
    remedy: str | None
    blocks_start: bool


def _items(key: str, value: Value, bare: bool) -> list[str]:
    if isinstance(value, list):
        return [f"{key}={number}" for number in value]
    if isinstance(value, bool):
        text = "on" if value else "off"
    else:
        text = format_size(value) if isinstance(value, Bytes) else value.replace(",", ",,")
    return [text if bare else f"{key}={text}"]


def edited(argument: QemuArgument, settings: Settings) -> QemuArgument:
    """A key keeps its place, and the other keys keep their spelling."""
    implied, todo = argument.implied_key, dict(settings)
    if is_json(argument.value, implied):
        merged = json.loads(argument.value) | todo
        kept = {key: value for key, value in merged.items() if value is not None}
        text = json.dumps(kept, separators=(",", ":"), ensure_ascii=False)
        return QemuArgument((argument.words[0], text))
    items: list[str] = []
    for key, _, item in split_items(argument.value, implied):
        if key not in settings:
            items.append(item)
        elif (value := todo.pop(key, None)) is not None:
            items += _items(key, value, key == implied and "=" not in item)
    for key, value in todo.items():
        if value is not None:
            items += _items(key, value, key == implied and not items and "=" not in str(value))
    return QemuArgument((argument.words[0], ",".join(items)))


class CommandDraft:
    def __init__(self, invocation: Invocation) -> None:
        self.invocation = invocation
        self.wrappers = list(invocation.wrappers)
        self.arguments = list(invocation.arguments)
        self.changes: list[CommandEdit] = []
        self.notes: list[Note] = []
        self.cores_note: Note | None = None

    @property
    def command(self) -> QemuCommand:
        return command_of(self.invocation.program, self.arguments)

    @property
    def result(self) -> Invocation:
        return self.invocation._replace(
            wrappers=tuple(self.wrappers), arguments=tuple(self.arguments)
        )

    def _lines(self) -> list[str]:
        wrappers = [wrapper.text for wrapper in self.wrappers]
        return wrappers + [join(argument.words) for argument in self.arguments]

    @contextmanager
    def explaining(self, check: str, why: str) -> Iterator[list[str]]:
        """The edits inside are one change, if they change anything. They may add to its reasons."""
        before, reasons = self._lines(), [why]
        yield reasons
        old, new = Counter(before), Counter(self._lines())
        if old != new:
            why = " ".join(filter(None, reasons))
            removed, added = list(old - new), list(new - old)
            self.changes.append(CommandEdit(check=check, removed=removed, added=added, why=why))

    def note(self, text: str, remedy: str = "", blocks_start: bool = False) -> None:
        self.notes.append(Note(text=text, remedy=remedy or None, blocks_start=blocks_start))

    def all(self, option: str) -> list[QemuArgument]:
        return [argument for argument in self.arguments if argument.option == option]

    def add(self, *words: str) -> None:
        self.arguments.append(QemuArgument(words))

    def remove(self, unwanted: list[QemuArgument]) -> None:
        self.arguments = [argument for argument in self.arguments if argument not in unwanted]

    def replace(self, old: QemuArgument, new: QemuArgument) -> None:
        self.arguments = [new if argument is old else argument for argument in self.arguments]

    def edit(self, argument: QemuArgument, settings: Settings) -> None:
        if settings:
            self.replace(argument, edited(argument, settings))

    def set(self, option: str, settings: Settings) -> None:
        """Edit the last use of an option, which is the one that counts, or add the option."""
        if not self.all(option):
            self.add(f"-{option}", "")
        self.edit(self.all(option)[-1], settings)
