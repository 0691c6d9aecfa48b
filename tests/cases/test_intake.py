import errno
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pydicom import uid
from sqlalchemy import event, func, inspect, select

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.cases.intake import Origin
from cxr_triage.cases.studies import find_study
from cxr_triage.cases.tables import Case, Flag, Original
from cxr_triage.errors import CxrTriageError
from cxr_triage.service import open_record
from tests.doubles import assessment
from tests.radiographs import chest, dicom_bytes, png_bytes

pytestmark = pytest.mark.every_database

ORIGIN = Origin("cstore", "PACS")
PIXELS = chest(1, 1100, 1000, bits=12)
INSTANCE = {"SOPInstanceUID": "1.2.3", "StudyInstanceUID": "1.2.1", "BitsStored": 12}


@pytest.fixture
def send(record):
    return lambda pixels=PIXELS, **tags: record.intake.submit(
        dicom_bytes(pixels, **INSTANCE | tags), ORIGIN
    )


def count(record, table):
    with record.database.reading() as session:
        return session.scalar(select(func.count()).select_from(table))


def flags(record):
    with record.database.reading() as session:
        return set(session.execute(select(Flag.case_id, Flag.code, Flag.other_case_id)))


@pytest.mark.parametrize("data", [dicom_bytes(PIXELS, **INSTANCE), png_bytes()], ids=["dcm", "png"])
def test_the_stored_case_is_the_one_that_was_answered(record, data):
    answered = record.intake.submit(data, ORIGIN).case
    with record.database.reading() as session:
        stored = session.get_one(Case, answered.id)
        for name in (column.key for column in inspect(Case).column_attrs):
            np.testing.assert_equal(getattr(stored, name), getattr(answered, name), name)


def test_the_same_file_keeps_its_first_result(record, triage, send):
    first = send()
    triage.answer = assessment("covid19", model_id="later")
    again = send()
    assert (first.created, again.created) == (True, False)
    assert (again.case.id, again.case.model_id) == (first.case.id, "scripted")


@pytest.mark.parametrize(
    "change",
    [
        {"syntax": uid.ImplicitVRLittleEndian},
        {"syntax": uid.JPEGLosslessSV1},
        {"syntax": uid.JPEGLSLossless},
        {"syntax": uid.JPEG2000Lossless},
        {"PatientName": "Corrected^Name"},
        {"AccessionNumber": None},
        {"IssuerOfPatientID": "HOSPITAL"},
        {"WindowCenter": 1500, "WindowWidth": 2000},
    ],
    ids=str,
)
def test_what_an_archive_does_to_an_instance_leaves_it_the_same_case(record, send, change):
    first, again = send(), send(**change)
    assert (again.created, again.case.id, again.case.flags) == (False, first.case.id, [])
    assert not send(**change).created
    assert (count(record, Case), count(record, Original)) == (1, 2)


def test_the_same_uid_with_one_other_pixel_is_its_own_flagged_case(record, send):
    other_pixels = PIXELS.copy()
    other_pixels[500, 500] ^= 1
    first, second = send().case.id, send(other_pixels).case.id
    assert flags(record) == {(first, "uid_conflict", second), (second, "uid_conflict", first)}
    assert send(other_pixels, PatientName="Corrected^Name").case.id == second


