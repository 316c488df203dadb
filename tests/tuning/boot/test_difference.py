import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rttune.tuning.boot import shell_variables
from rttune.tuning.boot.arguments import Edit
from rttune.tuning.boot.difference import difference
from rttune.tuning.boot.kernel_lines import edited, lines_in
from rttune.tuning.boot.text_files import with_block, without_block

WORDS = ["ro", "a=1", "a=2", 'd="e f"', "quiet", "hugepagesz=2M", "hugepages=4", "--"]
SPACED = st.tuples(st.sampled_from([" ", "  ", "\t"]), st.sampled_from(WORDS))
LINES = st.lists(SPACED, max_size=6, unique_by=lambda pair: pair[1]).map(
    lambda pairs: "root=x" + "".join(map("".join, pairs))
)
EDITS = st.builds(
    Edit,
    st.lists(st.sampled_from(["a=*", "d=*", "quiet", "hugepages=*", "hugepagesz=*"])).map(tuple),
    st.lists(st.sampled_from([("a=1",), ("x",), ("hugepagesz=1G", "hugepages=4")])).map(tuple),
)


@given(LINES, EDITS)
def test_undoing_an_edit_gives_the_line_back_however_often(line, edit):
    change = difference(line, tuned := edit.on_line(line))
    assert change.undone(tuned) == line
    assert change.undone(line) == line


def test_a_removed_word_returns_behind_its_neighbour():
    change = difference("ro quiet splash", "ro splash isolcpus=3")
    assert change.undone("first ro splash isolcpus=3 last") == "first ro quiet splash last"


@given(st.text("a\n#", max_size=6))
def test_a_block_leaves_no_trace(text):
    assert without_block(with_block(with_block(text, "one\n"), "two\n")) == text


PATHS = ["/boot/grub/grub.cfg", "/etc/default/grub", "/etc/kernel/cmdline", "/boot/cmdline.txt"]
PATHS += ["/boot/extlinux/extlinux.conf", "/boot/loader/entries/a.conf"]
PARTS = [*"\n \"'\\#", "ro", "linux ", "label ", "append ", "options ", "GRUB_CMDLINE_LINUX="]


@given(st.sampled_from(PATHS), st.lists(st.sampled_from(PARTS)).map("".join))
def test_the_lines_of_any_text_do_not_overlap(path, text):
    ends = [end for line in sorted(one[2:4] for one in lines_in(path, text)) for end in line]
    assert ends == sorted(ends)
    assert edited(path, text, Edit()) == text


@pytest.mark.parametrize(
    "text",
    [
        'V="a $W b"',
        "W=x\nV='$W'\"${W}\"y\\ z",
        'V=a\nexport V="$V \\\n b=\\"c d\\"" # note',
        'W=x\nV="${V:+$V }${U:-u} ${W:-w}"',
        'V=a\n#V=b\nV="$V \\$kept"',
    ],
)
def test_variables_are_read_as_the_shell_does(text):
    script = f'{text}\nprintf %s "$V"'
    shell = subprocess.check_output(["/bin/sh", "-c", script], env={}, text=True)
    assert shell_variables.values([text])["V"] == shell
