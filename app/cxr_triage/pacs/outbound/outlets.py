"""The server names its destinations in the database, so that no worker goes on without them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import select
from sqlalchemy.orm import Session

from cxr_triage.cases.record import Record
from cxr_triage.database import StoreUnavailableError
from cxr_triage.pacs.outbound.destinations import Destination
from cxr_triage.pacs.outbound.sending import get_outlet
from cxr_triage.pacs.outbound.tables import Outlet


class NoPeersFileError(StoreUnavailableError):
    """As in an outage, the file in hand is not at fault and waits for another worker."""


@contextmanager
def register_outlets(destinations: Sequence[Destination], record: Record) -> Iterator[None]:
    for destination in destinations:
        with record.database.writing() as session:
            get_outlet(session, destination.name)
    yield


def require_no_outlets(session: Session) -> None:
    """For a worker that has no peers file."""
    if names := session.scalars(select(Outlet.destination).order_by(Outlet.destination)).all():
        raise NoPeersFileError(
            "invalid_setting",
            f"The server has sent or sends results to {', '.join(names)}, and this worker's cases "
            "would get no delivery. Give it the server's CXR_TRIAGE_PEERS_FILE, or an empty file "
            "if the server no longer has one.",
        )
