"""What a study's report now says, and the deliveries that a change to it calls for.

A study has one report. Were each image to have its own, a RIS that files by accession number
would show whichever came last.
"""

import uuid
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import select
from sqlalchemy.orm import Session

from cxr_triage.cases.reviews import standing_reviews
from cxr_triage.cases.studies import COMPANION_REASONS, Study, find_study
from cxr_triage.cases.tables import Case, Review
from cxr_triage.cases.worklist import is_drawn
from cxr_triage.database import now
from cxr_triage.pacs.outbound.destinations import Destination
from cxr_triage.pacs.outbound.rules import apply_rules, lock_study
from cxr_triage.pacs.outbound.sending import schedule
from cxr_triage.pacs.outbound.tables import Delivery

# A lateral view that comes first is not announced while its frontal view may be on the way.
WAIT_FOR_FRONTAL = timedelta(minutes=10)


class Content(NamedTuple):
    """The columns of a delivery that fix what it says."""

    case_id: str
    review_id: int | None = None
    awaits_reading: bool = True
    concealed: bool = False
    disputed: bool = False


def plan_deliveries(
    destinations: Sequence[Destination], session: Session, case: Case, _review: Review | None = None
) -> None:
    """The hook for a new case and for a new review."""
    lock_study(session, case)
    study = find_study(session, case)
    content = _choose_content(session, study)
    leading = next(each for each in study.cases if each.id == content.case_id)
    of_study = Delivery.case_id.in_([each.id for each in study.cases])
    known = session.scalars(select(Delivery).where(of_study).order_by(Delivery.id)).all()
    report_id = known[0].report_id if known else str(uuid.uuid4())
    created_at = due_at = now()
    is_companion = any(reason["code"] in COMPANION_REASONS for reason in leading.reasons)
    if is_companion and leading.study_instance_uid and not content.review_id:
        due_at += WAIT_FOR_FRONTAL

    for destination in destinations:
        earlier = [each for each in known if each.destination == destination.name]
        if earlier and _says(earlier[-1], content):
            if earlier[-1].state == "skipped":  # This image may have come by another door.
                _queue(session, earlier[-1], earlier[:-1], study, destination)
            continue
        waived = {code for e in earlier if e.case_id == content.case_id for code in e.waived}
        delivery = Delivery(
            created_at=created_at,
            destination=destination.name,
            report_id=report_id,
            message_id=str(uuid.uuid4()),
            version=earlier[-1].version + 1 if earlier else 1,
            waived=sorted(waived),
            due_at=due_at,
            **content._asdict(),
        )
        _queue(session, delivery, earlier, study, destination)


def _choose_content(session: Session, study: Study) -> Content:
    study = _without_spoilt_images(study)
    if verdict := study.verdict:
        agreeing = [each for each in study.cases if verdict in _list_verdicts(each)]
        case = Study(agreeing).leading
        reviews = standing_reviews(case)
        review = next(review for review in reversed(reviews) if review.label == verdict)
        disputed = len(_list_verdicts(case)) > 1
        return Content(case.id, review.id, reviews[-1].second_opinion, disputed=disputed)
    case = Study([each for each in study.cases if not each.reviews]).leading
    return Content(case.id, concealed=is_drawn(session, case.id))


def _without_spoilt_images(study: Study) -> Study:
    """An unreadable image does not speak for a study that has a repeat, or another good view."""
    rest = [case for case in study.cases if _list_verdicts(case) != {"unreadable"}]
    return Study(rest) if any(case.leaning or case.reviews for case in rest) else study


def _list_verdicts(case: Case) -> set[str]:
    return {review.label for review in standing_reviews(case)}


def _says(delivery: Delivery, content: Content) -> bool:
    return all(getattr(delivery, name) == value for name, value in content._asdict().items())


def _queue(
    session: Session,
    delivery: Delivery,
    earlier: Sequence[Delivery],
    study: Study,
    destination: Destination,
) -> None:
    delivery.trying_since = now()
    goes = apply_rules(delivery, earlier, study, destination)
    session.add(delivery)
    if goes:
        session.flush()
        schedule(session, delivery, delivery.due_at)
