"""Finding cases. Whoever shows what these return must add the audit event."""

import uuid
from datetime import UTC, datetime, timedelta
from itertools import product
from typing import Any, get_args

from sqlalchemy import Select, select, tuple_
from sqlalchemy.orm import Session, undefer

from cxr_triage.cases.intake import Door
from cxr_triage.cases.schemas import CaseQuery, Priority
from cxr_triage.cases.tables import Case
from cxr_triage.errors import CxrTriageError
from cxr_triage.triage import CLASSES

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)


def get_case(session: Session, case_id: str) -> Case:
    try:
        case = session.get(Case, str(uuid.UUID(case_id)), options=[undefer(Case.saliency)])
    except ValueError:
        case = None
    if case is None:
        raise CxrTriageError("case_not_found", "No case has this id.", status=404)
    return case


def list_cases(session: Session, query: CaseQuery) -> tuple[list[Case], str | None]:
    """One page, newest first, and the cursor of the next."""
    runs = (session.execute(_select_newest(query, kind)) for kind in _list_kinds(query))
    newest = sorted(((at, case_id) for run in runs for at, case_id in run), reverse=True)
    ids = [case_id for _, case_id in newest[: query.limit]]
    cases = session.scalars(select(Case).where(Case.id.in_(ids))) if ids else ()
    page = sorted(cases, key=lambda case: (case.received_at, case.id), reverse=True)
    return page, _write_cursor(*newest[query.limit - 1]) if len(newest) > query.limit else None


def _list_kinds(query: CaseQuery) -> list[dict[str, Any]]:
    """Filters that together hold every match, and that each fill one run of an index."""
    asked = query.model_dump(include={"decision", "label", "priority", "door"}, exclude_none=True)
    if len(asked) < 2:
        return [asked]
    kinds = product(get_args(Priority), get_args(Door), (*CLASSES, None))
    return [
        {"priority": priority, "door": door, "label": label}
        for priority, door, label in kinds
        if query.priority in (None, priority)
        and query.door in (None, door)
        and query.label in (None, label)
        and query.decision in (None, "predict" if label else "refer")
    ]


def _select_newest(query: CaseQuery, kind: dict[str, Any]) -> Select[datetime, str]:
    statement = select(Case.received_at, Case.id).filter_by(**kind).limit(query.limit + 1)
    if "label" in kind:  # PostgreSQL does not see that a column that IS NULL is constant.
        statement = statement.order_by(Case.label.desc())
    if query.since:
        statement = statement.where(Case.received_at >= query.since)
    # Of two upper bounds, SQLite seeks by only one.
    cursor = _read_cursor(query.cursor) if query.cursor else None
    if cursor and not (query.until and query.until <= cursor[0]):
        statement = statement.where(tuple_(Case.received_at, Case.id) < cursor)
    elif query.until:
        statement = statement.where(Case.received_at < query.until)
    return statement.order_by(Case.received_at.desc(), Case.id.desc())


def _write_cursor(received_at: datetime, case_id: str) -> str:
    return f"{(received_at - _EPOCH) // _MICROSECOND}_{case_id}"


def _read_cursor(cursor: str) -> tuple[datetime, str]:
    try:
        microseconds, case_id = cursor.split("_")
        return _EPOCH + int(microseconds) * _MICROSECOND, str(uuid.UUID(case_id))
    except ValueError, OverflowError:
        message = "The cursor is not one that this service gave as `next`."
        raise CxrTriageError("invalid_cursor", message) from None
