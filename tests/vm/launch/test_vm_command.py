import json
import shlex

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rttune.facts.qemu_cmdline import parse_command, parse_size
from rttune.host import observations
from rttune.tuning.subject import open_subject
from rttune.vm.launch.run import tuned_launch
from rttune.vm.launch.tuning import tune
from tests.support.cli import run
from tests.support.real_qemu import assert_accepted, program_for, refusal
from tests.support.schemas import assert_valid
from tests.support.vms import add_vm

PUBLISHED = """#!/bin/sh
mkdir -p share
exec taskset -c 3 chrt -f 99 qemu-system-x86_64 -M pc,accel=kvm -kernel ./bzImage \\
  -m 2048 -smp 2 -drive file=plc.ext4,format=raw -append "console=ttyS0 root=/dev/sda" \\
  -object memory-backend-ram,id=ram0,size=4G,prealloc=on -mem-path /dev/hugepages \\
  -device virtio-balloon -nographic "$@"
"""
SETTINGS = ("vm.memory-locked", "vm.memory-backing", "vm.cpu-model", "vm.devices")


def set_pool(box, free, kib=2048, node=0):
    folder = f"/sys/devices/system/node/node{node}/hugepages/hugepages-{kib}kB"
    box.write(f"{folder}/nr_hugepages", free)
    box.write(f"{folder}/free_hugepages", free)


@pytest.fixture
def box(box):
    box.set_cpus(["0,4", "1,5", "2,6", "3,7"], nodes=["0-1,4-5", "2-3,6-7"])
    box.write("/proc/meminfo", "MemTotal: 16777216 kB\nHugepagesize: 2048 kB")
    box.write("/proc/mounts", "none /mnt/big hugetlbfs rw,pagesize=1024M 0 0")
    box.observed[observations.KVM_ACCESS] = "ok"
    set_pool(box, 4096, node=1)
    return box


@pytest.fixture(autouse=True)
def every_tuned_command_goes_to_qemu(monkeypatch):
    commands = []

    def recording(launch, *arguments):
        result = tune(launch, *arguments)
        commands.append((result.launch.invocation.words, launch.invocation.words))
        return result

    monkeypatch.setattr("rttune.vm.launch.run.tune", recording)
    yield
    for command, original in commands:
        assert_accepted(command, original)


def profile(box, text):
    box.write("/site.toml", f'extends = "kvm-host"\n{text}')
    return f"--profile={box.path('/site.toml')}"


def tuned(box, arguments, *options):
    words = ("vm", "command", "--format=json", *options, "--", *shlex.split(arguments))
    result = run(*words, host=box.host())
    assert result.exit_code == 0, result.stderr
    assert_valid(document := json.loads(result.stdout))
    return document


def value(document, option):
    return document["argv"][document["argv"].index(option) + 1]


def notes(document):
    return " ".join(note["text"] for note in document["notes"])


def test_the_published_script_is_tuned_explained_and_stable(box, tmp_path):
    script, output = tmp_path / "start.sh", tmp_path / "tuned.sh"
    script.write_text(PUBLISHED)
    result = run("vm", "command", script, host=box.host())
    assert result.stdout.replace(" \\\n  ", "\n").splitlines() == [
        "exec qemu-system-x86_64",
        "-M pc,accel=kvm,memory-backend=ram0,mem-merge=off",
        "-kernel ./bzImage",
        "-m 2048",
        "-smp 2",
        "-drive file=plc.ext4,format=raw",
        "-append 'console=ttyS0 root=/dev/sda isolcpus=managed_irq,domain,1 nohz_full=1 "
        "rcu_nocbs=1 irqaffinity=0 threadirqs'",
        "-object memory-backend-memfd,id=ram0,size=2G,prealloc=on,hugetlb=on,hugetlbsize=2M,"
        "host-nodes=1,policy=bind",
        "-nographic",
        '"$@"',
        "-name debug-threads=on",
        "-cpu host,pmu=off",
        "-overcommit mem-lock=on",
    ]
    said = " ".join(result.stderr.split())
    for part in (
        "- taskset -c 3",
        "- chrt -f 99",
        "ram0 was attached to nothing",
        "mkdir (line 2)",
    ):
        assert part in said
    assert max(map(len, result.stderr.splitlines())) <= 80
    run("vm", "command", script, "-o", output, host=box.host())
    again = run("vm", "command", output, host=box.host())
    assert (again.stdout, again.stderr[:17]) == (result.stdout, "Nothing to change")
    assert run("vm", "command", script, "-o", script, host=box.host()).exit_code == 2
    assert script.read_text() == PUBLISHED


