import json
import tarfile

import pytest

from rttune.latency.store import ReadOptions
from rttune.signoff.gather import make_checklist, with_confirmed
from rttune.tuning.subject import open_subject
from tests.support.box import CPU, X86_FLAGS
from tests.support.cli import run, run_json
from tests.support.firmware import (
    CLASS,
    DELL,
    DEVICES,
    HP,
    LENOVO,
    SECRET,
    TUNED_DELL,
    attribute_path,
    give_firmware,
    values_read,
)
from tests.support.hardware import give_idle_states, give_policy
from tests.support.schemas import assert_valid
from tests.support.sign_off import CONFIRM, page, store, tuned, unmet
from tests.support.stock import reboot
from tests.support.vms import add_vm

NO_TURBO = f"{CPU}/intel_pstate/no_turbo"
PASSTHROUGH = '[checks."kvm.iommu"]\nenabled = true\n'


@pytest.fixture
def ready(host, tmp_path):
    give_firmware(tuned(host, tmp_path).box, TUNED_DELL)
    return host


def checklist(host, profile="kvm-host", **more):
    return make_checklist(open_subject(host, profile), (), None, (), ReadOptions(), **more)


def reading(host, item, profile="kvm-host"):
    return checklist(host, profile).firmware_read[item]


def profile_with(tmp_path, text):
    (tmp_path / "own.toml").write_text(text)
    return str(tmp_path / "own.toml")


def store_with(host, settings, **more):
    audit = run_json("audit", host=host)
    audit["configuration"] |= {f"firmware setting {k}": v for k, v in settings.items()}
    return store(
        host, audit=audit, boot_id=host.box.read("/proc/sys/kernel/random/boot_id"), **more
    )


def test_what_is_read_needs_no_word_and_every_format_tells_which_is_which(ready):
    store(ready)
    assert unmet(ready)[0] == 3
    assert "--confirm smi,virtualisation" in page(ready)
    word = ("--confirm", "smi,virtualisation", "--by", "Kim")
    document = run_json("checklist", *word, host=ready)
    assert_valid(document)
    assert document["go"]
    assert set(document["firmware"].values()) == {True}
    assert {name: item["state"] for name, item in document["firmware_items"].items()} == {
        **dict.fromkeys(("smt", "frequency", "c-states"), "read"),
        **dict.fromkeys(("smi", "virtualisation"), "confirmed"),
    }
    table, markdown, html = (page(ready, *word, form=f) for f in ("table", "markdown", "html"))
    assert "read smt: LogicProc is Disabled" in table
    assert "word smi: no setting is shown" in table
    assert "| smt | read | LogicProc is Disabled |" in markdown
    assert "| smi | confirmed, on the word of Kim |" in markdown
    assert "its being on is intended<br>" in html
    assert 'SMIs are off <span class="muted">(on the word of Kim)' in html


def test_a_wrong_setting_is_a_finding_that_no_word_overrules(ready):
    ready.box.write(NO_TURBO, 0)
    give_firmware(ready.box, {"Turbo-boost": "Enable"}, HP)
    store(ready)
    assert unmet(ready, *CONFIRM) == (0, {})  # the profile declines heat
    ready.box.write(NO_TURBO, "?")
    store(ready)
    code, items = unmet(ready, *CONFIRM)
    assert (code, list(items)) == (1, ["firmware"])
    assert "Turbo-boost is Enable, and should be off" in items["firmware"]
    for form in ("table", "json", "markdown", "html"):
        assert "fwupdmgr set-bios-setting Turbo-boost Disable" in page(ready, *CONFIRM, form=form)
    assert "--confirm" not in page(ready, *CONFIRM)
    assert ready.box.read(attribute_path("Turbo-boost", driver=HP)) == "Enable"


@pytest.mark.parametrize(
    ("driver", "name", "value", "choices", "command"),
    [
        (DELL, "CStatesCtrl", "Enabled", "Disabled;Enabled;", "CStatesCtrl Disabled"),
        (LENOVO, "CStateSupport", "C1C3C6", "C1C3C6;C1C3;C1", "CStateSupport C1"),
        (LENOVO, "CStateSupport", "Enable;[Optional:Disable,Enable]", "", "CStateSupport Disable"),
        (LENOVO, "CStateSupport", "Enable", "Enable;$(reboot)", None),
        (HP, "Extended Idle Power States", "Enable", "Disable;Enable", "'{}' Disable"),
    ],
)
def test_the_command_takes_a_value_that_the_firmware_offers(
    host, driver, name, value, choices, command
):
    give_idle_states(host.box)
    give_firmware(host.box, {name: value}, driver)
    host.box.write(attribute_path(name, "possible_values", driver), choices)
    read = reading(host, "c-states")
    assert read.right is False
    assert read.commands == (
        [f"fwupdmgr set-bios-setting {command.format(name)}"] if command else []
    )


