"""Copy-on-write disks on top of the GRUB image, each set to boot one kernel."""

import subprocess
from pathlib import Path

from tests.lab.image import FILESYSTEM_UUID, Image, copy_on_write, debugfs, kernel_release

GRUBENV = "/boot/grub/grubenv"
GRUBENV_BYTES = 1024
BLOCK_BYTES = 4096


def menu_entry(release: str) -> str:
    """Return the argument of ``grub-set-default`` or ``grub-reboot`` for a kernel release."""
    return f"gnulinux-advanced-{FILESYSTEM_UUID}>gnulinux-{release}-advanced-{FILESYSTEM_UUID}"


def create_overlay(image: Image, kernel: str, path: Path) -> None:
    """Create a stock disk, as if ``grub-set-default`` had chosen the kernel.

    GRUB's environment is a file of fixed size, so it can be replaced without mounting the disk.
    """
    header = debugfs(image, f"cat {GRUBENV}").rstrip("#")
    entry = menu_entry(kernel_release(image, kernel))
    environment = path.with_name("grubenv")
    environment.write_text(f"{header}saved_entry={entry}\n".ljust(GRUBENV_BYTES, "#"))
    offset = int(debugfs(image, f"bmap {GRUBENV} 0")) * BLOCK_BYTES

    copy_on_write(image.disk, path)
    write = f"write -q -s {environment.name} {offset} {GRUBENV_BYTES}"
    subprocess.run(["qemu-io", "-f", "qcow2", "-c", write, path], check=True, cwd=path.parent)
    environment.unlink()
