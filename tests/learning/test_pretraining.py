import numpy as np
import pytest
import safetensors.torch
import torch
from typer.testing import CliRunner

from cxr_triage.cli import build_cli
from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.manifest import Row
from cxr_triage.learning.corpus import Example, build_corpus
from cxr_triage.learning.phases import STUDENT, train_networks
from cxr_triage.learning.pretrained import ENCODER, name_backbone, save_encoder
from cxr_triage.learning.pretraining import collapse, run
from cxr_triage.learning.pretraining.probe import fit_probe
from cxr_triage.learning.pretraining.simsiam import SimSiam
from cxr_triage.learning.recipe import Recipe
from cxr_triage.triage import CLASSES
from tests.learning.test_training import TINY, without_downloads  # noqa: F401
from tests.radiographs import chest, dicom_bytes, png_bytes

SPLITS = ["train"] * 9 + ["val"] * 3 + ["test"] * 3


@pytest.fixture
def labelled(tmp_path):
    rows = []
    for number, split in enumerate(SPLITS):
        path = tmp_path / f"{number}.png"
        path.write_bytes(png_bytes(chest(number, 64, 64)))
        rows.append(Row(path, CLASSES[number % 3], split, patient=f"P{number}"))
    return rows


def test_held_out_pictures_and_patients_are_not_learnt_from(labelled, tmp_path):
    files = {
        "new.png": png_bytes(chest(50, 64, 64)),
        "copy.dcm": dicom_bytes(chest(51, 64, 64), PatientID="new"),
        "copy again.dcm": dicom_bytes(chest(51, 64, 64), PatientID="new"),
        "of val.png": labelled[10].path.read_bytes(),
        "patient of test.dcm": dicom_bytes(chest(52, 64, 64), PatientID="p14"),
        "notes.txt": b"No picture.",
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    pool, _, unreadable = run.read_pictures([Row(tmp_path / n, "") for n in files], labelled, 0)
    assert len(pool) == 9 + 2
    assert [row.path.name for row, _ in unreadable] == ["notes.txt"]
    with pytest.raises(CxrTriageError, match="test split has no readable covid19"):
        run.read_pictures([], labelled[:-1], 0)


def test_the_command_writes_an_encoder_and_a_report(labelled, tmp_path, monkeypatch):
    # Random weights and two steps leave the features' variety to chance.
    checks = []
    monkeypatch.setattr(run, "check_features", lambda *varieties: checks.append(varieties))
    manifest, out = tmp_path / "labels.csv", tmp_path / "out"
    manifest.write_text(
        "path,label,split\n" + "".join(f"{r.path},{r.label},{r.split}\n" for r in labelled)
    )

    def invoke(*options):
        arguments = ["--labels", manifest, "--out", out, "--backbone", TINY, *options]
        return CliRunner().invoke(build_cli(["pretrain"]), ["pretrain", *map(str, arguments)])

    assert invoke("--steps", 2).exception.code == "too_few_cases"
    result = invoke("--steps", 2, "--batch-size", 8)
    assert result.exit_code == 0, result.output
    assert "Learnt from 9 pictures" in result.output
    ((before, after),) = checks
    assert before != after
    assert name_backbone(out) == TINY
    assert (out / "report.html").read_text().count("data:image/jpeg") == 3 * 3
    assert invoke("--steps", 3, "--batch-size", 8).exception.code == "other_run"


def test_a_frozen_network_keeps_the_encoders_weights(tmp_path):
    with pytest.raises(CxrTriageError, match="no readable encoder"):
        name_backbone(tmp_path)
    torch.manual_seed(1)
    encoder = SimSiam(TINY, pretrained=False).backbone
    save_encoder(encoder, TINY, tmp_path / ENCODER)
    examples = [Example(Row(tmp_path, CLASSES[n % 3]), chest(n, 224, 224)) for n in range(6)]
    corpus = build_corpus(examples, (), 0, torch.device("cpu"))
    recipe = Recipe(TINY, 2, TINY, 0, batch_size=8, pretrained=str(tmp_path), frozen=True)
    train_networks(corpus, recipe, None, tmp_path)
    student = safetensors.torch.load_file(tmp_path / STUDENT)
    assert torch.equal(student["backbone.conv_stem.weight"], encoder.conv_stem.weight.half())


def test_no_gradient_flows_through_the_target():
    network = SimSiam(TINY, pretrained=False)
    views = torch.rand(2, 4, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    torch.nn.init.zeros_(network.predictor[0].weight)
    loss, _ = network(*views)
    loss.backward()
    assert network.predictor[-1].bias.grad.any()
    assert not network.projector[0].weight.grad.any()


def test_collapse_to_a_point_or_a_line_is_caught():
    sound = torch.randn(64, 32, generator=torch.Generator().manual_seed(0))
    before = collapse.measure_variety(sound)
    assert before.spread == pytest.approx(1, abs=0.02)
    collapse.check_projections(sound)
    collapse.check_features(before, collapse.measure_variety(sound + 1))
    collapse.check_features(before, collapse.measure_variety(sound[:, :4]))
    line = sound[:, :1] * sound[0] + 0.01 * sound
    for failed in (torch.zeros_like(sound), line, sound * torch.nan):
        with pytest.raises(CxrTriageError, match="collapsed"):
            collapse.check_projections(failed)
    for failed, sign in ((sound + 20, "spread"), (line, "directions")):
        with pytest.raises(CxrTriageError, match=sign):
            collapse.check_features(before, collapse.measure_variety(failed))


def test_centroids_find_errors_where_the_class_is_a_small_part_of_the_variance():
    rng = np.random.default_rng(0)
    classes, splits = rng.integers(0, 3, 3000), np.array(["train", "val", "test"] * 1000)
    signal = rng.normal(size=(3000, 3)) + 2.3 * np.eye(3)[classes]
    features = np.hstack([signal, 30 * rng.normal(size=(3000, 20))]).astype(np.float32)
    test = splits == "test"
    errors = fit_probe(features, classes, splits).measure_errors(features[test], classes[test])
    assert errors["centroids"][-1] < errors["centroids"][0] / 2
    assert errors["published"][-1] > errors["published"][0] * 0.8
