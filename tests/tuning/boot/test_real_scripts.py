"""What Debian's own generators make of rttune's files, and undoing it."""

import re

import pytest

from rttune.audit.changes import KernelArguments, set_argument
from rttune.tuning.boot.leftovers import boot_leftovers, remove_boot_leftovers
from rttune.tuning.boot.plan import next_line, stock_line
from tests.support.grub import CONFIG, source_files
from tests.support.loaders import KERNEL_CMDLINE, MACHINE_ID
from tests.tuning.boot.test_stand_ins import real_grub_menu, run_on
from tests.tuning.boot.twins import make

EDITS = (set_argument("isolcpus=3"), KernelArguments(remove=("quiet", "splash")))
RELEASE = "6.1.0-rt"


def u_boot_update(machine):
    """The script is moved into the box, and so must be the path that rttune's block reads."""
    box, moved = machine.box, str(machine.box.path(KERNEL_CMDLINE))
    sources = [
        file for file in box.path("/etc").rglob("*") if "u-boot" in str(file.relative_to(box.root))
    ]
    texts = {file: file.read_text() for file in sources if file.is_file()}
    for file, text in texts.items():
        file.write_text(text.replace(KERNEL_CMDLINE, moved))
    run_on(box, "/usr/sbin/u-boot-update")
    for file, text in texts.items():
        file.write_text(text)
    return box.read(machine.loader.CONFIG)


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("/etc/default/u-boot", ""),
        ("/etc/default/u-boot", 'U_BOOT_PARAMETERS="rw isolcpus=1 quiet splash console=ttyAMA0"'),
        ("/etc/u-boot-menu/conf.d/site.conf", 'U_BOOT_PARAMETERS="rw splash -- init"'),
        (KERNEL_CMDLINE, "root=/dev/vda2 rw quiet"),
    ],
)
def test_u_boot_update_tunes_new_kernels_and_spares_rescue_labels(tmp_path, path, content):
    machine = make(tmp_path / "box", "extlinux")
    machine.box.write("/etc/default/u-boot", "")
    machine.box.write(path, content)
    machine.box.write("/boot/vmlinuz-6.2.0-rt", "kernel")
    stock = u_boot_update(machine)
    machine.box.remove("/boot/vmlinuz-6.2.0-rt")
    u_boot_update(machine)
    plan = machine.converge(EDITS)
    machine.box.write("/boot/vmlinuz-6.2.0-rt", "kernel")
    tuned = u_boot_update(machine)
    assert next_line(machine.host).split() == plan.after.split()
    assert tuned.count("isolcpus=3") == 2
    assert re.findall(".* single", tuned) == re.findall(".* single", stock) != []
    assert not machine.roll_back()
    assert machine.box.read(machine.loader.CONFIG) == stock


def test_an_entry_that_kernel_install_has_rewritten_is_undone(tmp_path):
    machine = make(tmp_path / "box", "systemd-boot")
    box, esp = machine.box, machine.loader.ESP
    box.write("/etc/os-release", "PRETTY_NAME=Other\nID=debian")
    settings = {"LAYOUT": "bls", "MACHINE_ID": MACHINE_ID, "ENTRY_TOKEN": MACHINE_ID}
    settings |= {"VERBOSE": "0", "BOOT_ROOT": str(box.path(esp)), "STAGING_AREA": "/none"}
    paths = (f"{esp}/{MACHINE_ID}/{RELEASE}", f"/boot/vmlinuz-{RELEASE}")

    def update_initramfs():
        script = "/usr/lib/kernel/install.d/90-loaderentry.install"
        environment = {f"KERNEL_INSTALL_{name}": value for name, value in settings.items()}
        run_on(box, script, "add", RELEASE, *map(box.path, paths), **environment)
        return box.read(f"{machine.loader.ENTRIES}/{MACHINE_ID}-{RELEASE}.conf")

    machine.converge(EDITS[:1])
    plan = machine.converge(EDITS)
    assert plan.after in update_initramfs()
    assert not machine.converge(EDITS).steps
    assert not machine.roll_back()
    assert box.read(f"{machine.loader.ENTRIES}/{MACHINE_ID}-{RELEASE}.conf") == update_initramfs()


@pytest.mark.parametrize("arguments", ["", "quiet", "isolcpus=1 a quiet splash b"])
def test_a_menu_from_debian_s_scripts_is_restored_without_them(tmp_path, arguments):
    machine = make(tmp_path / "box", "grub")
    box = machine.box
    box.write("/etc/default/grub", f'GRUB_CMDLINE_LINUX_DEFAULT="{arguments}"')
    machine.loader.regenerate()
    machine.converge(EDITS)
    sources = [box.path("/etc/default/grub"), *box.path("/etc/default/grub.d").iterdir()]
    tuned = source_files(sources, "GRUB_CMDLINE_LINUX_DEFAULT").stdout.rstrip("\0")
    box.write(CONFIG, real_grub_menu(box, tuned).encode())
    assert stock_line(machine.host) == f"root=/dev/sda1 ro {arguments}".strip()
    remove_boot_leftovers(machine.host)
    assert box.path(CONFIG).read_text() == real_grub_menu(box, arguments)
    assert not boot_leftovers(machine.host)
