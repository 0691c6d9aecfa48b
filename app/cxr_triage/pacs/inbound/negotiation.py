"""What the listener agrees to when an association is requested (PS3.8 7.1, PS3.7 annex D)."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from pydicom.uid import UID, MPEGTransferSyntaxes
from pynetdicom.pdu import A_ASSOCIATE_AC, A_ASSOCIATE_RJ, A_ASSOCIATE_RQ
from pynetdicom.pdu_primitives import A_ASSOCIATE
from pynetdicom.presentation import PresentationContext, build_context, negotiate_as_acceptor

from cxr_triage.imaging import TRANSFER_SYNTAXES

IMPLEMENTATION_CLASS_UID = UID("2.25.190513458229463177413526718940127638251")
IMPLEMENTATION_VERSION = "CXR_TRIAGE"
MAX_PDU_BYTES = 2**20
VERIFICATION = "1.2.840.10008.1.1"

# Result, source and reason (PS3.8 table 9-21).
Rejection = tuple[int, int, int]
UNKNOWN_CALLER: Rejection = (1, 1, 3)
TOO_MANY_ASSOCIATIONS: Rejection = (2, 3, 2)

# Video is taken only to be skipped, so that the rest of its study is not held up.
_SYNTAXES: list[str | UID] = [*TRANSFER_SYNTAXES, *MPEGTransferSyntaxes]


class Terms(NamedTuple):
    calling_ae_title: str
    acceptance: bytes  # The PDU that agrees to them.
    syntaxes: Mapping[int | None, UID]  # By the id of each accepted presentation context.


# This takes as long as judging an image, and many archives make the same request for each image.
@lru_cache(maxsize=32)
def negotiate(request_pdu: bytes) -> Terms:
    pdu = A_ASSOCIATE_RQ()
    pdu.decode(request_pdu)
    request = pdu.to_primitive()
    contexts = _choose_contexts(request)
    syntaxes = {one.context_id: one.transfer_syntax[0] for one in contexts if one.result == 0}
    return Terms(request.calling_ae_title.strip(), _encode_acceptance(request, contexts), syntaxes)


def _choose_contexts(request: A_ASSOCIATE) -> list[PresentationContext]:
    """An answer to each proposed context. Every storage class is taken, to be judged or skipped."""
    proposed = request.presentation_context_definition_list
    offered: dict[UID, set[UID]] = {}
    for context in proposed:
        if context.abstract_syntax and _is_served(context.abstract_syntax):
            offered.setdefault(context.abstract_syntax, set()).update(context.transfer_syntax)
    supported = [
        build_context(sop_class, [one for one in _SYNTAXES if one in syntaxes] or _SYNTAXES[:1])
        for sop_class, syntaxes in offered.items()
    ]
    return negotiate_as_acceptor(proposed, supported)[0]


def _encode_acceptance(request: A_ASSOCIATE, contexts: list[PresentationContext]) -> bytes:
    answer = A_ASSOCIATE()
    answer.application_context_name = UID("1.2.840.10008.3.1.1.1")
    answer.calling_ae_title = request.calling_ae_title
    answer.called_ae_title = request.called_ae_title
    answer.presentation_context_definition_results_list = contexts
    answer.maximum_length_received = MAX_PDU_BYTES
    answer.implementation_class_uid = IMPLEMENTATION_CLASS_UID
    return A_ASSOCIATE_AC(answer).encode()


def encode_rejection(rejection: Rejection) -> bytes:
    answer = A_ASSOCIATE()
    answer.result, answer.result_source, answer.diagnostic = rejection
    return A_ASSOCIATE_RJ(answer).encode()


def _is_served(sop_class: UID) -> bool:
    is_unknown = sop_class.name == sop_class  # A private class, or one newer than pydicom.
    is_storage = "Storage" in sop_class.name and "Commitment" not in sop_class.name
    return sop_class == VERIFICATION or is_storage or is_unknown
