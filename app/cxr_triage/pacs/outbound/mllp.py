"""HL7 v2 over MLLP. A message counts as delivered only when its own acknowledgement accepts it."""

import re
import socket
import time
import uuid
from typing import NamedTuple

from cxr_triage.pacs.outbound import oru
from cxr_triage.pacs.outbound.destinations import Hl7Destination
from cxr_triage.pacs.outbound.errors import DeferredError, NoAnswerError, RefusedError, no_answer
from cxr_triage.pacs.outbound.report import Report
from cxr_triage.pacs.outbound.sockets import connect

START_BLOCK, END_BLOCK = b"\x0b", b"\x1c\r"
MAX_ACKNOWLEDGEMENT_BYTES = 2**20
ACCEPTED = ("AA", "CA")


class Acknowledgement(NamedTuple):
    code: str
    text: str


def send(destination: Hl7Destination, report: Report) -> None:
    code, text = _exchange(destination, oru.write_result(destination, report), report.message_id)
    if code in ACCEPTED:
        return
    # AE faults the content and CR the type or version. AR and CE are also how a receiver says
    # that it is down (HL7 v2.5.1, 2.9.2 and 2.9.3).
    kind = RefusedError if code in ("AE", "CR") else DeferredError
    raise kind("not_accepted", f"{destination.address} did not accept it ({code}).", text)


def probe(destination: Hl7Destination) -> str:
    message_id = uuid.uuid4()
    code, _ = _exchange(destination, oru.write_probe(destination, message_id), message_id)
    if code in ACCEPTED:
        return f"Acknowledged an NMD^N02 message with {code}."
    return f"Speaks HL7, but answered NMD^N02 with {code}, as one that takes only results may."


def _exchange(to: Hl7Destination, message: bytes, message_id: uuid.UUID) -> Acknowledgement:
    with connect(to, to.timeout_seconds) as connection:
        try:
            connection.sendall(START_BLOCK + message + END_BLOCK)
            block = _receive_block(connection, time.monotonic() + to.timeout_seconds)
        except OSError:
            raise no_answer(to.address) from None
    answer = block.decode(oru.ENCODINGS[to.character_set], "replace")
    segments = re.split("[\r\n]+", answer.strip())
    separator = segments[0][3:4] if segments[0].startswith("MSH") else ""
    for segment in segments if separator else ():
        name, code, control_id, *_ = *(f.strip() for f in segment.split(separator)), "", ""
        is_ours = control_id == oru.write_control_id(message_id)
        if name == "MSA" and is_ours and re.fullmatch("[AC][AER]", code):
            return Acknowledgement(code, " ".join(segments[1:]))
    fault = f"The answer from {to.address} is not an HL7 acknowledgement of this message."
    raise NoAnswerError("bad_answer", fault, answer)


def _receive_block(connection: socket.socket, deadline: float) -> bytes:
    received = bytearray()
    while len(received) < MAX_ACKNOWLEDGEMENT_BYTES:
        connection.settimeout(max(deadline - time.monotonic(), 0.001))
        chunk = connection.recv(65536)
        if not (chunk or received):
            raise ConnectionResetError
        received += chunk
        if not chunk or END_BLOCK[:1] in chunk:
            break
    return bytes(received.partition(END_BLOCK[:1])[0].rpartition(START_BLOCK)[2])
