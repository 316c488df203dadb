"""Pauses that come from the firmware and from machine-check polling."""

from rttune.audit.changes import KernelArguments, WriteValue
from rttune.audit.rule import Case, rule
from rttune.audit.verdicts import Fail, NotApplicable, Pass, Unknown, Verdict
from rttune.facts import attributes, firmware, topology
from rttune.facts.cmdline import cmdline
from rttune.text import plural

MACHINE_CHECK = "/sys/devices/system/machinecheck"


@rule("fw.smi")
def smi(case: Case) -> Verdict:
    count = firmware.smi_count(case.facts)
    if count is None:
        return Unknown("this CPU has no SMI counter; 'rttune measure hw' runs hwlatdetect instead")
    sample = f"a sample of {firmware.smi_sample_seconds(case.facts):g} s"
    if count:
        return Fail(f"{plural(count, 'SMI')} in {sample}")
    return Pass(f"no SMI in {sample}; rarer ones need 'rttune measure hw'")


@rule("fw.efi-runtime")
def efi_runtime(case: Case) -> Verdict:
    if not firmware.booted_by_efi(case.facts):
        return NotApplicable("this machine did not boot through EFI")
    enabled, source = firmware.efi_runtime_enabled(case.facts)
    if not enabled:
        return Pass("EFI runtime services are off", [source])
    if use := firmware.use_of_efi_variables(case.facts):
        manual = f"boot with efi=noruntime only once this has changed: {use}"
        return Fail("EFI runtime services are on", [source], manual=manual)
    options = {
        argument.text: (argument.value or "").split(",")
        for argument in cmdline(case.facts).all("efi")
    }
    replaced = [text for text in options if {"runtime", "noruntime"} & set(options[text])]
    kept = [
        one for text in replaced for one in options[text] if one not in ("runtime", "noruntime")
    ]
    edit = KernelArguments((f"efi={','.join([*kept, 'noruntime'])}",), tuple(replaced))
    return Fail("EFI runtime services are on", [source], changes=[edit])


@rule("hw.mce-poll")
def mce_poll(case: Case) -> Verdict:
    # Every online CPU has a folder, and all of them show the same global settings.
    folder = f"{MACHINE_CHECK}/machinecheck{min(topology.online(case.facts))}"
    interval, ignore = f"{folder}/check_interval", f"{folder}/ignore_ce"
    interval_s = attributes.integer(case.facts, interval)
    if interval_s is None:
        return NotApplicable("this kernel does not handle machine checks here")
    if interval_s == 0:
        return Pass("check_interval = 0: no polling", [interval])
    if case.facts.host.exists(ignore) and attributes.boolean(case.facts, ignore):
        return Pass("ignore_ce = 1: no polling", [ignore])
    found = f"every CPU polls for corrected errors every {interval_s} s"
    return Fail(found, [interval], changes=[WriteValue(interval, "0")])
