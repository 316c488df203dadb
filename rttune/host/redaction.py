"""What a kernel command line may show to others: the values known to be harmless, and no others.

The capture script's awk takes these patterns too, so they keep to what POSIX and Python share.
"""

import re
from collections.abc import Callable
from itertools import pairwise

REDACTED = "REDACTED"


def any_of(patterns: str) -> str:
    return f"({'|'.join(patterns.split())})"


def _names(names: str) -> str:
    """The kernel treats - and _ alike."""
    return any_of(names.replace(".", "[.]").replace("_", "[-_]"))


# Checks quote these and take them out by their text, so a mistyped value must stay as it is.
_JUDGED = _names("""
    isolcpus nohz_full rcu_nocbs irqaffinity kthread_cpus nohz highres skew_tick tsc clocksource
    preempt rt_group_sched audit idle efi mitigations spectre_v2 spectre_v2_user nmi_watchdog
    intel_pstate amd_pstate intel_idle.max_cstate processor.max_cstate intel.max_cstate
    processor_idle.max_cstate pcie_aspm pcie_aspm.policy iommu intel_iommu amd_iommu hugepages
    hugepagesz default_hugepagesz transparent_hugepage numa_balancing cpufreq.default_governor rdt
""")
# These bear on latency, so that a change is drift, or stand on a stock line, which a script can
# rewrite only if it knows all of it.
_SETTINGS = _names("""
    acpi acpi_backlight acpi_enforce_resources apic cgroup_disable cgroup_enable cgroup_no_v1 clock
    cma coherent_pool consoleblank cpuidle.governor crashkernel elevator fbcon fsck.mode fsck.repair
    gather_data_sampling hpet hugetlb_cma intremap l1tf loglevel log_buf_len lockdown lsm
    maxcpus mce mds mem memmap mmio_stale_data module_blacklist modprobe.blacklist nosmt nr_cpus
    numa panic pci pcie_acs_override pcie_ports possible_cpus pti reboot retbleed rootdelay
    rootfstype rootwait security spec_rstack_overflow spec_store_bypass_disable spectre_bhi
    split_lock_detect srbds swiotlb tsx tsx_async_abort vga video watchdog_thresh vfio_pci.ids
    tuned.non_isolcpus systemd.cpu_affinity workqueue.unbound_cpus xenomai.supported_cpus
    evl.oobcpus rd.driver.blacklist rd.driver.pre vt.handoff cfg80211.ieee80211_regdom
    8250.nr_uarts nvme_core.default_ps_max_latency_us usbcore.autosuspend
""")
_MODULES = _names("kvm kvm_intel kvm_amd rcupdate rcutree workqueue intel_idle processor cpuidle")
_FLAGS = _names("""
    -- ro rw quiet splash rhgb single debug text rootwait recovery earlycon nomodeset threadirqs
    rcu_nocb_poll nohlt noefi nosmt nosmp noht nosoftlockup nowatchdog
    no_timer_check nospectre_v1 nospectre_v2 nospectre_bhb nopti noibrs noibpb no_stf_barrier nopcid
    nospec_store_bypass_disable nokaslr noapic nolapic nox2apic nohpet notsc nomce noirqdebug
    irqpoll irqfixup noirqbalance acpi_irq_nobalance noresume noinitrd noplymouth nopat noxsave
    dis_ucode_ldr clk_ignore_unused pd_ignore_unused ignore_loglevel no_console_suspend fixrtc
    plymouth.ignore_serial_consoles logo.nologo rd.auto
""")
_NUMBER = "(-?[0-9]+|0x[0-9a-fA-F]+)"
_VOLUME = "(/dev/[a-z0-9]+|/dev/(mapper|md)/[A-Za-z0-9_+-]+|(PART)?(UUID|LABEL)=[A-Za-z0-9_/-]+)"
SWITCH = any_of("[0-9yYnN]? on off yes no true false auto none never always force enable disable")
VARIABLE = "[$]([A-Za-z0-9_]+|[{][A-Za-z0-9_]+[}])"
# A file on a disk, in the spelling of any loader. One on a server has a colon or another device.
LOCAL_PATH = f"([(](hd[a-z0-9,]+|{VARIABLE})[)]|{VARIABLE})?[A-Za-z0-9_/@.+~-]*"
# They are matched against a word without its quotes and backslashes.
HARMLESS = "|".join(
    [
        _FLAGS,
        f"{_JUDGED}(=[^= \t\r\n@]*)?",
        f"{_SETTINGS}=[A-Za-z0-9_,:@!$+-]*",
        f"{_MODULES}[.][a-z0-9_-]+=({_NUMBER}|{SWITCH})",
        f"(root|resume)=({_VOLUME}|gpt-auto(-force)?)",
        "rootflags=subvol=[A-Za-z0-9_@/-]+",
        "rd[.](lvm[.](lv|vg)|luks[.]uuid|md[.]uuid)=[A-Za-z0-9_/:-]+",
        "systemd[.]machine_id=[0-9a-f]+",
        "console=(tty|hvc|serial)[A-Za-z]*[0-9]*(,[0-9]+[noe]?[0-9]?r?)?",
        "acpi_osi=!?(Linux|Windows [0-9]+)?",
        f"(BOOT_IMAGE|initrd)={LOCAL_PATH}",
        "[$][{]?[A-Za-z_]*(params|opts|args|cmdline|CMDLINE|PARAMETERS|handoff)[A-Za-z_]*[}]?",
    ]
)
# What looks like an argument's name is shown, so that one sees what came and went.
ARGUMENT_NAME = "[a-z][a-z0-9_-]*([.][a-zA-Z][a-zA-Z0-9_-]*)*|BOOT_IMAGE|BOOTIF"
KERNEL_WORD = '("[^"]*"?|[^ \t\r\n\f\v"])+'


