"""How a new radiograph stands to the stored ones: a resend, a conflict, or a stranger."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlalchemy import Row, bindparam, or_, select
from sqlalchemy.orm import Session

from cxr_triage.cases.tables import Case, Flag
from cxr_triage.imaging import read_radiograph

FLAG_MESSAGES = {
    "uid_conflict": "Another case has this SOP Instance UID with other pixels.",
    "patient_conflict": "Another case has this radiograph under another patient.",
}

Relative = Row[*tuple[Any, ...]]

_RELATIVES = (
    select(
        Case.id,
        Case.sha256,
        Case.picture_sha256,
        Case.sop_instance_uid,
        Case.patient_id,
        Case.issuer_of_patient_id,
        Case.patient_name,
    )
    .where(
        or_(Case.sop_instance_uid == bindparam("uid"), Case.picture_sha256 == bindparam("picture"))
    )
    .order_by(Case.received_at, Case.id)
)


def find_relatives(session: Session, case: Case) -> Sequence[Relative]:
    """The stored cases that share this one's UID or its picture, oldest first."""
    values = {"uid": case.sop_instance_uid, "picture": case.picture_sha256}
    return session.connection().execute(_RELATIVES, values).all()


def may_be_resend(case: Case, other: Relative) -> bool:
    """The same instance of the same patient: a resend, if the pixels are the same too."""
    return _same_uid(case, other) and _same_patient(case, other)


def have_same_pixels(one: bytes, other: bytes) -> bool:
    return np.array_equal(read_radiograph(one).pixels, read_radiograph(other).pixels)


def flag_conflicts(session: Session, case: Case, relatives: Sequence[Relative]) -> list[Flag]:
    """Flag a new case and the oldest that it conflicts with. Returns the new case's flags."""
    conflicts: dict[str, str] = {}
    for other in relatives:
        if code := _conflict(case, other):
            conflicts.setdefault(code, other.id)
    flags = []
    for code, other_id in sorted(conflicts.items()):
        flags.append(Flag(case_id=case.id, code=code, other_case_id=other_id))
        if session.get(Flag, (other_id, code)) is None:
            session.add(Flag(case_id=other_id, code=code, other_case_id=case.id))
    session.add_all(flags)
    return flags


def _conflict(case: Case, other: Relative) -> str | None:
    if _same_uid(case, other):
        same_picture = case.picture_sha256 == other.picture_sha256
        moved = same_picture and not _same_patient(case, other)
        return "patient_conflict" if moved else "uid_conflict"
    # A PNG export of a radiograph names nobody, and so contradicts nobody.
    both_named = all(side.patient_id or side.patient_name for side in (case, other))
    return "patient_conflict" if both_named and not _same_patient(case, other) else None


def _same_uid(case: Case, other: Relative) -> bool:
    return case.sop_instance_uid is not None and case.sop_instance_uid == other.sop_instance_uid


def _same_patient(case: Case, other: Relative) -> bool:
    """Archives correct names and add issuers; the id is what says who it is."""
    if case.patient_id is None and other.patient_id is None:
        return bool(case.patient_name == other.patient_name)
    issuers = {case.issuer_of_patient_id, other.issuer_of_patient_id} - {None}
    return case.patient_id == other.patient_id and len(issuers) < 2
