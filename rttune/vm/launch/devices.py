"""The guest's devices: no balloon, the profile's PCI functions, and no screen if so asked."""

import re
from contextlib import suppress

from rttune.audit.rule import Case
from rttune.facts import iommu
from rttune.facts.locality import PCI_ADDRESS
from rttune.facts.qemu_cmdline import QemuArgument, QemuCommand, is_on
from rttune.host.base import NoEvidence
from rttune.text import some
from rttune.vm.launch.draft import CommandDraft
from rttune.vm.launch.words import is_resolved

CHECK = "vm.devices"
_USB = re.compile(r"usb|[eoux]hci$", re.IGNORECASE)
_USB_WITHOUT_DATA = re.compile(r"[eoux]hci|hub|tablet|mouse|kbd|keyboard")
_DISPLAY = re.compile(r"vga|qxl|virtio-gpu|-display|ramfb", re.IGNORECASE)


def _driver(argument: QemuArgument) -> str:
    return argument.options.get("driver", "") if argument.option == "device" else ""


def _is_one_of(argument: QemuArgument, *options: str) -> bool:
    return argument.option in options and argument.value.partition(",")[0] != "none"


def _is_usb(argument: QemuArgument) -> bool:
    return bool(_USB.search(_driver(argument))) or _is_one_of(argument, "usb", "usbdevice")


def _is_display(argument: QemuArgument) -> bool:
    return bool(_DISPLAY.search(_driver(argument))) or _is_one_of(
        argument, "vga", "display", "vnc", "spice"
    )


def _label(argument: QemuArgument) -> str:
    return (_driver(argument) or f"-{argument.option}")[:40]


def _slot_warning(draft: CommandDraft, removed: list[QemuArgument]) -> str:
    after = draft.arguments[min(map(draft.arguments.index, removed)) :] if removed else []
    if any(_driver(one) and one not in removed and "addr" not in one.options for one in after):
        return "Later devices may move to other PCI slots, which can rename the guest's NICs."
    return ""


def remove_balloon(draft: CommandDraft) -> None:
    balloons = [
        argument
        for argument in draft.arguments
        if "balloon" in _driver(argument) or _is_one_of(argument, "balloon")
    ]
    with draft.explaining(CHECK, "A balloon takes memory away from a running guest.") as reasons:
        reasons.append(_slot_warning(draft, balloons))
        draft.remove(balloons)


def _make_headless(draft: CommandDraft) -> None:
    usb = list(filter(_is_usb, draft.arguments))
    if not all(_USB_WITHOUT_DATA.search(one.value) for one in usb if one.value):
        usb = []  # a disk, a dongle or a fieldbus adapter hangs on it
    elif is_on(draft.command.merged("machine").get("usb")):
        draft.set("machine", {"usb": False})
    on_spice = any("spice" in one.value for one in draft.all("chardev") + draft.all("audiodev"))
    display = [
        argument
        for argument in filter(_is_display, draft.arguments)
        if not (on_spice and argument.option == "spice")
    ]
    draft.remove(usb + display)
    if not draft.all("vga") and not draft.all("nodefaults"):
        draft.add("-vga", "none")
    if not draft.all("display") and not draft.all("nographic"):
        draft.add("-display", "none")


def trim_usb_and_display(draft: CommandDraft, headless: bool) -> None:
    """Only on request: the screen may be the one way into the guest."""

    def needless() -> list[QemuArgument]:
        return [one for one in draft.arguments if _is_usb(one) or _is_display(one)]

    if headless:
        why = "Emulated USB and graphics run timers, and stop a vCPU at each register access."
        with draft.explaining(CHECK, why) as reasons:
            reasons.append(_slot_warning(draft, needless()))
            _make_headless(draft)
    kept = list(map(_label, needless()))
    if is_on(draft.command.merged("machine").get("usb")):
        kept.append("usb=on")
    if draft.command.gets_default_vga:
        kept.append("QEMU's default VGA card")
    if kept:
        remedy = "A device of the guest needs it." if headless else "--headless removes them."
        draft.note(f"{CHECK} will warn of USB or graphics: {some(kept)}.", remedy)


def passed_through(command: QemuCommand) -> list[str]:
    """The full PCI address of each function that the guest gets through VFIO."""
    return [address for address in command.vfio_devices if re.fullmatch(PCI_ADDRESS, address)]


def add_passthrough(draft: CommandDraft, case: Case) -> None:
    missing = [
        address
        for address in dict.fromkeys(map(str.lower, case.profile.passthrough))
        if address not in passed_through(draft.command)
    ]
    vfio = [one for one in draft.arguments if _driver(one).startswith("vfio-pci")]
    if missing and not all(is_resolved(one.value) for one in vfio):
        text = f"rttune cannot tell whether the command passes {some(missing)} through."
        draft.note(text, "Write the address into -device vfio-pci,host=.")
        return
    with draft.explaining("kvm.vfio", "The profile lists it under vm.passthrough."):
        for address in missing:
            draft.add("-device", f"vfio-pci,host={address}")


def note_unbound(draft: CommandDraft, case: Case) -> None:
    with suppress(NoEvidence):
        for address in passed_through(draft.command):
            driver = iommu.driver(case.facts, address) or "no driver"
            if address not in iommu.pci_functions(case.facts):
                text, remedy = f"This host has no PCI device {address}.", "Compare with lspci -D."
            elif "vfio" not in driver:
                text = f"{address} is bound to {driver}, not to vfio-pci."
                remedy = "With it under vm.passthrough in the profile, run 'rttune apply'."
            else:
                continue
            draft.note(text, remedy, blocks_start=True)
