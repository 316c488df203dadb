"""Install this checkout in a guest that has no pip, laid out as pipx would."""

import hashlib
import shutil
import subprocess
import sys
import tempfile
import zipfile
from email import message_from_bytes
from pathlib import Path

from scripts.bundle.build import build_bundle
from tests.lab.cache import LabError, cache_dir, lock
from tests.lab.machine import Machine

CHECKOUT = Path(__file__).parents[2]
GUEST_PYTHON = "3.11"
GUEST_PLATFORMS = ("manylinux_2_28_x86_64", "manylinux_2_17_x86_64", "manylinux2014_x86_64")

# Standard input is the archive to unpack.
INSTALL_DEPENDENCIES = """
set -e
rm -rf "$venv"
python3 -m venv --without-pip "$venv"
tar -xzf - --no-same-owner -C "$site"
mkdir -p ~/.local/bin
cat >"$venv/bin/rttune" <<END
#!$venv/bin/python
import sys
from rttune.cli.main import main
sys.exit(main())
END
chmod 755 "$venv/bin/rttune"
ln -sf "$venv/bin/rttune" ~/.local/bin/rttune
"""
INSTALL_PROJECT = """
set -e
rm -rf "$site"/rttune "$site"/rttune-*.dist-info
tar -xzf - --no-same-owner -C "$site"
sync
"""


def install(vm: Machine) -> None:
    """Install for root in the quickest way that the machine's architecture has."""
    (install_bundle if vm.loader == "u-boot" else install_rttune)(vm)


def install_rttune(vm: Machine, user: str = "root", source: Path = CHECKOUT) -> None:
    """Put ``rttune`` on a user's PATH. A second call sends only rttune's own files."""
    with tempfile.TemporaryDirectory() as scratch:
        wheel = _build_wheel(source, Path(scratch))
        dependencies = _dependency_archive(_requirements(wheel))
        tree = Path(scratch, "site")
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(tree)
        project = _pack(tree)

    paths = f"venv=~/.local/pipx/venvs/rttune site=$venv/lib/python{GUEST_PYTHON}/site-packages\n"
    stamp = f'"$venv/{dependencies.name}.installed"'
    if vm.run(f"{paths}test -e {stamp}", check=False, user=user).returncode != 0:
        script = f"{paths}{INSTALL_DEPENDENCIES}touch {stamp}"
        vm.run(script, input=dependencies.read_bytes(), user=user)
    vm.run(paths + INSTALL_PROJECT, input=project, user=user)


def install_bundle(vm: Machine) -> None:
    """Install this checkout as a user without a network would, under /root/.local."""
    with tempfile.TemporaryDirectory() as scratch:
        architecture = vm.run("uname -m").stdout.strip()
        bundle = build_bundle(architecture, Path(scratch), [GUEST_PYTHON])
        vm.run("tar -xzf - -C /tmp", input=bundle.read_bytes())
    vm.run("sh /tmp/rttune-*/install.sh --prefix /root/.local", timeout=1800)


def _build_wheel(source: Path, folder: Path) -> Path:
    _pip("wheel", "--no-deps", "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


def _requirements(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        name = next(name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        declared = message_from_bytes(archive.read(name)).get_all("Requires-Dist", [])
    return sorted(line for line in declared if "extra ==" not in line)


def _dependency_archive(requirements: list[str]) -> Path:
    key = hashlib.sha256(repr((GUEST_PYTHON, requirements)).encode()).hexdigest()[:12]
    archive = cache_dir() / f"dependencies-{key}.tar.gz"
    with lock("dependencies"), tempfile.TemporaryDirectory(dir=cache_dir()) as scratch:
        if not archive.exists():
            tree, partial = Path(scratch, "site"), Path(scratch, "partial")
            _pip(
                *("install", "--target", tree, "--no-compile", "--only-binary=:all:"),
                *("--python-version", GUEST_PYTHON, "--implementation", "cp"),
                *(f"--platform={platform}" for platform in GUEST_PLATFORMS),
                *requirements,
            )
            shutil.rmtree(tree / "bin", ignore_errors=True)
            partial.write_bytes(_pack(tree))
            partial.rename(archive)
    return archive


def _pack(tree: Path) -> bytes:
    if python := _matching_python():
        _run(python, "-m", "compileall", "-q", "-j0", tree)
    return _run("tar", "-czf", "-", "--mode=u+rwX,go=rX", "-C", tree, ".")


def _matching_python() -> str | None:
    """Find an interpreter whose bytecode the guest accepts; the guest compiles very slowly."""
    if f"{sys.version_info.major}.{sys.version_info.minor}" == GUEST_PYTHON:
        return sys.executable
    # Not from PATH, where it may be a pyenv shim that refuses to run.
    return shutil.which(f"python{GUEST_PYTHON}", path="/usr/bin:/usr/local/bin")


def _pip(*arguments: str | Path) -> None:
    _run(sys.executable, "-m", "pip", "--quiet", *arguments)


def _run(*command: str | Path) -> bytes:
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode != 0:
        output = (result.stdout + result.stderr).decode(errors="replace")
        raise LabError(f"{' '.join(map(str, command))} failed:\n{output}")
    return result.stdout
