"""Small parts that screens and dialogs share."""

from collections.abc import Mapping, Sequence
from functools import partial

from rich.text import Text
from textual.widgets import Button, Checkbox, OptionList
from textual.widgets.option_list import Option

from rttune.errors import RttuneError
from rttune.text import printable

button = partial(Button, compact=True)


def plain(text: str, style: str = "") -> Text:
    """Text from a host. Given as a string, a widget would read ``[/x]`` as markup."""
    return Text(printable(text), style)


def cause_and_remedy(error: BaseException) -> tuple[str, str]:
    if isinstance(error, RttuneError):
        return error.cause, error.remedy
    return f"Unexpected {type(error).__name__}: {error}", ""


class Tick(Checkbox):
    """Textual draws the mark either way, and tells the state by its colour alone."""

    @property
    def BUTTON_INNER(self) -> str:  # type: ignore[override]
        return "X" if self.value else " "


class GroupedList(OptionList):
    """Rows with ids, under headings."""

    @property
    def selected_id(self) -> str:
        option = self.highlighted_option
        return (option and option.id) or ""

    def show(self, groups: Mapping[str, Sequence[Option]], wanted: str) -> None:
        """The cursor goes to the row with the ``wanted`` id, or else to the first."""
        options: list[Option] = []
        for title, rows in groups.items():
            if rows:
                options += [Option(Text(title), disabled=True), *rows]
        self.set_options(options)
        ids = [option.id for option in options]
        if options:
            self.highlighted = ids.index(wanted) if wanted in ids else 1

    def on_option_list_option_highlighted(self) -> None:
        # The cursor cannot go to the first heading, which would stay out of view.
        if self.highlighted == 1:
            self.scroll_home(animate=False)
