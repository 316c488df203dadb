import click

from rttune.cli import options
from rttune.cli.output import print_page
from rttune.cli.vm_command import launch_options


@click.command()
@options.live_host_options
@launch_options
@click.option("--force", is_flag=True, help="Start with too few or occupied real-time cores.")
@click.option(
    "--timeout",
    "timeout_s",
    type=options.Duration(),
    default="2m",
    help="How long QEMU may take to get ready. Default: 2m.",
)
def run(
    words: tuple[str, ...],
    chosen: options.HostOptions,
    skip: tuple[str, ...],
    headless: bool,
    force: bool,
    timeout_s: float,
) -> int:
    """Start your VM tuned, each vCPU on a real-time core.

    It starts what 'rttune vm command' prints, paused, places every thread, and lets the guest run.
    If that fails, QEMU is ended and the exit code is 2. Otherwise console, signals and exit code
    are QEMU's, and the VM goes on even if rttune is killed.

    \b
    Examples:
      rttune vm run start-plc.sh
      rttune vm run -- qemu-system-x86_64 -m 2G -hda plc.qcow2 -nographic
    """
    from rttune.vm.launch.run import check_start, run_vm, tuned_launch
    from rttune.vm.views.launch_terminal import start_page

    subject = chosen.open()
    tuned = tuned_launch(subject, words, skip, headless)
    check_start(subject, tuned, force)
    print_page(start_page(tuned), stderr=True)
    return run_vm(subject, tuned, force, timeout_s, lambda text: click.echo(text, err=True))
