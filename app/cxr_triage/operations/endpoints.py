"""Metrics for Prometheus, and erasure for admins."""

import hmac

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, Field

from cxr_triage.accounts.access import Admin, authenticate, bearer, guarded_router
from cxr_triage.cases.record import TheRecord
from cxr_triage.operations.erasure import Subject, count_running_batches, erase_subject, find_cases
from cxr_triage.operations.metrics import render_metrics
from cxr_triage.web.problems import PROBLEM_RESPONSES

erasures = guarded_router("/api/v1/erasures", tags=["operations"])
metrics = APIRouter(
    tags=["operations"], dependencies=[Depends(bearer)], responses=PROBLEM_RESPONSES
)


class ErasureRequest(Subject):
    confirm: bool = Field(default=False, strict=True, description="False only lists the cases.")


class Erasure(BaseModel):
    erased: bool
    case_ids: list[str]
    other_case_ids: list[str] = Field(description="Same patient id, other issuer or birth date.")
    stray_files: int = Field(description="The patient's files that a crash had left with no case.")
    running_batches: int = Field(description="If one has the patient's files, erase again after.")


@erasures.post("")
def erase_patient(request: ErasureRequest, principal: Admin, record: TheRecord) -> Erasure:
    """Erase a patient's cases, with their files, reviews and deliveries. It cannot be undone."""
    with record.database.writing() as session:
        cases, others = find_cases(session, request, actor=principal.actor)
        running = count_running_batches(session)
    strays = 0
    if request.confirm:
        strays = erase_subject(
            record.database, record.images, request, cases, actor=principal.actor
        )
    return Erasure(
        erased=request.confirm,
        case_ids=[case.id for case in cases],
        other_case_ids=[case.id for case in others],
        stray_files=strays,
        running_batches=running,
    )


@metrics.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
async def get_metrics(request: Request, record: TheRecord) -> Response:
    """For any key, or for `CXR_TRIAGE_METRICS_KEY`, which opens nothing else."""
    own_key, sent = record.settings.metrics_key, await bearer(request)
    # The metrics key needs no database, so that a scrape can report that the database is down.
    if not (
        own_key
        and sent
        and hmac.compare_digest(sent.credentials.encode(), own_key.get_secret_value().encode())
    ):
        request.state.principal = await authenticate(request)
    text = await run_in_threadpool(render_metrics, record)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
