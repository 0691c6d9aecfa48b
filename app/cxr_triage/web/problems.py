"""Every HTTP error as an RFC 9457 problem document."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from cxr_triage.errors import CxrTriageError

MEDIA_TYPE = "application/problem+json"
STATUS_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}
ROUTING_ERRORS = {
    404: ("not_found", "There is nothing at this path. /docs lists the routes."),
    405: ("method_not_allowed", "This path does not take that method."),
}

log = structlog.get_logger()


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="The cause, in words.")
    code: str = Field(description="The cause, for programs. The command line uses the same codes.")


PROBLEM_RESPONSES: dict[int | str, dict[str, Any]] = {
    statuses: {
        "description": text,
        "content": {MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
    }
    for statuses, text in (("4XX", "The request was refused."), ("5XX", "The service failed."))
}


def problem_response(error: CxrTriageError, headers: Mapping[str, str] | None = None) -> Response:
    title = HTTPStatus(error.status).phrase
    problem = Problem(title=title, status=error.status, detail=error.message, code=error.code)
    headers = {**STATUS_HEADERS.get(error.status, {}), **(headers or {})}
    return Response(problem.model_dump_json(), error.status, headers, MEDIA_TYPE)


def add_problem_handlers(app: FastAPI) -> None:
    for kind in (CxrTriageError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, raised: Exception) -> Response:
    error = _explain(raised)
    request.state.error_code = error.code
    if error.status >= 500:
        log.error(error.code, exc_info=raised)
    return problem_response(error, getattr(raised, "headers", None))


def _explain(error: Exception) -> CxrTriageError:
    if isinstance(error, CxrTriageError):
        return error
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            message = "Send this body with the header Content-Type: application/json."
            return CxrTriageError("unsupported_media_type", message, status=415)
        faults = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors()[:10]]
        return CxrTriageError("invalid_request", " ".join(faults))
    assert isinstance(error, HTTPException)
    if isinstance(error.__cause__, CxrTriageError):  # FastAPI wraps what reading a body raises.
        return error.__cause__
    fallback = (HTTPStatus(error.status_code).name.lower(), error.detail)
    code, message = ROUTING_ERRORS.get(error.status_code, fallback)
    return CxrTriageError(code, message, status=error.status_code)
