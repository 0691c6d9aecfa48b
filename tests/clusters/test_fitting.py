import numpy as np
import pytest

from cxr_triage.clusters.fitting import MIN_PATIENTS, Chests, fit_groups
from cxr_triage.clusters.measuring import cross_validate
from cxr_triage.clusters.space import rank_highest


def chests_around(*looks, patients=None):
    """Each look is a count, a leaning and a verdict."""
    counts, leanings, verdicts = zip(*looks, strict=True)
    which = np.repeat(np.arange(len(looks)), counts)
    features = (
        1 + 4 * np.eye(40)[which] + np.random.default_rng(0).normal(0, 0.05, (len(which), 40))
    )
    patients = np.arange(len(which)) if patients is None else np.array(patients)
    named = (np.array(leanings)[which], np.array(verdicts)[which], patients.astype(str))
    return Chests(features.astype(np.float32), *named)


@pytest.mark.parametrize(("size", "count"), [(0, 3), (2, 3), (500, 18), (50_000, 18)])
def test_the_shortcut_ranks_as_a_whole_sort_does(size, count):
    scores = np.random.default_rng(size).normal(size=size).round(2).astype(np.float32)
    for order in (scores, np.sort(scores), np.zeros_like(scores)):
        assert (
            rank_highest(order, count).tolist() == (-order).argsort(kind="stable")[:count].tolist()
        )


def test_groups_lie_inside_the_leanings_with_the_most_normal_first():
    chests = chests_around(
        (20, "normal", "other"), (20, "normal", "normal"), (MIN_PATIENTS - 1, "covid19", "covid19")
    )
    fit = fit_groups(chests, per_class=2)
    assert fit.classes == ["normal", "normal"]
    assert fit.assign(chests).tolist() == [1] * 20 + [0] * 20 + [-1] * (MIN_PATIENTS - 1)


def test_one_patients_many_radiographs_make_no_group():
    looks = (30, "normal", "normal"), (30, "normal", "other")
    chests = chests_around(*looks, patients=[*range(30), *[99] * 30])
    assert fit_groups(chests, per_class=2).classes == ["normal"]


def test_the_report_sees_a_second_look_inside_a_leaning():
    chests = chests_around(
        (40, "normal", "normal"), (40, "normal", "other"), (40, "pneumonia", "pneumonia")
    )
    scores = cross_validate(chests, 2, 0, lambda fold: None)
    assert scores["groups"].accuracy == 1
    assert scores["the model's leaning"].accuracy < 0.7
    assert scores["groups"].log_loss < scores["the model's leaning"].log_loss / 2


def test_the_report_gives_no_credit_for_knowing_the_patient():
    """Each patient has a look and a verdict of their own, so nothing carries over to another."""
    verdicts = np.random.default_rng(1).choice(["normal", "other"], 40)
    looks = [(5, "normal", verdict) for verdict in verdicts]
    chests = chests_around(*looks, patients=np.repeat(range(40), 5))
    scores = cross_validate(chests, 2, 0, lambda fold: None)
    assert scores["one centroid per class"].accuracy < 0.7
