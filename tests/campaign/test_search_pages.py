"""A search's result in every output. The real planner made its trials, on a simulated machine."""

import json
from copy import deepcopy
from dataclasses import replace
from functools import cache
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console

from rttune.campaign import store
from rttune.campaign.model import CampaignStatus, Candidate
from rttune.campaign.search_result import on_in_profile, result_of
from rttune.campaign.views.forest import ForestEntry, axis_for
from rttune.campaign.views.forest_svg import forest_svg
from rttune.campaign.views.forest_terminal import add_forest
from rttune.campaign.views.search_document import search_document
from rttune.campaign.views.search_html import search_html
from rttune.campaign.views.search_terminal import search_page, search_plan_page
from rttune.latency.evidence import Effect, Ratio
from rttune.latency.probe_choice import ProbeChoice
from rttune.render.page import Page
from tests.support.campaigns import flat
from tests.support.cli import run, run_json
from tests.support.pilot import asynchronous, opened, until
from tests.support.schemas import assert_valid
from tests.support.searches import RT_KERNEL, finished_search

KERNEL = f"kernel={RT_KERNEL}"


@cache
def _searched():
    return finished_search(
        {"boot.nohz-full": 4, "cpu.idle-poll": 0.25, KERNEL: 0.25}, hours=9, seed=2
    )


@pytest.fixture
def search():
    return deepcopy(_searched())


def result(campaign, state="finished"):
    return result_of(CampaignStatus(campaign, state))


def lines(page):
    console = Console(width=80, color_system=None)
    with console.capture() as captured:
        console.print(page, crop=False)
    shown = captured.get().splitlines()
    assert max(map(len, shown)) <= 80
    return shown


def words(page):
    return flat(" ".join(lines(page)))


def test_the_document_tells_what_was_planted(search):
    document = search_document(result(search))
    assert_valid(json.loads(json.dumps(document)))
    assert {one["name"]: one["verdict"] for one in document["settings"]} == {
        "cpu.idle-poll": "helps",
        KERNEL: "helps",
        "boot.nohz-full": "harms",
        "sched.timer-migration": "not shown",
        "kvm.halt-poll": "not shown",
    }
    assert document["kept"] == ["cpu.idle-poll", KERNEL]
    assert document["confirmation"]["direction"] == "better"
    assert document["switched_off"] == ["sched.timer-migration"]


def test_a_kernel_has_the_figures_of_the_screening_runs_that_booted_it(search):
    trials = [t for block in search.experiment.blocks if not block.about for t in block.trials]
    for row, booted in zip(result(search).kernels, (False, True), strict=True):
        maxima = [t.observation.worst_us for t in trials if (KERNEL in t.on) == booted]
        assert (row.figures.runs, row.figures.max_us) == (len(maxima), max(maxima))


def test_the_terminal_and_the_page_say_what_to_do(search):
    found = result(search)
    for text in (words(search_page(found, 80)), search_html(found)):
        for wanted in (
            "sudo rttune apply --profile /root/tuned.toml",
            "confirmed against the starting point",
            "Not kept, though not shown to harm: sched.timer-migration",
            f"Make {RT_KERNEL} the default",
            "They run hot (needs consent to heat)",
            "does not mean no effect",
        ):
            assert wanted in text


def test_a_winner_that_is_not_confirmed_is_not_kept(search):
    blocks = search.experiment.blocks
    del blocks[next(at for at, block in enumerate(blocks) if block.about) + 2 :]
    search.search.profile_written = None
    found = result(search)
    text = words(search_page(found, 80))
    assert (found.kept, found.switched_off, found.exit_code) == ([], [], 3)
    assert "no profile was written" in text
    assert "campaign resume --time" in text
    assert "rttune apply" not in text


@pytest.mark.parametrize(
    ("state", "budget", "caveats", "exit_code"),
    [
        ("finished", "1s", [], 0),
        ("finished", "5us", [], 1),
        ("finished", "1s", ["Emulated."], 3),
        ("running", "1s", [], 3),
        ("stopped", "1s", [], 1),
        ("aborted", "5us", [], 0),
    ],
)
def test_exit_codes(search, state, budget, caveats, exit_code):
    search.intent["profile"]["settings"]["latency"]["budget"] = budget
    search.experiment.caveats = caveats
    found = result(search, state)
    assert found.exit_code == exit_code
    for text in (words(search_page(found, 80)), search_html(found)):
        assert ("NOT REPRESENTATIVE" in text) == bool(caveats)


@pytest.mark.parametrize("blocks", [0, 1, 8])
def test_a_running_search_claims_no_result(search, blocks):
    search.ended = search.search.profile_written = None
    del search.experiment.blocks[blocks:]
    search.experiment.excluded["kvm.halt-poll"] = "<b>\x1b[2J did not take."
    found = result(search, "running")
    text = words(search_page(found, 80))
    assert f"running: a search of 5 settings, {4 * blocks} runs made" in text
    assert "kvm.halt-poll given up" in text
    assert r"<b>\x1b[2J did not take." in text
    assert r"&lt;b&gt;\x1b[2J" in search_html(found)
    assert ("Effects so far" in text, "Result" in text) == (blocks > 0, False)
    assert_valid(search_document(found))


