"""The checks by layer, with the selected one in detail."""

from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal, Vertical, VerticalScroll
from textual.widgets import Button, Input, OptionList, Static
from textual.widgets.option_list import Option

from rttune.audit.results import Audit, Result
from rttune.audit.views import terminal as words
from rttune.audit.views.explain import explain_page
from rttune.audit.views.selection import STATUS_STYLES, VIEWS, by_layer, in_view, status_word
from rttune.render.page import Page
from rttune.tui.section import SearchableSection
from rttune.tui.widgets import GroupedList, button, plain
from rttune.tuning.applying import ApplyRequest
from rttune.tuning.fix_summary import has_automatic_fix
from rttune.tuning.rt_kernel import CHECK as KERNEL_CHECK


def _row(result: Result) -> Option:
    text = Text.assemble(
        (f" {status_word(result.status).upper():<8}", STATUS_STYLES[result.status]),
        (f"{result.check.id:<25}", "bold"),
        plain(result.found, "dim"),
    )
    return Option(text, id=result.check.id)


class AuditScreen(SearchableSection):
    SECTION = "audit"
    AUTO_FOCUS = "#checks"
    HORIZONTAL_BREAKPOINTS = [(120, "wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f", "fix_selected", "Fix", id="audit.fix"),
        Binding("a", "fix_all", "Fix all", id="audit.fix-all"),
        Binding("v", "next_view", "Filter", id="audit.view"),
        Binding("slash", "search", "Search", key_display="/", id="audit.search"),
        Binding("r", "again", "Refresh", id="audit.again"),
        Binding("P", "app.switch_profile", "Profile"),
        Binding("escape", "end_search", show=False),
    ]
    DEFAULT_CSS = """
    AuditScreen {
        #summary { height: auto; padding: 0 1; }
        #panes { layout: vertical; }
        #checks { height: 1fr; max-height: 100%; padding: 0; }
        #detail { height: 1fr; padding: 0 1; }
        #text { height: 1fr; scrollbar-size: 1 1; }
        &.wide #panes { layout: horizontal; }
        &.wide #checks, &.wide #detail { width: 1fr; }
    }
    """

    def __init__(self) -> None:
        super().__init__()
        self._view = VIEWS[0]
        # A check that was a finding stays listed once it is fixed, to be seen turning green.
        self._were_findings: set[str] = set()

    def compose_body(self) -> ComposeResult:
        yield Static("Auditing ...", id="summary")
        yield Input(placeholder="Search the checks; esc clears", id="search", compact=True)
        with Container(id="panes"):
            yield GroupedList(id="checks", classes="pane")
            with Vertical(id="detail", classes="pane"):
                with VerticalScroll(id="text"):
                    yield Static(id="explanation")
                with Horizontal(classes="buttons"):
                    yield Static(id="why-not", classes="hint")
                    yield button("Fix this (f)", "primary", id="fix")
                    yield button("Fix all (a)", "primary", id="fix-all")

    def on_mount(self) -> None:
        self.rttune.audit_failed.subscribe(self, self._show_failure)

    def open_on(self, check_id: str) -> None:
        search = self.query_one(Input)
        self._view, search.value, search.display = VIEWS[0], check_id, True

    def _show_failure(self, _: None) -> None:
        stale = ", so the checks below may be out of date" if self.rttune.audit else ""
        text = f"The audit failed{stale}. Press r to try again and see why."
        self.query_one("#summary", Static).update(Text(text, "bold red"))

    def show_audit(self, audit: Audit) -> None:
        page = Page()
        findings = words.tally(r for r in audit.results if r.missed or r.status == "pending")
        words.add_readiness(page, audit, f"({findings or 'no findings'})")
        page.field("Profile", f"{audit.case.profile.name} on {self.rttune.session.host_name}")
        page.field("CPU plan", words.describe_plan(audit.case.cpus))
        self.query_one("#summary", Static).update(page)
        self._were_findings.update(result.check.id for result in audit.results if result.missed)
        self._fill()

    @property
    def selected(self) -> Result | None:
        check_id, audit = self.query_one(GroupedList).selected_id, self.rttune.audit
        if audit is None:
            return None
        return next((result for result in audit.results if result.check.id == check_id), None)

    @on(Input.Changed)
    def _fill(self) -> None:
        audit, checks = self.rttune.audit, self.query_one(GroupedList)
        if audit is None:
            return
        shown = in_view(audit, self._view, self.query_one(Input).value, self._were_findings)
        groups = {title: list(map(_row, results)) for title, results in by_layer(shown)}
        checks.show(groups, checks.selected_id)
        checks.border_title = (
            f"{self._view.capitalize()}: {len(shown)} of {len(audit.results)} checks"
        )
        self._show_selected()

    @on(OptionList.OptionHighlighted)
    def _show_selected(self) -> None:
        result, audit = self.selected, self.rttune.audit
        self.query_one("#detail").border_title = plain(result.check.id if result else "No check")
        explanation = self.query_one("#explanation", Static)
        if result and audit:
            explanation.update(explain_page(result, audit.case, brief=True))
        else:
            explanation.update(
                "Nothing to show here. Press v for another filter, or esc to end the search."
            )
        self.query_one("#text").scroll_home(animate=False)
        read_only = self.rttune.session.read_only
        self.query_one("#why-not", Static).update(self.rttune.session.why_off)
        self.query_one("#fix", Button).disabled = bool(read_only) or not (
            result and self._can_fix(result)
        )
        self.query_one("#fix-all", Button).disabled = bool(read_only)

    def _can_fix(self, result: Result) -> bool:
        on_offer = result.check.id == KERNEL_CHECK and self.rttune.offers_kernel
        return on_offer or has_automatic_fix(result)

    @on(Button.Pressed, "#fix")
    def action_fix_selected(self) -> None:
        result = self.selected
        if result is None or not self.rttune.may_change():
            return
        if self._can_fix(result):
            self.rttune.fix(f"Fix {result.check.id}", ApplyRequest(only=[result.check.id]))
        elif result.missed and result.fix:
            self.rttune.tell(f"Only a person can fix this: {result.fix.summary}", "warning")
        else:
            self.rttune.tell(f"There is nothing to fix: {result.check.id} is {result.status}.")

    @on(Button.Pressed, "#fix-all")
    def action_fix_all(self) -> None:
        self.rttune.fix("Fix all", ApplyRequest())

    def action_next_view(self) -> None:
        self._view = VIEWS[(VIEWS.index(self._view) + 1) % len(VIEWS)]
        self._fill()

    def action_again(self) -> None:
        self._were_findings.clear()
        self.rttune.audit_again()
