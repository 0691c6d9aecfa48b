"""The deliberate way to delete from a record that otherwise only grows."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.cases.images import ImageStore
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
            case_ids = session.scalars(batch).all()
            if not case_ids:
                break
            files = select(Original.sha256).where(Original.case_id.in_(case_ids))
            for sha256 in session.scalars(files).all():
                images.delete(sha256)
            with permit_deletion(session):
                session.execute(delete(Case).where(Case.id.in_(case_ids)))
            audit(session, actor, "case.erased", *case_ids)
            erased += len(case_ids)
    database.empty_log()
    return erased
