import socket
import threading
import uuid
from datetime import timedelta
from unittest.mock import patch

import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient

from cxr_triage.database import now
from cxr_triage.service import create_app
from cxr_triage.work import Queue, check_stop, count_jobs, job, periodic, run_worker, upkeep
from cxr_triage.work.jobs import JOBS
from cxr_triage.work.store import put
from cxr_triage.work.tables import Worker
from tests.jobs import wait_for_jobs, wait_until

pytestmark = pytest.mark.every_database

QUEUE = Queue("test", concurrency=1)


@pytest.fixture(autouse=True)
def only_this_tests_jobs():
    with patch.dict(JOBS, clear=True):
        yield


@pytest.fixture
def settings(settings):
    return settings.model_copy(update={"worker_timeout_seconds": 1})


@pytest.fixture
def seen():
    return []


@pytest.fixture
def note(seen):
    return job("note", QUEUE)(lambda record, value: seen.append(value))


def enqueue(record, job, *arguments, **options):
    with record.database.writing() as session:
        job.enqueue(session, *arguments, **options)


def in_dbos(record, statement):
    schema = "" if record.database.is_sqlite else "dbos."
    with record.database.writing() as session:
        result = session.execute(sa.text(statement.replace("dbos.", schema)))
        return result.all() if result.returns_rows else None


def test_a_job_commits_or_not_with_its_transaction(record, note, seen, finish_work):
    case_id = str(uuid.uuid4())
    with pytest.raises(ZeroDivisionError), record.database.writing() as session:
        note.enqueue(session, 1)
        raise ZeroDivisionError
    enqueue(record, note, case_id)
    enqueue(record, note, 3, delay=3600)
    assert count_jobs(record.database) == {("test", "waiting"): 1, ("test", "delayed"): 1}
    finish_work()
    assert seen == [case_id]


def test_a_job_can_enqueue_another(record, note, seen, finish_work):
    enqueue(record, job("first", QUEUE)(lambda record: enqueue(record, note, 2)))
    finish_work()
    assert seen == [2]


def test_the_server_does_the_work_itself(settings, triage, note, seen):
    app = create_app(settings.model_copy(update={"serve_runs_jobs": True}), triage)
    with TestClient(app):
        enqueue(app.state.record, note, 1)
        assert wait_until(lambda: seen) == [1]


@pytest.mark.parametrize("value", ["Example^Patient", "1.2.840.1", {"id": 1}])
def test_arguments_cannot_be_patient_data(record, note, value):
    with pytest.raises(TypeError, match="row numbers or UUIDs"):
        enqueue(record, note, value)


def test_a_failed_job_runs_again_and_its_error_is_not_stored(record, seen, finish_work):
    @job("flaky", QUEUE)
    def flaky(record):
        seen.append("try")
        if len(seen) == 1:
            raise ValueError("Example^Patient")
        return "Example^Patient"

    enqueue(record, flaky)
    finish_work(delayed=True)
    assert seen == ["try", "try"]
    tables = ("workflow_status", "workflow_input", "workflow_output", "operation_outputs")
    stored = str([in_dbos(record, f"SELECT * FROM dbos.{table}") for table in tables])
    assert "flaky" in stored
    assert "Patient" not in stored


def test_a_job_from_a_newer_release_is_kept_for_a_worker_that_knows_it(
    record, note, seen, finish_work
):
    with record.database.writing() as session:
        put(session, "test", "main", "newer", [])
    finish_work()
    job("newer", QUEUE)(lambda record: seen.append("ran"))
    finish_work(delayed=True)
    assert seen == ["ran"]


