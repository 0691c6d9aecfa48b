import hashlib
import json
import os
import shutil
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from threading import Event

import pytest
from fastapi.testclient import TestClient
from pydantic import SecretStr
from sqlalchemy import select, text
from sqlalchemy.exc import IntegrityError

from cxr_triage.cases.erasure import erase_cases
from cxr_triage.cases.images import name_of
from cxr_triage.cases.tables import Case
from cxr_triage.clusters.latents import keep_latents, read_latent
from cxr_triage.clusters.tables import Latent
from cxr_triage.errors import CxrTriageError
from cxr_triage.export.tables import ExportedPicture
from cxr_triage.lifecycle.shadow import run_shadow
from cxr_triage.lifecycle.tables import Judgement
from cxr_triage.operations import backup
from cxr_triage.service import create_app, open_record
from cxr_triage.work import run_worker
from tests.bundles import vary_bundle
from tests.jobs import wait_until
from tests.radiographs import chest, dicom_bytes
from tests.servers import every_store, require_program


@pytest.fixture
def folder(tmp_path, database_url):
    if database_url:
        require_program("pg_dump")
    return tmp_path / "backups" / "monday"


@pytest.fixture
def vacant(settings, tmp_path, database_url):
    """Settings like the test's own, for a record that does not exist yet."""
    changes = {"data_dir": tmp_path / "restored"}
    if settings.image_store_url:
        changes["image_store_url"] = f"{settings.image_store_url}-restored"
    if database_url:
        import psycopg

        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(database_url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        changes["database_url"] = SecretStr(f"{database_url.rpartition('/')[0]}/{name}")
    return settings.model_copy(update=changes)


@pytest.fixture
def open_restored(vacant, triage, key_for):
    return lambda: TestClient(create_app(vacant, triage), headers=key_for("admin"))


def whole_cases(client):
    """Every case by its id, once its original has been read and checked."""
    cases = client.get("/api/v1/cases?limit=500").json()["items"]
    for case in cases:
        original = client.get(f"/api/v1/cases/{case['id']}/original").content
        assert hashlib.sha256(original).hexdigest() == case["image"]["sha256"]
    return {case["id"]: case for case in cases}


@every_store
@pytest.mark.every_database
def test_a_backup_taken_while_cases_arrive_restores_to_a_whole_record(
    client, add_case, command, folder, vacant, open_restored
):
    first = add_case(0)
    client.post(f"/api/v1/cases/{first['id']}/reviews", json={"label": "other"}).raise_for_status()
    done, added = Event(), [first["id"]]

    def keep_adding():
        for seed in count(1):
            added.append(add_case(seed)["id"])
            if done.wait(0.02) or seed == 400:
                return

    with ThreadPoolExecutor() as threads:
        adding = threads.submit(keep_adding)
        try:
            wait_until(lambda: len(added) > 3)
            acknowledged = set(added)
            command("backup", folder)
        finally:
            done.set()
        adding.result()
    live = whole_cases(client)

    assert "Restored" in command("restore", folder, settings=vacant).output
    with open_restored() as restored:
        cases = whole_cases(restored)
        assert acknowledged <= cases.keys()
        assert cases == {case_id: live[case_id] for case_id in cases}
        assert len(cases) == json.loads((folder / "backup.json").read_text())["cases"]
        assert restored.post("/api/v1/cases", content=dicom_bytes()).status_code == 201
        database = restored.app.state.database
        with pytest.raises(IntegrityError, match="only grows"), database.writing() as session:
            session.execute(text("DELETE FROM reviews"))


@pytest.mark.every_database
def test_the_dump_is_of_the_instant_whose_files_were_copied(
    add_case, command, folder, vacant, open_restored, monkeypatch
):
    early, dump = add_case(1), backup.dump_snapshot
    monkeypatch.setattr(backup, "dump_snapshot", lambda *given: (add_case(2), dump(*given)))
    command("backup", folder)
    command("restore", folder, settings=vacant)
    with open_restored() as restored:
        assert list(whole_cases(restored)) == [early["id"]]


@pytest.mark.every_database
def test_a_patient_erased_during_a_backup_is_left_out_whole(
    record, add_case, command, folder, vacant, open_restored, monkeypatch
):
    add_case(1, PatientID="GONE")
    kept, list_files, calls = add_case(2), backup.list_needed_files, count(1)

    def list_while_things_change(connection):
        needed, call = list_files(connection), next(calls)
        if call == 1:
            add_case(3, PatientID="GONE")
        elif call == 2:
            erase_cases(record.database, record.images, Case.patient_id == "GONE", actor="test")
        return needed

    monkeypatch.setattr(backup, "list_needed_files", list_while_things_change)
    command("backup", folder)
    assert [path.name for path in folder.glob("originals/*/*")] == [kept["image"]["sha256"]]
    command("restore", folder, settings=vacant)
    with open_restored() as restored:
        assert list(whole_cases(restored)) == [kept["id"]]


@pytest.mark.every_database
def test_nothing_is_overwritten(client, add_case, command, folder):
    add_case(1)
    command("backup", folder)
    add_case(2)
    with pytest.raises(CxrTriageError, match="a backup overwrites nothing"):
        command("backup", folder)
    assert "Verified 1 cases" in command("restore", "--check", folder).output
    with pytest.raises(CxrTriageError, match="a restore overwrites nothing"):
        command("restore", folder)
    assert len(whole_cases(client)) == 2


@pytest.mark.every_database
def test_both_copies_are_private_whatever_the_umask(add_case, command, folder, vacant):
    add_case(1)
    previous = os.umask(0)
    try:
        command("backup", folder)
        command("restore", folder, settings=vacant)
    finally:
        os.umask(previous)
    paths = [path for top in (folder, vacant.data_dir) for path in (top, *top.rglob("*"))]
    assert [path for path in paths if path.stat().st_mode & 0o077] == []


def test_standard_tools_can_check_a_backup(add_case, command, folder):
    add_case(1)
    command("backup", folder)
    check = [require_program("sha256sum"), "--check", "SHA256SUMS"]
    assert subprocess.check_output(check, cwd=folder, text=True).count(": OK") == 2


@pytest.mark.parametrize("pattern", ["originals/*/*", "database.*", "SHA256SUMS", "backup.json"])
@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: os.truncate(path, 70)])
def test_a_damaged_backup_is_named_and_restores_nothing(
    add_case, command, folder, vacant, pattern, harm
):
    add_case(1)
    command("backup", folder)
    (path,) = folder.glob(pattern)
    harm(path)
    for options in (["--check"], []):
        with pytest.raises(CxrTriageError, match=path.name):
            command("restore", *options, folder, settings=vacant)
    assert not vacant.data_dir.exists()


