import sys

import click

from rttune.cli import asking, options
from rttune.errors import RttuneError
from rttune.host.writable import WritableHost
from rttune.tui.session import Session
from rttune.tuning.preconditions import why_read_only


@click.command()
@options.host_options
def tui(chosen: options.HostOptions) -> None:
    """Open the app. Without root, or with --from, it shows everything and changes nothing.

    \b
    Examples:
      sudo rttune
      rttune tui --from cell7.tar.gz
    """
    if not (asking.has_terminal() and sys.stdout.isatty()):
        raise RttuneError("The app needs a terminal.", "Use 'rttune audit' in a pipe or a script.")
    host = options.open_host(chosen.source)
    session = Session(
        host if why_read_only(host) else WritableHost(), chosen.profile, chosen.rt_cpus
    )
    from rttune.tui.app import RttuneApp

    # Textual draws on this stream, which may be redirected or closed.
    sys.__stderr__ = sys.stdout  # type: ignore[misc,assignment]
    RttuneApp(session).run()
