"""Reading grub.cfg: its entries, and the one that boots unless somebody chooses another."""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from rttune.host.redaction import REDACTED
from rttune.tuning.boot.arguments import TRIAL_ID, Edit, Manual
from rttune.tuning.boot.entries import BlsEntry
from rttune.tuning.boot.grub_evaluation import LINUX, UNDECIDED, GrubState, Listed, ScriptRun
from rttune.tuning.boot.grub_script import VARIABLE, Command, MenuBlock, commands_in, parse, walk

_OPTIONS_WITH_VALUE = ("--class", "--users", "--hotkey", "--source", "--id")
# Ubuntu sets this to vt.handoff=7 or to nothing, by the graphics card that GRUB finds.
_SPLASH_SCREEN = f"{UNDECIDED}${{vt_handoff}}"


class Head(NamedTuple):
    """What a menuentry or submenu command says before its brace."""

    title: str
    id: str
    classes: list[str]
    users: str | None  # who besides the superusers may start it; None: everybody


def parse_head(words: Sequence[str]) -> Head:
    options: list[tuple[str, str]] = []
    titles, rest = [], iter(words[1:])
    for word in rest:
        name, equals, value = word.partition("=")
        if name in _OPTIONS_WITH_VALUE:
            options.append((name, value if equals else next(rest, "")))
        elif not word.startswith("--"):
            titles.append(word)
    last = dict(options)
    users = last.get("--users", None if "--unrestricted" in words else "")
    classes = [value for name, value in options if name == "--class"]
    return Head("".join(titles[:1]), last.get("--id", ""), classes, users)


class MenuEntry(NamedTuple):
    head: Head
    certain: bool
    source: MenuBlock | BlsEntry
    is_submenu: bool = False

    @property
    def title(self) -> str:
        return self.head.title.replace(UNDECIDED, "")

    @property
    def commands(self) -> list[Command]:
        return commands_in(self.source.body) if isinstance(self.source, MenuBlock) else []

    @property
    def linux(self) -> list[Command]:
        return [one for one in self.commands if one.words[0] in LINUX and len(one.words) > 1]


def expand(text: str, variables: Mapping[str, str]) -> str:
    return VARIABLE.sub(lambda match: variables.get(match[1] or match[2], ""), text)


def as_passed(word: str) -> str:
    """A word as the kernel gets it: GRUB has dropped the quotes, and quotes it whole if it must."""
    return f'"{word}"' if " " in word else word


def _quoted(text: str) -> str:
    return "'" + text.replace("'", r"'\''") + "'"


def _unsure(what: str, state: GrubState) -> Manual:
    if state.unread:
        return Manual(f"{what} may come from '{state.unread}', which rttune does not read")
    return Manual(f"{what} depends on a condition that GRUB decides only while booting")


def _entries(listed: list[Listed], bls: Sequence[BlsEntry]) -> list[MenuEntry]:
    entries = []
    for words, block, certain in listed:
        if block is not None:
            entries.append(MenuEntry(parse_head(words), certain, block, words[0] == "submenu"))
            continue
        for one in (one for one in bls if one.get("linux")):
            head = Head(one.get("title") or one.get("linux"), one.id, [], None)
            # With an argument, blscfg lists only some entries, or those of another folder.
            entries.append(MenuEntry(head, certain and len(words) == 1, one))
        bls = ()
    return entries


def _select(entries: list[MenuEntry], name: str, state: GrubState) -> MenuEntry:
    """As GRUB does, take the first entry when the choice names none."""
    if not entries:
        raise _unsure("GRUB's menu", state) if state.unread else Manual("GRUB's menu has no entry")
    named = [entry for entry in entries if name and name in (entry.head.title, entry.head.id)]
    digits = re.match(r"\d{1,9}", name)
    # GRUB reads '6.1 rt' as entry 6. Red Hat's does not, since its ids start with a machine id.
    red_hat = any(isinstance(entry.source, BlsEntry) for entry in entries)
    if digits and not (red_hat and (named or digits[0] != name)):
        number = int(digits[0])
        deciding = entries[: number + 1]
        chosen = entries[number if number < len(entries) else 0]
        if named and named[0] is not chosen:
            raise Manual(f"GRUB may read the default '{name}' as a title or as a number")
    else:
        chosen = (named or entries)[0]
        deciding = [chosen]
    if not all(entry.certain for entry in deciding):
        raise _unsure("the default entry", state)
    return chosen


