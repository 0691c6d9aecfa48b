import numpy as np
import pytest

from cxr_triage.evaluation.fitting.scaling import UNSCALED
from cxr_triage.triage.density import DensityFilter
from cxr_triage.triage.network import Evidence
from cxr_triage.triage.referral import Thresholds, explain_doubts, find_doubts
from cxr_triage.triage.scores import score_evidence

EVERY = np.ones(3, bool)
DENSITY = DensityFilter(EVERY, EVERY, np.eye(3, dtype=np.float32), np.full(3, 0.8, np.float32))
THRESHOLDS = Thresholds(
    confidence={"normal": 0.99, "pneumonia": 0.9, "covid19": 0.9},
    margin=0.3,
    frontal_chest_log_odds=0,
    chest_distance=1,
    guarantee="",
)


def score(features, logits):
    arrays = (np.array([values], np.float32) for values in (features, logits, [0], [0]))
    return score_evidence(Evidence(*arrays), DENSITY, UNSCALED)


@pytest.mark.parametrize(
    ("features", "logits", "codes"),
    [
        ([1, 0, 0], [-6, 0, 0], []),
        ([0, 1, 0], [6, 6, -3], []),
        ([0, 0, 1], [6, 6, 3], []),
        # As sure as the last two, but clearing a chest takes more.
        ([1, 0, 0], [-3, 0, 0], ["low_confidence"]),
        ([1, 0.9, 0], [-6, 0, 0], ["narrow_margin"]),
        ([1, 0.95, 0.95], [-6, 0, 0], ["out_of_distribution", "narrow_margin"]),
        # The head and the centroids disagree.
        ([0, 1, 0], [-6, 0, 0], ["low_confidence"]),
        ([0, 1, 0.9], [6, 6, -0.1], ["abnormal_either_disease"]),
        ([0, 0, 1], [6, -6, 6], ["other_abnormality"]),
    ],
)
def test_each_doubt_refers_with_its_reason(features, logits, codes):
    scores = score(features, logits)
    doubts = find_doubts(scores, DENSITY.radii, THRESHOLDS)
    assert [reason.code for reason in explain_doubts(doubts, scores)] == codes
    assert doubts.referred[0] == bool(codes)


def test_a_split_between_the_diseases_does_not_leave_normal_in_the_lead():
    scores = score([0, 1, 1], [0.4, 6, 0.1])
    assert (scores.probabilities.argmax(), scores.leaning[0]) == (0, 2)


def test_the_margin_is_the_gap_between_the_two_nearest_centroids():
    scores = score([3, 4, 0], [6, 6, -6])
    assert scores.distances[0] == pytest.approx(np.sqrt([0.8, 0.4, 2]))
    assert scores.margin[0] == pytest.approx(np.sqrt(0.8) - np.sqrt(0.4))
