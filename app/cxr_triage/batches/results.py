"""A batch's progress, and a result for each of its files."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

from sqlalchemy import RowMapping, select
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.accounts.principal import Principal
from cxr_triage.batches.lifecycle import get_batch
from cxr_triage.batches.schemas import BatchView, FileQuery, FileStatus, FileView, Progress
from cxr_triage.batches.tables import BatchFile
from cxr_triage.cases.tables import Case
from cxr_triage.database import Database
from cxr_triage.triage import CLASSES

# Of these cases, those whose result this actor must not see yet.
FindWithheld = Callable[[Session, Collection[str], str], set[str]]

CSV_HEADER = (
    *("source", "status", "case_id", "resend", "decision", "label", "leaning", "confidence"),
    *("priority", *(f"probability_{name}" for name in CLASSES), "code", "message", "model"),
)

_DECISION = [name for name in FileView.model_fields if name in Case.__table__.columns]
_FILES = (
    select(
        *BatchFile.__table__.columns["number", "name", "status", "case_id", "resend"],
        *BatchFile.__table__.columns["code", "message"],
        *Case.__table__.columns[*_DECISION, "model_id"],
    )
    .outerjoin_from(BatchFile, Case)
    .order_by(BatchFile.number)
)


def view_batch(
    database: Database,
    batch_id: str,
    query: FileQuery,
    viewer: Principal,
    find_withheld: FindWithheld,
) -> BatchView:
    """One page of files, once the audit trail says which cases' results it shows."""
    with database.reading() as session:
        progress = Progress.of(get_batch(session, batch_id))
        # Cancelling leaves the rows of the files that were waiting as they are.
        unjudged: FileStatus = "cancelled" if progress.status == "cancelled" else "waiting"
        page = _FILES.where(BatchFile.batch_id == progress.id, BatchFile.number >= query.cursor)
        if query.status:
            stored = {"waiting": None, unjudged: "waiting"}.get(query.status, query.status)
            page = page.where(BatchFile.status == stored)
        rows = session.execute(page.limit(query.limit + 1)).mappings().all() if query.limit else []
        case_ids = {row["case_id"] for row in rows[: query.limit]} - {None}
        is_reader = case_ids and viewer.kind == "user"
        withheld = find_withheld(session, case_ids, viewer.actor) if is_reader else set()
    files = [_view_file(row, unjudged, withheld) for row in rows[: query.limit]]
    if files:
        with database.writing() as session:
            shown = case_ids - withheld
            audit(session, viewer.actor, "case.listed" if shown else "batch.viewed", *shown)
            if withheld:
                audit(session, viewer.actor, "case.listed_blind", *withheld)
    following = rows[-1]["number"] if len(rows) > len(files) else None
    return BatchView(**vars(progress), files=files, next=following)


def list_csv_rows(
    database: Database, batch_id: str, viewer: Principal, find_withheld: FindWithheld
) -> Iterator[list[object]]:
    cursor: int | None = 0
    while cursor is not None:
        page = view_batch(database, batch_id, FileQuery(cursor=cursor), viewer, find_withheld)
        yield from map(_csv_row, page.files)
        cursor = page.next


def _view_file(row: RowMapping, unjudged: FileStatus, withheld: set[str]) -> FileView:
    status = unjudged if row["status"] == "waiting" else row["status"]
    fields: dict[str, Any] = {"case_id": row["case_id"], "resend": row["resend"]}
    if row["code"]:
        cause = {"code": row["code"], "message": row["message"]}
        fields["error" if status == "failed" else "skipped"] = cause
    elif row["case_id"] in withheld:
        fields["withheld"] = True
    elif row["case_id"]:
        fields |= {name: row[name] for name in _DECISION} | {"model": {"id": row["model_id"]}}
    return FileView(number=row["number"], source=row["name"], status=status, **fields)


def _csv_row(file: FileView) -> list[object]:
    cause = file.error or file.skipped
    causes = [cause] if cause else file.reasons
    return [
        *(file.source, file.status, file.case_id, "yes" if file.resend else None),
        *(file.decision, file.label, file.leaning, file.confidence, file.priority),
        *((file.probabilities or {}).get(name) for name in CLASSES),
        "blind_read" if file.withheld else " ".join(cause.code for cause in causes),
        " ".join(cause.message for cause in causes),
        file.model and file.model["id"],
    ]
