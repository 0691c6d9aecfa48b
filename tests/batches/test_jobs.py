import os
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import update

from cxr_triage.batches import jobs
from cxr_triage.batches.tables import Batch
from cxr_triage.cases.intake import Origin
from cxr_triage.database import StoreUnavailableError, now
from cxr_triage.work import count_jobs
from tests.batches.support import ROUTE, accepted, outcomes, radiographs, small, zip_bytes
from tests.jobs import wait_until
from tests.radiographs import png_bytes
from tests.servers import run_s3


class Crash(BaseException):
    pass


def batch_id(location):
    return location.rpartition("/")[2]


def run_by_hand(record, location):
    jobs.judge_run.run(record, batch_id(location), 0)


@pytest.mark.every_database
def test_a_long_batch_is_queued_a_stride_at_a_time(client, record, finish_work, monkeypatch):
    monkeypatch.setattr(jobs, "FILES_PER_RUN", 2)
    monkeypatch.setattr(jobs, "STRIDE", 4)
    files = list(radiographs(11).items())
    files[4:4] = [("._a", b""), ("._b", b"")]  # A whole run with nothing to judge.
    location = accepted(client, dict(files))
    assert count_jobs(record.database) == {("batches", "waiting"): 2}
    finish_work()
    batch = client.get(location).json()
    assert (batch["status"], batch["judged"], batch["skipped"]) == ("done", 11, 2)


@pytest.mark.every_database
def test_two_workers_on_one_run_count_each_file_once(client, record):
    location = accepted(client, radiographs(6))
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(run_by_hand, [record] * 2, [location] * 2))
    batch = client.get(location).json()
    assert (batch["status"], batch["judged"]) == ("done", 6)
    assert len(client.get("/api/v1/cases").json()["items"]) == 6


def test_a_file_that_kills_its_worker_fails_alone(client, record, triage, monkeypatch):
    def assess(radiograph):
        if radiograph.media_type == "image/png":
            raise Crash
        return triage.answer

    triage.assess = assess
    files = radiographs(2)
    location = accepted(client, {"a": files["0.dcm"], "killer": png_bytes(), "b": files["1.dcm"]})
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(jobs, "_record_outcomes", lambda *_: None)  # The dead record nothing.
        run_by_hand(record, location)
    for _ in range(jobs.MAX_ATTEMPTS - 1):
        with pytest.raises(Crash):
            run_by_hand(record, location)
    run_by_hand(record, location)
    batch = client.get(location).json()
    assert outcomes(batch) == {"a": "judged", "killer": "internal_error", "b": "judged"}
    assert not batch["files"][0]["resend"]


def test_an_outage_of_any_length_fails_no_file(client, record, monkeypatch):
    def refuse(*_):
        raise StoreUnavailableError("image_store_unavailable", "The disk is full.")

    location = accepted(client, radiographs(1))
    with monkeypatch.context() as patch:
        patch.setattr(record.images, "put", refuse)
        for _ in range(2 * jobs.MAX_ATTEMPTS):
            with pytest.raises(StoreUnavailableError):
                run_by_hand(record, location)
    run_by_hand(record, location)
    assert outcomes(client.get(location).json()) == {"0.dcm": "judged"}


def test_a_lost_upload_is_named(client, record, staged):
    location = accepted(client, radiographs(1))
    staged()[0].unlink()
    run_by_hand(record, location)
    assert outcomes(client.get(location).json()) == {"0.dcm": "upload_lost"}


def test_cancelling_stops_after_the_file_in_hand(client, record, triage):
    location = accepted(client, radiographs(3))
    triage.assess = lambda _: client.post(f"{location}/cancel") and triage.answer
    run_by_hand(record, location)
    batch = client.get(location).json()
    assert list(outcomes(batch).values()) == ["judged", "cancelled", "cancelled"]
    assert (batch["status"], batch["judged"], batch["cancelled"]) == ("cancelled", 1, 2)


def test_a_batch_waits_while_a_single_case_is_being_judged(client, record, triage, monkeypatch):
    monkeypatch.setattr("cxr_triage.cases.precedence.LONGEST_WAIT_SECONDS", 60)
    order, release = [], threading.Event()

    def assess(radiograph):
        order.append(radiograph.media_type)
        if radiograph.media_type == "image/png":
            release.wait(60)
        return triage.answer

    triage.assess = assess
    location = accepted(client, radiographs(1))
    with ThreadPoolExecutor(2) as threads:
        threads.submit(record.intake.submit, png_bytes(small(5)), Origin("api", "test"))
        wait_until(lambda: order)
        batch = threads.submit(run_by_hand, record, location)
        with pytest.raises(TimeoutError):
            try:
                batch.result(0.3)
            finally:
                release.set()
    assert order == ["image/png", "application/dicom"]


@pytest.mark.every_database
def test_old_batches_and_abandoned_uploads_are_forgotten(client, record, judge, staged):
    old, recent = judge({"old": b"?"})["id"], judge({"recent": b"?"})["id"]
    running = batch_id(accepted(client, radiographs(1)))
    with record.database.writing() as session:
        long_ago = now() - timedelta(days=31)
        session.execute(update(Batch).where(Batch.id == old).values(finished_at=long_ago))
    staged()[0].with_name("abandoned").touch()
    for path in staged():
        os.utime(path, (0, 0))
    staged()[0].with_name("arriving").touch()
    jobs.forget_batches.run(record)
    assert [batch["id"] for batch in client.get(ROUTE).json()["items"]] == [running, recent]
    assert {path.name for path in staged()} == {running, "arriving"}


class TestOnS3:
    @pytest.fixture
    def settings(self, settings, monkeypatch):
        with run_s3() as variables:
            import s3fs

            for name, value in variables.items():
                monkeypatch.setenv(name, value)
            s3fs.S3FileSystem.clear_instance_cache()
            s3fs.S3FileSystem().mkdir("images")
            yield settings.model_copy(update={"image_store_url": "s3://images/site"})

    def test_an_upload_waits_in_the_bucket_until_it_is_done(self, client, record, finish_work):
        def staged():
            return record.images.filesystem.find("images/site/staging")

        files = {"large": bytes(9 * 2**20), "empty": b"", "a.zip": zip_bytes(radiographs(2))}
        location = accepted(client, files)
        assert staged() == [f"images/site/staging/{batch_id(location)}"]
        assert jobs.Staging(record).list_older(now() + timedelta(1)) == [batch_id(location)]
        finish_work()
        results = list(outcomes(client.get(location).json()).values())
        assert results == ["not_an_image", "empty_file", "judged", "judged"]
        assert staged() == []
        jobs.forget_batches.run(record)
