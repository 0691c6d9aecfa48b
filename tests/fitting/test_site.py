import json
import subprocess

import pytest

from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.fitting.site import calibrate_to_site
from cxr_triage.evaluation.fitting.thresholds import Goal
from cxr_triage.evaluation.manifest import Row
from cxr_triage.evaluation.reading import map_for_fitting
from cxr_triage.imaging import read_file
from cxr_triage.triage import load_bundle
from tests.radiographs import chest, dicom_bytes, png_bytes
from tests.real import corpus_rows, needs_corpus, pydicom_sample
from tests.servers import COMMAND


def test_a_patient_named_only_in_the_header_stays_in_one_split(tmp_path):
    rows = [Row(tmp_path / f"{number}.dcm", "normal") for number in range(24)]
    for number, row in enumerate(rows):
        row.path.write_bytes(dicom_bytes(chest(number, 32, 32), PatientID=f"P{number % 4}"))
    read = map_for_fitting(rows, lambda *_: None, {"train": 0.5, "calibration": 0.5}, seed=0)
    assert len({(row.patient, row.split) for row in read.rows}) == 4
    assert {row.split for row in read.rows} == {"train", "calibration"}


def test_a_small_site_is_told_what_it_needs_and_can_ask_for_a_rate(tmp_path):
    pixels = read_file(pydicom_sample("RG1_UNCR.dcm")).pixels
    for number in range(12):
        file = tmp_path / "site" / ("Normal", "COVID-19")[number % 2] / f"{number}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(png_bytes(pixels[number:]))
    command = [*COMMAND, "calibrate", tmp_path / "site", "--out", tmp_path / "fitted"]

    refused = subprocess.run(command, capture_output=True, text=True)
    assert refused.returncode == 1 and "at least 99 diseased chests" in refused.stderr
    assert not (tmp_path / "fitted").exists()

    report = subprocess.check_output([*command, "--referral-rate", "0.25"], text=True)
    assert "this bundle predicts pneumonia" in report and "--withhold covid19" not in report
    fitted = load_bundle(tmp_path / "fitted")
    assert fitted.provenance.parent_id == load_bundle().id != fitted.id
    predict = [*COMMAND, "predict", file, "--json", "--bundle", fitted.folder]
    assert json.loads(subprocess.check_output(predict))["model"]["id"] == fitted.id


def test_rows_that_only_report_are_never_fitted_to(tmp_path):
    rows = [Row(pydicom_sample("RG1_UNCR.dcm"), "normal", "external")]
    with pytest.raises(CxrTriageError, match="only report"):
        calibrate_to_site(rows, load_bundle(), tmp_path / "fitted", Goal())


@needs_corpus
def test_a_few_hundred_real_chests_move_the_centroids(tmp_path):
    rows = [Row(row["path"], row["label"]) for row in corpus_rows("manifest.csv", "val")]
    parent = load_bundle()
    fitted = calibrate_to_site(rows, parent, tmp_path / "fitted", Goal(referral_rate=0.2)).bundle
    assert 0 < abs(fitted.density.centroids - parent.density.centroids).max() < 0.1