RAM = [
    "",
    "-m 1001",
    "-m size=1G,slots=2,maxmem=4G -object memory-backend-ram,id=d,size=1G,merge=on "
    "-device pc-dimm,memdev=d",
    "-m 1G -mem-path /dev/hugepages -mem-prealloc",
    "-object memory-backend-ram,id=a,size=1G -object memory-backend-ram,id=b,size=2G",
    "-m 1G -object memory-backend-file,id=a,size=1G,mem-path=/dev/shm,share=on -numa node,memdev=a",
    "-m 1G -object memory-backend-ram,id=a,size=512M,host-nodes=0,policy=bind -numa node,memdev=a "
    "-object memory-backend-memfd,id=b,size=512M,reserve=off -numa node,memdev=b",
    """-m 1G -object '{"qom-type":"memory-backend-ram","id":"a","size":1073741824}'""",
]
OTHERS = [
    "-enable-kvm",
    "--machine q35,mem-merge=on,usb=on",
    "-cpu Skylake-Server,+pmu,-tsc-deadline",
    "-overcommit mem-lock=on -overcommit cpu-pm=on",
    "-name a,,b,debug-threads=off",
    """-device '{"driver":"virtio-balloon-pci"}'""",
    "-usb -device usb-tablet",
    "-vga std -vnc :1",
    "-smp 4,threads=2 -kernel k -append 'quiet -- single'",
]
UNTOUCHED = ["-drive", "file=a b,,c.img", "-snapshot", "disk.img", "-netdev", "user,id=n"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(ram=st.sampled_from(RAM), others=st.lists(st.sampled_from(OTHERS), unique=True))
def test_any_result_passes_the_audit_keeps_the_rest_and_is_stable(box, ram, others):
    subject = open_subject(box.host(), "kvm-host", "3,7")
    given = [*UNTOUCHED, *shlex.split(" ".join([ram, *others]))]
    first = tuned_launch(subject, given, headless=True)
    words = first.launch.invocation.words
    assert words[1 : len(UNTOUCHED) + 1] == UNTOUCHED
    second = tuned_launch(subject, words, headless=True)
    assert (second.launch.invocation.words, second.changes) == (words, [])
    command = parse_command("\0".join(words))
    huge = [backend for backend in command.attached_backends if backend.get("hugetlb") == "on"]
    assert huge and all(backend["prealloc"] == "on" for backend in huge)
    add_vm(box, huge_kb=sum(parse_size(backend["size"], "b") for backend in huge) >> 10)
    box.write("/proc/500/cmdline", "\0".join([*words, ""]).encode())
    found = subject.looked_at_again().audit(SETTINGS).results
    assert [result.status for result in found] == ["pass"] * 4, found


def test_a_json_backend_stays_json(box):
    backend = json.loads(value(tuned(box, RAM[-1]), "-object"))
    assert backend == {
        "qom-type": "memory-backend-memfd",
        "id": "a",
        "size": 1 << 30,
        "hugetlb": True,
        "hugetlbsize": 2 << 20,
        "prealloc": True,
        "host-nodes": [1],
        "policy": "bind",
    }


def test_ram_is_rounded_to_the_profiles_pages_and_a_small_pool_is_named(box):
    set_pool(box, 1, kib=1 << 20, node=1)
    set_pool(box, 8, kib=1 << 20, node=0)
    document = tuned(box, "-m 1500", "--profile=kvm-host-max")
    assert value(document, "-m") == "2G"
    assert "size=2G,hugetlb=on,hugetlbsize=1G" in value(document, "-object")
    assert document["notes"][0]["blocks_start"]
    assert "needs 2 huge pages of 1G on node 1, and the pool has 1 free" in notes(document)
    assert "hugetlbsize=1G" in value(tuned(box, "-m 1G"), "-object")
    assert "hugetlbsize=2M" in value(tuned(box, "-m 2G"), "-object")


@pytest.mark.parametrize(("path", "noted"), [("/mnt/big/a", "1 huge page of 1G"), ("/a", "stays")])
def test_a_shared_file_keeps_its_path(box, path, noted):
    backend = f"memory-backend-file,id=a,size=1G,mem-path={path},share=on"
    document = tuned(box, f"-m 1G -object {backend} -M memory-backend=a")
    assert value(document, "-object") == f"{backend},prealloc=on,host-nodes=1,policy=bind"
    assert noted in notes(document)


def test_a_backend_that_something_else_names_is_not_taken_for_ram(box):
    backend = "memory-backend-ram,id=c,size=1G"
    document = tuned(box, f"-m 1G -object {backend} -device cxl-type3,volatile-memdev=c")
    assert (value(document, "-object"), value(document, "-machine")[:21]) == (
        backend,
        "memory-backend=pc.ram",
    )


def test_cpu_flags_stay_and_an_emulated_guest_keeps_its_model(box):
    document = tuned(box, "-cpu qemu64,-xsave")
    assert (value(document, "-cpu"), value(document, "-accel")) == ("host,-xsave,pmu=off", "kvm")
    for arguments in ("-accel tcg -cpu max", "qemu-system-aarch64 -cpu max"):
        document = tuned(box, arguments)
        assert (value(document, "-cpu"), "is emulated" in notes(document)) == ("max", True)
    del box.observed[observations.KVM_ACCESS]
    assert "no /dev/kvm" in notes(tuned(box, "-m 1G"))


def test_screen_and_usb_go_only_on_request_and_a_dongle_never(box):
    document = tuned(box, "-vnc :0 -usb")
    assert {"-vnc", "-usb"} <= set(document["argv"]) and "-vnc, -usb" in notes(document)
    words = tuned(box, "-vnc :0 -usb -device usb-host,hostbus=1", "--headless")["argv"]
    assert ("-vnc" in words, "-usb" in words, "usb-host,hostbus=1" in words) == (False, True, True)


@pytest.mark.parametrize(
    ("smp", "before", "after"),
    [
        ("1", "ro", "ro threadirqs"),
        (
            "4",
            "isolcpus=1-3 threadirqs -- a",
            "isolcpus=1-3 threadirqs nohz_full=1-3 rcu_nocbs=1-3 irqaffinity=0 -- a",
        ),
        ("2,threads=2", 'a="b c"', 'a="b c" threadirqs'),
        ("2", "isolcpus=7", "isolcpus=7 threadirqs"),
    ],
)
def test_guest_arguments_follow_what_is_there(box, smp, before, after):
    assert value(tuned(box, f"-smp {smp} -kernel k -append '{before}'"), "-append") == after


def test_idle_polling_needs_the_profile_and_a_disk_boot_gets_advice(box):
    hot = tuned(box, "-kernel k -append ro", "--profile=kvm-host-max")
    assert value(hot, "-append") == "ro threadirqs idle=poll"
    document = tuned(box, "-smp 2 -hda plc.img")
    assert "-append" not in document["argv"] and "isolcpus=managed_irq,domain,1" in notes(document)


def test_the_profiles_devices_go_to_the_profiles_vm_once(box):
    site = profile(box, '[vm]\nname = "plc1"\npassthrough = ["0000:03:00.0", "0000:04:00.0"]')
    for address, driver in (("0000:03:00.0", "vfio-pci"), ("0000:04:00.0", "igb")):
        box.link(f"/sys/bus/pci/devices/{address}/driver", f"../drivers/{driver}")
    document = tuned(box, "-device vfio-pci,host=03:00.0", site)
    assert [word for word in document["argv"] if "vfio" in word] == [
        "vfio-pci,host=03:00.0",
        "vfio-pci,host=0000:04:00.0",
    ]
    assert value(document, "-name") == "plc1,debug-threads=on"
    assert "0000:04:00.0 is bound to igb" in notes(document) and "03:00" not in notes(document)
    assert "vfio" not in tuned(box, "-name build", site)["command"]


def test_skipped_and_waived_checks_change_nothing(box):
    site = profile(box, '[waivers."vm.cpu-model"]\nreason = "it migrates"')
    skip = "--skip=vm.memory-*,boot"
    document = tuned(box, "-cpu qemu64 -kernel k -append ro -name a,debug-threads=on", site, skip)
    assert document["changes"] == []


@pytest.mark.parametrize(
    ("wrappers", "kept"),
    [
        ("taskset -c 3 chrt -f 99", "taskset -c 0-2,4-6"),
        ("taskset 0x3 numactl -m 0", "taskset 0x3 numactl -m 0"),
        ("numactl -C 3", "taskset -c 0-2,4-6"),
    ],
)
def test_a_best_effort_guest_is_only_kept_off_the_realtime_cpus(box, wrappers, kept):
    document = tuned(box, f"{wrappers} kvm -device virtio-balloon", "--profile=mixed-criticality")
    assert document["command"].replace("\\\n  ", "") == (
        f"{kept} kvm -device virtio-balloon -name debug-threads=on"
    )


def test_a_dump_is_tuned_for_without_this_machines_environment(box, tmp_path):
    box.set_processor(vendor=None)
    script = 'qemu-system-aarch64 -M virt -m 1G -hda "$HOME/a"'
    result = run("vm", "command", "--from", box.root, "--format=json", "-", input=script)
    document = json.loads(result.stdout)
    assert document["argv"] is None and '-hda "${HOME}"/a' in document["command"]
    assert "id=mach-virt.ram" in document["command"] and "host-nodes=1" in document["command"]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([], "There is no VM"),
        (["absent.sh"], "Cannot read absent.sh"),
        (["-m", "lots"], "'lots' is not a size"),
        (["-smp", "two"], "'two' is not a count"),
        (["-smp", "99999999"], "more memory or CPUs"),
        (["-m"], "-m has no value"),
        (["-device", "{"], "Cannot read the QEMU command"),
        (["-readconfig", "a.cfg"], "-readconfig"),
        (["kvm -smp $(nproc)"], "what $(nproc) is in -smp"),
        (["kvm $UNSET_OPTIONS"], "${UNSET_OPTIONS}"),
        (["systemd-run", "kvm", "-S"], "cannot see through systemd-run"),
    ],
)
def test_bad_input_gets_one_message(box, given, cause):
    result = run("vm", "command", "--", *given, host=box.host())
    assert (result.exit_code, result.stdout, cause in result.stderr) == (2, "", True), result.stderr


