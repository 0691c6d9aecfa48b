"""The REST API for cases and their reviews."""

from typing import Annotated, Any

from fastapi import Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from cxr_triage.accounts.access import AnyRole, Radiologist, guarded_router
from cxr_triage.accounts.audit import audit
from cxr_triage.cases import queries
from cxr_triage.cases.intake import BYTES_PER_THREAD, Origin
from cxr_triage.cases.record import TheRecord
from cxr_triage.cases.schemas import (
    CasePage,
    CaseQuery,
    CaseView,
    NewReview,
    ReviewList,
    ReviewView,
)
from cxr_triage.imaging import MAX_FILE_BYTES
from cxr_triage.web.bodies import declared_length, read_upload

router = guarded_router("/api/v1/cases", tags=["cases"])

BINARY = {"type": "string", "format": "binary"}
# Described by hand: the endpoint reads its body itself, in either form.
UPLOAD: dict[str, Any] = {
    "required": True,
    "content": {
        "multipart/form-data": {
            "schema": {"type": "object", "properties": {"file": BINARY}, "required": ["file"]}
        },
        "application/octet-stream": {"schema": BINARY},
    },
}


@router.post(
    "",
    status_code=201,
    responses={200: {"model": CaseView, "description": "A resend: the case that it already is."}},
    openapi_extra={"requestBody": UPLOAD},
)
async def submit_case(
    request: Request, response: Response, principal: AnyRole, record: TheRecord
) -> CaseView:
    """Judge one radiograph. The answer comes once its case is durable."""
    size = declared_length(request, default=BYTES_PER_THREAD)
    async with record.upload_room.take(principal.actor, size) as arrived:
        record.intake.make_room()
        data, file_name = await read_upload(request, MAX_FILE_BYTES)
        await arrived()
        origin = Origin("api", principal.name, file_name, principal.actor)
        receipt = await record.run(record.intake.submit, data, origin)
        del data  # The next upload takes its room before this one is answered.
    response.status_code = 201 if receipt.created else 200
    response.headers["Location"] = f"{request.url.path}/{receipt.case.id}"
    return CaseView.of(receipt.case)


@router.get("")
def list_cases(
    query: Annotated[CaseQuery, Query()], principal: AnyRole, record: TheRecord
) -> CasePage:
    """Cases, newest first."""
    with record.database.reading() as session:
        cases, cursor = queries.list_cases(session, query)
    if cases:
        with record.database.writing() as session:
            audit(session, principal.actor, "case.listed", *(case.id for case in cases))
    return CasePage(items=[CaseView.of(case) for case in cases], next=cursor)


@router.get("/{case_id}")
def get_case(case_id: str, principal: AnyRole, record: TheRecord) -> CaseView:
    return CaseView.of(record.view(case_id, principal, "case.viewed"))


@router.get(
    "/{case_id}/overlay.png",
    response_class=Response,
    responses={200: {"content": {"image/png": {"schema": BINARY}}}},
)
async def get_overlay(case_id: str, principal: AnyRole, record: TheRecord) -> Response:
    """The radiograph under the Grad-CAM++ map of the bundle that judged it."""
    case = await run_in_threadpool(record.view, case_id, principal, "overlay.viewed")
    return Response(await record.run(record.draw_overlay, case), media_type="image/png")


@router.get(
    "/{case_id}/original",
    response_class=Response,
    responses={200: {"content": {"application/dicom": {"schema": BINARY}, "image/*": {}}}},
)
async def get_original(case_id: str, principal: AnyRole, record: TheRecord) -> Response:
    """The file that was judged, byte for byte."""
    case = await run_in_threadpool(record.view, case_id, principal, "original.viewed")
    suffix = case.media_type.partition("/")[2].replace("dicom", "dcm")
    headers = {"Content-Disposition": f'attachment; filename="{case.id}.{suffix}"'}
    data = await record.run(record.images.get, case.sha256)
    return Response(data, headers=headers, media_type=case.media_type)


@router.post("/{case_id}/reviews", status_code=201)
def add_review(
    case_id: str, review: NewReview, principal: Radiologist, record: TheRecord
) -> ReviewView:
    """Add a verdict, or amend one. The model's result and earlier reviews stay as they are."""
    with record.database.writing() as session:
        return ReviewView.model_validate(record.reviews.add(session, case_id, review, principal))


@router.get("/{case_id}/reviews")
def list_reviews(case_id: str, principal: AnyRole, record: TheRecord) -> ReviewList:
    """Every review of the case, oldest first, amended ones too."""
    case = record.view(case_id, principal, "reviews.viewed")
    return ReviewList(items=[ReviewView.model_validate(review) for review in case.reviews])
