"""HTTP to a peer that the operator named: no redirects, and no proxy from the environment."""

import json
import time
from collections.abc import Generator
from functools import lru_cache
from http.client import responses
from importlib.metadata import version
from typing import Any, NamedTuple
from urllib.parse import quote_plus

import httpx2

from cxr_triage.pacs.outbound.destinations import ClientTls, HttpPeer, OAuthClient
from cxr_triage.pacs.outbound.errors import (
    DeferredError,
    PeerError,
    RefusedError,
    UnavailableError,
    cannot_connect,
    no_answer,
)

# A large FHIR server's capability statement has a few megabytes. The rest is dropped.
MAX_ANSWER_BYTES = 16 * 2**20
TOKEN_RENEWAL_SECONDS = 30

_Flow = Generator[httpx2.Request, httpx2.Response]


class _Bearer(httpx2.Auth):
    def __init__(self, token: str) -> None:
        self._token = token

    def auth_flow(self, request: httpx2.Request) -> _Flow:
        request.headers["Authorization"] = f"Bearer {self._token}"
        yield request


class _ClientCredentials(_Bearer):
    def __init__(self, peer: HttpPeer, oauth: OAuthClient, timeout_seconds: float) -> None:
        self._oauth = oauth
        self._server = HttpPeer.model_construct(url=oauth.token_url, tls=peer.tls)
        self._timeout_seconds = timeout_seconds
        self._renew_at = float("-inf")

    def auth_flow(self, request: httpx2.Request) -> _Flow:
        if time.monotonic() >= self._renew_at:
            self._renew()
        request.headers["Authorization"] = f"Bearer {self._token}"
        if (yield request).status_code == 401:
            self._renew_at = float("-inf")

    def _renew(self) -> None:
        oauth = self._oauth
        form = {"grant_type": "client_credentials"} | (
            {"scope": oauth.scope} if oauth.scope else {}
        )
        # RFC 6749 2.3.1: both are form-encoded before they go into the Basic header.
        login = quote_plus(oauth.client_id), quote_plus(oauth.client_secret.get_secret_value())
        try:
            answer = exchange(self._server, self._timeout_seconds, "POST", data=form, auth=login)
        except PeerError as error:
            raise UnavailableError("no_token", f"No OAuth token. {error.message}") from None
        grant = answer.json()
        if answer.status != 200 or not isinstance(grant.get("access_token"), str):
            message = f"{self._server.address} gave no token (HTTP {answer.status}). Check `oauth`."
            raise UnavailableError("no_token", message, str(grant.get("error", "")))
        self._token = grant["access_token"]
        self._renew_at = (
            time.monotonic() + float(grant.get("expires_in") or 0) - TOKEN_RENEWAL_SECONDS
        )


def get_client(peer: HttpPeer, timeout_seconds: float) -> httpx2.Client:
    """Shared, for its connections and its token, until a certificate is renewed."""
    files = filter(None, dict(peer.tls or {}).values())
    return _open_client(peer, timeout_seconds, *(file.stat().st_mtime for file in files))


@lru_cache
def _open_client(peer: HttpPeer, timeout_seconds: float, *_changed_at: float) -> httpx2.Client:
    auth: httpx2.Auth | None = None
    if peer.username is not None and peer.password is not None:
        auth = httpx2.BasicAuth(peer.username, peer.password.get_secret_value())
    elif peer.token:
        auth = _Bearer(peer.token.get_secret_value())
    elif peer.oauth:
        auth = _ClientCredentials(peer, peer.oauth, timeout_seconds)
    return httpx2.Client(
        auth=auth,
        verify=(peer.tls or ClientTls()).build_context(),
        timeout=timeout_seconds,
        trust_env=False,
        follow_redirects=False,
        headers={"User-Agent": f"cxr-triage/{version('cxr-triage')}"},
    )


class Answer(NamedTuple):
    status: int
    text: str

    def json(self) -> dict[str, Any]:
        """Empty unless the body is a JSON object."""
        try:
            body = json.loads(self.text)
        except ValueError, RecursionError:
            return {}
        return body if isinstance(body, dict) else {}

    def check(self, peer: HttpPeer) -> None:
        if 200 <= self.status < 300:
            return
        said = f"{peer.address} answered {self.status} {responses.get(self.status, '')}".strip()
        if self.status in (401, 403):
            raise UnavailableError("not_authorised", f"{said}. Check the credentials.", self.text)
        if self.status < 400 or self.status in (404, 405):
            message = f"{said}. Check `url`; redirects are not followed."
            raise UnavailableError("wrong_url", message, self.text)
        if self.status in (429, 503):
            raise UnavailableError("busy", f"{said}.", self.text)
        if self.status in (502, 504):  # From a proxy, behind which the server may have acted.
            raise no_answer(f"The server behind {peer.address}")
        if self.status == 408:
            raise DeferredError("busy", f"{said}.", self.text)
        if self.status >= 500:
            raise PeerError("peer_error", f"{said}.", self.text)
        raise RefusedError("refused", f"{said}.", self.text)


def exchange(
    peer: HttpPeer, timeout_seconds: float, method: str, path: str = "", **options: Any
) -> Answer:
    """One request to a path under the peer's URL. An answer that drips is given up on."""
    url = httpx2.URL(str(peer.url))
    if path:
        url = url.copy_with(path=f"{url.path.rstrip('/')}/{path}")
    body = bytearray()
    try:
        with get_client(peer, timeout_seconds).stream(method, url, **options) as response:
            deadline = time.monotonic() + timeout_seconds
            for chunk in response.iter_bytes():
                body += chunk
                if time.monotonic() > deadline:
                    raise no_answer(peer.address)
                if len(body) > MAX_ANSWER_BYTES:
                    break
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        raise cannot_connect(peer.address, error) from None
    except httpx2.HTTPError, OSError:
        raise no_answer(peer.address) from None
    return Answer(response.status_code, body.decode(errors="replace"))
