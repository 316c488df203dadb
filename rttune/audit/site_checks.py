"""The checks that a site adds to the catalogue."""

from rttune.audit.catalogue import (
    SITE_CHECKS,
    Catalogue,
    SiteChecks,
    catalogue_with,
    shipped_checks,
)
from rttune.errors import RttuneError, as_user_error
from rttune.host.base import Host, NoEvidence
from rttune.toml import parse_toml


def read_site_checks(host: Host) -> SiteChecks:
    """The validated entries that the audited machine keeps in /etc/rttune/checks."""
    with as_user_error(NoEvidence, remedy="Make the site checks readable, or run as root."):
        names = [name for name in host.peek_dir(SITE_CHECKS) if name.lower().endswith(".toml")]
        paths = [f"{SITE_CHECKS}/{name}" for name in names]
        files = {path: host.read_bytes(path) or b"" for path in paths}
    entries: SiteChecks = {}
    for path, content in files.items():
        from rttune.audit.schemas import validate_site_checks

        for check_id, entry in validate_site_checks(parse_toml(content, path), path).items():
            if check_id in entries or check_id in shipped_checks():
                raise RttuneError(
                    f"{path}: there already is a check '{check_id}'.",
                    "Give it an id of its own, such as 'site.my-check'.",
                )
            entries[check_id] = {"source": path} | entry
    return entries


def load_catalogue(host: Host) -> Catalogue:
    return catalogue_with(read_site_checks(host))
