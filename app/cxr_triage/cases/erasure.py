"""The deliberate way to delete from a record that otherwise only grows."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.cases.images import FOLDERS, ImageStore
from cxr_triage.cases.tables import Case, DeletionPermit, Original
from cxr_triage.database import Database

CASES_PER_TRANSACTION = 100


@contextmanager
def permit_deletion(session: Session) -> Iterator[None]:
    """The permit is never committed, so no other transaction can see it."""
    with session.begin_nested():
        permit = DeletionPermit()
        session.add(permit)
        session.flush()
        yield
        session.flush()
        session.delete(permit)


def erase_cases(
    database: Database, images: ImageStore, which: ColumnElement[bool], *, actor: str
) -> int:
    """Delete the matching cases, their originals and every row that cascades from them.

    Files go first: after a crash the cases still match, and a second run finishes the job.
    """
    erased = 0
    while True:
        with database.writing() as session:
            batch = select(Case.id).where(which).limit(CASES_PER_TRANSACTION).with_for_update()
            locked = session.scalars(batch).all()
            if not locked:
                break
            # PostgreSQL judged `which` before it waited for the locks, and a review may be new.
            case_ids = session.scalars(select(Case.id).where(Case.id.in_(locked), which)).all()
            if not case_ids:
                continue
            files = select(Original.sha256).where(Original.case_id.in_(case_ids))
            for sha256 in session.scalars(files).all():
                images.delete(sha256)
            with permit_deletion(session):
                session.execute(delete(Case).where(Case.id.in_(case_ids)))
            audit(session, actor, "case.erased", *case_ids)
            erased += len(case_ids)
    if erased:
        database.empty_log()
    return erased


def find_strays(database: Database, images: ImageStore, before: datetime) -> Iterator[str]:
    """Files written before a time whose case was never committed, as after a crash."""
    for folder in FOLDERS:
        if not (stored := images.list_folder(folder)):
            continue
        in_folder = Original.sha256.between(folder.ljust(64, "0"), folder.ljust(64, "f"))
        with database.reading() as session:
            stored.difference_update(session.scalars(select(Original.sha256).where(in_folder)))
        for sha256 in sorted(stored):
            written = images.written_at(sha256)
            if written and written < before and not _has_case(database, sha256):
                yield sha256


def _has_case(database: Database, sha256: str) -> bool:
    with database.reading() as session:
        return session.get(Original, sha256) is not None
