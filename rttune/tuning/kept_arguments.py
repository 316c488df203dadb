"""Arguments whose check reads their effect, which no view of the stock machine can take away.

Such a check passes as long as the running kernel has the argument, so the next boot needs it too.
"""

from rttune.audit.changes import KernelArguments, set_argument
from rttune.audit.results import Result
from rttune.facts.cmdline import Cmdline

_ARGUMENTS = {
    "cpu.pstate-driver": ("intel_pstate", "amd_pstate"),
    "kvm.lapic-timer-advance": ("kvm.lapic_timer_advance",),
    "kvm.pause-exits": ("kvm_intel.ple_gap", "kvm_amd.pause_filter_count"),
    "kvm.apicv": ("kvm_intel.enable_apicv", "kvm_amd.avic"),
}
_IOMMU_OFF = ("iommu=off", "intel_iommu=off", "amd_iommu=off")


def kept_arguments(result: Result, running: Cmdline, stock: Cmdline) -> list[KernelArguments]:
    """The edits of the stock line that keep what this check has found in the running kernel."""
    check = result.check
    if check.id == "kvm.iommu":
        on = ["intel_iommu=on"] if running.contains("intel_iommu=on") else []
        off = [word for word in _IOMMU_OFF if stock.contains(word) and not running.contains(word)]
        edit = KernelArguments(tuple(word for word in on if not stock.contains(word)), tuple(off))
        return [edit] if result.status == "pass" and (edit.add or edit.remove) else []
    if check.id == "fw.efi-runtime":
        ours = [word.text for word in running.all("efi") if "noruntime" in (word.value or "")]
        theirs = [word.text for word in stock.all("efi") if "runtime" in (word.value or "")]
        lacking = ours and not stock.contains(ours[-1])
        return [KernelArguments((ours[-1],), tuple(theirs))] if lacking else []
    names = _ARGUMENTS.get(check.id, ())
    if check.knob and check.knob.argument:
        names = (check.knob.argument.replace("-", "_"),)
    words = (running.all(name)[-1].text for name in names if running.has(name))
    return [set_argument(word) for word in words if not stock.contains(word)]
