import hashlib
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import select, text, update

from cxr_triage.accounts.principal import Principal, Role
from cxr_triage.cases import intake
from cxr_triage.cases.images import name_of
from cxr_triage.cases.schemas import NewReview
from cxr_triage.cases.tables import Case
from cxr_triage.database import now
from cxr_triage.operations import retention
from cxr_triage.pacs.outbound.tables import Delivery
from tests.doubles import NARROW_MARGIN, assessment
from tests.jobs import wait_until

pytestmark = pytest.mark.every_database


@pytest.fixture
def settings(settings):
    return settings.model_copy(update={"retention_days": 30, "blind_share": 0})


@pytest.fixture
def add_old_case(add_case, record, monkeypatch):
    """A case of `days` ago whose deliveries are all in one state."""

    def add(seed, days=31, delivery="sent", **tags):
        with monkeypatch.context() as patch:
            patch.setattr(intake, "now", lambda: now() - timedelta(days=days))
            case_id = add_case(seed, **tags)["id"]
        settle(record, case_id, delivery)
        return case_id

    return add


def settle(record, case_id, state="sent"):
    with record.database.writing() as session:
        session.execute(update(Delivery).filter_by(case_id=case_id).values(state=state))


def left_by_retention(record):
    retention.apply_retention.run(record)
    with record.database.reading() as session:
        return set(session.scalars(select(Case.id)))


def test_by_default_nothing_is_erased(record, add_old_case):
    record.settings = type(record.settings)()
    case_id = add_old_case(1, days=10_000)
    assert left_by_retention(record) == {case_id}


def test_a_worker_erases_old_cases_by_itself(client, add_old_case, finish_work):
    old, young = add_old_case(1), add_old_case(2, days=29)
    finish_work(until=lambda: client.get(f"/api/v1/cases/{old}").status_code == 404)
    assert client.get(f"/api/v1/cases/{young}/original").status_code == 200


def test_a_case_stays_until_its_result_has_gone_out(record, add_old_case):
    states = ["waiting", "failed", "held", "sent", "dismissed"]
    cases = [add_old_case(seed, delivery=state) for seed, state in enumerate(states)]
    assert left_by_retention(record) == set(cases[:3])


def test_a_case_stays_until_it_is_read_and_for_the_period_after(
    client, record, triage, add_old_case, monkeypatch
):
    triage.answer = assessment("pneumonia", NARROW_MARGIN)
    unread, read = add_old_case(1), add_old_case(2)
    client.post(f"/api/v1/cases/{read}/reviews", json={"label": "normal"}).raise_for_status()
    settle(record, read)
    assert left_by_retention(record) == {unread, read}
    monkeypatch.setattr(retention, "now", lambda: now() + timedelta(days=31))
    assert left_by_retention(record) == {unread}


def test_a_study_stays_whole(record, triage, add_old_case):
    study = {"StudyInstanceUID": "2.25.7"}
    add_old_case(1)
    predicted = add_old_case(2, **study)
    triage.answer = assessment("pneumonia", NARROW_MARGIN)
    referred = add_old_case(3, **study)
    assert left_by_retention(record) == {predicted, referred}


def test_an_old_file_without_a_case_goes_and_a_kept_cases_file_stays(
    client, record, add_old_case, monkeypatch
):
    kept, stray = add_old_case(1, delivery="waiting"), hashlib.sha256(b"stray").hexdigest()
    record.images.put(stray, b"stray")
    left_by_retention(record)
    assert record.images.get(stray)
    monkeypatch.setattr(retention, "now", lambda: now() + timedelta(days=31))
    left_by_retention(record)
    assert record.images.read(name_of(stray)) is None
    assert client.get(f"/api/v1/cases/{kept}/original").status_code == 200


def test_a_review_that_commits_during_the_sweep_keeps_its_case(record, add_old_case):
    case_id = add_old_case(1)
    reader = Principal("user", 1, "reader", Role.RADIOLOGIST)

    def sweep_is_blocked():
        with record.database.reading() as session:
            return session.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted"))

    with ThreadPoolExecutor() as threads:
        with record.database.writing() as session:
            record.reviews.add(session, case_id, NewReview(label="other"), reader)
            sweep = threads.submit(left_by_retention, record)
            wait_until(lambda: record.database.is_sqlite or sweep_is_blocked())
        assert sweep.result() == {case_id}