def test_the_plan_names_costs_boots_and_what_is_left_out(search):
    search.experiment.spent_s = 0
    page = search_plan_page(search, ["Mind the gap."])
    for wanted in (
        "cpu.idle-poll takes a boot Idle CPUs poll Cost They run hot",
        "sched.timer-migration switched while running, on in your profile",
        "Not tried sched.rt-throttling its cost needs consent Note Mind the gap.",
        "Reboots up to about 95,",
        "Time 9h",
    ):
        assert wanted in words(page)


def test_a_setting_is_on_in_the_profile_by_its_role_its_entry_or_its_argument(search):
    given_settings = search.intent["profile"]["settings"]
    given_settings["checks"] = {"boot.nohz-full": {"enabled": True, "want": "a"}}
    given_settings["boot"] = {"extra": ["idle=poll"]}
    search.search.candidates += [
        Candidate(word, "", True, on={"boot": {"extra": ["idle=poll", word]}})
        for word in ("idle=poll", "nohlt")
    ]
    other_value = {"checks": {"boot.nohz-full": {"enabled": True, "want": "b"}}}
    search.search.candidates.append(Candidate("b", "", True, on=other_value))
    assert on_in_profile(search) == {"boot.nohz-full", "sched.timer-migration", "idle=poll"}


def plotted(*ratio):
    return [ForestEntry("<x>", "helps", Effect("better", 9, None, Ratio(*ratio), None))]


def text_plot(entries):
    page = Page()
    add_forest(page, "Effects", entries, 80)
    return lines(page)[3].rpartition(")")[2]


def test_the_plots_draw_on_a_log_axis_and_an_open_end_as_an_arrow():
    entries = plotted(0.5, 0.25, None)
    drawn = text_plot(entries).strip()
    assert (drawn.index("•"), drawn.index("┼"), drawn.index("▸")) == (10, 21, 42)
    svg = ElementTree.fromstring(forest_svg("t", entries))
    assert float(svg.find("{*}circle").get("cx")) == pytest.approx(330 + 530 / 4)
    assert svg.findall("{*}path")[-1].get("d").endswith("l7 5l-7 5")


@pytest.mark.parametrize(("ratio", "reach"), [((0.5, 0.001, 2), 10), ((0.04, 0.03, 0.1), 100)])
def test_the_axis_reaches_a_large_effect_but_not_a_wide_interval(ratio, reach):
    assert axis_for(plotted(*ratio)).reach == reach


@settings(max_examples=40)
@given(st.lists(st.floats(0.001, 1000).filter(lambda f: abs(f - 1) > 1e-6), min_size=3, max_size=3))
def test_an_interval_crosses_the_line_of_no_change_only_if_it_includes_it(factors):
    low, estimate, high = sorted(factors)
    assert ("│" in text_plot(plotted(estimate, low, high))) == (not low < 1 < high)


@pytest.fixture
def stored(rig, search):
    store.create(rig.host, search, None)
    return search


def test_status_and_the_report_have_the_search_and_redact_it(rig, stored, tmp_path):
    assert "a search of 5 settings" in flat(run("status", host=rig.host).stdout)
    assert run_json("status", host=rig.host)["campaign"]["kind"] == "search"
    rig.box.write("/proc/sys/kernel/hostname", "zebra7")
    stored.search.profile_written = "/home/ann/zebra7.toml"
    stored.search.not_tried["site.zebra7"] = "zebra7 lacks it"
    stored.search.candidates[0].cost = "It heats zebra7."
    stored.experiment.caveats = ["zebra7 is a virtual machine."]
    stored.experiment.excluded["kvm.halt-poll"] = "zebra7 hung."
    stored.experiment.excluded["sched.timer-migration"] = "Cannot log in to plc@okapi."
    stored.search.profile_problem = "/home/ann/x.toml was not written."
    stored.probe = ProbeChoice("link", ssh_target="plc@okapi", peer="192.0.2.9")
    store.save(rig.host, replace(stored, profile="zebra7-cell"))
    for options in ((), ("--redact",)):
        folder = tmp_path / f"report{len(options)}"
        assert run("report", "-o", folder, *options, host=rig.host).exit_code == 0
        page, document = ((folder / name).read_text() for name in ("report.html", "search.json"))
        assert_valid(json.loads(document))
        assert "cpu.idle-poll: helps</text>" in page
        for text in (page, document):
            for private in ("zebra7", "/home/ann", "x.toml was not", "okapi", "192.0.2.9"):
                assert (private in text) == (not options)


@asynchronous
async def test_the_app_opens_the_whole_result(host, stored):
    async with opened(host) as pilot:
        await pilot.press("5")
        await until(pilot, "finished: a search of 5 settings")
        await pilot.press("8")
        await until(pilot, "cpu.idle-poll  helps, kept")


def test_a_setting_found_after_the_confirmation_is_not_called_confirmed(search):
    confirming = [block for block in search.experiment.blocks if block.about]
    for trial in (trial for block in confirming for trial in block.trials if trial.on):
        trial.on = ["cpu.idle-poll"]
    shown = words(search_page(result(search)))
    assert "Winner cpu.idle-poll: confirmed" in shown and "Keep cpu.idle-poll." in shown
    assert "found after the winner" in shown and "rttune campaign resume --time" in shown