@pytest.mark.parametrize(
    ("change", "cause"), [({"format": 2}, "later release"), ({"engine": "postgresql"}, "cannot go")]
)
def test_a_backup_of_another_kind_is_refused(record, command, folder, vacant, change, cause):
    command("backup", folder)
    manifest = folder / "backup.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(CxrTriageError, match=cause):
        command("restore", folder, settings=vacant)


@pytest.mark.every_database
def test_a_mistyped_setting_gives_no_empty_backup(command, folder, vacant):
    with pytest.raises(CxrTriageError, match="There is no record in"):
        command("backup", folder, settings=vacant)
    assert not (folder.exists() or vacant.data_dir.exists())


def test_a_backup_that_fails_leaves_nothing(add_case, command, folder, monkeypatch):
    def fill_disk(*_):
        raise OSError(28, "No space left on device")

    add_case(1)
    monkeypatch.setattr(backup, "write_through", fill_disk)
    with pytest.raises(CxrTriageError, match="No space left"):
        command("backup", folder)
    assert not folder.exists()


@every_store
def test_lost_originals_are_reported_and_mended_but_erased_ones_are_not(
    client, record, add_case, command, folder
):
    gone, cut, erased, _ = (add_case(n, PatientID=f"P{n}")["image"]["sha256"] for n in range(4))
    command("backup", folder)
    record.images.delete(gone)
    record.images.put(cut, b"half")
    erase_cases(record.database, record.images, Case.sha256 == erased, actor="test")

    later = folder.with_name("tuesday")
    with pytest.raises(CxrTriageError, match="lost 2 files"):
        command("backup", later)
    assert "3 cases and 1 files" in command("restore", "--check", later).output

    assert "put back: 2" in command("restore", "--mend", folder).output
    assert len(whole_cases(client)) == 3
    assert record.images.read(name_of(erased)) is None


