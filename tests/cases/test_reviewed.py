import pytest

from cxr_triage.cases.reviewed import lend_rows, list_reviewed
from cxr_triage.imaging import ImageError
from tests.doubles import NOT_A_CHEST, assessment
from tests.radiographs import chest, dicom_bytes, png_bytes


@pytest.fixture
def add(client, key_for):
    def add(data, *labels, **last):
        case_id = client.post("/api/v1/cases", content=data).json()["id"]
        for number, label in enumerate(labels, 1):
            review = {"label": label, **(last if number == len(labels) else {})}
            headers = key_for("radiologist", f"reader{number}")
            client.post(f"/api/v1/cases/{case_id}/reviews", json=review, headers=headers)
        return case_id

    return add


def picture(seed):
    return chest(seed, 128, 128)


def reviewed(record):
    with record.database.reading() as session:
        return {case.id: case for case in list_reviewed(session)}


@pytest.mark.every_database
def test_verdicts_are_settled_and_doubtful_ones_marked(add, client, record, triage):
    amended = add(png_bytes(picture(0)), "covid19")
    client.post(f"/api/v1/cases/{amended}/reviews", json={"label": "normal", "amends": 1})
    expected = {
        amended: ("normal", None),
        add(png_bytes(picture(1)), "other", "other"): ("other", None),
        add(png_bytes(picture(2)), "pneumonia", "normal"): ("pneumonia", "disputed"),
        add(png_bytes(picture(3)), "normal", second_opinion=True): ("normal", "awaiting_reader"),
        add(png_bytes(picture(4)), "unreadable"): ("unreadable", "unreadable"),
        add(png_bytes(picture(5)), "normal"): ("normal", "disputed"),
        add(dicom_bytes(picture(5)), "covid19"): ("covid19", "copy"),
    }
    add(png_bytes(picture(6)))
    triage.answer = assessment(None, NOT_A_CHEST)
    expected[add(png_bytes(picture(7)), "normal")] = ("normal", "not_judged")

    assert {key: (case.label, case.fault) for key, case in reviewed(record).items()} == expected


def test_a_patient_is_one_group_through_ids_and_copies(add, record):
    first = add(png_bytes(picture(0)), "normal")
    second = add(dicom_bytes(picture(1), PatientID="A", IssuerOfPatientID="North"), "normal")
    stranger = add(dicom_bytes(picture(2), PatientID="B"), "normal")
    link = add(dicom_bytes(picture(0), PatientID="a"), "normal")

    patients = {key: case.patient for key, case in reviewed(record).items()}
    assert patients == {first: first, second: first, link: first, stranger: stranger}


def test_rows_are_read_from_the_store_and_a_lost_original_costs_one(add, record):
    kept, lost = (add(png_bytes(picture(seed)), "normal") for seed in range(2))
    add(png_bytes(picture(2)), "unreadable")
    cases = reviewed(record)
    record.images.delete(cases[lost].sha256)

    rows = lend_rows(record.database, record.images, cases.values(), "cli", "case.trained_on")

    assert [row.case_id for row in rows] == [kept, lost]
    assert (rows[0].read().pixels == picture(0)).all()
    with pytest.raises(ImageError, match="missing or damaged"):
        rows[1].read()
