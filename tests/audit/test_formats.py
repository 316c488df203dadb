import re
import subprocess
import sys
from datetime import date, datetime, timezone
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from rttune.audit.profile import Waiver, build_profile, profile_hash
from rttune.audit.profile_files import merge_settings
from rttune.audit.results import WEIGHTS, WORST_FIRST
from rttune.audit.views.junit import audit_junit
from rttune.audit.views.markdown import audit_markdown
from rttune.audit.views.profiles import describe_budget
from rttune.audit.views.prometheus import audit_prometheus
from rttune.cli.audit import FORMATS
from rttune.render.escaping import prometheus_label
from rttune.text import printable
from rttune.ticket.audit_formats import renderers
from rttune.ticket.evidence import Evidence
from rttune.ticket.views.summary import ticket_markdown
from rttune.tuning.journal import Transaction, read_journal
from rttune.tuning.subject import open_subject
from tests.support.box import Box
from tests.support.cli import run, run_json, statuses
from tests.support.runs import emulated_run, make_run
from tests.support.stock import apply

NOON = datetime(2026, 1, 2, 12, tzinfo=timezone.utc)
SEVEN_NINES = {"latency": {"percentile": 99.99999}}
ODD_NAME = '=<script>|"\\\x1b\n# *x*'
LABEL = r'"((?:[^"\\\n]|\\["\\n])*)"'


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    return open_subject(Box(tmp_path_factory.mktemp("root")).host()).audit()


def changed(audit, *changes):
    """One result for each set of fields."""
    pairs = zip(audit.results, changes, strict=False)
    return audit._replace(results=[result._replace(**fields) for result, fields in pairs])


def rendered_lines(markdown):
    """What a reader sees. Anything but text and rttune's own bold labels is a fault."""
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)
    lines = [token.children for token in tokens if token.type == "inline"]
    assert not [token for token in tokens if token.type in ("html_block", "code_block", "fence")]
    assert {part.type for line in lines for part in line} <= {"text", "strong_open", "strong_close"}
    return ["".join(part.content for part in line) for line in lines]


def samples(text):
    found = {}
    for line in text.splitlines():
        if not line.startswith("# "):
            match = re.fullmatch(rf"(rttune_\w+(?:\{{(?:\w+={LABEL},?)+\}})?) (\d+)", line)
            assert match and match[1] not in found, line
            found[match[1]] = int(match[3])
    return found


def outcome(case):
    return next((e.tag for e in case if e.tag in ("failure", "error", "skipped")), "passed")


def test_the_command_offers_every_format():
    assert tuple(renderers()) == FORMATS


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.md", "# Real"), ("a.html", "<!doctype"), ("a.xml", "<?xml"), ("a.prom", "# HELP")],
)
def test_the_extension_picks_the_format_and_the_exit_code_stays(box, tmp_path, name, start):
    box.add_task(50, "<script>|\x1b")
    result = run("audit", "-o", tmp_path / name, host=box.host())
    text = (tmp_path / name).read_text()
    assert (result.exit_code, result.stdout) == (1, "")
    assert text.lower().startswith(start.lower()) and text.endswith("\n")
    assert "<script>" not in text and "\x1b" not in text
    assert ("script" in text) == (name != "a.prom")