def test_control_characters_reach_neither_stream(box):
    result = run("vm", "command", "--", "-name", "\x1b[2J", "-cpu", "\x1b", host=box.host())
    assert "\x1b" not in result.output and "$'\\033[2J" in result.stdout


@pytest.mark.skipif(not program_for("kvm"), reason="needs QEMU")
@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("-m 1G,slots=2,maxmem=1G", "maxmem"),
        ("-M pc-i440fx-5.0 -m 1G -numa node,mem=255M", "total memory for NUMA nodes"),
        ("-object memory-backend-memfd,id=a,size=2M,hugetlb=maybe", "hugetlb"),
        ("-object memory-backend-memfd,id=a,size=3M,hugetlb=on,hugetlbsize=2M", "whole number"),
        ("-overcommit mem-lock=on,all=on", "'all'"),
        ("-cpu host,pmv=off", "pmv"),
        ("-device vfio-pci,hots=03:00.0", "hots"),
    ],
)
def test_the_substitutions_hide_no_fault_from_qemu(arguments, complaint):
    assert complaint in refusal(["kvm", *arguments.split()])


MODULE = "-object memory-backend-ram,id=d,size=256M -device pc-dimm,memdev=d"


@pytest.mark.parametrize(
    ("arguments", "parts"),
    [
        ("-m 255,slots=2,maxmem=1G", ["1G,slots=2,maxmem=1793M"]),
        ("-m 255,maxmem=255M", ["1G,maxmem=1G"]),
        ("-m 255,slots=2,maxmem=4G", ["1G,slots=2,maxmem=4G"]),
        ("-m slots=2,maxmem=512M -m 256", ["slots=2,maxmem=1280M", "1G"]),
        (f"-m 1G,slots=2,maxmem=1536M {MODULE}", ["1G,slots=2,maxmem=2304M"]),
        (
            "-M pc-i440fx-5.0 -m 512 -numa node,mem=256 -numa node,mem=256M",
            ["1G", "node,mem=256", "node,mem=768M"],
        ),
        (
            "-m 512,slots=1,maxmem=1G -object memory-backend-ram,id=a,size=256M "
            "-object memory-backend-ram,id=b,size=256M -numa node,memdev=a -numa node,memdev=b",
            ["2G,slots=1,maxmem=2560M"],
        ),
    ],
)
def test_rounded_ram_stays_below_maxmem_and_its_nodes_add_up(box, arguments, parts):
    site = profile(box, '[vm]\nhugepage_size = "1G"')
    words = tuned(box, arguments, site)["argv"]
    assert set(parts) <= set(words)
    assert tuned(box, shlex.join(words), site)["changes"] == []


