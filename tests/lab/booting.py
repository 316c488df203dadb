"""What a lab machine boots, read and updated with Debian's own tools."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from tests.lab import state, tuning
from tests.lab.cache import cache_dir
from tests.lab.image import ensure_image, kernel_update
from tests.lab.machine import Machine
from tests.lab.overlay import menu_entry
from tests.lab.qemu import emulator_version

MENUS = {
    "grub": "/boot/grub/grub.cfg",
    "systemd-boot": "/boot/efi/loader/entries/*",
    "u-boot": "/boot/extlinux/extlinux.conf",
}
# The same files then give the same initramfs, so whatever was baked into one shows in a dump.
REPRODUCIBLY = "SOURCE_DATE_EPOCH=1"


def menu(vm: Machine) -> str:
    return vm.run(f"cat {MENUS[vm.loader]}").stdout


def kernel_line(vm: Machine) -> list[str]:
    return vm.get("/proc/cmdline").decode().split()


def install_kernel(vm: Machine) -> str:
    """Install a further kernel with all of its package's hooks, and return its release."""
    vm.put("/tmp/kernel.deb", kernel_update(vm.loader))
    vm.run(f"{REPRODUCIBLY} dpkg --install /tmp/kernel.deb", timeout=900)
    package = vm.run("dpkg-deb --field /tmp/kernel.deb Package").stdout
    return package.strip().removeprefix("linux-image-")


def update(vm: Machine) -> str:
    """Make a new kernel the one that boots, and return its release."""
    if vm.loader == "systemd-boot":
        # This rewrites the running kernel's entry.
        vm.run(f"{REPRODUCIBLY} update-initramfs -u")
    release = install_kernel(vm)
    if vm.loader == "grub":
        vm.run(f"grub-set-default '{menu_entry(release)}'")
    return release


def updated_stock(loader: str, cpus: int, boot: Callable[[], Machine]) -> state.State:
    """The dump of a machine that got the update and never saw rttune. It is cached."""
    sources = [Path(__file__).with_name(name) for name in ("booting.py", "qemu.py", "dump.sh")]
    inputs = [
        *(ensure_image(loader), kernel_update(loader), cpus, emulator_version(loader)),
        *(tuning.PLC_UNIT, *map(Path.read_text, sources)),
    ]
    cached = cache_dir() / f"updated-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}.txt"
    if not cached.exists():
        vm = boot()
        tuning.start_plc(vm)
        update(vm)
        vm.reboot()
        cached.write_text(state.dump_text(vm))
    return state.parse(cached.read_text())
