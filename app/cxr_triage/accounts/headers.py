"""The content security policy and its companions, on every HTML response."""

import base64
import hashlib
import re

from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cxr_triage.accounts.cookies import is_https

POLICY = (
    "default-src 'none'; base-uri 'none'; frame-ancestors 'none'; form-action 'self'; "
    "connect-src 'self'; font-src 'self'; img-src 'self' blob: data:; style-src 'self'; "
    "script-src 'self'"  # Last, so that hashes can follow.
)
PAGE_HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Permissions-Policy": "camera=(), geolocation=(), microphone=()",
    # Under no-referrer, browsers would send our own forms with the Origin null.
    "Referrer-Policy": "same-origin",
    "X-Frame-Options": "DENY",
}
# FastAPI writes these pages with an inline script, and with nothing from the request.
DOCS_PATHS = ("/docs", "/docs/oauth2-redirect")


class SecurityHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        held: list[Message] = []

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Cross-Origin-Resource-Policy"] = "same-origin"
                if headers.get("content-type", "").startswith("text/html"):
                    headers.update(PAGE_HEADERS)
                    if is_https(Request(scope)):
                        headers["Strict-Transport-Security"] = "max-age=31536000"
                    if scope["path"] in DOCS_PATHS:
                        held.append(message)
                        return
            elif held:
                start = held.pop()
                policy = POLICY + _script_hashes(message["body"])
                MutableHeaders(scope=start)["Content-Security-Policy"] = policy
                await send(start)
            await send(message)

        await self.app(scope, receive, send_with_headers)


def _script_hashes(page: bytes) -> str:
    scripts = re.findall(rb"<script>(.*?)</script>", page, re.DOTALL)
    digests = (base64.b64encode(hashlib.sha256(script).digest()) for script in scripts)
    return "".join(f" 'sha256-{digest.decode()}'" for digest in digests)
