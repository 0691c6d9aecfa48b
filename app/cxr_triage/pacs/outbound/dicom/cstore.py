"""Storing results by C-STORE."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

from pydicom import Dataset, uid
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.pdu import A_ASSOCIATE_RJ
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from cxr_triage.pacs.outbound.destinations import CStoreDestination
from cxr_triage.pacs.outbound.dicom.instance import SOP_CLASSES
from cxr_triage.pacs.outbound.dicom.status import check_status
from cxr_triage.pacs.outbound.errors import UnavailableError, cannot_connect, no_answer
from cxr_triage.pacs.outbound.sockets import connect

SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]


def store(destination: CStoreDestination, objects: list[Dataset]) -> None:
    with _associate(destination) as association:
        for result in objects:
            if not association.is_established:
                raise no_answer(destination.address)
            answer = association.send_c_store(result)
            if "Status" not in answer:
                raise no_answer(destination.address)
            check_status(destination.address, answer.Status, str(answer.get("ErrorComment", "")))


def probe(destination: CStoreDestination) -> str:
    with _associate(destination) as association:
        accepted = {context.abstract_syntax for context in association.accepted_contexts}
        echoes = Verification in accepted
        if echoes and association.send_c_echo().get("Status") != 0:
            raise UnavailableError("no_echo", f"{destination.address} did not answer C-ECHO.")
    classes = " and ".join(SOP_CLASSES[kind].name for kind in sorted(destination.objects))
    return f"{'Answers C-ECHO, and accepts' if echoes else 'Accepts'} {classes}."


@contextmanager
def _associate(to: CStoreDestination) -> Iterator[Association]:
    entity = AE(to.calling_ae_title)
    entity.connection_timeout = entity.acse_timeout = to.timeout_seconds
    entity.dimse_timeout = entity.network_timeout = to.timeout_seconds
    for sop_class in (Verification, *(SOP_CLASSES[kind] for kind in sorted(to.objects))):
        entity.add_requested_context(sop_class, SYNTAXES)
    connected = False
    rejection: A_ASSOCIATE_RJ | None = None

    def on_open(event: evt.Event) -> None:
        nonlocal connected
        connected = True
        # Otherwise each command waits 40 ms for the peer's delayed acknowledgement, and a peer
        # that stops reading blocks the sender for good.
        connection = event.assoc.dul.socket and event.assoc.dul.socket.socket
        assert connection
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(to.timeout_seconds)

    def on_pdu(event: evt.Event) -> None:
        # `Association.is_rejected` stays false if the peer hangs up before this thread looks.
        nonlocal rejection
        if isinstance(event.pdu, A_ASSOCIATE_RJ):
            rejection = event.pdu

    try:
        association = entity.associate(
            to.host,
            to.port,
            ae_title=to.ae_title,
            tls_args=(to.tls.build_context(), to.host) if to.tls else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, on_open), (evt.EVT_PDU_RECV, on_pdu)],
        )
    except (OSError, UnicodeError) as error:
        raise cannot_connect(to.address, error) from None
    try:
        if not connected:
            connect(to, to.timeout_seconds).close()  # pynetdicom only logs the cause.
        _check_association(to, association, rejection)
        yield association
    finally:
        association.release()


def _check_association(
    to: CStoreDestination, association: Association, rejection: A_ASSOCIATE_RJ | None
) -> None:
    if rejection is not None:
        message = (
            f"{to.address} rejected the association: {rejection.reason_str}. Check that it is "
            f"{to.ae_title}, and that it knows the caller {to.calling_ae_title}."
        )
        raise UnavailableError("association_rejected", message)
    rejected = {context.abstract_syntax for context in association.rejected_contexts}
    for kind in sorted(to.objects):
        if SOP_CLASSES[kind] in rejected:
            message = (
                f"{to.address} does not accept {SOP_CLASSES[kind].name}. Allow it there, or "
                f'leave "{kind}" out of `objects`.'
            )
            raise UnavailableError("not_supported", message)
    if not association.is_established:
        message = (
            f"{to.address} did not open an association. Check the port, and `tls` on both sides."
        )
        raise UnavailableError("no_association", message)
