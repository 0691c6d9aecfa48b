import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from sqlalchemy import func, select, update

from cxr_triage.cases.erasure import erase_cases
from cxr_triage.cases.tables import Case
from cxr_triage.cases.worklist import is_drawn
from cxr_triage.dashboard import recount as recounting
from cxr_triage.dashboard import tallies
from cxr_triage.dashboard.marks import VOLUME, Mark
from cxr_triage.dashboard.periods import Period
from cxr_triage.dashboard.recount import prepare_tallies, recount
from cxr_triage.dashboard.tables import Tally, TallyChange, TallyState
from cxr_triage.triage import CLASSES
from cxr_triage.triage.gates import GATES
from cxr_triage.triage.referral import OUT_OF_DISTRIBUTION
from tests.dashboard.support import DECILES, NOW
from tests.doubles import NARROW_MARGIN

pytestmark = pytest.mark.every_database

ZONE = ZoneInfo("UTC")
ONE_CASE = {Mark(VOLUME, "api"): 1}


@pytest.fixture(autouse=True)
def frequent_folds(monkeypatch):
    monkeypatch.setattr(tallies, "FOLD_EVERY", 7)


def count_rows(database, table):
    with database.reading() as session:
        return session.scalar(select(func.count()).select_from(table))


def live_a_year(hospital, chance):
    histories = []
    for _ in range(120):
        leaning, *reasons = chance.choice(
            [(label,) for label in CLASSES * 2]
            + [(label, NARROW_MARGIN) for label in CLASSES]
            + [("normal", NARROW_MARGIN, OUT_OF_DISTRIBUTION)]
            + [(None, GATES["inverted"]), (None, GATES["lateral_view"])]
        )
        case = hospital.receive(
            leaning,
            *reasons,
            at=NOW - timedelta(days=chance.uniform(0, chance.choice((3, 40, 500)))),
            drawn=chance.random() < 0.5,
            distance=chance.randrange(22) / 2,
            device=chance.choice(("Room 1", "Room 2", None)),
            door=chance.choice(("api", "cstore")),
            model_id=chance.choice(("scripted", "scripted", "another")),
        )
        histories.append((case, []))
        for case, standing in chance.choices(histories[-12:], k=2):
            amends = None
            if standing and chance.random() < 0.5:
                amends = standing.pop(chance.randrange(len(standing)))
            review = hospital.review(
                case,
                chance.choice((*CLASSES, "other", "unreadable")),
                minutes=chance.choice((0, 5, 7, 60, 61, 3000, 20_000)),
                blind=chance.random() < 0.6,
                second_opinion=chance.random() < 0.2,
                amends=amends,
            )
            standing.append(review.id)


def count_plainly(database, zone, first, last):
    """Straight from the record, sharing no code with the tallies."""
    found = Counter()
    with database.reading() as session:
        for case in session.scalars(select(Case)):
            day = case.received_at.astimezone(zone).date()
            if not first <= day <= last:
                continue
            codes = [reason["code"] for reason in case.reasons]
            drawn = is_drawn(session, case.id)
            found.update([("outcome", case.label), ("door", case.door)])
            found.update(("reason", code) for code in codes)
            found["drawn"] += drawn
            found["step", day if (last - first).days < 92 else day.replace(day=1)] += 1
            device = case.device or "Unnamed, from PACS"
            for window in ("period", "recent") if (last - day).days < 7 else ("period",):
                if case.model_id == "scripted" and case.distances:
                    tenth = sum(min(case.distances.values()) > decile for decile in DECILES)
                    found[window, device, tenth] += 1
                found[window, device, "faulty"] += (
                    case.model_id == "scripted" and "inverted" in codes
                )
            if codes and case.reviews:
                wait = (case.reviews[0].created_at - case.received_at) / timedelta(minutes=1)
                band = {0: 5, 5: 5, 7: 10, 60: 60, 61: 120, 3000: 10080, 20_000: None}[round(wait)]
                found["wait", case.priority, band] += 1
            elif codes:
                found["unread", case.priority] += 1
            if case.reviews and case.leaning:
                verdict = max(case.reviews, key=lambda review: (review.blind, review.id))
                if codes:
                    group = "referred_blind" if verdict.blind else "referred_in_view"
                else:
                    group = "blind_sample" if drawn and verdict.blind else "other_predicted"
                found[group, case.leaning, verdict.label] += 1
    return +found


def flatten(figures):
    found = Counter({("outcome", None): figures.volume.referred.count})
    found.update({("outcome", label): n for label, n in figures.volume.predicted.items()})
    found.update({("door", door): n for door, n in figures.doors.items()})
    found.update({("reason", code): share.count for code, share in figures.reasons.items()})
    found["drawn"] = figures.drawn
    for step in figures.series:
        found["step", step.first if figures.step == "day" else step.first.replace(day=1)] = (
            step.cases
        )
    for one in figures.drift.devices:
        for window, seen in (("period", one.period), ("recent", one.recent)):
            found.update({(window, one.device, k): n for k, n in enumerate(seen.tenths)})
            found[window, one.device, "faulty"] = seen.faulty
    for priority, waits in figures.waits.items():
        found["unread", priority] = waits.unread
        found.update({("wait", priority, band.up_to_minutes): band.cases for band in waits.bands})
    for group, agreement in figures.agreement.items():
        for label, one in agreement.classes.items():
            found.update({(group, label, verdict): n for verdict, n in one.verdicts.items()})
    assert min(found.values()) >= 0
    return +found


