"""Where a browser leaves for the identity provider, and where it comes back."""

import hmac
import secrets
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from cxr_triage.accounts.access import OpenPageRoute
from cxr_triage.accounts.cookies import SESSION, SINGLE_SIGN_ON, read_cookie, write_cookie
from cxr_triage.accounts.dependencies import TheDatabase, TheSettings, client_address
from cxr_triage.accounts.pages.sign_in import hand_over, local_path, show_sign_in
from cxr_triage.accounts.sessions import derive_secret
from cxr_triage.accounts.sso.identities import sign_in_with_claims
from cxr_triage.errors import CxrTriageError

if TYPE_CHECKING:
    from cxr_triage.accounts.sso.provider import Provider

FLOW_SECONDS = 600

router = APIRouter(prefix="/sso", route_class=OpenPageRoute, include_in_schema=False)


@router.get("/start")
async def start_single_sign_on(request: Request, next: str = "/") -> Response:
    secret = secrets.token_urlsafe(32)
    # At a shared desk, the provider still knows whoever signed out here or walked away.
    ask_again = bool(read_cookie(request, SESSION))
    try:
        url = await _provider(request).build_authorization_url(secret, ask_again=ask_again)
    except CxrTriageError as error:
        return await run_in_threadpool(show_sign_in, request, next, error)
    response = RedirectResponse(url, 303)
    flow = f"{secret}.{quote(local_path(next), safe='')}"
    write_cookie(request, response, SINGLE_SIGN_ON, flow, FLOW_SECONDS)
    return response


@router.get("/callback")
async def finish_single_sign_on(
    request: Request, database: TheDatabase, settings: TheSettings, state: str = "", code: str = ""
) -> Response:
    secret, _, quoted = (read_cookie(request, SINGLE_SIGN_ON) or "").partition(".")
    wanted = local_path(unquote(quoted))
    try:
        provider = _provider(request)
        expected = derive_secret(secret, "state")
        if not (secret and hmac.compare_digest(state.encode(), expected.encode())):
            message = "That sign-in took too long, or began at another address. Start it again."
            raise CxrTriageError("invalid_state", message, status=400)
        if not code:
            message = "The identity provider did not sign you in. Try again, or ask an admin."
            raise CxrTriageError("sso_refused", message, status=403)
        claims = await provider.redeem(code, secret)
        session_secret = await run_in_threadpool(
            sign_in_with_claims, database, settings, claims, client_address(request)
        )
    except CxrTriageError as error:
        response = await run_in_threadpool(show_sign_in, request, wanted, error)
        if error.code == "no_access":  # So that the next try can be under another account.
            write_cookie(request, response, SESSION, read_cookie(request, SESSION) or "ended")
    else:
        onward = RedirectResponse(wanted, 303)
        response = await run_in_threadpool(hand_over, request, session_secret, onward)
    write_cookie(request, response, SINGLE_SIGN_ON, "", 0)
    return response


def _provider(request: Request) -> Provider:
    state = request.app.state
    if not state.settings.oidc_issuer:
        message = "Single sign-on is not set up here. Sign in with a password."
        raise CxrTriageError("sso_not_configured", message, status=404)
    if not hasattr(state, "identity_provider"):
        # Only a site that uses it pays for these imports.
        from cxr_triage.accounts.sso.provider import Provider

        state.identity_provider = Provider(state.settings)
    provider: Provider = state.identity_provider
    return provider
