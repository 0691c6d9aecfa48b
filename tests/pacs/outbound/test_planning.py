"""Which results leave, and as what."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from cxr_triage.accounts.principal import Role
from cxr_triage.cases.erasure import erase_cases
from cxr_triage.cases.intake import Origin
from cxr_triage.cases.tables import Case
from cxr_triage.cases.worklist import count_waiting, find_open_entry
from cxr_triage.triage.gates import GATES
from tests.doubles import NARROW_MARGIN
from tests.pacs.outbound.conftest import STUDY
from tests.pacs.outbound.receivers import events_at, fhir_to, hl7_to, webhook_to
from tests.radiographs import chest, dicom_bytes, png_bytes

LATERAL = (None, GATES["lateral_view"])


@pytest.fixture
def service(start, web):
    return start(webhook_to(web))


@pytest.fixture
def told(service, web):
    def told(**later):
        service.send(**later)
        return [(event["status"], event["appearance"]) for event in events_at(web)]

    return told


@pytest.mark.every_database
def test_preliminary_then_final_then_corrected(service, told, web):
    case = service.receive("normal")
    told()
    first = service.review(case, "pneumonia")
    told()
    service.review(case, "covid19", amends=first)
    assert told() == [("preliminary", "normal"), ("final", "pneumonia"), ("corrected", "covid19")]
    assert [event["version"] for event in events_at(web)] == [1, 2, 3]
    assert len({event["report_id"] for event in events_at(web)}) == 1


def test_a_resend_is_not_reported_again(service, told):
    service.receive()
    service.receive(data=service.original)
    assert told() == [("preliminary", "normal")]


def test_a_case_that_is_not_stored_leaves_no_delivery(service):
    service.record.intake.hooks.append(lambda session, case: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        service.receive()
    assert service.deliveries() == []


@pytest.mark.parametrize("frontal_first", [True, False])
def test_a_lateral_view_does_not_speak_for_its_study(service, told, frontal_first):
    for judged in [("pneumonia",), LATERAL][:: 1 if frontal_first else -1]:
        service.receive(*judged)
        told(minutes=3)
    assert told(hours=1) == [("preliminary", "pneumonia")]


def test_a_lateral_view_alone_is_reported_in_the_end(service, told):
    service.receive(*LATERAL)
    assert told(minutes=9) == []
    assert told(minutes=2) == [("preliminary", "referred")]


def test_a_study_only_grows_more_urgent(service, told):
    for judged in [("normal",), ("pneumonia",), ("normal",), ("normal", NARROW_MARGIN)]:
        service.receive(*judged)
        told()
    assert told() == [("preliminary", "normal"), ("preliminary", "pneumonia")]


@pytest.mark.parametrize("label", ["normal", "unreadable"])
def test_a_verdict_on_the_lateral_does_not_clear_an_abnormal_frontal(service, told, label):
    frontal = service.receive("pneumonia")
    service.review(service.receive(*LATERAL), label)
    assert told() == [("preliminary", "pneumonia")]
    service.review(frontal, "normal")
    assert told()[1:] == [("final", "normal")]


def test_a_verdict_on_the_lateral_alone_is_no_final_normal(service, told, web):
    service.receive("normal")
    service.review(service.receive(*LATERAL), "normal")
    assert told(hours=1) == [("preliminary", "normal")]
    assert "lateral view, if there is one, was not judged" in events_at(web)[0]["text"]


def test_normal_is_final_once_the_lateral_is_read_too(service, told):
    frontal, lateral = service.receive("pneumonia"), service.receive(*LATERAL)
    service.review(frontal, "normal")
    assert told() == [("preliminary", "normal")]
    service.review(lateral, "normal")
    assert told()[1:] == [("final", "normal")]
    late = service.receive(*LATERAL)
    assert told(hours=1)[2:] == []
    service.review(late, "normal")
    assert told()[2:] == []


@pytest.mark.parametrize(("label", "goes"), [("normal", False), ("pneumonia", True)])
def test_a_waiting_normal_does_not_leave_once_a_more_urgent_image_is_held(
    service, told, label, goes
):
    service.receive(label)
    service.receive(SOPInstanceUID="1.2.3", PatientID="OTHER")
    service.receive("covid19", SOPInstanceUID="1.2.3")
    assert told() == [("preliminary", label)] * goes


@pytest.mark.every_database
@pytest.mark.parametrize("preliminary", [True, False])
def test_each_prediction_that_is_held_for_a_reader_reaches_the_worklist(
    start, web, ris, preliminary
):
    def count_urgent():
        with service.record.database.reading() as session:
            return count_waiting(session).get("high", [0])[0]

    service = start(webhook_to(web, preliminary=preliminary), hl7_to(ris, preliminary=False))
    service.review(service.receive(), "normal")
    service.send()
    late = [service.receive("covid19"), service.receive("pneumonia")]
    for case in late:
        assert count_urgent() == 1
        service.review(case, "normal")
    service.send()
    assert (count_urgent(), service.deliveries(state="held")) == (0, [])
    assert [message["OBR.F25"] for message in ris.messages] == ["F", "C"]


@pytest.mark.parametrize("label", ["normal", "unreadable"])
def test_an_image_after_the_final_result_is_held_for_a_reader(service, told, label):
    service.review(service.receive(), label)
    told()
    late = service.receive("covid19")
    assert told() == [("final", label)]
    (held,) = service.deliveries(state="held")
    assert held["code"] == "after_final"
    with service.record.database.reading() as session:
        assert find_open_entry(session, late).cause == "after_final"
    assert service.post(f"deliveries/{held['id']}/release").status_code == 409
    service.review(late, "covid19")
    assert told()[1:] == [("corrected", "covid19")]
    assert service.deliveries(state="held") == []


@pytest.mark.parametrize("move", [{"AccessionNumber": "ACC-2"}, {"StudyInstanceUID": "2.25.9"}])
def test_the_verdict_on_a_moved_image_waits_to_go_where_the_image_now_is(service, told, move):
    first = service.receive(data=dicom_bytes(StudyInstanceUID=STUDY))
    service.review(first, "normal")
    before = told()
    moved = service.receive(data=dicom_bytes(**{"StudyInstanceUID": STUDY} | move))
    service.review(moved, "normal")
    assert told() == before
    assert service.deliveries("case_id", "code", state="held") == [(moved, "identity_conflict")]


def test_a_verdict_is_not_final_until_its_second_opinion(service, told, web):
    case = service.receive("normal")
    service.review(case, "pneumonia", second_opinion=True)
    assert told() == [("preliminary", "pneumonia")]
    service.review(case, "normal", service.sign_in("Reader Two", Role.RADIOLOGIST))
    assert told()[1:] == [("final", "pneumonia")]
    assert "disagree" in events_at(web)[1]["text"]


def test_blind_cases_all_read_alike(start, web):
    """This fails unless `review`, which draws them, precedes `outbound` in service.FEATURES."""
    service = start(webhook_to(web), blind_share=1)
    cases = [service.receive(label, StudyInstanceUID=None) for label in ("normal", "covid19")]
    service.send()
    first, second = ({**event, "case_id": 0, "report_id": 0} for event in events_at(web))
    assert first == second
    assert (first["appearance"], first["priority"], first["confidence"]) == (
        "referred",
        "high",
        None,
    )
    service.review(cases[0], "normal")
    service.send()
    assert events_at(web)[-1]["appearance"] == "normal"


def test_a_picture_with_no_identity_goes_only_to_webhooks(start, web, ris):
    stow = {"name": "pacs", "kind": "stow", "url": web.url}
    service = start(webhook_to(web), hl7_to(ris), fhir_to(web), stow)
    service.receive(data=png_bytes(), door="api")
    service.send()
    assert service.deliveries("state", "code") == [
        ("sent", None),
        *[("skipped", "no_identity")] * 3,
    ]
    assert (len(web.requests), ris.messages) == (1, [])


def test_a_patients_cd_does_not_reach_the_ris_unasked(start, ris):
    service = start(hl7_to(ris))
    case = service.receive(door="batch")
    service.send()
    ((number, code),) = service.deliveries("id", "code")
    assert (code, ris.messages) == ("other_door", [])
    service.post(f"deliveries/{number}/release").raise_for_status()
    service.send()
    service.review(case, "normal")
    service.send()
    assert [message["OBR.F25"] for message in ris.messages] == ["P", "F"]


def test_a_study_is_reported_once_the_archive_sends_any_of_it(start, ris):
    service = start(hl7_to(ris))
    service.receive("pneumonia", door="upload")
    service.receive(*LATERAL, door="cstore")
    service.send()
    assert [message["OBX1.F5"] for message in ris.messages] == ["pneumonia"]


def test_a_destination_can_take_verdicts_only(start, ris):
    service = start(hl7_to(ris, preliminary=False))
    case = service.receive()
    service.send()
    service.review(case, "normal")
    service.send()
    assert [message["OBR.F25"] for message in ris.messages] == ["F"]


@pytest.mark.every_database
def test_both_sides_of_an_identity_conflict_are_held(service, told):
    cases = [service.receive(data=dicom_bytes(PatientID=patient)) for patient in ("A", "B")]
    assert told() == []
    assert service.deliveries("state", "code") == [("held", "identity_conflict")] * 2
    first, second = (number for (number,) in service.deliveries("id"))
    assert service.post(f"deliveries/{first}/dismiss").json()["state"] == "dismissed"
    assert service.post(f"deliveries/{second}/release").json()["state"] == "waiting"
    told()
    for case in cases:
        service.review(case, "pneumonia")
    assert told() == [("preliminary", "normal"), ("final", "pneumonia")]
    assert service.deliveries("case_id", state="held") == [(cases[0],)]


def test_two_patients_under_one_study_uid_have_a_report_each(service, web):
    for patient in ("A", "B"):
        service.receive(PatientID=patient)
    service.send()
    assert len({event["report_id"] for event in events_at(web)}) == 2


@pytest.mark.every_database
def test_images_that_arrive_together_make_one_report(service):
    files = [dicom_bytes(chest(seed, 160, 160), StudyInstanceUID=STUDY) for seed in range(6)]
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda f: service.record.intake.submit(f, Origin("stow", "PACS")), files))
    rows = service.deliveries("report_id", "version")
    assert rows == [(rows[0][0], number + 1) for number in range(len(rows))]
    assert len(service.deliveries(state="waiting")) == 1


@pytest.mark.every_database
def test_an_erased_case_is_not_sent(service, told):
    case = service.receive()
    service.review(case, "normal")
    erase_cases(service.record.database, service.record.images, Case.id == case, actor="test")
    assert (told(), service.deliveries()) == ([], [])


@pytest.mark.parametrize("seed", range(8))
def test_whatever_happens_the_receiver_sees_an_orderly_report(service, web, seed):
    chance, taken = random.Random(seed), []

    def answer(request):
        status = chance.choice([200, 200, 422, 500, 503, None])
        if status in (200, 500, None):  # The last two act on it, and fail to say so.
            taken.append(events_at(web)[-1])
        return status and (status, b"")

    web.answer = answer
    judgements = [("normal",), ("pneumonia",), ("normal", NARROW_MARGIN), LATERAL]
    verdicts = {service.receive(): None}
    for _ in range(25):
        step, case = chance.random(), chance.choice(list(verdicts))
        if step < 0.15:
            verdicts[service.receive(*chance.choice(judgements))] = None
        elif step < 0.45:
            label = chance.choice(["normal", "unreadable", "other"])
            doubt = chance.random() < 0.3
            verdicts[case] = service.review(
                case, label, amends=verdicts[case], second_opinion=doubt
            )
        elif step < 0.6:
            service.post(f"deliveries/{chance.choice(service.deliveries())['id']}/retry")
        else:
            service.send(seconds=chance.choice([1, 30, 900]))
    for case, earlier in verdicts.items():
        service.review(case, "covid19", amends=earlier)
    web.answer = lambda request: taken.append(events_at(web)[-1]) or (200, b"")
    service.send(hours=2)

    assert [event["version"] for event in taken] == sorted(event["version"] for event in taken)
    statuses = [event["status"] for event in {e["version"]: e for e in taken}.values()]
    assert statuses == sorted(statuses, key=["preliminary", "final", "corrected"].index)
    assert statuses.count("final") == 1
    assert taken[-1]["appearance"] == "covid19"