def test_the_effect_decides_whichever_way_the_setting_is(host):
    give_idle_states(host.box)
    give_firmware(host.box, {"CStatesCtrl": "Disabled"})
    assert reading(host, "c-states")[:2] == (
        None,
        "CStatesCtrl is Disabled, but cpu.idle-states does not bear it out",
    )
    host.box.boot_with("idle=poll")
    give_firmware(host.box, {"CStatesCtrl": "Enabled"})
    assert reading(host, "c-states") == (
        True,
        "CStatesCtrl is Enabled, but cpu.idle-states passes",
        [],
    )


def test_smt_may_be_intended_unless_the_profile_wants_it_off(host, tmp_path):
    give_firmware(host.box, {"LogicProc": "Enabled"})
    assert reading(host, "smt").right is None
    off = '[cpus]\nsmt = "off"\n'
    assert reading(host, "smt", profile_with(tmp_path, off)).right is False
    waived = profile_with(tmp_path, f'{off}[waivers."cpu.smt"]\nreason = "measured"')
    assert reading(host, "smt", waived).right is None


def test_an_item_takes_all_of_its_settings(host):
    give_firmware(host.box, {"SpeedStep": "Disable"}, LENOVO)
    assert reading(host, "frequency")[:2] == (
        None,
        "SpeedStep is Disable; no setting shown for turbo",
    )
    give_firmware(host.box, {"TurboMode": "Disable"}, LENOVO)
    assert reading(host, "frequency").right is True
    host.box.set_processor(flags=f"{X86_FLAGS} hwp")
    assert reading(host, "frequency").right is None
    give_policy(host.box, range(8))
    give_firmware(host.box, {"SpeedStep": "Enable"}, LENOVO)
    assert reading(host, "frequency").right is False


def test_the_iommu_matters_only_for_passthrough(host, tmp_path):
    host.box.write("/dev/kvm", "")
    host.box.observed["kvm-access"] = "ok"
    give_firmware(host.box, {"Virtualization": "Enabled", "VtForDirectIo": "Disabled"})
    assert reading(host, "virtualisation").right is True
    read = reading(host, "virtualisation", profile_with(tmp_path, PASSTHROUGH))
    assert read.right is False
    assert read.commands == ["fwupdmgr set-bios-setting VtForDirectIo Enabled"]
    assert "virtualisation" not in checklist(host, "bare-metal").firmware_read


def test_what_cannot_be_read_or_judged_is_left_to_a_word(ready):
    ready.box.deny(attribute_path("LogicProc"))
    ready.box.remove(attribute_path("Speedstep"))
    ready.box.mkdir(attribute_path("Speedstep"))
    give_firmware(ready.box, {"CStatesCtrl": "<b>\x1b[2J|"})
    result = checklist(ready, None)
    assert not any(result.firmware.values())
    assert result.firmware_read["smt"].text == "LogicProc not read: it takes root"
    assert "TurboMode is Disabled; Speedstep not read" in result.firmware_read["frequency"].text
    assert "rttune cannot judge" in result.firmware_read["c-states"].text
    values_read(ready)
    assert with_confirmed(result, ["smt"]).firmware["smt"]
    assert not values_read(ready)
    assert "\x1b" not in page(ready)
    assert "<b>" not in page(ready, form="markdown") + page(ready, form="html")


def test_a_value_that_waits_for_a_reboot_is_not_in_effect(ready):
    store_with(ready, {"LogicProc": "Enabled"})
    give_firmware(ready.box, {}, pending=1)
    assert reading(ready, "smt", None)[:2] == (None, "LogicProc will be Disabled after a reboot")
    waiting = {"reboot": "a change in the firmware set-up waits for a reboot"}
    assert unmet(ready, *CONFIRM) == (3, waiting)
    ready.box.remove(f"{CLASS}/{DELL}/attributes/pending_reboot")
    assert reading(ready, "smt", None).right is None


@pytest.mark.parametrize(
    "workload",
    [
        {"name": "plc", "cpus": "3", "policy": "fifo", "priority": 80},
        {"name": "plc", "cpus": "1", "policy": "fifo", "priority": 80},
        {"name": "EtherCAT-OP", "cpus": "3", "policy": "fifo", "priority": 80, "kernel": True},
        {"name": "hwlatd", "kernel": True},
    ],
)
def test_the_firmware_is_not_called_beside_a_workload(host, workload):
    give_firmware(host.box, TUNED_DELL)
    host.box.add_task(21, "ktimers/3", kernel=True, cpus="3", policy="fifo", priority=1)
    subject = open_subject(host, "kvm-host")
    audit = subject.audit()
    assert checklist(host).firmware["frequency"]
    assert values_read(host) == set(TUNED_DELL)
    host.box.add_task(700, **workload)
    result = make_checklist(subject, (), None, (), ReadOptions(), audit=audit)
    assert f"a read may stall {workload['name']} (700)" in result.firmware_read["smt"].text
    assert not values_read(host)


