"""With the real network, and records that stand for other processes."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from threading import Event

import pytest

from cxr_triage.cases.intake import Origin
from cxr_triage.errors import CxrTriageError
from cxr_triage.lifecycle import roles, serving
from cxr_triage.service import open_record
from cxr_triage.triage import bundle, load_bundle
from tests.bundles import vary_bundle
from tests.jobs import wait_until
from tests.radiographs import chest, dicom_bytes


def switch(record, candidate):
    """As a promotion does, once its comparison has passed."""
    roles.add_candidate(record.intake.triage.shelf, candidate, "test")
    serving_id = record.bundle.id
    with record.database.writing() as session:
        roles.promote(session, serving_id, candidate.id, "test")


def start(settings, **options):
    """The id that a process which starts now would serve."""
    with closing(open_record(settings, **options)) as record:
        return record.bundle.id


def show(client, case_id):
    return [client.get(f"/api/v1/cases/{case_id}{part}").content for part in ("", "/overlay.png")]


@pytest.mark.every_database
def test_every_process_switches_under_load_and_old_cases_stay_as_they_were(
    client, record, settings, command, tmp_path
):
    first, stricter = record.bundle.id, vary_bundle(tmp_path / "stricter", margin=123)
    old = client.post("/api/v1/cases", content=dicom_bytes()).json()
    before, seeds, done = show(client, old["id"]), count(1), Event()

    def post(data):
        case = client.post("/api/v1/cases", content=data).raise_for_status().json()
        return case["model"]["id"], case["margin_threshold"]

    def submit(data):
        case = worker.intake.submit(data, Origin("cstore", "PACS")).case
        return case.model_id, case.margin_threshold

    def keep_sending(send):
        while not done.wait(0.05):
            answers[send].append(send(dicom_bytes(chest(next(seeds), 128, 128))))

    def wait_for(bundle_id):
        wait_until(lambda: all(some and some[-1][0] == bundle_id for some in answers.values()))

    answers = {post: [], submit: []}
    with closing(open_record(settings)) as worker, ThreadPoolExecutor() as threads:
        sending = threads.map(keep_sending, answers)
        try:
            wait_for(first)
            switch(record, stricter)
            wait_for(stricter.id)
            assert show(client, old["id"]) == before
            resent = client.post("/api/v1/cases", content=dicom_bytes()).json()
            assert resent == old
            command("models", "rollback")
            wait_for(first)
        finally:
            done.set()
        list(sending)
    assert {*answers[post], *answers[submit]} == {
        (first, old["margin_threshold"]),
        (stricter.id, 123),
    }


def test_an_upgrade_changes_no_model_until_its_own_is_promoted(
    settings, command, tmp_path, monkeypatch
):
    settings = settings.model_copy(update={"bundle": None})
    first = start(settings, is_server=True)
    assert first == load_bundle().id
    (tmp_path / "release").mkdir()
    newer = vary_bundle(tmp_path / "release/default")
    monkeypatch.setattr(bundle, "resource_dir", lambda _: tmp_path / "release")

    assert start(settings, is_server=True) == first
    assert f"This release ships {newer.id}" in command("models", "list").stdout
    assert f"{newer.id} is the candidate" in command("models", "add").stdout


def test_the_setting_counts_when_it_changes_and_only_for_a_server(record, settings, tmp_path):
    promoted, named = vary_bundle(tmp_path / "promoted"), vary_bundle(tmp_path / "named")
    switch(record, promoted)
    assert start(settings, is_server=True) == promoted.id

    settings = settings.model_copy(update={"bundle": named.folder})
    assert start(settings) == promoted.id
    assert start(settings, is_server=True) == record.bundle.id == named.id


def test_a_damaged_bundle_stops_no_case_and_can_be_put_back(
    client, record, command, tmp_path, monkeypatch
):
    monkeypatch.setattr(serving, "RETRY_SECONDS", 0)
    first, other = record.bundle, vary_bundle(tmp_path / "other")
    switch(record, other)
    shutil.rmtree(first.folder.with_name(other.id))

    case = client.post("/api/v1/cases", content=dicom_bytes()).raise_for_status().json()
    assert case["model"]["id"] == first.id
    command("models", "add", other.folder)
    assert record.bundle.id == other.id

    shutil.rmtree(first.folder)
    with pytest.raises(CxrTriageError, match=f"bundle {first.id} is missing or damaged"):
        command("models", "rollback")
    assert record.bundle.id == other.id
