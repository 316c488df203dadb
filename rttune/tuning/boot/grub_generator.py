"""Running grub-mkconfig, and telling what its menu changes beyond rttune's arguments."""

import base64
import errno
import posixpath
from contextlib import suppress
from weakref import WeakKeyDictionary

from rttune.facts.cmdline import split_words
from rttune.host.background import long_wait
from rttune.host.base import Host, NoEvidence
from rttune.host.state import state_directory
from rttune.host.writable import Ownership, WritableHost
from rttune.tuning.boot.arguments import Edit
from rttune.tuning.boot.grub import Grub
from rttune.tuning.boot.grub_defaults import DEFAULTS, DROP_IN
from rttune.tuning.boot.kernel_lines import GRUB_CONFIGS, rewritten
from rttune.tuning.boot.menu_changes import grub_menu_changes
from rttune.tuning.boot.record import Record
from rttune.tuning.boot.text_files import encode, files_in, read_text
from rttune.tuning.settings import run_checked

_UNSHARE = "/usr/bin/unshare"
# For a mount namespace of its own, in which a copy in memory covers the folder. /boot is read-only
# there, so that no script of the generator can pass on arguments that nobody has agreed to yet.
REHEARSAL = """set -e
folder=$1 drop_in=$2 text=$3 boot=$4
shift 4
cd "$folder"
mount -n -t tmpfs rttune "$folder"
cp -a . "$folder"
cd /
mount -n -o rbind,ro "$boot" "$boot"
[ -d "${drop_in%/*}" ] || mkdir "${drop_in%/*}"
rm -f "$drop_in"
printf %s "$text" >"$drop_in"
"$@" >"$folder/.rttune-menu"
base64 "$folder/.rttune-menu"
"""

_printed: WeakKeyDictionary[Host, tuple[object, str]] = WeakKeyDictionary()
_rehearsed: WeakKeyDictionary[Host, tuple[object, str | None]] = WeakKeyDictionary()


def _inputs(host: Host, drop_in: str | None = None) -> object:
    """``drop_in`` stands in for the text of rttune's."""
    paths = [DEFAULTS, *GRUB_CONFIGS]
    for folder in (posixpath.dirname(DROP_IN), "/etc/grub.d"):
        paths += files_in(host, folder, "")
    texts = {}
    for path in paths:
        with suppress(NoEvidence):
            texts[path] = (host.mode(path), read_text(host, path))
    present = texts.pop(DROP_IN, (None, ""))[1]
    return texts, present if drop_in is None else drop_in, host.listdir("/boot")


def _command(host: Host, generator: str) -> tuple[str, ...]:
    """Unless told not to, Fedora's rewrites the BLS entries wherever its menu goes."""
    option = "--no-grubenv-update"
    knows = option in read_text(host, f"/usr/sbin/{generator}")
    return (generator, option) if knows else (generator,)


def coming_menu(host: Host, generator: str) -> str:
    """What the generator prints now. Raises OSError.

    It takes seconds, and an apply plans twice. A stale answer does no harm: the menu that is
    installed is generated afresh, and compared with this one.
    """
    if not isinstance(host, WritableHost):
        raise OSError(errno.EPERM, f"{generator} is not run for this plan")
    inputs = _inputs(host)
    if host not in _printed or _printed[host][0] != inputs:
        with long_wait():
            _printed[host] = inputs, run_checked(host, *_command(host, generator))
    return _printed[host][1]


def rehearsed_menu(host: Host, generator: str, drop_in: str) -> str | None:
    """What the generator prints once the drop-in has this text; None if that cannot be tried."""
    if not isinstance(host, WritableHost) or not host.exists(_UNSHARE):
        return None
    inputs = _inputs(host, drop_in)
    if host not in _rehearsed or _rehearsed[host][0] != inputs:
        _rehearsed[host] = inputs, _rehearse(host, generator, drop_in)
    return _rehearsed[host][1]


def _rehearse(host: WritableHost, generator: str, drop_in: str) -> str | None:
    folder = posixpath.dirname(DROP_IN)
    covered = folder if host.exists(folder) else posixpath.dirname(folder)
    shell = (_UNSHARE, "--mount", "--propagation", "private", "sh", "-c", REHEARSAL, "sh")
    arguments = (covered, DROP_IN, drop_in, "/boot", *_command(host, generator))
    with suppress(OSError, ValueError), long_wait():
        menu = base64.b64decode(run_checked(host, *shell, *arguments))
        return menu.decode("utf-8", "surrogateescape") or None
    return None


def checked_menu(host: WritableHost, generator: str, approved: str = "") -> bytes:
    """A new grub.cfg with valid syntax. The one in use is not touched.

    It is the approved one itself, if that was rehearsed with just the files that are there now.
    """
    scratch = f"{state_directory()}/grub.cfg"
    try:
        if _rehearsed.pop(host, None) == (_inputs(host), approved):
            host.put_file(scratch, encode(approved), Ownership(0o600))
        else:
            run_checked(host, *_command(host, generator), "-o", scratch)
        run_checked(host, generator.replace("mkconfig", "script-check"), scratch)
        return host.read_bytes(scratch) or b""
    finally:
        host.remove(scratch)
        host.remove(f"{scratch}.new")


def foreign_changes(grub: Grub, ours: Record, edit: Edit, old: str, new: str) -> tuple[str, ...]:
    """Between two menus, but for the words that rttune has set or that ``edit`` decides."""
    decided = Edit((*edit.remove, *(word for group in edit.groups for word in group)))

    def comparable(text: str) -> str:
        # As a program's output is decoded.
        text = encode(text).decode("utf-8", "backslashreplace")
        stock = ours.stripped(grub.host, grub.config, text)
        return rewritten(
            grub.config, stock, lambda line: " ".join(decided.on_words(split_words(line.text)))
        )

    if old == new or (old := comparable(old)) == (new := comparable(new)):
        return ()
    return grub_menu_changes(grub.menu(old), grub.menu(new))
