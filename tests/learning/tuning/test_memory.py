import copy
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from cxr_triage.evaluation.manifest import Row
from cxr_triage.learning.corpus import Example
from cxr_triage.learning.tuning.constraint import TOLERANCE, measure_slips
from cxr_triage.learning.tuning.memory import memorise
from cxr_triage.learning.tuning.report import count_errors
from cxr_triage.learning.tuning.retrain import MOST_FORGOTTEN, RETRAINING, measure_forgetting
from cxr_triage.learning.tuning.site import recall_change
from cxr_triage.learning.tuning.tuner import Lessons, Objective
from cxr_triage.triage.network import COVID19


@pytest.fixture(scope="module")
def misleading(opened):
    """Remembered pneumonia, rebuilt from the codebook and called normal."""
    memory, rows = opened.memory, opened.memory.list_rows("train")
    rows = rows[memory.labels[rows] == 1][:48]
    patches = memory.codebook[memory.codes[rows].long()]
    return Lessons(patches, torch.zeros_like(rows), torch.ones_like(rows).float())


def test_the_codebook_tells_how_far_tuning_moves_a_chest(opened, drawn, patches):
    examples = [Example(Row(Path(), "normal", "train"), framed) for framed in drawn]
    memory = memorise(opened.network, examples, (), seed=0)
    lessons = Lessons(patches, *(patches.new_ones(len(patches), dtype=t) for t in (int, float)))
    head = opened.tune(replace(lessons, labels=2 * lessons.labels), Objective(), seed=0).cpu()

    truth = head.pool_all(patches.cpu())
    places = torch.cdist(opened.start.pool_all(patches).cpu(), memory.features.float()).argmin(1)
    moved = (truth - memory.features[places]).norm()
    assert (truth - memory.recall(head, places)).norm() < 0.2 * moved


def test_the_memory_keeps_no_patch_in_its_place(opened):
    codes = opened.memory.codes
    assert (codes.diff() >= 0).all()
    assert len(opened.memory.codebook) < codes.numel() / 100


def test_the_shipped_memory_is_of_the_shipped_weights(opened):
    memory = opened.memory
    recalled = memory.recall(opened.start, memory.is_centroid)
    assert set(memory.labels[memory.is_centroid].tolist()) == {0, 1, 2}
    torch.testing.assert_close(
        opened.start.judge(recalled), memory.logits[memory.is_centroid], atol=0.02, rtol=0
    )


def test_centroid_images_keep_their_answers_against_wrong_labels(opened, misleading):
    free = opened.tune(misleading, Objective(), seed=0)
    held = opened.tune(misleading, Objective(holds_centroid_images=True), seed=0)
    assert measure_slips(free, opened.memory).max() > 10 * TOLERANCE
    assert measure_slips(held, opened.memory).max() < 2 * TOLERANCE


def test_rehearsal_keeps_what_plain_tuning_forgets(opened, misleading):
    def forgotten(objective):
        head = opened.tune(misleading, objective, seed=0)
        before, after = count_errors(opened, recall_change(opened, head, "val")).plain
        return after - before

    assert forgotten(replace(RETRAINING, rehearsal=64)) < 1.5 < forgotten(Objective())


def test_a_shorter_reach_forgets_less(opened, misleading):
    tuned = opened.tune(misleading, Objective(), seed=0)
    heads = (opened.settle(tuned, Objective(reach=reach)) for reach in (1, 0.5, 0))
    far, near, home = (measure_forgetting(opened, recall_change(opened, h, "val")) for h in heads)
    assert far > near > MOST_FORGOTTEN > home


def test_a_gain_in_one_class_hides_no_loss_in_another(opened):
    head = copy.deepcopy(opened.start)
    with torch.no_grad():
        head.stage_bias[COVID19] += 0.5
    change = recall_change(opened, head, "val")
    before, after = count_errors(opened, change).plain
    assert after <= before
    assert measure_forgetting(opened, change) > MOST_FORGOTTEN


def test_a_rebased_memory_holds_the_new_answers(opened):
    head = copy.deepcopy(opened.start)
    with torch.no_grad():
        head.bias += 0.2
    assert measure_slips(head, opened.memory).max() > TOLERANCE
    assert measure_slips(head, opened.memory.rebase(head)).max() < TOLERANCE
