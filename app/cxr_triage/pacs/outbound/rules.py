"""Whether a delivery may go, and as what. Applied when it is written, released and sent."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from cxr_triage.cases.conflicts import FLAG_MESSAGES
from cxr_triage.cases.reviews import standing_reviews
from cxr_triage.cases.studies import Study
from cxr_triage.cases.tables import Case
from cxr_triage.database import lock
from cxr_triage.pacs.outbound.destinations import Destination
from cxr_triage.pacs.outbound.tables import Delivery

AFTER_FINAL, CONFLICT, OTHER_DOOR = "after_final", "identity_conflict", "other_door"
WAIVABLE = (CONFLICT, OTHER_DOOR)

_DICOM_IDENTITY = {
    "study_instance_uid": "Study Instance UID",
    "series_instance_uid": "Series Instance UID",
    "sop_instance_uid": "SOP Instance UID",
    "sop_class_uid": "SOP Class UID",
}
_PATIENT_IDENTITY = {"patient_id": "Patient ID"}
_NEEDED = {
    "cstore": _DICOM_IDENTITY,
    "stow": _DICOM_IDENTITY,
    "fhir": _PATIENT_IDENTITY,
    "hl7": _PATIENT_IDENTITY,
    "webhook": {},
}


def lock_study(session: Session, case: Case) -> None:
    """Whoever changes a study's deliveries takes turns."""
    lock(session, f"deliveries {case.study_instance_uid or case.id}")


def find_earlier(session: Session, delivery: Delivery) -> Sequence[Delivery]:
    same = select(Delivery).filter_by(report_id=delivery.report_id).order_by(Delivery.version)
    return [
        other
        for other in session.scalars(same)
        if other.destination == delivery.destination and other.version < delivery.version
    ]


def apply_rules(
    delivery: Delivery, earlier: Sequence[Delivery], study: Study, destination: Destination
) -> bool:
    """Set its status and state, and supersede what it replaces. True if it is to be sent."""
    case = next(case for case in study.cases if case.id == delivery.case_id)
    follows_verdict = any(e.may_have_arrived and e.status != "preliminary" for e in earlier)
    if not delivery.may_have_arrived:  # Otherwise it must stay the same message.
        if delivery.review_id and follows_verdict:
            delivery.status = "corrected"
        else:
            delivery.status = "preliminary" if delivery.awaits_reading else "final"

    needed = _NEEDED[destination.kind]
    missing = [name for field, name in needed.items() if getattr(case, field) is None]
    by_door = any(other.door in destination.doors for other in study.cases)
    if delivery.review_id not in (None, *(review.id for review in standing_reviews(case))):
        delivery.move("superseded")
    elif missing:
        message = f"The image has no {missing[0]}, so a result could not be filed with it."
        delivery.move("skipped", "no_identity", message)
    elif delivery.status == "preliminary" and follows_verdict:
        message = (
            "This image came after the study's final result, which the model may not overrule. "
            "It is on the worklist, and its verdict will be sent."
        )
        delivery.move("held", AFTER_FINAL, message)
    elif delivery.status == "preliminary" and not destination.preliminary:
        delivery.move("skipped", "verdicts_only", "This destination takes only final results.")
    elif not by_door and OTHER_DOOR not in delivery.waived:
        message = (
            f"It came by {case.door}, which is not among this destination's `doors`: its patient "
            "id may be another hospital's."
        )
        delivery.move("skipped", OTHER_DOOR, message)
    elif case.flags and CONFLICT not in delivery.waived:
        doubts = " ".join(FLAG_MESSAGES[flag.code] for flag in case.flags)
        delivery.move(
            "held", CONFLICT, f"{doubts} Check both cases; the other's result may have gone."
        )
    elif delivery.state != "waiting":
        delivery.move("waiting")

    goes = delivery.state == "waiting"
    for other in earlier:
        # While this one is kept back, an earlier warning may still go, but no earlier `normal`.
        is_stale = goes or other.state in ("held", "skipped") or _says_normal(other, study)
        if is_stale and other.state != "sent":
            other.move("superseded")
    return goes


def _says_normal(delivery: Delivery, study: Study) -> bool:
    if delivery.review_id:
        reviews = (review for case in study.cases for review in case.reviews)
        return any(each.id == delivery.review_id and each.label == "normal" for each in reviews)
    return any(case.id == delivery.case_id and case.label == "normal" for case in study.cases)
