import base64
import io
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
from PIL import Image
from sqlalchemy import select

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.database import now
from cxr_triage.imaging import read_full_depth
from tests.radiographs import chest


def test_only_readers_reach_the_pages_data(anonymous, key_for, add_case):
    case_id = add_case()
    for headers, status in (({}, 401), (key_for("integration"), 403)):
        for method, path in [
            *(("POST", path) for path in ("search", "next", f"cases/{case_id}/open")),
            *(("GET", f"cases/{case_id}/{picture}") for picture in ("pixels", "thumbnail")),
        ]:
            response = anonymous.request(method, f"/reading/{path}", headers=headers, json={})
            assert response.status_code == status


@pytest.mark.every_database
def test_a_claim_keeps_others_off_until_it_lapses(add_case, ada, ben, monkeypatch):
    case_id = add_case()
    assert ada.open(case_id)["claimed_by"] is None
    assert ben.open(case_id)["claimed_by"] == ben.rows()[0]["claimed_by"] == "Ada Test"
    assert ben.post("next") is None
    assert ben.decide(case_id, status=409)["code"] == "case_claimed"

    monkeypatch.setattr("cxr_triage.review.claims.now", lambda: now() + timedelta(seconds=200))
    ada.post(f"cases/{case_id}/hold")
    monkeypatch.setattr("cxr_triage.review.claims.now", lambda: now() + timedelta(seconds=400))
    assert ben.post("next") is None
    monkeypatch.setattr("cxr_triage.review.claims.now", lambda: now() + timedelta(seconds=600))
    assert ben.post("next")["id"] == case_id
    assert ada.post(f"cases/{case_id}/hold")["claimed_by"] == "Ben Test"


def test_a_claim_is_released_only_by_its_holder_or_taken_over(add_case, ada, ben):
    case_id = add_case()
    ada.open(case_id)
    ben.post(f"cases/{case_id}/release", 204)
    assert ben.open(case_id)["claimed_by"] == "Ada Test"
    assert ben.open(case_id, take_over=True)["claimed_by"] is None
    assert ada.decide(case_id, status=409)["code"] == "case_claimed"
    ben.post(f"cases/{case_id}/release", 204)
    assert ada.post("next")["id"] == case_id


@pytest.mark.every_database
def test_of_two_verdicts_at_once_one_is_saved_and_the_other_is_told(add_case, ada, ben):
    case_id = add_case()
    verdict = {"review": {"label": "normal"}, "revision": 0}
    with ThreadPoolExecutor() as pool:
        answers = pool.map(
            lambda reader: reader.http.post(f"/reading/cases/{case_id}/verdict", json=verdict),
            (ada, ben),
        )
    assert sorted(answer.status_code for answer in answers) == [200, 409]
    assert ada.open(case_id)["revision"] == 1


@pytest.mark.every_database
def test_readers_who_start_together_get_different_cases(add_case, ada, ben):
    ids = {add_case() for _ in range(4)}
    with ThreadPoolExecutor() as pool:
        opened = list(pool.map(lambda reader: reader.post("next"), (ada, ben)))
    assert {shown[key] for shown in opened for key in ("id", "next_id")} == ids


def test_the_next_case_is_the_one_loaded_ahead_unless_one_is_more_urgent(add_case, ada, ben):
    first, second, third = add_case(), add_case(), add_case()
    assert ada.post("next")["next_id"] == second
    assert ada.decide(first)["case"]["id"] == second
    urgent = add_case("covid19")
    assert ada.post(f"cases/{second}/hold")["next_id"] == urgent
    assert ben.post("next")["id"] == urgent  # Loading it ahead did not make it wait for Ada.
    assert ada.decide(second)["case"]["id"] == third
    assert ada.post("next", skip=[third]) is None


def test_priors_are_the_same_patients_alone(add_case, ada):
    def add(day, issuer="A", **tags):
        tags = {"PatientID": "7", "IssuerOfPatientID": issuer, "StudyDate": day, **tags}
        return add_case(predict=True, **tags)

    later, case_id, earlier = add("20240301"), add("20240201"), add("20240101", PatientName="X")
    add("20240102", issuer="B")
    add("20240103", PatientID="8")
    priors = ada.open(case_id)["priors"]
    assert [(p["id"], p["earlier"], p["details_differ"]) for p in priors] == [
        (later, False, False),
        (earlier, True, True),
    ]
    add("20240401", PatientSex="M")
    assert ada.open(case_id)["priors"][0]["details_differ"]
    add_case(PatientID=None)
    assert ada.open(add_case(PatientID=None))["priors"] == []


def test_pixels_come_whole_and_at_full_depth(add_case, ada):
    case_id = add_case(pixels=chest(1, 300, 200, bits=12), BitsStored=12)
    response = ada.http.get(f"/reading/cases/{case_id}/pixels")
    pixels = np.frombuffer(response.content, "<u2").reshape(-1, int(response.headers["X-Columns"]))
    expected = read_full_depth(ada.http.get(f"/api/v1/cases/{case_id}/original").content)
    assert np.array_equal(pixels, expected.pixels) and len(np.unique(pixels)) > 1000
    assert [*map(float, response.headers["X-Window"].split())] == [*expected[1:]]
    assert response.headers["Cache-Control"] == "no-store"


def test_the_heat_map_is_a_layer_that_is_clear_where_the_map_is_cold(add_case, ada):
    png = base64.b64decode(ada.open(add_case())["result"]["heat_map"])
    opacity = np.asarray(Image.open(io.BytesIO(png)))[..., 3]
    assert opacity[0, 0] == 0 and opacity[-1, -1] > 140
    assert ada.open(add_case(None))["result"]["heat_map"] is None


@pytest.mark.every_database
def test_a_thumbnail_is_made_once_and_every_view_is_audited(add_case, ada, record):
    case_id = add_case(pixels=chest(1, 400, 200))
    path = f"/reading/cases/{case_id}"
    first = ada.http.get(f"{path}/thumbnail").content
    assert Image.open(io.BytesIO(first)).size == (80, 160)
    ada.http.get(f"{path}/pixels")
    record.images.delete(ada.http.get(f"/api/v1/cases/{case_id}").json()["image"]["sha256"])
    assert ada.http.get(f"{path}/thumbnail").content == first
    ada.open(case_id)
    with record.database.reading() as session:
        events = select(AuditEvent.action).filter_by(case_id=case_id).order_by(AuditEvent.id)
        viewed = [action.removesuffix(".viewed") for action in session.scalars(events)]
    assert viewed == ["case.created", "thumbnail", "image", "case", "thumbnail", "case"]
