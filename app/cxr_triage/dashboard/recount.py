"""Fills the tallies from the record, while other processes go on adding to it."""

from collections.abc import Iterator
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from zoneinfo import ZoneInfo

import structlog
from sqlalchemy import bindparam, delete, exists, select
from sqlalchemy.orm import Session

from cxr_triage.cases.tables import Case, Review
from cxr_triage.cases.worklist import Cause, WorklistEntry
from cxr_triage.dashboard.marks import CaseFacts, Mark, ReviewFacts, mark_case, mark_reviews
from cxr_triage.dashboard.tables import DriftReference, Tally, TallyChange, TallyState
from cxr_triage.dashboard.tallies import DailyCounts, reading_one_moment
from cxr_triage.database import Database
from cxr_triage.triage import Bundle

ROWS_AT_ONCE = 2000


def prepare_tallies(database: Database, bundle: Bundle | None, zone: ZoneInfo | None) -> None:
    """For a server's start. Recounts only tallies never filled, or filled for another zone."""
    with database.writing() as session:
        state = _lock_state(session)
        if bundle and not session.get(DriftReference, bundle.id):
            deciles = list(bundle.calibration.distance_deciles)
            session.add(DriftReference(model_id=bundle.id, deciles=deciles))
    zone = zone or ZoneInfo(state.time_zone or "UTC")
    if state.recounting or state.time_zone != zone.key:
        recount(database, zone)


def recount(database: Database, zone: ZoneInfo) -> None:
    """Replace the tallies with a count of the record, in which erased cases have no part."""
    structlog.get_logger().info("tallies_recounting", time_zone=zone.key)
    with database.writing() as session:
        state = _lock_state(session)
        state.recounting = True  # Stops folding, so that later changes stay apart.
        recounts = state.recounts

    counts = DailyCounts(zone)
    with reading_one_moment(database) as session:
        counted = [{"id": number} for number in session.scalars(select(TallyChange.id))]
        for received_at, marks in _mark_record(session):
            counts.add(received_at, [(*mark, 1) for mark in marks])

    with database.writing() as session:
        state = _lock_state(session)
        if state.recounts != recounts:
            return  # Another process finished first, and may have folded newer changes since.
        session.execute(delete(Tally))
        if counted:
            statement = delete(TallyChange).where(TallyChange.id == bindparam("id"))
            session.connection().execute(statement, counted)
        state.time_zone, state.first_day = zone.key, None
        state.recounting, state.recounts = False, recounts + 1
        counts.store(session, state)


def _lock_state(session: Session) -> TallyState:
    return session.get_one(TallyState, 1, with_for_update=True)


def _mark_record(session: Session) -> Iterator[tuple[datetime, Iterator[Mark]]]:
    deciles = {row.model_id: row.deciles for row in session.scalars(select(DriftReference))}
    entry = WorklistEntry
    drawn = exists().where(entry.case_id == Case.id, entry.cause == Cause.BLIND_SAMPLE)
    cases = select(drawn, *(getattr(Case, name) for name in CaseFacts._fields))
    streaming = {"yield_per": ROWS_AT_ONCE}
    connection = session.connection()

    for sampled, *columns in connection.execute(cases, execution_options=streaming):
        case = CaseFacts._make(columns)
        yield case.received_at, mark_case(case, sampled, deciles.get(case.model_id))

    split = 1 + len(CaseFacts._fields)
    reviews = (
        cases.add_columns(*(getattr(Review, name) for name in ReviewFacts._fields), Review.case_id)
        .join_from(Review, Case)
        .order_by(Review.case_id, Review.id)
    )
    for _, group in groupby(
        connection.execute(reviews, execution_options=streaming), itemgetter(-1)
    ):
        rows = list(group)
        sampled, case = rows[0][0], CaseFacts._make(rows[0][1:split])
        history = [ReviewFacts._make(row[split:-1]) for row in rows]
        yield case.received_at, mark_reviews(case, sampled, history)
