"""The REST API for batches, and the page that drives it."""

from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response

from cxr_triage.accounts.access import AnyRole, guarded_router, page_router
from cxr_triage.batches import lifecycle
from cxr_triage.batches.results import CSV_HEADER, FindWithheld, list_csv_rows, view_batch
from cxr_triage.batches.schemas import BatchList, BatchView, FileQuery, Progress
from cxr_triage.cases.endpoints import BINARY
from cxr_triage.cases.record import TheRecord
from cxr_triage.web.pages import render
from cxr_triage.web.spreadsheet import csv_response

router = guarded_router("/api/v1/batches", tags=["batches"])
pages = page_router()

FILES = {"type": "array", "items": BINARY}
UPLOAD: dict[str, Any] = {
    "required": True,
    "content": {
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"files": FILES}, "required": ["files"]}
        },
        "application/zip": {"schema": BINARY},
    },
}


async def _get_withholding(request: Request) -> FindWithheld:
    find_withheld: FindWithheld = request.app.state.find_withheld
    return find_withheld


Withholding = Annotated[FindWithheld, Depends(_get_withholding)]


@router.post("", status_code=202, openapi_extra={"requestBody": UPLOAD})
async def submit_batch(
    request: Request, response: Response, principal: AnyRole, record: TheRecord
) -> Progress:
    """Queue many files or zips. The answer comes once all are durable, before any is judged."""
    async with record.batch_room.take(principal.actor):
        batch = await lifecycle.accept_batch(request, record, principal)
    response.headers["Location"] = f"{request.url.path}/{batch.id}"
    return Progress.of(batch)


@router.get("")
def list_batches(
    principal: AnyRole, record: TheRecord, limit: Annotated[int, Query(ge=1, le=500)] = 50
) -> BatchList:
    """Your own batches, newest first."""
    with record.database.reading() as session:
        batches = lifecycle.list_recent(session, principal, limit)
        return BatchList(items=[Progress.of(batch) for batch in batches])


@router.get("/{batch_id}")
def get_batch(
    batch_id: str,
    query: Annotated[FileQuery, Query()],
    principal: AnyRole,
    record: TheRecord,
    find_withheld: Withholding,
) -> BatchView:
    """Its progress, and a page of its files in the order sent."""
    return view_batch(record.database, batch_id, query, principal, find_withheld)


@router.get(
    "/{batch_id}/results.csv",
    response_class=Response,
    responses={200: {"content": {"text/csv": {"schema": {"type": "string"}}}}},
)
def get_batch_csv(
    batch_id: str, principal: AnyRole, record: TheRecord, find_withheld: Withholding
) -> Response:
    """A row for each file, safe to open in a spreadsheet."""
    with record.database.reading() as session:
        found = lifecycle.get_batch(session, batch_id).id
    rows = list_csv_rows(record.database, found, principal, find_withheld)
    return csv_response(f"batch-{found}.csv", CSV_HEADER, rows)


@router.post("/{batch_id}/cancel")
def cancel_batch(batch_id: str, principal: AnyRole, record: TheRecord) -> Progress:
    """Drop the files that are still waiting. Cases already made stay."""
    with record.database.writing() as session:
        return Progress.of(lifecycle.cancel_batch(session, batch_id, principal))


@pages.get("/upload")
async def show_upload_page(request: Request) -> Response:
    return render(request, "batches/upload.html")
