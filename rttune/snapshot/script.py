"""The shell script that takes a snapshot where there is no Python."""

import pkgutil
import shlex
import stat
from collections.abc import Iterable, Iterator

from rttune import __version__
from rttune.audit.catalogue import SITE_CHECKS, shipped_checks
from rttune.facts.base import Facts
from rttune.facts.kernel import OSRELEASE
from rttune.facts.sysctl_files import SYSCTL_PATTERNS
from rttune.host import dump, observations, redaction
from rttune.host.archive import MemoryTree
from rttune.host.state import SYSTEM_STATE, state_directory
from rttune.snapshot import filters
from rttune.snapshot.filters import lines, qemu, scripts, tables
from rttune.snapshot.paths import snapshot_allowlist
from rttune.tuning.boot.detect import CONFIG_PATTERNS
from rttune.tuning.boot.trial_traces import trial_path

_AWK_PARTS = tuple(
    f"capture_{part}.awk" for part in ("tar", "redaction", "scripts", "guests", "walk")
)
_ANY_RELEASE = "0.0-any"
_FILTER_PATTERNS = {
    redaction: "HARMLESS ARGUMENT_NAME KERNEL_WORD SWITCH VARIABLE LOCAL_PATH BLOCK_DEVICE "
    "SYSTEM_MOUNT JSON_STRING",
    filters: "BUILDER",
    qemu: "QEMU_OPTION QEMU_WITH_FIELDS QEMU_FIELD QEMU_ITEM",
    lines: "SYSCTL_SETTING",
    scripts: "BEGIN END KEPT_COMMENT GAP QUOTED UNQUOTED PIECE ASSIGNMENT LINE_VARIABLE "
    "KEPT_ASSIGNMENT KEYWORD LINUX COMMAND BEFORE_ENTRY_NAME",
    tables: "TELLING_UNIT",
}
_ESCAPES = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r", "\f": r"\f", "\v": r"\v"})


def capture_script() -> str:
    """``sh SCRIPT FILE`` writes the archive, and ``sh SCRIPT -`` prints it."""
    settings = {
        "FORMAT": dump.SNAPSHOT_FORMAT,
        "SYSTEM_STATE": SYSTEM_STATE,
        "SITE_CHECKS": SITE_CHECKS,
        "SAMPLE_S": str(observations.DEFAULT_SAMPLE_S),
        "REDACTED": redaction.REDACTED,
        "PROFILE_FILE": filters.PROFILE_FILE,
    }
    show_units = [
        f"systemctl show --property={observations.UNIT_PROPERTIES}",
        *observations.WATCHED_UNITS,
    ]
    beyond_a_shell = (
        observations.SMI_COUNT,
        observations.CPU_LATENCY_LIMIT,
        observations.DOMAINS,
        observations.CONTAINERS,
        observations.THREAD_ACTIVITY,
    )
    observed = (name for name in observations.ALL if name not in beyond_a_shell)
    parts = [
        f"# Made by rttune {__version__}.",
        *(f"export {name}={shlex.quote(value)}" for name, value in settings.items()),
        "\nshow_units() {\n    " + " \\\n        ".join(show_units) + "\n}",
        "\n# Of a path that ends in /, only the name is kept. RELEASE is the running kernel's."
        "\n# The command lines of QEMU and the paths of this machine's site checks are added.",
        _printing("allowlist", _patterns()),
        _printing("filters", _filter_table()),
        _printing("observations", (f"{dump.OBSERVED}/{name}" for name in observed)),
        _printing("awk_program", map(_shipped, _AWK_PARTS)),
    ]
    return _shipped("capture.sh").replace("# @GENERATED@\n\n", "\n".join(parts) + "\n")


def _patterns() -> list[str]:
    """The allowlist of a machine about which nothing is known, with blanks for the script."""
    tree = MemoryTree()
    tree.add(OSRELEASE, dump.Node(stat.S_IFREG), _ANY_RELEASE.encode())
    facts = Facts(dump.DumpHost(tree, "", "any machine"))
    patterns = [
        *snapshot_allowlist(shipped_checks(), facts).patterns,
        *CONFIG_PATTERNS,
        *SYSCTL_PATTERNS,
        "STATE" + trial_path().removeprefix(state_directory()),
    ]
    return sorted({pattern.replace(_ANY_RELEASE, "RELEASE") for pattern in patterns})


def _filter_rows() -> Iterator[tuple[str, ...]]:
    for module, names in _FILTER_PATTERNS.items():
        yield from (("pattern", name, getattr(module, name)) for name in names.split())
    yield from (("file", kind, paths) for paths, kind in filters.FILTER_OF.items())
    yield from (("words", commands, kept) for commands, kept in scripts.KEPT_WORDS.items())
    for kind, rules in lines.RULES.items():
        yield from (("line", kind, *rule) for rule in rules)


def _filter_table() -> list[str]:
    """The filters' patterns for awk: a row a line, with tabs between its fields."""
    return ["\t".join(field.translate(_ESCAPES) for field in row) for row in _filter_rows()]


def _printing(function: str, text: Iterable[str]) -> str:
    return "\n".join([f"{function}() {{", "    cat <<'END_OF_TEXT'", *text, "END_OF_TEXT", "}\n"])


def _shipped(name: str) -> str:
    content = pkgutil.get_data("rttune.snapshot", name)
    assert content is not None
    return content.decode()
