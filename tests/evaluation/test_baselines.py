import numpy as np
import pytest
from scipy.optimize import check_grad

from cxr_triage.evaluation.baselines import compare_scores
from cxr_triage.evaluation.selective_net import fit_selection_head, selective_loss
from tests.evaluation.cases import counted, judged


def test_each_score_refers_in_its_own_order_from_the_same_leanings():
    right = [judged("normal", "normal", 0.9, margin=0.1, features=[1]) for _ in range(70)]
    wrong = [judged("covid19", "normal", 0.6, margin=0.7, features=[0]) for _ in range(20)]
    rest = [judged("normal", None) for _ in range(10)] + [judged("other", "normal", features=[9])]
    result = compare_scores(right + wrong + rest, {"selective_net": lambda rows: rows[:, 0]})
    scores = result.scores

    best = sum(errors / (70 + errors) for errors in range(31)) / 100
    assert (result.perfect_aurc, result.random_aurc) == pytest.approx((best, 0.3))
    for name in ("confidence", "softmax_response", "selective_net"):
        assert scores[name].aurc.value == pytest.approx(best)
        assert counted(scores[name].referral[3].accuracy) == (70, 70)
    by_margin = scores["margin"].referral
    assert [counted(row.accuracy) for row in by_margin[1::2]] == [(70, 90), (50, 70)]
    assert counted(by_margin[3].sensitivity["covid19"]) == (0, 20)
    assert scores["margin"].excess.value == pytest.approx(scores["margin"].aurc.value - best)
    assert scores["margin"].excess.low > 0


def test_the_selection_head_learns_to_refer_where_the_loss_is_high():
    features = np.random.default_rng(0).normal(size=(1200, 6)).astype(np.float32)
    # Hard near a boundary and easy on both sides of it, which no linear head could learn.
    hard = np.abs(features[:, 0]) < 0.25
    score = fit_selection_head(features[:800], np.where(hard[:800], 1.0, 0.05))(features[800:])
    assert hard[800:][score.argsort()[:60]].mean() > 0.9


def test_the_selective_loss_has_the_gradient_that_it_reports():
    random = np.random.default_rng(0)
    inputs, losses = random.normal(size=(30, 3)), random.random(30)
    parameters = random.normal(0, 0.2, 4 * 32 + 1)
    value, gradient = (lambda p, i=i: selective_loss(p, inputs, losses)[i] for i in range(2))
    assert check_grad(value, gradient, parameters) < 1e-4
