"""From whom the model's result is withheld, and whether a reader can have seen it."""

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.accounts.tables import AuditEvent
from cxr_triage.cases.tables import Case, Review
from cxr_triage.cases.worklist import Cause, WorklistEntry
from cxr_triage.database import lock
from cxr_triage.errors import CxrTriageError
from cxr_triage.review.tables import BlindReader

# A conflict's twin may be in the sample, and the same pixels give the same result. A second
# read is to be swayed neither by the first nor by the model that doubts it.
BLIND_CAUSES = (Cause.BLIND_SAMPLE, Cause.IDENTITY_CONFLICT, Cause.SECOND_READ)

# A faulty device can send one blank picture under countless UIDs.
MAX_COPIES = 1000

# Any other action in the audit trail, a later release's too, counts as having shown the result.
SHOWS_NO_RESULT = {
    "audit.exported",
    "audit.searched",
    "case.listed_blind",
    "case.viewed_blind",
    "case.taken_over",
    "image.viewed",
    "thumbnail.viewed",
    "original.viewed",
    "review.created",
}


def in_blind_mode(session: Session, actor: str) -> bool:
    return session.get(BlindReader, actor) is not None


def set_blind_mode(session: Session, actor: str, on: bool) -> None:
    lock(session, actor)
    session.execute(delete(BlindReader).filter_by(actor=actor))
    if on:
        session.add(BlindReader(actor=actor))
    audit(session, actor, "blind_mode.started" if on else "blind_mode.ended")


def is_withheld(case: Case, entry: WorklistEntry | None, actor: str, blind_mode: bool) -> bool:
    """`entry` is the case's open one. Other readers' verdicts are withheld with the result."""
    blind = blind_mode or (entry is not None and entry.cause in BLIND_CAUSES)
    return blind and all(review.reviewer != actor for review in case.reviews)


def may_have_seen_result(session: Session, case: Case, actor: str) -> bool:
    """By the audit trail, on any page or route, for this case or a copy of its radiograph."""
    is_copy = Case.picture_sha256 == case.picture_sha256
    is_flagged = Case.id.in_([flag.other_case_id for flag in case.flags])
    copies = select(Case.id, Case.door).where(is_copy | is_flagged).limit(MAX_COPIES)
    doors = {case.id: case.door, **dict(session.execute(copies).all())}
    # The actor is matched here: given it, SQLite would read all of that actor's events.
    events = select(AuditEvent.case_id, AuditEvent.actor, AuditEvent.action)
    shown = {
        action
        for case_id, who, action in session.execute(events.where(AuditEvent.case_id.in_(doors)))
        # Of the ways in, only the API answers the sender with the result.
        if who == actor and (action != "case.created" or doors[str(case_id)] == "api")
    }
    return not shown <= SHOWS_NO_RESULT


def check_blind_flag(session: Session, case: Case, review: Review) -> None:
    """Holds for the REST API too. A key stands for a system, whose readers only it can know."""
    is_persons_claim = review.blind and review.reviewer.startswith("user:")
    if is_persons_claim and may_have_seen_result(session, case, review.reviewer):
        message = "The model's result has been shown to you, so this review cannot be blind."
        raise CxrTriageError("not_blind", message, status=409)
