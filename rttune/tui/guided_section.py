"""What the guide and the checklist share: the machine's situation, and taking a step."""

from functools import partial

from textual import work

from rttune.audit.results import Audit
from rttune.guide import guided_profile
from rttune.guide.answers import propose
from rttune.guide.situation import Situation
from rttune.guide.steps import NextStep
from rttune.render.page import Page
from rttune.text import some
from rttune.tui.answers_dialog import AnswersDialog
from rttune.tui.costs_dialog import CostsDialog
from rttune.tui.dialogs import PageDialog
from rttune.tui.section import Section
from rttune.tuning import rebooting
from rttune.tuning.applying import ApplyRequest
from rttune.tuning.confirm import preview_confirm
from rttune.tuning.rt_kernel import CHECK as KERNEL_CHECK
from rttune.tuning.views.confirm_page import confirm_page

UNREADABLE = "The machine could not be read. Press r to see why."
_SCREENS = {
    "follow-campaign": "campaign",
    "roll-back": "history",
    "fix-by-hand": "audit",
    "measure": "latency",
    "see-checklist": "sign-off",
    "sign": "sign-off",
    "watch-drift": "sign-off",
}


class GuidedSection(Section):
    """Subclasses fill in ``load`` and ``show_wait``."""

    async def load(self, audit: Audit) -> None:
        raise NotImplementedError

    def show_wait(self, note: str) -> None:
        """What was shown may be of the machine before a change, and must not be acted on."""
        raise NotImplementedError

    def on_mount(self) -> None:
        self.rttune.activity.subscribe(self, lambda _: self._catch_up())

    def on_screen_resume(self) -> None:
        self._catch_up()

    @work(group="situation", exclusive=True, exit_on_error=False)
    async def _catch_up(self) -> None:
        """It reads nothing while it is hidden, or beside a run."""
        app = self.rttune
        if app.busy_with and app.busy_with != "watch":
            self.show_wait(f"The {app.busy_with} is under way ...")
        elif app.audit_is_due:
            self.show_wait("Looking at the machine ...")
        elif app.audit is None or app.audit_is_stale:
            self.show_wait(UNREADABLE)
        elif app.current_mode == self.SECTION:
            await self.load(app.audit)

    def action_again(self) -> None:
        self.rttune.audit_again()

    @work(group="step", exit_on_error=False)
    async def take(self, step: NextStep, now: Situation) -> None:
        app = self.rttune
        if app.in_dialog:
            return
        if section := _SCREENS.get(step.action):
            await app.go_to(section, step.run or step.about or None)
        elif step.action == "advice":
            app.tell(step.why)
        elif app.may_change():
            await self._change(step, now)

    async def _change(self, step: NextStep, now: Situation) -> None:
        app = self.rttune
        match step.action:
            case "answer":
                await self.ask_questions()
            case "install-kernel":
                app.fix("The real-time kernel", ApplyRequest(only=[KERNEL_CHECK]))
            case "decide-costs" if not guided_profile.foreign_file(now.subject):
                await self._decide_costs(now)
            case "decide-costs" | "apply":
                app.fix("Apply the fixes", ApplyRequest(mode=now.mode))
            case "apply-edit":
                await self._use(step.about)
            case "confirm":
                await self._confirm()
            case "reboot":
                await self._reboot(step)

    async def ask_questions(self) -> None:
        app, subject = self.rttune, self.rttune.session.subject
        if other := guided_profile.foreign_file(subject):
            app.tell(f"The profile in use is your own file. Edit {other}, and apply it.")
        elif proposal := await app.attempt(partial(propose, subject.case, not subject.by_default)):
            write = partial(guided_profile.write_answers, subject)
            await self._use(await app.push_screen_wait(AnswersDialog(proposal, write)))

    async def _decide_costs(self, now: Situation) -> None:
        app, costs = self.rttune, now.open_costs
        if (allowed := await app.push_screen_wait(CostsDialog(costs))) is not None:
            subject, declined = app.session.subject, costs.keys() - allowed
            write = partial(guided_profile.write_consent, subject, allowed, declined)
            await self._use(await app.attempt(write), app.session.selection.rt_cpus)

    async def _use(self, path: str | None, rt_cpus: str | None = None) -> None:
        if path:
            await self.rttune.attempt(partial(self.rttune.session.switch_profile, path, rt_cpus))
            self.rttune.audit_again()

    async def _confirm(self) -> None:
        app = self.rttune
        app.tell("Working out what lasts ...")
        preview = await app.attempt(partial(preview_confirm, app.session.host))
        if preview is None or app.in_dialog:
            return
        app.clear_notifications()
        if await app.push_screen_wait(PageDialog("Confirm", confirm_page(preview), "Keep it")):
            confirm = partial(app.session.confirm, preview)
            problems = await app.carry_out("confirmation", "Confirming ...", confirm)
            if problems is not None:
                app.tell(
                    "\n".join(problems) or "Confirmed.", "error" if problems else "information"
                )

    async def _reboot(self, step: NextStep) -> None:
        app, case = self.rttune, self.rttune.session.subject.case

        def look() -> Page:
            rebooting.refuse_reboot(case)
            page = Page()
            page.paragraph(step.why)
            if others := rebooting.also_ended(case):
                page.paragraph(f"It ends {some(others)}.", "bold yellow")
            return page

        page = await app.attempt(look)
        if page is None or app.in_dialog:
            return
        if await app.push_screen_wait(PageDialog("Reboot now?", page, "Reboot", short=True)):
            await app.undisturbed("reboot", partial(rebooting.reboot, case))
