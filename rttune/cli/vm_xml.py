import click

from rttune.cli import options
from rttune.cli.output import destination, print_page

FORMATS = ("table", "json", "xml")


@click.command()
@click.argument("file")
@options.host_options
@options.only_option
@options.skip_option
@click.option("--all", "show_all", is_flag=True, help="Also list what passes, and every edit.")
@options.format_option(*FORMATS)
@options.output_option
def xml(
    file: str,
    chosen: options.HostOptions,
    only: tuple[str, ...],
    skip: tuple[str, ...],
    show_all: bool,
    format_name: str | None,
    output: str | None,
) -> int:
    """Audit a libvirt domain against this host, or write its tuned XML.

    FILE is the domain's XML, or - for standard input. With -o NAME.xml or --format xml, the
    result is the tuned XML, in which all other bytes stay as they are. Neither FILE nor libvirt
    is ever changed.

    Exits 0 when nothing fails, 1 on findings, 2 when it cannot run, and 3 when a critical check
    is unknown. With the tuned XML as the result, that is the XML which counts.

    \b
    Examples:
      virsh dumpxml --inactive --security-info plc1 > plc1.xml
      rttune vm xml plc1.xml
      rttune vm xml plc1.xml --rt-cpus 2-3 -o plc1-tuned.xml
      rttune vm xml - --profile mixed-criticality --format xml < hmi.xml
    """
    from rttune.audit.views.domain_terminal import domain_page, tuned_page
    from rttune.vm.domain_files import after_review, open_domain, review_file

    # In other commands, this extension means JUnit.
    by_extension = "xml" if (output or "").lower().endswith(".xml") else None
    target = destination(format_name or by_extension, output, FORMATS)
    given = open_domain(file)
    subject = chosen.open()
    review = review_file(given, subject, only, skip)
    if target.format == "xml":
        if target.path:
            given.write_tuned(review, target.path)
        else:
            click.echo(review.tuned, nl=False)
        print_page(tuned_page(review, show_all, target.path), stderr=True)
        return review.after.exit_code()
    if target.format == "json":
        from rttune.audit.views.domain_document import domain_document

        target.write_json(domain_document(review))
    else:
        steps = after_review(review, given, chosen, only, skip)
        target.show(domain_page(review, show_all, steps))
    return review.before.exit_code()