def test_vcpus_that_do_not_fit_are_named_before_the_start_is_recommended(box):
    result = run("vm", "command", "--rt-cpus=3,7", "--", "-smp", "4", host=box.host())
    said = " ".join(result.stderr.split())
    assert "First The VM has 4 vCPUs, and this host 1 real-time core" in said
    assert said.index("4 vCPUs") < said.index("After that, start it with 'rttune vm run'")
    site = profile(box, '[vm]\nrealtime_vcpus = "3"')
    assert "Each needs" not in notes(tuned(box, "-smp 4", site, "--rt-cpus=3,7"))
    assert "names vCPU 3" in notes(tuned(box, "-smp 2", site))


def test_arithmetic_on_the_size_is_refused(box):
    result = run("vm", "command", "-", input="M=1024\n((M *= 2))\nkvm -m $M", host=box.host())
    assert (result.exit_code, "what ${M} is in -m" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("listed", "before", "added", "noted"),
    [
        ("1-2", "ro", "domain,1-2 nohz_full=1-2 rcu_nocbs=1-2 irqaffinity=0,3", None),
        ("1-2", "isolcpus=1,2", "nohz_full=1-2", None),
        ("1-2", "isolcpus=3", "isolcpus=3 nohz_full=1-2", "isolcpus=3 stays"),
        ("1", "nohz_full=1-3", "domain,1 ", "nohz_full=1-3 stays"),
        ("0-3", "ro", "domain,3 ", "names every vCPU"),
    ],
)
def test_the_guest_isolates_the_profiles_vcpus(box, listed, before, added, noted):
    site = profile(box, f'[vm]\nrealtime_vcpus = "{listed}"')
    document = tuned(box, f"-vga none -smp 4 -kernel k -append {before}", site, "--rt-cpus=2-3,6-7")
    assert added in value(document, "-append")
    assert noted in notes(document) if noted else not notes(document)


@pytest.mark.parametrize(
    ("options", "warned"),
    [("-nographic", True), ("-vga none", False), ("-nodefaults", False), ("-M microvm", False)],
)
def test_the_default_vga_card_is_announced_as_the_audit_will_find_it(box, options, warned):
    assert ("QEMU's default VGA card" in notes(tuned(box, options))) == warned
