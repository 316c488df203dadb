"""What is planted in any captured file, or anywhere on a kernel line, reaches no output."""

import gzip
import json
import re
import tarfile

import pytest

from rttune.audit.catalogue import shipped_checks
from rttune.audit.changes import KernelArguments
from rttune.host.sources import open_dump
from rttune.latency.store import store_run
from rttune.snapshot import capture
from rttune.snapshot.filters import UNVETTED, filter_of
from rttune.snapshot.paths import COMMON_PATHS
from rttune.tuning.boot.detect import CONFIG_PATTERNS
from rttune.tuning.boot.plan import next_line, plan_boot
from tests.support.cli import run, run_json
from tests.support.grub import CONFIG, environment_block
from tests.support.loaders import LOADERS
from tests.support.runs import make_run
from tests.support.stock import apply, reboot, stock_host

PLANTED = ("plum7731", "482916", "192.0.2.", "5e:11:22", "deadbe77")
ARGUMENTS = (
    "plum7731 netroot=iscsi:chap:a@plum7731@192.0.2.51::::iqn luks.pin=482916 "
    "ip=192.0.2.41::192.0.2.1 smsc95xx.macaddr=02:00:5E:11:22:33 bcm2709.serial=0xdeadbe77 "
    "kvm.note=plum7731 kvm.note=deadbe77 rcu_nocbs=a@192.0.2.7"
)
NOTES = f"# {ARGUMENTS}\nsite_pin=482916\nsite plum7731 192.0.2.9\n"
QEMU = [
    *("/home/plum7731/qemu-kvm", "-name", "plc1,process=plum7731", "-append", "-plum7731"),
    *("-device", "e1000,mac=02:00:5e:11:22:33,romfile=/plum7731", "-display", "vnc=192.0.2.1:0"),
    *("-object", '{"qom-type":"tls-creds-psk","username":"plum7731"}', "-mem-path", "/plum7731"),
]
FILES = {
    "/proc/mounts": "/dev/sda1 / ext4 rw,x=plum7731 0 0\n/dev/sdb1 /srv/plum7731 xfs rw 0 0\n"
    "192.0.2.3:/a /mnt/plum7731 nfs rw 0 0\n/dev/disk/by-id/deadbe77 /home xfs rw 0 0",
    "/proc/swaps": "Filename Type Size Used Priority\n/srv/plum7731/swap file 1 0 -2",
    "/proc/version": "Linux version 6.12.0-rt (plum7731@deadbe77) #1 SMP",
    "/proc/50/cgroup": "0::/system.slice/sshd@1-192.0.2.1:22-192.0.2.2:9.service",
    "/sys/fs/cgroup/system.slice/srv-plum7731.mount/cpuset.cpus.partition": "member",
    "/etc/default/irqbalance": 'IRQBALANCE_ARGS="--policyscript=/plum7731 --oneshot"',
    "/etc/tuned/site/tuned.conf": "[main]\ninclude=realtime # plum7731\n[plum7731]",
    "/etc/sysctl.d/9.conf": "vm.stat_interval = 5 # plum7731\nkernel.domainname=plum7731",
    "/var/lib/kubelet/cpu_manager_state": '{"policyName":"none","entries":{"deadbe77":{}}}',
    "/boot/grub/custom.cfg": "password root plum7731\nset superusers=plum7731\n"
    "menuentry a --users plum7731 { linux (http,192.0.2.1)/v; initrd (tftp,192.0.2.1)/i; }\n"
    'if [ "$net_default_mac" = 02:00:5e:11:22:33 ]; then echo plum7731; fi',
}
PATTERNS = [
    pattern
    for pattern in (
        *COMMON_PATHS,
        *CONFIG_PATTERNS,
        *(path for check in shipped_checks().values() for path in check.reads),
    )
    if not pattern.startswith(("/proc/", "/sys/")) and not pattern.endswith("/")
]
# rttune's own record, and a list of names that a check reads whole.
WHOLE = ("/etc/rttune-boot.json", "/etc/tuned/active_profile")


def example(pattern):
    return pattern.replace("grub*", "grub").replace("*", "site").replace("[tT][oO][mM][lL]", "toml")


