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

from cxr_triage.cases.studies import Study, find_study, is_companion
from cxr_triage.cases.tables import Case, Review
from cxr_triage.cases.worklist import Cause, WorklistEntry, find_open_entry, is_drawn
from cxr_triage.database import now
from cxr_triage.pacs.outbound.destinations import Destination
from cxr_triage.pacs.outbound.rules import AFTER_FINAL, apply_rules, lock_study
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
    if is_companion(leading) and leading.study_instance_uid and not content.review_id:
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
    if verdict := study.verdict:
        return Content(
            verdict.case.id, verdict.review.id, not verdict.final, disputed=verdict.disputed
        )
    case = Study([each for each in study.cases if not each.reviews]).leading
    return Content(case.id, concealed=is_drawn(session, case.id))


def _says(delivery: Delivery, content: Content) -> bool:
    if delivery.may_have_arrived and not delivery.awaits_reading:
        # A lateral view that comes after the final report corrects nothing until it is read.
        content = content._replace(awaits_reading=False)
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
    elif delivery.code == AFTER_FINAL and not find_open_entry(session, delivery.case_id):
        # A prediction is on no worklist, so the reading that it is held for would never come.
        case = session.get_one(Case, delivery.case_id)
        session.add(
            WorklistEntry(
                case_id=case.id,
                cause=Cause.AFTER_FINAL.value,
                priority=case.priority,
                listed_at=now(),
            )
        )