@every_store
@pytest.mark.every_database
def test_an_accepted_batch_is_finished_by_the_restored_service(
    client, command, folder, vacant, open_restored
):
    files = [("files", dicom_bytes(chest(seed, 128, 128))) for seed in range(3)]
    batch = client.post("/api/v1/batches", files=files).json()
    command("backup", folder)
    command("restore", folder, settings=vacant)
    with open_restored() as restored, run_worker(restored.app.state.record):
        url = f"/api/v1/batches/{batch['id']}"
        wait_until(lambda: restored.get(url).json()["status"] == "done")
        assert len(whole_cases(restored)) == 3


def test_a_backup_shares_only_intact_files_with_an_earlier_one(add_case, command, folder):
    sound, rotten = (f"originals/{name_of(add_case(n)['image']['sha256'])}" for n in range(2))
    command("backup", folder)
    (folder / rotten).write_bytes(b"rotten")
    later = folder.with_name("tuesday")
    command("backup", later, "--link-to", folder)
    assert [(later / name).samefile(folder / name) for name in (sound, rotten)] == [True, False]
    assert "2 files" in command("restore", "--check", later).output


@every_store
def test_a_backup_carries_the_bundles(settings, command, folder, vacant, tmp_path):
    first, second = (vary_bundle(tmp_path / name) for name in ("first", "second"))
    for bundle in (first, second):
        open_record(settings.model_copy(update={"bundle": bundle.folder}), is_server=True).close()
        shutil.rmtree(bundle.folder)
    command("backup", folder)
    command("restore", folder, settings=vacant)

    with closing(open_record(vacant, is_server=True)) as restored:
        assert restored.bundle.id == second.id
        assert first.id in command("models", "rollback", settings=vacant).stdout
        restored.intake.triage.check_soon()
        assert restored.bundle.id == first.id


class TestWithACandidate:
    @pytest.fixture
    def settings(self, settings, tmp_path):
        return settings.model_copy(update={"bundle": vary_bundle(tmp_path / "first").folder})

    @pytest.fixture
    def triage(self):
        """No stand-in: the store's bundle serves."""

    @pytest.mark.every_database
    def test_what_bundles_made_of_a_case_is_restored_and_erased_with_it(
        self, client, record, add_case, command, folder, vacant, tmp_path
    ):
        def read_rows(database):
            with database.reading() as session:
                tables = (one.__table__ for one in (Judgement, Latent, ExportedPicture))
                return [{r.case_id: r for r in session.execute(select(t))} for t in tables]

        candidate = vary_bundle(tmp_path / "second")
        command("models", "add", candidate.folder)
        erased, kept = add_case(1, PatientID="ERASE-1"), add_case(2)
        for case in (erased, kept):
            client.post(f"/api/v1/cases/{case['id']}/reviews", json={"label": "normal"})
            latent = read_latent(record.images, record.triage, case["image"]["sha256"])
            keep_latents(record.database, record.bundle.id, [(case["id"], latent)])
        run_shadow(record.intake.triage, map)
        command("export", tmp_path / "export")
        before = read_rows(record.database)

        command("backup", folder)
        command("restore", folder, settings=vacant)

        assert "latest 2 cases in shadow" in command("models", "list", settings=vacant).stdout
        with closing(open_record(vacant)) as restored:
            assert restored.intake.triage.open(candidate.id).bundle.id == candidate.id
            assert read_rows(restored.database) == before
            command("erase", "--yes", input="ERASE-1\n", settings=vacant)
            after = read_rows(restored.database)
        assert [set(rows) for rows in before] == [{erased["id"], kept["id"]}] * 3
        assert [set(rows) for rows in after] == [{kept["id"]}] * 3
