"""The REST API for what archives bring: studies, skipped objects and fetches."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from cxr_triage.accounts.access import AnyRole, guarded_router
from cxr_triage.accounts.audit import audit
from cxr_triage.cases.queries import get_case
from cxr_triage.cases.record import TheRecord
from cxr_triage.cases.skipping import Skipped
from cxr_triage.cases.studies import find_study
from cxr_triage.pacs.inbound.fetch import fetch
from cxr_triage.pacs.inbound.schemas import (
    FetchRequest,
    FetchResult,
    SkippedPage,
    SkippedQuery,
    SkippedView,
    StudyView,
)
from cxr_triage.pacs.peers import Peers
from cxr_triage.web.room import UploadRoom

FETCHES_AT_ONCE, FETCHES_WAITING = 4, 64

router = guarded_router("/api/v1", tags=["studies"])


@router.get("/cases/{case_id}/study")
def get_study(case_id: str, principal: AnyRole, record: TheRecord) -> StudyView:
    """The images of this case's study that have arrived so far, and their most urgent result."""
    with record.database.writing() as session:
        study = find_study(session, get_case(session, case_id))
        audit(session, principal.actor, "study.viewed", *(case.id for case in study.cases))
    return StudyView.of(study)


@router.get("/skipped")
def list_skipped(
    query: Annotated[SkippedQuery, Query()], _: AnyRole, record: TheRecord
) -> SkippedPage:
    """Objects that were acknowledged and not judged, newest first. None names a patient."""
    statement = select(Skipped).order_by(Skipped.id.desc()).limit(query.limit + 1)
    if query.reason:
        statement = statement.filter_by(reason=query.reason)
    if query.cursor:
        statement = statement.where(Skipped.id < query.cursor)
    with record.database.reading() as session:
        found = [SkippedView.model_validate(row) for row in session.scalars(statement)]
    items = found[: query.limit]
    return SkippedPage(items=items, next=str(items[-1].id) if len(found) > len(items) else None)


def build_fetch_router(peers: Peers) -> APIRouter:
    fetches = guarded_router("/api/v1", tags=["studies"])
    # Room of their own, so that a slow archive holds up no upload.
    room = UploadRoom(FETCHES_AT_ONCE, FETCHES_WAITING)

    @fetches.post("/fetches")
    async def fetch_study(
        request: FetchRequest, principal: AnyRole, record: TheRecord
    ) -> FetchResult:
        """Fetch a study from a named archive. The answer comes once its cases are durable."""
        async with room.take(principal.actor):
            return await run_in_threadpool(fetch, record.intake, peers, request, principal.actor)

    return fetches
