import random
import subprocess

import pytest

from rttune.tuning.boot.arguments import Manual
from rttune.tuning.boot.systemd_boot_menu import SystemdBootMenu
from rttune.tuning.boot.version_order import systemd_key
from tests.support.loaders import MACHINE_ID, SystemdBoot
from tests.support.packages import packaged, with_libraries
from tests.support.stock import reboot, stock_host

OLD, NEW = f"{MACHINE_ID}-6.12.0-rt", f"{MACHINE_ID}-6.13.0-rt"


def test_versions_compare_as_in_systemd():
    program, chance = packaged("/usr/bin/systemd-analyze"), random.Random(1)
    pieces = [*"~-^.+_", "0", "01", "1", "10", "a", "B", "rt", ".conf"]
    pairs = [("arch.conf", "arch-rt.conf"), ("6.1.0-9-amd64", "6.1.0-9-rt-amd64")]
    for _ in range(150):
        start, one, other = ("".join(chance.choices(pieces, k=chance.randint(0, 3))) for _ in "abc")
        pairs.append((start + one, start + other))
    for one, other in pairs:
        command = [program, "compare-versions", "--", one, other]
        done = subprocess.run(command, env=with_libraries(), capture_output=True, check=False)
        ours = (systemd_key(one) > systemd_key(other)) - (systemd_key(one) < systemd_key(other))
        assert ours == {0: 0, 11: 1, 12: -1}[done.returncode], (one, other)


@pytest.mark.parametrize(
    "entries",
    [
        {"arch": "", "arch-rt": "", "arch-fallback": ""},
        {"B": "", "a": ""},
        {"a": "sort-key z", "z": ""},
        {"a": "sort-key a", "z": "sort-key b"},
        {"a": "sort-key a\nversion 6.10", "z": "sort-key a\nversion 6.10~rc1"},
        {"a": "sort-key a\nmachine-id 1\nversion 1", "z": "sort-key a\nmachine-id 2\nversion 2"},
        {"z": "version 1", "a": "version 2"},
        {"a+3": "", "a+2-1": "", "a+2-2": "", "z+0-3": ""},
    ],
)
def test_the_order_of_the_menu(box, entries):
    for name, keys in entries.items():
        box.write(f"/efi/loader/entries/{name}.conf", f"linux /vmlinuz\n{keys}")
    found = [entry.path for entry in SystemdBootMenu(box.host()).entries()]
    assert found == [f"/efi/loader/entries/{name}.conf" for name in entries]


@pytest.fixture
def host(box):
    host = stock_host(box, "systemd-boot")
    host.loader.update_kernel("6.13.0-rt")
    return host


def test_an_entry_whose_kernel_is_gone_is_passed_over(box, host):
    box.remove(f"/boot/efi/{MACHINE_ID}/6.13.0-rt")
    assert SystemdBootMenu(host).default().id == OLD


def test_a_quoted_default(box, host):
    box.write("/boot/efi/loader/loader.conf", f'default "{OLD}.conf"\r')
    assert SystemdBootMenu(host).default().id == OLD


def test_with_hidden_variables_the_running_entry_is_the_evidence(box, host):
    menu = SystemdBootMenu(host)
    assert not menu.doubt()
    box.remove("/sys/firmware/efi/efivars")
    assert f"{NEW}, or perhaps {OLD}" in menu.doubt()
    reboot(host)
    assert (menu.default().id, menu.doubt()) == (NEW, "")


def test_a_hidden_saved_entry_is_the_running_one(box, host):
    box.remove("/sys/firmware/efi/efivars")
    box.write("/boot/efi/loader/loader.conf", "default @saved")
    menu = SystemdBootMenu(host)
    assert (menu.default().id, menu.doubt()) == (OLD, "")


def test_a_hidden_choice_between_two_installations_is_left_to_a_person(box, host):
    box.remove("/sys/firmware/efi/efivars")
    box.write("/boot/efi/other", "kernel")
    box.write(
        f"{SystemdBoot.ENTRIES}/x.conf", "linux /other\ninitrd /x.img\noptions root=/dev/sdb1"
    )
    box.write("/proc/cmdline", r"initrd=\x.img root=/dev/sdb1")
    with pytest.raises(Manual, match=f"{NEW} or x: .* set-default"):
        SystemdBootMenu(host).default()
