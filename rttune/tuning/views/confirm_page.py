"""What a confirm makes last."""

from rttune.host.redaction import public_line
from rttune.render.page import Page
from rttune.tuning.confirm import ConfirmPreview
from rttune.tuning.rt_kernel.boot_choice import CHOICE
from rttune.tuning.views.plan_terminal import add_boot_line, add_foreign, add_lines


def confirm_page(preview: ConfirmPreview) -> Page:
    page, boot = Page(), preview.boot
    if preview.foreign:
        add_foreign(page, preview.foreign)
        page.blank()
    page.line(("Every boot from now on", "bold underline"))
    if preview.kernel:
        page.line("  ", ("Kernel", "bold"))
        lines = [
            f"default: {preview.former_kernel or 'unknown'} -> {preview.kernel}",
            f"{CHOICE} keeps the newest real-time kernel the default after updates",
        ]
        if preview.tried_kernel != preview.kernel:
            lines.append(f"it came with an update: the trial is of {preview.tried_kernel}")
        add_lines(page, lines)
    if boot.steps or boot.regenerate:
        add_boot_line(page, boot)
    elif boot.after is not None:
        page.line("  ", ("Kernel command line", "bold"), ("  stays as it is", "dim"))
        page.paragraph(public_line(boot.after), "dim", 6)
    page.notes(boot.warnings)
    page.blank()
    page.paragraph("A rollback brings back what boots by default now.")
    return page
