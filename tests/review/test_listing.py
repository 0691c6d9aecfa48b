import re
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from fastapi.testclient import TestClient
from sqlalchemy import func, select

from cxr_triage.cases.erasure import erase_cases
from cxr_triage.cases.intake import Origin
from cxr_triage.cases.tables import Case, Flag, Review
from cxr_triage.cases.worklist import WorklistEntry, is_drawn
from cxr_triage.database import Database, alembic_config, now
from cxr_triage.review import listing
from cxr_triage.review.schemas import Search
from cxr_triage.review.search import find_cases
from cxr_triage.review.tables import Claim, Draft, SearchTerm, Thumbnail
from cxr_triage.service import create_app, open_record
from tests.radiographs import chest, png_bytes

pytestmark = pytest.mark.every_database


def causes(reader):
    return {row["id"]: row["waiting"]["cause"] for row in reader.rows()}


def test_referrals_wait_by_priority_then_time(add_case, ada):
    routine, drawn, high, _, also_drawn, later = (
        add_case("normal"),
        add_case("normal", drawn=True),
        add_case("covid19"),
        add_case("covid19", predict=True),
        add_case("covid19", drawn=True),
        add_case("pneumonia"),
    )
    page = ada.post("search")
    assert [row["id"] for row in page["rows"]] == [high, later, drawn, also_drawn, routine]
    assert (page["high_priority"], ada.post("next")["id"]) == (2, high)
    at = page["rows"][2]["waiting"]["since"]
    assert ada.ids(cursor={"priority": "medium", "at": at, "case_id": drawn}) == [
        also_drawn,
        routine,
    ]


@pytest.mark.parametrize(("share", "drawn"), [(0, 0), (0.25, 2), (1, 8)])
def test_the_share_of_predicted_cases_is_drawn(settings, triage, monkeypatch, share, drawn):
    monkeypatch.setattr(listing._chance, "random", iter(n / 8 for n in range(8)).__next__)
    settings = settings.model_copy(update={"blind_share": share})
    with closing(open_record(settings, triage)) as record:
        files = [png_bytes(chest(seed, 32, 32)) for seed in range(8)]
        cases = [record.intake.submit(data, Origin("api", "ris")).case for data in files]
        with record.database.reading() as session:
            assert sum(is_drawn(session, case.id) for case in cases) == drawn


def test_a_review_by_the_api_ends_the_wait(add_case, ada, client, record):
    case_id = add_case()
    review = client.post(f"/api/v1/cases/{case_id}/reviews", json={"label": "other"}).json()
    assert ada.ids() == []
    with record.database.reading() as session:
        entry = session.scalars(select(WorklistEntry)).one()
    assert (entry.review_id, entry.closed_at >= entry.listed_at) == (review["id"], True)


def test_both_sides_of_an_identity_conflict_are_listed_once(add_case, ada):
    pixels = chest(99, 64, 64)
    first = add_case(predict=True, pixels=pixels)
    assert ada.ids() == []
    second = add_case(predict=True, pixels=pixels)
    assert causes(ada) == {first: "identity_conflict", second: "identity_conflict"}
    ada.decide(first)
    third = add_case(pixels=pixels)
    assert causes(ada) == {second: "identity_conflict", third: "referred"}


def test_a_second_opinion_waits_for_another_reader(add_case, ada, ben):
    case_id = add_case("normal")
    assert ada.decide(case_id, "pneumonia", second_opinion=True)["case"] is None
    (row,) = ben.rows()
    assert (row["waiting"]["cause"], row["waiting"]["priority"]) == ("second_opinion", "high")

    mine = ada.open(case_id)["reviews"][0]["id"]
    ada.decide(case_id, "covid19", revision=1, amends=mine, second_opinion=True)
    assert ben.post("next")["id"] == case_id  # Ada's look at it claimed nothing.
    ben.decide(case_id, "covid19", revision=2)
    assert ada.ids() == []

    mine = ada.open(case_id)["reviews"][1]["id"]
    ada.decide(case_id, "covid19", revision=3, amends=mine, second_opinion=True, note="Agreed.")
    assert ada.ids() == []


@pytest.mark.parametrize("still_asks", [True, False])
def test_a_reader_asked_back_answers_by_an_amendment(add_case, ada, ben, record, still_asks):
    case_id = add_case()
    ada.decide(case_id, second_opinion=True)
    ben.decide(case_id, "pneumonia", revision=1, second_opinion=True)
    mine = ada.post("next")["reviews"][0]["id"]
    ada.decide(case_id, "pneumonia", revision=2, amends=mine, second_opinion=still_asks)
    with record.database.reading() as session:
        answers = session.scalars(select(WorklistEntry.review_id).order_by(WorklistEntry.id))
        assert list(answers) == [mine, mine + 1, mine + 2]


def test_an_amendment_can_withdraw_the_request(add_case, ada):
    case_id = add_case()
    ada.decide(case_id, second_opinion=True)
    ada.decide(case_id, revision=1, amends=ada.open(case_id)["reviews"][0]["id"])
    assert ada.ids() == []


def test_erasure_takes_every_row_of_the_worklist(add_case, ada, record):
    case_id = add_case()
    ada.post(f"cases/{case_id}/hold", draft="Not yet saved.")
    ada.http.get(f"/reading/cases/{case_id}/thumbnail")

    def count_rows():
        with record.database.reading() as session:
            tables = (WorklistEntry, Claim, Draft, Thumbnail, SearchTerm)
            return [session.scalar(select(func.count()).select_from(table)) for table in tables]

    assert all(count_rows())
    erase_cases(record.database, record.images, Case.id == case_id, actor="test")
    assert not any(count_rows())


def test_no_migration_imports_code_that_a_later_release_may_change():
    sources = (Path(__file__).parents[2] / "migrations/versions").glob("*.py")
    imports = {
        path.name: re.findall(r"(?:from|import) cxr_triage", path.read_text()) for path in sources
    }
    assert imports and not any(imports.values()), imports


def test_an_upgrade_lists_and_indexes_the_stored_cases(settings, triage):
    def case(name, decision):
        texts = dict.fromkeys(("sender", "sha256", "picture_sha256", "media_type", "model_id"), "x")
        return Case(
            **texts,
            **{"pixel_rows": 1, "pixel_columns": 1, "reasons": [], "extent": [], "door": "api"},
            id=name,
            received_at=now(),
            patient_name=f"Müller^{name}",
            decision=decision,
            leaning="normal",
            priority="routine",
        )

    with closing(Database(settings)) as database:
        with database.migrating() as connection:
            command.upgrade(alembic_config(connection), "0001")
        with database.writing() as session:
            session.add_all(case(name, "refer") for name in ("waits", "read", "asked", "answered"))
            session.add_all(case(name, "predict") for name in ("predicted", "flagged"))
            session.flush()
            session.add(Flag(case_id="flagged", code="uid_conflict", other_case_id="read"))
            for case_id, reviewer, asks in [
                ("read", "a", False),
                ("asked", "a", True),
                ("answered", "a", True),
                ("answered", "b", False),
            ]:
                session.add(
                    Review(case_id=case_id, reviewer=reviewer, label="other", second_opinion=asks)
                )
                session.flush()
        with TestClient(create_app(settings, triage)), database.reading() as session:
            assert find_cases(session, Search(), False)[0] == ["asked", "flagged", "waits"]
            search = Search(scope="all", patient="muller pred")
            assert find_cases(session, search, False)[0] == ["predicted"]
            closed = select(WorklistEntry.case_id).where(WorklistEntry.review_id.is_not(None))
            assert set(session.scalars(closed)) == {"read", "asked", "answered"}
