import io
import json
import uuid

import pytest
from PIL import Image
from sqlalchemy import event, select

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.cases import intake
from cxr_triage.database import now
from tests.doubles import NARROW_MARGIN, NOT_A_CHEST, assessment
from tests.radiographs import chest, dicom_bytes, png_bytes

CASES = "/api/v1/cases"


def post(client, seed):
    return client.post(CASES, content=png_bytes(chest(seed, 64, 64))).json()


@pytest.mark.every_database
def test_a_case_holds_the_decision_the_header_and_the_original(client, triage):
    triage.answer = assessment("covid19", NARROW_MARGIN)
    data = dicom_bytes(PatientName="Müller^Zoë", IssuerOfPatientID="HOSPITAL")
    response = client.post(CASES, files={"file": ("brust ü.dcm", data)})
    case = response.json()
    assert response.status_code == 201
    assert case.items() >= json.loads(json.dumps(triage.answer.decision.to_json())).items()
    assert (case["source"], case["door"], case["sender"]) == ("brust ü.dcm", "api", "admin")
    header = {
        "patient_name": "Müller^Zoë",
        "issuer_of_patient_id": "HOSPITAL",
        "birth_date": "1970-01-01",
        "studied_at": "2024-03-15T10:15:00",
        "view_position": "PA",
    }
    assert case["header"].items() >= header.items()
    assert client.get(response.headers["Location"]).json() == case
    assert client.get(CASES).json() == {"items": [case], "next": None}

    original = client.get(f"{CASES}/{case['id']}/original")
    assert (original.content, original.headers["Content-Type"]) == (data, "application/dicom")
    assert original.headers["Cache-Control"] == "no-store"

    curl_default = {"Content-Type": "application/x-www-form-urlencoded"}
    again = client.post(CASES, content=data, headers=curl_default)
    assert (again.status_code, again.json()) == (200, case)


@pytest.mark.every_database
def test_each_case_keeps_its_own_overlay(client, triage):
    def overlay(case):
        return Image.open(io.BytesIO(client.get(f"{CASES}/{case['id']}/overlay.png").content))

    judged = client.post(CASES, content=png_bytes(chest(0, 400, 800))).json()
    triage.answer = assessment(None, NOT_A_CHEST)
    unjudged = post(client, 1)
    assert (unjudged["leaning"], unjudged["distances"]) == (None, None)
    assert overlay(judged).width == 2 * overlay(judged).height
    for case, coloured in ((judged, True), (unjudged, False)):
        red, _, blue = overlay(case).convert("RGB").split()
        assert (red.tobytes() != blue.tobytes()) == coloured


def test_bad_uploads_are_refused_by_name_and_leave_nothing(client, settings):
    form = {"Content-Type": "multipart/form-data; boundary=b"}
    uploads = [
        ("empty_file", {"content": b""}),
        ("empty_file", {"files": {"file": ("a.dcm", b"")}}),
        ("not_an_image", {"content": b"Dear colleague, " * 50}),
        ("missing_file", {"files": {"image": png_bytes()}}),
        ("invalid_form", {"files": [("file", png_bytes())] * 2}),
        ("invalid_form", {"content": png_bytes(), "headers": form}),
        ("invalid_form", {"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}),
    ]
    for code, upload in uploads:
        response = client.post(CASES, **upload)
        assert (response.is_client_error, response.json()["code"]) == (True, code)
    assert client.get(CASES).json()["items"] == []
    assert not list(settings.data_dir.glob("originals/*/*"))


@pytest.mark.every_database
def test_pages_hold_each_case_once_while_cases_arrive(client, monkeypatch):
    instant = now()
    with monkeypatch.context() as patch:
        patch.setattr(intake, "now", lambda: instant)
        tied = sorted((post(client, seed)["id"] for seed in range(4)), reverse=True)
    newest = post(client, 4)["id"]

    seen, query = [], {"limit": 2}
    while query.get("cursor", "first"):
        page = client.get(CASES, params=query).json()
        seen += [case["id"] for case in page["items"]]
        query["cursor"] = page["next"]
        post(client, 100 + len(seen))
    assert seen == [newest, *tied]


@pytest.mark.every_database
def test_filters(client, triage):
    normal = post(client, 0)
    triage.answer = assessment("pneumonia", NARROW_MARGIN)
    referred = post(client, 1)
    for query, expected in [
        ({"decision": "refer"}, [referred]),
        ({"label": "normal", "priority": "routine"}, [normal]),
        ({"door": "stow"}, []),
        ({"since": referred["received_at"]}, [referred]),
        ({"until": referred["received_at"]}, [normal]),
    ]:
        assert client.get(CASES, params=query).json()["items"] == expected
    for query in [
        {"cursor": "x"},
        {"cursor": f"{10**30}_{uuid.uuid4()}"},
        {"since": "0001-01-01T00:00:00+10:00"},
        {"limit": 0},
        {"patient_id": "1"},
    ]:
        assert client.get(CASES, params=query).status_code == 422
    for unknown in (uuid.uuid4(), "%00"):
        assert client.get(f"{CASES}/{unknown}").json()["code"] == "case_not_found"


def test_no_query_of_the_api_scans_a_table(client, record):
    statements = []

    @event.listens_for(record.database.engine, "before_cursor_execute")
    def note(connection, cursor, statement, values, *_):
        if statement.startswith("SELECT"):
            statements.append((statement, values))

    for seed in (0, 0, 1):
        post(client, seed)
    cursor = client.get(CASES, params={"limit": 1}).json()["next"]
    for query in ("", "decision=refer", "label=normal", "priority=high", "door=api"):
        client.get(f"{CASES}?cursor={cursor}&{query}").raise_for_status()
    assert len(statements) > 20
    with record.database.engine.connect() as connection:
        for statement, values in statements:
            plan = str(connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statement}", values).all())
            assert "SCAN" not in plan.replace("SCAN cases USING COVERING INDEX", ""), statement
            assert not ("LIMIT" in statement and "TEMP B-TREE" in plan), statement


def test_each_view_of_a_case_is_audited(client, record, key_for):
    case_id = post(client, 0)["id"]
    post(client, 0)
    for path in (
        "",
        *(f"/{case_id}{part}" for part in ("", "/overlay.png", "/original", "/reviews")),
    ):
        client.get(CASES + path, headers=key_for("integration", "ris")).raise_for_status()
    with record.database.reading() as session:
        events = select(AuditEvent.actor, AuditEvent.action).filter_by(case_id=case_id)
        assert session.execute(events.order_by(AuditEvent.id)).all() == [
            ("key:admin#1", "case.created"),
            ("key:admin#1", "case.resent"),
            ("key:ris#2", "case.listed"),
            ("key:ris#2", "case.viewed"),
            ("key:ris#2", "overlay.viewed"),
            ("key:ris#2", "original.viewed"),
            ("key:ris#2", "reviews.viewed"),
        ]
