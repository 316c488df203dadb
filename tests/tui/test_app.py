import json
import threading

import pytest

from rttune.audit.catalogue import shipped_checks
from rttune.host import observations
from rttune.host.sources import open_dump
from rttune.tui.section import SECTIONS
from tests.support.cli import run
from tests.support.pilot import asynchronous, make_app, opened, screen_text, until
from tests.support.stock import apply, changed_since, reboot

ALL_CHECKS = f"All: {len(shipped_checks())} of {len(shipped_checks())}"

TIMERS = "/proc/sys/kernel/timer_migration"
WATCHDOG = "/proc/sys/kernel/nmi_watchdog"


async def select(pilot, check_id):
    await pilot.press("slash", *check_id, "enter")
    await until(pilot, f"─ {check_id} ─")


async def plan_shown(pilot):
    await until(pilot, lambda: getattr(pilot.app.screen, "approved", None))


@asynchronous
async def test_a_check_is_fixed_turns_green_and_is_rolled_back_by_keys(host):
    stock = host.state()
    async with opened(host) as pilot:
        await select(pilot, "sched.timer-migration")
        await pilot.press("f")
        await until(pilot, "kernel.timer_migration: 1 -> 0")
        assert host.box.read(TIMERS) == "1"
        await pilot.press("y")
        await until(pilot, "PASS    sched.timer-migration")
        assert host.box.read(TIMERS) == "0"
        await pilot.press("5")
        await until(pilot, "kernel.timer_migration: 1 -> 0")
        await pilot.press("u")
        await until(pilot, "kernel.timer_migration: 0 -> 1")
        await pilot.press("y")
        await until(pilot, "rolled back")
        await pilot.press("1")
        await until(pilot, "WARN    sched.timer-migration")
    assert changed_since(host, stock) == []


@asynchronous
async def test_a_watch_service_that_has_stopped_is_started_again(host, tmp_path):
    path = tmp_path / "cell.toml"
    path.write_text('extends = "bare-metal"\n[checks."workload.watch"]\nenabled = true')
    assert apply(host, "--only", "workload.watch", profile=str(path)).exit_code == 0
    host.running_units.remove(observations.WATCH_UNIT)
    async with opened(host) as pilot:
        await select(pilot, "workload.watch")
        await pilot.press("f")
        await until(pilot, f"{observations.WATCH_UNIT}: start")
        assert not pilot.app.screen.query_one("#agree").disabled
        await pilot.press("y")
        await until(pilot, "PASS    workload.watch")
    assert observations.WATCH_UNIT in host.running_units


@asynchronous
async def test_everything_is_fixed_and_rolled_back_by_mouse(host):
    stock = host.state()
    async with opened(host, (160, 48)) as pilot:
        await pilot.click("#fix-all")
        await plan_shown(pilot)
        await pilot.click("#diagnostics")
        await plan_shown(pilot)
        await pilot.click("#agree")
        await until(pilot, "Left to do")
        await pilot.click("#cancel")
        await until(pilot, "PENDING boot.isolcpus")
        assert host.box.read(WATCHDOG) == "0"
        await pilot.click("#tab-history")
        await until(pilot, "cpu7/online: 1 -> 0")
        await pilot.click("#undo")
        await until(pilot, "Roll back (y)")
        await pilot.click("#agree")
        await until(pilot, "rolled back")
    assert changed_since(host, stock) == []


@asynchronous
async def test_a_cost_needs_its_own_tick_and_escape_changes_nothing(host):
    async with opened(host) as pilot:
        await select(pilot, "sched.nmi-watchdog")
        await pilot.press("f")
        await until(pilot, "Tick a cost")
        await pilot.press("y", "escape", "f")
        await until(pilot, "▐ ▌ Accept the cost 'diagnostics'")
        assert host.box.read(WATCHDOG) == "1"
        await pilot.press("tab", "space")
        await until(pilot, "kernel.nmi_watchdog: 1 -> 0")
        await pilot.press("y")
        await until(pilot, "PASS    sched.nmi-watchdog")