@pytest.mark.parametrize("format_name", ["table", "json"])
def test_the_common_formats_load_none_of_the_others(box, format_name):
    code = (
        "import sys; from rttune.cli.commands import rttune\n"
        "rttune(sys.argv[1:], standalone_mode=False)\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    arguments = ["audit", "--from", box.root, "--format", format_name]
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    loaded = set(done.stderr.split())
    assert "rttune.audit.runner" in loaded
    assert not loaded & {"jinja2", "xml.etree.ElementTree", "rttune.ticket.audit_formats"}
    assert not loaded & {"rich", "pydantic", "plumbum", "tomlkit", "textual", "psutil", "logging"}


def test_markdown_lists_what_passes_only_with_all(box):
    wanted = statuses(run_json("audit", host=box.host()))
    short = run("audit", "--format", "markdown", host=box.host()).stdout
    full = run("audit", "--format", "markdown", "--all", host=box.host()).stdout
    findings = {check for check, status in wanted.items() if status in ("fail", "warn", "unknown")}
    assert set(re.findall(r"^### \w+: (\S+)", short, re.M)) == findings
    assert "| pass |" not in short
    assert set(wanted) - findings <= set(rendered_lines(full))


@pytest.mark.parametrize("status", ["fail", "pass"])
def test_a_name_stays_text_in_markdown(audit, status):
    odd = changed(audit, {"status": status, "found": ODD_NAME})
    assert any(line.endswith(printable(ODD_NAME)) for line in rendered_lines(audit_markdown(odd)))


def test_a_ticket_holds_what_a_reviewer_asks_for(host):
    apply(host)
    audit = open_subject(host).audit()
    runs = [emulated_run(), make_run([(4, 10)], 4, label=ODD_NAME, representative=True)]
    text = ticket_markdown(Evidence(audit, "2026-01-02T12:00:00Z", None, runs, read_journal(host)))
    lines = rendered_lines(text)
    assert f"Readiness: {audit.readiness}/100, {audit.counts['unknown']} unknown" in lines
    assert f"Profile: kvm-host, SHA-256 {profile_hash(audit.case.profile)}" in lines
    kernel = host.box.read("/proc/sys/kernel/osrelease")
    assert f"kernel {kernel}" in text and "2026-01-02 12:00 UTC" in text
    assert "| trial | fail | no: The guest was emulated. | max 120 us | 50 us |" in text
    assert lines[lines.index(printable(ODD_NAME)) + 1 :][:2] == ["pass", "yes"]
    assert re.search(r"\| 1 \| .* \| applied \| kvm-host, \d+ changes \| \w+\.", text)


def test_a_ticket_is_bounded_and_keeps_what_matters_most(audit):
    long = "x" * 10_000
    warning = {"status": "warn", "impact": "minor", "found": long}
    waived = {"status": "waived", "waiver": Waiver(long, None)}
    expired = warning | {"waiver": Waiver("lapsed", date(2001, 1, 1))}
    unknown = {"status": "unknown", "impact": "critical", "found": "cannot be read"}
    bad = changed(audit, *[warning] * 40, *[waived] * 20, expired, unknown)
    history = [
        Transaction(n, "boot" if n > 1 else "apply", "2026-01-02T12:00", None, 0, long, True)
        for n in range(1, 501)
    ]
    runs = [make_run(label=long, caveats=(long,))] * 100
    text = ticket_markdown(Evidence(bad, None, None, runs, history))
    assert len(text.splitlines()) <= 60 and len(text) < 5000
    assert "cannot be read" in text and "2001-01-01, expired" in text and "\n| 1 |" in text
    left_out = re.findall(r"Not shown: (.*)\.", text)
    assert left_out == ["36 warn", "18 more waivers", "97 older runs", "497 more journal records"]


def test_a_percentile_of_seven_nines_is_not_rounded_to_all_samples(audit):
    assert "| p99.99999 " in ticket_markdown(Evidence(audit, runs=[make_run(percentile=99.99999)]))
    profile = build_profile("strict", merge_settings(audit.case.profile.settings, SEVEN_NINES))
    assert "for 99.99999% of samples" in describe_budget(profile)


def test_a_ticket_says_what_it_has_none_of(audit):
    text = ticket_markdown(Evidence(changed(audit, {"status": "pass"})))
    assert text.count("\nNone") == 4 and "Not shown" not in text


@pytest.mark.parametrize(
    ("status", "impact", "fail_on", "wanted"),
    [
        ("pass", "critical", "minor", "passed"),
        ("fail", "major", "major", "failure"),
        ("fail", "major", "critical", "skipped"),
        ("warn", "major", "major", "skipped"),
        ("warn", "minor", "minor", "failure"),
        ("pending", "minor", "major", "error"),
        ("unknown", "critical", "major", "error"),
        ("unknown", "major", "minor", "skipped"),
        ("waived", "critical", "minor", "skipped"),
        ("not-applicable", "critical", "minor", "skipped"),
        ("info", "minor", "minor", "skipped"),
    ],
)
def test_what_junit_makes_of_each_status(audit, status, impact, fail_on, wanted):
    xml = audit_junit(changed(audit, {"status": status, "impact": impact}), NOON, fail_on)
    assert outcome(ElementTree.fromstring(xml).find(".//testcase")) == wanted


@pytest.mark.parametrize("fail_on", WEIGHTS)
def test_junit_agrees_with_the_exit_code(box, fail_on):
    box.write("/sys/devices/virtual/workqueue/cpumask", "ff")
    options = ["--only", "isol.workqueues", "--fail-on", fail_on, "--format", "junit"]
    result = run("audit", *options, host=box.host())
    failures = int(ElementTree.fromstring(result.stdout).get("failures"))
    assert failures == result.exit_code == (fail_on != "critical")


def test_junit_has_a_suite_for_each_layer_and_right_totals(audit):
    root = ElementTree.fromstring(audit_junit(audit, NOON))
    placed = {case.get("name"): suite.get("name") for suite in root for case in suite[1:]}
    assert placed == {r.check.id: f"rttune.{r.check.layer}" for r in audit.results}
    for element in (root, *root):
        seen = [outcome(case) for case in element.iter("testcase")]
        totals = [int(element.get(name)) for name in ("tests", "failures", "errors", "skipped")]
        assert totals == [len(seen), *map(seen.count, ("failure", "error", "skipped"))]


@given(st.text(st.sampled_from("a<>&\"']\x00\x08\x1b\r\n\ufffe\uffff\udc80é"), min_size=1))
def test_any_finding_makes_well_formed_xml(audit, found):
    xml = audit_junit(changed(audit, {"status": "fail", "found": found}), NOON, "minor")
    failure = ElementTree.fromstring(xml.encode()).find(".//failure")
    assert failure.get("message") == f"fail: {printable(found)}"
    assert f"Found: {printable(found)}" in failure.text.splitlines()


def test_a_name_is_no_attachment_in_junit(audit):
    named = changed(audit, {"status": "pass", "found": "[[[ATTACHMENT|a.png]]"})
    assert "[[ATTACHMENT" not in audit_junit(named, NOON)


def test_the_metrics_say_what_the_audit_says(audit):
    found = samples(audit_prometheus(audit, NOON))
    assert found["rttune_audit_readiness"] == audit.readiness
    assert found["rttune_audit_timestamp_seconds"] == 1767355200
    assert found["rttune_audit_exit_code"] == 1
    for status in WORST_FIRST:
        assert found[f'rttune_audit_checks{{status="{status}"}}'] == audit.counts[status]
    assert {key for key, value in found.items() if value and "check_status" in key} == {
        f'rttune_check_status{{check="{r.check.id}",layer="{r.check.layer}",status="{r.status}"}}'
        for r in audit.results
    }


def test_a_new_finding_adds_no_series(audit):
    good = changed(audit, {"status": "pass", "impact": "minor"})
    bad = changed(audit, {"status": "fail", "impact": "critical", "found": ODD_NAME})
    assert list(samples(audit_prometheus(good, NOON))) == list(samples(audit_prometheus(bad, NOON)))


def test_readiness_is_absent_when_nothing_was_judged(audit):
    assert "readiness" not in audit_prometheus(changed(audit, {"status": "unknown"}), NOON)


@given(st.text('an"\\\n{},=\x1bé'))
def test_a_label_reads_back_as_its_text(text):
    inner = re.fullmatch(LABEL, prometheus_label(text))[1]
    assert re.sub(r'\\(["\\])', r"\1", inner) == printable(text)
