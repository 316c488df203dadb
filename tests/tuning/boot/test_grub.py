import pytest

from rttune.audit.changes import KernelArguments, set_argument
from rttune.errors import RttuneError
from rttune.host.commands import Completed
from rttune.tuning.boot.arguments import TRIAL_MARK
from rttune.tuning.boot.grub_defaults import DROP_IN
from rttune.tuning.boot.plan import next_kernel
from rttune.tuning.executor import DidNotTake
from tests.support.grub import (
    CONFIG,
    CUSTOM,
    GRUBENV,
    environment_block,
    install_grub,
    next_boot_line,
    update_grub,
)
from tests.support.simulated import Killed

STOCK, TUNED = "root=/dev/sda1 ro quiet", "root=/dev/sda1 ro isolcpus=3"


@pytest.fixture
def stock(machine):
    install_grub(machine.box, machine.host)
    return machine.host.state()


@pytest.mark.parametrize("drop_ins", [True, False])
def test_applies_replace_each_other_and_roll_back(machine, box, drop_ins):
    install_grub(box, machine.host, drop_ins=drop_ins)
    stock = machine.host.state()
    plan = machine.apply()
    assert (plan.loader, plan.added, plan.removed) == ("GRUB", ("isolcpus=3",), ("quiet",))
    assert next_boot_line(box) == plan.after == TUNED
    assert box.path(DROP_IN).exists() == drop_ins
    machine.apply(set_argument("skew_tick=1"))
    machine.apply(set_argument("isolcpus=2"))
    assert next_boot_line(box) == "root=/dev/sda1 ro quiet isolcpus=2"
    assert not machine.roll_back()
    assert machine.host.state() == stock


def test_twenty_applies_over_a_quoted_argument_give_one_configuration(machine, box):
    install_grub(box, machine.host, r'GRUB_CMDLINE_LINUX="acpi_osi=\"Windows quiet 2015\" quiet"')
    configs = set()
    for _ in range(20):
        machine.apply()
        update_grub(box)
        configs.add((box.read(CONFIG), box.read(DROP_IN)))
    assert len(configs) == 1
    assert next_boot_line(box) == 'root=/dev/sda1 ro "acpi_osi=Windows quiet 2015" isolcpus=3'


@pytest.mark.parametrize(
    ("line", "word", "after"),
    [
        ("console=ttyS0,115200n8", "a=1", "console=ttyS0,115200n8 a=1"),
        ("b -- single", "a=1", "b a=1 -- single"),
        ("hugepagesz=1G hugepages=4", "hugepages=4", "hugepages=4 hugepagesz=1G hugepages=4"),
    ],
)
def test_new_arguments_are_separate_words_in_their_place(machine, box, line, word, after):
    install_grub(box, machine.host, f'GRUB_CMDLINE_LINUX="{line}"')
    machine.apply(KernelArguments(add=(word,)))
    assert next_boot_line(box) == f"root=/dev/sda1 ro {after}"


def test_no_argument_twice_after_the_state_is_lost(machine, box, stock):
    machine.apply()
    box.remove("/var")
    assert not machine.plan().steps
    machine.apply(set_argument("isolcpus=3"), set_argument("audit=0"))
    assert next_boot_line(box) == f"{STOCK} isolcpus=3 audit=0"


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        ("GRUB_CMDLINE_LINUX_DEFAULT=splash", "would lack 'isolcpus=3'"),
        ("GRUB_CMDLINE_LINUX=quiet", "would still have 'quiet'"),
        ("GRUB_CMDLINE_LINUX=root=", "would lose root="),
        ("GRUB_CMDLINE_LINUX='}'", "grub-script-check failed"),
        ("echo no device >&2; false", "grub-mkconfig failed: no device"),
    ],
)
def test_a_bad_generated_menu_is_never_swapped_in(machine, box, stock, later, cause):
    box.write("/etc/default/grub.d/zzz.cfg", later)
    before = machine.host.state()
    with pytest.raises(DidNotTake, match=cause):
        machine.apply()
    assert next_boot_line(box) == STOCK
    assert not machine.roll_back()
    assert machine.host.state() == before


@pytest.mark.parametrize(
    ("meddle", "told"),
    [
        (lambda box: box.write("/boot/vmlinuz-6.13.0", "kernel"), "default entry becomes"),
        (lambda box: replace_in(box, "/etc/default/grub", "quiet", "quiet maxcpus=2"), "maxcpus=2"),
        (lambda box: replace_in(box, CONFIG, " ro ", " ro nosmt "), "loses 'nosmt'"),
        (lambda box: box.write(CONFIG, f"{box.read(CONFIG)}\nmenuentry Mine {{ halt; }}"), "Mine"),
    ],
)
@pytest.mark.parametrize("tuned", [False, True])
def test_only_a_menu_that_the_plan_showed_is_installed(machine, box, stock, meddle, told, tuned):
    if tuned:
        machine.apply(set_argument("audit=0"))
    early = machine.plan()
    assert not early.foreign
    meddle(box)
    assert told in " ".join(machine.plan().foreign)
    if "default" in told or "maxcpus" in told:
        menu = box.read(CONFIG)
        with pytest.raises(DidNotTake, match="not the one that the plan showed"):
            machine.carry_out(early)
        assert box.read(CONFIG) == menu
    assert machine.apply().after == next_boot_line(box)


