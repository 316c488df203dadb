"""Keep a lab VM up for debugging: ``python -m tests.lab.shell``."""

import argparse
import shlex
import signal
from contextlib import closing, suppress

from tests.lab.image import KERNELS, LOADERS
from tests.lab.install import install
from tests.lab.machine import Machine


def main() -> None:
    parser = argparse.ArgumentParser(description="Boot a lab VM and keep it up until Ctrl-C.")
    parser.add_argument("--kernel", choices=KERNELS)
    parser.add_argument("--loader", choices=LOADERS, default="grub")
    parser.add_argument("--cpus", type=int, default=4)
    parser.add_argument("--install", action="store_true", help="install this checkout first")
    options = parser.parse_args()

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        closing(Machine(options.kernel, loader=options.loader, cpus=options.cpus)) as vm,
    ):
        if options.install:
            install(vm)
        print(shlex.join(vm.ssh_command(terminal=False)).replace(" -T ", " "), flush=True)
        vm.wait_for_exit()


if __name__ == "__main__":
    main()