@asynchronous
async def test_what_else_the_boot_menu_would_change_is_on_the_first_screen_of_the_plan(host):
    host.box.write("/etc/default/grub.d/site.cfg", 'GRUB_CMDLINE_LINUX="maxcpus=2"')
    async with opened(host) as pilot:
        await pilot.press("a")
        await until(pilot, "gains 'maxcpus=2'")


@asynchronous
async def test_a_profile_can_be_made_to_last_where_nothing_else_is_left_to_change(host):
    apply(host)
    reboot(host)
    host.box.remove("/etc/systemd/system/multi-user.target.wants/rttune.service")
    async with opened(host) as pilot:
        await pilot.press("a")
        await plan_shown(pilot)
        assert pilot.app.screen.approved.preview.plan.steps == []


@asynchronous
async def test_filter_and_search(host):
    async with opened(host) as pilot:
        await pilot.press("v")
        await until(pilot, "Fixable:")
        await pilot.press("v")
        await until(pilot, ALL_CHECKS)
        await pilot.press("slash", *"qqq")
        await until(pilot, "Nothing to show")
        await pilot.press("escape")
        await until(pilot, ALL_CHECKS)


@asynchronous
async def test_switching_profile_and_a_bad_one_is_a_notification(host):
    async with opened(host) as pilot:
        await pilot.press("P")
        await until(pilot, "mixed-criticality")
        await pilot.press("down", "down", "down", "enter")
        await until(pilot, "bare-metal on cell7")
        await pilot.press("P")
        await until(pilot, "path of a file")
        await pilot.press("tab", *"/no.toml", "enter")
        await until(pilot, "There is no profile file /no.toml")
        await until(pilot, "bare-metal on cell7")


