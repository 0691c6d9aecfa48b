"""Erasing old cases, where the site has set how long they are kept."""

from datetime import datetime, timedelta
from itertools import batched

import structlog
from sqlalchemy import ColumnElement, and_, delete, exists, or_, select
from sqlalchemy.orm import QueryableAttribute, aliased

from cxr_triage.cases.erasure import CASES_PER_TRANSACTION, erase_cases, find_strays
from cxr_triage.cases.record import Record
from cxr_triage.cases.skipping import Skipped
from cxr_triage.cases.tables import Case, Original, Review
from cxr_triage.cases.worklist import IS_OPEN, WorklistEntry
from cxr_triage.database import now
from cxr_triage.pacs.outbound.tables import Delivery
from cxr_triage.work import check_stop, periodic

# Named this way round, so that a state added later keeps its case.
SETTLED_DELIVERIES = ("sent", "skipped", "superseded", "dismissed")

log = structlog.get_logger()


@periodic("retention", every=timedelta(days=1))
def apply_retention(record: Record) -> None:
    days, database, images = record.settings.retention_days, record.database, record.images
    database.empty_log()  # For an erasure that had to give way to a backup.
    if days is None:
        return
    cutoff = now() - timedelta(days=days)
    expired = _is_expired(cutoff)
    with database.reading() as session:
        case_ids = session.scalars(select(Case.id).where(expired)).all()
    cases = strays = 0
    for some in batched(case_ids, CASES_PER_TRANSACTION, strict=False):
        check_stop()
        cases += erase_cases(database, images, Case.id.in_(some) & expired, actor="retention")
    for sha256 in find_strays(database, images, cutoff):
        check_stop()
        images.delete(sha256)
        strays += 1
    with database.writing() as session:
        session.execute(delete(Skipped).where(Skipped.received_at < cutoff))
    log.info("retention_applied", cases=cases, strays=strays)


def _is_expired(cutoff: datetime) -> ColumnElement[bool]:
    # A study's report is made from all of its images, so one that is in use keeps the others.
    sibling = aliased(Case)
    study_in_use = exists().where(
        sibling.study_instance_uid == Case.study_instance_uid,
        or_(sibling.received_at >= cutoff, _is_in_use(sibling.id, cutoff)),
    )
    return and_(Case.received_at < cutoff, ~_is_in_use(Case.id, cutoff), ~study_in_use)


def _is_in_use(case_id: QueryableAttribute[str], cutoff: datetime) -> ColumnElement[bool]:
    holds: list[tuple[type[WorklistEntry | Delivery | Review | Original], ColumnElement[bool]]] = [
        (WorklistEntry, IS_OPEN),
        (Delivery, Delivery.state.not_in(SETTLED_DELIVERIES)),
        (Review, Review.created_at >= cutoff),
        (Original, Original.received_at >= cutoff),
    ]
    return or_(
        *(
            exists().where(table.case_id == case_id, condition).correlate_except(table)
            for table, condition in holds
        )
    )
