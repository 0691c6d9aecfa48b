"""The jobs that send what is due, one delivery at a time to each destination.

Whoever sets a time to try at also enqueues a job for it, in the same transaction. A job sends all
that is due to its destination, so most of those behind it find nothing to do.
"""

import math
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import structlog
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.cases.queries import get_case
from cxr_triage.cases.record import Record
from cxr_triage.cases.studies import find_study
from cxr_triage.cases.tables import Case
from cxr_triage.database import lock, now
from cxr_triage.errors import CxrTriageError
from cxr_triage.pacs.outbound import channels
from cxr_triage.pacs.outbound.destinations import Destination
from cxr_triage.pacs.outbound.errors import NoAnswerError, PeerError, RefusedError, UnavailableError
from cxr_triage.pacs.outbound.report import Report
from cxr_triage.pacs.outbound.rules import apply_rules, find_earlier, lock_study
from cxr_triage.pacs.outbound.tables import Delivery, Outlet
from cxr_triage.pacs.peers import load_peers
from cxr_triage.work import Queue, check_stop, job

GIVE_UP_AFTER = timedelta(days=7)
SHORTEST_WAIT = timedelta(seconds=5)
LONGEST_WAIT_IN_OUTAGE = timedelta(minutes=5)
LONGEST_WAIT = timedelta(hours=1)
# An attempt connects, writes and reads, each within the destination's timeout.
TIMEOUTS_TO_SETTLE = 4

DELIVERIES = Queue("deliveries", concurrency=1, exclusive=True)

log = structlog.get_logger()


@job("deliver", DELIVERIES)
def deliver(record: Record, outlet_id: int, due_ms: int) -> None:
    # The job is told its time, lest a worker whose clock is slow find that nothing is due yet.
    at = max(now(), datetime.fromtimestamp(due_ms / 1000, UTC))
    destination = None
    while due := _find_due(record, outlet_id, at):
        check_stop()
        delivery_id, name = due
        try:
            destination = destination or _load_destination(record, name)
        except UnavailableError as error:
            _record_failure(record, delivery_id, error, arrived_before=None)
        else:
            _attempt(record, delivery_id, destination, at)
        at = now()
    _wake_after_unfinished_attempt(record, outlet_id, at)


def _load_destination(record: Record, name: str) -> Destination:
    """Afresh for each job, so that a mended address or password needs no restart."""
    try:
        destinations = load_peers(record.settings).destinations
    except CxrTriageError as error:
        raise UnavailableError(error.code, error.message) from None
    if found := next((each for each in destinations if each.name == name), None):
        return found
    raise UnavailableError("unknown_destination", f"The peers file does not name {name}.")


def _wake_after_unfinished_attempt(record: Record, outlet_id: int, at: datetime) -> None:
    """Its worker is dead or slow. This job may be the rerun of that one's, and so the last."""
    unfinished = (
        select(Delivery.due_at)
        .join(Outlet, Outlet.destination == Delivery.destination)
        .where(Outlet.id == outlet_id, Delivery.state == "waiting")
        .where(Delivery.due_at > at, Delivery.due_at == Delivery.unsettled_until)
    )
    with record.database.reading() as session:
        due_at = session.scalar(unfinished.order_by(Delivery.due_at).limit(1))
    if due_at:
        with record.database.writing() as session:
            _wake(session, session.get_one(Outlet, outlet_id), due_at)


def schedule(session: Session, delivery: Delivery, at: datetime) -> None:
    delivery.due_at = at
    _wake(session, get_outlet(session, delivery.destination), at)


def get_outlet(session: Session, name: str) -> Outlet:
    named = select(Outlet).filter_by(destination=name)
    if outlet := session.scalar(named):
        return outlet
    lock(session, f"outlet {name}")
    outlet = session.scalar(named) or Outlet(destination=name)
    session.add(outlet)
    session.flush()
    return outlet


def _wake(session: Session, outlet: Outlet, at: datetime) -> None:
    due_ms, delay = math.floor(at.timestamp() * 1000) + 1, (at - now()).total_seconds()
    deliver.enqueue(session, outlet.id, due_ms, delay=delay, lane=outlet.destination)


def _find_due(record: Record, outlet_id: int, at: datetime) -> tuple[int, str] | None:
    with record.database.reading() as session:
        outlet = session.get_one(Outlet, outlet_id)
        if outlet.retry_at and outlet.retry_at > at:
            return None
        waiting = select(Delivery.id).filter_by(destination=outlet.destination, state="waiting")
        first = waiting.where(Delivery.due_at <= at).order_by(Delivery.due_at).limit(1)
        return (found, outlet.destination) if (found := session.scalar(first)) else None


class _Claim(NamedTuple):
    report: Report
    arrived_before: bool


