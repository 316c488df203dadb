"""The HTML page, the report and the app."""

import json

import pytest

from rttune.campaign import store
from rttune.campaign.model import Experiment
from tests.support.cli import run
from tests.support.pilot import asynchronous, opened, until
from tests.support.schemas import assert_valid

NO_REBOOT = ("--skip", "cpu,boot")


def test_the_page_holds_the_table_the_plot_and_the_labelled_reference(rig, tmp_path):
    rig.will_measure(20, 22, 80, 95)
    rig.start(*NO_REBOOT, repeat=2)
    rig.campaign("status", "--reference", "-o", tmp_path / "x.html")
    page = (tmp_path / "x.html").read_text()
    for text in (
        "80-95",
        "+317%",
        "undecided",
        "sudo rttune rollback 1",
        "B: Host",
        "not measured by",
    ):
        assert text in page
    assert "Published figures" in rig.campaign("status", "--reference").stdout
    assert "Published figures" not in rig.campaign("status").stdout


def test_text_from_the_host_stays_text(rig):
    rig.start()
    rig.box.add_task(60, "<b>\x1b[2J", cpus="3", policy="fifo", priority=80)
    rig.campaign("resume", "--reboot")
    page = rig.campaign("status", "--format", "html").stdout
    assert r"&lt;b&gt;\x1b[2J" in page
    assert r"<b>\x1b[2J" in rig.campaign("status").stdout


@pytest.mark.parametrize("name", ["zebra7", "baseline"])
def test_the_report_has_the_campaign_and_redacts_it(rig, tmp_path, name):
    rig.box.write("/proc/sys/kernel/hostname", name)
    profile = tmp_path / f"{name}-cell.toml"
    profile.write_text('extends = "bare-metal"\n')
    rig.start(profile=profile)
    rig.box.add_task(60, f"{name}-plc", cpus="3", policy="fifo", priority=80)
    rig.campaign("resume", "--reboot")
    for options in ((), ("--redact",)):
        folder = tmp_path / f"report{len(options)}"
        assert run("report", "-o", folder, *options, host=rig.host).exit_code == 0
        page, document = ((folder / n).read_text() for n in ("report.html", "campaign.json"))
        assert_valid(json.loads(document))
        assert 'id="campaign"' in page
        for text in (page, document):
            assert [f"{name}-plc" in text, f"{name}-cell" in text] == [not options] * 2


def test_a_redacted_report_hides_the_host_in_why_a_stage_was_given_up(rig, tmp_path):
    rig.box.write("/proc/sys/kernel/hostname", "zebra7")
    rig.start(*NO_REBOOT)
    campaign = store.require(rig.host)
    campaign.experiment = Experiment(60, excluded={"host": "zebra7 hung."})
    store.save(rig.host, campaign)
    assert run("report", "-o", tmp_path / "report", "--redact", host=rig.host).exit_code == 0
    page = (tmp_path / "report/report.html").read_text()
    assert "zebra7" not in page
    assert "Left out of the trials: REDACTED-host1 hung." in page


@asynchronous
async def test_the_app_follows_a_campaign_and_changes_nothing_under_it(host, rig):
    rig.start()
    async with opened(host) as pilot:
        await until(pilot, "A campaign is waiting for a reboot")
        await pilot.press("5")
        await until(pilot, "Campaign   1, waiting for a reboot at step 3 of 4")
        with store.locked(host):
            await until(pilot, "Campaign   1, running")
            await pilot.press("u")
            await until(pilot, "Roll back ─")
            await pilot.press("y")
            await until(pilot, "A campaign is running")
