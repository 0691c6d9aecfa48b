"""Finding cases for the worklist, in bounded time whatever the store holds.

One index gives candidates in order, and each is then tested against every filter. After
`MAX_EXAMINED` of them the search hands back a cursor, from which the page carries on.
"""

import heapq
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby, islice
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, exists, func, select, tuple_, union_all
from sqlalchemy.orm import InstrumentedAttribute, Session

from cxr_triage.cases.tables import Case
from cxr_triage.cases.worklist import IS_OPEN, Cause, WorklistEntry
from cxr_triage.errors import CxrTriageError
from cxr_triage.review.blindness import BLIND_CAUSES
from cxr_triage.review.days import read_day
from cxr_triage.review.schemas import Cursor, Search
from cxr_triage.review.tables import SearchTerm
from cxr_triage.review.terms import STARTS, Kind, list_starts, spell_facet, split_name, term

PAGE_ROWS = 50
MAX_EXAMINED = 1500
MAX_CHOICES = 300
# A wait for one of these began as its case arrived.
ON_ARRIVAL = (Cause.REFERRED, Cause.BLIND_SAMPLE)

Condition = ColumnElement[bool]
Candidates = Select[*tuple[Any, ...]]
# What gives the candidates, and what each must still be tested for.
Plan = tuple[list[Candidates], list[Condition]]


def order_of_reading(blind_mode: bool) -> list[InstrumentedAttribute[Any]]:
    """Priority comes from the model, so in blind mode it has no say in the order."""
    by_wait: list[InstrumentedAttribute[Any]] = [WorklistEntry.listed_at, WorklistEntry.case_id]
    return by_wait if blind_mode else [WorklistEntry.priority, *by_wait]


def find_cases(
    session: Session, search: Search, blind_mode: bool
) -> tuple[list[str], Cursor | None]:
    """The ids of one page, and where to carry on if there may be more."""
    if blind_mode and (_asks_for_result(search) or search.cause):
        message = "These filters would show the model's result. Clear them, or leave blind mode."
        raise CxrTriageError("blind_mode", message, status=409)
    queries, filters = _waiting(search, blind_mode) if search.scope == "waiting" else _all(search)
    limit = MAX_EXAMINED if filters else PAGE_ROWS
    found: dict[str, None] = {}
    with ExitStack() as stack:
        execute = session.connection().execute  # The session's would fetch every row at once.
        streams = [stack.enter_context(execute(q.limit(limit + 1))) for q in queries]
        # A case that is found both by its patient's id and by their name comes twice in a row.
        candidates = (case for case, _ in groupby(heapq.merge(*streams, key=tuple, reverse=True)))
        last = None
        tested = _test(session, islice(candidates, limit + 1), filters)
        for number, (candidate, matches) in enumerate(tested):
            if number == limit or (matches and len(found) == PAGE_ROWS):
                return list(found), Cursor.model_validate(last, from_attributes=True)
            if matches:
                found[candidate.case_id] = None
            last = candidate
    return list(found), None


def count_open(session: Session) -> tuple[int, int]:
    """How many cases wait, and how many at high priority. Grouping takes over twice as long."""
    waiting = select(func.count()).select_from(WorklistEntry).where(IS_OPEN)
    urgent = waiting.where(WorklistEntry.priority == "high")
    return session.scalars(waiting).one(), session.scalars(urgent).one()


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


def _waiting(search: Search, blind_mode: bool) -> Plan:
    entry, order = WorklistEntry, order_of_reading(blind_mode)
    columns = [key.label("at") if key is entry.listed_at else key for key in order]
    query: Candidates = select(*columns).where(IS_OPEN).order_by(*order)
    if cursor := search.cursor:
        after = (cursor.priority, cursor.at, cursor.case_id)[-len(order) :]
        query = query.where(tuple_(*order) > after)
    source = _choose_source(search)
    # A reason or a sender is common, and so is soon met by reading down the list.
    if source in ("accession", "day") or (source == "patient" and not _is_short(search.patient)):
        oldest = select(func.min(entry.listed_at)).where(IS_OPEN).correlate(None)
        recent = select(SearchTerm.case_id).where(
            SearchTerm.received_at >= oldest.scalar_subquery()
        )
        later_causes = [cause for cause in Cause if cause not in ON_ARRIVAL]
        others = select(entry.case_id).where(IS_OPEN, entry.cause.in_(later_causes)).correlate(None)
        found = [recent.where(terms) for terms in _list_sources(search, source)]
        query = query.where(entry.case_id.in_(union_all(*found, others)))
    if _asks_for_result(search):
        query = query.where(entry.cause.not_in(BLIND_CAUSES))
    filters = list(_list_filters(search).values())
    if search.since:
        filters.append(Case.received_at >= search.since)
    return [query], filters


