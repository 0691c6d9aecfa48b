import json

import numpy as np
from typer.testing import CliRunner

from cxr_triage.cli import build_cli
from cxr_triage.imaging import read_radiograph
from cxr_triage.triage import Triage, load_bundle
from tests.radiographs import chest, dicom_bytes, png_bytes


def invoke(*arguments):
    return CliRunner().invoke(build_cli(["evaluate"]), ["evaluate", *map(str, arguments)])


def test_a_folder_of_classes_is_judged_as_the_service_judges_it(tmp_path):
    files = {
        "normal/a.dcm": dicom_bytes(chest(1)),
        "covid/b.png": png_bytes(chest(2)),
        "lateral/c.dcm": dicom_bytes(chest(3), ViewPosition="LL"),
        "photo/d.png": png_bytes(np.zeros((200, 200), np.uint8)),
    }
    for name, content in files.items():
        (tmp_path / "site" / name).parent.mkdir(parents=True)
        (tmp_path / "site" / name).write_bytes(content)

    result = invoke(tmp_path / "site", "--out", tmp_path / "out")
    assert result.exit_code == 0, result.output
    assert "measured targets met" in result.output
    figures = json.loads((tmp_path / "out/report.json").read_text())
    triage = Triage(load_bundle())
    served = [triage.assess(read_radiograph(files[name])).decision for name in sorted(files)]
    assert [(c["predicted"], c["confidence"], c["reasons"]) for c in figures["cases"]] == [
        (d.label, d.confidence, [reason.code for reason in d.reasons]) for d in served
    ]
    assert figures["wrong_pictures"]["all"]["reasons"] == {"lateral_view": 1, "blank": 1}
    # The manifest gives no sex, so the DICOM header does.
    assert list(figures["cohorts"][0]["subgroups"]["sex"]) == ["F", "unknown"]


def test_an_anonymisers_one_patient_id_is_pointed_out(tmp_path):
    (tmp_path / "normal").mkdir()
    for seed in range(3):
        (tmp_path / f"normal/{seed}.dcm").write_bytes(dicom_bytes(chest(seed), PatientID="ANON"))
    result = invoke(tmp_path, "--out", tmp_path / "out")
    assert "No chest is labelled pneumonia or COVID-19" in result.output
    assert "3 of 3 chests have one patient id" in result.output


def test_a_folder_that_cannot_be_made_is_named_before_any_file_is_read(tmp_path):
    (tmp_path / "m.csv").write_text("path,label\ngone.png,normal")
    result = invoke(tmp_path / "m.csv", "--out", tmp_path / "m.csv" / "out")
    assert result.exception.code == "unwritable_folder"
