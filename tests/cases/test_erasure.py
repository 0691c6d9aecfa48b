import pytest
from sqlalchemy import select, text
from sqlalchemy.exc import IntegrityError

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.cases.erasure import erase_cases, permit_deletion
from cxr_triage.cases.tables import Case, DeletionPermit
from tests.radiographs import dicom_bytes

pytestmark = pytest.mark.every_database

CHANGES = {
    "cases": "label = 'covid19'",
    "reviews": "label = 'covid19'",
    "audit_events": "actor = 'someone else'",
    "originals": "size = 0",
    "flags": "other_case_id = ''",
}


@pytest.fixture
def case_ids(client):
    """Two patients' cases that conflict, each resent, reviewed and amended."""
    ids = []
    for patient in ("ERASE-ME", "KEEP-ME"):
        for series in ("1", "2"):
            data = dicom_bytes(PatientID=patient, SeriesNumber=series)
            case = client.post("/api/v1/cases", content=data).json()
        url = f"/api/v1/cases/{case['id']}/reviews"
        review = client.post(url, json={"label": "normal", "note": patient}).json()
        client.post(url, json={"label": "other", "amends": review["id"]}).raise_for_status()
        ids.append(case["id"])
    return ids


def test_the_database_itself_refuses_to_change_the_record(record, case_ids):
    statements = ["REPLACE INTO reviews SELECT * FROM reviews"]
    if not record.database.is_sqlite:
        statements = ["TRUNCATE audit_events"]
    for table, change in CHANGES.items():
        statements += [f"UPDATE {table} SET {change}", f"DELETE FROM {table}"]
    for statement in statements:
        with pytest.raises(IntegrityError, match="only grows"), record.database.writing() as s:
            s.execute(text(statement))


def test_erasing_a_patient_leaves_only_the_audit_trail(client, record, settings, case_ids):
    erased, kept = case_ids
    which = Case.patient_id == "ERASE-ME"
    assert erase_cases(record.database, record.images, which, actor="cli") == 1

    stored = b"".join(path.read_bytes() for path in settings.data_dir.rglob("*") if path.is_file())
    assert b"KEEP-ME" in stored
    assert b"ERASE-ME" not in stored
    assert client.get(f"/api/v1/cases/{erased}").status_code == 404
    assert len(client.get(f"/api/v1/cases/{kept}").json()["reviews"]) == 2
    with record.database.reading() as session:
        actions = select(AuditEvent.action).filter_by(case_id=erased).order_by(AuditEvent.id)
        first, *_, last = session.scalars(actions)
        assert (first, last) == ("case.created", "case.erased")
        assert not session.scalars(select(DeletionPermit)).all()


def test_a_permit_does_not_outlive_a_failure(database):
    with database.writing() as session, pytest.raises(ZeroDivisionError), permit_deletion(session):
        raise ZeroDivisionError
    with database.reading() as session:
        assert not session.scalars(select(DeletionPermit)).all()
