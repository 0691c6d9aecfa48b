"""Finding cases. Whoever shows what these return must add the audit event."""

import uuid
from datetime import UTC, datetime, timedelta

from sqlalchemy import Select, select, tuple_
from sqlalchemy.orm import Session, undefer

from cxr_triage.cases.schemas import CaseQuery
from cxr_triage.cases.tables import Case
from cxr_triage.errors import CxrTriageError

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
    cases = list(session.scalars(select_cases(query).limit(query.limit + 1)))
    page = cases[: query.limit]
    return page, _write_cursor(page[-1]) if len(cases) > len(page) else None


def select_cases(query: CaseQuery) -> Select[Case]:
    equal = query.model_dump(include={"decision", "label", "priority", "door"}, exclude_none=True)
    statement = select(Case).filter_by(**equal).order_by(Case.received_at.desc(), Case.id.desc())
    if query.since:
        statement = statement.where(Case.received_at >= query.since)
    if query.until:
        statement = statement.where(Case.received_at < query.until)
    if query.cursor:
        statement = statement.where(tuple_(Case.received_at, Case.id) < _read_cursor(query.cursor))
    return statement


def _write_cursor(case: Case) -> str:
    return f"{(case.received_at - _EPOCH) // _MICROSECOND}_{case.id}"


def _read_cursor(cursor: str) -> tuple[datetime, str]:
    try:
        microseconds, case_id = cursor.split("_")
        return _EPOCH + int(microseconds) * _MICROSECOND, str(uuid.UUID(case_id))
    except ValueError, OverflowError:
        message = "The cursor is not one that this service gave as `next`."
        raise CxrTriageError("invalid_cursor", message) from None
