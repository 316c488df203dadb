"""A campaign's or a search's share of a report: all that ``rttune report`` knows of them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from markupsafe import Markup

from rttune.campaign import store
from rttune.campaign.model import CampaignStatus, Candidate, Search
from rttune.campaign.search_result import SearchResult, result_of
from rttune.campaign.stage_table import StageEvidence, evidence_of, runs_of, stage_table
from rttune.campaign.views.document import campaign_document
from rttune.campaign.views.html import campaign_html
from rttune.campaign.views.search_document import search_document
from rttune.campaign.views.search_html import search_html
from rttune.host.base import Host
from rttune.latency.probe_choice import ProbeChoice
from rttune.latency.run import Run

Redact = Callable[[Any], Any]
# A path tells of its owner and of the site.
_HIDDEN_PATH = "REDACTED.toml"
_HIDDEN = "REDACTED"


class CampaignShare(NamedTuple):
    file_name: str
    document: object
    section: Markup  # its template has escaped what it was given


def _redacted_candidate(candidate: Candidate, redact: Redact) -> Candidate:
    hidden: Candidate = redact(replace(candidate, on={}, off={}))
    return hidden


def _redacted_search(search: Search, redact: Redact) -> Search:
    return Search(
        [_redacted_candidate(candidate, redact) for candidate in search.candidates],
        redact(search.kernel),
        redact(search.not_tried),
        profile_written=search.profile_written and _HIDDEN_PATH,
        boots_to_start=search.boots_to_start,
    )


def _redacted_probe(probe: ProbeChoice) -> ProbeChoice:
    return ProbeChoice(
        probe.target,
        ssh_target=probe.ssh_target and _HIDDEN,
        peer=probe.peer and _HIDDEN,
        argv=(_HIDDEN,) * len(probe.argv),
    )


def _redacted_status(status: CampaignStatus, redact: Redact) -> CampaignStatus:
    """Its own words, such as a stage's name, stay even on a host that is called the same."""
    campaign, experiment = status.campaign, status.campaign.experiment
    stages = [
        replace(redact(stage), name=stage.name, phase=stage.phase, run_ids=stage.run_ids)
        for stage in campaign.stages
    ]
    hidden = replace(
        campaign,
        profile=redact(campaign.profile),
        intent={},
        probe=_redacted_probe(campaign.probe),
        stages=stages,
        problem=redact(campaign.problem),
        experiment=experiment and replace(experiment, caveats=redact(experiment.caveats)),
        search=campaign.search and _redacted_search(campaign.search, redact),
    )
    return status._replace(campaign=hidden)


class ReportedStages(NamedTuple):
    status: CampaignStatus
    runs: Mapping[str, Run]
    evidence: Mapping[str, StageEvidence]

    def redacted(self, redact: Redact, redact_run: Callable[[Run], Run]) -> "ReportedStages":
        runs = {run_id: redact_run(run) for run_id, run in self.runs.items()}
        evidence = {
            stage: one._replace(given_up=redact(one.given_up))
            for stage, one in self.evidence.items()
        }
        return ReportedStages(_redacted_status(self.status, redact), runs, evidence)

    def share(self, applied: list[int]) -> CampaignShare:
        """``applied`` are the ids of the applies that have not been rolled back."""
        table = stage_table(self.status, self.runs, applied, self.evidence)
        section = Markup(campaign_html(table, template="section.html"))
        return CampaignShare("campaign.json", campaign_document(table), section)


class ReportedSearch(NamedTuple):
    result: SearchResult
    runs: Mapping[str, Run] = {}  # the runs of trials are not stored

    @property
    def status(self) -> CampaignStatus:
        return self.result.status

    def redacted(self, redact: Redact, redact_run: Callable[[Run], Run]) -> "ReportedSearch":
        result = self.result
        rows = [
            row._replace(
                candidate=_redacted_candidate(row.candidate, redact), given_up=redact(row.given_up)
            )
            for row in result.rows
        ]
        hidden = result._replace(
            status=_redacted_status(result.status, redact),
            rows=rows,
            winner=redact(result.winner),
            kernels=redact(result.kernels),
        )
        return ReportedSearch(hidden)

    def share(self, applied: list[int]) -> CampaignShare:
        section = Markup(search_html(self.result, template="search_section.html"))
        return CampaignShare("search.json", search_document(self.result), section)


ReportedCampaign = ReportedStages | ReportedSearch


def reported_campaign(host: Host) -> ReportedCampaign | None:
    """The latest campaign or search, if it has a run."""
    status = store.latest_status(host)
    if status is None:
        return None
    if status.campaign.search:
        result = result_of(status)
        return ReportedSearch(result) if result.runs else None
    runs = runs_of(host, status.campaign)
    return ReportedStages(status, runs, evidence_of(status.campaign)) if runs else None