@pytest.mark.parametrize(
    "change",
    [
        {"PatientID": "PID-2"},
        {"PatientID": None},
        {"IssuerOfPatientID": "CLINIC"},
        {"PatientID": "PID-2", "SOPInstanceUID": "1.2.4"},
        {"PatientID": "PID-2", "syntax": uid.JPEG2000Lossless},
        {"PatientID": "PID-2", "SOPInstanceUID": "1.2.4", "syntax": uid.JPEGLosslessSV1},
    ],
    ids=str,
)
def test_the_same_pixels_under_another_patient_are_their_own_flagged_case(record, send, change):
    tags = {"IssuerOfPatientID": "HOSPITAL"}
    first, second = send(**tags).case.id, send(**tags | change).case.id
    code = "patient_conflict"
    assert flags(record) == {(first, code, second), (second, code, first)}


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"StudyInstanceUID": "1.2.9"}, "study_conflict"),
        ({"StudyInstanceUID": "1.2.9", "AccessionNumber": "ACC-2"}, "study_conflict"),
        ({"AccessionNumber": "ACC-2"}, "accession_conflict"),
    ],
    ids=str,
)
def test_a_moved_image_is_its_own_flagged_case_and_leads_its_study(record, send, change, code):
    tags = {"AccessionNumber": "ACC-1"}
    first, moved = send(**tags).case.id, send(**tags | change).case.id
    assert flags(record) == {(first, code, moved), (moved, code, first)}
    for filing, case_id in ((tags, first), (tags | change, moved)):
        assert send(**filing, PatientName="Corrected^Name").case.id == case_id
    with record.database.reading() as session:
        assert find_study(session, session.get(Case, moved)).leading.id == moved


def test_bits_outside_the_stored_ones_are_not_pixels(send):
    assert send(PIXELS | 0x8000).case.id == send(syntax=uid.JPEGLSLossless).case.id


def test_a_lost_original_is_mended_by_a_resend_and_keeps_no_file_out(record, send):
    first = send().case
    data = record.images.get(first.sha256)
    record.images.delete(first.sha256)
    assert send(PatientName="Corrected^Name").created
    assert send().case.id == first.id
    assert record.images.get(first.sha256) == data


def test_a_copy_that_names_nobody_is_no_conflict(record):
    for data in (dicom_bytes(chest()), png_bytes(chest())):
        assert record.intake.submit(data, ORIGIN).created
    assert not flags(record)


def test_concurrent_duplicates_in_two_services_make_one_case(record, settings, triage):
    second = open_record(settings, triage)
    files = [dicom_bytes(PatientName=f"Example^{number % 3}") for number in range(12)]
    together = threading.Barrier(len(files))

    def submit(number):
        together.wait()
        return (record, second)[number % 2].intake.submit(files[number], ORIGIN)

    with ThreadPoolExecutor(len(files)) as threads:
        receipts = list(threads.map(submit, range(len(files))))
    second.close()
    assert sum(receipt.created for receipt in receipts) == 1
    assert len({receipt.case.id for receipt in receipts}) == 1
    assert (count(record, Case), count(record, Original)) == (1, 3)


def test_the_file_and_its_folder_are_synced_before_the_commit(record, send, monkeypatch):
    steps = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: steps.append(os.fstat(descriptor).st_ino))
    event.listen(record.database.engine, "commit", lambda _: steps.append("commit"))
    path = record.images.path(send().case.sha256)
    inodes = [record.images.filesystem.info(name)["ino"] for name in (path, path[:-65])]
    assert steps == [*inodes, "commit"]


def test_a_full_disk_acknowledges_nothing_and_a_retry_succeeds(record, settings, send, monkeypatch):
    def fail(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail)
        with pytest.raises(CxrTriageError, match="No space left") as raised:
            send()
    assert raised.value.status == 503
    assert not list(settings.data_dir.glob("originals/*/*"))
    assert send().created


def test_hooks_share_the_transaction_and_run_once(record, send):
    seen = []
    record.intake.hooks.append(lambda session, case: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        send()
    assert [count(record, table) for table in (Case, Original, AuditEvent)] == [0, 0, 0]

    record.intake.hooks[-1] = lambda session, case: seen.append(session.scalar(select(Case.id)))
    case = send().case
    send()
    assert seen == [case.id]


def test_text_that_a_database_would_refuse_does_not_cost_the_case(record):
    origin = Origin("batch", "a\0b", "caf\udce9" + "x" * 5000)
    case = record.intake.submit(png_bytes(), origin).case
    assert (case.sender, case.file_name[:5], len(case.file_name)) == ("a\ufffdb", "caf\ufffdx", 255)