def test_only_the_allowlist_is_read_and_only_when_it_is_needed(ready, tmp_path):
    give_firmware(ready.box, {"Turbo-boost": "Disable"}, HP)
    run_json("audit", host=ready)
    reboot(ready)
    assert not values_read(ready)
    checklist(ready, None, read_firmware=False)
    assert values_read(ready) == {"Turbo-boost"}
    run("snapshot", "-o", tmp_path / "s.tar", host=ready)
    assert values_read(ready) == {*TUNED_DELL, "Turbo-boost"}
    assert not [path for path in ready.listed_paths if "firmware-attributes" in path]
    with tarfile.open(tmp_path / "s.tar") as archive:
        assert not [name for name in archive.getnames() if "SvcTag" in name or "Admin" in name]
    assert SECRET.encode() not in (tmp_path / "s.tar").read_bytes()
    saved = run_json("checklist", "--from", tmp_path / "s.tar")
    assert saved["firmware_items"] == run_json("checklist", host=ready)["firmware_items"]


def test_a_run_of_this_boot_stands_in_for_a_read(ready):
    store_with(ready, TUNED_DELL)
    add_vm(ready.box)
    assert reading(ready, "smt", None).right is True
    reboot(ready)
    add_vm(ready.box)
    assert reading(ready, "smt", None).right is None
    assert not values_read(ready)


def test_a_run_stops_counting_only_for_a_setting_that_has_changed(ready):
    store(ready)
    assert unmet(ready, *CONFIRM) == (0, {})
    failed = store_with(ready, {"CStatesCtrl": "Disabled"}, max_us=80)
    assert "run-verdict" in unmet(ready, *CONFIRM)[1]
    passed = store_with(ready, {"CStatesCtrl": "Disabled"})
    reboot(ready)
    give_firmware(ready.box, {"CStatesCtrl": "Enabled"})
    assert unmet(ready, *CONFIRM) == (0, {})
    reason = unmet(ready, *CONFIRM, "--run", passed.id)[1]["run-configuration"]
    assert reason == "firmware setting CStatesCtrl was Disabled, and is now Enabled"
    ready.box.deny(attribute_path("CStatesCtrl"))
    assert unmet(ready, *CONFIRM, "--run", passed.id) == (0, {})
    assert "run-verdict" in unmet(ready, *CONFIRM, "--run", passed.id, "--run", failed.id)[1]


def drift(host, baseline):
    result = run("drift", baseline, "--format", "json", host=host)
    document = json.loads(result.stdout)
    assert_valid(document)
    unseen = [name for name in document["not_compared"] if name.startswith("firmware")]
    return result.exit_code, document["changes"], unseen, document["stale_sign_off"]


def test_a_changed_setting_is_drift_and_one_that_waits_is_not_stale_yet(ready, tmp_path):
    run("snapshot", "-o", then := tmp_path / "then.tar", host=ready)
    assert drift(ready, then) == (0, [], [], False)
    for pending in (1, 0):
        give_firmware(ready.box, {"TurboMode": "Enabled"}, pending=pending)
        code, [change], _, stale = drift(ready, then)
        assert (code, change["subject"], stale) == (1, "firmware setting TurboMode", not pending)
        assert change["suspect"] == "a change in the firmware set-up"
        assert bool(change["detail"]) == bool(pending)


def test_a_setting_that_one_side_lacks_is_no_drift(ready, tmp_path):
    ready.box.deny(attribute_path("LogicProc").replace(CLASS, DEVICES))
    run("snapshot", "-o", then := tmp_path / "then.tar", host=ready)
    ready.box.denied.clear()
    assert drift(ready, then) == (0, [], ["firmware setting LogicProc"], False)
    values_read(ready)
    ready.box.add_task(700, "plc", cpus="3", policy="fifo", priority=80)
    _, changes, unseen, stale = drift(ready, then)
    assert not [change for change in changes if change["subject"].startswith("firmware")]
    assert (len(unseen), stale) == (len(TUNED_DELL) - 1, False)
    assert "a read may stall plc (700)" in run("drift", then, host=ready).stdout
    assert not values_read(ready)


@pytest.mark.parametrize("options", [(), ("--redact",)])
def test_a_report_beside_the_workload_has_the_settings_from_its_runs(ready, tmp_path, options):
    ready.box.write("/proc/sys/kernel/hostname", "dell")
    store_with(ready, TUNED_DELL)
    ready.box.add_task(700, "plc", cpus="3", policy="fifo", priority=80)
    run("report", "-o", tmp_path / "report", *options, host=ready)
    assert not values_read(ready)
    reboot(ready)
    give_firmware(ready.box, {"TurboMode": "Enabled"})
    subjects = [change["subject"] for change in drift(ready, tmp_path / "report")[1]]
    assert "firmware setting TurboMode" in subjects
