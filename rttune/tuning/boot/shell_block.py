"""The shell that edits a generator's variables each time it runs, after the user's own files."""

import json
import shlex

from rttune.facts.cmdline import parse_argument, split_words
from rttune.tuning.boot.arguments import Edit, find_run

_RECORD = "# edit: "
_FUNCTIONS = r"""rttune_filter() (
    set -f
    kept='' word='' for_init=''
    for part in $1; do
        word="${word:+$word }$part"
        quotes=$(printf %s "$word" | tr -cd '"')
        [ $((${#quotes} % 2)) = 0 ] || continue
        [ "$word" != -- ] || for_init=yes
        if [ -n "$for_init" ] || ! rttune_unwanted "$(printf %s "$word" | tr -d '"')"; then
            kept="${kept:+$kept }$word"
        fi
        word=''
    done
    printf %s "$kept${word:+ $word}"
)
rttune_insert() (
    line="${1:+ $1} "
    head=${line%%" $3"*}
    line="${head% } $2${line#"$head"}"
    line=${line# }
    printf %s "${line% }"
)
"""


def _case_pattern(removal: str) -> str:
    name, value, _ = parse_argument(removal)
    pattern = "[-_]".join(shlex.quote(part) for part in name.split("_"))
    if value == "*":
        return f"{pattern} | {pattern}=*"
    return pattern if value is None else f"{pattern}={shlex.quote(value)}"


def for_shell(edit: Edit, line: str) -> Edit:
    """The shell compares text, so it would miss a group that is there in another spelling."""
    kept = Edit(edit.remove).on_words(split_words(line))
    groups = tuple(
        group
        for group in edit.groups
        if (at := find_run(kept, group)) is None or tuple(kept[at : at + len(group)]) == group
    )
    return Edit(edit.remove, groups)


def render(edit: Edit, adder: str, sized_pages: bool) -> str:
    """``adder`` filters the variables and defines rttune_add.

    ``sized_pages``: the line has a hugepagesz=, which a lone hugepages= must not follow.
    """
    removals = [text for text in edit.remove if parse_argument(text).name != "root"]
    cases = "".join(f"        {_case_pattern(text)}) return 0 ;;\n" for text in removals)
    additions = ""
    for group in edit.groups:
        ahead = "hugepagesz=" if sized_pages and group[0].startswith("hugepages=") else "-- "
        additions += f"rttune_add {shlex.quote(' '.join(group))} '{ahead}'\n"
    return (
        "# Kernel arguments from 'rttune apply'. Undoing it takes them out again.\n"
        f"{_RECORD}{json.dumps({'remove': edit.remove, 'add': edit.groups})}\n"
        f'rttune_unwanted() {{\n    case "$1" in\n{cases}    esac\n    return 1\n}}\n'
        f"{_FUNCTIONS}{adder}{additions}"
    )


def edit_in(block: str) -> Edit:
    """Empty for no block, or one that does not say."""
    try:
        record = json.loads(block.partition(_RECORD)[2].partition("\n")[0])
        return edit_from(record["remove"], record["add"])
    except (ValueError, KeyError, TypeError):
        return Edit()


def edit_from(remove: list[str], groups: list[list[str]]) -> Edit:
    return Edit(tuple(map(str, remove)), tuple(tuple(map(str, one)) for one in groups if one))
