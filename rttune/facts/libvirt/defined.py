"""The domains that libvirt has defined on this host, running or not."""

from contextlib import suppress
from typing import TYPE_CHECKING

from rttune.errors import RttuneError
from rttune.facts.base import Facts, fact, if_captured
from rttune.host import observations
from rttune.host.base import Malformed

if TYPE_CHECKING:
    from rttune.facts.libvirt.domain import Domain


@fact
def definitions(facts: Facts) -> dict[str, bytes]:
    """An excerpt of each domain's XML, by name. A dump that has none shows no domain."""
    text = if_captured(facts.host.observe, observations.DOMAINS)
    if not text:
        return {}
    from rttune.facts.libvirt.parsing import parse_document

    try:
        root = parse_document(text.encode(), "it").root
    except RttuneError as error:
        raise Malformed(observations.DOMAINS, error.cause) from None
    return {name.text: bytes(each) for each in root.children if (name := each.find("name"))}


@fact
def defined_domains(facts: Facts) -> dict[str, "Domain"]:
    """Without those that libvirt itself would refuse."""
    domains = {}
    for name, xml in definitions(facts).items():
        from rttune.facts.libvirt.domain import read_domain
        from rttune.facts.libvirt.parsing import parse_document

        with suppress(RttuneError):
            domains[name] = read_domain(parse_document(xml, name))
    return domains
