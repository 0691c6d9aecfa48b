"""The pages that need no session: signing in, and following a one-time link."""

import re

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from cxr_triage.accounts import credentials
from cxr_triage.accounts.access import OpenPageRoute, note_error
from cxr_triage.accounts.cookies import SESSION, read_cookie, write_cookie
from cxr_triage.accounts.dependencies import Text, TheDatabase, TheSettings, client_address
from cxr_triage.accounts.links import any_user_exists, follow_link
from cxr_triage.accounts.passwords import MIN_LENGTH
from cxr_triage.accounts.sessions import end_session, identify_session
from cxr_triage.errors import CxrTriageError
from cxr_triage.web.pages import render

router = APIRouter(route_class=OpenPageRoute, include_in_schema=False)


def local_path(wanted: str) -> str:
    """Browsers read `//host` and `/\\host` as another site, and skip tabs and line breaks."""
    return wanted if re.fullmatch(r"/(?!/)[!-\[\]-~]{0,1000}", wanted) else "/"


def hand_over(request: Request, secret: str, response: Response) -> Response:
    """Give the browser its new session, and end the one that it had."""
    if earlier := read_cookie(request, SESSION):
        with request.app.state.database.writing() as session:
            end_session(session, earlier)
    write_cookie(request, response, SESSION, secret)
    return response


def show_sign_in(
    request: Request, wanted: str, error: CxrTriageError | None = None, name: str = ""
) -> Response:
    if error:
        note_error(request, error)
    with request.app.state.database.reading() as session:
        has_users = any_user_exists(session)
    return render(
        request,
        "accounts/sign_in.html",
        error.status if error else 200,
        error=error,
        name=name,
        next=local_path(wanted),
        has_users=has_users,
        has_sso=bool(request.app.state.settings.oidc_issuer),
        was_signed_in=bool(read_cookie(request, SESSION)),
    )


@router.get("/sign-in")
def get_sign_in(
    request: Request, database: TheDatabase, settings: TheSettings, next: str = "/"
) -> Response:
    with database.reading() as session:
        if identify_session(session, read_cookie(request, SESSION) or "", settings):
            return RedirectResponse(local_path(next), 303)
    return show_sign_in(request, next)


@router.post("/sign-in")
def sign_in(
    request: Request,
    database: TheDatabase,
    settings: TheSettings,
    name: Text = "",
    password: Text = "",
    next: Text = "",
) -> Response:
    try:
        secret = credentials.sign_in(database, settings, name, password, client_address(request))
    except CxrTriageError as error:
        return show_sign_in(request, next, error, name)
    return hand_over(request, secret, RedirectResponse(local_path(next), 303))


@router.get("/set-password")
def get_set_password(request: Request) -> Response:
    """The token is in the fragment, so the page's script posts it."""
    return render(request, "accounts/set_password.html", min_length=MIN_LENGTH)


@router.post("/set-password/check")
def check_link(database: TheDatabase, token: Text = "") -> dict[str, str | None]:
    with database.reading() as session:
        user = follow_link(session, token)
        return {"name": user.name if user else None}


@router.post("/set-password")
def set_password(
    request: Request,
    database: TheDatabase,
    settings: TheSettings,
    token: Text = "",
    name: Text = "",
    password: Text = "",
) -> Response:
    address = client_address(request)
    secret = credentials.set_password(database, settings, token, name, password, address)
    return hand_over(request, secret, Response(status_code=204))
