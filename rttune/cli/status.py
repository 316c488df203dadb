import click

from rttune.cli import options
from rttune.cli.output import Destination
from rttune.errors import RttuneError
from rttune.guide.guided_profile import guided_source
from rttune.guide.path import next_step
from rttune.guide.situation import Situation
from rttune.guide.tuning_status import status_and_campaign
from rttune.guide.views.terminal import add_next_step
from rttune.host.base import NoEvidence
from rttune.host.invocation import Selection
from rttune.host.observations import DEFAULT_SAMPLE_S
from rttune.tuning.subject import open_subject
from rttune.tuning.views.documents import NextStepDocument, status_document
from rttune.tuning.views.journal_terminal import status_page


@click.command()
@options.target_options("table", "json")
def status(target: Destination) -> int:
    """Show the applied profile, what waits for a reboot, any campaign, and the next step.

    Exits 1 if the machine is not as the profile says, and 3 while a reboot is pending.

    \b
    Example:
      rttune status
    """
    host = options.open_host(None, DEFAULT_SAMPLE_S)
    tuned, campaign = status_and_campaign(host)
    step = command = None
    try:
        source = guided_source(host)
        step = next_step(Situation(open_subject(host, source), tuned, campaign))
        command = step.command(Selection(source))
    except (RttuneError, NoEvidence) as error:
        tuned = tuned._replace(notes=[*tuned.notes, f"The next step is not known. {error}"])
    except ModuleNotFoundError:
        # The boot unit's copy lacks pydantic, and so reads no profile from a file.
        tuned = tuned._replace(notes=[*tuned.notes, "Only an installed rttune has the next step."])
    if target.format == "json":
        about = step and NextStepDocument(
            leg=step.leg, action=step.action, title=step.title, why=step.why, command=command
        )
        target.write_json(status_document(tuned, campaign) | {"next_step": about})
    else:
        page = status_page(tuned, campaign)
        if step:
            add_next_step(page, step, command)
        target.show(page)
    return tuned.exit_code
