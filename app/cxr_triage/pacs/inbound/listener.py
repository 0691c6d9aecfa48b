"""The DICOM port: named callers only, a thread for each association."""

import socket
import socketserver
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import structlog

from cxr_triage.cases.intake import Origin, Receipt
from cxr_triage.cases.record import Record
from cxr_triage.errors import CxrTriageError
from cxr_triage.pacs.inbound.association import Association, ProtocolError
from cxr_triage.pacs.inbound.instances import Result, choose_status, receive_instance
from cxr_triage.pacs.inbound.negotiation import TOO_MANY_ASSOCIATIONS, UNKNOWN_CALLER
from cxr_triage.pacs.peers import Peers

# Beyond the associations: those that are still negotiating, or being told to come back later.
SPARE_CONNECTIONS = 64

log = structlog.get_logger()


@contextmanager
def run_listener(peers: Peers, record: Record) -> Iterator[None]:
    """On leaving, an instance that has arrived whole is still stored and acknowledged."""
    host, port = str(peers.listener.host), peers.listener.port
    try:
        server = _Server(peers, record)
    except OSError as error:
        message = f"Cannot listen for DICOM on {host}:{port}: {error.strerror}. See [listener]."
        raise CxrTriageError("cannot_listen", message) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], name="dicom").start()
        log.info("dicom_listening", host=host, port=port, tls=peers.listener.tls is not None)
        try:
            yield
        finally:
            server.stop()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, peers: Peers, record: Record) -> None:
        self._peers, self._record = peers, record
        listener = peers.listener
        self._tls = listener.tls.build_context() if listener.tls else None
        self._places = threading.BoundedSemaphore(listener.max_associations)
        self._connections: set[socket.socket] = set()
        self._stopping = False
        self.address_family = socket.AF_INET6 if listener.host.version == 6 else socket.AF_INET
        super().__init__((str(listener.host), listener.port), socketserver.BaseRequestHandler)

    def stop(self) -> None:
        self.shutdown()
        self._stopping = True
        for connection in self._connections.copy():
            # The plain socket's method: that of a TLS socket would drop the encryption.
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RD)

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        connection.settimeout(self._record.settings.upload_stall_seconds)
        if self._tls:
            # The handshake waits for the connection's own thread, where it holds up nobody.
            wrap = partial(self._tls.wrap_socket, server_side=True, do_handshake_on_connect=False)
            connection = wrap(connection)
        return connection, address

    def verify_request(self, request: Any, client_address: Any) -> bool:
        host = client_address[0]
        if not any(caller.calls_from(host) for caller in self._peers.callers):
            log.warning("association_rejected", code="unknown_address", address=host)
            return False
        if len(self._connections) >= self._peers.listener.max_associations + SPARE_CONNECTIONS:
            log.warning("association_rejected", code="overloaded", address=host)
            return False
        self._connections.add(request)
        return True

    def close_request(self, request: Any) -> None:
        self._connections.discard(request)
        super().close_request(request)

    def finish_request(self, request: Any, client_address: Any) -> None:
        with structlog.contextvars.bound_contextvars(address=client_address[0]):
            association = Association(request)
            try:
                if isinstance(request, ssl.SSLSocket):
                    request.do_handshake()
                self._converse(association, request, client_address[0])
                return
            except ProtocolError as error:
                log.warning("association_aborted", code=error.code, message=error.message)
            except ssl.SSLError as error:
                log.warning("association_aborted", code="tls_failed", message=error.reason)
                return
            except TimeoutError:
                log.info("association_aborted", code="silent")
            except OSError:
                log.info("association_aborted", code="stopping" if self._stopping else "closed")
            with suppress(OSError):
                association.abort()

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.exception("internal_error")  # The default prints the error's text.

    def _converse(self, association: Association, connection: socket.socket, host: str) -> None:
        terms = association.read_request()
        title = terms.calling_ae_title
        if not any(one.ae_title == title and one.calls_from(host) for one in self._peers.callers):
            log.warning("association_rejected", code="unknown_caller", sender=title)
            association.reject(UNKNOWN_CALLER)
        elif not self._places.acquire(blocking=False):
            log.warning("association_rejected", code="overloaded", sender=title)
            association.reject(TOO_MANY_ASSOCIATIONS)
        else:
            try:
                association.accept(terms)
                connection.settimeout(self._peers.listener.idle_seconds)
                association.serve(partial(self._store, Origin("cstore", title)))
            finally:
                self._places.release()

    def _store(self, origin: Origin, data: bytes) -> Result:
        if self._stopping:
            raise ConnectionAbortedError
        started = time.perf_counter()
        result = receive_instance(self._record.intake, data, origin)
        log.info(
            "cstore",
            sender=origin.sender,
            status=f"{choose_status(result):04X}",
            case_id=result.case.id if isinstance(result, Receipt) else None,
            ms=round((time.perf_counter() - started) * 1000, 1),
        )
        return result
