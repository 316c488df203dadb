import pytest

from rttune.facts.base import Facts
from rttune.facts.cpuset import CpuSet
from rttune.vm.memory import choose_memory
from rttune.vm.qemu import Machine, Memory, qemu_command


def options(*fields, **named):
    argv = qemu_command(Machine("qemu", *fields, **named), "/k", "/i")
    return {
        word: after for word, after in zip(argv, [*argv[1:], ""], strict=True) if word[0] == "-"
    }


@pytest.mark.parametrize(
    ("architecture", "accel", "nested", "board", "cpu", "console"),
    [
        ("x86_64", "kvm", False, "q35", "host", "ttyS0,115200"),
        ("x86_64", "kvm", True, "q35", "host,-xsave", "ttyS0,115200"),
        ("x86_64", "tcg", True, "q35", "max,-la57", "ttyS0,115200"),
        ("aarch64", "kvm", False, "virt", "host", "ttyAMA0"),
        ("aarch64", "kvm", True, "virt", "host", "ttyAMA0"),
        ("aarch64", "tcg", False, "virt", "cortex-a57", "ttyAMA0"),
    ],
)
def test_command_line(architecture, accel, nested, board, cpu, console):
    found = options(architecture, accel, nested)
    assert found["-machine"].split(",")[0] == board
    assert found["-accel"].split(",")[0] == accel
    assert (found["-cpu"], found["-smp"], found["-m"]) == (cpu, "2", "256M")
    assert {f"console={console}", "isolcpus=managed_irq,domain,1", "irqaffinity=0"} <= set(
        found["-append"].split()
    )
    assert "-nodefaults" in found and found["-nic"] == "none"
    assert not {"-drive", "-netdev", "-device", "-qmp", "-monitor", "-overcommit"} & set(found)


def test_every_vcpu_but_the_first_is_isolated_and_has_memory(box):
    memory = choose_memory(Facts(box.host()), CpuSet(), 41)
    found = options("x86_64", "kvm", memory=memory, vcpus=41)
    assert (found["-smp"], found["-m"]) == ("41", "640M")
    assert "isolcpus=managed_irq,domain,1-40 nohz_full=1-40 rcu_nocbs=1-40" in found["-append"]


def test_locked_huge_pages_on_a_node():
    found = options("x86_64", "kvm", memory=Memory(1 << 30, 1, locked=True))
    assert (found["-m"], found["-overcommit"]) == ("1024M", "mem-lock=on")
    assert {"hugetlbsize=1048576K", "size=1024M", "host-nodes=1"} <= set(
        found["-object"].split(",")
    )


@pytest.mark.parametrize(
    ("small", "reserved", "large", "chosen"),
    [(128, 0, 1, 2 << 20), (127, 0, 1, 1 << 30), (128, 1, 0, None), (0, 0, 0, None)],
)
def test_huge_pages_are_used_only_when_enough_are_free(box, small, reserved, large, chosen):
    for kib, free, promised in ((2048, small, reserved), (1048576, large, 0)):
        folder = f"/sys/kernel/mm/hugepages/hugepages-{kib}kB"
        for name, count in (("nr", free), ("free", free), ("resv", promised)):
            box.write(f"{folder}/{name}_hugepages", f"{count}\n")
    assert choose_memory(Facts(box.host()), CpuSet(), 2).huge_page_bytes == chosen
