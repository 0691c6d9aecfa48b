"""The REST API and the page for deliveries."""

from typing import Annotated

from fastapi import Path, Query, Request, Response

from cxr_triage.accounts.access import Admin, guarded_router, page_router
from cxr_triage.accounts.audit import audit
from cxr_triage.cases.record import TheRecord
from cxr_triage.pacs.outbound import deliveries
from cxr_triage.pacs.outbound.destinations import NAME_PATTERN
from cxr_triage.pacs.outbound.schemas import (
    DeliveryPage,
    DeliveryQuery,
    DeliveryView,
    DestinationList,
    Retried,
)
from cxr_triage.pacs.peers import load_peers
from cxr_triage.web.pages import render

router = guarded_router("/api/v1", tags=["deliveries"])
pages = page_router()

DeliveryId = Annotated[int, Path(ge=1, lt=2**53)]


@pages.get("/deliveries")
def show_deliveries(request: Request, principal: Admin) -> Response:
    return render(request, "outbound/deliveries.html")


@router.get("/deliveries")
def list_deliveries(
    query: Annotated[DeliveryQuery, Query()], principal: Admin, record: TheRecord
) -> DeliveryPage:
    """Deliveries, newest first."""
    with record.database.reading() as session:
        page, cursor = deliveries.list_deliveries(session, query)
        items = [DeliveryView.model_validate(delivery) for delivery in page]
    if quoting := {item.case_id for item in items if item.answer}:  # It may name the patient.
        with record.database.writing() as session:
            audit(session, principal.actor, "delivery.listed", *quoting)
    return DeliveryPage(items=items, next=cursor)


@router.post("/deliveries/{delivery_id}/retry")
def retry_delivery(delivery_id: DeliveryId, principal: Admin, record: TheRecord) -> DeliveryView:
    """Try one that has failed or is waiting, now."""
    with record.database.writing() as session:
        return DeliveryView.model_validate(deliveries.retry(session, delivery_id, principal.actor))


@router.post("/deliveries/{delivery_id}/release")
def release_delivery(delivery_id: DeliveryId, principal: Admin, record: TheRecord) -> DeliveryView:
    """Send one that is `releasable`, having checked whose radiograph it is."""
    destinations = load_peers(record.settings).destinations
    with record.database.writing() as session:
        released = deliveries.release(session, delivery_id, destinations, principal.actor)
        return DeliveryView.model_validate(released)


@router.post("/deliveries/{delivery_id}/dismiss")
def dismiss_delivery(delivery_id: DeliveryId, principal: Admin, record: TheRecord) -> DeliveryView:
    """Give up one that has failed or is held. Later versions are still sent."""
    with record.database.writing() as session:
        dismissed = deliveries.dismiss(session, delivery_id, principal.actor)
        return DeliveryView.model_validate(dismissed)


@router.get("/destinations")
def list_destinations(principal: Admin, record: TheRecord) -> DestinationList:
    """Each destination, with what is owed to it."""
    destinations = load_peers(record.settings).destinations
    with record.database.reading() as session:
        return DestinationList(items=deliveries.summarise(session, destinations))


@router.post("/destinations/{name}/retry")
def retry_destination(
    name: Annotated[str, Path(pattern=NAME_PATTERN)], principal: Admin, record: TheRecord
) -> Retried:
    """Try all that has failed or is waiting for one destination, now."""
    deliveries.find_destination(load_peers(record.settings).destinations, name)
    with record.database.writing() as session:
        return Retried(retried=deliveries.retry_destination(session, name, principal.actor))
