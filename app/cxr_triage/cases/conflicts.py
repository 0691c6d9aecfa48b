"""How a new radiograph stands to the stored ones: a resend, a conflict, or a stranger."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Row, bindparam, or_, select
from sqlalchemy.orm import Session

from cxr_triage.cases.tables import Case, Flag
from cxr_triage.imaging.dicom.image import decode_dicom

FLAG_MESSAGES = {
    "uid_conflict": "Another case has this SOP Instance UID with other pixels.",
    "patient_conflict": "Another case has this radiograph under another patient.",
    "study_conflict": "Another case has this image under another Study Instance UID.",
    "accession_conflict": "Another case has this image under another accession number.",
}

# A faulty device can give every image one UID, and each comparison decodes two whole files.
MAX_SUSPECTS = 3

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
        Case.study_instance_uid,
        Case.accession_number,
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


def choose_suspects(case: Case, relatives: Sequence[Relative]) -> list[Relative]:
    """Those with the same UID, whose pixels are worth comparing: the likeliest resend first."""
    suspects = [other for other in reversed(relatives) if _same_uid(case, other)]
    suspects.sort(
        key=lambda other: (filed_alike(case, other), case.picture_sha256 == other.picture_sha256),
        reverse=True,
    )
    return suspects[:MAX_SUSPECTS]


def have_same_pixels(one: bytes, other: bytes) -> bool:
    """Whether two DICOM files hold exactly the same values, whatever their syntax or window."""
    first, second = (decode_dicom(data, reduce=False) for data in (one, other))
    if np.array_equal(first.frame.samples, second.frame.samples):
        return True
    # Compression drops stray bits above Bits Stored, which were never part of the picture.
    return np.array_equal(first.render_full_depth().pixels, second.render_full_depth().pixels)


def flag_conflicts(
    session: Session, case: Case, relatives: Sequence[Relative], same_pixels: Mapping[str, bool]
) -> list[Flag]:
    """Flag a new case and the oldest that it conflicts with. Returns the new case's flags."""
    conflicts: dict[str, str] = {}
    for other in relatives:
        if code := _conflict(case, other, same_pixels.get(other.id, False)):
            conflicts.setdefault(code, other.id)
    flags = []
    for code, other_id in sorted(conflicts.items()):
        flags.append(Flag(case_id=case.id, code=code, other_case_id=other_id))
        if session.get(Flag, (other_id, code)) is None:
            session.add(Flag(case_id=other_id, code=code, other_case_id=case.id))
    session.add_all(flags)
    return flags


def _conflict(case: Case, other: Relative, same_pixels: bool) -> str | None:
    if _same_uid(case, other):
        return _find_move(case, other) if same_pixels else "uid_conflict"
    # A PNG export of a radiograph names nobody, and so contradicts nobody.
    both_named = all(side.patient_id or side.patient_name for side in (case, other))
    return "patient_conflict" if both_named and not same_patient(case, other) else None


def filed_alike(case: Case, other: Relative) -> bool:
    """Whether a result for one would reach the patient, study and order of the other."""
    return _find_move(case, other) is None


def _find_move(case: Case, other: Relative) -> str | None:
    """The conflict for the widest of those that differs."""
    if not same_patient(case, other):
        return "patient_conflict"
    if case.study_instance_uid != other.study_instance_uid:
        return "study_conflict"
    accessions = {case.accession_number, other.accession_number} - {None}
    return "accession_conflict" if len(accessions) > 1 else None


def _same_uid(case: Case, other: Relative) -> bool:
    return case.sop_instance_uid is not None and case.sop_instance_uid == other.sop_instance_uid


def same_patient(case: Case, other: Relative) -> bool:
    """Archives correct names and add issuers; the id is what says who it is."""
    if case.patient_id is None and other.patient_id is None:
        return bool(case.patient_name == other.patient_name)
    issuers = {case.issuer_of_patient_id, other.issuer_of_patient_id} - {None}
    return case.patient_id == other.patient_id and len(issuers) < 2