@asynchronous
async def test_export_help_palette_and_colours(host, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with opened(host) as pilot:
        for expected in ("Wrote", "already exists"):
            await pilot.press("E")
            await until(pilot, "audit.json")
            await pilot.press("enter")
            await until(pilot, expected)
        await pilot.press("question_mark")
        await until(pilot, "Everywhere")
        await pilot.press("escape", "T")
        assert not pilot.app.current_theme.dark
        await pilot.press("ctrl+p", *"go to hist")
        await until(pilot, "Go to History")
        await pilot.press("enter")
        await until(pilot, "Applies, newest first")
    assert json.loads((tmp_path / "audit.json").read_text())["schema"] == "rttune.audit/1"


@pytest.mark.parametrize("reason", ["needs root", "is a dump"])
@asynchronous
async def test_where_nothing_may_change_all_is_shown_and_fixes_say_why_not(host, tmp_path, reason):
    run("snapshot", "-o", tmp_path / "s.tar", host=host)
    host.box.observed[observations.USER_ID] = "1000"
    source = host if reason == "needs root" else open_dump(str(tmp_path / "s.tar"))
    async with opened(source) as pilot:
        await until(pilot, "Fixes are off: ")
        await pilot.press("a")
        await until(pilot, reason)
        for number, section in enumerate(SECTIONS):
            await pilot.press(str(number))
            await until(pilot, lambda section=section: section == pilot.app.screen.SECTION)
    assert host.effects == []


@asynchronous
async def test_a_hostile_name_stays_text_in_the_list_the_plan_and_the_history(host):
    host.box.add_task(50, "[/x]\x1b[2J")
    async with opened(host, (160, 48)) as pilot:
        await select(pilot, "isol.tasks")
        for keys, sign in (
            ("", "Found"),
            ("f", "Plan"),
            ("y", "PASS    isol.tasks"),
            ("5", "(50)"),
        ):
            await pilot.press(*keys)
            await until(pilot, sign)
            assert "\x1b" not in screen_text(pilot.app)
            assert keys == "y" or "[/x]\\x1b[2J" in screen_text(pilot.app)


@asynchronous
async def test_an_error_is_a_notification(host):
    async with opened(host) as pilot:
        host.box.write("/etc/rttune/checks/bad.toml", "[oops")
        await pilot.press("r")
        await until(pilot, "not valid TOML")
        pilot.app.session.audit = lambda: 1 / 0
        await pilot.press("r")
        await until(pilot, "Unexpected ZeroDivisionError")
        assert pilot.app.is_running


@asynchronous
async def test_quitting_during_an_apply_lets_it_finish(host):
    writing, go_on = threading.Event(), threading.Event()

    def slow(name, arguments):
        if name == "write_attribute":
            writing.set()
            go_on.wait(60)

    host.before_effect = slow
    async with opened(host) as pilot:
        await pilot.press("a")
        await plan_shown(pilot)
        await pilot.press("y")
        await until(pilot, writing.is_set)
        await pilot.press("q")
        await until(pilot, "Quitting once the apply")
        go_on.set()
        await until(pilot, lambda: pilot.app.return_code is not None)
    assert json.loads(apply(host, "--format", "json").stdout)["id"] is None


@asynchronous
async def test_the_host_is_never_read_on_the_interface_thread(host, monkeypatch):
    async with opened(host) as pilot:
        read_bytes, on_main = host.read_bytes, []

        def watched(path):
            if threading.current_thread() is threading.main_thread():
                on_main.append(path)
            return read_bytes(path)

        monkeypatch.setattr(host, "read_bytes", watched)
        await pilot.press("r", "down", "a")
        await plan_shown(pilot)
        await pilot.press("y")
        await until(pilot, "Left to do")
        await pilot.press("escape", *"2345")
        await until(pilot, "cpu7/online")
    assert on_main == []


def test_without_a_terminal_plain_rttune_gives_the_help():
    assert "Usage: rttune" in run().stdout
    assert "needs a terminal" in run("tui").stderr


@asynchronous
async def test_a_dialog_survives_a_double_click_the_palette_key_and_an_overtaken_tick(host):
    async with opened(host) as pilot:
        await pilot.press("a")
        await plan_shown(pilot)
        dialog = pilot.app.screen
        await pilot.press("ctrl+p", "2")
        assert pilot.app.screen is dialog
        dialog.query_one("#runtime-only").value = True
        dialog.action_agree()
        assert pilot.app.screen is dialog
        dialog.action_cancel()
        dialog.action_cancel()
        await until(pilot, "Readiness")
    assert host.box.read(TIMERS) == "1"


@asynchronous
async def test_keys_pressed_during_a_rollback_neither_ask_again_nor_lose_its_result(host):
    apply(host, "--only", "sched.timer-migration")
    writing, go_on = threading.Event(), threading.Event()

    def slow(name, arguments):
        if name == "write_attribute":
            writing.set()
            go_on.wait(60)

    host.before_effect = slow
    async with opened(host) as pilot:
        await pilot.press("5")
        await until(pilot, "kernel.timer_migration: 1 -> 0")
        await pilot.press("u")
        await until(pilot, "Roll back (y)")
        await pilot.press("y")
        await until(pilot, writing.is_set)
        await pilot.press("u", "1", "a")
        await until(pilot, "Wait for the rollback")
        assert not pilot.app.in_dialog
        go_on.set()
        await until(pilot, "Rolled back.")


@asynchronous
async def test_after_a_first_audit_that_fails_the_way_back_is_still_there(host):
    apply(host, "--only", "sched.timer-migration")
    app = make_app(host)
    app.session.audit = lambda: 1 / 0
    async with app.run_test() as pilot:
        await until(pilot, "The audit failed")
        await pilot.press("5")
        await until(pilot, "kernel.timer_migration: 1 -> 0")


@asynchronous
async def test_a_plan_that_breaks_says_so(host):
    async with opened(host) as pilot:
        pilot.app.session.preview = lambda request, costs: 1 / 0
        await pilot.press("a")
        await until(pilot, "Unexpected ZeroDivisionError")
