"""Erasing one patient: finding what is theirs, and no one else's."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from itertools import batched
from typing import Annotated, Any, Self
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator
from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.batches.tables import Batch, BatchFile
from cxr_triage.cases.erasure import CASES_PER_TRANSACTION, erase_cases, find_strays
from cxr_triage.cases.images import ImageStore, name_of
from cxr_triage.cases.tables import Case
from cxr_triage.database import Database, now
from cxr_triage.errors import CxrTriageError
from cxr_triage.imaging import ImageError, read_header

# A younger file without a case may be one whose case is about to be committed.
STRAY_AFTER = timedelta(minutes=10)
SHORTEST_TELLING_WORD = 3
# Sites reuse each other's patient ids. These tell two bearers of one id apart.
TRAITS = {"issuer_of_patient_id": "issuers", "birth_date": "birth dates"}

Text = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=255, pattern=r"^[^\x00]*$"),
]


class Subject(BaseModel):
    """A patient, or cases that name nobody."""

    model_config = ConfigDict(extra="forbid")

    patient_id: Text | None = None
    issuer_of_patient_id: Text | None = Field(default=None, description="Narrows `patient_id`.")
    birth_date: date | None = Field(default=None, description="Narrows `patient_id`.")
    case_ids: list[UUID] = Field(default=[], max_length=1000)

    @model_validator(mode="after")
    def _check_one_way(self) -> Self:
        if bool(self.patient_id) == bool(self.case_ids):
            raise ValueError("give either a patient id or case ids")
        if self.case_ids and any(getattr(self, trait) for trait in TRAITS):
            raise ValueError("an issuer or a birth date goes with a patient id")
        return self

    def is_named_by(self, facts: Any) -> bool:
        return facts.patient_id == self.patient_id and all(
            getattr(self, trait) in (None, getattr(facts, trait)) for trait in TRAITS
        )


def find_cases(session: Session, subject: Subject, *, actor: str) -> tuple[list[Case], list[Case]]:
    """The subject's cases, and the others that bear the same patient id."""
    cases, others = _find_cases(session, subject)
    audit(session, actor, "erasure.previewed", *(case.id for case in cases + others))
    return cases, others


def _find_cases(session: Session, subject: Subject) -> tuple[list[Case], list[Case]]:
    if subject.case_ids:
        wanted = {str(case_id) for case_id in subject.case_ids}
        cases = list(session.scalars(select(Case).where(Case.id.in_(wanted))))
        if unknown := wanted - {case.id for case in cases}:
            raise CxrTriageError(
                "case_not_found", f"No case has the id {min(unknown)}.", status=404
            )
        return cases, []
    with_id = select(Case).filter_by(patient_id=subject.patient_id).order_by(Case.received_at)
    bearers = session.scalars(with_id).all()
    cases = [case for case in bearers if subject.is_named_by(case)]
    for trait, plural in TRAITS.items():
        if (count := len({getattr(case, trait) for case in cases} - {None})) > 1:
            message = f"Cases with this patient id have {count} {plural}. Say which is meant."
            raise CxrTriageError("ambiguous_patient", message, status=409)
    # A PNG export names nobody, and is still this patient's picture.
    copies = select(Case).where(Case.picture_sha256.in_({case.picture_sha256 for case in cases}))
    cases += [
        case for case in session.scalars(copies) if not (case.patient_id or case.patient_name)
    ]
    return cases, [case for case in bearers if not subject.is_named_by(case)]


def count_running_batches(session: Session) -> int:
    """Each holds its upload, which may have the patient's images, until it ends."""
    return session.scalar(select(func.count()).where(Batch.status == "running")) or 0


def erase_subject(
    database: Database, images: ImageStore, subject: Subject, cases: Sequence[Case], *, actor: str
) -> int:
    """Erase the cases that `find_cases` gave. Returns the number of stray files that went too."""
    with database.writing() as session:
        _forget_file_names(session, subject, cases)
    # Last first: after a crash, a copy that names nobody could not be found without its source.
    remaining = (case.id for case in reversed(cases))
    for some in batched(remaining, CASES_PER_TRANSACTION, strict=False):
        erase_cases(database, images, Case.id.in_(some), actor=actor)
    strays = 0
    for sha256 in find_strays(database, images, now() - STRAY_AFTER) if subject.patient_id else ():
        if _names_subject(images, sha256, subject):
            images.delete(sha256)
            strays += 1
    with database.writing() as session:
        audit(session, actor, "erasure.completed", detail=f"{len(cases)} cases, {strays} strays")
    database.empty_log()
    return strays


def _forget_file_names(session: Session, subject: Subject, cases: Sequence[Case]) -> None:
    """A batch's failed and skipped files have no case to be erased with, and may bear a name."""
    words = {subject.patient_id}
    for case in cases:
        words |= {case.patient_id, case.accession_number, case.study_instance_uid}
        words |= set(re.findall(r"\w+", case.patient_name or ""))
    for word in words:
        if word and len(word) >= SHORTEST_TELLING_WORD:
            telling = BatchFile.name.icontains(word, autoescape=True)
            unjudged = update(BatchFile).where(BatchFile.case_id.is_(None), telling)
            session.connection().execute(unjudged.values(name=None))


def _names_subject(images: ImageStore, sha256: str, subject: Subject) -> bool:
    with suppress(ImageError):
        return subject.is_named_by(read_header(images.read(name_of(sha256)) or b""))
    return False
