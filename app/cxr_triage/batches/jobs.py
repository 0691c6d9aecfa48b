"""Judging a batch in the background, a run of files at a time, and clearing up after it."""

import threading
from collections.abc import Mapping
from dataclasses import asdict
from datetime import timedelta

from sqlalchemy import ColumnElement, and_, bindparam, delete, select, update
from sqlalchemy.orm import Session

from cxr_triage.batches.judging import Outcome, judge_file
from cxr_triage.batches.staging import Staging, list_staged_batches
from cxr_triage.batches.tables import Batch, BatchFile
from cxr_triage.cases.record import Record
from cxr_triage.cases.tables import Case
from cxr_triage.database import StoreUnavailableError, now
from cxr_triage.work import Queue, check_stop, job, periodic

# A run shares one job and two commits among its files.
FILES_PER_RUN = 16
# Only so many files of a batch are queued at once. A finished run queues the one this far ahead.
STRIDE = 64 * FILES_PER_RUN
MAX_ATTEMPTS = 5
KEEP_BATCHES = timedelta(days=30)
ABANDONED_AFTER = timedelta(hours=6)

BATCHES = Queue("batches")

_GAVE_UP = Outcome(
    "failed",
    "internal_error",
    f"The service failed on this file {MAX_ATTEMPTS} times. Its log may have the cause.",
)
_STATUS = select(Batch.status).where(Batch.id == bindparam("id"))
_retrying = threading.Lock()


def start_judging(session: Session, batch: Batch) -> None:
    for first in range(0, min(batch.total, STRIDE), FILES_PER_RUN):
        _queue_run(session, batch, first)


def finish(session: Session, batch: Batch, status: str) -> None:
    batch.status, batch.finished_at = status, now()
    discard_upload.enqueue(session, batch.id)


@job("judge_batch_files", BATCHES)
def judge_run(record: Record, batch_id: str, first: int) -> None:
    waiting = _waiting(batch_id, first, first + FILES_PER_RUN)
    with record.database.writing() as session:
        batch = session.get(Batch, batch_id)
        if batch is None or batch.status != "running":
            return
        files = session.scalars(select(BatchFile).where(waiting).order_by(BatchFile.number)).all()
        session.expunge_all()
        _set_attempts(session, and_(waiting, BatchFile.attempts == 0), 1)

    outcomes: dict[int, Outcome] = {}
    try:
        for file in files:
            check_stop()
            with record.database.reading() as session:
                if not _is_running(session, batch_id):
                    break
            if file.attempts:
                _judge_again(record, batch, file)
            else:
                outcomes[file.number] = _judge(record, batch, file)
    finally:
        if outcomes:
            with record.database.writing() as session:
                _record_outcomes(session, batch_id, outcomes)


def _judge(record: Record, batch: Batch, file: BatchFile) -> Outcome:
    with record.intake.giving_way():
        return judge_file(record.intake, Staging(record, batch.id), batch, file)


def _judge_again(record: Record, batch: Batch, file: BatchFile) -> None:
    """A file that crashes its worker would do so at every start.

    So after a run was cut off, its files go one at a time, each counted before it is read.
    """
    this = _waiting(batch.id, file.number, file.number + 1)
    with _retrying:
        check_stop()
        outcome = _GAVE_UP
        if file.attempts < MAX_ATTEMPTS:
            with record.database.writing() as session:
                _set_attempts(session, this, file.attempts + 1)
            try:
                outcome = _judge(record, batch, file)
            except StoreUnavailableError:
                with record.database.writing() as session:  # An outage is not held against it.
                    _set_attempts(session, this, file.attempts)
                raise
        with record.database.writing() as session:
            _record_outcomes(session, batch.id, {file.number: outcome})


def _record_outcomes(session: Session, batch_id: str, outcomes: Mapping[int, Outcome]) -> None:
    """Count each file once, even if two workers have judged it."""
    batch = session.get(Batch, batch_id, with_for_update=True)
    if batch is None:
        return
    first = min(outcomes) - min(outcomes) % FILES_PER_RUN
    run = _waiting(batch_id, first, first + FILES_PER_RUN)
    waiting = set(session.scalars(select(BatchFile.number).where(run)))
    fresh = {
        number: outcome
        for number, outcome in outcomes.items()
        # Cancelling takes the upload away, which is no fault of the file being read.
        if number in waiting and (batch.status == "running" or outcome.code != "upload_lost")
    }
    if not fresh:
        return
    case_ids = [outcome.case_id for outcome in fresh.values()]
    kept = {None, *session.scalars(select(Case.id).where(Case.id.in_(case_ids)))}
    rows = [{"batch_id": batch_id, "number": n, **asdict(outcome)} for n, outcome in fresh.items()]
    session.execute(update(BatchFile), [row for row in rows if row["case_id"] in kept])
    if erased := [number for number, outcome in fresh.items() if outcome.case_id not in kept]:
        session.execute(delete(BatchFile).where(run, BatchFile.number.in_(erased)))
    batch.count(outcome.status for outcome in fresh.values())

    if batch.status == "running" and not batch.left:
        finish(session, batch, "done")
    elif batch.status == "running" and fresh.keys() == waiting:
        _queue_run(session, batch, first + STRIDE)


def _queue_run(session: Session, batch: Batch, first: int) -> None:
    """Or else the next of its stride that has a file to judge."""
    for start in range(first, batch.total, STRIDE):
        run = _waiting(batch.id, start, start + FILES_PER_RUN)
        if session.scalar(select(BatchFile.number).where(run).limit(1)) is not None:
            judge_run.enqueue(session, batch.id, start, lane=batch.id)
            return


def _waiting(batch_id: str, start: int, end: int) -> ColumnElement[bool]:
    numbers = BatchFile.number.between(start, end - 1)
    return and_(BatchFile.batch_id == batch_id, numbers, BatchFile.status == "waiting")


def _set_attempts(session: Session, which: ColumnElement[bool], attempts: int) -> None:
    session.connection().execute(update(BatchFile).where(which).values(attempts=attempts))


def _is_running(session: Session, batch_id: str) -> bool:
    return session.connection().scalar(_STATUS, {"id": batch_id}) == "running"


@job("discard_batch_upload", BATCHES)
def discard_upload(record: Record, batch_id: str) -> None:
    Staging(record, batch_id).discard()


@periodic("forget_batches", every=timedelta(hours=1))
def forget_batches(record: Record) -> None:
    """Old batches, whose files' names may be patients', and uploads cut off by a crash."""
    with record.database.reading() as session:
        old = session.scalars(
            select(Batch.id).where(Batch.finished_at < now() - KEEP_BATCHES)
        ).all()
    for batch_id in old:
        check_stop()
        with record.database.writing() as session:
            session.execute(delete(Batch).where(Batch.id == batch_id))
    for batch_id in list_staged_batches(record):
        staging, long_ago = Staging(record, batch_id), now() - ABANDONED_AFTER
        with record.database.reading() as session:
            needed = _is_running(session, batch_id)
        if not needed and staging.is_idle_since(long_ago):
            staging.discard()
