import sys

import click

from rttune.cli import options
from rttune.errors import RttuneError
from rttune.host.files import write_output
from rttune.host.observations import DEFAULT_SAMPLE_S
from rttune.snapshot.capture import Compression
from rttune.snapshot.take import take_snapshot
from rttune.text import plural, printable, some

_COMPRESSIONS: dict[str, Compression] = {"tar": "", "bz2": "bz2", "xz": "xz"}


@click.command()
@options.file_option(help="The archive: .tar.gz, .tar.xz, .tar.bz2 or .tar; - is standard output.")
@click.option(
    "--script",
    is_flag=True,
    help="Print a shell script that takes the snapshot on a machine without Python.",
)
@options.live_host_options
def snapshot(output: str | None, script: bool, chosen: options.HostOptions) -> None:
    """Save what an audit reads, so that it can be repeated anywhere with --from.

    Only allowlisted files are captured, with secrets taken out. --profile and --rt-cpus tell
    rttune which CPUs to keep off while it reads.

    \b
    Examples:
      sudo rttune snapshot -o cell7.tar.gz
      ssh cell7 rttune snapshot -o - | rttune audit --from -
      rttune snapshot --script | ssh cell7 sh -s -- - > cell7.tar.gz
    """
    if script:
        if chosen.profile or chosen.rt_cpus:
            raise RttuneError(
                "The script takes no profile or CPUs: it keeps off the isolated ones.",
                "Give --profile and --rt-cpus to 'rttune audit --from'.",
            )
        _write_script(output)
        return
    if output is None:
        raise RttuneError("A snapshot needs a file.", "Give -o FILE, or -o - for standard output.")
    if output == "-" and sys.stdout.isatty():
        raise RttuneError("A snapshot is not for a terminal.", "Redirect it, or give -o FILE.")
    capture = take_snapshot(chosen.open(DEFAULT_SAMPLE_S))
    archive = capture.archive(_COMPRESSIONS.get(output.rpartition(".")[2].lower(), "gz"))
    if output == "-":
        click.echo(archive, nl=False)
    else:
        write_output(output, archive, mode=0o600)
        size = f"{plural(capture.file_count, 'file')}, {len(archive) // 1024 + 1} KiB"
        click.echo(f"Wrote {printable(output)} ({size})", err=True)
    if denied := capture.denied:
        click.echo(
            f"Only root may read {printable(some(denied, 3))}; their checks will be unknown.",
            err=True,
        )


def _write_script(output: str | None) -> None:
    from rttune.snapshot.script import capture_script

    if output is None or output == "-":
        click.echo(capture_script(), nl=False)
    elif output.lower().endswith((".gz", ".tgz", *(f".{name}" for name in _COMPRESSIONS))):
        raise RttuneError(
            f"--script writes a script, and {output} names an archive.",
            "Give -o capture.sh, and run 'sh capture.sh FILE.tar.gz' on the machine.",
        )
    else:
        write_output(output, capture_script().encode(), mode=0o755)
        click.echo(f"Wrote {printable(output)}", err=True)
