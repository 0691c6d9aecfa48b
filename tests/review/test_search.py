from datetime import date

import pytest
from sqlalchemy import select

from benchmarks.synthetic_store import fill_store
from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.cases.intake import Origin
from cxr_triage.cases.tables import Case
from cxr_triage.errors import CxrTriageError
from cxr_triage.review import search
from cxr_triage.review.days import read_day
from cxr_triage.review.schemas import Search
from tests.doubles import NOT_A_CHEST
from tests.radiographs import png_bytes
from tests.steps import counting_steps


@pytest.mark.every_database
def test_each_filter_finds_its_case_however_it_is_typed(add_case, ada):
    add_case(PatientName="Other^Anna")
    wanted = add_case(
        None,
        reason=NOT_A_CHEST,
        origin=Origin("stow", "Ward 3"),
        PatientName="Müller-O'Test^Jørgen^Li=試験^太郎",
        PatientID="Ab-12_%",
        AccessionNumber="Acc-77",
        StudyDate="20230704",
    )
    names = ["MULLER", "mül", "jorgen müller", "Müller, J", "o\u2019test", "li", "試", " ab-12_% "]
    finding = [
        *({"patient": name} for name in names),
        *({"accession": "ACC-77 "}, {"day": "4 July 2023"}, {"reason": "not_a_chest"}),
        *({"sender": "Ward 3"}, {"door": "stow"}, {"patient": "mul", "door": "stow"}),
    ]
    missing = [
        *({"patient": name} for name in ("müller anna", "%", "ab-12", "' OR 1=1 --")),
        *({"accession": "Acc-7"}, {"patient": "mul", "door": "api"}, {"decision": "predict"}),
        {"since": "2999-01-01T00:00:00Z"},
    ]
    for scope in ("waiting", "all"):
        for filters in finding:
            assert ada.ids(scope=scope, **filters) == [wanted], filters
        for filters in missing:
            assert ada.ids(scope=scope, **filters) == [], filters
    page = ada.http.get("/worklist").text
    assert 'value="sender=Ward 3"' in page and 'value="reason=not_a_chest"' in page


def test_a_picture_with_no_header_is_found_by_its_file_name_and_day_of_arrival(record, ada):
    case = record.intake.submit(png_bytes(), Origin("upload", "ada", "Ward_7/bed-12.png")).case
    assert ada.ids(scope="all", patient="bed 12", day=str(case.received_at.date())) == [case.id]


@pytest.mark.every_database
def test_paging_misses_and_repeats_nothing(record, ada, monkeypatch):
    monkeypatch.setattr(search, "PAGE_ROWS", 7)
    monkeypatch.setattr(search, "MAX_EXAMINED", 30)
    monkeypatch.setattr("benchmarks.synthetic_store.WAITING_SHARE", 1)
    monkeypatch.setattr("benchmarks.synthetic_store.BLIND_SHARE", 0)
    fill_store(record.database, 150)
    with record.database.reading() as session:
        newest = session.scalars(select(Case).order_by(Case.received_at.desc())).all()
    oldest = [case for case in reversed(newest) if case.decision == "refer"]
    urgent = sorted(oldest, key=lambda case: case.priority != "high")
    start = newest[0].patient_name[:3]

    def follow(**filters):
        ids, cursor = [], None
        while True:
            page = ada.post("search", cursor=cursor, **filters)
            ids += [row["id"] for row in page["rows"]]
            if not (cursor := page["cursor"]):
                return ids

    assert follow(scope="all") == [case.id for case in newest]
    assert follow() == [case.id for case in urgent]
    assert follow(sender="ris") == [case.id for case in urgent if case.sender == "ris"]
    assert follow(scope="all", door="cstore", label="covid19") == [
        case.id for case in newest if (case.door, case.label) == ("cstore", "covid19")
    ]
    assert follow(scope="all", patient=start) == [
        case.id for case in newest if f"^{start}" in f"^{case.patient_name}"
    ]
    ada.go_blind()
    assert follow() == [case.id for case in oldest]


