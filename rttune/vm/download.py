"""Fetching a kernel image with the distribution's package manager, without installing it."""

import os
import re
import shutil
import stat
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from rttune.errors import RttuneError, as_user_error
from rttune.host.children import collect, ending, find_program, spawn
from rttune.host.commands import SYSTEM_PATH, Completed, run
from rttune.host.files import replace_file
from rttune.text import printable
from rttune.vm import cpio
from rttune.vm.images import bootable

_REFRESH = {"apt-get": "apt-get update", "dnf": "dnf makecache", "zypper": "zypper refresh"}
_RPM_PACKAGES = {
    "dnf": ("kernel-rt-core", "kernel-core"),
    "zypper": ("kernel-rt", "kernel-default"),
}
_DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_RELEASE = r"([0-9][\w.+~-]*)"
_IMAGE = re.compile(rf"boot/(?:vmlinuz|Image)-{_RELEASE}$|modules/{_RELEASE}/(?:vmlinuz|Image)$")


def package_manager() -> str | None:
    return next((name for name in _REFRESH if shutil.which(name, path=SYSTEM_PATH)), None)


def _packages(manager: str, architecture: str) -> Iterator[str]:
    """The packages that hold a kernel image, real-time ones first."""
    if manager != "apt-get":
        yield from _RPM_PACKAGES[manager]
        return
    debian = _DEBIAN_ARCHITECTURES[architecture]
    # Debian's and Ubuntu's metapackages, which only depend on the current image.
    for flavour in (f"rt-{debian}", "realtime", debian, "generic"):
        asked = ["apt-cache", "depends", f"linux-image-{flavour}"]
        listing = run(asked, timeout_s=120, path=SYSTEM_PATH).stdout
        yield from re.findall(r"Depends: (linux-image-[0-9]\S+)", listing)[:1]


def _fetch(
    manager: str, package: str, architecture: str, folder: str, cancelled: Callable[[], bool]
) -> Completed:
    arguments = {
        "apt-get": ["download", package],
        "dnf": ["download", "--destdir", folder, f"{package}.{architecture}"],
        "zypper": ["--non-interactive", "--pkg-cache-dir", folder, "download", package],
    }[manager]
    # The caller's environment stays, since it may name a proxy.
    process = spawn(
        [manager, *arguments],
        cwd=folder,
        env=os.environ | {"PATH": SYSTEM_PATH, "LC_ALL": "C"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    done = collect(process, cancelled)
    if done is None:
        raise RttuneError("The download was stopped.")
    return done


def _tar_files(stream: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.isreg() and (file := archive.extractfile(member)):
                yield member.name, file.read()


def _cpio_files(stream: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    return ((each.name, each.content) for each in cpio.unpack(stream) if stat.S_ISREG(each.mode))


def image_in(package: Path) -> tuple[str, bytes]:
    """The release and the image of the kernel in a .deb or .rpm file. Nothing else is written."""
    if package.suffix == ".deb":
        argv, files = [find_program("dpkg-deb"), "--fsys-tarfile"], _tar_files
    else:
        argv, files = [find_program("rpm2cpio")], _cpio_files
    process = spawn([*argv, str(package)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    with ending(process):
        assert process.stdout
        try:
            for name, content in files(process.stdout):
                if content and (match := _IMAGE.search(name)):
                    return match[1] or match[2], content
        except tarfile.TarError:
            raise ValueError("the package is damaged") from None
    raise ValueError("the package holds no kernel image")


def _download(
    manager: str, package: str, architecture: str, cache: Path, cancelled: Callable[[], bool]
) -> Path:
    with tempfile.TemporaryDirectory(prefix="download-", dir=cache) as folder:
        done = _fetch(manager, package, architecture, folder, cancelled)
        fetched = [path for path in Path(folder).rglob("*") if path.suffix in (".deb", ".rpm")]
        if done.status or not fetched:
            raise ValueError(done.complaint)
        release, image = image_in(max(fetched))
    target = cache / f"vmlinuz-{release}"
    replace_file(str(target), bootable(image, architecture), 0o644)
    return target


def download_kernel(
    manager: str,
    architecture: str,
    cache: Path,
    say: Callable[[str], None],
    cancelled: Callable[[], bool],
) -> Path:
    problem = f"{manager} knows no kernel package"
    with as_user_error(
        OSError,
        f"Cannot store a kernel in {cache}",
        "Set XDG_CACHE_HOME to a folder with room, or name a kernel with --kernel.",
    ):
        cache.mkdir(parents=True, exist_ok=True)
        for package in _packages(manager, architecture):
            say(f"Downloading {package}.")
            try:
                return _download(manager, package, architecture, cache, cancelled)
            except ValueError as error:
                problem = printable(str(error)).rstrip(".")
                say(f"Cannot use {package}: {problem}.")
    raise RttuneError(
        f"Cannot download a kernel: {problem}.",
        f"Run 'sudo {_REFRESH[manager]}' and try again, or name a kernel with --kernel.",
    )
