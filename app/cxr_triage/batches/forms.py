"""Streaming a request's body into an `Upload`.

Starlette's parser holds every file of a form open until the last has arrived.
"""

import asyncio
from collections.abc import AsyncIterator, Callable

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from cxr_triage.batches.upload import ADVICE, Upload
from cxr_triage.errors import CxrTriageError
from cxr_triage.web.bodies import allow_body

HANDOVER_BYTES = 2 * 2**20
# A longer part is taken for a file, whatever its headers say: ignoring it could lose a radiograph.
MAX_FIELD_BYTES = 1024


async def receive(request: Request, upload: Upload) -> None:
    allow_body(request, upload.max_bytes)
    media_type, options = parse_options_header(request.headers.get("content-type"))
    try:
        is_form = media_type.lower() == b"multipart/form-data"
        body = _Form(upload, options.get(b"boundary", b"")) if is_form else _Raw(upload)
        await _hand_over(request.stream(), body.write)
        await run_in_threadpool(body.close)
    except FormParserError:
        message = f"The form is malformed or cut short. {ADVICE}"
        raise CxrTriageError("invalid_form", message, status=400) from None


async def _hand_over(chunks: AsyncIterator[bytes], write: Callable[[bytes], object]) -> None:
    """A thread writes some chunks while the next arrive."""

    def write_all(some: list[bytes]) -> None:
        for chunk in some:
            write(chunk)

    pending, size, writing = list[bytes](), 0, None
    try:
        async for chunk in chunks:
            pending.append(chunk)
            if (size := size + len(chunk)) >= HANDOVER_BYTES:
                if writing:
                    await asyncio.shield(writing)
                writing = asyncio.create_task(run_in_threadpool(write_all, pending))
                pending, size = [], 0
    finally:
        if writing:
            await writing
    await run_in_threadpool(write_all, pending)


class _Raw:
    def __init__(self, upload: Upload) -> None:
        upload.begin_file(None)
        self.write, self.close = upload.write, upload.end_file


class _Form:
    def __init__(self, upload: Upload, boundary: bytes) -> None:
        self._upload = upload
        self._header = self._value = self._disposition = b""
        self._field = bytearray()
        self._in_file = self._ended = False
        self.write = MultipartParser(
            boundary,
            {
                "on_header_field": self._add_to_header,
                "on_header_value": self._add_to_value,
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_part,
                "on_part_data": self._add_to_part,
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        ).write

    def close(self) -> None:
        if not self._ended:
            raise FormParserError

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _add_to_value(self, data: bytes, start: int, end: int) -> None:
        self._value += data[start:end]

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = self._value
        self._header = self._value = b""

    def _begin_part(self) -> None:
        _, options = parse_options_header(self._disposition)
        self._disposition = b""
        self._field.clear()
        self._in_file = b"filename" in options or options.get(b"name") == b"files"
        if self._in_file:
            self._upload.begin_file(options.get(b"filename", b"").decode(errors="replace"))

    def _add_to_part(self, data: bytes, start: int, end: int) -> None:
        if self._in_file:
            self._upload.write(memoryview(data)[start:end])
            return
        self._field += data[start:end]
        if len(self._field) > MAX_FIELD_BYTES:
            self._in_file = True
            self._upload.begin_file(None)
            self._upload.write(bytes(self._field))

    def _end_part(self) -> None:
        if self._in_file:
            self._upload.end_file()

    def _end(self) -> None:
        self._ended = True
