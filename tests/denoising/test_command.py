import csv
from dataclasses import replace

import numpy as np
import pytest
from sqlalchemy import select
from typer.testing import CliRunner

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.cases.reviewed import list_reviewed
from cxr_triage.cases.second_reads import ask_second_reads
from cxr_triage.cli import build_cli
from cxr_triage.evaluation.manifest import read_manifest
from cxr_triage.learning.denoising import checking
from cxr_triage.triage.bundle import Bundle
from tests.radiographs import chest, png_bytes
from tests.review.conftest import Reader

LABELS = ("normal", "pneumonia")


def picture(number):
    """Odd ones are so unlike even ones that any network tells them apart."""
    pixels = chest(number, 64, 64)
    return png_bytes(255 - pixels.T if number % 2 else pixels)


def invoke(*arguments):
    return CliRunner().invoke(build_cli(["denoise"]), ["denoise", *map(str, arguments)])


def read_suspects(out):
    with (out / "suspects.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def manifest(tmp_path):
    """The labels of pictures 0, in `train`, and 1, in `calibration`, are wrong."""
    lines = ["path,label,split,source,age", "lost.png,normal,train", "unread.png,normal,test"]
    lines.append("hand.png,limb")
    for number in range(40):
        (tmp_path / f"{number}.png").write_bytes(picture(number))
        split = "calibration" if number % 5 == 1 else "train"
        lines.append(f"{number}.png,{LABELS[(number + (number < 2)) % 2]},{split},=<b>,45.5")
    (tmp_path / "manifest.csv").write_text("\n".join(lines))
    return tmp_path / "manifest.csv"


def test_suspects_are_listed_and_only_those_of_train_left_out(manifest, tmp_path):
    out = tmp_path / "out"
    result = invoke(manifest, "--out", out)
    assert result.exit_code == 0, result.output
    assert "lost.png" in result.output
    assert "unread.png" not in result.output
    assert {(s["path"], s["looks_like"], s["outcome"]) for s in read_suspects(out)} == {
        (str(tmp_path / "0.png"), "normal", "left out"),
        (str(tmp_path / "1.png"), "pneumonia", "kept, since it is in calibration"),
    }
    # The quote keeps a spreadsheet from running the text.
    assert read_manifest(out / "kept.csv") == [
        replace(row, source=row.source.replace("=", "'="))
        for row in read_manifest(manifest)
        if row.path.name != "0.png"
    ]
    page = (out / "report.html").read_text()
    assert page.count("data:image/jpeg") == 2
    assert "=&lt;b&gt;" in page
    assert all(file.stat().st_mode & 0o077 == 0 for file in out.iterdir())
    assert "would be replaced" in invoke(out / "kept.csv", "--out", out).exception.message


def test_a_bundle_never_judges_pictures_that_it_has_seen(manifest, tmp_path, monkeypatch):
    def by_pixels(frames):
        return [np.array([frame[::16, ::16].ravel() for frame in frames], np.float32)]

    monkeypatch.setattr(Bundle, "has_seen", lambda *_: True)
    monkeypatch.setattr(checking, "describe_by_imagenet", by_pixels)
    assert "features of ImageNet" in invoke(manifest, "--out", tmp_path / "a").output
    refused = invoke(manifest, "--out", tmp_path / "b", "--features", "bundle")
    assert refused.exception.code == "bundle_has_seen"


def test_retraining_is_given_the_rows_that_are_kept(manifest, tmp_path, monkeypatch):
    pytest.importorskip("timm")
    from cxr_triage.learning import train
    from cxr_triage.triage import load_bundle

    calls = []
    monkeypatch.setattr(train, "train_bundle", lambda *a: calls.append(a) or (load_bundle(), []))
    result = invoke(manifest, "--out", tmp_path, "--retrain", "--steps", 7, "--referral-rate", 0.2)
    assert result.exit_code == 0, result.output
    ((rows, out, _, recipe, goal),) = calls
    assert {r.path for r in read_manifest(manifest)} - {r.path for r in rows} == {
        tmp_path / "0.png"
    }
    assert (out, recipe.steps, goal.referral_rate) == (tmp_path / "bundle", 7, 0.2)


@pytest.mark.parametrize(
    "arguments",
    ["", "m.csv --store", "m.csv --second-read", "--store --retrain", "m.csv --error-bound 0.1"],
)
def test_options_that_would_do_nothing_are_refused(arguments):
    assert invoke(*arguments.split()).exit_code == 2


@pytest.mark.every_database
def test_a_suspect_verdict_goes_back_once_blind_to_another_reader(
    app, client, record, settings, tmp_path, monkeypatch
):
    monkeypatch.setenv("CXR_TRIAGE_DATA_DIR", str(settings.data_dir))
    if record.database.url.get_backend_name() != "sqlite":
        monkeypatch.setenv("CXR_TRIAGE_DATABASE_URL", record.database.url.render_as_string(False))
    assert invoke("--store", "--out", tmp_path / "out").exception.code == "too_few_cases"
    ada, ben = Reader(app, "Ada Test"), Reader(app, "Ben Test")
    ids = [client.post("/api/v1/cases", content=picture(n)).json()["id"] for n in range(40)]
    for number, case_id in enumerate(ids):
        review = {"label": LABELS[(number + (number < 2)) % 2]}
        ada.http.post(f"/api/v1/cases/{case_id}/reviews", json=review).raise_for_status()

    def denoise(*options):
        result = invoke("--store", "--out", tmp_path / "out", *options)
        assert result.exit_code == 0, result.output
        return {
            s["path"].removeprefix("case/"): s["outcome"] for s in read_suspects(tmp_path / "out")
        }

    def faults():
        with record.database.reading() as session:
            return {case.id: case.fault for case in list_reviewed(session) if case.fault}

    assert denoise() == dict.fromkeys(ids[:2], "not sent for a second read")
    assert ben.rows() == []
    assert denoise("--second-read") == dict.fromkeys(ids[:2], "sent for a second read")
    assert faults() == dict.fromkeys(ids[:2], "awaiting_reader")
    assert {(row["id"], row["result"], *row["verdicts"]) for row in ben.rows()} == {
        (case_id, None) for case_id in ids[:2]
    }
    ada.decide(ids[0], "pneumonia", revision=1)
    assert faults()[ids[0]] == "awaiting_reader"

    ben.decide(ids[0], "pneumonia", revision=2)
    ben.decide(ids[1], "pneumonia", revision=1)
    assert faults() == {ids[1]: "disputed"}
    assert denoise("--second-read") == {ids[0]: "kept, since two readers agree"}
    assert ask_second_reads(record.database, [("erased", "normal"), (ids[2], "other")], "cli") == []
    assert ben.rows() == []
    with record.database.reading() as session:
        asked = select(AuditEvent.case_id).filter_by(action="case.second_read_asked")
        assert sorted(session.scalars(asked)) == sorted(ids[:2])
