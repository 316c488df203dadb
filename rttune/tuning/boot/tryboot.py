"""Whether a Raspberry Pi can boot other arguments once, through its firmware's tryboot flag."""

from rttune.host.base import Host
from rttune.tuning.boot.arguments import Manual
from rttune.tuning.boot.text_files import own_block, read_text

HOW_TO_START = "Start the trial with: reboot '0 tryboot'"


def check_tryboot(host: Host, folder: str, config: list[str], autoboot: list[str]) -> None:
    """Raises Manual. The lists are the lines of config.txt and autoboot.txt in ``folder``."""
    tryboot = f"{folder}/tryboot.txt"
    if "tryboot_a_b=1" in autoboot or "[tryboot]" in config:
        raise Manual("this system uses tryboot for its own updates")
    if host.exists(tryboot) and not own_block(read_text(host, tryboot)):
        raise Manual(f"{tryboot} is already in use")
