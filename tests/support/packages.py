"""Programs of Debian packages, installed or unpacked in the folder RTTUNE_TEST_PACKAGES."""

import os
from pathlib import Path

import pytest

UNPACKED = os.environ.get("RTTUNE_TEST_PACKAGES")


def packaged(path):
    """Skips the test if the file is missing."""
    for top in filter(None, (UNPACKED, "/")):
        if (file := Path(top, path.lstrip("/"))).exists():
            return file
    return pytest.skip(f"needs {path}")


def with_libraries():
    """An environment in which an unpacked program finds its unpacked libraries."""
    patterns = [f"usr/lib/*-linux-gnu/{name}" for name in ("", "systemd", "pulseaudio")]
    folders = [str(one) for p in patterns for one in Path(UNPACKED).glob(p)] if UNPACKED else []
    return os.environ | {"LD_LIBRARY_PATH": ":".join(folders)}