def test_a_lost_workers_jobs_are_taken_over_and_a_live_ones_are_not(record, note, seen):
    for number, worker in enumerate(("lost", "live")):
        enqueue(record, note, number)
        claim = f"status = 'PENDING', executor_id = '{worker}'"
        in_dbos(record, f"UPDATE dbos.workflow_status SET {claim} WHERE status = 'ENQUEUED'")
    with record.database.writing() as session:
        session.add(Worker(id="lost", seen_at=now()))
        session.add(Worker(id="live", seen_at=now() + timedelta(hours=1)))
    with run_worker(record):
        wait_until(lambda: count_jobs(record.database) == {("test", "running"): 1})
    assert seen == [0]


def test_a_job_that_fails_while_the_database_is_down_is_not_lost(
    record, seen, finish_work, monkeypatch
):
    @job("flaky", QUEUE)
    def flaky(record):
        seen.append("try")
        assert len(seen) > 1

    monkeypatch.setattr("cxr_triage.work.running.put", lambda *_, **__: 1 / 0)
    enqueue(record, flaky)
    finish_work()
    assert seen == ["try", "try"]


def test_a_job_cut_off_by_a_stop_runs_after_the_next_start(record, seen, finish_work):
    @job("long", QUEUE)
    def long(record):
        seen.append("start")
        wait_until(lambda: check_stop() or len(seen) > 1)

    enqueue(record, long)
    finish_work(until=lambda: seen)
    finish_work()
    assert seen == ["start", "start"]


def test_a_blocked_lane_holds_up_only_itself(record, note, seen):
    release = threading.Event()
    block = job("block", QUEUE)(lambda record: seen.append("blocked") or release.wait(60))
    with run_worker(record):
        for _ in range(5):
            enqueue(record, block, lane="down")
        wait_until(lambda: seen)
        enqueue(record, note, 1, lane="up")
        wait_until(lambda: 1 in seen)
        assert seen == ["blocked", 1]
        release.set()
        wait_for_jobs(record.database)


def test_an_exclusive_lane_waits_for_its_job_on_another_worker(record, seen):
    send = job("send", Queue("exclusive", exclusive=True))(lambda record, n: seen.append(n))
    enqueue(record, send, 0, lane="ris")
    in_dbos(record, "UPDATE dbos.workflow_status SET status = 'PENDING', executor_id = 'live'")
    with record.database.writing() as session:
        session.add(Worker(id="live", seen_at=now() + timedelta(hours=1)))
        send.enqueue(session, 1, lane="ris")
        send.enqueue(session, 2, lane="pacs")
    left = {("exclusive", "running"): 1, ("exclusive", "waiting"): 1}
    with run_worker(record):
        wait_until(lambda: count_jobs(record.database) == left)
    assert seen == [2]


def test_a_periodic_job_runs_once_a_period_across_restarts(seen, finish_work, monkeypatch):
    periodic("daily", every=timedelta(days=1))(lambda record: seen.append("ran"))
    for clock, runs in ((10.0, 1), (86_000.0, 1), (87_000.0, 2)):
        monkeypatch.setattr(upkeep, "time", type("Clock", (), {"time": lambda c=clock: c}))
        finish_work()
        assert len(seen) == runs


def test_finished_jobs_are_forgotten_and_waiting_ones_are_not(record, note, finish_work):
    enqueue(record, note, 1)
    enqueue(record, note, 2, delay=3600)
    finish_work()
    in_dbos(record, "UPDATE dbos.workflow_status SET created_at = 0")
    enqueue(record, job("forget", QUEUE)(upkeep.forget_finished_jobs.run))
    finish_work()
    old = in_dbos(record, "SELECT status FROM dbos.workflow_status WHERE created_at = 0")
    assert old == [("DELAYED",)]
    assert len(in_dbos(record, "SELECT 1 FROM dbos.workflow_input")) == 2


def test_a_worker_opens_no_socket_of_its_own(record, note, seen, finish_work, monkeypatch):
    used = []
    for name in ("bind", "connect", "connect_ex"):  # The database's driver does not use these.
        monkeypatch.setattr(socket.socket, name, lambda _, address: used.append(address))
    enqueue(record, note, 1)
    finish_work()
    assert (seen, used) == ([1], [])
