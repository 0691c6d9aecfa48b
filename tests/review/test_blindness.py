import json

import pytest

from cxr_triage.cases.intake import Origin
from tests.radiographs import chest

RESULT_FILTERS = [
    {"decision": "refer"},
    {"decision": "predict"},
    {"label": "normal"},
    {"label": "covid19"},
    {"reason": "narrow_margin"},
]
# What tells two cases apart whatever the model made of them.
IDENTITY = {"id", "digest", "patient_id", "received_at", "since", "next_id"}


def without_identity(shown):
    return json.loads(
        json.dumps(shown), object_hook=lambda o: {k: v for k, v in o.items() if k not in IDENTITY}
    )


def last_review(client, case_id):
    return client.get(f"/api/v1/cases/{case_id}/reviews").json()["items"][-1]


def test_drawn_cases_look_alike_whatever_the_model_said(add_case, ada):
    ids = [add_case(leaning, drawn=True) for leaning in ("normal", "covid19", "normal")]
    assert ada.ids() == ids
    for shown in (ada.rows(), ada.rows(scope="all"), [ada.open(case_id) for case_id in ids]):
        first, *others = map(without_identity, shown)
        assert first["result"] is None
        assert others == [first, first]


def test_in_blind_mode_all_cases_look_alike_and_wait_in_order_of_arrival(add_case, ada):
    ids = [add_case("normal"), add_case("covid19"), add_case("normal", drawn=True), add_case(None)]
    ada.go_blind()
    page = ada.post("search")
    assert [row["id"] for row in page["rows"]] == ids
    assert page["high_priority"] is None
    assert (ada.post("next")["id"], ada.open(ids[1])["next_id"]) == (ids[0], ids[0])
    for shown in (page["rows"], [ada.open(case_id) for case_id in ids]):
        first, *others = map(without_identity, shown)
        assert others == [first] * 3
    assert "narrow_margin" not in ada.http.get("/worklist").text


@pytest.mark.parametrize("scope", ["waiting", "all"])
def test_no_filter_finds_a_drawn_case_by_its_result(add_case, ada, scope):
    drawn = add_case("covid19", drawn=True)
    for search in RESULT_FILTERS:
        assert ada.ids(scope=scope, **search) == []
    ada.decide(drawn)
    assert ada.ids(scope="all", label="covid19") == [drawn]


def test_blind_mode_refuses_filters_on_the_result(ada):
    ada.go_blind()
    for search in [*RESULT_FILTERS, {"cause": "referred"}]:
        assert ada.post("search", 409, **search)["code"] == "blind_mode"


def test_a_prior_shows_nothing_of_the_model(add_case, ada, client):
    drawn = add_case("covid19", drawn=True, PatientID="same")
    priors = ada.open(add_case(PatientID="same"))["priors"]
    assert [prior["id"] for prior in priors] == [drawn]
    assert "covid" not in str(priors)
    ada.decide(drawn)
    assert last_review(client, drawn)["blind"]


def test_blind_mode_hides_other_readers_verdicts_too(add_case, ada, ben):
    case_id = add_case("covid19")
    ada.decide(case_id, "covid19", note="The model is right.", second_opinion=True)
    ben.go_blind()
    assert "covid" not in str([ben.rows(), ben.open(case_id)])
    assert ben.open(case_id)["reviews"] == []
    ben.decide(case_id, revision=1)
    assert [review["blind"] for review in ben.open(case_id)["reviews"]] == [True, True]


@pytest.mark.every_database
def test_a_blind_read_is_marked_so_and_then_shows_the_result(add_case, ada, client):
    case_id = add_case("covid19", drawn=True)
    ada.rows()
    ada.open(case_id)
    for picture in ("pixels", "thumbnail"):
        ada.http.get(f"/reading/cases/{case_id}/{picture}").raise_for_status()
    assert ada.decide(case_id)["saved"]["result"]["leaning"] == "covid19"
    first = last_review(client, case_id)
    ada.decide(case_id, "covid19", revision=1, amends=first["id"], blind=True)
    assert (first["blind"], last_review(client, case_id)["blind"]) == (True, False)


@pytest.mark.parametrize(
    "look",
    [
        lambda reader, case_id: reader.rows(),
        lambda reader, case_id: reader.open(case_id),
        lambda reader, case_id: reader.http.get("/api/v1/cases"),
        lambda reader, case_id: reader.http.get(f"/api/v1/cases/{case_id}"),
        lambda reader, case_id: reader.http.get(f"/api/v1/cases/{case_id}/overlay.png"),
    ],
)
def test_a_reader_who_was_shown_the_result_is_not_blind(add_case, ada, client, look):
    case_id = add_case("covid19")
    look(ada, case_id)
    ada.go_blind()
    claim = ada.http.post(
        f"/api/v1/cases/{case_id}/reviews", json={"label": "other", "blind": True}
    )
    assert (claim.status_code, claim.json()["code"]) == (409, "not_blind")
    ada.decide(case_id, blind=True)
    assert not last_review(client, case_id)["blind"]


@pytest.mark.parametrize(("door", "blind"), [("api", False), ("upload", True)])
def test_a_sender_is_blind_unless_the_door_answered_with_the_result(
    add_case, ada, client, door, blind
):
    case_id = add_case(drawn=True, origin=Origin(door, "Ada Test", actor="user:Ada Test#1"))
    ada.decide(case_id)
    review = last_review(client, case_id)
    assert (review["reviewer"], review["blind"]) == ("user:Ada Test#1", blind)


def test_a_reader_who_saw_the_result_for_a_copy_is_not_blind(add_case, ada, ben, client):
    pixels = chest(7, 64, 64)
    seen = add_case("covid19", predict=True, pixels=pixels)
    ada.open(seen)
    copy = add_case("covid19", drawn=True, pixels=pixels)
    ada.decide(copy)
    assert not last_review(client, copy)["blind"]
    assert [row["result"] for row in ben.rows()] == [None]
