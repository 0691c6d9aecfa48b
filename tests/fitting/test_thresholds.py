"""The bounds, checked by simulation: fit on one sample, and count errors in a fresh one."""

import numpy as np
import pytest

from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.fitting.labelled import Labelled
from cxr_triage.evaluation.fitting.scaling import UNSCALED, fit_scaling
from cxr_triage.evaluation.fitting.thresholds import Gate, Goal, calibrate_thresholds
from cxr_triage.triage import CLASSES
from cxr_triage.triage.density import DensityFilter
from cxr_triage.triage.network import Evidence
from cxr_triage.triage.referral import find_doubts
from cxr_triage.triage.scores import score_evidence, sigmoid

EVERY = np.ones(3, bool)
DENSITY = DensityFilter(EVERY, EVERY, np.eye(3, dtype=np.float32), np.full(3, 2, np.float32))


def simulate(count, seed, overconfidence=2, classes=(0, 0, 1, 2)):
    rng = np.random.default_rng(seed)
    truth = rng.choice(classes, count)
    answers = np.stack([truth > 0, truth >= 0, truth == 2], axis=1)
    logits = overconfidence * rng.normal(np.where(answers, 4.5, -4.5), 3)
    logits[:, 1] = 9
    abnormal, covid19 = sigmoid(logits[:, 0] / 3), sigmoid(logits[:, 2] / 3)
    features = np.stack([1 - abnormal, abnormal * (1 - covid19), abnormal * covid19], axis=1)
    evidence = Evidence(features, logits, features, features)
    return Labelled(evidence, np.array(CLASSES)[truth], np.full(count, "site"))


def fit(chests, **goal):
    return calibrate_thresholds(chests, DENSITY, UNSCALED, Gate(0, 1), Goal(**goal)).thresholds


def predictions(chests, thresholds):
    """The class predicted for each chest; -1 where it is referred."""
    scores = score_evidence(chests.evidence, DENSITY, UNSCALED)
    return np.where(find_doubts(scores, DENSITY.radii, thresholds).referred, -1, scores.leaning)


FRESH = simulate(20_000, seed=10**6)


def test_by_default_one_diseased_chest_in_a_hundred_is_cleared_at_most():
    samples = [simulate(600, seed) for seed in range(60)]
    fits = [fit(sample) for sample in samples]
    for sample, thresholds in zip(samples, fits, strict=True):
        assert np.mean(predictions(sample, thresholds)[sample.labels != "normal"] == 0) <= 0.01
    runs = np.array([predictions(FRESH, thresholds) for thresholds in fits])
    assert 0.003 < np.mean(runs[:, FRESH.labels != "normal"] == 0) <= 0.015
    assert np.mean(runs[:, FRESH.labels != "covid19"] == 2) <= 0.011


@pytest.mark.parametrize("rate", [0, 0.1, 0.4])
def test_a_referral_rate_is_kept(rate):
    referred = predictions(FRESH, fit(simulate(3000, 0), referral_rate=rate)) < 0
    assert referred.mean() == pytest.approx(rate, abs=0.025)


def test_an_error_bound_holds_in_nineteen_fits_of_twenty():
    errors = []
    for seed in range(60):
        predicted = predictions(FRESH, fit(simulate(1500, seed), error_bound=0.03))
        errors.append((predicted != FRESH.class_indices)[predicted >= 0].mean())
    assert np.mean(np.array(errors) > 0.03) <= 0.05
    assert np.mean(errors) > 0.01


@pytest.mark.parametrize(("goal", "needed"), [({}, "99"), ({"error_bound": 0.01}, "299")])
def test_too_few_cases_says_how_many_it_needs(goal, needed):
    with pytest.raises(CxrTriageError, match=f"at least {needed} "):
        fit(simulate(100, 0), **goal)


def test_a_class_without_examples_is_never_predicted():
    assert 2 not in predictions(FRESH, fit(simulate(600, 0, classes=(0, 1))))


@pytest.mark.parametrize("goal", [{}, {"error_bound": 0.05}, {"referral_rate": 0.5}])
def test_a_withheld_class_is_never_predicted(goal):
    thresholds = fit(simulate(1500, 0), withheld="pneumonia", **goal)
    assert set(predictions(FRESH, thresholds)) == {-1, 0, 2}


def test_scaling_undoes_overconfidence():
    scaling = fit_scaling(simulate(4000, 0, overconfidence=3), DENSITY)
    assert scaling.abnormal.weights[0] == pytest.approx(1 / 3, rel=0.15)


@pytest.mark.parametrize("disease", [1, 2])
def test_other_abnormalities_count_against_the_disease_that_they_resemble(disease):
    chests = simulate(1200, 0)
    lookalikes = (chests.class_indices == disease) & (np.arange(1200) % 2 == 0)
    chests = Labelled(chests.evidence, np.where(lookalikes, "other", chests.labels), chests.sources)
    without = chests.class_indices != disease
    assert np.mean(predictions(chests, fit(chests))[without] == disease) <= 0.01
