import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rttune.audit.changes import KernelArguments, set_argument
from rttune.errors import RttuneError
from rttune.tuning.boot import grub_defaults, shell_block
from rttune.tuning.boot.arguments import Edit, Manual, combine
from rttune.tuning.boot.grub_menu import Menu

PAGES = KernelArguments(add=("hugepagesz=1G", "hugepages=4"))
MIXED = "hugepagesz=1G hugepages=2 hugepagesz=2M hugepages=4"


@pytest.mark.parametrize(
    ("line", "edits", "after"),
    [
        ("ro", [set_argument("a=1"), KernelArguments(remove=("a=*",))], "ro a=1"),
        ("ro", [PAGES, PAGES], "ro hugepagesz=1G hugepages=4"),
        (MIXED, [PAGES], f"{MIXED} hugepagesz=1G hugepages=4"),
        (MIXED, [KernelArguments(add=("hugepages=4",))], f"hugepages=4 {MIXED}"),
        ("a=0 -- a=2", [set_argument("a=1")], "a=1 -- a=2"),
        ("root=/dev/a ro", [KernelArguments(remove=("root=*", "ro"))], "root=/dev/a"),
        ('"a-b=c d"  ro', [set_argument('a_b="c d"')], '"a-b=c d"  ro'),
    ],
)
def test_editing_a_line(line, edits, after):
    assert combine(edits).on_line(line) == after


@pytest.mark.parametrize("word", ["a=$b", "a;b", "a b", 'a="b', "a\nb", "--", "root=/dev/b", ""])
def test_words_that_could_break_a_configuration_are_refused(word):
    with pytest.raises(RttuneError, match="does not write"):
        combine([KernelArguments(add=(word,))])


WORDS = ["ro", "a=1", "a=2", "b-c=1", 'd="e f"', "g=*", "root=/dev/a", "--", "h='i'"]
LINES = st.lists(st.sampled_from(WORDS), max_size=5).map(" ".join)
EDITS = st.builds(
    Edit,
    st.lists(st.sampled_from(["a=*", "b_c=1", "d=*", "ro", "root=*", "h='i'"])).map(tuple),
    st.lists(st.sampled_from([("a=1",), ("x", "y=2"), ('d="e f"',)]), unique=True).map(tuple),
)


@given(LINES, EDITS)
def test_an_edit_is_idempotent(line, edit):
    assert edit.on_line(edit.on_line(line)) == edit.on_line(line)


@given(LINES.filter(lambda line: "--" not in line), LINES, EDITS)
def test_the_drop_in_does_what_the_plan_says(always, normal, edit):
    block = grub_defaults.render(edit, sized_pages=False)
    script = f'set -eu\n{block}printf %s "$GRUB_CMDLINE_LINUX $GRUB_CMDLINE_LINUX_DEFAULT"'
    variables = {"GRUB_CMDLINE_LINUX": always, "GRUB_CMDLINE_LINUX_DEFAULT": normal}
    line = subprocess.check_output(["/bin/sh", "-c", script], env=variables, text=True)
    assert sorted(line.split()) == sorted(edit.on_line(f"{always} {normal}").split())
    assert edit.on_line(line) == line
    assert shell_block.edit_in(block) == edit


MENU = """load_env
set default="${saved_entry}"
function unused { linux /no; }
menuentry 'It'\\''s {new}' $menuentry_id_option 'simple' { linux /a x="1 2" $unset; } # }
submenu "Advanced" --id more {
  menuentry First --id=one { linux /b ro
  }
  menuentry Second --id two {
    linux /c \\
      rw
  }
}
"""


@pytest.mark.parametrize(
    ("saved", "boots"),
    [
        ("", ("/a", '"x=1 2"')),
        ("gone", ("/a", '"x=1 2"')),
        ("1>1", ("/c", "rw")),
        ("more>two", ("/c", "rw")),
        ("Advanced>First", ("/b", "ro")),
    ],
)
def test_the_default_entry_of_a_menu(saved, boots):
    assert Menu(MENU, {"saved_entry": saved}).image_and_line() == boots


@given(st.lists(st.sampled_from([*"{}\n;'\"\\$# ", "menuentry ", "linux ", "set ", "--id "])))
def test_a_menu_of_any_text_gives_an_entry_or_a_cause(parts):
    try:
        entry = Menu("".join(parts), {}).default()
    except Manual:
        return
    assert entry.linux
