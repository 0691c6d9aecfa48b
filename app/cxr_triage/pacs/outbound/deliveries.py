"""What an admin sees of the deliveries, and does about those that are stuck."""

from collections.abc import Sequence
from typing import get_args

from sqlalchemy import SQLColumnExpression, func, select, update
from sqlalchemy.orm import Session

from cxr_triage.accounts.audit import audit
from cxr_triage.cases.queries import get_case
from cxr_triage.cases.studies import find_study
from cxr_triage.database import now
from cxr_triage.errors import CxrTriageError
from cxr_triage.pacs.outbound.destinations import Destination
from cxr_triage.pacs.outbound.rules import WAIVABLE, apply_rules, find_earlier
from cxr_triage.pacs.outbound.schemas import DeliveryQuery, DestinationView, OutageView
from cxr_triage.pacs.outbound.sending import get_outlet, lock_delivery, schedule
from cxr_triage.pacs.outbound.tables import Delivery, Outlet, State

OPEN_STATES = ("waiting", "failed", "held")


def list_deliveries(session: Session, query: DeliveryQuery) -> tuple[list[Delivery], int | None]:
    """One page, newest first, and the cursor of the next."""
    statement = select(Delivery).order_by(Delivery.id.desc()).limit(query.limit + 1)
    destination: SQLColumnExpression[str] = Delivery.destination
    state: SQLColumnExpression[str] = Delivery.state
    if query.case_id:
        statement = statement.filter_by(case_id=str(query.case_id))
        # Concatenation keeps the planner on the index of the case, which has few.
        destination, state = destination + "", state + ""
    if query.destination:
        statement = statement.where(destination == query.destination)
    if query.cursor:
        statement = statement.where(Delivery.id < query.cursor)
    # A state at a time, so that each part is one run of an index.
    states = query.state or (get_args(State) if query.destination else ())
    parts = [statement.where(state == one) for one in set(states)] or [statement]
    found = sorted((row for part in parts for row in session.scalars(part)), key=lambda r: -r.id)
    page = found[: query.limit]
    return page, page[-1].id if len(found) > len(page) else None


def count_open(session: Session) -> dict[tuple[str, str], int]:
    """Deliveries that are waiting, failed or held, by destination and state."""
    columns = Delivery.destination, Delivery.state
    counts = select(*columns, func.count()).where(Delivery.state.in_(OPEN_STATES))
    rows = session.execute(counts.group_by(*reversed(columns)))
    return {(name, state): count for name, state, count in rows}


def summarise(session: Session, destinations: Sequence[Destination]) -> list[DestinationView]:
    counts = count_open(session)
    down = select(Outlet).where(Outlet.down_since.is_not(None))
    outages = {outlet.destination: outlet for outlet in session.scalars(down)}
    named = {destination.name: destination for destination in destinations}
    views = []
    for name in dict.fromkeys([*named, *sorted(name for name, _ in counts)]):
        sent = select(Delivery.sent_at).filter_by(destination=name, state="sent")
        views.append(
            DestinationView(
                name=name,
                kind=named[name].kind if name in named else None,
                address=named[name].address if name in named else None,
                last_sent_at=session.scalar(sent.order_by(Delivery.due_at.desc()).limit(1)),
                outage=OutageView.model_validate(outages[name]) if name in outages else None,
                **{state: counts.get((name, state), 0) for state in OPEN_STATES},
            )
        )
    return views


def retry(session: Session, delivery_id: int, actor: str) -> Delivery:
    delivery = _get_delivery(session, delivery_id, "retried", ("failed", "waiting"))
    if delivery.state == "failed":
        delivery.state, delivery.trying_since = "waiting", now()
    _send_now(session, delivery)
    audit(session, actor, "delivery.retried", delivery.case_id, detail=delivery.destination)
    return delivery


def retry_destination(session: Session, name: str, actor: str) -> int:
    """All that has failed or is backing off. A lateral view goes on waiting for its frontal."""
    stuck = (
        update(Delivery)
        .filter_by(destination=name)
        .where(Delivery.state.in_(("failed", "waiting")))
        .where((Delivery.code.is_not(None)) | (Delivery.due_at <= now()))
        .values(state="waiting", due_at=now(), trying_since=now())
    )
    deliveries = session.scalars(stuck.returning(Delivery.id)).all()
    if deliveries:
        _send_now(session, session.get_one(Delivery, deliveries[0]))
        audit(session, actor, "destination.retried", detail=name)
    return len(deliveries)


def release(
    session: Session, delivery_id: int, destinations: Sequence[Destination], actor: str
) -> Delivery:
    """Set aside the doubt that stopped it, for this version and the case's later ones."""
    delivery = _get_delivery(session, delivery_id, "released", ("held", "skipped"))
    if delivery.code not in WAIVABLE:
        raise CxrTriageError("not_releasable", delivery.message or "", status=409)
    destination = find_destination(destinations, delivery.destination)
    detail = f"{delivery.destination}: {delivery.code}"
    audit(session, actor, "delivery.released", delivery.case_id, detail=detail)
    delivery.waived, delivery.trying_since = [*delivery.waived, delivery.code], now()
    study = find_study(session, get_case(session, delivery.case_id))
    if apply_rules(delivery, find_earlier(session, delivery), study, destination):
        _send_now(session, delivery)
    return delivery


def dismiss(session: Session, delivery_id: int, actor: str) -> Delivery:
    delivery = _get_delivery(session, delivery_id, "dismissed", ("failed", "held"))
    delivery.move("dismissed", message=delivery.message)
    audit(session, actor, "delivery.dismissed", delivery.case_id, detail=delivery.destination)
    return delivery


def find_destination(destinations: Sequence[Destination], name: str) -> Destination:
    for destination in destinations:
        if destination.name == name:
            return destination
    names = ", ".join(destination.name for destination in destinations) or "none"
    message = f"The peers file has no destination of that name. It has: {names}."
    raise CxrTriageError("destination_not_found", message, status=404)


def _get_delivery(
    session: Session, delivery_id: int, verb: str, states: tuple[str, ...]
) -> Delivery:
    delivery = lock_delivery(session, delivery_id)
    if delivery is None:
        raise CxrTriageError("delivery_not_found", "No delivery has this id.", status=404)
    if delivery.state not in states:
        message = f"It is {delivery.state}; only one that is {' or '.join(states)} can be {verb}."
        raise CxrTriageError("wrong_state", message, status=409)
    return delivery


def _send_now(session: Session, delivery: Delivery) -> None:
    schedule(session, delivery, now())
    get_outlet(session, delivery.destination).retry_at = None
