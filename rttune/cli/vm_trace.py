import click

from rttune.cli import options
from rttune.cli.output import print_page


@click.command()
@click.argument("target", metavar="[NAME|PID]", required=False)
@click.option(
    "--duration", type=options.Duration(), default="10s", help="How long to record. Default: 10s."
)
@click.option(
    "-o", "--output", metavar="FOLDER", help="A new folder. Default: trace-NAME-DATE-TIME."
)
@click.option("--host-only", is_flag=True, help="Leave the guest alone.")
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="The vsock port of the guest's agent. Default: 823.",
)
@options.live_host_options
def trace(
    target: str | None,
    duration: float,
    output: str | None,
    host_only: bool,
    port: int | None,
    chosen: options.HostOptions,
) -> int:
    """Record host and guest together, for KernelShark.

    The VM is the one with that name or pid, else the profile's VM or the only one. This needs
    root and trace-cmd. The guest needs a vsock device and a running 'trace-cmd agent'; without
    them the host is recorded alone, and you are told what is missing.

    Other traces on the host are left alone. In the guest, the agent takes over the top-level
    trace buffer. Ctrl-C keeps what has been recorded.

    Exits 3 when the guest is missing, events were lost, or the recording was cut short.

    \b
    Examples:
      sudo rttune vm trace
      sudo rttune vm trace plc1 --duration 30s -o spike
    """
    from rttune.audit.results import EXIT_INCOMPLETE, EXIT_OK
    from rttune.cli.progress import watching
    from rttune.vm.tracing.agent import DEFAULT_PORT
    from rttune.vm.tracing.record import TraceRequest, record_vm
    from rttune.vm.tracing.traced_vm import choose_vm
    from rttune.vm.views.recording_terminal import recording_page

    if host_only and port:
        raise click.UsageError("--port is the guest's, which --host-only leaves alone.")
    traced = choose_vm(chosen.open().case, target)
    request = TraceRequest(duration, output, None if host_only else port or DEFAULT_PORT)
    with watching() as watch:
        recording = record_vm(traced, request, watch)
    print_page(recording_page(recording))
    return EXIT_OK if recording.complete else EXIT_INCOMPLETE