def public_argument(word: str, named: bool = True) -> str:
    """``named``: the word is known to be an argument, and no piece of another's value."""
    plain = re.sub(r"""["'\\]""", "", word)
    if not plain or re.fullmatch(HARMLESS, plain):
        return word
    name, _, value = plain.partition("=")
    # Base64 ends in =, which would make a name of it.
    if not named or not value.strip("=") or not re.fullmatch(ARGUMENT_NAME, name):
        return REDACTED
    return word if re.fullmatch(SWITCH, value) else f"{name}={REDACTED}"


def public_line(line: str, named: bool = True) -> str:
    """Each word stays in its place: as it is, as ``name=REDACTED`` or as ``REDACTED``."""
    quoted = False

    def public(match: re.Match[str]) -> str:
        nonlocal quoted
        word = public_argument(match[0], named and not quoted)
        # The kernel knows no single quotes, but whoever wrote them meant one value.
        quoted ^= match[0].count("'") % 2 == 1
        return word

    return re.sub(KERNEL_WORD, public, line)


_SECRET_KEY = r"[\w.-]*(?:passw|passphrase|secret|token|credential|psk|apikey|_key|\.key)[\w.-]*"
_SHORT_KEY = r"(?:[\w.-]*[._-]|root)?(?:pass|pwd?)|key|auth"
_ASSIGNMENT = re.compile(
    rf"""(?i)(?<![\w.-])({_SECRET_KEY}|{_SHORT_KEY})=("[^"]*"?|'[^']*'?|[^\s"']+)"""
)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]+(?=@)|(?<=iscsi:)[^\s@]+(?=@)|(?<=\?)[\w%.-]+=[^\s\"']+")
# The rest of these lines is secret: passwords of GRUB and extlinux, and a sysctl's "key = value".
_SECRET_LINE = re.compile(
    r"(?im)^([ \t#;]*(?:password\w*[ \t]|menu[ \t]+(?:master[ \t]+)?passwd[ \t]"
    rf"|cryptomount\b.*?[ \t](?:-p|--password)|{_SECRET_KEY}(?:[ \t]+=|=[ \t]))).*"
)
# Of a QEMU command line, only these options keep their values: the rest can name disks,
# passwords and keys in more ways than a pattern could find.
_QEMU_KEPT = re.compile(
    r"--?(accel|balloon|cpu|device|display|m|M|machine|mem-path|name|numa|object|overcommit"
    r"|realtime|smp|usbdevice|vga)"
)
_QEMU_PRIVATE_FIELD = re.compile(
    r"""(?i)(\b(?:data|iv|mac|serial|wwn|uuid|password[\w-]*)(?:=|"\s*:\s*"))(?:,,|\\.|[^,"])*"""
)
_LIBVIRT_TAG = re.compile(r"(/?(?:hostdev|interface|source)|address)[ \t\r\n/>]")
_LIBVIRT_ATTRIBUTE = re.compile(
    r"""[ \t\r\n](type|managed|domain|bus|slot|function)=["']([a-zA-Z0-9]*)["']"""
)
# What capture_redaction.awk takes from here. They may use (?: and, within brackets, \w.
SHARED_PATTERNS = {
    "SECRET_KEY": _SECRET_KEY,
    "SHORT_KEY": _SHORT_KEY,
    "QEMU_KEPT": _QEMU_KEPT.pattern,
}


