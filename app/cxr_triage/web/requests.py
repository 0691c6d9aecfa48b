"""Around every request: a log line, metrics, safe headers, and an answer to any crash."""

import secrets
import time
from http import HTTPMethod

import structlog
from prometheus_client import Counter, Histogram
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cxr_triage.errors import CxrTriageError
from cxr_triage.web.problems import problem_response

DEFAULT_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
HTTPS_HEADERS = {**DEFAULT_HEADERS, "Strict-Transport-Security": "max-age=31536000"}

REQUESTS = Counter(
    "cxr_triage_http_requests", "Requests to this process.", ["method", "route", "status"]
)
SECONDS = Histogram(
    "cxr_triage_http_request_duration_seconds",
    "From a request's headers to the end of its answer.",
    ["method", "route"],
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60),
)

log = structlog.get_logger()


class RequestLog:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        started = time.perf_counter()
        request_id = secrets.token_hex(8)
        state = scope.setdefault("state", {})
        defaults = HTTPS_HEADERS if scope.get("scheme") == "https" else DEFAULT_HEADERS
        status = None

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                for name, value in {**defaults, "X-Request-Id": request_id}.items():
                    headers.setdefault(name, value)
            await send(message)

        with structlog.contextvars.bound_contextvars(request_id=request_id):
            try:
                await self.app(scope, receive, send_with_headers)
            except ClientDisconnect:
                state["error_code"] = "client_disconnected"
            except Exception:
                if status is not None:
                    raise  # Too late for an answer: the server logs it and drops the connection.
                log.exception("internal_error")
                message = f"The service failed. Its log has the cause under request {request_id}."
                error = CxrTriageError("internal_error", message, status=500)
                await problem_response(error)(scope, receive, send_with_headers)
            finally:
                _report(scope, status, time.perf_counter() - started)


def _report(scope: Scope, status: int | None, seconds: float) -> None:
    # Nothing as the client wrote it: that may hold patient data, and has no bound as a label.
    method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
    route = getattr(scope.get("route"), "path", None)
    REQUESTS.labels(method, route or "none", status or "none").inc()
    SECONDS.labels(method, route or "none").observe(seconds)
    log.info(
        "request",
        method=method,
        route=route,
        status=status,
        code=scope["state"].get("error_code"),
        actor=getattr(scope["state"].get("principal"), "actor", None),
        ms=round(seconds * 1000, 1),
    )
