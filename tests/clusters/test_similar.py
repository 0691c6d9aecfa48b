import pytest
from sqlalchemy import func, select

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.cases.erasure import erase_cases
from cxr_triage.cases.tables import Case
from cxr_triage.clusters import jobs, serving
from cxr_triage.clusters.latents import Reading, keep_latents
from cxr_triage.clusters.tables import Exemplar, Latent
from cxr_triage.errors import CxrTriageError
from tests.clusters.conftest import EACH, LOOKS


def similar(client, case_id, **query):
    response = client.get(f"/api/v1/cases/{case_id}/similar", params=query)
    assert response.status_code == 200, response.text
    return response.json()


def ids(client, case_id, **query):
    return [item["id"] for item in similar(client, case_id, **query)["items"]]


def in_viewer(reader, case_id):
    return reader.http.get(f"/reading/cases/{case_id}/similar").raise_for_status().json()


def catch_up(record):
    jobs.read_new_latents.run(record)


@pytest.mark.every_database
def test_a_new_case_gets_the_group_and_the_cases_of_its_look(ward, client, monkeypatch):
    monkeypatch.setattr(serving, "LATENTS_PER_READ", 7)
    monkeypatch.setattr(serving, "POINTS_PER_BLOCK", 10)
    for look, (leaning, verdict) in LOOKS.items():
        twin = [case_id for case_id, its in ward.looks.items() if its == look][3]
        answer = similar(client, ward.add(look, like=twin))
        assert answer["model"] == {"id": "first"}
        assert (answer["group"]["leaning"], answer["group"]["verdicts"][verdict]) == (leaning, EACH)
        assert [item["verdict"] for item in answer["items"]] == [verdict] * 6
        assert answer["items"][0]["id"] == twin
        likeness = [item["likeness"] for item in answer["items"]]
        assert likeness == sorted(likeness, reverse=True)
    assert twin not in ids(client, twin, limit=20)
    unjudged = similar(client, ward.add(leaning=None))
    assert (unjudged["group"], unjudged["items"]) == (None, [])
    assert similar(client, ward.add(leaning="covid19"))["group"] is None


@pytest.mark.every_database
def test_no_similar_case_is_of_the_same_patient_or_repeats_another(ward, client, record):
    who = {"PatientName": "Müller^Anna", "PatientBirthDate": "19500101"}
    case_id = ward.add(PatientID="abc", StudyInstanceUID="1.2.3", **who)

    def add(**tags):
        return ward.add("patchy", "pneumonia", like=case_id, **tags)

    # More than the first shortlist holds.
    own = [add(PatientID="abc") for _ in range(20)]
    own += [
        add(PatientID="ABC"),
        add(PatientID="elsewhere", PatientName="MULLER^ANNA^B", PatientBirthDate="19500101"),
        add(PatientID="", StudyInstanceUID="1.2.3"),
        ward.add("patchy", "pneumonia", copy=case_id, PatientID="misfiled"),
        ward.add("patchy", "pneumonia", copy=own[0], PatientID=""),
    ]
    namesake = add(PatientName="Müller^Anna", PatientBirthDate="19610203")
    one_stranger = {add(PatientID="other") for _ in range(3)}
    catch_up(record)
    found = ids(client, case_id)
    assert len(found) == 6 and not set(found) & set(own)
    assert namesake in found
    assert len(one_stranger & set(found)) == 1


@pytest.mark.every_database
def test_a_case_is_an_example_only_while_its_verdict_is_settled(ward, client, record):
    case_id = ward.add()
    twin = ward.add(like=case_id)

    def verdict_shown():
        catch_up(record)
        return {item["id"]: item["verdict"] for item in similar(client, case_id)["items"]}.get(twin)

    assert verdict_shown() is None
    first = ward.review(twin, "unreadable")
    assert verdict_shown() is None
    ward.review(twin, "other", amends=first)
    assert verdict_shown() == "other"
    second = ward.review(twin, "covid19", reader=2)
    assert verdict_shown() is None
    ward.review(twin, "other", reader=2, amends=second, second_opinion=True)
    assert verdict_shown() is None
    ward.review(twin, "other", reader=3)
    assert verdict_shown() == "other"


