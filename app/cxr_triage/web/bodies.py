"""Request bodies: bounded in size and in silence while they stream in."""

import asyncio
import io

from fastapi import Request
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cxr_triage.errors import CxrTriageError

DEFAULT_BODY_BYTES = 2**20
MULTIPART_OVERHEAD_BYTES = 2**16
MAX_PRESIZED_BYTES = 64 * 2**20
_LIMIT = "cxr_triage.max_body_bytes"


def allow_body(request: Request, max_bytes: int) -> None:
    """Replace the default limit for this request. Call it before reading the body."""
    request.scope[_LIMIT] = max_bytes


class BodyLimits:
    """Starlette's own limit answers in plain text, and cannot wait for authentication."""

    def __init__(self, app: ASGIApp, stall_seconds: float) -> None:
        self.app = app
        self.stall_seconds = stall_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        length = Headers(scope=scope).get("content-length", "")
        declared = int(length) if length.isdecimal() else 0
        received, finished = 0, False

        def check(size: int) -> None:
            if size > (limit := scope.get(_LIMIT, DEFAULT_BODY_BYTES)):
                message = f"The request's body is larger than the limit of {limit // 2**20} MiB."
                code = "file_too_large" if _LIMIT in scope else "body_too_large"
                raise CxrTriageError(code, message, status=413)

        async def receive_within_limits() -> Message:
            nonlocal received, finished
            if finished:  # Only a disconnection can follow, at any time.
                return await receive()
            check(declared)
            try:
                async with asyncio.timeout(self.stall_seconds):
                    message = await receive()
            except TimeoutError:
                text = f"No part of the body arrived for {self.stall_seconds:g} seconds."
                raise CxrTriageError("upload_stalled", text, status=408) from None
            received += len(message.get("body", b""))
            finished = not message.get("more_body")
            check(received)
            return message

        await self.app(scope, receive_within_limits, send)


def declared_length(request: Request, default: int = 0) -> int:
    length = request.headers.get("content-length", "")
    return int(length) if length.isdecimal() else default


def _presize(request: Request) -> io.BytesIO:
    """A buffer that grows, or is copied, costs the heap twice the size of the bodies in hand."""
    return io.BytesIO(bytes(min(declared_length(request), MAX_PRESIZED_BYTES)))


class _OneFileParser(MultiPartParser):
    """Keeps the file in `content`, and never in a temporary folder."""

    def __init__(self, request: Request) -> None:
        super().__init__(request.headers, request.stream(), max_files=1, max_fields=16)
        self.content = _presize(request)

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._current_part.file is None:
            super().on_part_data(data, start, end)
        else:
            self.content.write(memoryview(data)[start:end])


async def read_upload(request: Request, max_bytes: int) -> tuple[bytes, str | None]:
    """One file and its name: the form field `file`, or else the whole body, whatever its type."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        allow_body(request, max_bytes)
        body = _presize(request)
        async for chunk in request.stream():
            body.write(chunk)
        body.truncate()
        return body.getvalue(), None

    allow_body(request, max_bytes + MULTIPART_OVERHEAD_BYTES)
    parser = _OneFileParser(request)
    advice = "Send one image as a file in the form field `file` (curl -F file=@PATH)."
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise CxrTriageError("invalid_form", f"{error.message} {advice}", status=400) from None
    try:
        upload = form.get("file")
        if not isinstance(upload, UploadFile):
            raise CxrTriageError("missing_file", advice)
        parser.content.truncate()
        return parser.content.getvalue(), upload.filename or None
    finally:
        parser.content.close()  # The parser is in a reference cycle, and would keep it.
        await form.close()
