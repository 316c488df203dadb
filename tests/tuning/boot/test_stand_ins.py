"""The simulated loaders that other tests rely on."""

import pytest

from tests.support.loaders import LOADERS, OSRELEASE
from tests.support.stock import changed_since, reboot, stock_host


@pytest.mark.parametrize("name", LOADERS)
def test_what_each_loader_keeps_and_drops(box, name):
    host = stock_host(box, name)
    loader, stock = host.loader, host.state()
    loader.regenerate()
    assert not changed_since(host, stock)
    loader.add_argument("kept=1")
    loader.update_kernel("6.100.0-rt")
    loader.edit_menu_by_hand("dropped=1")
    reboot(host)
    assert box.read(OSRELEASE) == "6.100.0-rt"
    assert {"quiet", "kept=1", "dropped=1"} <= set(box.read("/proc/cmdline").split())
    loader.regenerate()
    assert loader.boot() == box.read("/proc/cmdline").replace(" dropped=1", "")
