"""Which kernel the throwaway guest boots."""

import re
from collections.abc import Callable
from pathlib import Path

from rttune.errors import RttuneError
from rttune.facts.kernel import named_realtime
from rttune.vm.cache import cache_directory
from rttune.vm.images import read_image
from rttune.vm.qemu import host_architecture

BOOT = Path("/boot")


def _images(folder: Path) -> list[Path]:
    """Real-time kernels first, and the newest first among equals."""

    def rank(path: Path) -> tuple[bool, list[int], str]:
        numbers = [int(number) for number in re.findall(r"[0-9]+", path.name)]
        return named_realtime(path.name), numbers, path.name

    return sorted([*folder.glob("vmlinuz-*"), *folder.glob("Image-*")], key=rank, reverse=True)


def find_kernel(
    given: str | None,
    may_download: Callable[[str], bool],
    say: Callable[[str], None],
    cancelled: Callable[[], bool] = lambda: False,
) -> Path:
    """``given``, else one from /boot, else an earlier download, else a new one."""
    if given is not None:
        read_image(Path(given), host_architecture())
        return Path(given)
    cache = cache_directory()
    passed_over = []
    for path in (*_images(BOOT), *_images(cache)):
        try:
            read_image(path, host_architecture())
            return path
        except RttuneError as error:
            passed_over.append(error.cause)

    from rttune.vm.download import download_kernel, package_manager

    lack = passed_over[0] if passed_over else f"There is no kernel for the guest in {BOOT}."
    manager = package_manager()
    if manager is None:
        raise RttuneError(lack, "Name a kernel image with --kernel.")
    if not may_download(f"{lack} Download one with {manager} into {cache}, without installing it?"):
        raise RttuneError(lack, "Name a kernel image with --kernel, or add --yes to download one.")
    return download_kernel(manager, host_architecture(), cache, say, cancelled)
