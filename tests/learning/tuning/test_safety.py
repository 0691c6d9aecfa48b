from dataclasses import replace

import numpy as np
import pytest

from cxr_triage.learning.tuning.safety import UNLABELLED, Change, tighten_thresholds
from cxr_triage.learning.tuning.site import recall_change
from cxr_triage.triage import CLASSES
from cxr_triage.triage.referral import find_doubts


@pytest.fixture(scope="module")
def same(opened):
    return recall_change(opened, opened.start, "calibration")


def scale_logits(change, factor):
    after = replace(change.after, stage_logits=factor * change.after.stage_logits)
    return Change(change.before, after)


def predict(opened, evidence, thresholds):
    scores = opened.score(evidence)
    referred = find_doubts(scores, opened.parent.density.radii, thresholds).referred
    return np.where(referred, "", np.array(CLASSES)[scores.leaning])


@pytest.mark.parametrize("factor", [1, 0.5])
def test_no_threshold_falls_and_none_rises_without_cause(opened, parent, same, factor):
    thresholds = tighten_thresholds(parent, same, scale_logits(same, factor))
    assert thresholds.confidence == parent.calibration.thresholds.confidence


@pytest.mark.parametrize("where", ["home", "site"])
def test_an_overconfident_head_clears_no_more_disease(opened, parent, same, where):
    bold, old = scale_logits(same, 3), parent.calibration.thresholds
    new = tighten_thresholds(parent, **{"home": same, "site": same, where: bold})

    def cleared(evidence, thresholds):
        return (
            predict(opened, evidence, thresholds)[same.before.class_indices > 0] == "normal"
        ).sum()

    assert cleared(bold.after, new) <= cleared(same.after, old) < cleared(bold.after, old)
    assert new.confidence["pneumonia"] == 1
    assert new.guarantee.startswith(old.guarantee)


@pytest.mark.parametrize("lacking", ["any label", "pneumonia"])
def test_a_site_that_cannot_prove_a_class_gets_no_more_of_it(opened, parent, same, lacking):
    """Only the chests that have COVID-19 grow surer, so no labelled error could warn of it."""
    kept = same.before.labels != "pneumonia"
    before, after = same.before.take(kept), same.after.take(kept)
    surer = replace(
        after, stage_logits=after.stage_logits + 5 * (before.labels == "covid19")[:, None]
    )
    if lacking == "any label":
        before = replace(before, labels=np.full(kept.sum(), UNLABELLED))
    site, old = Change(before, surer), parent.calibration.thresholds

    new = tighten_thresholds(parent, same, site)

    now, then, unguarded = (
        (predict(opened, evidence, thresholds) == "covid19").sum()
        for evidence, thresholds in ((site.after, new), (after, old), (site.after, old))
    )
    assert now <= then < unguarded