class _MenuLevel(NamedTuple):
    entry: MenuEntry
    state: GrubState  # of the menu that lists it


class Menu:
    """The menu as it is when no one-shot is pending."""

    def __init__(self, text: str, environment: Mapping[str, str]) -> None:
        self._text, self.script = text, parse(text)
        self._environment = {**environment, "next_entry": ""}
        self._choice: str | None = None  # in place of the script's default

    @cached_property
    def _top(self) -> ScriptRun:
        return ScriptRun(self.script, GrubState(), self._environment)

    @cached_property
    def variables(self) -> dict[str, str]:
        """Those whose value is certain once the script has run."""
        return {
            n: value for n, value in self._top.state.variables.items() if UNDECIDED not in value
        }

    def runs(self, command: str, mentioning: str = "") -> bool:
        return any(
            words[0] == command and mentioning in " ".join(words)
            for words, _, _ in commands_in(self.script)
        )

    def _path(self, bls: Sequence[BlsEntry] = ()) -> list[_MenuLevel]:
        """Through the submenus to the default entry."""
        run = self._top
        path: list[_MenuLevel] = []
        while True:
            choice = self._choice if self._choice and not path else run.state.get("default")
            if UNDECIDED in choice:
                raise _unsure("the default entry", run.state)
            if REDACTED in choice:
                raise Manual("this snapshot hides which entry is GRUB's default")
            name, _, rest = choice.replace(">>", "\n").partition(">")
            entry = _select(_entries(run.listed, bls), name.replace("\n", ">"), run.state)
            path.append(_MenuLevel(entry, run.state))
            if not entry.is_submenu or not isinstance(entry.source, MenuBlock):
                return path
            run = self._submenu(run, entry.source, rest.replace("\n", ">>"))

    def _submenu(self, outer: ScriptRun, block: MenuBlock, default: str) -> ScriptRun:
        """A submenu sees only the variables that are exported."""
        seen = {name: outer.state.get(name) for name in outer.state.exported}
        inner = GrubState(seen | {"default": default}, outer.state.exported)
        inner.functions = outer.state.functions
        return ScriptRun(block.body, inner, self._environment)

    def _choices(self, run: ScriptRun, above: str = "") -> Iterator[str]:
        for number, entry in enumerate(_entries(run.listed, ())):
            if entry.is_submenu and isinstance(entry.source, MenuBlock):
                yield from self._choices(self._submenu(run, entry.source, ""), f"{above}{number}>")
            else:
                yield f"{above}{number}"

    def with_each_default(self) -> Iterator["Menu"]:
        """For every entry, this menu as if that were the default one."""
        for choice in self._choices(self._top):
            other = copy.copy(self)
            other._choice = choice
            yield other

    def default(self) -> MenuEntry:
        entry = self._path()[-1].entry
        if not entry.linux:
            raise Manual(f"GRUB's default entry, '{entry.title}', does not start Linux itself")
        return entry

    def access(self) -> list[str]:
        """The options that say who may start the default entry, where a password is set."""
        return _access(self._path())

    def bls_default(self, entries: Sequence[BlsEntry]) -> BlsEntry:
        """``entries``: in blscfg's order."""
        entry, state = self._path(entries)[-1]
        if not isinstance(found := entry.source, BlsEntry):
            raise Manual(f"GRUB's default entry, '{entry.title}', is not one of the BLS entries")
        # blscfg stops reading at an empty line, and takes only the first line of options.
        read = re.split(r"(?m)^[ \t]*\r?\n", found.text)[0]
        if re.findall(r"(?m)^[ \t]*options[ \t]+(.*?)\s*$", read) != [found.options]:
            raise Manual(f"{found.path} needs exactly one line of options, above any empty line")
        for match in VARIABLE.finditer(found.options):
            if UNDECIDED in state.get(match[1] or match[2]):
                raise _unsure(f"{match[0]} in the default entry", state)
        return found

    def image_and_line(self) -> tuple[str, str]:
        entry, state = self.default(), self._path()[-1].state
        assert isinstance(entry.source, MenuBlock)
        run = ScriptRun(entry.source.body, state.copy(), self._environment)
        last = max((n for n, one in enumerate(run.loaded) if one.certain), default=0)
        candidates = {tuple(one.words) for one in run.loaded[last:]}
        if not candidates:
            raise Manual(f"GRUB's default entry, '{entry.title}', does not start Linux itself")
        image, *words = (word for word in min(candidates) if word != _SPLASH_SCREEN)
        # An undecided value, as in root=UUID=${uuid}, does no harm. An undecided argument does.
        if len(candidates) > 1 or any(UNDECIDED in word.partition("=")[0] for word in words):
            raise _unsure("the default entry's command line", run.state)
        line = " ".join(as_passed(word) for word in words if word)
        return image.replace(UNDECIDED, ""), line.replace(UNDECIDED, "")

    def trial_entry(self, edit: Edit) -> str:
        """A copy of the default entry with other arguments, for the top level of the menu."""
        entry, path = self.default(), self._path()
        once = ScriptRun(self.script, GrubState(), {**self._environment, "next_entry": TRIAL_ID})
        if once.state.get("default") != TRIAL_ID:
            raise Manual("GRUB's script would not follow next_entry at the next boot")
        assert isinstance(entry.source, MenuBlock)
        state = ScriptRun(entry.source.body, path[-1].state.copy(), self._environment).state
        body = "".join(self._copied(step.entry, edit, state) for step in path)
        options = [f"--class {_quoted(name)}" for name in entry.head.classes] + _access(path)
        head = " ".join(
            ["menuentry 'rttune: trial of new kernel arguments' --id", TRIAL_ID, *options]
        )
        return f"{head} {{\n\t{body.strip()}\n}}\n"

    def _copied(self, entry: MenuEntry, edit: Edit, state: GrubState) -> str:
        """An entry's commands. Of a submenu, those that prepare its entries."""
        block = entry.source
        assert isinstance(block, MenuBlock)
        changes = [(one, self._edited(one.words, edit, state)) for one in entry.linux]
        changes += [(one, "true") for one in entry.commands if one.words == ["savedefault"]]
        spans = [(one.start, one.end, text) for one, text in changes]
        for inner, _ in walk(block.body):
            if isinstance(inner, MenuBlock) and inner.head.words[0] != "function":
                spans.append(
                    (inner.head.start, inner.end + 1, "" if inner in block.body else "true")
                )
        text, done = "", block.start
        for start, end, replacement in sorted(spans):
            text += self._text[done:start] + replacement
            done = end
        return (text + self._text[done : block.end]).rstrip() + "\n"

    def _edited(self, words: list[str], edit: Edit, state: GrubState) -> str:
        arguments = []
        for word in words[2:]:
            values = state.expand([word]) if VARIABLE.fullmatch(word) else []
            # A variable that only gets its value while booting stays a variable.
            arguments += values if values and UNDECIDED not in "".join(values) else [word]
        return " ".join(words[:2] + edit.on_words(arguments))


def _access(path: list[_MenuLevel]) -> list[str]:
    """With a password set, the trial opens to those who get through every submenu and the entry."""
    guards = [step.entry.head.users for step in path if step.entry.head.users is not None]
    if not guards:
        return ["--unrestricted"]
    if UNDECIDED in "".join(guards):
        raise _unsure("who may start the default entry", path[-1].state)
    users = set.intersection(*(set(re.findall(r"[^\s,;|&]+", guard)) for guard in guards))
    return [f"--users {_quoted(','.join(sorted(users)))}"] if users else []