@pytest.mark.every_database
def test_an_erased_case_is_gone_from_everywhere_at_once(ward, client, record, ada):
    case_id = ward.add()
    erased = ids(client, case_id)
    erase_cases(record.database, record.images, Case.id.in_(erased), actor="test")
    keep_latents(record.database, "first", [(erased[0], Reading("normal", b"too late"))])
    remaining, page = ids(client, case_id), ada.http.get("/groups").text
    assert len(remaining) == 6 and not set(remaining) & set(erased)
    assert not [one for one in erased if one in page]
    with record.database.reading() as session:
        for table in (Latent, Exemplar):
            assert not session.scalar(select(func.count()).where(table.case_id.in_(erased)))


def test_a_blind_read_sees_nothing_and_an_example_is_no_longer_blind(ward, ada, record):
    drawn = ward.add(drawn=True)
    assert in_viewer(ada, drawn) is None
    assert ada.decide(drawn)["saved"]["id"] == drawn
    shown = [item["id"] for item in in_viewer(ada, drawn)["items"]]
    unseen = next(case_id for case_id, look in ward.looks.items() if look == "clear")

    ada.go_blind()
    assert in_viewer(ada, drawn) is None
    page = ada.http.get("/groups").text
    assert "hidden in blind mode" in page and "/thumbnail" not in page
    for case_id in (shown[0], unseen):
        ada.decide(case_id, revision=1)
    with record.database.reading() as session:
        read = [session.get(Case, case_id).reviews[-1] for case_id in (drawn, shown[0], unseen)]
        listed = select(AuditEvent.case_id).filter_by(action="example.listed")
        assert sorted(session.scalars(listed)) == sorted(shown)
    assert [review.blind for review in read] == [True, False, True]


def test_asking_the_api_ends_a_readers_blindness(ward, ada, record):
    drawn = ward.add(drawn=True)
    assert similar(ada.http, drawn)["items"]
    ada.decide(drawn)
    with record.database.reading() as session:
        assert not session.get(Case, drawn).reviews[0].blind


def test_latents_of_two_bundles_never_meet(ward, client, record, triage, ada):
    case_id = ward.add()
    before = similar(client, case_id)
    seen_by_first = triage.pictures
    triage.bundle.id = "second"
    assert client.get(f"/api/v1/cases/{case_id}/similar").json()["code"] == "no_groups"
    assert in_viewer(ada, case_id) is None
    assert "no groups yet" in ada.http.get("/groups").text

    late = ward.add("patchy", "pneumonia", like=case_id)
    triage.pictures = {key: (lean, own[::-1]) for key, (lean, own) in seen_by_first.items()}
    ward.group()
    after = similar(client, case_id)
    assert after["model"] == {"id": "second"} and after["group"]["id"] != before["group"]["id"]
    assert [ward.looks[item["id"]] for item in after["items"]] == ["patchy"] * 6

    triage.bundle.id, triage.pictures = "first", seen_by_first
    assert similar(client, case_id) == before
    catch_up(record)  # With what was reviewed while the other served.
    assert ids(client, case_id)[0] == late


def test_the_job_gets_past_a_lost_original(ward, client, record, monkeypatch):
    monkeypatch.setattr(jobs, "REVIEWS_PER_RUN", 2)
    monkeypatch.setattr(jobs, "LATEST_COMMIT", jobs.timedelta())
    case_id = ward.add()
    *lost, sound = (ward.add("patchy", "other", like=case_id) for _ in range(3))
    with record.database.reading() as session:
        for one in lost:
            record.images.delete(session.get(Case, one).sha256)
    catch_up(record)
    catch_up(record)
    assert ids(client, case_id)[0] == sound


def test_a_new_fit_reads_only_new_cases_and_spares_names(ward, ada, triage):
    group_id = ward.report.grouping.groups[0].id
    ada.http.post(f"/groups/{group_id}/name", json={"name": "Clear", "was": ""}).raise_for_status()
    ward.add("clear", "normal")
    ward.add("clear", "unreadable")
    with pytest.raises(CxrTriageError, match="named 1 of"):
        ward.group()
    runs = triage.runs
    report = ward.group(replace=True)
    assert triage.runs == runs + 1
    assert (report.cases, report.left_out) == (4 * EACH + 1, {"its verdict is `unreadable`": 1})
    stale = ada.http.post(f"/groups/{group_id}/name", json={"name": "Late", "was": "Clear"})
    assert stale.json()["code"] == "group_not_found"


def test_too_few_patients_are_named_as_the_cause(empty_ward):
    for _ in range(3):
        empty_ward.add("clear", "normal", PatientID="one")
    with pytest.raises(CxrTriageError, match=r"need 40 patients .* has 1\."):
        empty_ward.group()
