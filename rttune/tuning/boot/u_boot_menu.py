"""The settings of u-boot-update, which writes extlinux.conf anew for every kernel."""

import posixpath
import re

from rttune.host.base import Host
from rttune.tuning.boot import shell_block, shell_variables
from rttune.tuning.boot.arguments import Edit
from rttune.tuning.boot.kernel_lines import KERNEL_CMDLINE
from rttune.tuning.boot.text_files import files_in, read_text, without_block

U_BOOT_DEFAULTS = "/etc/default/u-boot"
U_BOOT_DROP_IN = "/etc/u-boot-menu/conf.d/zz-rttune.conf"
U_BOOT_FOLDERS = ("/etc/u-boot-menu", "/usr/share/u-boot-menu/conf.d")
_ADDER = r"""rttune_add() {
    rttune_line=" $U_BOOT_PARAMETERS "
    case "${rttune_line%%" $2"*} " in *" $1 "*) return 0 ;; esac
    U_BOOT_PARAMETERS=$(rttune_insert "$U_BOOT_PARAMETERS" "$@")
}
# u-boot-update falls back on these only while the variable is empty.
if [ -z "${U_BOOT_PARAMETERS-}" ] && [ -f /etc/kernel/cmdline ]; then
    rttune_line=$(cat /etc/kernel/cmdline)
    U_BOOT_PARAMETERS=$(printf %s "$rttune_line" |
        command sed -e 's/root=[^[:space:]]*//' -e 's/^[[:space:]]*//')
    [ -n "${U_BOOT_ROOT-}" ] ||
        U_BOOT_ROOT=$(printf %s "$rttune_line" | command sed -re 's/.*(root=[^[:space:]]*).*/\1/')
fi
rttune_stock=${U_BOOT_PARAMETERS:-ro quiet}
U_BOOT_PARAMETERS=$(rttune_filter "$rttune_stock")
"""
_SPARE_RESCUE = r"""rttune_tuned=$U_BOOT_PARAMETERS
# Rescue labels have no variable of their own: u-boot-update pipes the line through a sed that
# drops "quiet". That sed gets the line without rttune's changes.
sed() {
    if [ "$*" = '-e s| quiet||' ] && [ "$U_BOOT_PARAMETERS" = "$rttune_tuned" ]; then
        cat >/dev/null
        printf '%s\n' "$rttune_stock" | command sed "$@"
    else
        command sed "$@"
    fi
}
"""


def _stock_variables(host: Host) -> dict[str, str]:
    folders = (U_BOOT_FOLDERS[1], posixpath.dirname(U_BOOT_DROP_IN))
    paths = [U_BOOT_DEFAULTS, *(path for one in folders for path in files_in(host, one, ".conf"))]
    return shell_variables.values(without_block(read_text(host, path)) for path in paths)


def is_switched_on(host: Host) -> bool:
    return _stock_variables(host).get("U_BOOT_UPDATE", "") in ("", "true")


def source(host: Host) -> str:
    """The file that takes rttune's block."""
    return U_BOOT_DROP_IN if any(map(host.exists, U_BOOT_FOLDERS)) else U_BOOT_DEFAULTS


def render(edit: Edit, sized_pages: bool) -> str:
    return shell_block.render(edit, _ADDER, sized_pages) + _SPARE_RESCUE


def parameters(host: Host, block: str) -> str:
    """U_BOOT_PARAMETERS with this block, which may be none. That of 1.0.0 held the whole line."""
    if whole := re.match("U_BOOT_PARAMETERS=", block) and shell_variables.values([block]):
        return whole["U_BOOT_PARAMETERS"]
    fallback = re.sub(r"root=\S*", "", read_text(host, KERNEL_CMDLINE)).strip() or "ro quiet"
    stock = _stock_variables(host).get("U_BOOT_PARAMETERS") or fallback
    return shell_block.edit_in(block).on_line(stock)
