"""Whether a Raspberry Pi can boot other arguments once, through its firmware's tryboot flag."""

import re

from rttune.facts import kernel
from rttune.facts.base import Facts
from rttune.host.base import Host
from rttune.tuning.boot.arguments import Manual
from rttune.tuning.boot.text_files import own_block, read_text

HOW_TO_START = "Start the trial with: reboot '0 tryboot'"


def _is_mainline(host: Host, config: list[str]) -> bool:
    """Only Raspberry Pi's own tree has the VCIO driver. Debian's hook sets upstream_kernel."""
    facts = Facts(host)
    if re.search(r"\b(rpt|rpi|raspi)\b|-v[678]l?\b", kernel.release(facts).text):
        return False
    has_vcio = kernel.built_with(facts, "BCM_VCIO")
    return "upstream_kernel=1" in config if has_vcio is None else not has_vcio


def check_tryboot(host: Host, folder: str, config: list[str], autoboot: list[str]) -> None:
    """Raises Manual. The lists are the lines of config.txt and autoboot.txt in ``folder``."""
    tryboot = f"{folder}/tryboot.txt"
    # The running kernel must pass the flag on. Up to 6.12 at least, neither mainline's firmware
    # driver nor its bcm2835_wdt looks at the argument of reboot, and Debian adds no patch.
    if _is_mainline(host, config):
        raise Manual(
            "a mainline kernel such as Debian's ignores reboot '0 tryboot', "
            "which takes one of Raspberry Pi's own kernels"
        )
    if "tryboot_a_b=1" in autoboot or "[tryboot]" in config:
        raise Manual("this system uses tryboot for its own updates")
    if host.exists(tryboot) and not own_block(read_text(host, tryboot)):
        raise Manual(f"{tryboot} is already in use")