def _all(search: Search) -> Plan:
    """Queries that together hold every match, each newest first."""
    filters, source = _list_filters(search), _choose_source(search)
    if source is None:
        column = next(iter(_list_columns(search)), "")
        chosen = [filters.pop(column)] if column else []
        queries = [_newest(Case.received_at, Case.id, search, *chosen)]
    else:
        del filters[source]
        at, case_id = SearchTerm.received_at, SearchTerm.case_id
        queries = [_newest(at, case_id, search, terms) for terms in _list_sources(search, source)]
    return queries, list(filters.values())


def _newest(at: Any, case_id: Any, search: Search, *conditions: Condition) -> Candidates:
    query = select(at.label("at"), case_id.label("case_id")).where(*conditions)
    if _asks_for_result(search):
        query = query.where(~_waits(case_id, *BLIND_CAUSES))
    if search.since:
        query = query.where(at >= search.since)
    if cursor := search.cursor:
        query = query.where(tuple_(at, case_id) < (cursor.at, cursor.case_id))
    return query.order_by(at.desc(), case_id.desc())


def _asks_for_result(search: Search) -> bool:
    """Then a blind case is no candidate, so that neither the rows nor the cursor tell of it."""
    return bool(search.decision or search.label or search.reason)


def _choose_source(search: Search) -> str | None:
    """The filter whose terms the fewest cases are likely to have."""
    terms = _list_exact_terms(search)
    if search.patient.strip() and "accession" not in terms:
        return "patient"
    return next(iter(terms), None)


def _list_sources(search: Search, source: str) -> list[Condition]:
    """Runs of the index of terms that together hold what passes that filter."""
    if source != "patient":
        return [SearchTerm.term == _list_exact_terms(search)[source]]
    by_id = SearchTerm.term == term("id", search.patient)
    if not (words := split_name(search.patient)):
        return [by_id]
    start = max((list_starts(word)[-1] for word in words), key=len)
    facets = [*_list_columns(search).values(), search.sender]
    likely = [SearchTerm.facets.contains(spell_facet(f), autoescape=True) for f in facets if f]
    return [by_id, and_(SearchTerm.term == start, *likely, _begins_with(words))]


def _list_filters(search: Search) -> dict[str, Condition]:
    terms, columns = _list_exact_terms(search), _list_columns(search)
    filters = {kind: _has(SearchTerm.term == value) for kind, value in terms.items()}
    filters |= {name: getattr(Case, name) == value for name, value in columns.items()}
    if search.patient.strip():
        filters["patient"] = _has(SearchTerm.term == term("id", search.patient))
        if words := split_name(search.patient):
            is_name = SearchTerm.term.between(term("name", ""), term("name", "") + b"\xff")
            filters["patient"] |= _has(is_name & _begins_with(words))
    if search.cause:
        filters["cause"] = _waits(Case.id, search.cause)
    return filters


def _list_exact_terms(search: Search) -> dict[str, bytes]:
    """The rarest kind first."""
    day = search.day.strip() and read_day(search.day, search.today).isoformat()
    wanted: list[tuple[Kind, str]] = [
        ("accession", search.accession.strip()),
        ("day", day),
        ("reason", search.reason),
        ("sender", search.sender),
    ]
    return {kind: term(kind, text) for kind, text in wanted if text}


def _list_columns(search: Search) -> dict[str, str]:
    wanted = {"label": search.label, "door": search.door, "decision": search.decision}
    return {name: value for name, value in wanted.items() if value}


def _is_short(name: str) -> bool:
    """Whether the index would find only its whole words, as `Li` and not `Lindgren`."""
    return 0 < max((len(word.encode()) for word in split_name(name)), default=0) < STARTS[0]


def _begins_with(words: list[str]) -> Condition:
    return and_(*(SearchTerm.name.like(f"% {word}%") for word in words))  # Words hold no wildcard.


def _has(condition: Condition) -> Condition:
    # The time completes the primary key. Without it, SQLite walks all the cases that have the term.
    own = SearchTerm.case_id == Case.id, SearchTerm.received_at == Case.received_at
    return exists().where(*own, condition)


def _waits(case_id: Any, *causes: Cause) -> Condition:
    entry = WorklistEntry
    return exists().where(entry.case_id == case_id, IS_OPEN, entry.cause.in_(causes))
