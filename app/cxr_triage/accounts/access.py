"""Authentication and roles for HTTP routes."""

import hmac
from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import urlencode

import structlog
from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from cxr_triage.accounts.cookies import SESSION, read_cookie
from cxr_triage.accounts.keys import identify_key
from cxr_triage.accounts.principal import USER_ROLES, Principal, Role
from cxr_triage.accounts.sessions import csrf_token, identify_session
from cxr_triage.database import Database
from cxr_triage.errors import CxrTriageError
from cxr_triage.web.pages import render
from cxr_triage.web.problems import PROBLEM_RESPONSES

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
ERROR_TITLES = {403: "Not allowed", 404: "Not found", 503: "The service is busy"}

log = structlog.get_logger()
bearer = HTTPBearer(scheme_name="API key", auto_error=False)


async def authenticate(request: Request) -> Principal:
    """The one place where credentials become a `Principal`. A key comes before a cookie."""
    if credentials := await bearer(request):
        principal = await _look_up(request, identify_key, credentials.credentials)
        if principal is None:
            raise CxrTriageError("invalid_key", "The API key is unknown or revoked.", status=401)
        request.state.csrf_token = ""
        return principal
    if secret := read_cookie(request, SESSION):
        signed_in = await _look_up(request, identify_session, secret, request.app.state.settings)
        if signed_in is None:
            message = "Your session has ended. Sign in again."
            raise CxrTriageError("session_ended", message, status=401)
        request.state.signed_in = signed_in
        request.state.csrf_token = csrf_token(secret)
        return signed_in.principal
    message = "Send an API key in the header Authorization: Bearer KEY, or sign in at /sign-in."
    raise CxrTriageError("not_authenticated", message, status=401)


async def _look_up[T](request: Request, identify: Callable[..., T], *arguments: object) -> T:
    database: Database = request.app.state.database

    def read() -> T:
        with database.reading() as session:
            return identify(session, *arguments)

    return await run_in_threadpool(read)


async def _check_csrf(request: Request, *, in_form: bool) -> None:
    """Browsers attach a cookie to other sites' requests too, but those cannot know the token."""
    expected: str = request.state.csrf_token
    if not expected or request.method in SAFE_METHODS:
        return
    sent: object = request.headers.get("x-csrf-token")
    if sent is None and in_form:
        sent = (await request.form(max_files=0)).get("csrf_token")
    if not (isinstance(sent, str) and sent.isascii() and hmac.compare_digest(sent, expected)):
        message = "This page was opened under an earlier sign-in. Reload it and try again."
        raise CxrTriageError("invalid_csrf_token", message, status=403)


def wants_page(request: Request) -> bool:
    """Whether a browser will show the answer. Scripts and programs get problem documents."""
    return "text/html" in request.headers.get("accept", "")


class GuardedRoute(APIRoute):
    """Authenticates first. A dependency would not do: FastAPI reads the body before those."""

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def authenticate_then_handle(request: Request) -> Response:
            request.state.principal = await authenticate(request)
            await _check_csrf(request, in_form=False)
            return await handle(request)

        return authenticate_then_handle


class PageRoute(APIRoute):
    """Admits first, and shows a browser its errors as pages."""

    async def admit(self, request: Request) -> None:
        principal = await authenticate(request)
        if principal.role not in USER_ROLES:
            message = "An integration key is for the API, and opens no pages."
            raise CxrTriageError("forbidden", message, status=403)
        request.state.principal = principal
        await _check_csrf(request, in_form=True)

    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()

        async def admit_then_show(request: Request) -> Response:
            try:
                await self.admit(request)
                return await handle(request)
            except CxrTriageError as error:
                if not wants_page(request):
                    raise
                note_error(request, error)
                return _send_to_sign_in(request) if error.status == 401 else _show(request, error)

        return admit_then_show


class OpenPageRoute(PageRoute):
    """The way in. With no session there is no CSRF token, so the browser's word is taken."""

    async def admit(self, request: Request) -> None:
        if request.method not in SAFE_METHODS and _is_cross_origin(request):
            message = "This form came from another site. Open the sign-in page and try again."
            raise CxrTriageError("cross_origin_form", message, status=403)


def _is_cross_origin(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):  # Sent over TLS and to loopback only.
        return site not in ("same-origin", "none")
    own = (request.app.state.settings.public_url, str(request.base_url).rstrip("/"))
    return "origin" in request.headers and request.headers["origin"] not in own


def note_error(request: Request, error: CxrTriageError) -> None:
    """Log an error that a page shows, as one that becomes a problem document is logged."""
    request.state.error_code = error.code
    if error.status >= 500:
        log.error(error.code, exc_info=error)


def _show(request: Request, error: CxrTriageError) -> Response:
    title = ERROR_TITLES.get(error.status, "That did not work")
    return render(request, "web/error.html", error.status, title=title, message=error.message)


def _send_to_sign_in(request: Request) -> Response:
    if request.method != "GET":
        return RedirectResponse("/sign-in", 303)
    wanted = f"{request.url.path}?{request.url.query}".rstrip("?")
    return RedirectResponse(f"/sign-in?{urlencode({'next': wanted})}", 303)


def page_router(prefix: str = "", **options: Any) -> APIRouter:
    """As `guarded_router`, for pages: outside OpenAPI, and a signed-out browser goes to sign in."""
    return APIRouter(prefix=prefix, route_class=PageRoute, include_in_schema=False, **options)


def guarded_router(prefix: str = "", **options: Any) -> APIRouter:
    """A router none of whose routes can be reached without credentials."""
    return APIRouter(
        prefix=prefix,
        route_class=GuardedRoute,
        dependencies=[Depends(bearer)],  # Shows the scheme in the OpenAPI document.
        responses=PROBLEM_RESPONSES,
        **options,
    )


def require(*roles: Role) -> Any:
    """A dependency that gives the `Principal` of a guarded route, if it has one of the roles."""

    async def check_role(request: Request) -> Principal:
        principal: Principal = request.state.principal
        if principal.role not in roles:
            message = f"This needs the role {' or '.join(roles)}; yours is {principal.role}."
            raise CxrTriageError("forbidden", message, status=403)
        return principal

    return Depends(check_role)


AnyRole = Annotated[Principal, require(*Role)]
Radiologist = Annotated[Principal, require(Role.RADIOLOGIST, Role.ADMIN)]
Admin = Annotated[Principal, require(Role.ADMIN)]
