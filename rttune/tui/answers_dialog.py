"""The questions that make a profile."""

import asyncio
from collections.abc import Callable, Mapping
from typing import ClassVar

from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.events import DescendantFocus
from textual.widgets import Button, Input, Label, OptionList, Static
from textual.widgets.option_list import Option

from rttune.guide.answers import PURPOSES, Answers, ProposedAnswers, usual_terms
from rttune.text import printable
from rttune.tui.dialogs import Dialog, dialog_buttons
from rttune.tui.widgets import cause_and_remedy, plain

_PURPOSES = {
    "kvm-host": "Its KVM guest is the real-time system",
    "bare-metal": "Real-time tasks run on it directly",
    "mixed-criticality": "The same, beside best-effort VMs",
    "rt-guest": "It is itself the real-time guest",
}
# Each answer's label, what stands in an empty field, and the question.
_FIELDS = {
    "cpus": ("Real-time CPUs", "", "Which CPUs are set aside for real-time work?"),
    "vm": (
        "VM",
        "none: a throwaway guest is measured",
        "Which guest is real-time? Only it is changed.",
    ),
    "workload": (
        "Workload",
        "none",
        "What runs on those CPUs? Give plc.service, a process name, container:NAME or a "
        "/cgroup, with commas between.",
    ),
    "link": ("Robot's port", "none", "Which network port leads to the fieldbus or the robot?"),
    "peer": ("Its address", "none", "What may be pinged through that port? It is never guessed."),
    "period": ("Cycle", "", "How often does the control task wake up? For example 500us."),
    "budget": ("Budget", "", "How late may it wake up at worst?"),
    "duration": ("Proof run", "", "How long must a run under load keep that budget for a go?"),
}


class AnswersDialog(Dialog[str]):
    """Gives the file that was written."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "save"),
        Binding("down", "app.focus_next"),
        Binding("up", "app.focus_previous"),
    ]
    AUTO_FOCUS = "#purpose"
    DEFAULT_CSS = """
    AnswersDialog {
        #purpose { height: 4; margin-bottom: 1; padding: 0; background: transparent; }
        .answer { height: 1; }
        .answer > Label { width: 16; color: $text-muted; }
        .answer:focus-within > Label { color: $text-accent; text-style: bold; }
        .answer > Input { width: 1fr; }
        #question { height: 5; padding-top: 1; }
    }
    """

    def __init__(self, proposal: ProposedAnswers, write: Callable[[Answers], str]) -> None:
        super().__init__("What is this machine for?")
        self._proposal, self._write = proposal, write
        self._purpose = proposal.answers.purpose

    def compose_dialog(self) -> ComposeResult:
        yield OptionList(*self._purposes(), id="purpose", compact=True)
        for name, (label, empty, _) in _FIELDS.items():
            value = printable(getattr(self._proposal.answers, name))
            with Horizontal(classes="answer"):
                yield Label(label)
                yield Input(value, empty, id=name, compact=True, max_length=500)
        yield Static(id="question")
        yield from dialog_buttons("Save (ctrl+s)", hint="enter takes an answer, tab moves")

    def _purposes(self) -> list[Option]:
        return [Option(self._prompt(name), id=name) for name in _PURPOSES]

    def _prompt(self, name: str) -> Text:
        mark = "(*) " if name == self._purpose else "( ) "
        return Text.assemble(mark, (name.ljust(19), "bold"), _PURPOSES[name])

    def on_mount(self) -> None:
        self.query_one(OptionList).highlighted = list(_PURPOSES).index(self._purpose)

    @on(OptionList.OptionHighlighted)
    def _take_purpose(self) -> None:
        purposes = self.query_one(OptionList)
        before, self._purpose = self._purpose, list(_PURPOSES)[purposes.highlighted or 0]
        for name in (before, self._purpose):
            purposes.replace_option_prompt(name, self._prompt(name))
        self._field("vm").disabled = self._purpose != PURPOSES["kvm-host"]
        old = usual_terms(before)
        for name, value in usual_terms(self._purpose).items():
            if self._field(name).value == old[name]:
                self._field(name).value = value

    def _field(self, name: str) -> Input:
        return self.query_one(f"#{name}", Input)

    def on_descendant_focus(self, event: DescendantFocus) -> None:
        name = event.widget.id or ""
        if name == "purpose" or name in _FIELDS:
            question = _FIELDS[name][2] if name in _FIELDS else "Where does the real-time work run?"
            grounds: Mapping[str, str] = self._proposal.grounds
            self._say(plain(question, "bold"), plain(grounds.get(name, "")))

    def _say(self, first: Text, second: Text) -> None:
        self.query_one("#question", Static).update(Text.assemble(first, "\n", second))

    @on(OptionList.OptionSelected)
    @on(Input.Submitted)
    def _next(self) -> None:
        if self.focused is self._field(list(_FIELDS)[-1]):
            self.action_save()
        else:
            self.focus_next()

    @on(Button.Pressed, "#agree")
    def action_save(self) -> None:
        self._save(Answers(self._purpose, **{name: self._field(name).value for name in _FIELDS}))

    @work(exclusive=True, exit_on_error=False)
    async def _save(self, answers: Answers) -> None:
        try:
            self.dismiss(await asyncio.to_thread(self._write, answers))
        except Exception as error:
            cause, remedy = cause_and_remedy(error)
            self._say(plain(cause, "bold red"), plain(remedy))
