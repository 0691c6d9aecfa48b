"""Accepting, finding and cancelling batches."""

import uuid
from collections.abc import Sequence
from contextlib import closing, suppress

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import func, insert, select
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.accounts.principal import Principal, Role
from cxr_triage.batches.entries import Entry
from cxr_triage.batches.forms import receive
from cxr_triage.batches.jobs import finish, start_judging
from cxr_triage.batches.staging import Staging
from cxr_triage.batches.tables import Batch, BatchFile
from cxr_triage.batches.upload import Upload
from cxr_triage.cases.record import Record
from cxr_triage.database import StoreUnavailableError, now
from cxr_triage.errors import CxrTriageError

ROWS_PER_INSERT = 1000


async def accept_batch(request: Request, record: Record, sender: Principal) -> Batch:
    """Returns once the files, their rows and their jobs are all durable."""
    await run_in_threadpool(_check_backlog, record)
    batch_id = str(uuid.uuid4())
    staging = Staging(record, batch_id)
    try:
        with closing(Upload(staging, record.settings)) as upload:
            await receive(request, upload)
            entries = await run_in_threadpool(upload.finish)
    except Exception as error:
        with suppress(StoreUnavailableError):
            await run_in_threadpool(staging.discard)
        if isinstance(error, OSError):
            message = f"The upload could not be stored: {error.strerror}."
            raise StoreUnavailableError("image_store_unavailable", message) from error
        raise
    # A commit that seems to fail may have happened, so from here `forget_batches` clears up.
    return await run_in_threadpool(_add_batch, record, batch_id, entries, sender)


def get_batch(session: Session, batch_id: str, *, lock: bool = False) -> Batch:
    with suppress(ValueError):
        if batch := session.get(Batch, str(uuid.UUID(batch_id)), with_for_update=lock or None):
            return batch
    raise CxrTriageError("batch_not_found", "No batch has this id.", status=404)


def list_recent(session: Session, sender: Principal, limit: int) -> Sequence[Batch]:
    own = select(Batch).where(Batch.actor == sender.actor)
    return session.scalars(own.order_by(Batch.created_at.desc()).limit(limit)).all()


def cancel_batch(session: Session, batch_id: str, principal: Principal) -> Batch:
    batch = get_batch(session, batch_id, lock=True)
    if batch.actor != principal.actor and principal.role != Role.ADMIN:
        message = "Only its sender or an admin can cancel a batch."
        raise CxrTriageError("forbidden", message, status=403)
    if batch.status == "running":
        finish(session, batch, "cancelled")
        audit(session, principal.actor, "batch.cancelled", detail=batch.id)
    return batch


def count_waiting_files(session: Session) -> int:
    left = Batch.total - Batch.judged - Batch.skipped - Batch.failed
    return int(session.scalar(select(func.sum(left)).where(Batch.status == "running")) or 0)


def _check_backlog(record: Record) -> None:
    with record.database.reading() as session:
        waiting = count_waiting_files(session)
    if waiting >= record.settings.max_waiting_batch_files:
        message = f"{waiting:,} files of earlier batches are waiting. Send this one again later."
        raise CxrTriageError("overloaded", message, status=503)


def _add_batch(record: Record, batch_id: str, entries: list[Entry], sender: Principal) -> Batch:
    batch = Batch(
        id=batch_id,
        created_at=now(),
        finished_at=None,
        status="running",
        door="upload" if sender.kind == "user" else "batch",
        sender=sender.name,
        actor=sender.actor,
        total=len(entries),
        judged=0,
        skipped=0,
        failed=0,
    )
    batch.count(entry.status for entry in entries)
    with record.database.writing() as session:
        session.add(batch)
        session.flush()
        for first in range(0, len(entries), ROWS_PER_INSERT):
            rows = [
                {name: getattr(entry, name) for name in Entry.__slots__} | {"number": number}
                for number, entry in enumerate(entries[first : first + ROWS_PER_INSERT], first)
            ]
            session.connection().execute(insert(BatchFile).values(batch_id=batch_id), rows)
        audit(session, sender.actor, "batch.created", detail=batch_id)
        if batch.left:
            start_judging(session, batch)
        else:
            finish(session, batch, "done")
    return batch
