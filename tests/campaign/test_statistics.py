"""A campaign's figures, verdicts and advice. Every expected figure was worked out by hand."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rttune.campaign.model import Campaign, CampaignStage, CampaignStatus, CampaignTerms, Experiment
from rttune.campaign.stage_table import evidence_of, figures_of, stage_table
from rttune.campaign.trials import TrialBlock, TrialRun
from rttune.campaign.views.document import campaign_document
from rttune.campaign.views.html import campaign_html
from rttune.campaign.views.terminal import campaign_page
from rttune.campaign.views.wording import describe_advice
from rttune.latency.evidence import Observation
from rttune.latency.probe_choice import ProbeChoice
from rttune.render.page import as_text
from tests.support.campaigns import flat
from tests.support.runs import make_run
from tests.support.schemas import assert_valid
from tests.support.searches import intent

INTENT = intent()
NAMES = ("baseline", "firmware", "boot", "host", "qemu")


def peaking_at(max_us, **fields):
    return make_run(((3, 999), (max_us, 1)), max_us, **{"representative": True} | fields)


def pairs(stage, factor, count=12):
    sides = (([stage], 40 * factor), ([], 40))
    trials = [TrialRun(on, False, Observation(worst_us)) for on, worst_us in sides]
    return [TrialBlock(trials, stage)] * count


def table_of(*maxima, in_effect=(1, 2, 3, 4), by_hand=(), caveats=(), **factors):
    """Stage n is apply n. A stage without maxima had nothing to change.

    ``factors`` are what the paired trials of a stage find it to do to the latency.
    """
    stages, runs = [], {}
    for number, (name, values) in enumerate(zip(NAMES, maxima, strict=False)):
        own = {f"{name}{at}": peaking_at(value) for at, value in enumerate(values)}
        phase, apply_id = ("done", number or None) if values else ("nothing to change", None)
        stage = CampaignStage(name, phase=phase, apply_id=apply_id, run_ids=list(own))
        stage.pending = ["boot.isolcpus"] if name == "boot" else []
        stages.append(replace(stage, apply_id=None) if name in by_hand else stage)
        runs |= own
    terms = CampaignTerms(60, len(maxima[0]), 1, [], 100)
    campaign = Campaign(
        1, "", "p", "3", INTENT, ProbeChoice("guest"), terms, stages, [], "finished"
    )
    if factors:
        blocks = [block for stage, factor in factors.items() for block in pairs(stage, factor)]
        campaign.experiment = Experiment(3600, blocks=blocks, caveats=list(caveats))
    return stage_table(CampaignStatus(campaign, "finished"), runs, in_effect, evidence_of(campaign))


def shown(table):
    return flat(as_text(campaign_page(table, width=80)))


def actions(table):
    return [row.advice and row.advice.action for row in table.rows[1:]]


def median_and_spread(*maxima):
    figures = figures_of([peaking_at(max_us) for max_us in maxima])
    return figures.median_worst_us, figures.spread


def test_a_spread_is_the_extremes_and_the_median():
    assert median_and_spread(30, 10, 26) == (26, (10, 30))
    assert median_and_spread(8, 4, 6, 100) == (7, (4, 100))
    assert median_and_spread(8) == (8, None)


def test_a_stage_pools_its_runs_by_their_samples():
    first, second = make_run(((3, 990), (120, 10))), make_run(((2, 2999), (40, 1)), 40)
    runs = [
        first._replace(measurement=first.measurement._replace(avg_us=4.0)),
        second._replace(measurement=second.measurement._replace(avg_us=2.0, min_us=2)),
    ]
    # (4 x 1,000 + 2 x 3,000) / 4,000 = 2.5, and ten samples lie past the period of 100 us.
    assert figures_of(runs) == (2, 2.5, 120, 10, "fail", 80, (40, 120))


def test_a_profile_with_a_percentile_is_compared_by_that():
    assert figures_of([peaking_at(900, percentile=99)]).median_worst_us < 5


def test_without_pairs_the_published_table_gives_its_figures_and_keeps_every_stage():
    table = table_of([707.622], [457.545], [21.694], [18.441], [17.134])
    assert [round(row.change.share, 3) for row in table.rows[1:]] == [-0.353, -0.953, -0.15, -0.071]
    assert {row.change.direction for row in table.rows[1:]} == {"no clear change"}
    assert (actions(table), table.exit_code) == (["keep"] * 4, 0)
    text = shown(table)
    assert "-95%" in text
    assert "no clear change" not in text
    assert "The figures fell. That the stage did it is not yet shown. It takes at least" in text
    assert "pairs of boots to decide" in text
    assert "sudo rttune campaign resume --time 5h --reboot" in text


def test_figures_alone_never_advise_a_rollback():
    table = table_of([10, 11, 12], [900, 910, 920])
    assert (table.rows[1].change, actions(table)) == (("no clear change", 910 / 11 - 1), ["keep"])


def test_the_pairs_give_the_verdict_whatever_the_figures_say():
    table = table_of([100], [200], [50], firmware=0.5, boot=2)
    assert [row.change for row in table.rows[1:]] == [("better", 1), ("worse", -0.75)]
    assert actions(table) == ["keep", "roll back"]
    assert describe_advice(table)[1] == "sudo rttune rollback 2"
    assert "Paired trials" in shown(table)
    assert "resume" not in shown(table)
    assert "Boot arguments: worse</text>" in campaign_html(table)
    document = campaign_document(table)
    assert_valid(document)
    assert document["stages"][1]["effect"]["worst"]["estimate"] == pytest.approx(0.5, rel=0.01)


def test_a_worse_stage_stays_under_one_that_is_shown_to_help():
    table = table_of([100], [200], [300], firmware=2, boot=0.25)
    assert actions(table) == ["keep", "keep"]
    assert "built on it is shown to help" in table.rows[1].advice.reason


@pytest.mark.parametrize(("at_the_end", "action"), [(20, "keep"), (210, "roll back")])
def test_a_worse_stage_takes_an_undecided_one_along_unless_that_may_be_a_gain(at_the_end, action):
    assert actions(table_of([100], [200], [at_the_end], firmware=2)) == [action] * 2


def test_a_stage_done_by_hand_cannot_be_decided():
    table = table_of([700], [20], by_hand=["firmware"])
    assert "so it cannot be decided" in shown(table)
    assert "resume" not in shown(table)
    assert campaign_document(table)["stages"][1]["effect"] is None


@pytest.mark.parametrize("reboot", [False, True])
def test_a_stage_that_is_left_out_says_why_and_is_offered_only_if_reboots_were_lacking(reboot):
    status = table_of([100], [50], [20], firmware=0.5).status
    status.campaign.terms.reboot = reboot
    status.campaign.experiment.excluded["boot"] = "No boot for it."
    runs = dict.fromkeys(("baseline0", "firmware0", "boot0"), peaking_at(20))
    text = shown(stage_table(status, runs, (1, 2), evidence_of(status.campaign)))
    assert "Left out of the trials: No boot for it." in text
    assert ("campaign resume --time" in text) == (not reboot)


@pytest.mark.parametrize(("caveat", "exit_code"), [("Emulated.", 3), ("The guest ran untuned.", 0)])
def test_the_caveats_of_paired_trials_label_the_table(caveat, exit_code):
    assert table_of([40], [20], firmware=0.5, caveats=[caveat]).exit_code == exit_code


def test_a_stage_with_nothing_to_change_is_passed_over():
    table = table_of([100, 110], [], [20, 22])
    assert (actions(table), table.rows[2].change.share) == ([None, "keep"], pytest.approx(-0.8))


def test_what_is_rolled_back_gets_no_command():
    table = table_of([100], [20], [90], in_effect=(1,))
    assert (actions(table), table.rows[2].rollback_id) == (["keep", "rolled back"], None)
    assert "resume" not in shown(table)


@given(
    st.lists(st.tuples(st.integers(4, 60), st.sampled_from([0.5, 1, 2])), min_size=1, max_size=4)
)
def test_the_advice_can_be_followed_starts_at_shown_harm_and_loses_no_shown_gain(stages):
    factors = {name: factor for name, (_, factor) in zip(NAMES[1:], stages, strict=False)}
    advised = actions(table_of([30], *([maximum] for maximum, _ in stages), **factors))
    kept = advised.count("keep")
    assert advised == ["keep"] * kept + ["roll back"] * (len(advised) - kept)
    undone = [factor for _, factor in stages[kept:]]
    assert undone[:1] in ([], [2])
    assert 0.5 not in undone
    assert stages[-1][1] != 2 or undone
