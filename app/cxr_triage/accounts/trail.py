"""Searching the audit trail. Every search reads an index in its own order, newest first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import InstrumentedAttribute, Session

from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.database import Database

EXPORT_PAGE = 5_000
MAX_CASES = 10_000

# By name alone, since `cases` stands on this package and cannot be imported from it.
_CASES = sa.table("cases", sa.column("id"), sa.column("patient_id"), sa.column("accession_number"))

Event = sa.Row[*tuple[Any, ...]]


@dataclass(frozen=True)
class Search:
    case_ids: Sequence[str] | None = None
    actor: str | None = None
    action: str | None = None
    since: datetime | None = None
    until: datetime | None = None


def find_cases(session: Session, text: str) -> list[str]:
    """Up to one more than `MAX_CASES` with this id, Patient ID or accession number."""
    spellings = {text, text.upper(), text.lower()}
    matches = sa.or_(*(column.in_(spellings) for column in _CASES.c))
    found = list(session.scalars(sa.select(_CASES.c.id).where(matches).limit(MAX_CASES + 1)))
    # An erased case is known to its events alone.
    erased = sa.select(AuditEvent.case_id).filter_by(case_id=text.lower()).limit(1)
    return found or [case_id for case_id in session.scalars(erased) if case_id]


def list_events(session: Session, search: Search, after: int | None, limit: int) -> Sequence[Event]:
    """The events that follow, in this order, the one whose id is `after`."""
    events = session.connection().execute(_select_events(search, after).limit(limit))
    # Not in the query: between two bounds, SQLite rates all indexes alike and may take a poor one.
    return [event for event in events if not search.since or event.at >= search.since]


def _select_events(search: Search, after: int | None) -> sa.Select[*tuple[Any, ...]]:
    events: sa.FromClause = AuditEvent.__table__
    if search.case_ids is not None:
        # Apart, or the planner may walk a busy actor's whole index to save itself a sort.
        of_cases = sa.select(events).where(events.c.case_id.in_(search.case_ids))
        events = of_cases.cte("of_cases").prefix_with("MATERIALIZED")
    statement = sa.select(events).order_by(events.c.at.desc(), events.c.id.desc())
    if search.actor:
        statement = statement.where(events.c.actor == search.actor)
    if search.action:
        statement = statement.where(events.c.action == search.action)
    if after is not None:
        # In place of `until`, which it implies: of two upper bounds, SQLite seeks by only one.
        last = AuditEvent.__table__.alias("last")
        at = sa.select(last.c.at).where(last.c.id == after).scalar_subquery()
        position = sa.tuple_(at, sa.literal(after, sa.BigInteger))
        statement = statement.where(sa.tuple_(events.c.at, events.c.id) < position)
    elif search.until:
        statement = statement.where(events.c.at < search.until)
    return statement


def stream_events(database: Database, search: Search) -> Iterator[Event]:
    """A page at a time, so that a slow download holds no transaction open."""
    after = None
    while True:
        with database.reading() as session:
            events = list_events(session, search, after, EXPORT_PAGE)
        yield from events
        if len(events) < EXPORT_PAGE:
            return
        after = events[-1].id


def list_values(session: Session, column: InstrumentedAttribute[str]) -> list[str]:
    """The distinct values, by hopping along the index. DISTINCT would read all of it."""
    values = sa.select(sa.func.min(column).label("value")).cte("hops", recursive=True)
    following = sa.select(sa.func.min(column)).where(column > values.c.value).scalar_subquery()
    values = values.union_all(sa.select(following).where(values.c.value.is_not(None)))
    return list(session.scalars(sa.select(values.c.value).where(values.c.value.is_not(None))))