@pytest.mark.parametrize(("seed", "name"), [(1, "Asia/Kathmandu"), (2, "America/St_Johns")])
def test_running_tallies_and_a_recount_equal_a_plain_count(hospital, seed, name):
    chance, zone, database = random.Random(seed), ZoneInfo(name), hospital.record.database
    prepare_tallies(database, None, zone)
    live_a_year(hospital, chance)
    assert count_rows(database, Tally) > 100
    assert count_rows(database, TallyChange) < 7
    queries = [{"period": period} for period in ("today", "7d", "30d", "90d", "12m", "all")]
    for _ in range(6):
        first, last = sorted(NOW.date() - timedelta(chance.randrange(450)) for _ in range(2))
        queries.append({"first": first, "last": last})

    running = [hospital.figures(**query) for query in queries]
    for figures in running:
        volume = figures.volume
        assert flatten(figures) == count_plainly(database, zone, volume.first, volume.last)
    assert running[5].volume.cases == 120
    recount(database, zone)
    assert [hospital.figures(**query) for query in queries] == running


def test_the_first_start_counts_the_cases_from_before_the_tallies(hospital):
    database = hospital.record.database
    hospital.review(hospital.receive(drawn=True), "covid19", blind=True)
    before = hospital.figures()
    with database.writing() as session:
        session.execute(TallyChange.__table__.delete())
        session.execute(update(TallyState).values(time_zone=None, recounting=True))
    assert hospital.figures().volume.cases == 0
    prepare_tallies(database, None, None)
    assert hospital.figures() == before


def test_a_new_time_zone_moves_the_days_and_stays_until_another_is_set(hospital):
    for _ in range(10):
        hospital.receive(at=datetime(2025, 3, 19, 20, tzinfo=UTC))
    assert hospital.figures(period="today").volume.cases == 0
    for zone in (ZoneInfo("Asia/Tokyo"), None):
        prepare_tallies(hospital.record.database, None, zone)
        figures = hospital.figures(period="today")
        assert (figures.time_zone, figures.volume.cases) == ("Asia/Tokyo", 10)


def test_erased_cases_stay_counted_and_the_tallies_name_no_one(hospital):
    record = hospital.record
    cases = [hospital.receive(at=NOW - timedelta(seconds=n), drawn=True) for n in range(1, 9)]
    hospital.review(cases[0], "covid19", blind=True, note="SYNTHETIC note")
    before = hospital.figures()
    assert erase_cases(record.database, record.images, Case.door == "cstore", actor="test") == 8
    prepare_tallies(record.database, None, ZONE)
    before.longest_open_wait_minutes["medium"] = None
    assert hospital.figures() == before

    with record.database.reading() as session:
        rows = [session.execute(table.__table__.select()).all() for table in (Tally, TallyChange)]
    assert all(rows)
    assert not any(word in repr(rows) for word in ("SYNTHETIC", *(case.id for case in cases)))
    assert {change.quarter_hour for change in rows[1]} == {NOW - timedelta(minutes=15)}


@pytest.mark.parametrize("overtaken", [False, True])
def test_cases_that_arrive_during_a_recount_count_once(hospital, monkeypatch, overtaken):
    database, mark_record = hospital.record.database, recounting._mark_record
    for _ in range(10):
        hospital.receive()

    def while_cases_arrive(session):
        monkeypatch.setattr(recounting, "_mark_record", mark_record)
        for number in range(20):
            hospital.receive()
            if overtaken and number == 5:
                recount(database, ZONE)
        return mark_record(session)

    monkeypatch.setattr(recounting, "_mark_record", while_cases_arrive)
    recount(database, ZONE)
    assert hospital.figures().volume.cases == 30


def test_a_fold_between_a_readers_queries_changes_nothing(hospital):
    hospital.receive()
    with tallies.reading_one_moment(hospital.record.database) as session:
        moment = tallies.Tallies(session)
        for _ in range(7):
            hospital.receive()
        (counts,) = moment.read([VOLUME], [Period(date(2025, 1, 1), date(2025, 12, 31))])
    assert counts == {VOLUME: {"cstore": [1]}}


def test_a_failed_fold_loses_no_case_and_no_count(hospital, monkeypatch):
    store = tallies.DailyCounts.store

    def store_then_fail(*arguments):
        store(*arguments)
        raise ZeroDivisionError

    with monkeypatch.context() as patch:
        patch.setattr(tallies.DailyCounts, "store", store_then_fail)
        for _ in range(8):
            hospital.receive()
    for _ in range(8):
        hospital.receive()
    assert count_rows(hospital.record.database, Case) == hospital.figures().volume.cases == 16
    assert count_rows(hospital.record.database, TallyChange) == 2


def test_writers_at_once_lose_no_count(hospital):
    start = threading.Barrier(6)

    def write(_):
        start.wait()
        for days in range(40):
            with hospital.record.database.writing() as session:
                tallies.record_change(session, NOW - timedelta(days), ONE_CASE)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(write, range(6)))
    assert hospital.figures(period="all").volume.cases == 240


def test_no_postgresql_writer_waits_for_one_that_is_folding(hospital):
    database = hospital.record.database
    if database.is_sqlite:
        pytest.skip("SQLite has one writer")
    with database.writing() as slow:
        for _ in range(7):
            tallies.record_change(slow, NOW, ONE_CASE)
        assert slow.scalar(select(func.count()).select_from(Tally))
        with ThreadPoolExecutor(1) as thread:
            others = thread.submit(lambda: [hospital.receive() for _ in range(15)])
            try:
                assert len(others.result(timeout=20)) == 15
            finally:
                slow.rollback()
    assert hospital.figures().volume.cases == 15