def redact_assignments(text: str) -> str:
    """Hide the values of arguments like ``rd.iscsi.password=`` and the logins in URLs."""
    return _URL_LOGIN.sub(REDACTED, _ASSIGNMENT.sub(rf"\1={REDACTED}", text))


def _qemu_command_line(text: str) -> str:
    words = text.split("\0")
    kept = words[:1]
    for option, word in pairwise(words):
        if re.fullmatch(r"(--?[\w-]+)?", word):
            kept.append(word)
        elif _QEMU_KEPT.fullmatch(option):
            if re.match(r'(qom-type=)?secret|\{.*"qom-type"\s*:\s*"secret', word):
                word = "secret"
            kept.append(_QEMU_PRIVATE_FIELD.sub(rf"\1{REDACTED}", word))
        else:
            kept.append("none" if word == "none" else REDACTED)
    return "\0".join(kept)


def _mounts(text: str) -> str:
    rows = (line.split() for line in text.splitlines())
    return "".join(
        f"{row[0] if row[0].startswith('/dev/') else row[2]} {row[1]} {row[2]} {row[3][:2]} 0 0\n"
        for row in rows
        if len(row) > 3
    )


def _ipv4_routes(text: str) -> str:
    """Which interfaces have a route, and which a default one; no address."""
    header, *lines = text.splitlines() or [""]
    rows = (row for row in map(str.split, lines) if len(row) > 7)
    blank = ["00000000"] * 2
    return "".join([f"{header}\n", *("\t".join([r[0], *blank, *r[3:]]) + "\n" for r in rows)])


def _ipv6_routes(text: str) -> str:
    rows = (row for row in map(str.split, text.splitlines()) if len(row) > 9)
    kept, blank = (row for row in rows if not row[0].startswith(("fe80", "ff"))), "0" * 32
    return "".join(" ".join([blank, r[1], blank, r[3], blank, *r[5:]]) + "\n" for r in kept)


def libvirt_devices(text: str) -> str:
    """Of a domain's XML only the tags that name host devices, one a line, and no text at all."""
    lines = []
    for piece in re.sub(r"(?s)<!--.*?(?:-->|\Z)", "", text).split("<")[1:]:
        if match := _LIBVIRT_TAG.match(piece):
            found = _LIBVIRT_ATTRIBUTE.findall(piece.partition(">")[0])
            lines.append("".join([f"<{match[1]}", *(f" {k}='{v}'" for k, v in found), ">\n"]))
    return "".join(lines)


def _lines_matching(pattern: str) -> Callable[[str], str]:
    return lambda text: "".join(
        line for line in text.splitlines(keepends=True) if re.match(pattern, line)
    )


def _configuration(text: str) -> str:
    return redact_assignments(_SECRET_LINE.sub(rf"\1{REDACTED}", text))


_FILTERS: dict[str, Callable[[str], str]] = {
    r"/proc/cmdline": redact_assignments,
    r"/proc/[0-9]+/cmdline": _qemu_command_line,
    r"/proc/cpuinfo": _lines_matching(r"(?!Serial)"),
    r"/proc/(self/)?mounts": _mounts,
    r"/proc/net/route": _ipv4_routes,
    r"/proc/net/ipv6_route": _ipv6_routes,
    r"/proc/timer_list": _lines_matching(r"\s*\.resolution:"),
    r"/etc/libvirt/.*": libvirt_devices,
    r"/(etc/(?!rttune/)|boot/(?!config-)|efi/).*": _configuration,
    r"/(usr|run)/(.*/)?(sysctl\.d/.*|kernel/cmdline)": _configuration,
}
_ANY_FILTER = re.compile("|".join(f"(?:{pattern})" for pattern in _FILTERS))


def redact_file(path: str, content: bytes) -> bytes:
    if _ANY_FILTER.fullmatch(path):
        for pattern, redact in _FILTERS.items():
            if re.fullmatch(pattern, path):
                text = redact(content.decode("utf-8", "surrogateescape"))
                return text.encode("utf-8", "surrogateescape")
    return content
