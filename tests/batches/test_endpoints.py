import csv
import io
import uuid

import pytest
from sqlalchemy import select, true

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.cases.erasure import erase_cases
from cxr_triage.cases.worklist import Cause, WorklistEntry
from cxr_triage.database import now
from tests.batches.support import ROUTE, accepted, outcomes, post, radiographs, small, zip_bytes
from tests.browser import session_headers
from tests.doubles import NARROW_MARGIN, assessment
from tests.radiographs import dicom_bytes, png_bytes

BOUNDARY = {"Content-Type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="files"; filename="%b"\r\n\r\n%b\r\n'


def test_every_route_needs_credentials(anonymous):
    for method, path in (
        ("POST", ""),
        ("GET", ""),
        ("GET", "/1"),
        ("GET", "/1/results.csv"),
        ("POST", "/1/cancel"),
    ):
        assert anonymous.request(method, ROUTE + path).status_code == 401
    assert anonymous.get("/upload").status_code == 401


@pytest.mark.every_database
def test_each_file_gets_its_own_result(client, finish_work, staged):
    dicom = dicom_bytes(small(1))
    files = {"a.dcm": dicom, "cut.dcm": dicom[:-999], "é b.png": png_bytes(), "empty": b""}
    response = post(client, files | {"notes.txt": b"text"})
    assert response.status_code == 202
    assert (response.json()["status"], response.json()["waiting"]) == ("running", 5)
    [folder] = staged()
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700] + 5 * [
        0o600
    ]

    finish_work()
    batch = client.get(response.headers["location"]).json()
    assert [batch[name] for name in ("status", "judged", "failed", "waiting")] == ["done", 2, 3, 0]
    assert outcomes(batch) == {
        "a.dcm": "judged",
        "cut.dcm": "truncated_pixel_data",
        "é b.png": "judged",
        "empty": "empty_file",
        "notes.txt": "not_an_image",
    }
    result = batch["files"][0]
    case = client.get(f"/api/v1/cases/{result['case_id']}").json()
    shared = result.keys() & case.keys()
    assert {"source", "label", "probabilities", "margin", "model"} < shared
    assert {name: result[name] for name in shared} == {name: case[name] for name in shared}
    assert (case["door"], case["sender"]) == ("batch", "admin")
    assert client.get(f"/api/v1/cases/{case['id']}/original").content == dicom
    assert staged() == []


def test_a_file_sent_again_is_the_same_case(judge):
    first, second = (judge(radiographs(1))["files"][0] for _ in range(2))
    assert first["case_id"] == second["case_id"]
    assert (first["resend"], second["resend"]) == (False, True)


@pytest.mark.every_database
def test_files_come_in_pages_and_by_status(client, judge):
    location = f"{ROUTE}/{judge(radiographs(3) | {'bad': b'?'})['id']}"

    def page(**query):
        batch = client.get(location, params=query).json()
        return list(outcomes(batch)), batch["next"]

    assert page(limit=2) == (["0.dcm", "1.dcm"], 2)
    assert page(limit=2, cursor=2) == (["2.dcm", "bad"], None)
    assert page(status="failed") == (["bad"], None)
    assert page(limit=0) == ([], None)


def test_the_csv_has_every_file_and_no_formula(client, judge, triage):
    triage.answer = assessment("covid19", NARROW_MARGIN)
    system_files = {f"._{number}": b"" for number in range(600)}
    batch = judge({"=1+1.png": png_bytes(), "bad": b"?", "mac.zip": zip_bytes(system_files)})
    text = client.get(f"{ROUTE}/{batch['id']}/results.csv").content.decode("utf-8-sig")
    first, second, *others = csv.DictReader(io.StringIO(text))
    wanted = ("source", "decision", "label", "leaning", "probability_covid19", "code")
    assert [first[n] for n in wanted] == [
        "'=1+1.png",
        "refer",
        "",
        "covid19",
        "0.9",
        "narrow_margin",
    ]
    assert (second["status"], second["code"], len(others)) == ("failed", "not_an_image", 600)


@pytest.mark.every_database
def test_a_batch_is_cancelled_by_its_sender_or_an_admin(client, key_for, finish_work, staged):
    sender = key_for("integration")
    location = accepted(client, radiographs(2), headers=sender)
    assert client.post(f"{location}/cancel", headers=key_for("radiologist")).status_code == 403
    for headers in (sender, key_for("admin")):
        batch = client.post(f"{location}/cancel", headers=headers).json()
        assert (batch["status"], batch["cancelled"], batch["waiting"]) == ("cancelled", 2, 0)
    finish_work()
    assert len(client.get(location, params={"status": "cancelled"}).json()["files"]) == 2
    assert client.get(location, params={"status": "waiting"}).json()["files"] == []
    assert client.get("/api/v1/cases").json()["items"] == staged() == []
    assert [item["id"] for item in client.get(ROUTE, headers=sender).json()["items"]] == [
        batch["id"]
    ]
    assert client.get(ROUTE).json()["items"] == []


