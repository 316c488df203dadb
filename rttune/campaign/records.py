"""A campaign's stored record, in pure Python: the unit that resumes it has no pydantic."""

from dataclasses import asdict
from typing import Any

from rttune.campaign.model import (
    Campaign,
    CampaignStage,
    CampaignTerms,
    Candidate,
    Experiment,
    FaultIsolation,
    ProfileRecipient,
    Search,
    TrialBoot,
)
from rttune.campaign.trials import TrialBlock, TrialRun
from rttune.latency.evidence import Observation
from rttune.latency.probe_choice import ProbeChoice

Record = dict[str, Any]
_STORED_AS = {"fault_isolation": "inquiry"}


def record_of(campaign: Campaign) -> Record:
    return asdict(campaign, dict_factory=_under_stored_names)


def _under_stored_names(fields: list[tuple[str, Any]]) -> Record:
    return {_STORED_AS.get(name, name): value for name, value in fields}


def campaign_from(record: Record) -> Campaign:
    """The inverse of ``record_of``. Version 1.0.0 stored a target, and no trials."""
    record = dict(record)
    target = record.pop("target", None)
    parts: Record = {
        "probe": ProbeChoice.restore(record.get("probe") or {"target": target}),
        "terms": CampaignTerms(**record["terms"]),
        "stages": [CampaignStage(**stage) for stage in record["stages"]],
        "experiment": record.get("experiment") and _experiment(record["experiment"]),
        "search": record.get("search") and _search(record["search"]),
    }
    return Campaign(**record | parts)


def _experiment(record: Record) -> Experiment:
    blocks = [
        TrialBlock([_trial(trial) for trial in block["trials"]], block["about"])
        for block in record["blocks"]
    ]
    boot = record["boot"] and TrialBoot(**record["boot"])
    record = dict(record)
    isolation = record.pop(_STORED_AS["fault_isolation"])
    isolation = isolation and FaultIsolation(**_with(isolation, trial=_trial(isolation["trial"])))
    return Experiment(**_with(record, blocks=blocks, boot=boot, fault_isolation=isolation))


def _trial(record: Record) -> TrialRun:
    observation = record["observation"] and Observation(*record["observation"])
    return TrialRun(**_with(record, observation=observation))


def _search(record: Record) -> Search:
    candidates = [Candidate(**candidate) for candidate in record["candidates"]]
    recipient = record["recipient"] and ProfileRecipient(**record["recipient"])
    return Search(**_with(record, candidates=candidates, recipient=recipient))


def _with(record: Record, **parts: object) -> Record:
    return record | parts