def replace_in(box, path, old, new):
    box.write(path, box.read(path).replace(old, new))


def test_planning_twice_runs_the_generator_once_and_writes_nothing(machine, stock):
    assert machine.plan() == machine.plan()
    assert machine.host.effects == [("run", ("grub-mkconfig",))]
    assert machine.host.state() == stock


def test_rollback_after_a_kernel_update_keeps_the_new_kernel(machine, box, stock):
    machine.apply()
    machine.apply(set_argument("audit=0"))
    box.write("/boot/vmlinuz-6.13.0", "kernel")
    update_grub(box)
    assert not machine.roll_back()
    assert (next_kernel(machine.host), next_boot_line(box)) == ("6.13.0", STOCK)


def test_a_line_added_to_the_drop_in_stays_and_no_generator_is_needed(machine, box, stock):
    machine.apply()
    box.write(DROP_IN, f"{box.read(DROP_IN)}\nGRUB_CMDLINE_LINUX=mine")
    update_grub(box)
    machine.host.programs["grub-mkconfig"] = lambda *_: Completed(1, "", "no device")
    assert not machine.roll_back()
    assert box.read(DROP_IN) == "GRUB_CMDLINE_LINUX=mine"
    assert next_boot_line(box) == "root=/dev/sda1 ro mine quiet"


@pytest.mark.parametrize("once", [False, True])
def test_a_kill_at_any_effect_can_be_rolled_back(machine, stock, once):
    host = machine.host

    def kill(*_):
        if len(host.effects) >= limit:
            raise Killed

    for limit in range(100):  # noqa: B007
        host.effects, host.before_effect = [], kill
        try:
            machine.apply(once=once)
            break
        except Killed:
            host.before_effect = lambda *_: None
        assert not machine.roll_back()
        assert host.state() == stock
    assert 3 < limit < 99


@pytest.mark.parametrize("left_over", [{}, {"next_entry": ""}])
@pytest.mark.parametrize("boots", [0, 2])
@pytest.mark.parametrize("cleared", [False, True])
def test_a_trial_lasts_one_boot(machine, box, stock, left_over, boots, cleared):
    box.write(GRUBENV, environment_block(**left_over, saved_entry=0))
    box.write(CUSTOM, "# mine")
    before, inode = machine.host.state(), box.path(GRUBENV).stat().st_ino
    machine.apply(once=True)
    lines = [next_boot_line(box) for _ in range(boots)]
    assert lines == [f"{TUNED} panic=10 {TRIAL_MARK}", STOCK][:boots]
    if cleared:
        machine.clear_trial()
        assert (box.read(CUSTOM), next_boot_line(box)) == ("# mine", STOCK)
    assert not machine.roll_back()
    assert (machine.host.state(), box.path(GRUBENV).stat().st_ino) == (before, inode)


def test_undoing_a_trial_keeps_a_newer_saved_entry(machine, box, stock):
    machine.apply(once=True)
    box.write(GRUBENV, environment_block(next_entry="", saved_entry=1))
    assert not machine.roll_back()
    assert box.path(GRUBENV).read_bytes() == environment_block(saved_entry=1)


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [
        ("/proc/mounts", "/dev/mapper/vg-root / ext4 rw 0 0", "repeat the trial"),
        ("/proc/mounts", "/dev/sda1 / ext4 rw 0 0\n/dev/md0 /boot ext4 rw 0 0", "repeat the trial"),
        (GRUBENV, environment_block(next_entry="other"), "already set"),
        (GRUBENV, "", "no GRUB environment block"),
    ],
)
def test_an_unusable_one_shot_is_refused(machine, box, stock, path, content, cause):
    box.write(path, content)
    with pytest.raises(RttuneError, match=cause):
        machine.plan(once=True)


def test_a_line_that_is_too_long_is_left_alone(machine, stock):
    plan = machine.plan(set_argument("a=" + "b" * 2048))
    assert "2048" in plan.manual
    assert not plan.steps


def test_only_a_next_kernel_that_is_not_realtime_is_named(machine, box):
    install_grub(box, machine.host, "GRUB_DEFAULT=saved", ["6.1.0-rt-amd64", "6.2.0-amd64"])
    assert "6.2.0-amd64" in machine.plan().warnings[0]
    box.write(GRUBENV, environment_block(saved_entry=2))
    assert not machine.plan().warnings


def test_a_menu_that_only_root_can_read_still_gives_a_plan(machine, box, stock):
    box.deny(CONFIG)
    plan = machine.plan()
    assert plan.manual is None
    assert (plan.added, plan.steps[1].setting.path) == (("isolcpus=3",), DROP_IN)
    assert "running kernel" in plan.warnings[0]


def test_a_generator_that_would_rewrite_entries_is_told_not_to(machine, box, stock):
    box.write("/usr/sbin/grub-mkconfig", "# /etc/default/grub.d --no-grubenv-update")
    machine.host.programs["grub-mkconfig"] = lambda *_: update_grub(box, None)
    machine.plan()
    assert machine.host.effects == [("run", ("grub-mkconfig", "--no-grubenv-update"))]
