"""STOW-RS: the Store transaction of PS3.18 10.5."""

import asyncio
from contextlib import AsyncExitStack
from typing import Annotated, Any

from fastapi import Path, Request, Response

from cxr_triage.accounts.access import AnyRole, guarded_router
from cxr_triage.accounts.principal import Principal
from cxr_triage.cases.endpoints import BINARY
from cxr_triage.cases.intake import BYTES_PER_THREAD, Origin
from cxr_triage.cases.record import Record, TheRecord
from cxr_triage.errors import CxrTriageError
from cxr_triage.pacs.inbound import stow_response
from cxr_triage.pacs.inbound.instances import receive_part
from cxr_triage.pacs.inbound.multipart import PartReader
from cxr_triage.pacs.inbound.schemas import UID_PATTERN
from cxr_triage.pacs.inbound.stow_response import Entry
from cxr_triage.web.bodies import allow_body, declared_length

MAX_BODY_BYTES = 32 * 2**30

router = guarded_router("/dicomweb", tags=["dicomweb"])

_CONTENT = {stow_response.JSON: {"schema": {"type": "object"}}, stow_response.XML: {}}
_DESCRIPTION: dict[str, Any] = {
    "response_class": Response,
    "responses": {
        200: {"description": "Every instance is stored or skipped.", "content": _CONTENT},
        202: {"description": "Some are. Each of the others has a reason.", "content": _CONTENT},
        409: {"description": "None is. Each has a reason.", "content": _CONTENT},
    },
    "openapi_extra": {
        "requestBody": {"required": True, "content": {"multipart/related": {"schema": BINARY}}}
    },
}


@router.post("/studies", **_DESCRIPTION)
async def store_instances(request: Request, principal: AnyRole, record: TheRecord) -> Response:
    """STOW-RS. The answer comes once every instance that it lists as stored is durable."""
    return await _store(request, principal, record, None)


@router.post("/studies/{study}", **_DESCRIPTION)
async def store_instances_of_study(
    study: Annotated[str, Path(pattern=UID_PATTERN)],
    request: Request,
    principal: AnyRole,
    record: TheRecord,
) -> Response:
    """STOW-RS, refusing each instance whose Study Instance UID is another."""
    return await _store(request, principal, record, study)


async def _store(
    request: Request, principal: Principal, record: Record, study_uid: str | None
) -> Response:
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        message = "Send the body without a Content-Encoding. Compress by transfer syntax instead."
        raise CxrTriageError("unsupported_media_type", message, status=415)
    parts = PartReader(request.headers.get("content-type", ""))
    allow_body(request, MAX_BODY_BYTES)
    entries = await _receive_parts(request, parts, record, principal, study_uid)
    if not entries:
        raise CxrTriageError("invalid_multipart", "The body holds no instance.", status=400)
    return stow_response.build_response(entries, request.headers.get("accept", ""))


async def _receive_parts(
    request: Request, parts: PartReader, record: Record, principal: Principal, study_uid: str | None
) -> list[Entry]:
    """Judge each part while the next arrives.

    Each takes room of its own. That bounds memory whatever the size of the body, and lets
    other senders in between the images of a long study.
    """
    origin = Origin("stow", principal.name, actor=principal.actor)
    # A part's size is not known until it has arrived.
    size = min(declared_length(request, default=BYTES_PER_THREAD), BYTES_PER_THREAD)
    body = request.stream()
    entries: dict[int, Entry] = {}
    running: set[asyncio.Task[None]] = set()
    failures: list[Exception] = []

    async def judge(number: int, data: bytes, slot: AsyncExitStack) -> None:
        async with slot:
            try:
                outcome = await record.run(receive_part, record.intake, data, origin, study_uid)
                entries[number] = Entry.of(outcome)
            except Exception as error:
                failures.append(error)

    count = 0
    try:
        while (parts.ready or not parts.finished) and not failures:
            async with AsyncExitStack() as slot:
                room = record.upload_room.take(principal.actor, size)
                arrived = await slot.enter_async_context(room)
                while not (parts.ready or parts.finished):
                    parts.feed(await anext(body, b""))
                await arrived()
                if parts.ready:
                    task = asyncio.create_task(judge(count, parts.ready.popleft(), slot.pop_all()))
                    running.add(task)
                    task.add_done_callback(running.discard)
                    count += 1
    finally:
        await asyncio.gather(*running)
    if failures:
        # Not a 202, which many senders take as success. What was stored is a resend next time.
        raise failures[0]
    return [entries[number] for number in range(count)]
