"""Which reviewed cases may stand as examples, and whose they are."""

from collections.abc import Hashable
from typing import Any

from sqlalchemy import ColumnElement, exists, select
from sqlalchemy.orm import Session, aliased

from cxr_triage.cases.reviewed import IDENTITY, Facts, list_identities
from cxr_triage.cases.tables import Case, Review
from cxr_triage.cases.worklist import IS_OPEN, WorklistEntry
from cxr_triage.review.blindness import MAX_COPIES
from cxr_triage.review.terms import split_name

_WHO = (*IDENTITY, Case.birth_date)
_amendment = aliased(Review)
_STANDING = (
    select(*_WHO, Case.view_position, Review.label.label("verdict"))
    .join_from(Case, Review)
    .where(~exists().where(_amendment.amends == Review.id))
    # Its next reader may have to be blind to the verdicts so far.
    .where(~exists().where(WorklistEntry.case_id == Case.id, IS_OPEN))
)


def find_examples(session: Session, key: Any, *which: ColumnElement[bool]) -> dict[Any, Facts]:
    """By `key`, those of the cases whose readers agree on a finding and have finished."""
    rows = session.connection().execute(_STANDING.add_columns(key.label("key")).where(*which))
    found: dict[Any, Facts] = {}
    unsettled = set()
    for row in rows:
        if found.setdefault(row.key, row).verdict != row.verdict or row.verdict == "unreadable":
            unsettled.add(row.key)
    return {key: row for key, row in found.items() if key not in unsettled}


def list_marks(case: Facts) -> set[Hashable]:
    """Two cases that share one of these may be of one patient."""
    marks: set[Hashable] = {(kind, value.casefold()) for kind, value in list_identities(case)}
    if case.study_instance_uid:
        marks.add(("study", case.study_instance_uid))
    # One person has another id at each hospital.
    if case.birth_date and (words := split_name(case.patient_name or "")):
        marks.add((case.birth_date, *words[:2]))
    return marks


def list_patient_marks(session: Session, case: Case) -> set[Hashable]:
    """With those of the case's copies and conflicts, and of the patient's other radiographs."""
    is_flagged = Case.id.in_([flag.other_case_id for flag in case.flags])
    related = is_flagged | (Case.picture_sha256 == case.picture_sha256)
    if case.patient_id:
        related |= Case.patient_id == case.patient_id
    others = session.connection().execute(select(*_WHO).where(related).limit(MAX_COPIES))
    own: Any = case
    return list_marks(own).union(*map(list_marks, others))
