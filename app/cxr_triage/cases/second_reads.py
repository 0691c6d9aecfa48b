"""Send a reviewed case back to the worklist, for another reader's independent verdict."""

from collections.abc import Iterable

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.cases.reviews import standing_reviews
from cxr_triage.cases.tables import Case, Review
from cxr_triage.cases.worklist import Cause, WorklistEntry, find_open_entry
from cxr_triage.database import Database, lock, now


def list_read_twice(session: Session) -> set[str]:
    """The cases on which two readers' verdicts stand."""
    amendment = Review.__table__.alias()
    cases = (
        select(Review.case_id)
        .where(~exists().where(amendment.c.amends == Review.id))
        .group_by(Review.case_id)
        .having(func.count(Review.reviewer.distinct()) > 1)
    )
    return set(session.scalars(cases))


def ask_second_reads(
    database: Database, verdicts: Iterable[tuple[str, str]], actor: str
) -> list[str]:
    """Given cases' ids and doubted labels, returns the ids of those that were put on the list.

    A case is passed over if it has since been erased, listed, amended or read by another.
    """
    asked = []
    for case_id, label in verdicts:
        with database.writing() as session:
            lock(session, case_id)
            case = session.get(Case, case_id)
            if case is None or find_open_entry(session, case_id):
                continue
            reviews = standing_reviews(case)
            reader = reviews[-1].reviewer
            if any((review.reviewer, review.label) != (reader, label) for review in reviews):
                continue
            session.add(
                WorklistEntry(
                    case_id=case_id,
                    cause=Cause.SECOND_READ.value,
                    priority="routine",
                    listed_at=now(),
                    asked_by=reader,
                )
            )
            audit(session, actor, "case.second_read_asked", case_id)
        asked.append(case_id)
    return asked
