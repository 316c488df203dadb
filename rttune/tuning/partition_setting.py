"""The partition as a setting: two slices in /run, which a reboot removes.

systemd owns the slices' CPUs and the cpuset controller, and would undo either at its next reload
if rttune wrote them. It leaves cpuset.cpus.partition alone.
"""

import errno
import re
from contextlib import suppress

from rttune.facts import topology
from rttune.facts.base import Facts
from rttune.facts.cpuset import parse_list
from rttune.facts.partition import FOLDER, HELPER_SLICE, ISOLATED, SLICE, STATE, own_partition
from rttune.host.base import Host, NoEvidence
from rttune.host.writable import Ownership, WritableHost
from rttune.lazy_dataclass import lazy_dataclass
from rttune.tuning import partition_threads as threads
from rttune.tuning.kernel_settings import systemctl
from rttune.tuning.settings import Setting, StillNeeded

CHECK = "isol.partition"
NO_PARTITION = "none"
UNIT_FILE = f"/run/systemd/system/{SLICE}"
HELPER_FILE = f"/run/systemd/system/{HELPER_SLICE}"
_EVENTS = f"{FOLDER}/cgroup.events"
_HEADER = "# Written by rttune; 'rttune rollback' and a reboot remove it.\n"
# Stopping a slice stops every unit in it, so this one is left to end with its last unit.
_UNIT = """\
{header}[Unit]
Description=Real-time partition
StopWhenUnneeded=yes

[Slice]
AllowedCPUs={cpus}

# helper={helper}
# offline={offline}
# The CPUs that each thread had before, for the way back:
{notes}"""
# It also keeps the cpuset controller on inside, which a container would otherwise switch.
_HELPER_UNIT = """\
{header}[Unit]
Description=Housekeeping inside the real-time partition

[Slice]
AllowedCPUs={cpus}
"""
_IDENTITY = re.compile(r"^AllowedCPUs=([0-9,-]+)\n\n# helper=([0-9,-]*)$", re.MULTILINE)


@lazy_dataclass(frozen=True)
class Partition(Setting, type_name="partition"):
    """Its value is ``none``, ``isolated``, or what has become of it instead."""

    cpus: str
    helper: str

    def __post_init__(self) -> None:
        cpus, helper = parse_list(self.cpus), parse_list(self.helper)
        if not helper < cpus or (str(cpus), str(helper)) != (self.cpus, self.helper):
            raise ValueError(f"{self.cpus} are not the CPUs of a partition")

    @property
    def label(self) -> str:
        return f"partition {SLICE} on {parse_list(self.cpus).named()}"

    def read(self, host: Host) -> str:
        if existing_partition(host) != self:
            return NO_PARTITION
        found = own_partition(Facts(host))
        if found is None:
            return "stopped"
        if (str(found.cpus), str(found.helper)) != (self.cpus, self.helper):
            return f"changed to {found.cpus.named()}"
        return found.state

    def same(self, host: Host, one: str, other: str) -> bool:
        """No write can bring back one particular way of being broken."""
        return one == other or {one, other}.isdisjoint({ISOLATED, NO_PARTITION})

    def reconcile(self, host: WritableHost, before: str) -> bool:
        """One that hotplug or another cgroup has made invalid is still rttune's."""
        if before == NO_PARTITION:
            self.write(host, before)
        return before == NO_PARTITION

    def write(self, host: WritableHost, value: str) -> None:
        try:
            if value == ISOLATED:
                self._make(host)
            elif value != NO_PARTITION:
                raise StillNeeded("a partition that was mended is not broken again")
            elif existing_partition(host) == self:
                self._dissolve(host)
        except NoEvidence as error:
            raise OSError(errno.EIO, str(error)) from None

    def _make(self, host: WritableHost) -> None:
        facts, existing = Facts(host), existing_partition(host)
        if existing not in (None, self):
            raise OSError(errno.EBUSY, "the partition on the earlier CPUs is still there")
        masks = threads.masks_beside(threads.sides(facts, parse_list(self.cpus)))
        if existing is None:
            notes = threads.write_notes(threads.movable(facts))
            offline = topology.present(facts) - topology.online(facts)
            text = _UNIT.format(
                header=_HEADER, cpus=self.cpus, helper=self.helper, offline=offline, notes=notes
            )
            host.put_file(UNIT_FILE, text.encode(), Ownership(0o644))
        text = _HELPER_UNIT.format(header=_HEADER, cpus=self.helper or self.cpus)
        host.put_file(HELPER_FILE, text.encode(), Ownership(0o644))
        try:
            systemctl(host, "daemon-reload")
            systemctl(host, "start", HELPER_SLICE)
            if host.value(STATE) != ISOLATED:
                # On 6.1 an invalid partition stays so unless it has been a member in between.
                host.write_attribute(STATE, "member")
                host.write_attribute(STATE, ISOLATED)
        finally:
            threads.restore(host, masks)

    def _dissolve(self, host: WritableHost) -> None:
        split = threads.sides(Facts(host), parse_list(self.cpus))
        text = host.read(UNIT_FILE) or ""
        masks = threads.masks_afterwards(
            split, threads.read_notes(text), threads.read_offline(text)
        )
        try:
            if host.exists(STATE):
                host.write_attribute(STATE, "member")
            threads.release_kernel_threads(host)
            # The notes are about to go, and a kill must not lose them.
            threads.restore(host, masks)
            systemctl(host, "stop", HELPER_SLICE)
            host.remove(HELPER_FILE)
            host.remove(UNIT_FILE)
            systemctl(host, "daemon-reload")
        finally:
            threads.restore(host, masks)


def remove_empty_slice(host: WritableHost) -> None:
    """systemd makes up a plain slice for a drop-in with Slice=, and keeps it when that has gone."""
    if existing_partition(host) or "populated 0" not in (host.read(_EVENTS) or ""):
        return
    users = host.run(["systemctl", "show", "--value", "--property=RequiredBy", SLICE])
    if users.status == 0 and not users.stdout.strip():
        systemctl(host, "stop", SLICE)
        # It has a cgroup even if it never started.
        with suppress(FileNotFoundError):
            host.remove_cgroup(FOLDER)


def existing_partition(host: Host) -> Partition | None:
    """The one that rttune has made in this boot, found without the journal."""
    with suppress(NoEvidence, ValueError):
        text = host.read(UNIT_FILE) or ""
        if text.startswith(_HEADER) and (match := _IDENTITY.search(text)):
            return Partition(match[1], match[2])
    return None
