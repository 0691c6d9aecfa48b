"""A signed-in user's own session and password."""

from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy.orm import Session

from cxr_triage.accounts import credentials
from cxr_triage.accounts.access import note_error, page_router
from cxr_triage.accounts.audit import audit
from cxr_triage.accounts.cookies import SESSION, write_cookie
from cxr_triage.accounts.dependencies import Text, TheDatabase, TheSettings, client_address
from cxr_triage.accounts.passwords import MIN_LENGTH
from cxr_triage.accounts.sessions import SignedIn, end_session, note_activity
from cxr_triage.accounts.tables import User
from cxr_triage.database import now
from cxr_triage.errors import CxrTriageError
from cxr_triage.web.pages import render

router = page_router()


async def _signed_in(request: Request) -> SignedIn:
    signed_in: SignedIn | None = getattr(request.state, "signed_in", None)
    if signed_in is None:
        message = "An API key has no session or password. Sign in as a user."
        raise CxrTriageError("forbidden", message, status=403)
    return signed_in


Me = Annotated[SignedIn, Depends(_signed_in)]


@router.get("/session")
async def get_time_left(me: Me) -> dict[str, float]:
    """In seconds, since the browser's clock may be wrong."""
    moment = now()
    return {
        "idle": (me.idle_at - moment).total_seconds(),
        "end": (me.ends_at - moment).total_seconds(),
    }


@router.post("/session/activity", status_code=204)
def report_activity(me: Me, database: TheDatabase) -> None:
    with database.writing() as session:
        note_activity(session, me.secret)


@router.post("/sign-out")
def sign_out(request: Request, me: Me, database: TheDatabase) -> Response:
    """The dead cookie stays, to tell single sign-on that the next person may be someone else."""
    with database.writing() as session:
        end_session(session, me.secret)
        audit(session, me.principal.actor, "session.ended")
    return RedirectResponse("/sign-in", 303)


@router.get("/account")
def get_account(request: Request, me: Me, database: TheDatabase, changed: bool = False) -> Response:
    with database.reading() as session:
        return _show(request, session, me, changed=changed)


@router.post("/account")
def change_password(
    request: Request,
    me: Me,
    database: TheDatabase,
    settings: TheSettings,
    current: Text = "",
    password: Text = "",
    again: Text = "",
) -> Response:
    with database.reading() as session:
        login = session.get_one(User, me.principal.id).login
    try:
        if login is None:
            message = "Your password belongs to the identity provider. Change it there."
            raise CxrTriageError("managed_by_provider", message, status=409)
        if password != again:
            raise CxrTriageError("passwords_differ", "The two new passwords differ.")
        address = client_address(request)
        secret = credentials.change_password(database, settings, login, current, password, address)
    except CxrTriageError as error:
        note_error(request, error)
        with database.reading() as session:
            return _show(request, session, me, error)
    response = RedirectResponse("/account?changed=true", 303)
    write_cookie(request, response, SESSION, secret)
    return response


def _show(
    request: Request,
    session: Session,
    me: SignedIn,
    error: CxrTriageError | None = None,
    *,
    changed: bool = False,
) -> Response:
    return render(
        request,
        "accounts/account.html",
        error.status if error else 200,
        user=session.get_one(User, me.principal.id),
        error=error,
        changed=changed,
        min_length=MIN_LENGTH,
    )
