from concurrent.futures import ThreadPoolExecutor

import pytest

from cxr_triage.cases.reviews import standing_reviews
from tests.radiographs import png_bytes

pytestmark = pytest.mark.every_database


@pytest.fixture
def case(client):
    return client.post("/api/v1/cases", content=png_bytes()).json()


@pytest.fixture
def review(client, key_for, case):
    def post(by="ada", role="radiologist", **fields):
        url = f"/api/v1/cases/{case['id']}/reviews"
        return client.post(url, json={"label": "pneumonia", **fields}, headers=key_for(role, by))

    return post


def test_an_integration_cannot_review(review):
    response = review(role="integration")
    assert (response.status_code, response.json()["code"]) == (403, "forbidden")


def test_reviews_add_to_a_case_and_change_nothing_in_it(client, case, review):
    fields = {"note": "Linke Basis, größer\n<b>", "follow_up": "ct", "second_opinion": True}
    first = review(**fields)
    assert first.status_code == 201
    assert first.json().items() >= {**fields, "reviewer": "key:ada#2"}.items()
    second = review(label="unreadable", amends=first.json()["id"])
    history = [first.json(), second.json()]
    url = f"/api/v1/cases/{case['id']}"
    assert client.get(url).json() == {**case, "reviews": history}
    assert client.get(f"{url}/reviews").json() == {"items": history}


def test_a_review_is_amended_once_by_its_author_or_an_admin(review):
    first = review().json()["id"]
    assert review(by="bo", amends=first).status_code == 403
    assert review(amends=first + 1).json()["code"] == "review_not_found"
    with ThreadPoolExecutor(4) as threads:
        responses = list(threads.map(lambda _: review(amends=first), range(4)))
    assert sorted(response.status_code for response in responses) == [201, 409, 409, 409]
    (second,) = (response.json()["id"] for response in responses if response.is_success)
    assert review(by="chief", role="admin", amends=second).status_code == 201


def test_a_wrong_field_is_named(review):
    wrong = [{"label": "flu"}, {"note": "a\0b"}, {"note": "x" * 10_001}, {"amends": 2**70}]
    for fields in [*wrong, {"notes": "a typing slip"}]:
        problem = review(**fields).json()
        assert (problem["status"], problem["code"]) == (422, "invalid_request")
        assert problem["detail"].startswith(f"body.{next(iter(fields))}")


def test_hooks_share_the_transaction(client, record, case, review):
    standing = []
    record.reviews.hooks.append(lambda _, case, __: standing.append(standing_reviews(case)))
    first = review().json()["id"]
    second = review(amends=first).json()["id"]
    assert [[each.id for each in reviews] for reviews in standing] == [[first], [second]]

    record.reviews.hooks.append(lambda *_: 1 / 0)
    assert review().status_code == 500
    assert len(client.get(f"/api/v1/cases/{case['id']}").json()["reviews"]) == 2
