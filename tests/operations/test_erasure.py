import hashlib
from datetime import timedelta

import pytest
import sqlalchemy as sa

from cxr_triage.cases.images import name_of
from cxr_triage.database import load_all_tables
from cxr_triage.errors import CxrTriageError
from cxr_triage.operations import erasure
from tests.doubles import NARROW_MARGIN, assessment
from tests.radiographs import chest, dicom_bytes
from tests.servers import every_store

URL = "/api/v1/erasures"
PATIENT = {"PatientID": "ERASE-1", "PatientName": "Erasable^Test", "AccessionNumber": "ERASE-ACC"}


def stored_ids(client):
    return {case["id"] for case in client.get("/api/v1/cases").json()["items"]}


def test_only_an_admin_erases(anonymous, key_for):
    body = {"patient_id": "1", "confirm": True}
    assert anonymous.post(URL, json=body).status_code == 401
    for role in ("integration", "radiologist"):
        assert anonymous.post(URL, json=body, headers=key_for(role)).status_code == 403


@every_store
@pytest.mark.every_database
def test_nothing_of_the_patient_is_left_in_any_table_or_file(
    client, record, settings, triage, add_case, finish_work
):
    triage.answer = assessment("pneumonia", NARROW_MARGIN)
    cases = [add_case(1, **PATIENT), add_case(2, **PATIENT)]
    other = add_case(3, PatientID="KEEP-1")
    review = {"label": "other", "note": "Erasable has a pacemaker.", "second_opinion": True}
    client.post(f"/api/v1/cases/{cases[0]['id']}/reviews", json=review).raise_for_status()
    files = {"Erasable/1.dcm": dicom_bytes(chest(4), **PATIENT), "ERASE-1/notes.txt": b"text"}
    client.post("/api/v1/batches", files=[("files", file) for file in files.items()])
    finish_work()
    cases.append(client.get("/api/v1/cases?door=batch").json()["items"][0])

    preview = client.post(URL, json={"patient_id": " ERASE-1 "}).json()
    assert (preview["erased"], preview["case_ids"]) == (False, [case["id"] for case in cases])
    assert len(stored_ids(client)) == 4
    assert client.post(URL, json={"patient_id": "ERASE-1", "confirm": True}).json()["erased"]

    assert stored_ids(client) == {other["id"]}
    with record.database.reading() as session:
        tables = load_all_tables().tables.values()
        rows = repr([session.execute(sa.select(table)).all() for table in tables]).encode()
    files = [path.read_bytes() for path in settings.data_dir.rglob("*") if path.is_file()]
    everything = b"".join([rows, *files]).lower()
    assert b"keep-1" in everything
    traces = ["erase-1", "erasable", "erase-acc"]
    for case in cases:
        traces += [case["header"]["study_instance_uid"], case["image"]["sha256"]]
        assert record.images.read(name_of(case["image"]["sha256"])) is None
    assert [trace for trace in traces if trace.encode() in everything] == []


@pytest.mark.parametrize(
    ("tag", "values", "narrowing"),
    [
        ("IssuerOfPatientID", ["NORTH", "SOUTH"], {"issuer_of_patient_id": "NORTH"}),
        ("PatientBirthDate", ["19500102", "19800304"], {"birth_date": "1950-01-02"}),
    ],
)
def test_two_patients_with_one_id_are_never_erased_together(
    client, add_case, tag, values, narrowing
):
    meant, other = (add_case(n, **{tag: value})["id"] for n, value in enumerate(values))
    body = {"patient_id": "PID-0001", "confirm": True}
    assert client.post(URL, json=body).json()["code"] == "ambiguous_patient"
    answer = client.post(URL, json=body | narrowing).json()
    assert (answer["case_ids"], answer["other_case_ids"]) == ([meant], [other])
    assert stored_ids(client) == {other}


def test_a_nameless_copy_goes_too_but_not_one_filed_under_someone_else(client, add_case):
    add_case(1, **PATIENT)
    add_case(1, PatientID=None, PatientName=None, SOPInstanceUID="2.25.1")
    misfiled = add_case(1, PatientID="OTHER", SOPInstanceUID="2.25.2")
    client.post(URL, json={"patient_id": "ERASE-1", "confirm": True}).raise_for_status()
    assert stored_ids(client) == {misfiled["id"]}


@every_store
def test_a_file_that_a_crash_left_without_a_case_goes_too(client, record, monkeypatch):
    files = [dicom_bytes(chest(1), **PATIENT), dicom_bytes(chest(2)), b"not an image"]
    hashes = [hashlib.sha256(data).hexdigest() for data in files]
    for sha256, data in zip(hashes, files, strict=True):
        record.images.put(sha256, data)
    body = {"patient_id": "ERASE-1", "confirm": True}
    assert client.post(URL, json=body).json()["stray_files"] == 0  # Its case may be on its way.
    monkeypatch.setattr(erasure, "STRAY_AFTER", timedelta(minutes=-1))
    assert client.post(URL, json=body).json()["stray_files"] == 1
    assert [record.images.read(name_of(sha256)) for sha256 in hashes] == [None, *files[1:]]


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"patient_id": " "},
        {"patient_id": "a\0"},
        {"issuer_of_patient_id": "NORTH"},
        {"patient_id": "PID-0001", "case_ids": ["0" * 32]},
    ],
)
def test_a_request_that_names_no_one_patient_erases_nothing(client, add_case, body):
    add_case(1)
    assert client.post(URL, json=body | {"confirm": True}).status_code == 422
    assert len(stored_ids(client)) == 1


def test_the_command_shows_the_cases_and_asks_first(client, add_case, command):
    erased, nameless, kept = add_case(1, **PATIENT), add_case(2, PatientID=None), add_case(3)
    declined = command("erase", input="ERASE-1\nn\n")
    assert (declined.exit_code, len(stored_ids(client))) == (1, 3)
    assert erased["id"] in declined.output
    with pytest.raises(CxrTriageError, match="No case is this patient's"):
        command("erase", "--ask-birth-date", input="ERASE-1\n1 May\n1999-05-01\n")

    assert "Cases erased: 1" in command("erase", input="ERASE-1\ny\n").output
    command("erase", "--case", nameless["id"], "--yes")
    assert stored_ids(client) == {kept["id"]}