def append(box, path, text):
    old = box.path(path).read_text() + "\n" if box.path(path).exists() else ""
    box.write(path, old + text)


def plant(host):
    box = host.box
    host.loader.add_argument(ARGUMENTS)
    reboot(host, extra='pw="a plum7731" "b=c 482916" -- plum7731')
    box.add_task(70, "qemu-kvm", cmdline=QEMU, status="VmLck:\t0 kB")
    for path, text in FILES.items():
        if not path.startswith("/boot/") or box.path(path).parent.exists():
            box.write(path, text)
    append(box, "/proc/cpuinfo", "Serial\t: deadbe77\nBoard id\t: 482916")
    config = box.read("/boot/config-6.12.0-rt")
    config += f'\nCONFIG_CMDLINE="{ARGUMENTS}"\nCONFIG_KEY="plum7731"\n'
    box.write("/proc/config.gz", gzip.compress(config.encode()))
    box.write("/boot/config-6.12.0-rt", config)


def plant_in_every_file(box):
    for path in {example(pattern) for pattern in PATTERNS} - set(WHOLE):
        append(box, path, f"# {ARGUMENTS}" if path.endswith(".toml") else NOTES)


def leaks(**outputs):
    return [
        (name, word) for name, text in outputs.items() for word in PLANTED if word in text.lower()
    ]


def unpacked(path):
    if not tarfile.is_tarfile(path):
        return {str(path): path.read_text()}
    with tarfile.open(path) as archive:
        found = {"names": str([(member.name, member.linkname) for member in archive])}
        for member in filter(tarfile.TarInfo.isreg, archive):
            content = archive.extractfile(member).read()
            content = gzip.decompress(content) if member.name.endswith(".gz") else content
            found[member.name] = content.decode("latin-1")
    return found


def report_leaks(folder, *options, host=None):
    done = run("report", "-o", folder, *options, host=host)
    assert done.exit_code == 0, done.output
    return [one for path in folder.rglob("*.*") for one in leaks(**unpacked(path))]


def test_every_captured_file_has_a_filter_made_for_it():
    assert [pattern for pattern in PATTERNS if filter_of(example(pattern)) == UNVETTED] == []


def test_neither_kind_of_snapshot_holds_it(host, shell, tmp_path):
    plant(host)
    plant_in_every_file(host.box)
    run("snapshot", "-o", tmp_path / "s.tar", host=host)
    shell.capture(host.box.root)
    for path in (tmp_path / "s.tar", shell.archive):
        files = unpacked(path)
        assert {example(pattern)[1:] for pattern in PATTERNS} - set(files) <= {w[1:] for w in WHOLE}
        assert leaks(**files) == []
    assert run_json("audit", "--from", tmp_path / "s.tar") == run_json("audit", host=host)


@pytest.mark.parametrize("source", ["live", "dump"])
def test_no_audit_or_report_holds_it(host, tmp_path, source):
    plant(host)
    plant_in_every_file(host.box)
    options, host = ((), host) if source == "live" else (("--from", host.box.root), None)
    for kind in ("json", "markdown", "html", "junit", "prometheus"):
        text = run("audit", "--all", "--format", kind, *options, host=host).stdout
        assert "boot.isolcpus" in text and leaks(audit=text) == [], kind
    assert report_leaks(tmp_path / "plain", *options, host=host) == []
    assert report_leaks(tmp_path / "redacted", "--redact", *options, host=host) == []


@pytest.mark.parametrize("tuned", [False, True])
@pytest.mark.parametrize("loader", LOADERS)
def test_a_boot_is_planned_from_its_snapshot_as_on_the_machine(box, tmp_path, loader, tuned):
    host, edits = stock_host(box, loader), [KernelArguments(("isolcpus=3",))]
    if tuned:
        apply(host)
    run("snapshot", "-o", tmp_path / "s.tar", host=host)
    live, copy = (plan_boot(one, edits) for one in (host, open_dump(str(tmp_path / "s.tar"))))
    assert (copy.manual, copy.after) == (None, live.after)
    contents = [
        {step.setting.label: getattr(step.setting, "content", None) for step in plan.steps}
        for plan in (live, copy)
    ]
    assert contents[0] == contents[1] != {}


