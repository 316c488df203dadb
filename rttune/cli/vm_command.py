import os

import click

from rttune.cli import options
from rttune.cli.output import destination, print_page

FORMATS = ("table", "json")


def _as_utf8(words: tuple[str, ...]) -> list[str]:
    """The result is written as UTF-8, and must hold the bytes that were typed in any locale."""
    script = words[:1] if words and os.path.isfile(words[0]) else ()
    rest = (os.fsencode(word).decode("utf-8", "surrogateescape") for word in words[len(script) :])
    return [*script, *rest]


# What ``vm command`` and ``vm run`` share.
launch_options = options.together(
    click.argument("words", nargs=-1, metavar="SCRIPT [-- ARGS] | -- QEMU-COMMAND"),
    click.option(
        "--skip",
        multiple=True,
        metavar="GLOB",
        help="Change nothing for these checks; 'boot.*' is the guest's kernel. Repeatable.",
    ),
    click.option("--headless", is_flag=True, help="Also remove USB and graphics."),
)


@click.command()
@options.host_options
@launch_options
@options.format_option(*FORMATS)
@options.file_option(help="Write to FILE; .json picks that format.")
def command(
    words: tuple[str, ...],
    chosen: options.HostOptions,
    skip: tuple[str, ...],
    headless: bool,
    format_name: str | None,
    output: str | None,
) -> None:
    """Print your QEMU command tuned, and explain each change.

    Give a launch script, which is read and never run, or after -- the command or just QEMU's
    arguments. The command goes to standard output and the explanation to standard error.

    \b
    Examples:
      rttune vm command start-plc.sh
      rttune vm command --headless -o tuned.sh start-plc.sh
      rttune vm command -- -m 2G -smp 2 -drive file=plc.qcow2 -nographic
    """
    from rttune.vm.launch.run import tuned_launch
    from rttune.vm.views.launch_document import launch_document
    from rttune.vm.views.launch_terminal import changes_page

    is_script = output is not None and output.endswith(".sh")
    target = destination(format_name or (FORMATS[0] if is_script else None), output, FORMATS)
    subject = chosen.open()
    tuned = tuned_launch(subject, _as_utf8(words), skip, headless)
    if target.format == "json":
        target.write_json(launch_document(tuned, subject.case))
    else:
        print_page(changes_page(tuned, subject.case), stderr=True)
        target.write(f"{tuned.launch.invocation.text}\n")
