"""A machine with a simulated loader, and what it takes to compare it with another."""

import shutil

from tests.support.box import Box
from tests.support.loaders import LOADERS
from tests.support.simulated import Killed
from tests.tuning.boot.conftest import Machine


def make(folder, name, like=None):
    folder.mkdir()
    box = Box(folder)
    machine = Machine(box)
    machine.loader = LOADERS[name](box, machine.host)
    if like:
        shutil.rmtree(folder)
        shutil.copytree(like.box.root, folder, symlinks=True)
        machine.loader.attach(machine.host)
    else:
        box.write("/proc/sys/kernel/osrelease", "6.1.0-rt")
        box.write("/proc/sys/kernel/random/boot_id", "1")
        box.mkdir("/etc")
        machine.loader.install()
        box.write("/proc/cmdline", machine.loader.boot())
    return machine


def files(machine):
    state = machine.host.state()
    return [
        (path, line)
        for path, one in sorted(state.items())
        if not path.startswith(("/proc", "/sys/dev"))
        for line in ([one[0], *one[1].split(b"\n")] if isinstance(one, tuple) else [one])
    ]


def on_both(pair, action, *arguments):
    for machine in pair:
        getattr(machine.loader, action)(*arguments)


def killed_at(machine, limit, action):
    def kill(*_):
        if len(machine.host.effects) >= limit:
            raise Killed

    machine.host.effects, machine.host.before_effect = [], kill
    try:
        action()
    except Killed:
        return True
    finally:
        machine.host.before_effect = lambda *_: None
    return False