@pytest.mark.every_database
@pytest.mark.parametrize("path", [str(uuid.UUID(int=1)), "%00", "x/results.csv"])
def test_an_unknown_batch_is_404(client, path):
    assert client.get(f"{ROUTE}/{path}").json()["code"] == "batch_not_found"


@pytest.mark.parametrize(
    ("request_", "code"),
    [
        ({}, "missing_file"),
        ({"content": PART % (b"", b"") + b"--b--", "headers": BOUNDARY}, "missing_file"),
        ({"content": PART % (b"a", b"cut short"), "headers": BOUNDARY}, "invalid_form"),
        ({"content": b"no boundary here", "headers": BOUNDARY}, "invalid_form"),
        ({"content": b"--b", "headers": {"Content-Type": "multipart/form-data"}}, "invalid_form"),
    ],
)
def test_a_bad_request_is_named_and_leaves_nothing(client, staged, request_, code):
    assert client.post(ROUTE, **request_).json()["code"] == code
    assert client.get(ROUTE).json()["items"] == staged() == []


@pytest.mark.every_database
def test_an_odd_name_costs_no_file(client, finish_work):
    body = PART % (b"\xff\0../" + b"x" * 300, png_bytes()) + b"--b--"
    location = client.post(ROUTE, content=body, headers=BOUNDARY).headers["location"]
    finish_work()
    assert client.get(location).json()["judged"] == 1


def test_limits_and_overload_are_refused_with_their_cause(client, change, staged):
    def refusal(files):
        response = post(client, files)
        return response.status_code, response.json()["code"], response.headers.get("retry-after")

    change(max_batch_files=2, max_waiting_batch_files=2, max_batch_gib=1 / 1024)
    assert refusal(radiographs(3))[:2] == (413, "too_many_files")
    assert refusal({"a.zip": zip_bytes(radiographs(3))})[:2] == (413, "too_many_files")
    assert refusal({"a.zip": zip_bytes({"a": bytes(2**21)})})[:2] == (413, "batch_too_large")
    assert refusal({"a": bytes(2**21)})[0] == 413
    assert staged() == []
    accepted(client, radiographs(2))
    assert refusal(radiographs(1)) == (503, "overloaded", "5")


def test_a_batch_that_would_fill_the_disk_is_refused(client, staged, monkeypatch):
    monkeypatch.setattr("cxr_triage.batches.upload.SPACE_CHECK_BYTES", 10)
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Disk", (), {"free": 512}))
    response = post(client, radiographs(1))
    assert (response.status_code, staged()) == (503, [])
    assert "too little free space" in response.json()["detail"]


@pytest.mark.parametrize("cause", [Cause.BLIND_SAMPLE, Cause.IDENTITY_CONFLICT])
def test_results_are_audited_and_a_blind_one_is_withheld_from_users(
    app, anonymous, key_for, record, finish_work, cause
):
    key, user = key_for("integration"), session_headers(app, "radiologist")
    location = accepted(anonymous, radiographs(2), headers=key)
    finish_work()
    blind, plain = (f["case_id"] for f in anonymous.get(location, headers=key).json()["files"])
    with record.database.writing() as session:
        entry = {"cause": cause, "priority": "routine", "listed_at": now()}
        session.add(WorklistEntry(case_id=blind, **entry))
    for headers, labels in ((user, [None, "normal"]), (key, ["normal", "normal"])):
        assert [
            f["label"] for f in anonymous.get(location, headers=headers).json()["files"]
        ] == labels
    with record.database.reading() as session:
        seen = select(AuditEvent.case_id, AuditEvent.action)
        events = session.execute(seen.where(AuditEvent.actor.startswith("user:"))).all()
        assert events == [(plain, "case.listed"), (blind, "case.listed_blind")]


@pytest.mark.every_database
def test_a_reader_in_blind_mode_gets_no_result_before_their_verdict(app, anonymous, finish_work):
    user = session_headers(app, "radiologist")
    anonymous.post("/reading/blind-mode", json={"on": True}, headers=user).raise_for_status()
    location = accepted(anonymous, radiographs(2), headers=user)
    finish_work()
    files = anonymous.get(location, headers=user).json()["files"]
    assert [(file["withheld"], file["leaning"]) for file in files] == [(True, None)] * 2
    table = anonymous.get(f"{location}/results.csv", headers=user).text
    assert table.count("blind_read") == 2 and "predict" not in table

    reviews = f"/api/v1/cases/{files[0]['case_id']}/reviews"
    verdict = anonymous.post(reviews, json={"label": "normal", "blind": True}, headers=user)
    assert verdict.status_code == 201
    files = anonymous.get(location, headers=user).json()["files"]
    assert [file["label"] for file in files] == ["normal", None]


@pytest.mark.every_database
def test_erasing_a_case_takes_its_files_name(client, judge, record):
    batch = judge(radiographs(1))
    erase_cases(record.database, record.images, true(), actor="test")
    after = client.get(f"{ROUTE}/{batch['id']}").json()
    assert (after["judged"], after["files"]) == (1, [])
