import csv

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from cxr_triage.cli import build_cli
from cxr_triage.learning.tuning import tuner
from cxr_triage.learning.tuning.head import read_patches
from cxr_triage.learning.tuning.self_training import Beliefs, sample_beliefs, weigh_surest
from cxr_triage.learning.tuning.tuner import Tuner
from cxr_triage.triage import Triage, load_bundle
from tests.radiographs import png_bytes


@pytest.fixture
def adapt(parent, tmp_path):
    def adapt(*arguments):
        arguments = ("adapt", *arguments, "--bundle", parent.folder, "--out", tmp_path / "new")
        return CliRunner().invoke(build_cli(["adapt"]), list(map(str, arguments)))

    return adapt


def write_site(folder, pictures):
    for label, some in pictures.items():
        (folder / label).mkdir(parents=True)
        for number, picture in enumerate(some):
            (folder / label / f"{number}.png").write_bytes(png_bytes(picture))
    return folder


def cloud(picture):
    y, x = np.ogrid[:224, :224]
    return np.maximum(picture, 190 * np.exp(-((y - 120) ** 2 + (x - 70) ** 2) / 3000)).astype("u1")


def test_labels_teach_the_served_network_and_its_gates_stay(
    adapt, parent, drawn, tmp_path, monkeypatch
):
    monkeypatch.setattr(tuner, "LEAST_STEPS", 100)
    site = {"normal": drawn[:9], "covid19": [cloud(picture) for picture in drawn[9:18]]}
    write_site(tmp_path / "site", site)
    (tmp_path / "site/normal/broken.png").write_bytes(b"no picture")

    result = adapt(tmp_path / "site")

    assert result.exit_code == 0, result.output
    assert "broken.png" in result.output
    bundle = load_bundle(tmp_path / "new")
    unseen = [drawn[20], cloud(drawn[21])]
    old, new = ([t.network.run(p) for p in unseen] for t in (Triage(parent), Triage(bundle)))
    assert [Triage(bundle).decide(one.evidence).leaning for one in new] == ["normal", "covid19"]
    for before, after in zip(old, new, strict=True):
        assert (before.evidence.picture_logits == after.evidence.picture_logits).all()
        assert (before.evidence.picture_features == after.evidence.picture_features).all()
        assert (before.lung_logits == after.lung_logits).all()
    thresholds = bundle.calibration.thresholds
    confidence, guarantee = thresholds.confidence, thresholds.guarantee
    changed = {"confidence": confidence, "guarantee": guarantee}
    assert thresholds == parent.calibration.thresholds.model_copy(update=changed)
    assert confidence["pneumonia"] == 1

    # The stored weights and the ONNX are written apart, and must be one network.
    reopened = Tuner(bundle)
    evidence = reopened.examine(reopened.start, read_patches(reopened.network, unseen))
    served = np.concatenate([one.evidence.stage_logits for one in new])
    np.testing.assert_allclose(evidence.stage_logits, served, atol=0.02)
    np.testing.assert_allclose(
        new[0].evidence.features @ bundle.stage_weights.T
        + reopened.start.stage_bias.detach().cpu().numpy(),
        served[:1],
        atol=1e-4,
    )


def test_without_labels_it_claims_nothing_and_lists_uncertainty(adapt, drawn, tmp_path):
    site = write_site(tmp_path / "site", {"a": drawn[:12], "copies": drawn[:2]})

    result = adapt("--unlabelled", site, "--uncertainty", tmp_path / "doubts.csv")

    assert result.exit_code == 0, result.output
    assert "nothing shows that it is better" in result.output
    assert "no more often than before" in result.output
    with (tmp_path / "doubts.csv").open(encoding="utf-8-sig") as file:
        epistemic = [float(row["epistemic"]) for row in csv.DictReader(file)]
    assert (len(epistemic), epistemic) == (12, sorted(epistemic, reverse=True))
    assert load_bundle(tmp_path / "new").has_seen(drawn[0])


@pytest.mark.parametrize(("count", "code"), [(3, "too_few_cases"), (12, "missing_class")])
def test_a_site_that_cannot_teach_is_refused(adapt, drawn, tmp_path, count, code):
    result = adapt(write_site(tmp_path / "site", {"normal": drawn[:count]}))
    assert result.exception.code == code
    assert not (tmp_path / "new").exists()


def test_epistemic_uncertainty_is_what_dropout_adds(opened, patches):
    plain = sample_beliefs(opened, opened.start, patches, seed=0, dropout=0)
    chances = opened.log_chances(opened.start.judge(opened.start.pool_all(patches))).exp()
    torch.testing.assert_close(plain.aleatoric, 1 - chances.square().sum(1))
    assert plain.epistemic.max() < 1e-10
    assert sample_beliefs(opened, opened.start, patches, seed=0).epistemic.min() > 1e-10


def test_the_surest_of_each_label_are_taken_and_weighed():
    doubts = torch.tensor([0.1, 0.0, 0.2, 0.3, 0.7, 0.4])
    beliefs = Beliefs(torch.tensor([0, 0, 0, 0, 2, 2]), doubts / 2, doubts / 2)
    assert weigh_surest(beliefs, 0.5).tolist() == pytest.approx([5, 10, 0, 0, 0, 2])
