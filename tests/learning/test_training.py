from pathlib import Path

import numpy as np
import pytest
import timm
import torch

from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.fitting.thresholds import Goal
from cxr_triage.evaluation.manifest import Row
from cxr_triage.learning import losses, optimise
from cxr_triage.learning.corpus import stage_targets
from cxr_triage.learning.recipe import Recipe
from cxr_triage.learning.train import train_bundle
from cxr_triage.triage import CLASSES
from tests.radiographs import chest, png_bytes

TINY = "mobilenetv3_small_050"
RECIPE = Recipe(TINY, steps=4, teacher=TINY, teacher_steps=1, lung_steps=1, batch_size=8)
GOAL = Goal(referral_rate=0.2)


@pytest.fixture(autouse=True)
def without_downloads(monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(
        timm,
        "create_model",
        lambda name, **options: create(name, **options | {"pretrained": False}),
    )


@pytest.fixture
def rows(tmp_path):
    mask = tmp_path / "lungs.png"
    mask.write_bytes(png_bytes(np.pad(np.full((100, 100), 255, np.uint8), 40)))
    rows = [Row(tmp_path / "never-read.png", "normal", "test")]
    for seed, split in enumerate(["train"] * 12 + ["val"] * 3 + ["calibration"] * 6):
        path = tmp_path / f"{seed}.png"
        path.write_bytes(png_bytes(chest(seed, 224, 224)))
        rows.append(Row(path, CLASSES[seed % 3], split, lungs=mask))
    return rows


def test_an_interrupted_run_ends_in_the_same_weights(rows, tmp_path, monkeypatch):
    whole, unreadable = train_bundle(rows, tmp_path / "a", tmp_path / "a.run", RECIPE, GOAL)
    assert unreadable == []
    assert "test" not in whole.provenance.data

    calls, student_loss = [], losses.student_loss

    def interrupt_third_step(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return student_loss(*arguments)

    monkeypatch.setattr(losses, "student_loss", interrupt_third_step)
    monkeypatch.setattr(optimise, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train_bundle(rows, tmp_path / "b", tmp_path / "b.run", RECIPE, GOAL)
    with pytest.raises(CxrTriageError, match="other data or settings"):
        train_bundle(rows[:3] + rows[4:], tmp_path / "b", tmp_path / "b.run", RECIPE, GOAL)
    resumed, _ = train_bundle(rows, tmp_path / "b", tmp_path / "b.run", RECIPE, GOAL)
    assert len(calls) == RECIPE.steps + 1
    if not torch.cuda.is_available():  # A GPU's sums are not repeatable to the bit.
        assert resumed.id == whole.id


def test_a_missing_class_is_refused_before_training(rows, tmp_path):
    rows = [row for row in rows if (row.split, row.label) != ("val", "covid19")]
    with pytest.raises(CxrTriageError, match="val split has no readable covid19"):
        train_bundle(rows, tmp_path / "a", tmp_path / "a.run", RECIPE, GOAL)


def test_a_source_with_one_answer_does_not_teach_abnormal():
    labels = [("a", "normal"), ("a", "pneumonia"), ("b", "covid19"), ("b", "covid19")]
    _, weights = stage_targets([Row(Path(), label, source=s) for s, label in labels], ())
    assert weights[:, 0].tolist() == [1, 1, 0, 0]
    assert weights[:, 2].tolist() == [0, 1, 1, 1]
