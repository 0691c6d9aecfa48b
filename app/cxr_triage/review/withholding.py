"""The viewer's rule on blind reading, for lists of results that other packages show."""

from collections.abc import Collection

from sqlalchemy import and_, select
from sqlalchemy.orm import Session, load_only

from cxr_triage.cases.tables import Case
from cxr_triage.cases.worklist import IS_OPEN, WorklistEntry
from cxr_triage.review.blindness import in_blind_mode, is_withheld


def find_withheld(session: Session, case_ids: Collection[str], actor: str) -> set[str]:
    blind_mode = in_blind_mode(session, actor)
    cases = (
        select(Case, WorklistEntry)
        .outerjoin(WorklistEntry, and_(WorklistEntry.case_id == Case.id, IS_OPEN))
        .where(Case.id.in_(case_ids))
        .options(load_only(Case.id))
    )
    rows = session.execute(cases)
    return {case.id for case, entry in rows if is_withheld(case, entry, actor, blind_mode)}
