"""Authentication and roles for HTTP routes."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from cxr_triage.accounts.keys import identify_key
from cxr_triage.accounts.principal import Principal, Role
from cxr_triage.database import Database
from cxr_triage.errors import CxrTriageError
from cxr_triage.web.problems import PROBLEM_RESPONSES

bearer = HTTPBearer(scheme_name="API key", auto_error=False)


async def authenticate(request: Request) -> Principal:
    """The one place where credentials become a `Principal`."""
    credentials = await bearer(request)
    if credentials is None:
        message = "Send an API key in the header Authorization: Bearer KEY."
        raise CxrTriageError("not_authenticated", message, status=401)
    database: Database = request.app.state.database

    def look_up() -> Principal | None:
        with database.reading() as session:
            return identify_key(session, credentials.credentials)

    principal = await run_in_threadpool(look_up)
    if principal is None:
        raise CxrTriageError("invalid_key", "The API key is unknown or revoked.", status=401)
    return principal


class GuardedRoute(APIRoute):
    """Authenticates first. A dependency would not do: FastAPI reads the body before those."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def authenticate_then_handle(request: Request) -> Response:
            request.state.principal = await authenticate(request)
            return await handle(request)

        return authenticate_then_handle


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