def test_a_filter_costs_the_same_however_many_cases_share_its_term(record, monkeypatch):
    monkeypatch.setattr("benchmarks.synthetic_store.SENDERS", [("ris", "api")])
    fill_store(record.database, 600)
    with record.database.reading() as session:
        oldest, newest = (
            session.scalar(select(Case).order_by(order))
            for order in (Case.received_at, Case.received_at.desc())
        )
        for case in (oldest, newest):
            wanted = Search(scope="all", accession=case.accession_number, sender="ris")
            with counting_steps(session) as steps:
                assert search.find_cases(session, wanted, False) == ([case.id], None)
            assert len(steps) < 5


@pytest.mark.every_database
def test_names_that_begin_alike_are_told_apart(add_case, ada):
    names = ("Martin^Ann", "Martinez^Anna", "Marsh^Li", "Lind^Martina", "Иванов^Ян", "Ab^Mar")
    cases = {add_case(PatientName=name, PatientID=name[:6]): name[:7] for name in names}
    wanted = {
        "mar": {"Martin^", "Martine", "Marsh^L", "Lind^Ma", "Ab^Mar"},
        "mart": {"Martin^", "Martine", "Lind^Ma"},
        "martin": {"Martin^", "Martine", "Lind^Ma"},
        "martinez": {"Martine"},
        "anna martin": {"Martine"},
        "l mar": {"Marsh^L", "Lind^Ma"},
        "ив": {"Иванов^"},
        "artin": set(),
    }
    for scope in ("waiting", "all"):
        for typed, expected in wanted.items():
            found = [cases[id_] for id_ in ada.ids(scope=scope, patient=typed)]
            assert sorted(found) == sorted(expected), typed
    assert [cases[id_] for id_ in ada.ids(scope="all", patient="li")] == ["Marsh^L"]
    assert [cases[id_] for id_ in ada.ids(patient="li")] == ["Marsh^L", "Lind^Ma"]


@pytest.mark.every_database
def test_an_old_case_that_waits_again_is_found_by_name(add_case, ada):
    old = add_case(PatientName="Oldtest^Ann")
    add_case(PatientName="Other^Ann")
    ada.decide(old, second_opinion=True)
    assert ada.ids(patient="oldtest") == [old]


def test_no_cursor_tells_of_a_blind_case(add_case, ada, monkeypatch):
    monkeypatch.setattr(search, "MAX_EXAMINED", 1)
    cases = [add_case("covid19", drawn=drawn, predict=True) for drawn in (False, True, False)]
    answer = ada.post("search", scope="all", label="covid19", door="api")
    following = ada.post(
        "search", scope="all", label="covid19", door="api", cursor=answer["cursor"]
    )
    assert answer["cursor"]["case_id"] == cases[2]
    assert following["cursor"] is None


def test_a_poll_sends_and_audits_only_what_is_new(add_case, ada, record):
    first = add_case()
    known = ada.post("search")["order"]
    assert ada.rows(known=known) == []
    second = add_case(drawn=True)
    assert ada.ids(known=known) == [second]
    with record.database.reading() as session:
        mine = select(AuditEvent.action, AuditEvent.case_id).where(
            AuditEvent.actor.startswith("user:Ada"), AuditEvent.case_id.is_not(None)
        )
        assert set(session.execute(mine).all()) == {
            ("case.listed", first),
            ("case.listed_blind", second),
        }
        assert len(session.execute(mine).all()) == 2


@pytest.mark.parametrize(
    "text",
    [
        *("2024-03-15", "2024/3/15", "2024.03.15", "20240315", "15032024", "03152024"),
        *("15/03/2024", "3/15/2024", "15.3.24", "15. 3. 2024", "15-MAR-2024", "15mar24"),
        *("March 15th, 2024", "15th of march 2024", " 15 Mar ", "2024年3月15日", "Yesterday"),
    ],
)
def test_common_spellings_of_a_day(text):
    assert read_day(text, today=date(2024, 3, 16)) == date(2024, 3, 15)


@pytest.mark.parametrize("text", ["03.09.2024", "2024-09-03", "3 Sept 2024", "20240903"])
def test_spellings_that_fix_the_order_of_day_and_month(text):
    assert read_day(text, today=date(2025, 1, 1)) == date(2024, 9, 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("03/04/2024", "4 Mar 2024 or 3 Apr 2024"),
        *((text, "not a day") for text in ("31/02/2024", "March 2024", "2024", "soon", "0 0 0")),
    ],
)
def test_a_doubtful_day_is_refused_with_its_cause(text, cause):
    with pytest.raises(CxrTriageError, match=cause):
        read_day(text, today=date(2025, 1, 1))
