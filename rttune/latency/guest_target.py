"""Starting the probe in a throwaway guest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rttune.facts.cpuset import CpuSet
from rttune.host import children
from rttune.latency import probes
from rttune.latency.following import Watch
from rttune.latency.run import Setup
from rttune.latency.spikes import clock
from rttune.latency.spikes.sieve import Sieve
from rttune.latency.targets import Accel, Placement, Started


@contextmanager
def in_throwaway_guest(
    place: Placement,
    kernel: Path,
    accel: Accel,
    watch: Watch,
    tuned: bool = True,
    sieve: Sieve | None = None,
) -> Iterator[Started]:
    from rttune.vm.guest import MEASURED_VCPU, GuestSpec, boot_guest

    script = probes.cyclictest_script(
        place.period_us,
        place.duration_s,
        CpuSet({MEASURED_VCPU}),
        CpuSet({0}),
        sieve=sieve,
        preamble=clock.GUEST_SCRIPT if sieve else "",
    )
    spec = GuestSpec(kernel, script, ("cyclictest",), accel, place.cpu, place.housekeeping, tuned)
    with boot_guest(spec, watch.say, watch.cancelled) as guest:
        setup = Setup(
            "guest",
            place.duration_s,
            cpu=place.cpu if guest.pinned else None,
            fifo=guest.fifo,
            accel=guest.accel,
            guest_kernel=guest.kernel_release,
        )
        yield Started(guest.process, setup, guest.caveats)


def guest_kernel(given: str | None, may_download: Callable[[str], bool], watch: Watch) -> Path:
    """Missing programs are named first, so that nobody downloads a kernel in vain."""
    from rttune.vm.kernels import find_kernel

    for program in ("cyclictest", "busybox"):
        children.find_program(program)
    return find_kernel(given, may_download, watch.say, watch.cancelled)
