import csv
import re

import pydicom
import pytest
from sqlalchemy import select

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.cases.erasure import erase_cases
from cxr_triage.cases.tables import Case
from cxr_triage.errors import CxrTriageError
from cxr_triage.evaluation.manifest import read_manifest
from cxr_triage.export import folder as exporting
from tests.doubles import NARROW_MARGIN, assessment
from tests.radiographs import chest, dicom_bytes


@pytest.fixture
def add(client):
    def add(seed, *labels, **tags):
        case = client.post(
            "/api/v1/cases", content=dicom_bytes(chest(seed, 128, 128), **tags)
        ).json()
        for label in labels:
            client.post(f"/api/v1/cases/{case['id']}/reviews", json={"label": label, "note": "Doe"})
        return case

    return add


def read_rows(folder):
    with (folder / "manifest.csv").open() as file:
        return {row["label"]: row for row in csv.DictReader(file)}


@pytest.mark.every_database
def test_the_manifest_reads_back_and_names_nobody(add, triage, record, command, tmp_path):
    chosen = add(0, "normal", PatientID="A", PatientAge="089Y")
    triage.answer = assessment("covid19", NARROW_MARGIN)
    add(1, "covid19", PatientID="A", PatientAge="097Y", ViewPosition="AP SUPINE")
    with pytest.warns(UserWarning, match="Invalid value"):
        add(2, "other", PatientID="B", ViewPosition="=DOE()", PatientBirthDate=None)
    add(3)
    add(4, "normal", "pneumonia")

    output = command("export", tmp_path / "first").stdout
    command("export", tmp_path / "second")

    assert "Left out 1: readers gave the picture different labels" in output
    assert "Exported 3" in output
    rows = {row.label: row for row in read_manifest(tmp_path / "first/manifest.csv")}
    assert {label: (row.view, row.sex, row.age) for label, row in rows.items()} == {
        "normal": ("PA", "F", 89),
        "covid19": ("AP", "F", 90),
        "other": (None, "F", None),
    }
    assert rows["normal"].patient == rows["covid19"].patient != rows["other"].patient
    assert (rows["covid19"].read().pixels == chest(1, 128, 128)).all()
    assert rows["covid19"].read().header.age_years == 90

    first, second = (read_rows(tmp_path / name) for name in ("first", "second"))
    assert (first["normal"]["why_read"], first["other"]["why_read"]) == ("chosen", "referred")
    assert first["normal"]["patient"] != second["normal"]["patient"]
    cells = [cell for row in first.values() for cell in row.values()]
    assert all(re.fullmatch(r"(\w[\w./-]*)?", cell) for cell in cells)
    assert (tmp_path / "first").stat().st_mode & 0o077 == 0
    with record.database.reading() as session:
        events = select(AuditEvent.detail).filter_by(action="case.exported", case_id=chosen["id"])
        assert set(session.scalars(events)) == {first["normal"]["path"], second["normal"]["path"]}


def test_declared_lettering_leaves_only_when_asked_for(add, command, tmp_path):
    add(0, "normal", BurnedInAnnotation="YES")
    with pytest.raises(CxrTriageError, match="nothing was written"):
        command("export", tmp_path / "out")
    assert not list(tmp_path.glob("*out*"))

    command("export", tmp_path / "out", "--keep-lettering")
    row = read_rows(tmp_path / "out")["normal"]
    dataset = pydicom.dcmread(tmp_path / "out" / row["path"])
    assert (row["lettering"], dataset.PatientIdentityRemoved) == ("unchecked", "NO")
    with pytest.raises(CxrTriageError, match="overwrites nothing"):
        command("export", tmp_path / "out")


def test_a_lost_original_or_an_erasure_meanwhile_costs_one_case(
    add, record, command, tmp_path, monkeypatch
):
    _, lost, erased = add(0, "normal"), add(1, "other"), add(2, "covid19")
    record.images.delete(lost["image"]["sha256"])
    keep = exporting._record

    def erase_first(*arguments):
        erase_cases(record.database, record.images, Case.id == erased["id"], actor="test")
        return keep(*arguments)

    monkeypatch.setattr(exporting, "_record", erase_first)
    with pytest.raises(CxrTriageError, match="Some originals are lost"):
        command("export", tmp_path / "out")

    (row,) = read_manifest(tmp_path / "out/manifest.csv")
    assert (row.label, list((tmp_path / "out/images").iterdir())) == ("normal", [row.path])
