"""One association, as its acceptor (PS3.8 9): C-ECHO and C-STORE, one at a time.

pynetdicom encodes and negotiates, but its reactor is not used. That polls every millisecond in two
threads for each association, reads 4 KiB at a time, and bounds neither a PDU nor a data set.
"""

import io
import socket
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydicom import Dataset
from pydicom.uid import UID
from pynetdicom.dsutils import create_file_meta, decode, encode, encode_file_meta
from pynetdicom.pdu import A_RELEASE_RP

from cxr_triage.errors import CxrTriageError
from cxr_triage.pacs.inbound import negotiation
from cxr_triage.pacs.inbound.instances import (
    InstanceBuffer,
    Result,
    Status,
    choose_status,
    write_comment,
)

ASSOCIATE_RQ, DATA, RELEASE_RQ, ABORT = 1, 4, 5, 7
C_STORE, C_ECHO, RESPONSE = 0x0001, 0x0030, 0x8000
NO_DATA_SET = 0x0101
IS_COMMAND, IS_LAST = 1, 2
MAX_COMMAND_BYTES = 2**16

_PDU_HEADER = struct.Struct(">BxL")
_PDV_HEADER = struct.Struct(">LBB")
_GROUP_LENGTH = struct.Struct("<HHLL")

Fragment = tuple[int, int, bytes]  # Presentation context, control bits, value.


class ProtocolError(CxrTriageError):
    def __init__(self, cause: str) -> None:
        super().__init__("protocol_error", f"The caller {cause}.")


class _PromptReader(io.RawIOBase):
    """Acknowledges at once: a sender that leaves Nagle's algorithm on would wait 40 ms an image."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if hasattr(socket, "TCP_QUICKACK"):  # Linux, which forgets it after a while.
            self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return self._connection.recv_into(buffer)


class Association:
    """Raises ProtocolError, or OSError where the connection ends or falls silent."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connection = connection
        self._stream = io.BufferedReader(_PromptReader(connection), negotiation.MAX_PDU_BYTES)
        self._syntaxes: Mapping[int | None, UID] = {}

    def read_request(self) -> negotiation.Terms:
        header = self._read(_PDU_HEADER.size)
        kind, length = _PDU_HEADER.unpack(header)
        if kind != ASSOCIATE_RQ or length > negotiation.MAX_PDU_BYTES:
            raise ProtocolError("did not start with an association request; is it using TLS?")
        body = self._read(length)
        try:
            return negotiation.negotiate(header + body)
        except Exception:
            raise ProtocolError("sent a malformed association request") from None

    def reject(self, rejection: negotiation.Rejection) -> None:
        self._connection.sendall(negotiation.encode_rejection(rejection))

    def accept(self, terms: negotiation.Terms) -> None:
        self._syntaxes = terms.syntaxes
        self._connection.sendall(terms.acceptance)

    def abort(self) -> None:
        self._connection.sendall(_PDU_HEADER.pack(ABORT, 4) + bytes(4))

    def serve(self, store: Callable[[bytes], Result]) -> None:
        """Answer requests until the caller releases. `store` is given each as a DICOM file."""
        fragments = self._read_fragments()
        while message := _gather_command(fragments):
            context, command = message
            if command.CommandField == C_ECHO:
                self._respond(context, command, Status.SUCCESS)
                continue
            result = store(_gather_file(fragments, context, command, self._syntaxes[context]))
            comment = write_comment(result) if isinstance(result, CxrTriageError) else None
            self._respond(context, command, choose_status(result), comment)
        self._connection.sendall(A_RELEASE_RP().encode())

    def _read(self, size: int) -> bytes:
        data = self._stream.read(size)
        if len(data) < size:
            raise ConnectionResetError
        return data

    def _read_fragments(self) -> Iterator[Fragment]:
        while True:
            kind, left = _PDU_HEADER.unpack(self._read(_PDU_HEADER.size))
            if kind == RELEASE_RQ:
                self._read(4)
                return
            if kind == ABORT:
                raise ConnectionAbortedError
            if kind != DATA:
                raise ProtocolError(f"sent a PDU of type {kind} inside an association")
            while left:
                length, context, control = _PDV_HEADER.unpack(self._read(_PDV_HEADER.size))
                left -= 4 + length
                if length < 2 or left < 0:
                    raise ProtocolError("sent a fragment that does not fit its PDU")
                if context not in self._syntaxes:
                    raise ProtocolError("used a presentation context that was not accepted")
                # In pieces, for the senders that ignore the maximum length.
                length -= 2
                while length > negotiation.MAX_PDU_BYTES:
                    yield context, control & ~IS_LAST, self._read(negotiation.MAX_PDU_BYTES)
                    length -= negotiation.MAX_PDU_BYTES
                yield context, control, self._read(length)

    def _respond(
        self, context: int, request: Dataset, status: Status, comment: str | None = None
    ) -> None:
        response = Dataset()
        for keyword in ("AffectedSOPClassUID", "AffectedSOPInstanceUID"):
            if keyword in request:
                response.add(request[keyword])
        response.CommandField = request.CommandField | RESPONSE
        response.MessageIDBeingRespondedTo = request.MessageID
        response.CommandDataSetType = NO_DATA_SET
        response.Status = int(status)
        if comment:
            response.ErrorComment = comment
        elements = encode(response, True, True) or b""
        value = _GROUP_LENGTH.pack(0, 0, 4, len(elements)) + elements
        item = _PDV_HEADER.pack(len(value) + 2, context, IS_COMMAND | IS_LAST) + value
        self._connection.sendall(_PDU_HEADER.pack(DATA, len(item)) + item)


def _gather_command(fragments: Iterator[Fragment]) -> tuple[int, Dataset] | None:
    encoded = io.BytesIO()
    for context, control, value in fragments:
        encoded.write(value)
        if not control & IS_COMMAND or encoded.tell() > MAX_COMMAND_BYTES:
            raise ProtocolError("sent something else where a command was due")
        if control & IS_LAST:
            return context, _decode_command(encoded)
    return None


def _decode_command(encoded: io.BytesIO) -> Dataset:
    try:
        command = decode(encoded, True, True)
        has_data = command.CommandDataSetType != NO_DATA_SET
        is_served = (command.CommandField, has_data) in ((C_ECHO, False), (C_STORE, True))
        is_whole = isinstance(command.MessageID, int) and (
            not has_data or (command.AffectedSOPClassUID and command.AffectedSOPInstanceUID)
        )
    except Exception:
        is_served = is_whole = False
    if not (is_served and is_whole):
        raise ProtocolError("sent a command that is not a whole C-ECHO or C-STORE request")
    return command


def _gather_file(
    fragments: Iterator[Fragment], context: int, command: Dataset, syntax: UID
) -> bytes:
    """The data set exactly as it was sent, behind the preamble and meta information of a file."""
    meta = create_file_meta(
        sop_class_uid=command.AffectedSOPClassUID,
        sop_instance_uid=command.AffectedSOPInstanceUID,
        transfer_syntax=syntax,
        implementation_uid=negotiation.IMPLEMENTATION_CLASS_UID,
        implementation_version=negotiation.IMPLEMENTATION_VERSION,
    )
    file = InstanceBuffer()
    file.add(bytes(128) + b"DICM" + encode_file_meta(meta))
    for its_context, control, value in fragments:
        if control & IS_COMMAND or its_context != context:
            break
        file.add(value)
        if control & IS_LAST:
            return file.getvalue()
    raise ProtocolError("left a data set unfinished")
