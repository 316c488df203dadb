"""Whether KVM is there, and what the processor offers it."""

import re

from rttune.facts import attributes
from rttune.facts.base import Facts, fact
from rttune.facts.cpuinfo import CPUINFO, processor
from rttune.host import observations

MODULES = "/sys/module"
_ZEN_1_AND_2 = ("23", "24")  # AMD's family 17h, and Hygon's 18h


def parameter_path(name: str) -> str:
    """The file of a parameter that is spelled ``module.option``."""
    module, _, option = name.partition(".")
    return f"{MODULES}/{module}/parameters/{option}"


@fact
def kvm_access(facts: Facts) -> str | None:
    """``ok``, or why /dev/kvm does not open; None if there is no such device."""
    text = facts.host.observe(observations.KVM_ACCESS)
    return None if text is None else text.strip()


def vendor_module(facts: Facts) -> str:
    return "kvm_intel" if _has_vmx(facts) else "kvm_amd"


def _has_vmx(facts: Facts) -> bool:
    cpu = processor(facts)
    return cpu.vendor == "intel" if cpu.vendor else "vmx" in cpu.flags


def vendor_module_loaded(facts: Facts) -> bool:
    return facts.host.exists(f"{MODULES}/{vendor_module(facts)}/parameters")


def offers_virtual_apic(facts: Facts) -> bool | None:
    """None where the kernel does not list the VMX features, as before 5.6."""
    if not _has_vmx(facts):
        return {"avic", "x2avic"} <= processor(facts).flags
    line = re.search(r"^vmx flags\s*:(.*)$", facts.host.require(CPUINFO), re.MULTILINE)
    return {"vapic_reg", "vid"} <= set(line[1].split()) if line else None


def avic_loses_wake_ups(facts: Facts) -> bool:
    """Erratum 1235. A kernel that knows it switches the virtualisation of IPIs off."""
    family = re.search(r"^cpu family\s*:\s*([0-9]+)", facts.host.require(CPUINFO), re.MULTILINE)
    if not family or family[1] not in _ZEN_1_AND_2:
        return False
    ipis = parameter_path("kvm_amd.enable_ipiv")
    return not facts.host.exists(ipis) or bool(attributes.boolean(facts, ipis))
