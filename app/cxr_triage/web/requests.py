"""Around every request: one log line, safe response headers, and an answer to any crash."""

import secrets
import time

import structlog
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cxr_triage.errors import CxrTriageError
from cxr_triage.web.problems import problem_response

DEFAULT_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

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
        status = None

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                for name, value in {**DEFAULT_HEADERS, "X-Request-Id": request_id}.items():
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
                log.info(
                    "request",
                    method=scope["method"],
                    # The route's template: a path or query as sent may hold patient data.
                    route=getattr(scope.get("route"), "path", None),
                    status=status,
                    code=state.get("error_code"),
                    actor=getattr(state.get("principal"), "actor", None),
                    ms=round((time.perf_counter() - started) * 1000, 1),
                )
