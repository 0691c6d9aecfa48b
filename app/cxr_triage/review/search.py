"""Finding cases for the worklist, in bounded time whatever the store holds.

One index gives candidates in order, and each is then tested against every filter. After
`MAX_EXAMINED` of them the search hands back a cursor, from which the page carries on.
"""

import heapq
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, exists, or_, select, tuple_
from sqlalchemy.orm import InstrumentedAttribute, Session

from cxr_triage.cases.tables import Case
from cxr_triage.cases.worklist import IS_OPEN, WorklistEntry
from cxr_triage.errors import CxrTriageError
from cxr_triage.review.blindness import BLIND_CAUSES
from cxr_triage.review.days import read_day
from cxr_triage.review.schemas import Cursor, Search
from cxr_triage.review.tables import SearchTerm
from cxr_triage.review.terms import Kind, split_name, term

PAGE_ROWS = 50
MAX_EXAMINED = 1500
MAX_CHOICES = 300
# A shorter word would begin a large share of all names, so alone it must match whole.
MIN_PREFIX = 3

Condition = ColumnElement[bool]
Candidates = Select[*tuple[Any, ...]]


def order_of_reading(blind_mode: bool) -> list[InstrumentedAttribute[Any]]:
    """Priority comes from the model, so in blind mode it has no say in the order."""
    by_wait: list[InstrumentedAttribute[Any]] = [WorklistEntry.listed_at, WorklistEntry.case_id]
    return by_wait if blind_mode else [WorklistEntry.priority, *by_wait]


def find_cases(
    session: Session, search: Search, blind_mode: bool
) -> tuple[list[str], Cursor | None]:
    """The ids of one page, and where to carry on if there may be more."""
    if blind_mode and (search.decision or search.label or search.reason or search.cause):
        message = "These filters would show the model's result. Clear them, or leave blind mode."
        raise CxrTriageError("blind_mode", message, status=409)
    filters = _list_filters(search)
    limit = MAX_EXAMINED if filters else PAGE_ROWS
    queries = [_waiting(search, blind_mode)] if search.scope == "waiting" else _newest(search)
    found: dict[str, None] = {}
    with ExitStack() as stack:
        streams = [stack.enter_context(session.execute(q.limit(limit + 1))) for q in queries]
        candidates = heapq.merge(*streams, key=tuple, reverse=True)
        last = None
        tested = _test(session, islice(candidates, limit + 1), filters)
        for number, (candidate, matches) in enumerate(tested):
            if number == limit or (matches and len(found) == PAGE_ROWS):
                return list(found), Cursor.model_validate(last, from_attributes=True)
            if matches:
                found[candidate.case_id] = None
            last = candidate
    return list(found), None


def list_choices(session: Session, kind: Kind) -> list[str]:
    """The senders or reasons in the store, by one step through the index for each."""
    prefix = last = term(kind, "")
    choices: list[str] = []
    while len(choices) < MAX_CHOICES:
        later = select(SearchTerm.term).where(SearchTerm.term > last).order_by(SearchTerm.term)
        last = session.scalar(later.limit(1)) or b""
        if not last.startswith(prefix):
            break
        choices.append(last.removeprefix(prefix).decode(errors="replace"))
    return choices


def _test(
    session: Session, candidates: Iterator[Any], filters: list[Condition]
) -> Iterator[tuple[Any, bool]]:
    size = PAGE_ROWS + 1
    while some := list(islice(candidates, size)):
        passed = ids = {candidate.case_id for candidate in some}
        if filters:  # As a column, where they cannot tempt the planner to another index.
            rows = session.execute(select(Case.id, and_(*filters)).where(Case.id.in_(ids)))
            passed = {case_id for case_id, matches in rows if matches}
        yield from ((candidate, candidate.case_id in passed) for candidate in some)
        size *= 3


def _list_filters(search: Search) -> list[Condition]:
    filters = [_has(SearchTerm.term == value) for value in _exact_terms(search)]
    filters += _column_filters(search)
    if search.patient.strip():
        words = [_has(_begins(term("name", word))) for word in split_name(search.patient)]
        by_id = _has(SearchTerm.term == term("id", search.patient))
        filters.append(or_(by_id, and_(*words)) if words else by_id)
    if search.since:
        filters.append(Case.received_at >= search.since)
    entry = exists().where(WorklistEntry.case_id == Case.id, IS_OPEN)
    if search.cause:
        filters.append(entry.where(WorklistEntry.cause == search.cause))
    if search.decision or search.label or search.reason:
        # A blind case matches no filter on the result, so trying each one tells nothing.
        filters.append(~entry.where(WorklistEntry.cause.in_(BLIND_CAUSES)))
    return filters


def _exact_terms(search: Search) -> list[bytes]:
    """The rarest kind first."""
    day = search.day.strip() and read_day(search.day, search.today).isoformat()
    wanted: list[tuple[Kind, str]] = [
        ("accession", search.accession.strip()),
        ("day", day),
        ("reason", search.reason),
        ("sender", search.sender),
    ]
    return [term(kind, text) for kind, text in wanted if text]


def _column_filters(search: Search) -> list[Condition]:
    wanted = [
        (Case.label, search.label),
        (Case.door, search.door),
        (Case.decision, search.decision),
    ]
    return [column == value for column, value in wanted if value]


def _has(condition: Condition) -> Condition:
    return exists().where(SearchTerm.case_id == Case.id, condition)


def _begins(prefix: bytes) -> Condition:
    return SearchTerm.term.between(prefix, prefix + b"\xff")  # No UTF-8 text has that byte.


def _waiting(search: Search, blind_mode: bool) -> Candidates:
    order = order_of_reading(blind_mode)
    columns = [key.label("at") if key is WorklistEntry.listed_at else key for key in order]
    query: Candidates = select(*columns).where(IS_OPEN).order_by(*order)
    if cursor := search.cursor:
        after = (cursor.priority, cursor.at, cursor.case_id)[-len(order) :]
        query = query.where(tuple_(*order) > after)
    return query


def _newest(search: Search) -> list[Candidates]:
    """Queries that together hold every match, each newest first."""
    terms = _exact_terms(search)
    sources: list[Condition] = [SearchTerm.term == value for value in terms[:1]]
    if search.patient.strip() and not search.accession.strip():
        sources = [SearchTerm.term == term("id", search.patient)]
        if word := max(split_name(search.patient), key=len, default=None):
            name = term("name", word)
            is_short = len(word) < MIN_PREFIX and word.isascii()
            sources.append(SearchTerm.term == name if is_short else _begins(name))
    if sources:
        return [_since(SearchTerm.received_at, SearchTerm.case_id, search, s) for s in sources]
    return [_since(Case.received_at, Case.id, search, *_column_filters(search)[:1])]


def _since(at: Any, case_id: Any, search: Search, *conditions: Condition) -> Candidates:
    query = select(at.label("at"), case_id.label("case_id")).where(*conditions)
    if search.since:
        query = query.where(at >= search.since)
    if cursor := search.cursor:
        query = query.where(tuple_(at, case_id) < (cursor.at, cursor.case_id))
    return query.order_by(at.desc(), case_id.desc())
