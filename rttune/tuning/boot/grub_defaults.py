"""/etc/default/grub, and the shell that rttune adds after it."""

import posixpath

from rttune.facts.cmdline import split_words
from rttune.host.base import Host
from rttune.host.redaction import public_line
from rttune.tuning.boot import shell_block, shell_variables
from rttune.tuning.boot.arguments import Edit, Manual
from rttune.tuning.boot.text_files import files_in, own_block, read_text, without_block

DEFAULTS = "/etc/default/grub"
DROP_IN = "/etc/default/grub.d/zz-rttune.cfg"
# For Red Hat's tools, which read that variable alone, where the file did not set it.
EMPTY_ASSIGNMENT = 'GRUB_CMDLINE_LINUX=""  # rttune: added\n'
_VARIABLES = "GRUB_CMDLINE_LINUX(?:_DEFAULT)?"
_ADDER = r"""# Add the words $1 in front of the text $2, or at the end, unless they are there.
rttune_add() {
    rttune_line=" $GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT "
    case "${rttune_line%%" $2"*} " in *" $1 "*) return 0 ;; esac
    case " $GRUB_CMDLINE_LINUX " in
        *" $2"*) GRUB_CMDLINE_LINUX=$(rttune_insert "$GRUB_CMDLINE_LINUX" "$@") ;;
        *) GRUB_CMDLINE_LINUX_DEFAULT=$(rttune_insert "$GRUB_CMDLINE_LINUX_DEFAULT" "$@") ;;
    esac
}
GRUB_CMDLINE_LINUX=$(rttune_filter "${GRUB_CMDLINE_LINUX-}")
GRUB_CMDLINE_LINUX_DEFAULT=$(rttune_filter "${GRUB_CMDLINE_LINUX_DEFAULT-}")
"""


def check_quoting(text: str) -> None:
    for match in shell_variables.assignments(text, _VARIABLES):
        rest = match[3].strip()
        if rest and not rest.startswith(("#", ";", "&&", "||")):
            line = text.count("\n", 0, match.end(2)) + 1
            raise Manual(
                f"line {line} of {DEFAULTS} has a misplaced quote, which leaves "
                f"'{public_line(rest)[:80]}' outside {match[1]}; correct that first"
            )


def editable(text: str) -> str:
    """The file with a GRUB_CMDLINE_LINUX that can be edited in place."""
    found = list(shell_variables.assignments(text, _VARIABLES))
    if not all(shell_variables.is_plain(match[2]) for match in found):
        raise Manual(f"{DEFAULTS} computes the command line in a way that rttune cannot edit")
    if any(match[1] == "GRUB_CMDLINE_LINUX" for match in found):
        return text
    return text + ("" if text.endswith("\n") else "\n") + EMPTY_ASSIGNMENT


def render(edit: Edit, sized_pages: bool) -> str:
    return shell_block.render(edit, _ADDER, sized_pages)


def present_edit(host: Host) -> Edit:
    blocks = (own_block(read_text(host, path)) for path in (DROP_IN, DEFAULTS))
    return shell_block.edit_in(next(filter(None, blocks), ""))


def stock_arguments(host: Host) -> tuple[str, str]:
    """What the user's files give a normal entry and a recovery entry, spaced as in grub.cfg."""
    paths = [DEFAULTS, *files_in(host, posixpath.dirname(DROP_IN), ".cfg")]
    found = shell_variables.values(without_block(read_text(host, path)) for path in paths)
    always, normal = (found.get(f"GRUB_CMDLINE_LINUX{end}", "") for end in ("", "_DEFAULT"))
    return f"{always} {normal}".replace("\n", " "), always.replace("\n", " ")


def arguments_with(host: Host, edit: Edit) -> tuple[str, str]:
    """Like ``stock_arguments``, after a block that adds to the end of the line."""
    both, always = stock_arguments(host)
    if edit == Edit():
        return both, always
    first, second = (
        Edit(edit.remove).on_words(split_words(text)) for text in (always, both[len(always) :])
    )
    added = Edit(groups=edit.groups).on_words([*first, *second])[len(first) :]
    return f"{' '.join(first)} {' '.join(added)}", " ".join(first)


def for_recovery(edit: Edit, arguments: str) -> Edit:
    """The block adds to GRUB_CMDLINE_LINUX only what must precede a word that is in it."""
    words = Edit(edit.remove).on_words(split_words(arguments))
    sized = any(word.startswith("hugepagesz=") for word in words)
    early = (
        group
        for group in edit.groups
        if "--" in words or (sized and group[0].startswith("hugepages="))
    )
    return Edit(edit.remove, tuple(early))
