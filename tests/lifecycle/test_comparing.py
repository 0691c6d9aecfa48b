import json

import cv2
import pytest
from sqlalchemy import func, select

from cxr_triage.cases.erasure import erase_cases
from cxr_triage.cases.tables import Case
from cxr_triage.evaluation.manifest import read_manifest
from cxr_triage.lifecycle import comparing
from cxr_triage.lifecycle.tables import Judgement
from tests.bundles import vary_bundle


@pytest.fixture
def compare(command):
    return lambda bundle: json.loads(command("models", "compare", bundle.folder, "--json").stdout)


@pytest.mark.every_database
def test_no_patient_counts_of_whom_a_bundle_has_seen_a_picture(
    ward, record, compare, tmp_path, monkeypatch
):
    monkeypatch.setattr(comparing, "CASES_IN_HAND", 1)
    trained = [ward.picture("normal") for _ in range(3)]
    ward.receive(trained[0], PatientID="A")
    ward.receive(ward.picture("covid19"), PatientID="A")
    # Trained on from a manifest, and never reviewed here.
    ward.receive(trained[1], PatientID="b", read=False)
    ward.receive(ward.picture("covid19"), PatientID="B")
    ward.receive(trained[2], PatientID=None, PatientName="No^Id", read=False)
    ward.receive(ward.picture("covid19"), PatientID=None, PatientName="No^Id")
    lost, disputed, *_ = ward.fill(5)
    record.images.delete(lost["image"]["sha256"])
    ward.client.post(f"/api/v1/cases/{disputed['id']}/reviews", json={"label": "other"})
    for _ in range(2):
        ward.receive(ward.picture("normal"), PatientID="C")
    ward.receive(ward.picture("normal"), read=False)

    report = compare(vary_bundle(tmp_path / "able", seen=trained))

    assert (report["reviewed"], report["patients"], report["unread"]) == (5, 4, 1)
    assert report["left_out"] == {"seen": 4, "lost": 1, "disputed": 1}
    predicted = report["differences"]["predicted"]
    assert (predicted["serving"], predicted["candidate"]) == (0, 100)

    erase_cases(record.database, record.images, Case.id.is_not(None), actor="test")
    with record.database.reading() as session:
        assert session.scalar(select(func.count()).select_from(Judgement)) == 0


def test_training_on_an_export_with_blanked_text_counts_as_seen(ward, command, compare, tmp_path):
    pixels = ward.picture("normal")
    cv2.putText(pixels, "DOE 4711", (20, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.45, 255)
    ward.receive(pixels)
    command("export", tmp_path / "export")
    (exported,) = (row.read().pixels for row in read_manifest(tmp_path / "export/manifest.csv"))

    assert (exported != pixels).any()
    assert compare(vary_bundle(tmp_path / "able", seen=[exported]))["left_out"] == {"seen": 1}


def test_the_serving_bundle_is_judged_afresh_on_its_forerunners_cases(
    ward, command, compare, tmp_path
):
    ward.fill()
    command("models", "promote", vary_bundle(tmp_path / "able").folder)

    predicted = compare(vary_bundle(tmp_path / "reckless"))["differences"]["predicted"]
    assert predicted["serving"] == 100