@pytest.mark.parametrize("loader", LOADERS)
def test_a_script_writes_no_placeholder(box, tmp_path, loader):
    host = stock_host(box, loader)
    plant(host)
    run("snapshot", "-o", tmp_path / "s.tar", host=host)
    script = apply(None, "--script", "-", "--from", tmp_path / "s.tar").stdout
    assert "isolcpus=" in script and leaks(script=script) == []
    marked = [line for line in script.splitlines() if "REDACTED" in line]
    assert [line for line in marked if "by hand: " not in line.lower()] == []


def test_a_hidden_value_is_never_planned_into_grubenv(box, tmp_path):
    host = stock_host(box, "grubby")
    for entry in box.path("/boot/loader/entries").iterdir():
        entry.write_text(re.sub("options .*", "options $kernelopts", entry.read_text()))
    box.write(host.loader.GRUBENV, environment_block(kernelopts="root=/dev/sda1 pin=482916"))
    run("snapshot", "-o", tmp_path / "s.tar", host=host)
    plan = plan_boot(open_dump(str(tmp_path / "s.tar")), [KernelArguments(("isolcpus=3",))])
    assert not plan.steps and "isolcpus=3" in plan.manual


def test_a_misplaced_quote_is_reported_without_what_follows_it(host):
    append(host.box, "/etc/default/grub", 'GRUB_CMDLINE_LINUX="quiet" pin=482916')
    manual = plan_boot(host, [KernelArguments(("isolcpus=3",))]).manual
    assert "misplaced quote" in manual and leaks(manual=manual) == []


def test_two_hidden_words_in_a_condition_are_not_taken_for_equal(host, tmp_path):
    menu = "menuentry a { linux /a ro; }\nmenuentry b { linux /b rw; }\n"
    host.box.write(CONFIG, f"set site=x1\nif [ $site = x2 ]; then set default=1; fi\n{menu}")
    run("snapshot", "-o", tmp_path / "s.tar", host=host)
    assert next_line(host) == "ro"
    assert next_line(open_dump(str(tmp_path / "s.tar"))) is None


def test_a_snapshot_does_not_say_where_the_profile_lies(host, shell, tmp_path):
    apply(host)
    path = host.box.path("/var/lib/rttune/applied.json")
    files = {"/home/plum7731/a.toml": "ab12", "/home/plum7731/b.toml": "cd34"}
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record | {"files": files}, indent=1))
    run("snapshot", "-o", tmp_path / "s.tar", host=host)
    for dump in (open_dump(str(tmp_path / "s.tar")), shell.capture(host.box.root)):
        assert json.loads(dump.observe("applied.json")) == record | {"files": {}}


def test_a_baseline_that_holds_every_value_shows_no_drift(host, tmp_path, monkeypatch):
    plant(host)
    with monkeypatch.context() as patch:
        patch.setattr(capture, "kept_content", lambda path, content, is_read: content)
        run("snapshot", "-o", tmp_path / "then.tar", host=host)
    assert leaks(**unpacked(tmp_path / "then.tar"))
    run("snapshot", "-o", tmp_path / "now.tar", host=host)
    then = ("drift", tmp_path / "then.tar")
    assert run_json(*then, host=host)["changes"] == []
    assert run_json(*then, "--from", tmp_path / "now.tar")["changes"] == []
    host.box.write("/proc/cmdline", "mem=4G new=plum7731 " + host.box.read("/proc/cmdline"))
    assert [one["new"] for one in run_json(*then, host=host)["changes"]] == ["mem=4G new=REDACTED"]


def test_a_run_that_recorded_every_value_still_counts_and_shows_none(host, tmp_path):
    plant(host)
    audit = run_json("audit", host=host)
    first = store_run(make_run(audit=audit)).id
    expected = str(run_json("checklist", "--run", first, host=host)["items"])
    recorded = audit["configuration"]["kernel arguments"]
    audit["configuration"]["kernel arguments"] = recorded.replace("pin=REDACTED", "pin=482916")
    assert leaks(run=str(audit))
    second = store_run(make_run(audit=audit)).id
    found = str(run_json("checklist", "--run", second, host=host)["items"])
    assert found.replace(second, first) == expected
    assert report_leaks(tmp_path / "report", host=host) == []
