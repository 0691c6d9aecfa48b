from itertools import count

import pytest
import sqlalchemy as sa

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.triage.gates import GATES
from tests.doubles import NARROW_MARGIN, assessment
from tests.pacs.inbound.support import film
from tests.radiographs import png_bytes

NORMAL, PNEUMONIA = assessment("normal"), assessment("pneumonia")
DOUBTFUL = assessment("normal", NARROW_MARGIN)
LATERAL, RAW, DARK = (
    assessment(None, GATES[code]) for code in ("lateral_view", "for_processing", "badly_exposed")
)


@pytest.fixture
def add(client, triage):
    seeds = count()

    def submit(answer, **tags):
        triage.answer = answer
        return client.post("/api/v1/cases", content=film(next(seeds), **tags)).json()["id"]

    return submit


def study(client, case_id):
    return client.get(f"/api/v1/cases/{case_id}/study").json()


def test_it_needs_a_key(anonymous):
    assert study(anonymous, "0")["status"] == 401


def test_the_most_urgent_result_leads_in_either_order(client, add):
    uids = (f"1.2.{number}" for number in count())
    for urgent, other in (
        (PNEUMONIA, NORMAL),
        (PNEUMONIA, DOUBTFUL),
        (PNEUMONIA, LATERAL),
        (assessment("covid19", NARROW_MARGIN), PNEUMONIA),
        (DOUBTFUL, NORMAL),
        (DARK, NORMAL),
        (NORMAL, LATERAL),
        (NORMAL, RAW),
    ):
        for order in (1, -1):
            uid = next(uids)
            ids = [add(one, StudyInstanceUID=uid) for one in (urgent, other)[::order]][::order]
            found = study(client, ids[1])
            assert found["leading_case_id"] == ids[0]
            assert (found["label"], found["priority"]) == (
                urgent.decision.label,
                urgent.decision.priority,
            )


@pytest.mark.every_database
def test_a_study_grows_as_its_images_arrive_and_names_what_was_not_judged(client, add, record):
    lateral = add(LATERAL)
    assert study(client, lateral)["decision"] == "refer"
    frontal = add(NORMAL)
    found = study(client, lateral)
    assert (found["label"], found["unjudged_case_ids"]) == ("normal", [lateral])
    assert [(case["id"], case["decision"]) for case in found["cases"]] == [
        (lateral, "refer"),
        (frontal, "predict"),
    ]
    with record.database.reading() as session:
        viewed = sa.select(AuditEvent.case_id).filter_by(action="study.viewed")
        assert set(session.scalars(viewed)) == {lateral, frontal}


def test_another_patient_or_study_never_joins(client, add):
    own = add(NORMAL, IssuerOfPatientID="HERE")
    add(PNEUMONIA, PatientID="PID-0002")
    add(PNEUMONIA, IssuerOfPatientID="THERE")
    add(PNEUMONIA, StudyInstanceUID="1.2.3")
    picture = client.post("/api/v1/cases", content=png_bytes()).json()["id"]
    for alone in (own, picture):
        assert [case["id"] for case in study(client, alone)["cases"]] == [alone]


def test_the_verdict_of_a_study_in_either_order(client, add):
    hand, uids = assessment(None, GATES["other_body_part"]), count()
    for *images, expected in (
        ((NORMAL, "normal"), (LATERAL, "normal"), ("normal", True)),
        ((NORMAL, "normal"), (LATERAL, "unreadable"), ("normal", True)),
        ((NORMAL, "normal"), (LATERAL, "other"), ("other", True)),
        ((NORMAL, "normal"), (LATERAL, None), ("normal", False)),
        ((NORMAL, "normal"), (LATERAL, "normal?"), ("normal", False)),
        ((NORMAL, "normal"), (RAW, None), ("normal", True)),
        ((NORMAL, "normal"), (NORMAL, None), ("normal", True)),
        ((NORMAL, "normal"), (PNEUMONIA, None), (None, False)),
        ((NORMAL, "normal"), (DARK, None), (None, False)),
        ((NORMAL, "covid19"), (LATERAL, None), ("covid19", True)),
        ((NORMAL, None), (LATERAL, "normal"), (None, False)),
        ((NORMAL, None), (hand, "normal"), (None, False)),
        ((PNEUMONIA, None), (LATERAL, "normal"), (None, False)),
        ((RAW, None), (LATERAL, "normal"), (None, False)),
        ((DARK, None), (LATERAL, "unreadable"), (None, False)),
        ((DARK, "unreadable"), (LATERAL, "normal"), ("unreadable", True)),
        ((DARK, "unreadable"), (NORMAL, None), (None, False)),
        ((DOUBTFUL, "unreadable"), (DARK, "normal"), ("normal", True)),
    ):
        for order in (1, -1):
            uid = f"1.2.{next(uids)}"
            for answer, label in images[::order]:
                case_id = add(answer, StudyInstanceUID=uid)
                if label:  # A question mark asks for a second opinion.
                    review = {"label": label.rstrip("?"), "second_opinion": "?" in label}
                    client.post(f"/api/v1/cases/{case_id}/reviews", json=review).raise_for_status()
            found = study(client, case_id)
            assert (found["verdict"], found["final"]) == expected, images
