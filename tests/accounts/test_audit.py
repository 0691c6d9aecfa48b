import csv
import io
import re
from datetime import UTC, datetime, timedelta
from itertools import combinations
from zoneinfo import ZoneInfo

import pytest
from sqlalchemy import insert

from cxr_triage.accounts import trail
from cxr_triage.accounts.tables import AuditEvent
from tests.accounts.support import join, read_trail
from tests.radiographs import chest, dicom_bytes
from tests.steps import counting_steps

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)


@pytest.fixture
def admin(app):
    return join(app, "Admin A", "admin")


def add_events(app, *events):
    usual = {"at": NOON, "actor": "key:ris#9", "action": "test.noted", "case_id": None}
    with app.state.database.writing() as session:
        session.execute(insert(AuditEvent), [usual | event for event in events])


def export(admin, **form):
    response = admin.post("/admin/audit/export", data=form)
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))


@pytest.mark.every_database
def test_an_admin_learns_who_saw_a_patient_and_that_search_is_recorded(app, client, admin):
    def send(seed, **tags):
        return client.post("/api/v1/cases", content=dicom_bytes(chest(seed, 64, 64), **tags)).json()

    case = send(1, PatientID="TEST-1", AccessionNumber="ACC-1")["id"]
    other = send(2, PatientID="TEST-2", AccessionNumber="ACC-2")["id"]
    reader = join(app, "Reader A")
    for case_id in (case, other):
        reader.get(f"/api/v1/cases/{case_id}")

    for typed in (" test-1 ", "ACC-1", case.upper()):
        (row,) = export(admin, patient=typed, action="case.viewed")
        assert (row["actor"], row["case_id"]) == ("user:Reader A#2", case)
    page = admin.post("/admin/audit", data={"patient": "TEST-1"}).text
    assert (case in page, other in page) == (True, False)
    assert read_trail(app, "audit.searched") == [("user:Admin A#1", case, None)]
    assert len(read_trail(app, "audit.exported")) == 3

    assert other in admin.get("/admin/audit?patient=TEST-1").text
    assert "No case has that ID" in admin.post("/admin/audit", data={"patient": "TEST-%"}).text
    assert export(admin, patient="TEST-3") == []


def test_an_erased_case_is_found_by_its_id(app, admin):
    add_events(app, {"case_id": "gone", "detail": "=1+1"}, {"case_id": "other", "detail": ""})
    assert [row["detail"] for row in export(admin, patient="gone", actor="key:ris#9")] == ["'=1+1"]


@pytest.mark.every_database
def test_pages_and_the_export_give_each_event_once_in_order_of_time(app, admin, monkeypatch):
    monkeypatch.setattr(trail, "EXPORT_PAGE", 50)
    # Many share an instant, and later ids have earlier times, as from a server with a slow clock.
    times = {f"n{number}": NOON - timedelta(seconds=number % 3) for number in range(250)}
    add_events(app, *({"at": at, "detail": detail} for detail, at in times.items()))
    expected = sorted(times, key=times.get)[::-1]
    form = {"actor": "key:ris#9", "last_day": "2025-03-01"}
    assert [row["detail"] for row in export(admin, **form)] == expected

    shown, older = [], [{}]
    while older:
        page = admin.post("/admin/audit", data=form | older[0]).text
        shown += re.findall(r">(n\d+)<", page)
        older = [{"after": id} for id in re.findall(r'name="after" value="(\d+)"', page)]
    assert shown == expected


@pytest.mark.every_database
def test_days_are_the_sites_own_and_include_the_last(app, admin):
    app.state.settings = app.state.settings.model_copy(update={"time_zone": ZoneInfo("Asia/Tokyo")})
    add_events(app, *({"at": NOON + timedelta(hours=hours)} for hours in (-22, -21, 2, 3)))
    rows = export(admin, first_day="2025-03-01", last_day="2025-03-01")
    assert [row["time"] for row in rows] == [
        "2025-03-01T23:00:00+09:00",
        "2025-03-01T00:00:00+09:00",
    ]


@pytest.mark.every_database
def test_a_search_that_makes_no_sense_says_why(admin):
    for form, words in [
        ({"first_day": "01/02/2025"}, "such as 2025-03-01"),
        ({"last_day": "9999-12-31"}, "such as 2025-03-01"),
        ({"first_day": "2025-03-02", "last_day": "2025-03-01"}, "Swap them"),
        ({"actor": "a\0"}, "NUL"),
        ({"after": 2**63}, "less than"),
    ]:
        for path in ("/admin/audit", "/admin/audit/export"):
            response = admin.post(path, data=form)
            assert (response.status_code, words in response.text) == (422, True)
    assert "No events match" in admin.post("/admin/audit", data={"after": 2**62}).text


@pytest.mark.every_database
def test_the_choices_are_the_values_in_the_trail(app):
    with app.state.database.reading() as session:
        assert trail.list_values(session, AuditEvent.actor) == []
    add_events(app, *({"actor": actor} for actor in "cabcab"))
    with app.state.database.reading() as session:
        assert trail.list_values(session, AuditEvent.actor) == ["a", "b", "c"]


def test_no_search_costs_more_as_the_trail_grows(app):
    """Counted in steps of SQLite's machine, which a scan of these events would far exceed."""
    filters = {"case_ids": ["c7"], "actor": "a0", "action": "b1", "since": NOON}
    filters["until"] = NOON + timedelta(seconds=19_000)
    add_events(
        app,
        *(
            {"at": NOON + timedelta(seconds=n), "case_id": f"c{n % 999}"}
            | {"actor": f"a{n % 2}", "action": f"b{n % 2}"}
            for n in range(20_000)
        ),
    )
    with app.state.database.reading() as session, counting_steps(session) as steps:
        for chosen in (c for size in range(6) for c in combinations(filters.items(), size)):
            for after in (None, 5_000):
                steps.clear()
                trail.list_events(session, trail.Search(**dict(chosen)), after, 20)
                assert len(steps) < 30, (chosen, after)
        steps.clear()
        trail.list_values(session, AuditEvent.actor)
        assert len(steps) < 30
