import pytest

from tests.lab.image import kernel_release
from tests.lab.machine import CommandFailed, EmulatorCrash
from tests.lab.overlay import menu_entry

pytestmark = pytest.mark.lab_full


@pytest.fixture(scope="module")
def vm(module_lab):
    return module_lab("6.1")


def test_files_arrive_byte_for_byte(vm):
    content = bytes(range(256))
    vm.put("/tmp/new folder/file", content, mode=0o600)
    assert vm.get("/tmp/new folder/file") == content
    with pytest.raises(CommandFailed, match="Permission denied"):
        vm.run("cat '/tmp/new folder/file'", user="operator1")


def test_grub_reboot_lasts_one_boot(vm):
    default, trial = (kernel_release(vm.image, kernel) for kernel in ("6.1", "6.12-rt"))
    assert vm.run("uname -r").stdout.strip() == default
    vm.run(f"grub-reboot '{menu_entry(trial)}'")
    vm.reboot()
    assert vm.run("uname -r").stdout.strip() == trial
    vm.hard_reset()
    assert vm.run("uname -r").stdout.strip() == default


def test_a_crash_by_the_emulator_ends_a_command_at_once(vm):
    with pytest.raises(EmulatorCrash, match="Kernel panic"):
        vm.run("echo 'int3: 0000, Kernel panic' > /dev/ttyS0; sleep 1000")
