"""Noticing that another profile suits a machine better, or that it has a port for a link."""

from contextlib import suppress

from rttune.facts import machine
from rttune.facts.base import Facts, if_known
from rttune.facts.nic import Nic, likely_links
from rttune.facts.qemu import qemu_pids
from rttune.host import observations
from rttune.host.base import NoEvidence


def spare_ports(facts: Facts) -> list[Nic]:
    return if_known(likely_links, facts) or []


def better_profile(facts: Facts) -> tuple[str, str] | None:
    """A profile's name and the reason for it."""
    if if_known(qemu_pids, facts):
        return None
    with suppress(NoEvidence):
        if machine.is_virtual(facts):
            return "rt-guest", "this is a virtual machine"
        if facts.host.observe(observations.KVM_ACCESS) is None:
            return "bare-metal", "this machine has no KVM"
    return None
