"""Which values are still certain at each point of a script, given its blocks and functions."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rttune.vm.launch.shell_values import ARGUMENTS, EVERYTHING, Variables

_REPEATED = ("while", "until", "for", "select")


class ShellBlock(NamedTuple):
    keyword: str
    step: int
    assigned: set[str]
    # For a subshell or a function: Variables.values and Variables.complete before it.
    before: tuple[dict[str, Sequence[str] | None], bool] | None


class ShellScope:
    """A value that depends on a condition, a loop or a function call is forgotten after it."""

    def __init__(self, variables: Variables, first_pass: "ShellScope | None") -> None:
        """``first_pass`` has been through the whole script, and so knows what comes later."""
        self.variables, self._first_pass = variables, first_pass
        self.step = 0  # counts statements
        self.conditional = False  # whether this statement may be without effect on the next
        self.blocks: list[ShellBlock] = []
        self.assigned_at: dict[str, int] = {}  # the step of each name's last assignment
        self.functions: set[str] = set(first_pass.functions if first_pass else ())
        self._set_in_function: dict[int, set[str]] = {}  # by the step at which its body opens
        self._volatile: set[str] = set()

    def assign(self, name: str, value: Sequence[str] | None) -> None:
        if value is None or self.conditional or self._volatile & {name, EVERYTHING}:
            self.variables.forget([name])
        else:
            self.variables.values[name] = value
        self.assigned_at[name] = self.step
        for block in self.blocks:
            block.assigned.add(name)

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self.assign(name, None)

    def distrust_assignments(self, names: Iterable[str]) -> None:
        """From here on, these do not simply hold what is assigned to them."""
        self._volatile.update(names)

    def call_function(self) -> None:
        """One function may call any other."""
        if self._first_pass is None:
            return
        running = {block.step for block in self.blocks}
        for step, names in self._first_pass._set_in_function.items():
            if step not in running:
                self.forget(names)

    def open(self, keyword: str, is_function: bool) -> None:
        variables = self.variables
        apart = is_function or keyword == "("
        before = (dict(variables.values), variables.complete) if apart else None
        keyword = "function" if is_function and keyword == "{" else keyword
        self.blocks.append(ShellBlock(keyword, self.step, set(), before))
        if is_function:
            self._set_in_function[self.step] = self.blocks[-1].assigned
            variables.forget([ARGUMENTS])
        if self._first_pass and (is_function or keyword in _REPEATED):
            later = self._first_pass.assigned_at.items()
            variables.forget([name for name, step in later if step > self.step])

    def close(self) -> None:
        if not self.blocks:
            return
        block = self.blocks.pop()
        if block.before is None:
            self.variables.forget(block.assigned)
            return
        self.variables.values, self.variables.complete = block.before
        if block.keyword == "(":
            self._set_in_function.pop(block.step, None)
        else:
            # A function has arguments of its own. A trap may call it at any time.
            block.assigned.discard(ARGUMENTS)
            self.variables.forget(block.assigned - {EVERYTHING})
            self.distrust_assignments(block.assigned - {EVERYTHING})

    def next_branch(self) -> None:
        if self.blocks:
            self.variables.forget(self.blocks[-1].assigned)