def _attempt(record: Record, delivery_id: int, destination: Destination, at: datetime) -> None:
    claim = _claim(record, delivery_id, destination, at)
    if claim is None:
        return
    try:
        channels.send(destination, claim.report, record.images)
    except Exception as raised:
        _record_failure(record, delivery_id, _explain(raised), claim.arrived_before)
        return
    with record.database.writing() as session:
        if delivery := lock_delivery(session, delivery_id):
            delivery.move("sent")
            delivery.sent_at, delivery.unsettled_until = now(), None
            detail = f"{delivery.status}, version {delivery.version}"
            actor = f"destination:{destination.name}"
            audit(session, actor, "result.sent", delivery.case_id, detail=detail)
        get_outlet(session, destination.name).end_outage()
    log.info("delivery_sent", destination=destination.name, delivery=delivery_id)


def lock_delivery(session: Session, delivery_id: int) -> Delivery | None:
    """None if it has been erased."""
    case = session.scalar(select(Case).join(Delivery).where(Delivery.id == delivery_id))
    if case is None:
        return None
    lock_study(session, case)
    session.expire_all()  # Whatever was read before the lock may have changed.
    return session.get(Delivery, delivery_id, with_for_update=True)


def _claim(
    record: Record, delivery_id: int, destination: Destination, at: datetime
) -> _Claim | None:
    with record.database.writing() as session:
        delivery = lock_delivery(session, delivery_id)
        if delivery is None or delivery.state != "waiting" or delivery.due_at > at:
            return None
        case = get_case(session, delivery.case_id)
        earlier = find_earlier(session, delivery)
        if not apply_rules(delivery, earlier, find_study(session, case), destination):
            return None
        settled_at = max((e.unsettled_until for e in earlier if e.unsettled_until), default=None)
        if settled_at and settled_at > now():
            schedule(session, delivery, settled_at)
            return None
        report = _build_report(record, delivery, case, earlier)
        claim = _Claim(report, delivery.may_have_arrived)
        # Written first, since the process may die between the sending and the answer.
        delivery.attempts += 1
        delivery.may_have_arrived = True
        settling = timedelta(seconds=TIMEOUTS_TO_SETTLE * destination.timeout_seconds)
        # Not due meanwhile, or a worker that took this one for lost would send it too.
        delivery.due_at = delivery.unsettled_until = now() + settling
        return claim


def _build_report(
    record: Record, delivery: Delivery, case: Case, earlier: Sequence[Delivery]
) -> Report:
    _ = case.saliency  # Deferred, and needed after the session has closed.
    return Report(
        id=uuid.UUID(delivery.report_id),
        message_id=uuid.UUID(delivery.message_id),
        version=delivery.version,
        status=delivery.status,
        issued_at=delivery.created_at.astimezone(record.settings.time_zone),
        case=case,
        review=next((r for r in case.reviews if r.id == delivery.review_id), None),
        awaits_reading=delivery.awaits_reading,
        concealed=delivery.concealed,
        disputed=delivery.disputed,
        replaces=tuple(uuid.UUID(e.message_id) for e in earlier if e.may_have_arrived),
    )


def _explain(raised: Exception) -> PeerError:
    if isinstance(raised, PeerError):
        return raised
    log.error("delivery_error", exc_info=raised)
    if isinstance(raised, CxrTriageError):
        return PeerError(raised.code, raised.message)
    message = "The message could not be written, or its answer read. The log has the place."
    return PeerError("internal_error", message)


def _record_failure(
    record: Record, delivery_id: int, error: PeerError, arrived_before: bool | None
) -> None:
    """`arrived_before` is None if no attempt was made."""
    with record.database.writing() as session:
        delivery = lock_delivery(session, delivery_id)
        if delivery is None:
            return
        name = delivery.destination
        if arrived_before is not None:
            delivery.may_have_arrived = arrived_before or error.may_have_arrived
            if not (arrived_before or isinstance(error, NoAnswerError)):
                delivery.unsettled_until = None
        is_outage = isinstance(error, UnavailableError | NoAnswerError)
        if delivery.state == "waiting":
            is_old = now() - delivery.trying_since > GIVE_UP_AFTER
            gives_up = is_old or isinstance(error, RefusedError)
            delivery.move(
                "failed" if gives_up else "waiting", error.code, error.message, error.answer
            )
            if is_outage:
                # Behind the others, in case the fault is its own after all.
                delivery.due_at = now()
            elif not gives_up:
                schedule(session, delivery, _back_off(delivery.trying_since, LONGEST_WAIT))
        if is_outage:
            _note_outage(session, get_outlet(session, name), error)
        else:
            get_outlet(session, name).end_outage()
    log.warning("delivery_failed", destination=name, delivery=delivery_id, code=error.code)


def _note_outage(session: Session, outlet: Outlet, error: PeerError) -> None:
    outlet.down_since = outlet.down_since or now()
    outlet.retry_at = _back_off(outlet.down_since, LONGEST_WAIT_IN_OUTAGE)
    outlet.code, outlet.message = error.code, error.message
    _wake(session, outlet, outlet.retry_at)
    session.execute(
        update(Delivery)
        .filter_by(destination=outlet.destination, state="waiting")
        .where(Delivery.trying_since < now() - GIVE_UP_AFTER)
        .values(state="failed", code=error.code, message=error.message)
    )


def _back_off(since: datetime, longest: timedelta) -> datetime:
    """As long again as it has been failing, so each wait is twice the last."""
    return now() + min(max(now() - since, SHORTEST_WAIT), longest)
