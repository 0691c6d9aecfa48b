from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from cxr_triage.evaluation.judging import Blanked, blank_lungs
from cxr_triage.evaluation.shortcuts import measure_blanking, probe_sources
from tests.evaluation.cases import counted, decision, judged


def test_the_probe_finds_a_source_only_in_the_label_that_carries_it():
    random = np.random.default_rng(0)
    chests = [
        judged(label, label, features=random.normal(size=4) + shift, source=source)
        for label, source, shift in [
            ("normal", "a", 0),
            ("normal", "b", 4),
            ("covid19", "a", -4),
            ("covid19", "b", -4),
            ("pneumonia", "a", 0),
        ]
        for _ in range(60)
    ]
    probes = {probe.label: probe for probe in probe_sources(chests)}
    assert set(probes) == {None, "normal", "covid19"}
    assert probes["normal"].from_features.low > 0.97
    assert probes["covid19"].from_features.value == pytest.approx(0.5, abs=0.13)
    assert probes[None].from_label.value == pytest.approx(2 / 3, abs=0.08)


def test_the_probe_cannot_win_by_recognising_a_patient():
    looks = np.random.default_rng(0).normal(size=(60, 100))
    chests = [
        judged("normal", "normal", features=look, source="ab"[patient % 2], patient=str(patient))
        for patient, look in enumerate(looks)
        for _ in range(5)
    ]
    assert probe_sources(chests)[0].from_features.value < 0.7


def test_blanking_covers_the_lungs_and_leaves_the_rest():
    framed = np.full((224, 224), 200, np.uint8)
    framed[64:160, 32:96] = 30
    lung_logits = np.where(framed[4::8, 4::8] == 30, 5, -5).astype(np.float32)
    blanked, share = blank_lungs(framed, lung_logits)
    assert (blanked == 200).all()
    assert share == pytest.approx(106 * 74 / 224**2, abs=0.005)


def test_the_auc_agrees_with_scikit_learn_where_scores_tie():
    random = np.random.default_rng(0)
    diseased = random.random(200) < 0.4
    scores = (random.integers(4, 8, 200) + diseased) / 10
    chests = [
        judged("covid19" if d else "normal", "covid19", s)
        for d, s in zip(diseased, scores, strict=True)
    ]
    result = measure_blanking([replace(c, blanked=Blanked(c.decision, 0.3)) for c in chests])
    area = result.intact.auc_diseased_against_normal
    assert area.value == pytest.approx(roc_auc_score(diseased, scores))
    # Hanley and McNeil's standard error is 0.037 here.
    assert (area.low, area.high) == pytest.approx((area.value - 0.07, area.value + 0.07), abs=0.02)


def test_the_auc_shows_classes_that_stay_apart_when_every_leaning_shifts():
    chests = [
        replace(judged(label, label), blanked=Blanked(decision("pneumonia", confidence), 0.3))
        for label, confidence in [("normal", 0.6), ("normal", 0.7), ("covid19", 0.9)]
    ]
    result = measure_blanking(chests)
    assert (counted(result.intact.accuracy), counted(result.blanked.accuracy)) == ((3, 3), (0, 3))
    assert result.blanked.auc_diseased_against_normal.value == 1
    assert result.blanked.auc_covid19_against_pneumonia is None
