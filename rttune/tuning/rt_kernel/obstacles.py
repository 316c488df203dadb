"""What would keep a real-time kernel from installing, from booting, or from having its drivers."""

import re
import struct
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from rttune.facts.base import if_known
from rttune.facts.installed_kernels import complete_kernels
from rttune.host import space
from rttune.host.base import Host, NoEvidence
from rttune.host.live import LiveHost
from rttune.tuning.rt_kernel.packages import AptPlan

_SECURE_BOOT = "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
_DKMS = "/var/lib/dkms"
_NOT_FOR_REALTIME = re.compile(r"(?m)^\s*BUILD_EXCLUSIVE_CONFIG=.*!CONFIG_PREEMPT_RT\b")
_MIB = 1 << 20
_BOOT_FILES = ("vmlinuz", "initrd.img", "System.map", "config")
_GROWTH = 1.25


class KernelObstacle(Exception):
    """Why the kernel is not installed or tried now, and what to do about it."""


def check_room(host: LiveHost, apt: AptPlan) -> None:
    """The largest installed kernel stands for the new one, whose initramfs is yet to be made."""
    sizes = (
        sum(space.size_bytes(host, f"/boot/{name}-{release}") for name in _BOOT_FILES)
        for release in complete_kernels(host)
    )
    needs = {
        "/boot": int(max(sizes, default=0) * _GROWTH),
        "/usr/lib": apt.installed_bytes,
        "/var/cache": apt.download_bytes,
    }
    together = Counter[int]()
    for folder, size in needs.items():
        with suppress(OSError):
            together[holder := space.file_system(host, folder)] += size
            if (free := space.free_bytes(host, folder)) < together[holder]:
                raise KernelObstacle(
                    f"{folder} has {free // _MIB:,} MiB free, and about "
                    f"{together[holder] // _MIB + 1:,} are needed. Make room; 'apt autoremove' "
                    "removes old kernels"
                )


def secure_boot(host: Host) -> bool:
    """An EFI variable starts with four bytes of attributes."""
    with suppress(NoEvidence):
        return host.exists(_SECURE_BOOT) and (host.read_bytes(_SECURE_BOOT) or b"")[4:] == b"\1"
    return False


def is_unsigned(image: bytes) -> bool:
    """Whether a PE32+ file has an empty certificate table. A compressed image does not tell."""
    with suppress(struct.error):
        (header,) = struct.unpack_from("<I", image, 0x3C)
        magic, kind = struct.unpack_from("<4s20xH", image, header)
        if image.startswith(b"MZ") and (magic, kind) == (b"PE\0\0", 0x20B):
            return not struct.unpack_from("<I", image, header + 24 + 112 + 4 * 8 + 4)[0]
    return False


def check_signature(host: Host, release: str | None, apt: AptPlan | None) -> None:
    if not secure_boot(host):
        return
    names = [one.name for one in apt.packages] if apt else []
    unsigned = [name for name in names if name.startswith("linux-image") and "unsigned" in name]
    with suppress(NoEvidence):
        if release and is_unsigned(host.read_bytes(f"/boot/vmlinuz-{release}") or b""):
            unsigned.append(release)
    if unsigned:
        raise KernelObstacle(
            f"Secure Boot is on, and {unsigned[0]} is not signed, so it would not start. Install "
            "the signed package, or switch Secure Boot off in the firmware"
        )


def dkms_modules(host: Host, release: str) -> list[str]:
    """Those that are installed for this kernel: DKMS links kernel-RELEASE-ARCH to each."""
    modules = if_known(host.listdir, _DKMS) or []
    return [module for module in modules if _is_built(host, module, release)]


def _is_built(host: Host, module: str, release: str) -> bool:
    names = if_known(host.listdir, f"{_DKMS}/{module}") or []
    return any(name.rpartition("-")[0] == f"kernel-{release}" for name in names)


def _refuses_realtime(host: Host, module: str) -> bool:
    # NVIDIA's build stops at PREEMPT_RT, whether or not its dkms.conf says so.
    if module.startswith("nvidia"):
        return True
    for version in host.peek_dir(f"{_DKMS}/{module}"):
        with suppress(NoEvidence):
            if _NOT_FOR_REALTIME.search(host.peek(f"/usr/src/{module}-{version}/dkms.conf") or ""):
                return True
    return False


def check_modules_can_build(host: Host, modules: Sequence[str]) -> None:
    refusing = [module for module in modules if _refuses_realtime(host, module)]
    with suppress(NoEvidence):
        # Ubuntu ships NVIDIA's driver built, and only for its other kernels.
        if not refusing and host.exists("/sys/module/nvidia"):
            refusing = ["nvidia"]
    if refusing:
        raise KernelObstacle(
            f"the module {', '.join(refusing)} does not build for PREEMPT_RT, so its devices would "
            "have no driver. Remove its package first"
        )


def check_modules_are_built(host: Host, modules: Sequence[str], release: str, headers: str) -> None:
    if lacking := [module for module in modules if not _is_built(host, module, release)]:
        raise KernelObstacle(
            f"the DKMS module {', '.join(lacking)} is not built for {release}. Run 'apt install "
            f"{headers}' and 'dkms autoinstall -k {release}', or remove the module"
        )
