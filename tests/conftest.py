import os

import pytest
from hypothesis import settings

from tests.support.box import Box

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture
def box(tmp_path):
    return Box(tmp_path / "root")


@pytest.fixture(autouse=True)
def private_state(tmp_path, monkeypatch):
    monkeypatch.delenv("RTTUNE_STATE_DIR", raising=False)
    # A run that root stores would otherwise land in this machine's /var/lib/rttune.
    monkeypatch.setattr("rttune.host.state.SYSTEM_RUNS", str(tmp_path / "system-runs"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg-state"))


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """tests/support/power_cut.py takes over where it matters what is synced."""
    monkeypatch.setattr(os, "fsync", os.fstat)


@pytest.fixture
def host(box):
    """A stock machine that can be changed."""
    from tests.support.stock import stock_host

    return stock_host(box)
