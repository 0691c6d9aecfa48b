import numpy as np
import pytest

from cxr_triage.evaluation import metrics
from cxr_triage.evaluation.outcomes import Outcomes
from tests.evaluation.cases import counted, judged

OUTCOMES = Outcomes.of(
    [
        judged("covid19", None),
        judged("normal", "covid19", 0.4, predicted=False),
        judged("pneumonia", "pneumonia", 0.5, predicted=False),
        judged("covid19", "normal", 0.95),
        *(judged("normal", "normal") for _ in range(3)),
        *(judged("covid19", "covid19") for _ in range(2)),
        judged("pneumonia", "pneumonia"),
        judged("other", "normal"),
        judged("other", "covid19"),
        judged("other", "pneumonia", 0.1, predicted=False),
    ]
)


def test_a_chest_turned_away_is_wrong_until_it_is_referred_first():
    cases = OUTCOMES.three_class
    table = metrics.referral_table(cases, metrics.referral_order(cases.confidence))
    assert [row.errors_referred for row in table] == [0, 1 / 3, 2 / 3, 2 / 3]
    assert [counted(row.accuracy) for row in table] == [(7, 10), (7, 9), (7, 8), (6, 7)]
    assert [counted(row.sensitivity["covid19"]) for row in table[:2]] == [(2, 4), (2, 3)]
    assert [counted(row.ppv["covid19"]) for row in table] == [(2, 3), (2, 3), (2, 2), (2, 2)]


def test_figures_at_the_default_thresholds():
    assert {k: counted(v) for k, v in metrics.at_default_thresholds(OUTCOMES).items()} == {
        "accuracy": (7, 10),
        "predicted": (7, 10),
        "wrong_among_predicted": (1, 7),
        "wrong_among_predicted_with_other": (3, 9),
        "diseased_predicted_normal": (1, 6),
        "non_covid19_predicted_covid19": (1, 9),
        "other_predicted_normal": (1, 3),
        "turned_away": (1, 13),
    }


def test_the_confusion_matrix_counts_referrals_apart():
    matrix = metrics.confusion_matrix(OUTCOMES, OUTCOMES.predicted, "referred")
    assert matrix["covid19"] == {"normal": 1, "pneumonia": 0, "covid19": 2, "referred": 1}
    assert matrix["normal"] == {"normal": 3, "pneumonia": 0, "covid19": 0, "referred": 1}


def test_a_resample_refers_its_own_least_sure():
    kept = metrics.keep_surest(np.array([[5.0, 1, 4]]), np.array([1, 2, 0]), 30)
    assert kept.tolist() == [[5, 0, 2]]


def test_the_area_is_the_mean_risk_over_every_coverage():
    wrong, order = np.array([False, True, False, False]), np.arange(4)
    assert metrics.risk_coverage_curve(wrong, order) == [
        (0.25, 0),
        (0.5, 0),
        (0.75, 1 / 3),
        (1, 0.25),
    ]
    area = metrics.area_under_risk_coverage(wrong, order, np.ones((1, 4)))
    assert area == pytest.approx([(1 / 3 + 1 / 4) / 4])


def test_ties_do_not_follow_the_order_of_the_manifest():
    first_referred = metrics.referral_order(np.zeros(1000))[:100]
    assert 35 < (first_referred < 500).sum() < 65


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    unsure = [judged("normal" if i < 12 else "covid19", "normal", 0.6) for i in range(20)]
    overconfident = [judged("normal" if i < 14 else "covid19", "normal", 0.9) for i in range(20)]
    result = metrics.reliability(Outcomes.of(overconfident + unsure))
    assert [counted(b.right) for b in result.bins] == [(12, 20), (14, 20)]
    assert result.expected_error == pytest.approx(0.1)
