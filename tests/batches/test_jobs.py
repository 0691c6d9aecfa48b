import errno
import hashlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from sqlalchemy import event, update

from cxr_triage.batches import jobs
from cxr_triage.batches.tables import Batch
from cxr_triage.cases.intake import Origin
from cxr_triage.database import StoreUnavailableError, now
from cxr_triage.work import count_jobs
from tests.batches.support import ROUTE, accepted, outcomes, post, radiographs, small, zip_bytes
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
    (staged()[0] / "1").unlink()
    run_by_hand(record, location)
    assert outcomes(client.get(location).json()) == {"0.dcm": "upload_lost"}


@pytest.mark.parametrize("has_links", [True, False])
def test_a_loose_file_is_written_once_and_outlives_its_upload(
    client, record, staged, monkeypatch, has_links
):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links here")

    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    loose, zipped = radiographs(2).values()
    location = accepted(client, {"a": loose, "again": loose, "b.zip": zip_bytes({"b": zipped})})
    for part in staged()[0].iterdir():
        os.utime(part, (0, 0))
    began = now() - timedelta(minutes=1)
    run_by_hand(record, location)
    sha256 = hashlib.sha256(loose).hexdigest()
    assert (staged()[0] / "2").samefile(record.images.path(sha256)) == has_links
    assert record.images.written_at(sha256) > began  # Or it could be swept away as a stray.
    jobs.discard_upload.run(record, batch_id(location))
    cases = [file["case_id"] for file in client.get(location).json()["files"]]
    originals = [client.get(f"/api/v1/cases/{case}/original").content for case in cases]
    assert originals == [loose, loose, zipped]
    assert not staged() + list(Path(record.images.root, "incoming").iterdir())


def test_each_part_and_its_name_are_synced_before_the_batch_is(client, record, staged, monkeypatch):
    steps = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: steps.append(os.fstat(descriptor).st_ino))
    event.listen(record.database.engine, "commit", lambda _: steps.append("commit"))
    accepted(client, radiographs(2))
    [folder] = staged()
    assert set(steps[-6:-4]) == {(folder / part).stat().st_ino for part in "12"}
    assert steps[-4:] == [*(path.stat().st_ino for path in (folder, *folder.parents[:2])), "commit"]


@pytest.mark.parametrize("part", ["1", "9"])
def test_a_part_that_fails_to_sync_refuses_the_batch(client, staged, monkeypatch, part):
    def fail_for_it(descriptor):
        if any(os.path.samestat(os.fstat(descriptor), path.stat()) for path in list_parts()):
            raise OSError(errno.EIO, os.strerror(errno.EIO))

    def list_parts():
        return (path for folder in staged() for path in folder.glob(part))

    monkeypatch.setattr(os, "fsync", fail_for_it)
    response = post(client, radiographs(9))
    assert (response.status_code, response.json()["code"]) == (503, "image_store_unavailable")
    assert not staged() and not client.get(ROUTE).json()["items"]


def test_a_linked_original_is_synced_before_its_case_is(client, record, staged, monkeypatch):
    location, steps = accepted(client, radiographs(1)), []
    part = (staged()[0] / "1").stat()
    monkeypatch.setattr(os, "fsync", lambda descriptor: steps.append(os.fstat(descriptor).st_ino))
    record.intake.hooks.append(lambda *_: steps.append("case"))
    run_by_hand(record, location)
    [original] = Path(record.images.root).glob("??/*")
    assert steps == [part.st_ino, original.parent.stat().st_ino, "case"]
    assert os.path.samestat(original.stat(), part)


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
    folder = staged()[0].parent
    for part in ("abandoned/1", "arriving/1", "arriving/2"):
        (folder / part).parent.mkdir(exist_ok=True)
        (folder / part).touch()
    for path in set(folder.rglob("*")) - {folder / "arriving/2"}:
        os.utime(path, (0, 0))
    (folder / "begun").mkdir()
    jobs.forget_batches.run(record)
    assert [batch["id"] for batch in client.get(ROUTE).json()["items"]] == [running, recent]
    assert {path.name for path in staged()} == {running, "arriving", "begun"}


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
        assert staged() == [f"images/site/staging/{batch_id(location)}/{n}" for n in (1, 2, 3)]
        assert jobs.list_staged_batches(record) == [batch_id(location)]
        staging = jobs.Staging(record, batch_id(location))
        idle = [staging.is_idle_since(now() + timedelta(days)) for days in (-1, 1)]
        assert idle == [False, True]
        finish_work()
        results = list(outcomes(client.get(location).json()).values())
        assert results == ["not_an_image", "empty_file", "judged", "judged"]
        assert staged() == []
        jobs.forget_batches.run(record)
