"""The audit trail's page and export. A search may name a patient, so it is always posted."""

from datetime import date, datetime, time, timedelta, tzinfo
from typing import Annotated

from fastapi import Form, Request, Response
from pydantic import BaseModel, ConfigDict, Field

from cxr_triage.accounts import trail
from cxr_triage.accounts.access import Admin, note_error, page_router
from cxr_triage.accounts.audit import audit
from cxr_triage.accounts.dependencies import TheDatabase, TheSettings, site_zone
from cxr_triage.accounts.principal import Principal
from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.database import Database, now
from cxr_triage.errors import CxrTriageError
from cxr_triage.web.pages import render
from cxr_triage.web.spreadsheet import csv_response

PAGE_SIZE = 100

router = page_router("/admin/audit")


class AuditForm(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, str_max_length=1024)

    patient: str = ""
    actor: str = ""
    action: str = ""
    first_day: str = ""
    last_day: str = ""
    after: int | None = Field(default=None, ge=0, lt=2**63)


@router.get("")
def get_trail(
    request: Request, admin: Admin, database: TheDatabase, settings: TheSettings
) -> Response:
    return search_trail(request, admin, database, settings, AuditForm())


@router.post("")
def search_trail(
    request: Request,
    admin: Admin,
    database: TheDatabase,
    settings: TheSettings,
    form: Annotated[AuditForm, Form()],
) -> Response:
    search, error = None, None
    try:
        search = _read_form(database, form, site_zone(settings))
    except CxrTriageError as raised:
        note_error(request, error := raised)
    with database.reading() as session:
        events = trail.list_events(session, search, form.after, PAGE_SIZE + 1) if search else []
        actors = trail.list_values(session, AuditEvent.actor)
        actions = trail.list_values(session, AuditEvent.action)
    if search and request.method == "POST":
        _record_use(database, admin, "audit.searched", search)
    return render(
        request,
        "accounts/audit.html",
        error.status if error else 200,
        form=form,
        error=error,
        unknown_patient=search and search.case_ids == [],
        events=events[:PAGE_SIZE],
        has_older=len(events) > PAGE_SIZE,
        actors=actors,
        actions=actions,
        zone=site_zone(settings),
    )


@router.post("/export")
def export_trail(
    admin: Admin, database: TheDatabase, settings: TheSettings, form: Annotated[AuditForm, Form()]
) -> Response:
    zone = site_zone(settings)
    search = _read_form(database, form, zone)
    _record_use(database, admin, "audit.exported", search)
    header = ("id", "time", "actor", "action", "case_id", "detail")
    rows = (
        (number, at.astimezone(zone), actor, action, case_id, detail)
        for number, at, actor, action, case_id, detail in trail.stream_events(database, search)
    )
    return csv_response(f"audit-{now().astimezone(zone):%Y%m%d-%H%M%S}.csv", header, rows)


def _read_form(database: Database, form: AuditForm, zone: tzinfo) -> trail.Search:
    if "\0" in form.patient + form.actor + form.action:
        raise CxrTriageError("invalid_search", "The search holds a NUL character. Type it again.")
    since = _midnight(form.first_day, zone)
    until = _midnight(form.last_day, zone, days_later=1)
    if since and until and since >= until:
        raise CxrTriageError("invalid_search", "The first day is after the last. Swap them.")
    case_ids = None
    if form.patient:
        with database.reading() as session:
            case_ids = trail.find_cases(session, form.patient)
        if len(case_ids) > trail.MAX_CASES:
            message = f"Over {trail.MAX_CASES:,} cases have that ID. Search by accession number."
            raise CxrTriageError("invalid_search", message)
    return trail.Search(case_ids, form.actor, form.action, since, until)


def _midnight(text: str, zone: tzinfo, days_later: int = 0) -> datetime | None:
    if not text:
        return None
    try:
        day = date.fromisoformat(text)
    except ValueError:
        day = date.min
    if not 1900 <= day.year <= 2999:
        raise CxrTriageError("invalid_search", "Give each day in full, such as 2025-03-01.")
    return datetime.combine(day + timedelta(days_later), time.min, zone)


def _record_use(database: Database, admin: Principal, action: str, search: trail.Search) -> None:
    """Looking a patient up shows which cases are theirs, so it enters each one's trail."""
    with database.writing() as session:
        audit(session, admin.actor, action, *(search.case_ids or ()))
